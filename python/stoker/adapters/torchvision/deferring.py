"""The functions of torchvision that are replaced while pictures are deferred.

Most of torchvision only calls Pillow, and needs nothing here. These are the ways out to a tensor,
which become one pass over the pixels, and the change of hue, which would go through NumPy.
"""

import functools
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import NamedTuple

import torch
from PIL import Image
from torchvision import transforms

from stoker._util.patching import patched_method
from stoker._util.types import Sample
from stoker.adapters.pillow import hooks, patches, verification
from stoker.adapters.pillow.lazy_core import adopted, defer
from stoker.adapters.pillow.operations import MODES, Step
from stoker.adapters.pillow.patches import Attribute
from stoker.adapters.pillow.pixels import ImagingCore, Pixels, image_around
from stoker.adapters.pillow.scope import Scope, current_scope
from stoker.collate.slots import current_slots
from stoker.columns.guards import Guards
from stoker.transforms import recognition
from stoker.transforms.descriptions import Description, Input, NotNativeError
from stoker.transforms.forms import PICTURE, TENSOR, Form
from stoker.transforms.operations import leading
from stoker.transforms.recognition import SAME_ON_PICTURES

Transform = Callable[[Sample], Sample]

_CONVERSIONS = ("ToTensor", "PILToTensor", "ToImage")
_VALUE_CHANGES = ("ToDtype", "ConvertImageDtype", "Normalize", "ToPureTensor")


class _Conversion(NamedTuple):
    """Steps from a picture to a tensor, as operations."""

    key: verification.Key
    step_count: int
    operations: list[Description]
    form: Form
    # `ToTensor` gives a contiguous tensor, and the others one with the strides of H x W x C.
    is_interleaved: bool

    def run(self, pixels: Pixels, as_written: Callable[[], Sample]) -> Sample:
        if self.key in verification.rejected:
            return as_written()
        if (slots := current_slots.get()) is None or self.is_interleaved:
            array = pixels.to_array(self.operations)
        else:
            slots.note(array := pixels.to_array(self.operations, slots.offer()))
        tensor = self.form.present(array.transpose(2, 0, 1) if self.is_interleaved else array)
        if self.key in verification.proven:
            return tensor
        expected = as_written()
        verification.record(self.key, _are_alike(tensor, expected))
        return expected


def _are_alike(ours: torch.Tensor, theirs: torch.Tensor) -> bool:
    def traits(tensor: torch.Tensor) -> object:
        strides = [
            step for step, side in zip(tensor.stride(), tensor.shape, strict=True) if side > 1
        ]
        values = tensor.contiguous().view(torch.uint8).numpy().tobytes()
        return type(tensor), tensor.dtype, tensor.shape, strides, values

    return traits(ours) == traits(theirs)


def _pixels_of(picture: object) -> Pixels | None:
    """Those of a PIL image of a plain mode, lazy or not.

    Even the smallest is worth copying, since torchvision's calls cost more than its pixels.
    """
    if getattr(picture, "mode", None) not in MODES or not hooks.is_pillows_own(picture):
        return None
    return hooks.lazy_pixels(picture) or adopted(picture.im, least_pixels=1)


def _wrap_to_tensor(original: Attribute) -> Attribute:
    operations = [("to_tensor",), ("cast", "float32", "divide")]
    conversion = _Conversion(("to_tensor", "float32"), 1, operations, TENSOR, False)

    @functools.wraps(original)
    def to_tensor(pic: Sample) -> Sample:
        is_wanted = current_scope() and torch.get_default_dtype() is torch.float32
        pixels = _pixels_of(pic) if is_wanted else None
        return original(pic) if pixels is None else conversion.run(pixels, lambda: original(pic))

    return to_tensor


class _Recipe:
    """The steps of a `Compose` that make a tensor in one pass, as long as it is not edited."""

    def __init__(self, steps: list[Transform]) -> None:
        self.steps = steps
        stock = list(map(_as_torchvisions, steps))
        names = [type(step).__name__ if step else "" for step in stock]
        self.start = end = next((at for at, name in enumerate(names) if name in _CONVERSIONS), -1)
        while 0 <= end < len(names) and (end == self.start or names[end] in _VALUE_CHANGES):
            end += 1
        self._converting = [step for step in stock[self.start : end] if step]
        self._by_mode: dict[str, _Conversion | None] = {}
        self.guards = Guards()
        self.guards.watch_items(steps)
        self.guards.watch_settings(steps[self.start : end])
        self.guards.watch_value(torch.get_default_dtype)

    def conversion(self, mode: str) -> _Conversion | None:
        if mode not in self._by_mode:
            self._by_mode[mode] = self._describe(mode)
        return self._by_mode[mode]

    def _describe(self, mode: str) -> _Conversion | None:
        groups, forms = [], [PICTURE]
        try:
            for step in self._converting:
                group, form = recognition.describe(step, Input(forms[-1], mode, TENSOR))
                groups.append(group)
                forms.append(form)
        except NotNativeError:
            pass
        refusal = leading(mode, groups)[1]
        if (count := len(groups) if refusal is None else refusal[0]) == 0:
            return None
        kinds = [type(step) for step in self._converting[:count]]
        operations = [operation for group in groups[:count] for operation in group]
        if not operations or operations[0] != ("to_tensor",):
            return None
        if is_interleaved := kinds[0].__name__ != "ToTensor":
            operations[0] = ("to_tensor_interleaved",)
        casts = [operation for operation in operations if operation[0] == "cast"]
        key = ", ".join(kind.__name__ for kind in kinds), kinds[-1].__module__, mode, *casts
        return _Conversion(key, count, operations, forms[count], is_interleaved)


