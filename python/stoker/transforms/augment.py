"""Automatic augmentation, and erasing."""

import array
import numbers
from collections.abc import Sequence

from stoker.transforms.arguments import (
    Fill,
    Interpolation,
    InterpolationMode,
    check_area,
    check_fill,
    filter_name,
    interpolation_mode,
)
from stoker.transforms.base import Transform
from stoker.transforms.descriptions import Description, Settings, log_ratio, per_channel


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

    def _fields(self) -> Settings:
        return super()._fields() | {"interpolation": str(self.interpolation)}

    def _settings(self) -> Settings:
        return {
            "policy": {
                "bins": self.num_magnitude_bins,
                "interpolation": filter_name(self.interpolation),
                "fill": per_channel(self.fill),
                "v2": False,
            }
        }


class RandAugment(_Policy):
    """Applies some of fourteen operations, chosen at random, all at one strength.

    The operations are shears, shifts, a rotation, and changes of colour and sharpness.

    Args:
        num_ops: How many operations each image gets.
        magnitude: Their strength, from 0 to `num_magnitude_bins - 1`.
        num_magnitude_bins: The number of strengths, from none to the greatest.
        interpolation: Nearest or bilinear, and for PIL images also bicubic.
        fill: The colour of the area that a warp uncovers: one value, or one for each channel.

    Raises:
        TypeError: If an argument is of the wrong type.
        ValueError: When called, if `magnitude` is out of range.

    Example:
        >>> from PIL import Image
        >>> RandAugment(num_ops=2, magnitude=9)(Image.new("RGB", (60, 40))).size
        (60, 40)
    """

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

    def _settings(self) -> Settings:
        return super()._settings() | {"num_ops": self.num_ops, "magnitude": self.magnitude}


class TrivialAugmentWide(_Policy):
    """Applies one of the operations of `RandAugment`, at a random strength from a wider range.

    Args:
        num_magnitude_bins: The number of strengths, from none to the greatest.
        interpolation: Nearest or bilinear, and for PIL images also bicubic.
        fill: The colour of the area that a warp uncovers: one value, or one for each channel.

    Raises:
        TypeError: If an argument is of the wrong type.
        ValueError: When called, if `num_magnitude_bins` is less than 2.
    """

    def __init__(
        self,
        num_magnitude_bins: int = 31,
        interpolation: Interpolation = InterpolationMode.NEAREST,
        fill: Fill = None,
    ) -> None:
        super().__init__(num_magnitude_bins, interpolation, fill)


class RandomErasing(Transform):
    """Covers a random rectangle. It usually comes last, after `Normalize`.

    Args:
        p: The probability that it is applied.
        scale: The range of the rectangle's share of the image's area.
        ratio: The range of its height over its width.
        value: One number, one for each channel, or "random" for standard normal noise.
        inplace: Accepted as in torchvision, but the input is never changed.

    Raises:
        TypeError: If an argument is of the wrong type.
        ValueError: If `p` or `scale` is not between 0 and 1, or `value` is a string other than
            "random".

    Example:
        >>> import numpy as np
        >>> float(RandomErasing(p=1, scale=(0.1, 0.1), value=7)(np.zeros((3, 32, 32))).max())
        7.0
    """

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

    def _settings(self) -> Settings:
        is_noise = self.value is None or isinstance(self.value, str)
        # torchvision erases with single precision, whatever the dtype.
        value = None if is_noise else array.array("f", per_channel(self.value)).tolist()
        return {
            "p": self.p,
            "scale": self.scale,
            "log_ratio": log_ratio(self.ratio),
            "value": value,
        }
