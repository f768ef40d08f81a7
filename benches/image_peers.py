"""The image recipes on the loaders that have an API of their own, each in its best known set-up.

A recipe is "train", "validation" or "uint8". The first two give float32 NCHW. The last is the
training recipe without normalisation, in the layout that costs the peer least.
"""

import itertools
import math
import os
import random
import tarfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from contest import Turn, rate_of
from inputs import Inputs, making

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
BATCH, WORKERS, SIDE = 64, 2, 224
AREA, RATIO = (0.08, 1.0), (3 / 4, 4 / 3)
# Validation resizes the shorter side to this.
SHORTER = 256

# Yields pictures and labels, as arrays or tensors.
Epoch = Callable[[], Iterable[Any]]
Peer = Callable[[Inputs, str], Epoch]


def dali(inputs: Inputs, recipe: str) -> Epoch:
    """DALI on the CPU decodes only the crop, and mirrors and normalises in one operator.

    Its batches are taken without a copy.
    """
    from nvidia.dali import Pipeline, fn, types

    with Pipeline(BATCH, WORKERS, device_id=None) as pipeline:
        files, labels = fn.readers.file(
            file_root=inputs.image_folder(), shuffle_after_epoch=True, name="reader"
        )
        if recipe == "validation":
            images = fn.resize(fn.decoders.image(files, device="cpu"), resize_shorter=SHORTER)
            last_step = {"crop": (SIDE, SIDE)}
        else:
            crops = fn.decoders.image_random_crop(
                files, device="cpu", random_area=list(AREA), random_aspect_ratio=list(RATIO)
            )
            images = fn.resize(crops, size=[SIDE, SIDE])
            last_step = {"mirror": fn.random.coin_flip()}
        if recipe == "uint8":
            images = fn.flip(images, horizontal=last_step["mirror"])
        else:
            images = fn.crop_mirror_normalize(
                images,
                mean=np.multiply(MEAN, 255).tolist(),
                std=np.multiply(STD, 255).tolist(),
                dtype=types.FLOAT,
                output_layout="CHW",
                **last_step,
            )
        pipeline.set_outputs(images, labels)
    pipeline.build()

    def epoch() -> Iterator[Any]:
        # It has made one batch since its last turn, off the clock.
        pipeline.run()
        for _ in range(pipeline.epoch_size("reader") // BATCH):
            images, labels = pipeline.run()
            yield np.asarray(images.as_tensor()), labels.as_array()[:, 0]

    return epoch


def mlx(inputs: Inputs, recipe: str) -> Epoch:
    """mlx-data runs its own C++ operators, and then `Normaliser`, on two prefetching threads."""
    from mlx import data

    samples = [{"image": os.fsencode(path), "label": label} for path, label in _samples(inputs)]
    files = data.buffer_from_vector(samples)
    normalise = None if recipe == "uint8" else _normaliser()

    def epoch() -> Iterator[Any]:
        stream = files.shuffle().to_stream().load_image("image")
        if recipe == "validation":
            stream = stream.image_resize_smallest_side("image", SHORTER)
            stream = stream.image_center_crop("image", SIDE, SIDE)
        else:
            stream = stream.image_random_area_crop("image", AREA, RATIO)
            stream = stream.image_resize("image", SIDE, SIDE).image_random_h_flip("image", 0.5)
        stream = stream.batch(BATCH)
        if normalise:
            stream = stream.key_transform("image", normalise)
        for batch in stream.prefetch(2 * WORKERS, WORKERS):
            yield batch["image"], batch["label"]

    return epoch


def spdl(inputs: Inputs, recipe: str) -> Epoch:
    """SPDL with its own decoder: one FFmpeg filter graph on two threads, and then `Normaliser`.

    It is told the format, which saves probing each file.
    """
    from spdl import io

    config = io.demux_config(format="image2")

    def load(path: str) -> Any:
        packets = io.demux_image(path, demux_config=config)
        (left, top, width, height), is_flipped = _draw(recipe, packets.width, packets.height)
        filters = [f"crop={width}:{height}:{left}:{top}", f"scale={SIDE}:{SIDE}:flags=bilinear"]
        filters += ["hflip"] * is_flipped + ["format=rgb24"]
        return io.decode_packets(packets, filter_desc=",".join(filters))

    finish = np.asarray if recipe == "uint8" else _normaliser()
    return _in_spdl(inputs, load, lambda frames: finish(io.to_numpy(io.convert_frames(frames))))


def spdl_opencv(inputs: Inputs, recipe: str) -> Epoch:
    """SPDL's pipeline around OpenCV, which is faster than FFmpeg, and then `Normaliser`."""
    collate = np.stack if recipe == "uint8" else _normaliser()
    return _in_spdl(inputs, _opencv_loader(recipe), collate)


def grain(inputs: Inputs, recipe: str) -> Epoch:
    """Grain has no decoder, so it gets OpenCV and `Normaliser`.

    Each of two threads makes whole batches. Processes would only add a copy, as both free the GIL.
    """
    import grain

    load = _opencv_loader(recipe)
    collate = partial(_collate, np.stack if recipe == "uint8" else _normaliser())
    source = grain.MapDataset.source(_samples(inputs))
    options = grain.ReadOptions(num_threads=WORKERS, prefetch_buffer_size=2 * WORKERS)

    def epoch() -> Iterable[Any]:
        samples = source.shuffle(random.getrandbits(31)).map(lambda each: (load(each[0]), each[1]))
        return samples.batch(BATCH, batch_fn=collate).to_iter_dataset(options)

    return epoch


def turboloader(inputs: Inputs, recipe: str) -> Epoch:
    """turboloader's fused C++ path, from a tar that is made beforehand, into recycled buffers.

    That path has only the training recipe, and takes all cores. It keeps its default of no
    antialiasing, and so does less work than the others.
    """
    import turboloader

    if recipe != "train":
        raise ValueError(f"turboloader's fast path has no {recipe} recipe")
    paths, labels = zip(*_samples(inputs), strict=True)
    with making(archive := Path(f"{inputs.image_folder()}-sorted.tar")) as partial_path:
        if partial_path:
            with tarfile.open(partial_path, "w", format=tarfile.USTAR_FORMAT) as tar:
                for number, path in enumerate(paths):
                    tar.add(path, f"{number:07}.jpg")
    loader = turboloader.DataLoader(
        str(archive),
        batch_size=BATCH,
        num_workers=WORKERS,
        shuffle=True,
        image_size=SIDE,
        train_aug=True,
        transform=turboloader.ImageNetNormalize(),
        output_format="pytorch",
        # Without a GPU, this only recycles the buffers.
        pin_memory=True,
    )
    classes = np.array(labels)

    def epoch() -> Iterator[Any]:
        loader.set_epoch(random.getrandbits(16))
        return ((images, classes[about["indices"]]) for images, about in loader)

    return epoch


# Each peer, and the package that it is left out without.
PEERS: dict[str, tuple[Peer, str]] = {
    "SPDL": (spdl, "spdl"),
    "SPDL, OpenCV": (spdl_opencv, "spdl"),
    "DALI": (dali, "nvidia.dali"),
    "mlx-data": (mlx, "mlx.data"),
    "Grain, OpenCV": (grain, "grain"),
    "turboloader": (turboloader, "turboloader"),
}
NEEDS = {name: package for name, (_, package) in PEERS.items()}


def peers_for(recipe: str) -> dict[str, Peer]:
    return {
        name: peer
        for name, (peer, _) in PEERS.items()
        if recipe == "train" or peer is not turboloader
    }


def measure(inputs: Inputs, peer: Peer, recipe: str = "train") -> Turn:
    epoch = peer(inputs, recipe)
    is_checked = False

    def batch_sizes() -> Iterator[int]:
        nonlocal is_checked
        for images, _ in epoch():
            # This falls in the turn that does not count. SPDL's short last batch may come early.
            if not is_checked and len(images) == BATCH:
                check(images, recipe)
                is_checked = True
            yield len(images)
        if not is_checked:
            raise ValueError(f"no batch has {BATCH} pictures")

    return rate_of(batch_sizes)


def check(images: Any, recipe: str) -> np.ndarray:
    """Refuses a batch that the recipe cannot have made. Returns its pixels as NHWC, 0 to 255."""
    images, is_raw = np.asarray(images), recipe == "uint8"
    planar, interleaved = (BATCH, 3, SIDE, SIDE), (BATCH, SIDE, SIDE, 3)
    shapes, dtype = ([planar, interleaved], np.uint8) if is_raw else ([planar], np.float32)
    if images.shape not in shapes or images.dtype != dtype or not images.flags.c_contiguous:
        raise ValueError(f"a batch is {images.dtype} {images.shape} with strides {images.strides}")
    pixels = images.transpose(0, 2, 3, 1) if images.shape == planar else images
    # A sample of them, so that the check does not show in the peak memory.
    pixels = pixels[:, ::8, ::8]
    if not is_raw:
        pixels = 255 * (pixels * STD + MEAN)
    if not (pixels.min() > -0.5 and pixels.max() < 255.5 and pixels.std() > 10):
        raise ValueError(f"a batch has pixels from {pixels.min():.1f} to {pixels.max():.1f}")
    return pixels


def _samples(inputs: Inputs) -> list[tuple[str, int]]:
    folders = sorted(Path(inputs.image_folder()).iterdir())
    return [
        (str(path), label)
        for label, folder in enumerate(folders)
        for path in sorted(folder.iterdir())
    ]


def _normaliser() -> Callable[[Any], Any]:
    from peer_batches import Normaliser

    return Normaliser((BATCH, 3, SIDE, SIDE), MEAN, STD)


def _collate(join: Callable[[Any], Any], samples: list[Any]) -> tuple[Any, Any]:
    return join([picture for picture, _ in samples]), np.array([label for _, label in samples])


def _in_spdl(inputs: Inputs, load: Callable[[str], Any], join: Callable[[Any], Any]) -> Epoch:
    from spdl.pipeline import PipelineBuilder

    samples = _samples(inputs)
    # The pipeline would skip each sample in silence, if FFmpeg were missing.
    load(samples[0][0])

    def make_batch(chosen: list[tuple[str, int]]) -> tuple[Any, Any]:
        return _collate(join, [(load(path), label) for path, label in chosen])

    def epoch() -> Iterator[Any]:
        # A task for each batch costs its event loop less than one for each picture.
        order = random.sample(samples, len(samples))
        batches = [order[start : start + BATCH] for start in range(0, len(order), BATCH)]
        builder = PipelineBuilder().add_source(batches).pipe(make_batch, concurrency=WORKERS)
        pipeline = builder.add_sink(2).build(num_threads=WORKERS)
        with pipeline.auto_stop():
            # Asking for one more would wait 0.1 s to learn of the end.
            yield from itertools.islice(pipeline, len(batches))

    return epoch


def _opencv_loader(recipe: str) -> Callable[[str], Any]:
    import cv2

    cv2.setNumThreads(1)

    def load(path: str) -> Any:
        picture = cv2.imread(path, cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)
        (left, top, width, height), is_flipped = _draw(recipe, *picture.shape[1::-1])
        crop = picture[top : top + height, left : left + width]
        # The recipes antialias, which OpenCV does only by area.
        method = cv2.INTER_AREA if min(width, height) > SIDE else cv2.INTER_LINEAR
        picture = cv2.resize(crop, (SIDE, SIDE), interpolation=method)
        return cv2.flip(picture, 1) if is_flipped else picture

    return load


def _draw(recipe: str, width: int, height: int) -> tuple[tuple[int, int, int, int], bool]:
    """The left, top, width and height of the part to resize, and whether to flip it."""
    side = min(width, height)
    is_flipped = recipe != "validation" and random.random() < 0.5
    if recipe == "validation":
        side = round(side * SIDE / SHORTER)
    else:
        for _ in range(10):
            area = random.uniform(*AREA) * width * height
            ratio = math.exp(random.uniform(*map(math.log, RATIO)))
            across, down = round((area * ratio) ** 0.5), round((area / ratio) ** 0.5)
            if 0 < across <= width and 0 < down <= height:
                left, top = random.randint(0, width - across), random.randint(0, height - down)
                return (left, top, across, down), is_flipped
    return ((width - side) // 2, (height - side) // 2, side, side), is_flipped
