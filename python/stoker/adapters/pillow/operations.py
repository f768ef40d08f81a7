"""The core's operations for the calls on Pillow's C object.

Each function gives None for arguments that the core cannot follow exactly, or that Pillow would
refuse. Pillow then gets the call, and raises its own error.
"""

import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from PIL import Image

from stoker.adapters.pillow.pixels import Pixels, Size
from stoker.adapters.pillow.verification import Key
from stoker.transforms.arguments import PILLOW_FILTERS
from stoker.transforms.descriptions import Description

# An argument as the user's code has passed it to Pillow, which has not checked it yet.
Unchecked: TypeAlias = Any

MODES = ("L", "RGB", "RGBA")
# Larger pictures are left to Pillow, which has its own errors for sizes that it cannot hold.
MAX_SIDE = 1 << 14
_MAX_BLUR_RADIUS = 1000
_INT, _REAL = frozenset({int}), frozenset({int, float})
_TRANSPOSITIONS = {
    Image.Transpose.FLIP_LEFT_RIGHT: ("hflip",),
    Image.Transpose.FLIP_TOP_BOTTOM: ("vflip",),
    Image.Transpose.ROTATE_90: ("transpose", "vflip"),
    Image.Transpose.ROTATE_180: ("hflip", "vflip"),
    Image.Transpose.ROTATE_270: ("transpose", "hflip"),
    Image.Transpose.TRANSPOSE: ("transpose",),
    Image.Transpose.TRANSVERSE: ("transpose", "hflip", "vflip"),
}


class Step(NamedTuple):
    """One call as operations, with the mode and size of its result."""

    key: Key
    mode: str
    size: Size
    operations: list[Description]


def _integers(values: Unchecked, count: int) -> list[int] | None:
    if type(values) not in (tuple, list) or len(values) != count:
        return None
    # The exact types are told apart first, which is quicker.
    is_whole = _INT.issuperset(map(type, values)) or all(
        isinstance(value, numbers.Integral) for value in values
    )
    return list(map(int, values)) if is_whole else None


def _floats(values: Unchecked, count: int) -> list[float] | None:
    if type(values) not in (tuple, list) or len(values) != count:
        return None
    are_real = _REAL.issuperset(map(type, values)) or all(
        isinstance(value, numbers.Real) for value in values
    )
    return list(map(float, values)) if are_real and all(abs(x) < 1e9 for x in values) else None


def checked_size(size: Unchecked) -> Size | None:
    sides = _integers(size, 2)
    return (sides[0], sides[1]) if sides and 0 < min(sides) <= max(sides) <= MAX_SIDE else None


def is_factor(value: Unchecked) -> bool:
    return _floats((value,), 1) is not None


def _filter_name(number: Unchecked) -> str | None:
    is_known = isinstance(number, int) and 0 <= number < len(PILLOW_FILTERS)
    return PILLOW_FILTERS[number] if is_known else None


def convert(pixels: Pixels, mode: Unchecked, dither: Unchecked = 0) -> Step | None:
    if type(mode) is not str or not isinstance(dither, int):
        return None
    key = "convert", pixels.mode, mode
    if pixels.mode in MODES and mode in MODES:
        return Step(key, mode, pixels.size, [("convert", mode)])
    # Pillow premultiplies, resizes and divides again. The core's resize does all three.
    if key[1:] == ("RGBA", "RGBa") or (key[1:] == ("RGBa", "RGBA") and pixels.operations):
        return Step(key, mode, pixels.size, [])
    return None


def crop(pixels: Pixels, box: Unchecked) -> Step | None:
    if (edges := _integers(box, 4)) is None or pixels.mode not in MODES:
        return None
    (left, top, right, bottom), (width, height) = edges, pixels.size
    x, y = max(left, 0), max(top, 0)
    inside = min(right, width) - x, min(bottom, height) - y
    if min(inside) <= 0 or max(size := (right - left, bottom - top)) > MAX_SIDE:
        return None
    operations: list[Description] = [("crop", y, x, inside[1], inside[0])]
    if inside != size:
        margins = x - left, y - top, right - x - inside[0], bottom - y - inside[1]
        operations.append(("pad", margins, [0] * len(pixels.mode), "constant"))
    return Step(("crop", pixels.mode, inside != size), pixels.mode, size, operations)


def resize(pixels: Pixels, size: Unchecked, resample: Unchecked, box: Unchecked) -> Step | None:
    size, name, edges = checked_size(size), _filter_name(resample), _floats(box, 4)
    if size is None or name is None or edges is None:
        return None
    # The core has one resize of RGBA for each filter, which is the one that Pillow's method makes.
    is_premultiplied = pixels.mode == "RGBa" and not pixels.operations
    if pixels.mode.startswith("RGBA" if name != "nearest" else "RGBa") or (
        pixels.mode == "RGBa" and not (is_premultiplied and size != pixels.size)
    ):
        return None
    (left, top, right, bottom), (width, height) = edges, pixels.size
    if not (0 <= left <= right - 1e-3 and 0 <= top <= bottom - 1e-3):
        return None
    if right > width or bottom > height:
        return None
    operation: Description = ("resize_box", size[::-1], name, edges)
    if edges == [0, 0, width, height]:
        operation = ("resize", size[::-1], name, True)
    return Step((operation[0], pixels.mode, name), pixels.mode, size, [operation])


