"""Reads torchvision's transforms, v1 and v2. Every private name of theirs that stoker uses is here.

If one of those is missing, the `AttributeError` makes the step run as written.
"""

import copy
from typing import Any

import torch
from PIL import Image
from torch.nn.modules import module as torch_module

from stoker.transforms import descriptions
from stoker.transforms.arguments import dtype_name, interpolation_mode, pair
from stoker.transforms.descriptions import DESCRIBERS, Description
from stoker.transforms.forms import Form, NotNativeError

_METHODS = ("__call__", "forward", "get_params", "make_params", "transform")
_HOOKS = ("_forward_hooks", "_forward_pre_hooks")


def check_untouched(step: object) -> None:
    """Raises `NotNativeError` if calling `step` would run anybody else's code."""
    for name in _METHODS:
        method = getattr(type(step), name, None)
        home = getattr(method, "__module__", None) or ""
        foreign = hasattr(method, "__wrapped__") or not home.startswith(("torchvision.", "torch."))
        if method is not None and foreign:
            raise NotNativeError(f"has a replaced {name} method")
    if isinstance(step, torch.nn.Module) and any(
        getattr(step, name, True) or getattr(torch_module, f"_global{name}", True)
        for name in _HOOKS
    ):
        raise NotNativeError("has hooks")


def describe(step: Any, form: Form, mode: str) -> tuple[list[Description], Form]:
    """The core's steps for a transform whose input has `form`, and the form of its result."""
    name = type(step).__name__
    is_v2 = type(step).__module__.startswith("torchvision.transforms.v2.")
    if name in ("ToTensor", "PILToTensor"):
        if is_v2 and form is not Form.PICTURE:
            return [], form
        if name == "PILToTensor":
            return [("to_tensor",)], Form.TENSOR
        return descriptions.to_tensor(mode, dtype_name(torch.get_default_dtype())), Form.TENSOR
    if name == "ToImage":
        return [("to_tensor",)] if form is Form.PICTURE else [], Form.TV_IMAGE
    if name == "ToPureTensor":
        return [], Form.TENSOR if form is Form.TV_IMAGE else form
    if name == "Identity":
        return [], form
    if name == "ImageClassification" and form is Form.PICTURE:
        return _classification(step), Form.TENSOR
    if name not in DESCRIBERS:
        raise NotNativeError("is not a native transform")
    if is_v2:
        return _describe_v2(step, name, form), form
    return [_describe_v1(step, name, form)], Form.TENSOR if form is Form.TV_IMAGE else form


def _classification(preset: Any) -> list[Description]:
    return [
        descriptions.resize(preset.resize_size, None, preset),
        ("center_crop", pair(preset.crop_size)),
        ("to_tensor",),
        ("cast", "float32", "divide"),
        DESCRIBERS["Normalize"](preset),
    ]


def _describe_v1(step: Any, name: str, form: Form) -> Description:
    description = DESCRIBERS[name](step)
    if form is Form.PICTURE:
        if name == "RandomErasing":
            raise NotNativeError("takes tensors only")
    else:
        _check_border(step)
        if name in ("Resize", "RandomResizedCrop") and not _filter(step).startswith("nearest"):
            raise NotNativeError("resizes tensors in floats")
    return description


def _describe_v2(step: Any, name: str, form: Form) -> list[Description]:
    if name in ("ToDtype", "ConvertImageDtype"):
        return [] if form is Form.PICTURE else _cast_v2(step, name, form)
    if form is not Form.PICTURE:
        _check_border(step)
        if name in ("Resize", "RandomResizedCrop"):
            _check_resizes_bytes(step)
    # v2 works from what it derived from these arguments, and never looks at them again.
    settings = copy.copy(step) if hasattr(step, "fill") else step
    if hasattr(step, "fill"):
        vars(settings)["fill"] = _by_type(step._fill, form)
    if name == "RandomCrop" and step.padding is not None:
        left, right, top, bottom = step.padding
        vars(settings)["padding"] = left, top, right, bottom
    description = list(DESCRIBERS[name](settings))
    if name in ("RandomResizedCrop", "RandomErasing"):
        description[3] = step._log_ratio.tolist()
    if name in ("RandAugment", "TrivialAugmentWide"):
        _check_space(step)
    if name in ("RandomCrop", "RandomAffine", "RandAugment", "TrivialAugmentWide"):
        description[-1] = True
    return [tuple(description)]


def _filter(step: Any) -> str:
    return interpolation_mode(step.interpolation).value


def _by_type(options: dict[Any, Any], form: Form) -> Any:
    """The entry for the input, in one of v2's dictionaries by type."""
    from torchvision import tv_tensors

    if form is Form.PICTURE and any(
        key is not Image.Image and isinstance(key, type) and issubclass(key, Image.Image)
        for key in options
    ):
        raise NotNativeError("tells kinds of PIL image apart")
    kind = {Form.PICTURE: Image.Image, Form.TV_IMAGE: tv_tensors.Image}.get(form, torch.Tensor)
    return options[kind if kind in options else "others"]


def _cast_v2(step: Any, name: str, form: Form) -> list[Description]:
    dtype = _by_type(step.dtype, form) if isinstance(step.dtype, dict) else step.dtype
    scales = name == "ConvertImageDtype" or step.scale
    return [] if dtype is None else [("cast", dtype_name(dtype), "multiply" if scales else "none")]


def _check_border(step: Any) -> None:
    # torch mirrors a tensor before it crops it, and Pillow afterwards.
    if (
        getattr(step, "padding_mode", "") == "reflect"
        and min(descriptions.per_channel(step.padding)) < 0
    ):
        raise NotNativeError("reflects with negative padding")


def _check_resizes_bytes(step: Any) -> None:
    from torchvision.transforms import InterpolationMode
    from torchvision.transforms.v2.functional import _geometry

    name = _filter(step)
    if not name.startswith("nearest") and not _geometry._do_native_uint8_resize_on_cpu(
        InterpolationMode(name)
    ):
        raise NotNativeError("resizes tensors in floats")


def _check_space(step: Any) -> None:
    """Editing the table of operations is how people drop or add one."""
    space = step._AUGMENTATION_SPACE
    if len(space) != 14 or any(
        levels.__module__ != type(step).__module__ for levels, _ in space.values()
    ):
        raise NotNativeError("has operations of its own")
