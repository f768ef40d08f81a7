"""Tells which steps of a recipe are known, by their exact type, and describes those."""

from collections.abc import Iterable, Iterator
from typing import Any

from stoker._util.patching import patched_method
from stoker.transforms import descriptions
from stoker.transforms.descriptions import DESCRIBERS, Description
from stoker.transforms.forms import Form, NotNativeError

_METHODS = frozenset({"__call__", "forward", "get_params", "make_params", "transform"})
_CONTAINERS = ("Compose", "RandomApply", "RandomChoice")
_CONVERSIONS = ("ToTensor", "PILToTensor", "ToImage")


def is_stokers(step: object) -> bool:
    """Whether the very class of `step` is one of stoker's transforms."""
    return type(step).__module__.startswith("stoker.transforms.")


def is_torchvisions(step: object) -> bool:
    """Whether the very class of `step` is one of torchvision's transforms."""
    return type(step).__module__.startswith("torchvision.transforms.")


def conversion_name(step: object) -> str | None:
    """The name of a step of stoker's that turns a picture into a tensor."""
    name = type(step).__name__
    return name if name in _CONVERSIONS and is_stokers(step) else None


def _known_name(step: object) -> str:
    if is_torchvisions(step):
        from stoker.adapters.torchvision import transforms as vision_transforms

        vision_transforms.check_untouched(step)
    elif not is_stokers(step):
        raise NotNativeError("is not a native transform")
    elif method := patched_method(step, "__call__", "forward"):
        raise NotNativeError(f"has a replaced {method} method")
    if not _METHODS.isdisjoint(getattr(step, "__dict__", ())):
        raise NotNativeError("has an overridden method")
    return type(step).__name__


def _members(container: Any) -> list[Any]:
    # Reading a generator would use it up.
    if not hasattr(container.transforms, "__len__"):
        raise NotNativeError("does not hold a sequence")
    return list(container.transforms)


def flatten(steps: Iterable[Any]) -> Iterator[Any]:
    """The steps, with each `Compose` replaced by its own."""
    for step in steps:
        try:
            is_plain = type(step).__name__ == "Compose" == _known_name(step)
            members = _members(step) if is_plain else None
        except NotNativeError:
            members = None
        if members is None:
            yield step
        else:
            yield from flatten(members)


def feeds_torchvision(steps: Iterable[Any]) -> bool:
    """Whether a step of torchvision, which needs tensors, follows a conversion of stoker's."""
    converted = False
    for step in _leaves(steps):
        if converted and any(
            base.__module__.startswith("torchvision.") for base in type(step).__mro__
        ):
            return True
        converted = converted or conversion_name(step) is not None
    return False


def _leaves(steps: Iterable[Any]) -> Iterator[Any]:
    for step in steps:
        yield step
        if is_stokers(step) and isinstance(getattr(step, "transforms", None), list | tuple):
            yield from _leaves(step.transforms)


def describe(step: Any, form: Form, mode: str, converted: Form) -> tuple[list[Description], Form]:
    """The core's steps for one transform whose input has `form`, and the form of its result.

    `converted` is what stoker's conversions yield. Raises `NotNativeError`.
    """
    name = _known_name(step)
    try:
        if name in _CONTAINERS:
            return _describe_container(step, name, form, mode, converted)
        if is_torchvisions(step):
            from stoker.adapters.torchvision import transforms as vision_transforms

            return vision_transforms.describe(step, form, mode)
        return _describe_own(step, name, form, mode, converted)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        # Run as written, the step works all the same or raises its own error.
        raise NotNativeError(f"is not native here: {error}") from error


def _describe_own(
    step: Any, name: str, form: Form, mode: str, converted: Form
) -> tuple[list[Description], Form]:
    if name == "ToTensor":
        return descriptions.to_tensor(mode, "float32"), converted
    if (name, form is Form.PICTURE) in (("ToImage", False), ("ToDtype", True)):
        return [], form
    if name in _CONVERSIONS:
        return [("to_tensor",)], converted
    if name not in DESCRIBERS:
        raise NotNativeError("is not a native transform")
    return [DESCRIBERS[name](step)], Form.TENSOR if form is Form.TV_IMAGE else form


def _describe_container(
    step: Any, name: str, form: Form, mode: str, converted: Form
) -> tuple[list[Description], Form]:
    branches = []
    result = form
    for member in _members(step):
        try:
            steps, result = describe(
                member, form if name == "RandomChoice" else result, mode, converted
            )
        except NotNativeError as error:
            raise NotNativeError(f"holds {article_and_name(member)}, which {error}") from error
        branches.append(steps)
    if name == "RandomChoice":
        weights = [1.0] * len(branches) if step.p is None else step.p
        return [("choice", list(zip(weights, branches, strict=True)))], result
    steps = [inner for branch in branches for inner in branch]
    return (steps if name == "Compose" else [("apply", step.p, steps)]), result


def article_and_name(step: object) -> str:
    """Such as "a Lambda" or "the function pad"."""
    if isinstance(name := getattr(step, "__name__", None), str):
        return "a lambda" if name == "<lambda>" else f"the function {name}"
    name = type(step).__name__
    return f"{'an' if name[0] in 'AEIOU' else 'a'} {name}"
