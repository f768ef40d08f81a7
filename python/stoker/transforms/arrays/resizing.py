"""Resizing as torch's `interpolate` does it."""

from collections.abc import Sequence

import numpy as np

from stoker._util.tensors import AnyArray
from stoker.transforms import operations
from stoker.transforms.arrays.values import as_float, rounded

_RADII = {"bilinear": 1, "bicubic": 2, "lanczos": 3}


def resize(image: AnyArray, size: Sequence[int], name: str, antialias: bool) -> AnyArray:
    """Resizes to (height, width) with the filter of this name."""
    if not name.startswith("nearest") and (
        name not in _RADII or (name == "lanczos" and not antialias)
    ):
        raise ValueError(
            f"{name} interpolation{'' if antialias else ' without antialias'} takes PIL images only"
        )
    if image.shape[-2:] == tuple(size):
        return image
    if name.startswith("nearest"):
        for axis in (-2, -1):
            image = image.take(_nearest(image.shape[axis], size[axis], name), axis, mode="clip")
        return image
    if image.dtype == np.uint8 and antialias:
        return _resize_bytes(image, size, name)
    # Each pass works down the columns, where NumPy gathers whole rows.
    result = _resize_rows(as_float(image), size[0], name, antialias).swapaxes(-1, -2)
    result = _resize_rows(np.ascontiguousarray(result), size[1], name, antialias)
    return rounded(result.swapaxes(-1, -2), image.dtype)


def _nearest(before: int, after: int, name: str) -> AnyArray:
    positions = np.arange(after, dtype=np.float32) + (0.0 if name == "nearest" else 0.5)
    return (positions * (np.float32(before) / np.float32(after))).astype(np.intp)


def _resize_bytes(image: AnyArray, size: Sequence[int], name: str) -> AnyArray:
    pipeline = operations.pipeline("L", [("to_tensor",), ("resize", size, name, True)])
    *leading, height, width = image.shape
    planes = np.ascontiguousarray(image).reshape(-1, height * width)
    resized = [pipeline.transform(plane, width, height, 0) for plane in planes]
    return np.array(resized, np.uint8).reshape(*leading, *size)


def _resize_rows(image: AnyArray, after: int, name: str, antialias: bool) -> AnyArray:
    before = image.shape[-2]
    if before == after:
        return image
    widening = max(before / after, 1) if antialias else 1
    reach = _RADII[name] * widening
    centers = (np.arange(after) + 0.5) * (before / after)
    rows = (
        np.floor(centers - reach + 0.5).astype(np.intp)
        + np.arange(np.ceil(2 * reach), dtype=np.intp)[:, None]
    )
    weights = _kernel(np.abs(rows + 0.5 - centers) / widening, name, antialias)
    if antialias:
        # Rows outside the image drop out. Without antialias they repeat the edge.
        weights *= (rows >= 0) & (rows < before)
    weights = (weights / weights.sum(0)).astype(image.dtype)
    result = np.zeros((*image.shape[:-2], after, image.shape[-1]), image.dtype)
    for tap, weight in zip(rows, weights, strict=True):
        term = image.take(tap, -2, mode="clip")
        term *= weight[:, None]
        result += term
    return result


def _kernel(x: AnyArray, name: str, antialias: bool) -> AnyArray:
    if name == "bilinear":
        curve = 1 - x
    elif name == "lanczos":
        curve = np.sinc(x) * np.sinc(x / 3)
    else:
        a = -0.5 if antialias else -0.75
        curve = np.where(x < 1, ((a + 2) * x - a - 3) * x * x + 1, a * (x - 1) * (x - 2) ** 2)
    return np.where(x < _RADII[name], curve, 0.0)
