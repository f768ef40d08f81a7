"""Reads torchvision's transforms, v1 and v2. Every private name of theirs that stoker uses is here.

stoker's classes have torchvision's names and attributes. So a step is read by copying its
attributes to stoker's class of the same name, which then describes itself. If a private name is
missing, the `AttributeError` makes the step run as written.
"""

import sys
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from types import FunctionType
from typing import Any, TypeVar

import numpy as np
import torch
from PIL import Image
from torch.nn.modules import module as torch_module
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode

from stoker import transforms as T
from stoker._util.patching import Namespace, mentioned_names
from stoker._util.tensors import to_tensor
from stoker.transforms.arguments import filter_name
from stoker.transforms.base import HOLDS_PIXELS, Transform
from stoker.transforms.descriptions import Described, Input, NotNativeError, per_channel
from stoker.transforms.forms import PICTURE, TENSOR, Form
from stoker.transforms.recognition import LIBRARIES, Library, check_unpatched

V = TypeVar("V")
# One of torchvision's transforms. They share no base class, and the package has no type hints.
Theirs = Any

TV_IMAGE = Form(lambda array: to_tensor(array).as_subclass(tv_tensors.Image), is_tensor=True)
_TYPES = {PICTURE: Image.Image, TENSOR: torch.Tensor, TV_IMAGE: tv_tensors.Image}

_CONTAINERS = (T.Compose, T.RandomApply, T.RandomChoice, T.RandomOrder)

#: Random steps that stay in Python, with torch's very draws, unless an earlier step of the recipe
#: draws from stoker's stream. Such a recipe gives torch's batches in every release.
_KEEP_TORCHS_DRAWS = (
    T.AugMix,
    T.AutoAugment,
    T.RandomAdjustSharpness,
    T.RandomAutocontrast,
    T.RandomEqualize,
    T.RandomInvert,
    T.RandomOrder,
    T.RandomPerspective,
    T.RandomPhotometricDistort,
    T.RandomPosterize,
    T.RandomShortestSize,
    T.RandomSolarize,
    T.RandomZoomOut,
    T.ScaleJitter,
)

#: The classes that torchvision has under the same name.
_SAME = (
    *_CONTAINERS,
    *_KEEP_TORCHS_DRAWS,
    T.CenterCrop,
    T.ColorJitter,
    T.ConvertImageDtype,
    T.FiveCrop,
    T.GaussianBlur,
    T.Grayscale,
    T.Normalize,
    T.PILToTensor,
    T.Pad,
    T.RandAugment,
    T.RandomAffine,
    T.RandomCrop,
    T.RandomErasing,
    T.RandomGrayscale,
    T.RandomHorizontalFlip,
    T.RandomResizedCrop,
    T.RandomRotation,
    T.RandomVerticalFlip,
    T.Resize,
    T.TenCrop,
    T.ToDtype,
    T.ToImage,
    T.ToTensor,
    T.TrivialAugmentWide,
)
_BY_NAME: dict[str, type[Transform]] = {cls.__name__: cls for cls in _SAME}

_WARPS = ("ShearX", "ShearY", "TranslateX", "TranslateY", "Rotate")
_ENHANCERS = ("Brightness", "Color", "Contrast", "Sharpness")
_UNSIGNED = ("Posterize", "Solarize", "AutoContrast", "Equalize")
#: The operations in v2's table for each automatic augmentation, in order.
_AUGMENTATIONS: dict[type[Transform], tuple[str, ...]] = {
    T.AugMix: (*_WARPS, *_UNSIGNED, *_ENHANCERS),
    T.AutoAugment: (*_WARPS, *_ENHANCERS, *_UNSIGNED, "Invert"),
    T.RandAugment: ("Identity", *_WARPS, *_ENHANCERS, *_UNSIGNED),
    T.TrivialAugmentWide: ("Identity", *_WARPS, *_ENHANCERS, *_UNSIGNED),
}


def _check(step: Theirs) -> None:
    cls = type(step)
    if not cls.__module__.startswith("torchvision.transforms.") or not (
        cls.__name__ in _BY_NAME or cls.__name__ in _OTHERS
    ):
        raise NotNativeError("is not a native transform")
    check_unpatched(step, _dispatch)
    if isinstance(step, torch.nn.Module):
        for name in ("_forward_hooks", "_forward_pre_hooks"):
            if getattr(step, name, True) or getattr(torch_module, f"_global{name}", True):
                raise NotNativeError("has hooks")


def _dispatch(function: FunctionType) -> Iterator[tuple[Namespace, Iterable[Hashable]]]:
    """Besides its globals, a function may run a PIL image's methods, and v2's kernels for it."""
    yield vars(Image.Image), mentioned_names(function.__code__)
    utils = sys.modules.get("torchvision.transforms.v2.functional._utils")
    if kernels := getattr(utils, "_KERNEL_REGISTRY", {}).get(function):
        # A kernel for a mask, or for the user's own kind of tensor, never meets a picture.
        kinds = torch.Tensor, tv_tensors.Image
        yield kernels, [kind for kind in kernels if kind in kinds or issubclass(kind, Image.Image)]


