"""The ImageNet recipe on the loaders that have an API of their own."""

import glob
import math
import random
from collections.abc import Iterator
from typing import Any

import numpy as np

from contest import Turn, rate_of, sizes
from inputs import Inputs

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
BATCH, WORKERS, SIDE = 64, 2, 224
AREA, RATIO = (0.08, 1.0), (3 / 4, 4 / 3)


def dali(inputs: Inputs) -> Turn:
    from nvidia.dali import Pipeline, fn, types

    with Pipeline(BATCH, WORKERS, device_id=None) as pipeline:
        files, labels = fn.readers.file(
            file_root=inputs.image_folder(), shuffle_after_epoch=True, name="reader"
        )
        crops = fn.decoders.image_random_crop(
            files, device="cpu", random_area=list(AREA), random_aspect_ratio=list(RATIO)
        )
        images = fn.crop_mirror_normalize(
            fn.resize(crops, size=[SIDE, SIDE], antialias=True),
            mirror=fn.random.coin_flip(),
            mean=np.multiply(MEAN, 255).tolist(),
            std=np.multiply(STD, 255).tolist(),
            dtype=types.FLOAT,
            output_layout="CHW",
        )
        pipeline.set_outputs(images, labels)
    pipeline.build()
    steps = pipeline.epoch_size("reader") // BATCH
    return rate_of(lambda: (len(pipeline.run()[0].as_array()) for _ in range(steps)))


def mlx(inputs: Inputs) -> Turn:
    from mlx import data

    files = data.buffer_from_vector([{"image": path.encode()} for path in _paths(inputs)])

    def stream() -> Any:
        images = files.shuffle().to_stream().load_image("image")
        images = images.image_random_area_crop("image", AREA, RATIO).image_resize(
            "image", SIDE, SIDE
        )
        batches = images.image_random_h_flip("image", 0.5).batch(BATCH)
        return batches.key_transform("image", _normalised).prefetch(2 * WORKERS, WORKERS)

    return rate_of(lambda: sizes(stream(), "image"))


def spdl(inputs: Inputs) -> Turn:
    from spdl import io
    from spdl.pipeline import PipelineBuilder

    paths = _paths(inputs)

    def load(path: str) -> Any:
        packets = io.demux_image(path)
        filters = [
            _crop_filter(packets.width, packets.height),
            f"scale={SIDE}:{SIDE}:flags=bilinear",
        ]
        filters += ["hflip"] * (random.random() < 0.5)
        return io.decode_packets(packets, filter_desc=",".join([*filters, "format=rgb24"]))

    def epoch() -> Iterator[int]:
        builder = PipelineBuilder().add_source(random.sample(paths, len(paths)))
        builder = builder.pipe(load, concurrency=WORKERS).aggregate(BATCH)
        builder = builder.pipe(lambda frames: _normalised(io.to_numpy(io.convert_frames(frames))))
        pipeline = builder.add_sink(2).build(num_threads=WORKERS + 1)
        with pipeline.auto_stop():
            yield from map(len, pipeline)

    # It finds out only now whether FFmpeg is there.
    load(paths[0])
    return rate_of(epoch)


def _paths(inputs: Inputs) -> list[str]:
    return glob.glob(f"{glob.escape(inputs.image_folder())}/*/*")


def _normalised(batch: Any) -> Any:
    planes = np.ascontiguousarray(np.moveaxis(batch, 3, 1), np.float32)
    planes *= np.float32(1 / 255 / np.array(STD)).reshape(3, 1, 1)
    planes -= np.float32(np.divide(MEAN, STD)).reshape(3, 1, 1)
    return planes


def _crop_filter(width: int, height: int) -> str:
    for _ in range(10):
        area = random.uniform(*AREA) * width * height
        ratio = math.exp(random.uniform(*map(math.log, RATIO)))
        across, down = round((area * ratio) ** 0.5), round((area / ratio) ** 0.5)
        if 0 < across <= width and 0 < down <= height:
            left, top = random.randint(0, width - across), random.randint(0, height - down)
            return f"crop={across}:{down}:{left}:{top}"
    return f"crop={min(width, height)}:{min(width, height)}"
