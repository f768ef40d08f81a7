"""Resizes, crops, pads and flips."""

from collections.abc import Sequence

from stoker.transforms.arguments import (
    Fill,
    Interpolation,
    InterpolationMode,
    Size,
    check_area,
    check_fill,
    check_padding,
    check_sequence,
    filter_name,
    interpolation_mode,
    pair,
)
from stoker.transforms.base import Transform
from stoker.transforms.descriptions import Settings, log_ratio, margins, per_channel


class Resize(Transform):
    """Resizes an image.

    Args:
        size: (height, width), or the length of the smaller edge, which keeps the shape. None leaves
            the size to `max_size`.
        interpolation: The filter: an `InterpolationMode`, its value, or Pillow's constant.
        max_size: The limit of the longer edge, or its length if `size` is None. It does not go with
            a `size` of two numbers.
        antialias: Whether arrays and tensors are smoothed when they shrink. PIL images always are.

    Raises:
        TypeError: If an argument is of the wrong type.
        ValueError: If `size` has more than two values, or `interpolation` names no filter.

    Example:
        >>> from PIL import Image
        >>> Resize(20)(Image.new("RGB", (60, 40))).size
        (30, 20)
    """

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

    def _settings(self) -> Settings:
        sides = self.size if isinstance(self.size, Sequence | None) else [self.size]
        return super()._settings() | {
            "size": sides,
            "interpolation": filter_name(self.interpolation),
            "antialias": bool(self.antialias),
        }


class CenterCrop(Transform):
    """Crops the middle of an image. One that is too small is padded with zeros.

    Args:
        size: (height, width), or one number for a square.

    Raises:
        ValueError: If `size` has more than two values.

    Example:
        >>> from PIL import Image
        >>> CenterCrop((10, 20))(Image.new("RGB", (60, 40))).size
        (20, 10)
    """

    def __init__(self, size: Size) -> None:
        self.size = pair(size)

    def _settings(self) -> Settings:
        return {"size": pair(self.size)}


class RandomResizedCrop(Transform):
    """Crops a part of random area and shape, and resizes it.

    If ten draws give no part that fits, the middle is taken.

    Args:
        size: The result's (height, width), or one number for a square.
        scale: The range of the part's share of the image's area.
        ratio: The range of the part's width over its height.
        interpolation: The filter: an `InterpolationMode`, its value, or Pillow's constant.
        antialias: Whether arrays and tensors are smoothed when they shrink. PIL images always are.

    Raises:
        TypeError: If an argument is of the wrong type.
        ValueError: If `size`, `scale` or `ratio` has the wrong length.

    Example:
        >>> from PIL import Image
        >>> RandomResizedCrop(16, scale=(0.5, 1.0))(Image.new("RGB", (60, 40))).size
        (16, 16)
    """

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

    def _fields(self) -> Settings:
        fields = super()._fields()
        return fields | {
            name: tuple(round(bound, 4) for bound in fields[name]) for name in ("scale", "ratio")
        }

    def _settings(self) -> Settings:
        return super()._settings() | {
            "size": pair(self.size),
            "log_ratio": log_ratio(self.ratio),
            "interpolation": filter_name(self.interpolation),
            "antialias": bool(self.antialias),
        }


class Pad(Transform):
    """Adds a border.

    Args:
        padding: In pixels: one width for all sides, (across, down) or (left, top, right, bottom).
            Negative widths crop.
        fill: The colour of a constant border: one value, or one for each channel.
        padding_mode: "constant", which uses `fill`, or "edge", "reflect" or "symmetric".

    Raises:
        TypeError: If an argument is of the wrong type.
        ValueError: If `padding` has the wrong length, or `padding_mode` is unknown.

    Example:
        >>> from PIL import Image
        >>> Pad((1, 2), padding_mode="reflect")(Image.new("RGB", (60, 40))).size
        (62, 44)
    """

    def __init__(self, padding: Size, fill: Fill = 0, padding_mode: str = "constant") -> None:
        check_padding(padding, padding_mode)
        check_fill(fill)
        self.padding = padding
        self.fill = fill
        self.padding_mode = padding_mode

    def _settings(self) -> Settings:
        return super()._settings() | {
            "padding": margins(self.padding),
            "fill": per_channel(self.fill),
        }


class RandomCrop(Transform):
    """Crops a part of a fixed size at a random place.

    Args:
        size: (height, width), or one number for a square.
        padding: A border to add first: one width for all sides, (across, down) or (left, top,
            right, bottom). Negative widths crop.
        pad_if_needed: Whether an image that is still too small is padded further.
        fill: The colour of a constant border: one value, or one for each channel.
        padding_mode: "constant", which uses `fill`, or "edge", "reflect" or "symmetric".

    Raises:
        TypeError: If an argument is of the wrong type.
        ValueError: If `size` or `padding` has the wrong length, or `padding_mode` is unknown. Also
            when called on an image that is smaller than `size`.

    Example:
        >>> from PIL import Image
        >>> RandomCrop(32, padding=4)(Image.new("RGB", (32, 32))).size
        (32, 32)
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

    def _settings(self) -> Settings:
        return super()._settings() | {
            "size": pair(self.size),
            "padding": margins(self.padding),
            "pad_if_needed": bool(self.pad_if_needed),
            "fill": per_channel(self.fill),
            "v2": False,
        }


class RandomHorizontalFlip(Transform):
    """Swaps left and right, at random.

    Args:
        p: The probability that it is applied.

    Example:
        >>> import numpy as np
        >>> RandomHorizontalFlip(p=1)(np.array([[1, 2, 3]])).tolist()
        [[3, 2, 1]]
    """

    def __init__(self, p: float = 0.5) -> None:
        self.p = p


class RandomVerticalFlip(Transform):
    """Swaps top and bottom, at random.

    Args:
        p: The probability that it is applied.
    """

    def __init__(self, p: float = 0.5) -> None:
        self.p = p
