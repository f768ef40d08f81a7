"""Crops, pads and erasing, which only move values."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from stoker._util.tensors import AnyArray
from stoker.transforms.arrays.values import per_channel

Border = Literal["constant", "edge", "reflect", "symmetric"]


def _stored(values: AnyArray, dtype: np.dtype[np.generic]) -> AnyArray:
    # Negative floats wrap around in an unsigned type only by way of a signed one.
    return (values.astype(np.int64) if dtype.kind == "u" else values).astype(dtype)


def crop(image: AnyArray, top: int, left: int, height: int, width: int) -> AnyArray:
    """A view of the rectangle."""
    return image[..., top : top + height, left : left + width]


def pad(image: AnyArray, margins: Sequence[int], fill: Sequence[float], border: Border) -> AnyArray:
    """Adds margins: left, top, right and bottom."""
    left, top, right, bottom = margins
    if border != "constant":
        return np.pad(image, [(0, 0)] * (image.ndim - 2) + [(top, bottom), (left, right)], border)
    *leading, height, width = image.shape
    padded = np.empty((*leading, top + height + bottom, left + width + right), image.dtype)
    padded[...] = _stored(per_channel(fill, image, "fill"), image.dtype)
    crop(padded, top, left, height, width)[...] = image
    return padded


def erase(
    image: AnyArray, top: int, left: int, height: int, width: int, paint: Sequence[float] | int
) -> AnyArray:
    """Covers the rectangle with values, or with noise from a seed."""
    if isinstance(paint, int):
        shape = image.shape[-3], height, width
        values = np.random.default_rng(paint).standard_normal(shape, np.float32)
    else:
        values = per_channel(paint, image, "value")
    erased = image.copy()
    crop(erased, top, left, height, width)[...] = _stored(values, image.dtype)
    return erased
