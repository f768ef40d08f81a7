"""Lists of operations, and running them in the core.

An operation is a tuple of a name and fixed arguments, such as `("crop", top, left, height, width)`.
`src/image/transform/operations/` declares them all. A list may be drawn from transforms or written
by hand. Either way its crops narrow what is decoded and resized, and its flips and conversions are
one pass into the output. Descriptions of steps may stand between the operations.

Example:
    >>> from PIL import Image
    >>> from stoker.transforms.operations import pipeline, run_on_picture
    >>> operations = [("crop", 0, 2, 8, 6), ("resize", (4, 3), "bilinear"), ("to_tensor",)]
    >>> run_on_picture(pipeline("RGB", operations), Image.new("RGB", (9, 9))).shape
    (3, 4, 3)
"""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from stoker import _core
from stoker._util.tensors import AnyArray
from stoker.samplers import generator
from stoker.transforms.descriptions import Description
from stoker.transforms.pillow import INSTALLED_PILLOW


def leading(
    mode: str, groups: Sequence[Sequence[Description]]
) -> tuple[_core.Pipeline, tuple[int, str] | None]:
    """The pipeline of the leading groups that are native, and the index and cause of the next."""
    return _core.Pipeline.leading(mode, groups, INSTALLED_PILLOW)


def pipeline(mode: str, operations: Sequence[Description]) -> _core.Pipeline:
    """Prepares operations for pictures of `mode`.

    Raises:
        ValueError: If one is malformed, or the core cannot run it at its place in the list. Sizes
            are checked when the pipeline runs.
    """
    prepared, refusal = leading(mode, [operations])
    if refusal is not None:
        raise ValueError(refusal[1])
    return prepared


def run_on_picture(pipeline: _core.Pipeline, picture: Image.Image, seed: int = 0) -> AnyArray:
    """The pipeline's output for one PIL image. `seed` is the key of its random stream."""
    return pipeline.transform(np.frombuffer(picture.tobytes(), np.uint8), *picture.size, seed)


def seed_if(draws: bool) -> int:
    """The key of the stream for one call. Steps that draw nothing leave the generator alone."""
    return generator.draw_seed() if draws else 0


def draw(steps: Sequence[Description], shape: tuple[int, int, int]) -> list[Description]:
    """The operations that `steps` draw for an image of this (channels, height, width)."""
    return _core.draw_operations(steps, shape, seed_if(_core.is_random(steps)))
