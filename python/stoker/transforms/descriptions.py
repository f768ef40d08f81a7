"""Transforms as the tuples that the core builds its steps from.

stoker's classes have torchvision's names and attributes, so one description serves for both.
Where one ends in `False`, that asks for v1's arithmetic in place of v2's.
"""

import array
import math
from collections.abc import Callable, Sequence
from typing import Any

from stoker.transforms.arguments import dtype_name, interpolation_mode, pair

Description = tuple[Any, ...]

_FIXED = frozenset(
    {"resize", "resize_shorter", "resize_longer", "center_crop", "pad", "grayscale"}
    | {"to_tensor", "cast", "normalize"}
)


def is_random(steps: Sequence[Description]) -> bool:
    """Whether any of the steps draws random numbers."""
    return any(step[0] not in _FIXED for step in steps)


def per_channel(values: Any) -> list[float]:
    """One number or several as a list. None is zero."""
    if hasattr(values, "tolist"):
        values = values.tolist()
    if not isinstance(values, Sequence):
        return [float(values or 0)]
    return [float(value) for value in values]


def _margins(padding: Any) -> list[int]:
    """Left, top, right and bottom."""
    sides = list(padding) if isinstance(padding, Sequence) else [padding or 0]
    if len(sides) not in (1, 2, 4):
        raise ValueError(f"padding should have 1, 2 or 4 values, not {len(sides)}")
    return sides * (4 // len(sides))


def _filter(transform: Any) -> str:
    return interpolation_mode(transform.interpolation).value


def _sampling(transform: Any) -> Description:
    return _filter(transform), bool(transform.antialias)


def _area(transform: Any) -> Description:
    if min(transform.ratio) <= 0:
        raise ValueError(f"ratio should be positive, not {transform.ratio}")
    return transform.scale, [math.log(bound) for bound in transform.ratio]


def resize(size: Any, max_size: int | None, transform: Any) -> Description:
    """A resize to `size`, with the filter of `transform`."""
    if size is None:
        return "resize_longer", max_size, *_sampling(transform)
    sides = size if isinstance(size, Sequence) else [size]
    if min(sides) <= 0:
        raise ValueError(f"size should be positive, not {size}")
    if len(sides) == 1:
        return "resize_shorter", sides[0], max_size, *_sampling(transform)
    if max_size is not None:
        raise ValueError("max_size goes only with a size that is the length of the smaller edge")
    return "resize", sides, *_sampling(transform)


def _affine(t: Any) -> Description:
    shear = [*(t.shear or ()), 0.0, 0.0, 0.0, 0.0]
    ranges = t.degrees, t.translate or (0.0, 0.0), t.scale or (1.0, 1.0), (shear[:2], shear[2:4])
    return "affine", *ranges, t.center, _filter(t), per_channel(t.fill), False


def _random_crop(t: Any) -> Description:
    border = bool(t.pad_if_needed), t.padding_mode, per_channel(t.fill)
    return "random_crop", pair(t.size), _margins(t.padding), *border, False


def _augment(t: Any, count: int, magnitude: int | None) -> Description:
    return "augment", count, magnitude, t.num_magnitude_bins, _filter(t), per_channel(t.fill), False


def _singles(values: list[float]) -> list[float]:
    """torchvision erases with single precision, whatever the dtype."""
    return array.array("f", values).tolist()


def _erasing(t: Any) -> Description:
    noise = t.value is None or isinstance(t.value, str)
    return "erasing", t.p, *_area(t), None if noise else _singles(per_channel(t.value))


#: By class name, the transforms that are one step whatever their input is.
DESCRIBERS: dict[str, Callable[[Any], Description]] = {
    "Resize": lambda t: resize(t.size, t.max_size, t),
    "CenterCrop": lambda t: ("center_crop", pair(t.size)),
    "RandomResizedCrop": lambda t: (
        "random_resized_crop",
        pair(t.size),
        *_area(t),
        t.ratio,
        *_sampling(t),
    ),
    "Pad": lambda t: ("pad", _margins(t.padding), t.padding_mode, per_channel(t.fill)),
    "RandomCrop": _random_crop,
    "RandomHorizontalFlip": lambda t: ("horizontal_flip", t.p),
    "RandomVerticalFlip": lambda t: ("vertical_flip", t.p),
    "RandomRotation": lambda t: (
        "rotation",
        t.degrees,
        bool(t.expand),
        t.center,
        _filter(t),
        per_channel(t.fill),
    ),
    "RandomAffine": _affine,
    "Grayscale": lambda t: ("grayscale", t.num_output_channels),
    "RandomGrayscale": lambda t: ("random_grayscale", t.p),
    "ColorJitter": lambda t: ("jitter", (t.brightness, t.contrast, t.saturation, t.hue)),
    "GaussianBlur": lambda t: ("blur", pair(t.kernel_size)[::-1], t.sigma),
    "RandAugment": lambda t: _augment(t, t.num_ops, t.magnitude),
    "TrivialAugmentWide": lambda t: _augment(t, 1, None),
    "RandomErasing": _erasing,
    "Normalize": lambda t: ("normalize", per_channel(t.mean), per_channel(t.std)),
    "ConvertImageDtype": lambda t: ("cast", dtype_name(t.dtype), "divide"),
    "ToDtype": lambda t: ("cast", dtype_name(t.dtype), "multiply" if t.scale else "none"),
}


def to_tensor(mode: str, dtype: str) -> list[Description]:
    """`ToTensor`, which scales 8-bit pictures to `dtype` and reads 16-bit ones as signed."""
    return [
        ("to_tensor",),
        ("cast", "int16", "none") if mode == "I;16" else ("cast", dtype, "divide"),
    ]
