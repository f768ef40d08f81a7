"""Tells which steps of a recipe are known, by their exact type, and describes those."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from stoker._util.patching import Dispatch, patched_method
from stoker._util.registry import Table
from stoker.transforms.base import Step, Transform, is_stokers
from stoker.transforms.descriptions import Described, Input, NotNativeError
from stoker.transforms.forms import Form

# Of a step that runs in Python, only the name tells that it moves pixels.
_MOVING_NAME = re.compile(
    "Crop|Flip|Rotation|Affine|Perspective|Zoom|Scale|[Ss]ize|Pad|Elastic|Aug"
)


@dataclass(frozen=True)
class Library:
    """How to read one library's transforms. Both functions raise `NotNativeError` to decline."""

    #: Declines a step that is unknown, or that would run code which the library did not ship.
    check: Callable[[Any], None]
    #: Describes a step that passed the check.
    describe: Callable[[Any, Input], Described]
    #: Whether its steps need tensors where stoker's also take arrays.
    needs_tensors: bool
    #: Whether a step, given a list of several images of this form, transforms each of them.
    is_itemwise: Callable[[Step, Form], bool] = lambda step, form: False


#: By top-level package.
LIBRARIES: Table[Library] = Table()
#: By dotted name, classes that do to a PIL image what torchvision's class of the given name does.
SAME_ON_PICTURES: Table[str] = Table()


def check_unpatched(step: object, dispatch: Dispatch | None = None) -> None:
    """Raises `NotNativeError` if calling `step` would run somebody else's code."""
    if name := patched_method(step, "__call__", "forward", dispatch=dispatch):
        is_method = hasattr(step, name)
        raise NotNativeError(
            f"has a replaced {name} method" if is_method else f"calls a replaced {name} function"
        )


def _check_own(step: object) -> None:
    if not is_stokers(step):
        raise NotNativeError("is not a native transform")
    check_unpatched(step)


LIBRARIES.add(Library(_check_own, lambda step, given: step._describe(given), False), "stoker")


def _library_of(cls: type) -> Library | None:
    return LIBRARIES.get(str(cls.__module__).partition(".")[0])


def _checked_library(step: object) -> Library:
    if (library := _library_of(type(step))) is None:
        raise NotNativeError("is not a native transform")
    library.check(step)
    return library


def describe(step: Step, given: Input) -> Described:
    """The core's steps for one transform, and the form of its result. Raises `NotNativeError`."""
    try:
        alone = _checked_library(step).describe
        return alone(step, given) if given.record is None else given.record(step, given, alone)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        # Run as written, the step works all the same or raises its own error.
        raise NotNativeError(f"is not native here: {error}") from error


def is_itemwise(step: Step, form: Form) -> bool:
    """Whether a known step transforms each image in a list or tuple of this form."""
    library = _library_of(type(step))
    return library is not None and library.is_itemwise(step, form)


def members(container: Any) -> list[Step]:
    """The steps that a container holds. Raises `NotNativeError`."""
    steps = container.transforms
    # Reading a generator would use it up, and a list's subclass may give other steps each time.
    if not hasattr(steps, "__len__") or (
        isinstance(steps, list) and type(steps).__iter__ is not list.__iter__
    ):
        raise NotNativeError("does not hold a sequence")
    return list(steps)


def flatten(steps: Iterable[Step]) -> Iterator[Step]:
    """The steps, with each `Compose` replaced by its own."""
    for step in steps:
        try:
            is_plain = type(step).__name__ == "Compose" and _checked_library(step)
            inner = members(step) if is_plain else None
        except NotNativeError:
            inner = None
        if inner is None:
            yield step
        else:
            yield from flatten(inner)


def needs_tensors(steps: Iterable[Step]) -> bool:
    """Whether a step that does not take arrays follows one of stoker's conversions."""
    converted = False
    for step in nested(steps):
        if is_stokers(step):
            converted = converted or step._converts
        elif converted:
            libraries = map(_library_of, type(step).__mro__)
            if any(library and library.needs_tensors for library in libraries):
                return True
    return False


def is_all_stokers(step: Step | None) -> bool:
    """Whether a recipe holds nothing but stoker's own transforms."""
    return step is None or all(map(is_stokers, nested(flatten([step]))))


def nested(steps: Iterable[Step]) -> Iterator[Step]:
    """The steps, each followed by its members if it is a container of stoker's."""
    for step in steps:
        yield step
        inner = getattr(step, "transforms", None) if isinstance(step, Transform) else None
        if isinstance(inner, list | tuple):
            yield from nested(inner)


def moving_steps(step: object) -> Iterator[str]:
    """The names of the steps in a recipe that seem to move pixels, and not only change them."""
    if isinstance(inner := getattr(step, "transforms", None), list | tuple):
        for member in inner:
            yield from moving_steps(member)
    elif _MOVING_NAME.search(type(step).__name__):
        yield type(step).__name__


def article_and_name(step: object) -> str:
    """Such as "a Lambda" or "the function pad"."""
    if isinstance(name := getattr(step, "__name__", None), str):
        return "a lambda" if name == "<lambda>" else f"the function {name}"
    name = type(step).__name__
    return f"{'an' if name[0] in 'AEIOU' else 'a'} {name}"
