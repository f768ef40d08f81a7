"""How v2's transforms treat masks, boxes and key points, which they know as `tv_tensors`."""

import copy
from collections.abc import Callable

import numpy as np
import torch
from torchvision import tv_tensors

from stoker import transforms as T
from stoker._util.tensors import is_tensor, to_tensor
from stoker._util.types import Sample
from stoker.adapters.torchvision.transforms import Theirs
from stoker.transforms.arguments import dtype_name
from stoker.transforms.descriptions import (
    Describe,
    Described,
    Description,
    Input,
    NotNativeError,
    per_channel,
)
from stoker.transforms.recognition import moving_steps
from stoker.transforms.record_lowering import RECORD_LIBRARIES, RecordDescriber, RecordLibrary
from stoker.transforms.roles import BOX_FORMATS, Role, Roles, holds, items_of, keys_of

_CLASS_NAMES = {"mask": "Mask", "boxes": "BoundingBoxes", "points": "KeyPoints"}
# torch cannot flip or pad these.
_WIDENED = {torch.uint16: torch.int32, torch.uint32: torch.int64}


def _is_v2(step: Theirs) -> bool:
    return type(step).__module__.startswith("torchvision.transforms.v2.")


def _describe(step: Theirs, given: Input, describe: Describe, record: RecordDescriber) -> Described:
    name = type(step).__name__
    if hasattr(step, "transforms"):
        return describe(step, given)
    if not _is_v2(step):
        raise NotNativeError("takes a single picture")
    if name in _ON_ANNOTATIONS:
        return _ON_ANNOTATIONS[name](step, record), given.form
    if hasattr(step, "_fill"):
        # v2 fills a type that the dictionary lacks with zeros.
        step = copy.copy(step)
        fill, step._fill = _mask_fill(step, record.roles), {"others": None, **step._fill}
    else:
        fill = None
    steps, form = describe(step, given)
    if name == "ToPureTensor":
        record.is_plain = True
    elif name == "ToDtype" and isinstance(step.dtype, dict):
        steps = steps + _casts(step.dtype, record)
    # `resized_crop` does not pass its interpolation on to masks.
    elif (from_corner := name == "RandomResizedCrop") or fill is not None:
        masks = [record.roles[key] for key in keys_of(record.roles, "mask")]
        if fill is not None and not all(holds(mask.dtypes[-1], fill) for mask in masks):
            raise NotNativeError(f"fills masks with {fill}, which their dtype cannot hold")
        options = {"fill": fill, "from_corner": from_corner}
        steps = [("WithMaskOptions", {"steps": steps, "options": options})]
    return steps, form


def _mask_fill(step: Theirs, roles: Roles) -> int | None:
    """What a step's dictionary of fills has for masks. None leaves each to its column's fill."""
    fills = step.fill if isinstance(getattr(step, "fill", None), dict) else {}
    has_own = any(role.fill for role in roles.values())
    key = tv_tensors.Mask if tv_tensors.Mask in fills or has_own else "others"
    if key not in fills or not keys_of(roles, "mask"):
        return None
    first, *more = per_channel(fills[key])
    return None if more else int(first)


def _casts(
    dtypes: dict[type | str, torch.dtype | None], record: RecordDescriber
) -> list[Description]:
    steps = []
    for key in keys_of(record.roles, *_CLASS_NAMES):
        cls = getattr(tv_tensors, _CLASS_NAMES[record.roles[key].kind])
        if (dtype := dtypes[cls if cls in dtypes else "others"]) is not None:
            steps += record.cast(key, np.dtype(dtype_name(dtype)))
    return steps


def _convert(step: Theirs, record: RecordDescriber) -> list[Description]:
    name = getattr(step.format, "value", step.format).upper()
    if name not in BOX_FORMATS:
        raise NotNativeError("makes rotated boxes")
    keys = keys_of(record.roles, "boxes")
    for key in keys:
        record.update(key, record.roles[key]._replace(format=name))
    return [record.edit(key, format=name) for key in keys]


def _set_clamping(step: Theirs, record: RecordDescriber) -> list[Description]:
    keys = keys_of(record.roles, "boxes")
    for key in keys:
        record.update(key, record.roles[key]._replace(clamping=step.clamping_mode))
    return [record.edit(key, clamps=step.clamping_mode is not None) for key in keys]


def _clamp_boxes(step: Theirs, record: RecordDescriber) -> list[Description]:
    mode = getattr(step, "clamping_mode", "auto")
    return [
        record.edit(key, clamp_now=True)
        for key in keys_of(record.roles, "boxes")
        if (record.roles[key].clamping if mode == "auto" else mode) is not None
    ]


