"""Cheaper ways through torchvision's commonest random steps, with their very draws.

Once the pixel work is deferred, these steps spend most of their time on making tensors of one
number, and on passing a PIL image down to Pillow. A shortcut replaces a step's `forward`, so it
applies wherever the step is called, and the step's hooks still run.
"""

import ctypes
import functools
from collections.abc import Callable
from types import FunctionType
from typing import NamedTuple, TypeAlias

import torch
from PIL import Image

from stoker._util.types import Sample
from stoker.adapters.pillow import hooks, patches, verification
from stoker.adapters.pillow.operations import Unchecked, checked_size
from stoker.adapters.pillow.patches import Attribute
from stoker.adapters.pillow.scope import Scope, current_scope
from stoker.adapters.torchvision.draws import Draws
from stoker.adapters.torchvision.transforms import Theirs
from stoker.transforms import recognition
from stoker.transforms.arguments import PILLOW_FILTERS
from stoker.transforms.descriptions import Input, NotNativeError
from stoker.transforms.forms import PICTURE, TENSOR

Apply: TypeAlias = Callable[[Image.Image, Draws], Image.Image]


class Shortcut(NamedTuple):
    # The settings that pick the library's code. Each variant is verified on its own.
    variant: object
    apply: Apply


def _flip(step: Theirs, image: Image.Image) -> Shortcut | None:
    def apply(image: Image.Image, draws: Draws) -> Image.Image:
        if not _happens(step.p, draws):
            return image
        if hooks.holds_lazy_pixels(image):
            return hooks.derive(image, image.size, [("hflip",)], keeps_info=True)
        return image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)

    return Shortcut(None, apply) if _can_happen(step.p) else None


def _grayscale(step: Theirs, image: Image.Image) -> Shortcut | None:
    def apply(image: Image.Image, draws: Draws) -> Image.Image:
        if not _happens(step.p, draws):
            return image
        operations = [("convert", "L"), ("convert", "RGB")]
        return hooks.derive(image, image.size, operations, keeps_info=False)

    # Pillow converts a colour key too, and may warn of it.
    is_plain = image.mode == "RGB" and "transparency" not in image.info
    return Shortcut(None, apply) if is_plain and _can_happen(step.p) else None


def _can_happen(chance: object) -> bool:
    return type(chance) in (float, int) and 0 < chance <= 1  # type: ignore[operator]


def _happens(chance: float, draws: Draws) -> bool:
    # torch compares in single precision.
    return draws.uniform(0.0, 1.0) < ctypes.c_float(chance).value


def _resized_crop(step: Theirs, image: Image.Image) -> Shortcut | None:
    size, scale, ratio = checked_size(step.size), step.scale, step.ratio
    name = _pillow_filter(step.interpolation)
    if size is None or name is None or step.antialias is not True or not _is_range(ratio):
        return None
    # Far-fetched shapes can round a side of the middle's crop down to nothing.
    if ratio[0] <= 0 or min(image.height * ratio[1], image.width / ratio[0]) <= 0.5:
        return None
    # v2 takes the logarithms once, as it is made.
    logs = vars(step).get("_log_ratio")
    log_ratio = _logarithms(*ratio) if logs is None else logs.tolist()

    def apply(image: Image.Image, draws: Draws) -> Image.Image:
        crop = "crop", *draws.crop(image.size, scale, ratio, log_ratio)
        return hooks.derive(image, size[::-1], [crop, ("resize", size, name, True)], True)

    # Not by the name, since some versions refuse some ways to give it.
    return Shortcut(step.interpolation, apply)


def _pillow_filter(interpolation: Unchecked) -> str | None:
    """v2 keeps its argument as it was given: a mode, a mode's name, or a constant of Pillow's."""
    if isinstance(interpolation, int):
        return PILLOW_FILTERS[interpolation] if 0 <= interpolation < len(PILLOW_FILTERS) else None
    name = getattr(interpolation, "_value_", interpolation)
    return name if type(name) is str and name in PILLOW_FILTERS else None


def _is_range(span: Unchecked) -> bool:
    return type(span) in (tuple, list) and len(span) == 2 and span[0] <= span[1]


@functools.lru_cache(maxsize=64, typed=True)
def _logarithms(*values: float) -> list[float]:
    return torch.tensor(values).log().tolist()


# The most that a factor of each adjustment may be, in the order in which `ColorJitter` draws them.
_JITTER_LIMITS = {
    "brightness": (0, 1e6),
    "contrast": (0, 1e6),
    "saturation": (0, 1e6),
    "hue": (-0.5, 0.5),
}
_JITTERS = tuple(_JITTER_LIMITS)


