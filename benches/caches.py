"""The cache that workers, ranks and runs share."""

import multiprocessing
import tempfile
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from PIL import Image

import stoker
from contest import Turn, Workload, rate_of, sizes
from image_peers import BATCH, WORKERS
from images import first_epoch, later_epochs, recipe, stoker_loader, with_full_cache
from inputs import Inputs
from own_datasets import with_recipe

BUDGET = "4GB"


def in_folder(inputs: Inputs, *, is_first: bool) -> Turn:
    """A new loader in each turn, as in a new run. It finds the folder empty, or as it was left."""
    inputs.image_folder()
    kept = tempfile.TemporaryDirectory(dir=inputs.scratch)

    def turn() -> float:
        with tempfile.TemporaryDirectory(dir=inputs.scratch) as empty:
            loader = stoker_loader(inputs, cache=BUDGET, cache_dir=empty if is_first else kept.name)
            return rate_of(lambda: sizes(loader))()

    return turn if is_first else with_full_cache(turn, BUDGET)


def own_dataset(inputs: Inputs, module: str, cache: float | str | None = None) -> Turn:
    """Its workers start anew in each epoch."""
    dataset = with_recipe(inputs, "train")
    dataset.paths = inputs.distinct_photos()
    if isinstance(cache, float):
        cache = int(cache * sum(path.stat().st_size for path in dataset.paths))
    options: dict[str, Any] = {"cache": cache} if cache else {}
    loader = import_module(module).DataLoader(dataset, BATCH, True, num_workers=WORKERS, **options)
    return with_full_cache(rate_of(lambda: sizes(loader)), cache)


def _run_rank(root: str, cache_dir: str, rank: int) -> None:
    dataset = stoker.ImageFolder(root, recipe(stoker.transforms, "train"))
    sampler = stoker.DistributedSampler(dataset, num_replicas=2, rank=rank)
    loader = stoker.DataLoader(
        dataset, BATCH, sampler=sampler, num_workers=WORKERS, cache=BUDGET, cache_dir=cache_dir
    )
    for epoch in range(3):
        sampler.set_epoch(epoch)
        sum(sizes(loader))


def copies_stored(inputs: Inputs, *, shares: bool) -> Turn:
    """The bytes on disk after three epochs of two ranks, over the bytes of all pictures' pixels."""
    root, pixel_bytes = inputs.image_folder(), 0
    for path in Path(root).glob("*/*"):
        with Image.open(path) as picture:
            pixel_bytes += 3 * picture.width * picture.height

    def turn() -> float:
        with tempfile.TemporaryDirectory(dir=inputs.scratch) as folder:
            ranks = [
                multiprocessing.Process(
                    target=_run_rank, args=(root, folder if shares else f"{folder}/{rank}", rank)
                )
                for rank in range(2)
            ]
            for process in ranks:
                process.start()
            for process in ranks:
                process.join()
                assert process.exitcode == 0
            files = (path for path in Path(folder).rglob("*") if path.is_file())
            return sum(path.stat().st_size for path in files) / pixel_bytes

    return turn


WORKLOADS = {
    "cache-shared": Workload(
        "ImageNet recipe with a shared cache",
        "images/s",
        {
            "stoker, no cache": later_epochs,
            "stoker, memory, first epoch": partial(first_epoch, cache=BUDGET),
            "stoker, memory": partial(later_epochs, cache=BUDGET),
            "stoker, memory, processes": partial(later_epochs, cache=BUDGET, worker_mode="process"),
            "stoker, cache_dir, first run": partial(in_folder, is_first=True),
            "stoker, cache_dir, later run": partial(in_folder, is_first=False),
        },
    ),
    "cache-own": Workload(
        "Own dataset with a cache, without persistent workers",
        "images/s",
        {
            "torch": partial(own_dataset, module="torch.utils.data"),
            "stoker.torch": partial(own_dataset, module="stoker.torch"),
            "stoker.torch, 5% cache": partial(own_dataset, module="stoker.torch", cache=0.05),
            "stoker.torch, all cached": partial(own_dataset, module="stoker.torch", cache=BUDGET),
        },
    ),
    "cache-ranks": Workload(
        "Copies of each picture that two ranks store",
        "copies",
        {
            "stoker, a cache_dir each": partial(copies_stored, shares=False),
            "stoker, one cache_dir": partial(copies_stored, shares=True),
        },
    ),
}
