"""Resizes, crops, pads and flips."""

from collections.abc import Sequence
from typing import Any

from stoker.transforms.arguments import (
    Fill,
    Interpolation,
    InterpolationMode,
    Size,
    check_area,
    check_fill,
    check_padding,
    check_sequence,
    interpolation_mode,
    pair,
)
from stoker.transforms.base import Transform


class Resize(Transform):
    """Resizes to `size`, which is (height, width) or the length of the smaller edge.

    `max_size` limits the longer edge, and alone sets it if `size` is None. PIL images are always
    antialiased.
    """

    _shown = ("size", "interpolation", "max_size", "antialias")

    def __init__(
        self,
        size: Size | None,
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        max_size: int | None = None,
        antialias: bool | None = True,
    ) -> None:
        if not isinstance(size, int) and (size is not None or max_size is None):
            check_sequence(size, "size, if not an int,", (1, 2))
        self.size = size
        self.interpolation = interpolation_mode(interpolation)
        self.max_size = max_size
        self.antialias = antialias


class CenterCrop(Transform):
    """Crops the middle, to (height, width) or a square. Smaller images are padded with zeros."""

    _shown = ("size",)

    def __init__(self, size: Size) -> None:
        self.size = pair(size)


class RandomResizedCrop(Transform):
    """Crops a random part and resizes it to `size`.

    `scale` bounds the part's share of the area, and `ratio` its width over its height.
    """

    _shown = ("size", "scale", "ratio", "interpolation", "antialias")

    def __init__(
        self,
        size: Size,
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        antialias: bool | None = True,
    ) -> None:
        self.size = pair(size)
        check_area(scale, ratio)
        self.scale = scale
        self.ratio = ratio
        self.interpolation = interpolation_mode(interpolation)
        self.antialias = antialias

    def _fields(self) -> dict[str, Any]:
        fields = super()._fields()
        return fields | {
            name: tuple(round(bound, 4) for bound in fields[name]) for name in ("scale", "ratio")
        }


class Pad(Transform):
    """Adds a border: one width, (across, down) or (left, top, right, bottom). Negative widths crop.

    `padding_mode` is "constant", which uses `fill`, or "edge", "reflect" or "symmetric".
    """

    _shown = ("padding", "fill", "padding_mode")

    def __init__(self, padding: Size, fill: Fill = 0, padding_mode: str = "constant") -> None:
        check_padding(padding, padding_mode)
        check_fill(fill)
        self.padding = padding
        self.fill = fill
        self.padding_mode = padding_mode


class RandomCrop(Transform):
    """Crops a random part of `size`, after padding as `Pad` does.

    With `pad_if_needed`, an image that is still too small is padded further.
    """

    _shown = ("size", "padding")

    def __init__(
        self,
        size: Size,
        padding: Size | None = None,
        pad_if_needed: bool = False,
        fill: Fill = 0,
        padding_mode: str = "constant",
    ) -> None:
        self.size = tuple(pair(size))
        check_padding(0 if padding is None else padding, padding_mode)
        check_fill(fill)
        self.padding = padding
        self.pad_if_needed = pad_if_needed
        self.fill = fill
        self.padding_mode = padding_mode


class RandomHorizontalFlip(Transform):
    """Swaps left and right with probability `p`."""

    _shown = ("p",)

    def __init__(self, p: float = 0.5) -> None:
        self.p = p


class RandomVerticalFlip(Transform):
    """Swaps top and bottom with probability `p`."""

    _shown = ("p",)

    def __init__(self, p: float = 0.5) -> None:
        self.p = p