def _crop_by_overlap(step: Theirs, record: RecordDescriber) -> list[Description]:
    record.sole("boxes")
    sizes = step.min_scale, step.max_scale, step.min_aspect_ratio, step.max_aspect_ratio
    return T.RandomIoUCrop(*sizes, step.options, step.trials)._steps()


_ON_ANNOTATIONS: dict[str, Callable[[Theirs, RecordDescriber], list[Description]]] = {
    "ClampBoundingBoxes": _clamp_boxes,
    "ClampKeyPoints": lambda _, record: [
        record.edit(key, clamp_now=True) for key in keys_of(record.roles, "points")
    ],
    "ConvertBoundingBoxFormat": _convert,
    "RandomIoUCrop": _crop_by_overlap,
    "SanitizeBoundingBoxes": lambda step, record: record.sanitize(
        "boxes", step.labels_getter, step
    ),
    "SanitizeKeyPoints": lambda step, record: record.sanitize("points", step.labels_getter, step),
    "SetClampingMode": _set_clamping,
}


def _wrap(value: Sample, role: Role, size: tuple[int, int]) -> Sample:
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufc":
        value = to_tensor(value if value.flags.c_contiguous else value.copy())
    if not is_tensor(value) or isinstance(value, tv_tensors.TVTensor) or role.kind == "other":
        return value
    if role.kind == "boxes":
        boxes = tv_tensors.BoundingBoxes(value.reshape(-1, 4), format=role.format, canvas_size=size)
        boxes.clamping_mode = role.clamping
        return boxes
    if role.kind == "points":
        return tv_tensors.KeyPoints(value, canvas_size=size)
    return tv_tensors.Mask(value) if role.kind == "mask" else tv_tensors.Image(value)


def _role_of(value: Sample, role: Role) -> Role:
    if not isinstance(value, tv_tensors.BoundingBoxes):
        return role
    return role._replace(
        format=value.format.value, clamping=getattr(value, "clamping_mode", "soft")
    )


def _call(step: Theirs, sample: Sample, roles: Roles) -> Sample:
    """Calls a step as it is, except that masks are treated as the core treats them."""
    name = type(step).__name__
    if not _is_v2(step) and name != "Lambda":
        raise TypeError(
            f"torchvision.transforms.{name} takes a single picture. For a record, use the class of "
            "torchvision.transforms.v2 or of stoker.transforms"
        )
    masks = keys_of(roles, "mask")
    if name == "Lambda" or not hasattr(step, "transform"):
        return step(sample)
    fields, ours = items_of(sample), copy.copy(step)
    has_array = any(isinstance(fields.get(key), np.ndarray) for key in keys_of(roles, "picture"))
    if has_array and any(moving_steps(step)):
        raise TypeError(
            f"v2's {name} passes over NumPy arrays, so it would move the annotations and not the "
            "picture: put ToImage first"
        )
    # Beside a picture that is an array, v2 would take the first plain tensor for the picture.
    spared = keys_of(roles, "other") if has_array and not name.startswith("Sanitize") else []
    fills = {id(fields.get(key)): roles[key].fill for key in masks}
    # For a mask that Python code has moved to another place in the sample.
    shared_fill = min(fills.values()) if len(set(fills.values())) == 1 else 0
    named_fill = _mask_fill(step, roles)

    def transform(value: Sample, params: dict[str, Sample]) -> Sample:
        if any(value is fields.get(key) for key in spared):
            return value
        is_mask, apply = isinstance(value, tv_tensors.Mask), type(step).transform
        # v2 would convert annotations too, and take the rows of a mask for those of boxes.
        if (name == "ConvertImageDtype" and type(value).__name__ in _CLASS_NAMES.values()) or (
            name == "SanitizeBoundingBoxes" and is_mask and value.ndim == 2
        ):
            return value
        if not is_mask or name in ("ToDtype", "ToPureTensor"):
            return apply(ours, value, params)
        fill = fills.get(id(value), shared_fill) if named_fill is None else named_fill
        if hasattr(step, "_fill"):
            ours._fill = {**step._fill, tv_tensors.Mask: fill}
        moved = apply(ours, value.to(_WIDENED.get(value.dtype, value.dtype)), params)
        if name == "CenterCrop" and fill:
            covered = apply(
                ours, tv_tensors.Mask(torch.ones(value.shape, dtype=torch.bool)), params
            )
            moved = moved.masked_fill(~covered, fill)
        return tv_tensors.Mask(moved.to(value.dtype))

    ours.transform = transform
    return ours(sample)


RECORD_LIBRARIES.add(RecordLibrary(_describe, _wrap, _role_of, _call), "torchvision")
