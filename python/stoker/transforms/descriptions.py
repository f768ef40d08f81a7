"""How a transform describes itself to the core, and helpers for the settings that several share."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from stoker._util.types import SampleFunction
from stoker.transforms.forms import Form

#: A step's settings, by the names of the fields of its struct in `src/image/transform/steps/`.
Settings = dict[str, Any]
#: A step as `(class name, settings)`, or an operation as `(name, *arguments)`.
Description = tuple[Any, ...]
#: The core's steps for one transform, and the form of its result.
Described = tuple[list[Description], Form]


class Input(NamedTuple):
    """What a transform is given at its place in a recipe."""

    form: Form
    #: The mode of the picture that the recipe starts from.
    mode: str
    #: What `ToTensor` and its like are to yield.
    converted: Form
    #: Whether the recipe may draw from stoker's stream throughout, as an earlier step does so.
    uses_stream: Callable[[], bool] = lambda: True
    #: If the picture is part of a record: describes a step for all of that, given how to for one.
    record: "DescribeForRecord | None" = None


Describe = Callable[[SampleFunction, Input], Described]
DescribeForRecord = Callable[[SampleFunction, Input, Describe], Described]


class NotNativeError(Exception):
    """A step has to run as written. The message ends a sentence about that step."""


def per_channel(values: Any) -> list[float]:
    """One number or several as a list. None is zero."""
    if hasattr(values, "tolist"):
        values = values.tolist()
    if not isinstance(values, Sequence):
        return [float(values or 0)]
    return [float(value) for value in values]


def margins(padding: int | Sequence[int] | None) -> list[int]:
    """Left, top, right and bottom."""
    sides = list(padding) if isinstance(padding, Sequence) else [padding or 0]
    if len(sides) not in (1, 2, 4):
        raise ValueError(f"padding should have 1, 2 or 4 values, not {len(sides)}")
    return sides * (4 // len(sides))


def log_ratio(ratio: Sequence[float]) -> list[float]:
    """The range from which the logarithm of an aspect ratio is drawn."""
    if min(ratio) <= 0:
        raise ValueError(f"ratio should be positive, not {ratio}")
    return [math.log(bound) for bound in ratio]
