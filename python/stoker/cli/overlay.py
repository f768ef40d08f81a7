"""Draws a sample's masks, boxes and key points over its picture."""

import colorsys
import zlib

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from stoker._util.tensors import AnyArray
from stoker._util.text import printable
from stoker.cli.output import counted
from stoker.cli.sample_parts import Parts

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont
Colour = tuple[int, int, int]

# The numbers that mark pixels as ignored, by convention.
_IGNORED = (255, -1, -100)
_OPACITY = 0.45
# Steps of this share of the colour wheel keep neighbouring classes far apart.
_HUE_STEP = 0.381966
_DOT = 3


def annotated_tile(picture: Image.Image, parts: Parts, side: int, font: Font) -> Image.Image:
    """The picture with `side` as its longer side. Lines are drawn at that size, and stay sharp."""
    scale = side / max(picture.size)
    size = max(1, round(picture.width * scale)), max(1, round(picture.height * scale))
    resampling = Image.Resampling.NEAREST if scale >= 2 else Image.Resampling.BILINEAR
    tile = picture.convert("RGB").resize(size, resampling)
    for mask in parts.masks:
        tile = _tinted(tile, mask)
    pen = ImageDraw.Draw(tile)
    for boxes in parts.boxes:
        labels = parts.labels if len(parts.labels) == len(boxes) else [None] * len(boxes)
        for number, (box, label) in enumerate(zip(boxes * scale, labels, strict=True)):
            if np.isfinite(box).all():
                colour = _colour(number + 1 if label is None else label)
                _draw_box(pen, box.clip(-side, 2 * side), size, label, colour, font)
    for points in parts.points:
        for number, joints in enumerate(points):
            # A point is a pixel's number, so it belongs in that pixel's middle.
            for x, y in (joints + 0.5) * scale:
                if 0 <= x <= size[0] and 0 <= y <= size[1]:
                    dot = x - _DOT, y - _DOT, x + _DOT, y + _DOT
                    pen.ellipse(dot, _colour(number + 1), "black")
    return tile


def summary(picture: Image.Image, parts: Parts) -> str:
    """What the sample has, for a caption."""
    facts = []
    for mask in parts.masks:
        if mask.shape != picture.size[::-1]:
            facts.append(f"mask of {mask.shape[1]} x {mask.shape[0]}!")
        facts.append(f"mask {' '.join(map(str, np.unique(mask)[:20]))}")
    if parts.boxes:
        count = sum(map(len, parts.boxes))
        facts.append("1 box" if count == 1 else f"{count:,} boxes")
    if parts.points:
        facts.append(counted(sum(points.size // 2 for points in parts.points), "point"))
    if len(parts.labels) == 1 and not parts.boxes:
        facts.append(f"label {parts.labels[0]}")
    return ", ".join(facts)


def _colour(label: object) -> Colour:
    if label in _IGNORED:
        return 255, 255, 255
    number = label if isinstance(label, int) else zlib.crc32(repr(label).encode())
    red, green, blue = colorsys.hsv_to_rgb((number - 1) * _HUE_STEP % 1, 0.9, 1)
    return round(255 * red), round(255 * green), round(255 * blue)


def _tinted(tile: Image.Image, mask: AnyArray) -> Image.Image:
    """Each class but 0 gets a tint, and an outline in its full colour."""
    rows, columns = (
        ((np.arange(length) + 0.5) * old / length).astype(int)
        for length, old in zip(tile.size[::-1], mask.shape, strict=True)
    )
    mask = mask[rows][:, columns]
    classes, places = np.unique(mask, return_inverse=True)
    colours = np.array([_colour(each) for each in classes.tolist()])[places.reshape(mask.shape)]
    around = np.pad(mask, 1, "edge")
    neighbours = around[:-2, 1:-1], around[2:, 1:-1], around[1:-1, :-2], around[1:-1, 2:]
    is_edge = np.any([other != mask for other in neighbours], axis=0)
    opacity = (np.where(is_edge, 1, _OPACITY) * (mask != 0))[..., None]
    return Image.fromarray((np.asarray(tile) * (1 - opacity) + colours * opacity).astype(np.uint8))


def _draw_box(
    pen: ImageDraw.ImageDraw,
    box: AnyArray,
    size: tuple[int, int],
    label: object,
    colour: Colour,
    font: Font,
) -> None:
    (left, top), (right, bottom) = np.sort(box.round().reshape(2, 2), axis=0).tolist()
    pen.rectangle((left, top, max(left, right - 1), max(top, bottom - 1)), outline=colour, width=2)
    if label is not None and left < size[0] and top < size[1]:
        text, place = printable(str(label)), (max(left, 0) + 2, max(top, 0))
        *_, end, foot = pen.textbbox(place, text, font)
        pen.rectangle((place[0] - 2, place[1], end + 2, foot + 2), colour)
        pen.text(place, text, "black", font)