def _color_jitter(step: Theirs, image: Image.Image) -> Shortcut | None:
    ranges = {name: span for name in _JITTERS if (span := getattr(step, name)) is not None}
    # Saturation alone would keep the picture's `info`, which the others drop.
    if image.mode != "RGB" or "transparency" in image.info or ranges.keys() <= {"saturation"}:
        return None
    for name, span in ranges.items():
        least, most = _JITTER_LIMITS[name]
        if not (_is_range(span) and least <= span[0] and span[1] <= most):
            return None

    def apply(image: Image.Image, draws: Draws) -> Image.Image:
        names = [_JITTERS[at] for at in draws.order(len(_JITTERS))]
        factors = {name: draws.uniform(span[0], span[1]) for name, span in ranges.items()}
        operations = [(f"adjust_{name}", factors[name]) for name in names if name in factors]
        return hooks.derive(image, image.size, operations, keeps_info=False)

    return Shortcut(tuple(ranges), apply)


# By the name of torchvision's class. Each declines settings or a picture out of the ordinary.
_MAKERS: dict[str, Callable[[Theirs, Image.Image], Shortcut | None]] = {
    "ColorJitter": _color_jitter,
    "RandomGrayscale": _grayscale,
    "RandomHorizontalFlip": _flip,
    "RandomResizedCrop": _resized_crop,
}


def _is_as_shipped(scope: Scope, step: Theirs) -> bool:
    """Whether the step would run torchvision's own code. Its class is examined once for a batch."""
    settings = vars(step)
    if "_transformed_types" in settings or any(map(callable, settings.values())):
        return False
    if (is_shipped := scope.memo.get(type(step))) is None:
        try:
            recognition.describe(step, Input(PICTURE, "RGB", TENSOR))
            is_shipped = hooks.is_patched() and torch.get_default_device().type == "cpu"
        except NotNativeError:
            is_shipped = False
        scope.memo[type(step)] = is_shipped
    return bool(is_shipped) and torch.get_default_dtype() is torch.float32


def _take(
    scope: Scope, step: Theirs, shortcut: Shortcut, image: Image.Image, forward: Attribute
) -> Sample:
    """The shortcut's result, once its first uses have agreed with the library's `forward`."""
    key = type(step), image.mode, shortcut.variant
    if key in verification.proven:
        if not isinstance(draws := scope.memo.get(Draws), Draws):
            draws = scope.memo[Draws] = Draws()
        return shortcut.apply(image, draws)
    if key in verification.rejected:
        return forward(step, image)
    twin = torch.Generator().set_state(torch.get_rng_state())
    theirs = forward(step, image)
    ours = shortcut.apply(image, Draws(twin))
    has_same_draws = torch.equal(twin.get_state(), torch.get_rng_state())
    if not has_same_draws or (ours is not theirs and _traits(ours) != _traits(theirs)):
        # No cause for a warning, since another thread may have drawn meanwhile.
        verification.rejected.add(key)
    elif ours is not image:
        verification.record(key, True)
    return theirs


def _traits(image: Image.Image) -> object:
    return image.mode, image.size, image.info.keys(), image.tobytes()


def _wrap_forward(original: Attribute) -> Attribute:
    def run(step: Theirs, inputs: tuple[Sample, ...], keywords: dict[str, Sample]) -> Sample:
        make, scope = _MAKERS.get(type(step).__name__), current_scope()
        if make and scope and len(inputs) == 1 and not keywords:
            is_fit = hooks.can_derive(inputs[0]) and _is_as_shipped(scope, step)
            if is_fit and (shortcut := make(step, inputs[0])):
                return _take(scope, step, shortcut, inputs[0], original)
        return original(step, *inputs, **keywords)

    def forward(step: Theirs, *inputs: Sample, **keywords: Sample) -> Sample:
        return run(step, inputs, keywords)

    # TorchScript compiles the original's source, but looks its names up in the wrapper's globals.
    at_home = FunctionType(forward.__code__, original.__globals__, closure=forward.__closure__)
    return functools.wraps(original)(at_home)


for _name in _MAKERS:
    patches.declare("torchvision.transforms.transforms", f"{_name}.forward", _wrap_forward)
for _name in ("Transform", "_RandomApplyTransform"):
    patches.declare("torchvision.transforms.v2._transform", f"{_name}.forward", _wrap_forward)
