"""Checks of the arguments that several transforms share, with torchvision's exception types."""

import enum
import numbers
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

if TYPE_CHECKING:
    import torch
    from numpy.typing import DTypeLike

Size = int | Sequence[int]
Dtype: TypeAlias = "DTypeLike | torch.dtype"
Fill = float | Sequence[float] | None


class InterpolationMode(enum.Enum):
    """The filters for resizing. Rotations and affine maps take the first four.

    Wherever one is expected, torchvision's member of the same name, the value as a string, and
    Pillow's constant will do too.

    Example:
        >>> InterpolationMode("bicubic")
        <InterpolationMode.BICUBIC: 'bicubic'>
    """

    NEAREST = "nearest"
    NEAREST_EXACT = "nearest-exact"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    BOX = "box"
    HAMMING = "hamming"
    LANCZOS = "lanczos"


#: One of the modes, torchvision's of the same name, its value, or Pillow's constant.
Interpolation = enum.Enum | str | int

#: In the order of Pillow's constants.
PILLOW_FILTERS = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")


def interpolation_mode(value: Interpolation) -> InterpolationMode:
    """The mode that `value` stands for."""
    if isinstance(value, int) and 0 <= value < len(PILLOW_FILTERS):
        return InterpolationMode(PILLOW_FILTERS[value])
    if not isinstance(value, Interpolation):
        raise TypeError(f"interpolation should be an InterpolationMode, not {value!r}")
    return InterpolationMode(getattr(value, "value", value))


def filter_name(value: Interpolation) -> str:
    """The core's name for the mode that `value` stands for."""
    return interpolation_mode(value).value


def dtype_name(dtype: Dtype) -> str:
    """The name of a dtype of NumPy or torch."""
    if type(dtype).__module__ == "torch":
        return str(dtype).removeprefix("torch.")
    if dtype is None or isinstance(dtype, dict):
        raise TypeError(f"dtype should be a dtype of NumPy or torch, not {dtype!r}")
    return str(np.dtype(dtype).name)  # type: ignore[arg-type]


def pair(size: Any, name: str = "size") -> Sequence[int]:
    """One number twice, or the two that were given."""
    if isinstance(size, numbers.Real):
        return (int(float(size)),) * 2
    if len(size) not in (1, 2):
        raise ValueError(f"{name} should have one or two values, not {len(size)}")
    return size if len(size) == 2 else (size[0],) * 2


def check_sequence(value: object, name: str, lengths: tuple[int, ...] = (2,)) -> None:
    """Refuses all but sequences of one of these lengths."""
    if not isinstance(value, Sequence) or len(value) not in lengths:
        kind = ValueError if isinstance(value, Sequence) else TypeError
        raise kind(f"{name} should be a sequence of length {' or '.join(map(str, lengths))}")


def check_area(scale: Sequence[float], ratio: Sequence[float]) -> None:
    """Checks the ranges of a random rectangle."""
    check_sequence(scale, "scale")
    check_sequence(ratio, "ratio")
    if scale[0] > scale[1] or ratio[0] > ratio[1]:
        warnings.warn("scale and ratio should each be (min, max)", stacklevel=3)


def check_probability(p: float) -> None:
    """Refuses what cannot be a probability."""
    if not 0 <= p <= 1:
        raise ValueError(f"p should be between 0 and 1, not {p}")


def check_fill(fill: object) -> None:
    """Refuses what cannot be a colour."""
    if fill is not None and not isinstance(fill, numbers.Number | tuple | list):
        raise TypeError(f"fill should be a number or a sequence of numbers, not {fill!r}")


def check_padding(padding: object, padding_mode: str) -> None:
    """Checks the widths and the kind of a border."""
    if not isinstance(padding, numbers.Number):
        check_sequence(padding if not isinstance(padding, str) else None, "padding", (1, 2, 4))
    if padding_mode not in ("constant", "edge", "reflect", "symmetric"):
        raise ValueError("padding_mode should be constant, edge, reflect or symmetric")


def angles(
    value: float | Sequence[float], name: str, lengths: tuple[int, ...] = (2,)
) -> list[float]:
    """Ranges of angles, where one number stands for as much to either side."""
    if isinstance(value, Sequence) or not isinstance(value, numbers.Real):
        check_sequence(value, name, lengths)
        return [float(angle) for angle in value]  # type: ignore[union-attr]
    if value < 0:
        raise ValueError(f"if {name} is a single number, it must be positive")
    return [float(-value), float(value)]
