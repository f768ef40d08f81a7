"""What each field of a record is to a transform: a picture, a mask, boxes, points or other data."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from stoker._util.tensors import AnyDtype
from stoker._util.types import Sample
from stoker.transforms.detection import LabelsGetter

BOX_FORMATS = ("XYXY", "XYWH", "CXCYWH")


class Role(NamedTuple):
    """One field of a record, at some place in a recipe."""

    kind: Literal["picture", "mask", "boxes", "points", "other"]
    #: An annotation's dtype in its column, and each that steps have converted it to.
    dtypes: tuple[AnyDtype, ...] = ()
    #: Whether a sample has rows that a step can drop.
    has_rows: bool = False
    #: What a mask is padded with.
    fill: int = 0
    #: Of boxes, the format, and torchvision's name for how they are kept inside the picture.
    format: str = "XYXY"
    clamping: str | None = "soft"
    #: Of a picture, whether an array in its place is C x H x W, and so stands for a tensor.
    is_planar: bool = False

    @property
    def is_annotation(self) -> bool:
        return self.kind not in ("picture", "other")


#: By the keys of a dict, or by the positions in a tuple.
Roles: TypeAlias = Mapping[Hashable, Role]
#: For the core: a list's number, what it holds, its precision, and whether it is clamped.
ListRule: TypeAlias = tuple[int, str, str, bool]


def looks_interleaved(shape: Sequence[int]) -> bool:
    """Whether a picture of this shape is H x W x C, as `np.asarray` of a PIL image is."""
    return len(shape) == 3 and shape[2] in (1, 3, 4) and shape[0] > 4


def keys_of(roles: Roles, *kinds: str) -> list[Hashable]:
    return [key for key, role in roles.items() if role.kind in kinds]


def precision(dtype: AnyDtype) -> str:
    """The core's name for the arithmetic of coordinates.

    Raises:
        TypeError: The dtype cannot hold them as they move.
    """
    if dtype.kind == "i":
        return "integer"
    if dtype.name not in ("float32", "float64"):
        raise TypeError(
            f"boxes and key points are float32, float64 or signed integers, not {dtype}: use astype"
        )
    return dtype.name


def list_rule(number: int, role: Role, dtype: AnyDtype) -> ListRule:
    if not role.is_annotation:
        return number, "labels", "float64", False
    meaning = role.format if role.kind == "boxes" else "points"
    return number, meaning, precision(dtype), role.clamping is not None


def holds(dtype: AnyDtype, number: int) -> bool:
    """Whether `number` is one of the dtype's values."""
    with np.errstate(all="ignore"):
        return bool(np.int64(number).astype(dtype).item() == number)


def items_of(record: Sample) -> dict[Hashable, Sample]:
    """The fields of a mapping, a tuple or a list. Anything else has none."""
    if isinstance(record, Mapping):
        return dict(record)
    return dict(enumerate(record)) if isinstance(record, tuple | list) else {}


def packed(items: Mapping[Hashable, Sample], is_dict: bool) -> Sample:
    return dict(items) if is_dict else tuple(items.values())


def label_keys(getter: LabelsGetter, record: Sample) -> list[Hashable]:
    """The fields of `record` that a `labels_getter` chooses.

    Raises:
        ValueError: It finds none by default, or returns something other than fields.
    """
    items = items_of(record)
    if callable(getter):
        found = getter(record)
        found = found if isinstance(found, tuple | list) else [] if found is None else [found]
        keys = {id(value): key for key, value in items.items()}
        if not all(id(value) in keys for value in found):
            raise ValueError("labels_getter must return fields of the sample, as they are")
        return list(dict.fromkeys(keys[id(value)] for value in found))
    if getter is None:
        return []
    names = [key for key in items if isinstance(key, str) and "label" in key.lower()]
    if not names:
        raise ValueError(
            "the sample has no field named labels: pass labels_getter a function that returns "
            "them, or None if there are none"
        )
    return [min(names, key=lambda name: name.lower() != "labels")]