def transpose(pixels: Pixels, method: Unchecked) -> Step | None:
    names = _TRANSPOSITIONS.get(method) if isinstance(method, int) else None  # type: ignore[call-overload]
    if names is None or pixels.mode not in MODES:
        return None
    size = pixels.size[::-1] if names[0] == "transpose" else pixels.size
    return Step(("transpose", pixels.mode, names), pixels.mode, size, [(name,) for name in names])


def point(pixels: Pixels, table: Unchecked, mode: Unchecked) -> Step | None:
    if pixels.mode not in MODES or mode not in (None, pixels.mode):
        return None
    if type(table) is not list or len(table) != 256 * len(pixels.mode):
        return None
    try:
        packed = bytes(table)
    except TypeError:
        return None
    except ValueError:
        if _integers([min(table), max(table)], 2) is None or max(map(abs, table)) >= 2**31:
            return None
        packed = bytes(0 if value < 0 else 255 if value > 255 else value for value in table)
    return Step(("point", pixels.mode), pixels.mode, pixels.size, [("point", packed)])


def kernel_filter(
    pixels: Pixels, size: Unchecked, divisor: Unchecked, offset: Unchecked, kernel: Unchecked
) -> Step | None:
    weights, scaling = _floats(kernel, 9), _floats((divisor, offset), 2)
    if _integers(size, 2) != [3, 3] or not (weights and scaling and scaling[0]):
        return None
    return _same_shape(pixels, ("filter_3x3", weights, *scaling))


def gaussian_blur(pixels: Pixels, radii: Unchecked) -> Step | None:
    radii = _radii(radii)
    return radii and _same_shape(pixels, ("pillow_gaussian_blur", radii))


def box_blur(pixels: Pixels, radii: Unchecked) -> Step | None:
    radii = _radii(radii)
    return radii and _same_shape(pixels, ("box_blur", radii, 1))


def _radii(radii: Unchecked) -> list[float] | None:
    pair = _floats(radii, 2)
    return pair if pair and 0 <= min(pair) <= max(pair) <= _MAX_BLUR_RADIUS else None


def _same_shape(pixels: Pixels, operation: Description) -> Step | None:
    if pixels.mode not in MODES:
        return None
    return Step((operation[0], pixels.mode), pixels.mode, pixels.size, [operation])


def affine(
    pixels: Pixels, size: Size, matrix: Unchecked, resample: Unchecked, fill: Sequence[int]
) -> Step | None:
    name, matrix = _filter_name(resample), _floats(matrix, 6)
    allowed = ("nearest",) if pixels.mode == "RGBA" else ("nearest", "bilinear", "bicubic")
    if matrix is None or name not in allowed or pixels.mode not in MODES:
        return None
    operation = "transform_affine", size[::-1], matrix, name, fill
    return Step(("transform", pixels.mode, name), pixels.mode, size, [operation])


def paste_on_color(pixels: Pixels, size: Size, box: Unchecked, fill: Sequence[int]) -> Step | None:
    """`pixels` in the `box` of a picture of one colour, as `ImageOps.expand` and `pad` have it."""
    if (edges := _integers(box, 4)) is None or pixels.mode not in MODES:
        return None
    left, top, right, bottom = edges
    margins = left, top, size[0] - right, size[1] - bottom
    if min(margins) < 0 or (right - left, bottom - top) != pixels.size:
        return None
    return Step(("paste", pixels.mode), pixels.mode, size, [("pad", margins, fill, "constant")])


def enhancement(pixels: Pixels, base: Pixels, factor: Unchecked) -> Step | None:
    """A blend of `pixels` with a gray or smoothed `base` that was made from them."""
    if not is_factor(factor):
        return None
    gray = base.parent
    if gray and gray.parent is pixels and pixels.mode == base.mode == "RGB" and gray.mode == "L":
        is_gray = [*gray.operations, *base.operations] == [("convert", "L"), ("convert", "RGB")]
        return _same_shape(pixels, ("adjust_saturation", float(factor))) if is_gray else None
    if base.parent is pixels and base.operations == _SMOOTH and pixels.mode != "RGBA":
        return _same_shape(pixels, ("adjust_sharpness", float(factor)))
    return None


# ImageFilter.SMOOTH, from which ImageEnhance.Sharpness moves away.
_SMOOTH = [("filter_3x3", [1, 1, 1, 1, 5, 1, 1, 1, 1], 13, 0)]