def _as_torchvisions(step: Transform) -> Transform | None:
    kind = type(step)
    if kind.__module__.startswith("torchvision.transforms."):
        return step
    name = SAME_ON_PICTURES.get(f"{kind.__module__}.{kind.__name__}")
    return getattr(transforms, name)() if name and not patched_method(step, "__call__") else None


def _recipe_of(scope: Scope, steps: list[Transform]) -> _Recipe:
    recipe = scope.memo.get(id(steps))
    if not isinstance(recipe, _Recipe) or recipe.guards.has_any_failed():
        recipe = scope.memo[id(steps)] = _Recipe(steps)
    return recipe


def _run_steps(scope: Scope, steps: list[Transform], inputs: Sample) -> Sample:
    """As `Compose` does, but with the conversion, scaling and normalising in one pass.

    Of the `inputs`, the picture comes first. v2 takes boxes or masks after it.
    """
    at, has_targets = 0, len(inputs) > 1
    # As in a plain loop over the list, which any step may edit.
    while at < len(steps):
        step, converted = steps[at], None
        if type(step).__name__.endswith(_CONVERSIONS) and type(inputs) is tuple and inputs:
            converted = _convert(scope, steps, at, inputs)
        if converted is None:
            inputs, at = step(*inputs) if has_targets else (step(inputs[0]),), at + 1
        else:
            inputs, at = converted
    return inputs if has_targets else inputs[0]


def _convert(
    scope: Scope, steps: list[Transform], at: int, inputs: tuple[Sample, ...]
) -> tuple[tuple[Sample, ...], int] | None:
    """The results of the steps from `at` that can be one pass, and the place of the next step."""
    picture, *targets = inputs
    # v2 passes over a plain tensor that has an image beside it, but never a `tv_tensors.Image`.
    if not _is_plain(picture) or (targets and type(steps[at]).__name__ != "ToImage"):
        return None
    recipe = _recipe_of(scope, steps)
    conversion = recipe.conversion(picture.mode) if at == recipe.start else None
    if conversion is None or (pixels := _pixels_of(picture)) is None:
        return None
    fused = steps[at : at + conversion.step_count]
    if targets:
        # What these steps do to the targets does not depend on the picture's pixels or size.
        inputs = (Image.new(picture.mode, (1, 1)), *targets)
        for step in fused:
            inputs = step(*inputs)
    tensor = conversion.run(pixels, functools.partial(_one_by_one, fused, picture))
    return (tensor, *inputs[1:]), at + conversion.step_count


def _is_plain(sample: Sample) -> bool:
    return hooks.is_pillows_own(sample) and sample.mode in MODES


def _one_by_one(steps: Sequence[Transform], sample: Sample) -> Sample:
    for step in steps:
        sample = step(sample)
    return sample


def _wrap_compose(original: Attribute) -> Attribute:
    takes_targets = original.__name__ == "forward"

    @functools.wraps(original)
    def compose(self: Attribute, *inputs: Sample, **keywords: Sample) -> Sample:
        # A subclass's property may draw its steps, and must not be read twice.
        scope = None if hasattr(type(self), "transforms") else current_scope()
        steps = self.transforms if scope else None
        is_usual = len(inputs) == 1 or (takes_targets and inputs and _is_plain(inputs[0]))
        if scope and is_usual and not keywords and type(steps) is list and steps:
            return _run_steps(scope, steps, inputs)
        return original(self, *inputs, **keywords)

    return compose


def _wrap_hue(original: Attribute) -> Attribute:
    @functools.wraps(original)
    def adjust_hue(img: Sample, hue_factor: float) -> Sample:
        is_valid = isinstance(hue_factor, float) and -0.5 <= hue_factor <= 0.5
        is_wanted = is_valid and current_scope() and getattr(img, "mode", None) == "RGB"
        if not is_wanted or not hooks.is_patched() or (pixels := _pixels_of(img)) is None:
            return original(img, hue_factor)

        def replay(core: ImagingCore) -> ImagingCore:
            return original(image_around(core), hue_factor).im

        step = Step(("adjust_hue", "RGB"), "RGB", pixels.size, [("adjust_hue", hue_factor)])
        if (turned := defer(pixels, step, replay)) is None:
            return original(img, hue_factor)
        # The original builds a new image from bands, which loses `info`.
        return hooks.lazy_image(turned)

    return adjust_hue


def _hue_kernels(utils: ModuleType) -> tuple[object, object]:
    registry = utils._KERNEL_REGISTRY
    by_name = {function.__name__: kernels for function, kernels in list(registry.items())}
    return by_name["adjust_hue"], Image.Image


_V1, _V2 = "torchvision.transforms", "torchvision.transforms.v2"
patches.declare(f"{_V1}.functional", "to_tensor", _wrap_to_tensor)
patches.declare(f"{_V1}.transforms", "Compose.__call__", _wrap_compose)
patches.declare(f"{_V1}._functional_pil", "adjust_hue", _wrap_hue)
patches.declare(f"{_V2}._container", "Compose.forward", _wrap_compose)
patches.declare(f"{_V2}.functional._utils", _hue_kernels, _wrap_hue)
