"""Crops, flips, pads and resizes for PIL images in the modes that the core lacks, such as P."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageOps

from stoker.transforms.arguments import PILLOW_FILTERS
from stoker.transforms.descriptions import Description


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