def _is_v2(step: Theirs) -> bool:
    return bool(type(step).__module__.startswith("torchvision.transforms.v2."))


def _is_itemwise(step: Theirs, form: Form) -> bool:
    """Of several plain tensors, v2 transforms only the first."""
    return _is_v2(step) and form in (PICTURE, TV_IMAGE)


def _describe(step: Theirs, given: Input) -> Described:
    name, form = type(step).__name__, given.form
    is_v2 = _is_v2(step)
    cls = _BY_NAME.get(name)
    if cls in _KEEP_TORCHS_DRAWS and not given.uses_stream():
        raise NotNativeError(
            "follows no native random step, so it keeps torch's very draws. "
            f"stoker.transforms.{name} draws from stoker's stream"
        )
    if cls in _CONTAINERS:
        return _copy(step, cls)._describe(given)
    if is_v2 and not _is_transformed(step, form):
        # Normalize refuses a picture before it asks that question.
        if cls is T.Normalize:
            raise NotNativeError("takes tensors only")
        return [], form
    if cls is None:
        return _OTHERS[name](step, given)
    if cls is T.ToImage and type(TV_IMAGE.present(np.zeros(1))[None]) is not torch.Tensor:
        raise NotNativeError("gives batches of tv_tensors.Image, as set_return_type has asked")
    if cls._converts:
        converted = TV_IMAGE if cls is T.ToImage else TENSOR
        return _copy(step, cls)._describe(given._replace(converted=converted))[0], converted
    _check_arithmetic(step, cls, form, is_v2)
    return _describe_v2(step, cls, given) if is_v2 else _copy(step, cls)._describe(given)


def _copy(step: Theirs, cls: type[Transform], **changed: object) -> Transform:
    """An object of stoker's class with the attributes of `step`."""
    ours = object.__new__(cls)
    for name in cls._arguments:
        setattr(ours, name, changed[name] if name in changed else getattr(step, name))
    if isinstance(ours, T.AutoAugment):
        ours.policies = step._policies if hasattr(step, "_fill") else step.policies
    elif isinstance(ours, T.AugMix):
        ours.num_magnitude_bins = step._PARAMETER_MAX
        ours._fuses_grid = _torch_fuses_products()
    elif isinstance(ours, T.FiveCrop):
        ours._keeps_type = _is_v2(step)
    return ours


def _torch_fuses_products() -> bool:
    """Whether `bmm` uses fused multiply-adds, which MKL decides by the processor's maker."""
    factor = 1 + 2**-12
    points = to_tensor(np.tile(np.array([-1, factor, 0], np.float32), (1, 128, 1)))
    matrix = to_tensor(np.tile(np.array([1 + 2**-11, factor, 0], np.float32), (1, 2, 1)))
    # The terms cancel, except for a last bit of the square that only a fused sum keeps.
    return bool(points.bmm(matrix.transpose(1, 2)).any())


def _describe_v2(step: Theirs, cls: type[Transform], given: Input) -> Described:
    form = given.form
    # v2 works from what it derived from some arguments, and never looks at those again.
    changed: dict[str, object] = {}
    if "fill" in cls._arguments:
        # AugMix turns a picture into a plain tensor before it looks for the fill.
        changed["fill"] = _by_type(step._fill, TENSOR if cls is T.AugMix else form)
    if cls is T.RandomCrop and step.padding is not None:
        left, right, top, bottom = step.padding
        changed["padding"] = left, top, right, bottom
    if cls is T.ConvertImageDtype:
        cls, changed["scale"] = T.ToDtype, True
    elif cls is T.ToDtype and isinstance(step.dtype, dict):
        changed["dtype"] = _by_type(step.dtype, form)
        if changed["dtype"] is None:
            return [], form
    elif cls in _AUGMENTATIONS:
        _check_augmentations(step, cls)
    steps, _ = _copy(step, cls, **changed)._describe(given)
    for settings in (part for each in steps for part in each if isinstance(part, dict)):
        if "log_ratio" in settings:
            settings["log_ratio"] = step._log_ratio.tolist()
        if "v2" in (shared := settings.get("policy", settings)):
            shared["v2"] = True
    return steps, form


def _describe_classification(preset: Theirs, given: Input) -> Described:
    if given.form is not PICTURE:
        raise NotNativeError("resizes tensors in floats")
    resize = _copy(preset, T.Resize, size=preset.resize_size, max_size=None)
    crop = _copy(preset, T.CenterCrop, size=preset.crop_size)
    normalize = _copy(preset, T.Normalize, inplace=False)
    conversion = [("to_tensor",), ("cast", "float32", "divide")]
    return [*resize._steps(), *crop._steps(), *conversion, *normalize._steps()], TENSOR


