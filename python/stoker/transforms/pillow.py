"""The installed Pillow: how it resizes, and operations in the modes that the core lacks."""

import random
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageOps

from stoker.transforms.arguments import PILLOW_FILTERS
from stoker.transforms.descriptions import Description, Settings


def _resizes_vertically_first(before: tuple[int, int], after: tuple[int, int]) -> bool:
    noise = Image.frombytes("L", before, random.Random(0).randbytes(before[0] * before[1]))
    bilinear = Image.Resampling.BILINEAR
    horizontal_first = noise.resize((after[0], before[1]), bilinear).resize(after, bilinear)
    return noise.resize(after, bilinear).tobytes() != horizontal_first.tobytes()


def _wraps_low_byte() -> bool:
    edge = Image.frombytes("I;16", (4, 1), bytes(4) + b"\xff" * 4)
    try:
        # Bicubic interpolation overshoots just after an edge.
        return edge.resize((16, 1), Image.Resampling.BICUBIC).tobytes()[-12:] != b"\xff" * 12
    except ValueError:
        # Before version 11, Pillow cannot resize 16-bit pictures smoothly at all.
        return False


def _probe() -> Settings:
    """The fields of the core's `Pillow`, found by resizing a few tiny pictures."""
    vertical_first = "never"
    if _resizes_vertically_first((12, 40), (11, 17)):
        vertical_first = "shrinking"
    elif _resizes_vertically_first((3, 301), (2, 170)):
        vertical_first = "tall"
    return {"vertical_first": vertical_first, "wraps_low_byte": _wraps_low_byte()}


INSTALLED_PILLOW = _probe()


def apply(transform: str, operations: Sequence[Description], picture: Image.Image) -> Image.Image:
    """Applies what the `transform` of this name has drawn."""
    for operation in operations:
        match operation:
            case "crop", top, left, height, width:
                picture = picture.crop((left, top, left + width, top + height))
            case "resize", (height, width), name, _:
                picture = picture.resize(
                    (width, height), PILLOW_FILTERS.index(name.removesuffix("-exact"))
                )
            case ("hflip",):
                picture = ImageOps.mirror(picture)
            case ("vflip",):
                picture = ImageOps.flip(picture)
            case "pad", margins, fill, border:
                picture = _pad(picture, margins, fill, border)
            case _:
                raise ValueError(
                    f"{transform} does not take mode {picture.mode}: convert it to RGB or L first"
                )
    return picture


def _pad(picture: Image.Image, margins: list[int], fill: list[float], border: str) -> Image.Image:
    left, top, right, bottom = margins
    channels = len(picture.getbands())
    color = [
        value if picture.mode == "F" else int(value) for value in fill * (channels // len(fill))
    ]
    size = picture.width + left + right, picture.height + top + bottom
    padded = Image.new(picture.mode, size, color[0] if channels == 1 else tuple(color))
    if border == "constant":
        padded.paste(picture, (left, top))
    else:
        widths = [(top, bottom), (left, right), (0, 0)][: 2 if channels == 1 else 3]
        pixels = np.pad(np.asarray(picture), widths, border)  # type: ignore[call-overload]
        padded.frombytes(pixels.tobytes(), "raw", "1;8" if picture.mode == "1" else picture.mode)
    if palette := picture.getpalette():
        padded.putpalette(palette)
    return padded
