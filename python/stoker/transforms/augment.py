"""Automatic augmentation, and erasing."""

import array
import enum
import numbers
from collections.abc import Sequence

from stoker.transforms.arguments import (
    Fill,
    Interpolation,
    InterpolationMode,
    check_area,
    check_fill,
    check_probability,
    filter_name,
    interpolation_mode,
)
from stoker.transforms.base import Transform
from stoker.transforms.descriptions import Description, Settings, log_ratio, per_channel
from stoker.transforms.policies import POLICIES, AutoAugmentPolicy


def _without_fill(item: object) -> object:
    """Drawn operations, also those in a mix, with None for a fill of zero."""
    if item == [0.0]:
        return None
    return type(item)(map(_without_fill, item)) if isinstance(item, list | tuple) else item


class _Policy(Transform):
    num_magnitude_bins = 10

    def __init__(self, interpolation: Interpolation, fill: Fill) -> None:
        check_fill(fill)
        self.interpolation = interpolation_mode(interpolation)
        self.fill = fill

    def _operations(self, shape: tuple[int, int, int]) -> list[Description]:
        operations = super()._operations(shape)
        if self.fill is not None:
            return operations
        # At the edges of a tensor, no fill blends differently from a fill of zero.
        return [tuple(map(_without_fill, operation)) for operation in operations]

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
        super().__init__(interpolation, fill)
        self.num_magnitude_bins = num_magnitude_bins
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
        super().__init__(interpolation, fill)
        self.num_magnitude_bins = num_magnitude_bins


class AutoAugment(_Policy):
    """Applies one of 25 pairs of operations that were found by a search on a dataset.

    The pairs are in the list `policies`, which may be edited.

    Args:
        policy: The dataset: an `AutoAugmentPolicy`, or its value.
        interpolation: Nearest or bilinear, and for PIL images also bicubic.
        fill: The colour of the area that a warp uncovers: one value, or one for each channel.

    Raises:
        TypeError: If an argument is of the wrong type.
        ValueError: If `policy` is unknown.

    Example:
        >>> from PIL import Image
        >>> AutoAugment(AutoAugmentPolicy.CIFAR10)(Image.new("RGB", (32, 32))).size
        (32, 32)
    """

    def __init__(
        self,
        policy: enum.Enum | str = AutoAugmentPolicy.IMAGENET,
        interpolation: Interpolation = InterpolationMode.NEAREST,
        fill: Fill = None,
    ) -> None:
        super().__init__(interpolation, fill)
        self.policy = AutoAugmentPolicy(getattr(policy, "value", policy))
        self.policies = list(POLICIES[self.policy])

    def _fields(self) -> Settings:
        return {"policy": str(self.policy), "fill": self.fill}

    def _settings(self) -> Settings:
        sequences = [
            [{"kind": name, "p": p, "bin": strength} for name, p, strength in sequence]
            for sequence in self.policies
        ]
        return super()._settings() | {"sequences": sequences}


class AugMix(_Policy):
    """Blends an image with the results of several random chains of operations on it.

    Args:
        severity: The greatest strength of an operation, from 1 to 10.
        mixture_width: The number of chains.
        chain_depth: The number of operations in a chain. -1 draws it from 1 to 3.
        alpha: The concentration of the Dirichlet distributions that the shares are drawn from.
        all_ops: Whether brightness, colour, contrast and sharpness are among the operations.
        interpolation: Nearest or bilinear.
        fill: The colour of the area that a warp uncovers: one value, or one for each channel.

    Raises:
        TypeError: If an argument is of the wrong type.
        ValueError: If `severity` is out of range. Also when called, if `mixture_width` or `alpha`
            is not positive.

    Example:
        >>> from PIL import Image
        >>> AugMix(severity=5)(Image.new("RGB", (60, 40))).size
        (60, 40)
    """

    # torch's rounding depends on the processor. Ours is the same on all.
    _fuses_grid = True

    def __init__(
        self,
        severity: int = 3,
        mixture_width: int = 3,
        chain_depth: int = -1,
        alpha: float = 1.0,
        all_ops: bool = True,
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        fill: Fill = None,
    ) -> None:
        super().__init__(interpolation, fill)
        if not 1 <= severity <= self.num_magnitude_bins:
            raise ValueError(f"severity should be from 1 to 10, not {severity}")
        self.severity = severity
        self.mixture_width = mixture_width
        self.chain_depth = chain_depth
        self.alpha = alpha
        self.all_ops = all_ops

    def _settings(self) -> Settings:
        return super()._settings() | {
            "severity": self.severity,
            "mixture_width": self.mixture_width,
            "chain_depth": self.chain_depth,
            "alpha": self.alpha,
            "all_ops": bool(self.all_ops),
            "has_fill": self.fill is not None,
            "fuses_grid": self._fuses_grid,
        }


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
        check_probability(p)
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
