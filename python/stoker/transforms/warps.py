"""Rotations and other affine maps."""

from collections.abc import Sequence
from typing import Any

from stoker.transforms.arguments import (
    Fill,
    Interpolation,
    InterpolationMode,
    angles,
    check_fill,
    check_sequence,
    interpolation_mode,
)
from stoker.transforms.base import Transform


class _Warp(Transform):
    def __init__(
        self,
        degrees: float | Sequence[float],
        interpolation: Interpolation,
        center: Sequence[float] | None,
        fill: Fill,
    ) -> None:
        self.degrees = angles(degrees, "degrees")
        if center is not None:
            check_sequence(center, "center")
        check_fill(fill)
        self.interpolation = interpolation_mode(interpolation)
        self.center = center
        self.fill = 0 if fill is None else fill

    def _fields(self) -> dict[str, Any]:
        return {name: value for name, value in super()._fields().items() if value is not None}


class RandomRotation(_Warp):
    """Turns anticlockwise by a random angle within `degrees`, about `center` (x, y) or the middle.

    With `expand` the result grows to hold the whole image. The corners get the colour `fill`.
    """

    _shown = ("degrees", "interpolation", "expand", "center", "fill")

    def __init__(
        self,
        degrees: float | Sequence[float],
        interpolation: Interpolation = InterpolationMode.NEAREST,
        expand: bool = False,
        center: Sequence[float] | None = None,
        fill: Fill = 0,
    ) -> None:
        super().__init__(degrees, interpolation, center, fill)
        self.expand = expand


class RandomAffine(_Warp):
    """Rotates, shifts, scales and shears at random, keeping the size.

    `translate` bounds the shift as shares of the width and the height. `shear` is a range of
    degrees along x, optionally followed by one along y.
    """

    _shown = ("degrees", "translate", "scale", "shear", "interpolation", "fill", "center")

    def __init__(
        self,
        degrees: float | Sequence[float],
        translate: Sequence[float] | None = None,
        scale: Sequence[float] | None = None,
        shear: float | Sequence[float] | None = None,
        interpolation: Interpolation = InterpolationMode.NEAREST,
        fill: Fill = 0,
        center: Sequence[float] | None = None,
    ) -> None:
        super().__init__(degrees, interpolation, center, fill)
        if translate is not None:
            check_sequence(translate, "translate")
            if not all(0 <= share <= 1 for share in translate):
                raise ValueError(f"translate should be between 0 and 1, not {translate}")
        if scale is not None:
            check_sequence(scale, "scale")
            if min(scale) <= 0:
                raise ValueError(f"scale should be positive, not {scale}")
        self.translate = translate
        self.scale = scale
        self.shear = None if shear is None else angles(shear, "shear", (2, 4))

    def _fields(self) -> dict[str, Any]:
        defaults = {"interpolation": InterpolationMode.NEAREST, "fill": 0}
        return {
            name: value for name, value in super()._fields().items() if value != defaults.get(name)
        }
