"""Automatic augmentation, and erasing."""

import numbers
from collections.abc import Sequence
from typing import Any

from stoker.transforms.arguments import (
    Fill,
    Interpolation,
    InterpolationMode,
    check_area,
    check_fill,
    interpolation_mode,
)
from stoker.transforms.base import Transform
from stoker.transforms.descriptions import Description


class _Policy(Transform):
    def __init__(self, num_magnitude_bins: int, interpolation: Interpolation, fill: Fill) -> None:
        check_fill(fill)
        self.num_magnitude_bins = num_magnitude_bins
        self.interpolation = interpolation_mode(interpolation)
        self.fill = fill

    def _operations(self, shape: tuple[int, int, int]) -> list[Description]:
        operations = super()._operations(shape)
        if self.fill is not None:
            return operations
        # At the edges of a tensor, no fill blends differently from a fill of zero.
        return [
            tuple(None if item == [0.0] else item for item in operation) for operation in operations
        ]

    def _fields(self) -> dict[str, Any]:
        return super()._fields() | {"interpolation": str(self.interpolation)}


class RandAugment(_Policy):
    """Applies `num_ops` random operations, each at strength `magnitude` of `num_magnitude_bins`."""

    _shown = ("num_ops", "magnitude", "num_magnitude_bins", "interpolation", "fill")

    def __init__(
        self,
        num_ops: int = 2,
        magnitude: int = 9,
        num_magnitude_bins: int = 31,
        interpolation: Interpolation = InterpolationMode.NEAREST,
        fill: Fill = None,
    ) -> None:
        super().__init__(num_magnitude_bins, interpolation, fill)
        self.num_ops = num_ops
        self.magnitude = magnitude


class TrivialAugmentWide(_Policy):
    """Applies one random operation at a random one of `num_magnitude_bins` strengths."""

    _shown = ("num_magnitude_bins", "interpolation", "fill")

    def __init__(
        self,
        num_magnitude_bins: int = 31,
        interpolation: Interpolation = InterpolationMode.NEAREST,
        fill: Fill = None,
    ) -> None:
        super().__init__(num_magnitude_bins, interpolation, fill)


class RandomErasing(Transform):
    """With probability `p`, covers a random rectangle with `value`.

    `scale` bounds its share of the area, and `ratio` its height over its width. `value` is a
    number, one for each channel, or "random" for standard normal noise. The input is never
    changed, whatever `inplace` is.
    """

    _shown = ("p", "scale", "ratio", "value", "inplace")

    def __init__(
        self,
        p: float = 0.5,
        scale: Sequence[float] = (0.02, 0.33),
        ratio: Sequence[float] = (0.3, 3.3),
        value: float | Sequence[float] | str = 0,
        inplace: bool = False,
    ) -> None:
        if not isinstance(value, numbers.Number | str | tuple | list):
            raise TypeError(f"value should be a number, a sequence or 'random', not {value!r}")
        if isinstance(value, str) and value != "random":
            raise ValueError(f"if value is a string it should be 'random', not {value!r}")
        check_area(scale, ratio)
        if scale[0] < 0 or scale[1] > 1:
            raise ValueError(f"scale should be between 0 and 1, not {scale}")
        if not 0 <= p <= 1:
            raise ValueError(f"p should be between 0 and 1, not {p}")
        self.p = p
        self.scale = scale
        self.ratio = ratio
        self.value = value
        self.inplace = inplace
