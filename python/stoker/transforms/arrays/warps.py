"""Warps as torch's `grid_sample` does them. Points count from the middle of the image."""

import math
from collections.abc import Sequence

import numpy as np

from stoker._util.tensors import AnyArray
from stoker.transforms.arrays.values import as_float, per_channel, rounded

Point = Sequence[float]


def affine(
    image: AnyArray,
    angle: float,
    translate: Point,
    scale: float,
    shear: Point,
    name: str,
    fill: Sequence[float] | None,
    center: Point | None,
    _v2: bool,
) -> AnyArray:
    """Shears, scales, turns clockwise and shifts."""
    slant_x, slant_y = np.tan(np.radians(shear))
    unshear = np.array([[1 + slant_x * slant_y, slant_x], [slant_y, 1]])
    linear = unshear @ _turn(-angle) / scale
    pivot = _pivot(image, center)
    return _sample(
        image, linear, pivot - linear @ (pivot + translate), image.shape[:-3:-1], name, fill
    )


def rotate(
    image: AnyArray,
    angle: float,
    name: str,
    expand: bool,
    center: Point | None,
    fill: Sequence[float] | None,
) -> AnyArray:
    """Turns anticlockwise."""
    linear, pivot = _turn(angle), _pivot(image, center)
    offset = pivot - linear @ pivot
    size = np.array(image.shape[:-3:-1])
    if expand:
        reach = np.abs(linear) @ size / 2
        # Rounding errors must not add a row.
        low, high = (np.trunc((offset + size / 2 + side * reach) * 1e4) / 1e4 for side in (-1, 1))
        size = (np.ceil(high) - np.floor(low)).astype(int)
    return _sample(image, linear, offset, size.tolist(), name, fill)


def perspective(
    image: AnyArray, coefficients: Sequence[float], name: str, fill: Sequence[float] | None
) -> AnyArray:
    """Maps by Pillow's eight numbers, for which points count from the top left corner."""
    down, across = (np.arange(side) + 0.5 for side in image.shape[-2:])
    x, y, depth = (
        a * across + b * down[:, None] + c for a, b, c in np.reshape([*coefficients, 1], (3, 3))
    )
    # Points on the horizon lie outside the image.
    x, y = (np.divide(at, depth, np.full_like(at, -2), where=depth != 0) - 0.5 for at in (x, y))
    return _sample_at(image, x, y, name, fill)


def _turn(degrees: float) -> AnyArray:
    sin, cos = math.sin(math.radians(degrees)), math.cos(math.radians(degrees))
    return np.array([[cos, -sin], [sin, cos]])


def _pivot(image: AnyArray, center: Point | None) -> AnyArray:
    return np.zeros(2) if center is None else np.array(center) - np.array(image.shape[:-3:-1]) / 2


def _sample(
    image: AnyArray,
    linear: AnyArray,
    offset: AnyArray,
    size: Sequence[int],
    name: str,
    fill: Sequence[float] | None,
) -> AnyArray:
    height, width = image.shape[-2:]
    across, down = (np.arange(side) - (side - 1) / 2 for side in size)
    x, y = (
        row[0] * across + row[1] * down[:, None] + shift + (side - 1) / 2
        for row, shift, side in zip(linear, offset, (width, height), strict=True)
    )
    return _sample_at(image, x, y, name, fill)


def _sample_at(
    image: AnyArray, x: AnyArray, y: AnyArray, name: str, fill: Sequence[float] | None
) -> AnyArray:
    """The values at these columns and rows."""
    height, width = image.shape[-2:]
    flat = image.reshape(*image.shape[:-2], -1)
    color = per_channel(fill or 0, image, "fill")

    def gather(x: AnyArray, y: AnyArray) -> tuple[AnyArray, AnyArray]:
        inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
        return flat.take((y * width + x).astype(np.intp), -1, mode="clip"), inside

    if name == "nearest":
        values, inside = gather(np.rint(x), np.rint(y))
        return np.where(inside, values, rounded(color, image.dtype))
    if name != "bilinear":
        raise ValueError(
            f"arrays and tensors are warped with nearest or bilinear interpolation, not {name}"
        )
    flat = as_float(flat)
    result, coverage = np.zeros((*image.shape[:-2], *x.shape), flat.dtype), np.zeros(x.shape)
    for column in (np.floor(x), np.floor(x) + 1):
        for row in (np.floor(y), np.floor(y) + 1):
            values, inside = gather(column, row)
            weight = (1 - abs(x - column)) * (1 - abs(y - row)) * inside
            result += values * weight.astype(flat.dtype)
            coverage += weight
    if fill is not None:
        result = result * coverage + color * (1 - coverage)
    return rounded(result, image.dtype)
