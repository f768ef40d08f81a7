"""Tells apart the pictures, masks, boxes, points and labels of any dataset's sample."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from PIL import Image

from stoker._util.nested import Path, leaves_of
from stoker._util.tensors import AnyArray, is_tensor, to_array
from stoker._util.types import Sample
from stoker.columns.context import ReadContext
from stoker.columns.records import is_joint, plan_record, roles_of
from stoker.datasets.array_dataset import ArrayDataset
from stoker.transforms.roles import BOX_FORMATS, Role, items_of

_KINDS_BY_CLASS = {"Image": "picture", "Mask": "mask", "BoundingBoxes": "boxes"}
_KINDS_BY_CLASS |= {"KeyPoints": "points"}
_KINDS_BY_KEY = {
    "mask": re.compile("mask|seg"),
    "boxes": re.compile("box"),
    "points": re.compile("point|joint|landmark"),
}
_CHANNELS = (1, 3, 4)


@dataclass
class Parts:
    """What can be drawn of one sample."""

    pictures: list[Image.Image] = field(default_factory=list)
    #: H x W class numbers.
    masks: list[AnyArray] = field(default_factory=list)
    #: K x 4 corners.
    boxes: list[AnyArray] = field(default_factory=list)
    #: K x J x 2.
    points: list[AnyArray] = field(default_factory=list)
    #: The class of the sample, or of each of its objects.
    labels: list[object] = field(default_factory=list)


def known_roles(dataset: Any) -> dict[Path, Role]:
    """What the columns say of each field, if the dataset is an `ArrayDataset` or a part of one."""
    while inner := {"dataset", "datasets"} & set(getattr(dataset, "__dict__", ())):
        if type(dataset).__name__ not in ("Subset", "ConcatDataset", "Mix"):
            break
        dataset = dataset.dataset if "dataset" in inner else dataset.datasets[0]
    if not isinstance(dataset, ArrayDataset):
        return {}
    roles = roles_of(items_of(dataset.columns))
    if is_joint(dataset.columns, dataset.transform):
        roles = plan_record(dataset.columns, dataset.transform, ReadContext()).roles
    return {(key,): role for key, role in roles.items() if role.kind != "other"}


def records_of(sample: Sample) -> list[Sample]:
    """The views of a record, each of which has its own annotations, or else the sample alone."""
    if isinstance(sample, list) and all(isinstance(each, dict | tuple) for each in sample):
        return sample
    return [sample]


def parts_of(sample: Sample, roles: dict[Path, Role]) -> Parts:
    """A field is known by torchvision's type, its column, its key or its shape, in that order."""
    parts = Parts()
    for path, value in leaves_of(sample):
        key = path[-1].lower() if path and isinstance(path[-1], str) else ""
        if not (isinstance(value, Image.Image | np.ndarray) or is_tensor(value)):
            if isinstance(value, int | str | np.integer) and ("label" in key or path == (1,)):
                parts.labels = [value]
            continue
        array, role = to_array(value) if is_tensor(value) else np.asarray(value), roles.get(path)
        if array.dtype.kind not in "biuf":
            continue
        kind = (
            (is_tensor(value) and _KINDS_BY_CLASS.get(type(value).__name__))
            or (role and role.kind)
            or next((kind for kind, name in _KINDS_BY_KEY.items() if name.search(key)), None)
            or _kind_by_shape(array, parts)
        )
        if kind == "picture" and (picture := _picture(value, array)):
            parts.pictures.append(picture)
        elif kind == "mask" and array.ndim in (2, 3) and array.size:
            parts.masks.append(_class_numbers(array))
        elif kind == "boxes" and array.shape[-1:] == (4,):
            stated = getattr(getattr(value, "format", None), "value", role and role.format)
            parts.boxes.append(_corners(array.reshape(-1, 4), stated or BOX_FORMATS[0]))
        elif kind == "points" and array.shape[-1:] in ((2,), (3,)):
            # A third number is COCO's visibility.
            joints = array.shape[-2] if array.ndim > 2 else 1
            parts.points.append(array[..., :2].reshape(-1, joints or 1, 2).astype(float))
        elif array.ndim < 2 and ("label" in key or (path == (1,) and not array.ndim)):
            parts.labels = array.reshape(-1).tolist()
    return parts


def _kind_by_shape(array: AnyArray, found: Parts) -> str:
    if not found.pictures:
        return "picture"
    size = found.pictures[0].size[::-1]
    if array.shape in (size, (1, *size)):
        # A second view of a gray picture has the same shape, but is no mask.
        is_view = found.pictures[0].mode == "L" and len(np.unique(array)) > 32
        return "picture" if is_view else "mask"
    if array.ndim == 2 and array.shape[1] == 4:
        return "boxes"
    return "points" if array.ndim > 1 and array.shape[-1] == 2 else "picture"


def _picture(value: Sample, array: AnyArray) -> Image.Image | None:
    """In mode L or RGB. Numbers that are neither bytes nor from 0 to 1 are stretched to fit."""
    if isinstance(value, Image.Image) and array.dtype == np.uint8:
        return value.convert("L" if value.mode == "L" else "RGB")
    if array.ndim == 3 and array.shape[0] in _CHANNELS and array.shape[2] not in _CHANNELS:
        array = array.transpose(1, 2, 0)
    if array.ndim == 2:
        array = array[..., None]
    if array.ndim != 3 or array.shape[2] not in _CHANNELS or min(array.shape[:2]) < 2:
        return None
    if array.dtype != np.uint8:
        values = np.nan_to_num(array.astype(np.float32), posinf=0, neginf=0)
        low, high = min(values.min(), 0), max(values.max(), 1)
        array = ((values - low) * (255 / (high - low))).round().astype(np.uint8)
    return Image.fromarray(array[..., 0] if array.shape[2] == 1 else array[..., :3])


def _class_numbers(mask: AnyArray) -> AnyArray:
    """A stack of instance masks gives each instance's number, counted from 1."""
    if mask.dtype.kind == "f":
        # ToTensor leaves class numbers divided by 255, and 255 itself as 1.
        mask = np.nan_to_num(mask)
        mask = (mask if np.array_equal(mask, mask.round()) else mask * 255).round()
    if mask.ndim == 3 and mask.shape[2] == 1:
        mask = mask[..., 0]
    if mask.ndim == 3:
        numbered = (mask != 0) * np.arange(1, len(mask) + 1)[:, None, None]
        mask = mask[0] if len(mask) == 1 else numbered.max(0)
    return mask.astype(np.int64)


def _corners(boxes: AnyArray, format: str) -> AnyArray:
    first, second = np.hsplit(boxes.astype(float), 2)
    if format == "CXCYWH":
        first = first - second / 2
    return np.hstack([first, second if format == "XYXY" else first + second])
