"""Workloads on tar and zip files."""

import os
import random
import tarfile
import time
import zipfile
from functools import partial
from pathlib import Path

import image_peers
import stoker
from contest import Turn, Workload, rate_of, sizes
from image_peers import BATCH, WORKERS
from images import later_epochs, recipe
from inputs import Inputs, making

SHARDS = 8


def _photos(inputs: Inputs) -> list[tuple[str, int]]:
    samples = stoker.ImageFolder(inputs.image_folder()).samples
    return random.Random(0).sample(samples, len(samples))


def _path(inputs: Inputs, suffix: str) -> Path:
    return Path(inputs.image_folder() + suffix)


def shards(inputs: Inputs) -> list[str]:
    """The photos and their labels, as WebDataset writes them."""
    with making(root := _path(inputs, "-shards")) as partial_root:
        if partial_root:
            partial_root.mkdir()
            photos = list(enumerate(_photos(inputs)))
            for shard in range(SHARDS):
                with tarfile.open(partial_root / f"{shard}.tar", "w") as tar:
                    for number, (photo, label) in photos[shard::SHARDS]:
                        (text := partial_root / "label").write_text(str(label))
                        tar.add(text, f"{number:07}.cls")
                        tar.add(photo, f"{number:07}.jpg")
    return [str(root / f"{shard}.tar") for shard in range(SHARDS)]


def shuffled(dataset: stoker.Dataset) -> Turn:
    loader = stoker.DataLoader(dataset, BATCH, True, num_workers=WORKERS)
    return rate_of(lambda: sizes(loader))


def from_shards(inputs: Inputs) -> Turn:
    columns = stoker.open_archive(shards(inputs))
    pictures = stoker.Images(columns["jpg"], recipe(stoker.transforms, "train"))
    return shuffled(stoker.ArrayDataset(pictures, columns["cls"]))


def from_zip(inputs: Inputs) -> Turn:
    with making(path := _path(inputs, ".zip")) as partial_path:
        if partial_path:
            with zipfile.ZipFile(partial_path, "w", zipfile.ZIP_DEFLATED) as archive:
                for photo, _ in _photos(inputs):
                    archive.write(photo, os.path.relpath(photo, inputs.image_folder()))
    return shuffled(stoker.ImageFolder(path, recipe(stoker.transforms, "train")))


def with_webdataset(inputs: Inputs) -> Turn:
    """It shuffles the shards and a buffer, which is as much as it can."""
    import torch
    import torchvision
    import webdataset

    samples = webdataset.WebDataset(shards(inputs), shardshuffle=SHARDS).shuffle(1000)
    pairs = samples.decode("pil").to_tuple("jpg", "cls")
    dataset = pairs.map_tuple(recipe(torchvision.transforms, "train"), None)
    loader = torch.utils.data.DataLoader(
        dataset, BATCH, num_workers=WORKERS, persistent_workers=True
    )
    return rate_of(lambda: sizes(loader))


def many_members(inputs: Inputs) -> Path:
    """A tar of a million small members, each with a PAX header."""
    count = inputs.count(1_000_000)
    with making(path := inputs.scratch / f"members-{count}.tar") as partial_path:
        if partial_path:
            with partial_path.open("wb") as file:
                for number in range(count):
                    member = tarfile.TarInfo(f"n{number // 2:012}.{('jpg', 'cls')[number % 2]}")
                    member.size, member.mtime = (400, 3)[number % 2], 0.5
                    file.write(member.tobuf() + b"1" * 512)
                file.write(bytes(1024))
    return path


def index(inputs: Inputs, how: str) -> Turn:
    path = many_members(inputs)
    cache_dir = inputs.scratch / "indexes" if how == "cached" else None

    def turn() -> float:
        started = time.perf_counter()
        if how == "tarfile":
            with tarfile.open(path) as tar:
                count = len(tar.getmembers())
        else:
            columns = stoker.open_archive(path, cache_dir=cache_dir)
            count = len(columns["jpg"]) + len(columns["cls"])
        return count / (time.perf_counter() - started)

    return turn


WORKLOADS = {
    "archives": Workload(
        "The ImageNet recipe from local archives, fully shuffled",
        "images/s",
        {
            "stoker, loose files": later_epochs,
            "stoker, tar shards": from_shards,
            "stoker, deflated zip": from_zip,
            "WebDataset under torch": with_webdataset,
            "turboloader": partial(image_peers.measure, peer=image_peers.turboloader),
        },
        {"WebDataset under torch": "webdataset", "turboloader": "turboloader"},
    ),
    "archive-index": Workload(
        "Indexing a tar of a million members",
        "members/s",
        {
            "tarfile": partial(index, how="tarfile"),
            "stoker": partial(index, how="anew"),
            "stoker, cache_dir": partial(index, how="cached"),
        },
    ),
}