def _needs_annotations(step: Theirs, given: Input) -> Described:
    raise NotNativeError("is native only in the transform of an ArrayDataset with annotations")


#: The classes that stoker lacks, or that `annotations.py` describes.
_OTHERS: dict[str, Callable[[Theirs, Input], Described]] = {
    **dict.fromkeys(("CutMix", "MixUp"), lambda _, given: T.MixUp()._describe(given)),
    **dict.fromkeys(
        (
            *("ClampBoundingBoxes", "ClampKeyPoints", "ConvertBoundingBoxFormat", "RandomIoUCrop"),
            *("SanitizeBoundingBoxes", "SanitizeKeyPoints", "SetClampingMode"),
        ),
        _needs_annotations,
    ),
    "Identity": lambda _, given: ([], given.form),
    "ImageClassification": _describe_classification,
    "ToPureTensor": lambda _, given: ([], given.form.plain),
}


def _is_transformed(step: Theirs, form: Form) -> bool:
    """Whether a step of v2 acts on this form. It hands other types on as they are."""
    is_pure_tensor = sys.modules["torchvision.transforms.v2._utils"].is_pure_tensor
    known = (*_TYPES.values(), tv_tensors.TVTensor, tv_tensors.Video, np.ndarray, is_pure_tensor)
    kinds = step._transformed_types
    if not all(kind in known for kind in kinds):
        raise NotNativeError("has its own choice of types to transform")
    return any(
        form is TENSOR if kind is is_pure_tensor else issubclass(_TYPES[form], kind)
        for kind in kinds
    )


def _by_type(options: Mapping[type | str, V], form: Form) -> V:
    """The entry for the input, in one of v2's dictionaries by type."""
    if form is PICTURE and any(
        key is not Image.Image and isinstance(key, type) and issubclass(key, Image.Image)
        for key in options
    ):
        raise NotNativeError("tells kinds of PIL image apart")
    return options[_TYPES[form] if _TYPES[form] in options else "others"]


def _check_arithmetic(step: Theirs, cls: type[Transform], form: Form, is_v2: bool) -> None:
    """Declines where torchvision would compute in another way than the core."""
    makes_tables = cls in (*_AUGMENTATIONS, T.RandomErasing)
    if makes_tables and torch.get_default_dtype() is not torch.float32:
        raise NotNativeError("works out its values in torch's default dtype, which is not float32")
    if form is PICTURE:
        if cls is T.RandomErasing and not is_v2:
            raise NotNativeError("takes tensors only")
        return
    # torch mirrors a tensor before it crops it, and Pillow afterwards.
    if getattr(step, "padding_mode", "") == "reflect" and min(per_channel(step.padding)) < 0:
        raise NotNativeError("reflects with negative padding")
    if cls in (T.Resize, T.RandomResizedCrop, T.RandomShortestSize, T.ScaleJitter):
        name = filter_name(step.interpolation)
        if not name.startswith("nearest") and not (is_v2 and _resizes_bytes(name)):
            raise NotNativeError("resizes tensors in floats")


def _resizes_bytes(name: str) -> bool:
    geometry = sys.modules["torchvision.transforms.v2.functional._geometry"]
    return bool(geometry._do_native_uint8_resize_on_cpu(InterpolationMode(name)))


def _check_augmentations(step: Theirs, cls: type[Transform]) -> None:
    """Editing v2's table is how people drop, add or strengthen an operation."""
    space, names = step._AUGMENTATION_SPACE, _AUGMENTATIONS[cls]
    if cls is T.AugMix and not step.all_ops:
        space, names = step._PARTIAL_AUGMENTATION_SPACE, (*_WARPS, *_UNSIGNED)
    if tuple(space) == names:
        functions, signed = zip(*space.values(), strict=True)
        # Each function must be the one that the class's body has at that place.
        home = vars(sys.modules[type(step).__module__]), f"{type(step).__name__}.<lambda>"
        lines = [
            function.__code__.co_firstlineno
            for function in functions
            if function.__globals__ is home[0] and function.__code__.co_qualname == home[1]
        ]
        is_signed = tuple(name in (*_WARPS, *_ENHANCERS) for name in names)
        if signed == is_signed and len(lines) == len(space) and lines == sorted(set(lines)):
            return
    raise NotNativeError("has operations of its own")


LIBRARIES.add(
    Library(_check, _describe, needs_tensors=True, is_itemwise=_is_itemwise), "torchvision"
)
HOLDS_PIXELS.add(False, tv_tensors.TVTensor)
HOLDS_PIXELS.add(True, tv_tensors.Image, tv_tensors.Video)
