"""Runs the steps of a recipe that are not native on a whole record, in Python."""

import contextlib
import copy
import functools
from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np
from PIL import Image

from stoker import _core
from stoker._util.tensors import AnyArray, is_tensor, to_array, to_tensor
from stoker._util.types import Sample, SampleFunction
from stoker.transforms.base import RECORD_CALL, Step, Transform, is_stokers
from stoker.transforms.containers import Lambda
from stoker.transforms.conversion import ToImage, _OnValues
from stoker.transforms.descriptions import Description, NotNativeError
from stoker.transforms.detection import SanitizeBoundingBoxes
from stoker.transforms.forms import yielding_tensors
from stoker.transforms.operations import seed_if
from stoker.transforms.record_lowering import (
    RECORD_LIBRARIES,
    RecordDescriber,
    RecordLibrary,
    package_of,
)
from stoker.transforms.roles import (
    Role,
    Roles,
    items_of,
    keys_of,
    list_rule,
    looks_interleaved,
    packed,
)
from stoker.transforms.views import Views

Fields = dict[Hashable, Sample]


@dataclass(frozen=True)
class RecordRest:
    """Steps that run one after the other on a record. With none, it only sets the fields' types."""

    steps: tuple[Step, ...]
    roles: Roles
    #: The library whose types the fields get.
    library: RecordLibrary | None
    #: Whether stoker's conversions yield tensors.
    tensors: bool

    def __call__(self, sample: Sample) -> Sample:
        call = _Call(dict(self.roles), self.library, self.tensors, isinstance(sample, Mapping))
        token = RECORD_CALL.set(call.run)
        try:
            with yielding_tensors() if self.tensors else contextlib.nullcontext():
                sample = call.wrapped(sample)
                for step in self.steps:
                    sample = call.run(step, sample)
        finally:
            RECORD_CALL.reset(token)
        return sample


class _Drawn(Transform):
    """Applies operations that have been drawn already."""

    def __init__(self, step: Transform, drawn: list[Description]) -> None:
        self._step, self._drawn = step, drawn
        vars(self)["_kind"] = step._kind

    def _steps(self) -> list[Description]:
        return self._drawn

    def _operations(self, shape: tuple[int, int, int]) -> list[Description]:
        return self._drawn

    def _on_drawn(self, drawn: list[Description], array: AnyArray) -> AnyArray:
        return self._step._on_drawn(drawn, array)


@dataclass
class _Call:
    """One sample on its way through the steps. Its fields keep their roles by their keys."""

    roles: dict[Hashable, Role]
    library: RecordLibrary | None
    tensors: bool
    is_dict: bool

    def run(self, step: Step, sample: Sample) -> Sample:
        library = RECORD_LIBRARIES.get(package_of(type(step)))
        if (library or is_stokers(step)) and hasattr(step, "transforms"):
            # A container decides what runs, and its members come back here.
            container = copy.copy(step)
            vars(container)["transforms"] = [self._bound(step, each) for each in step.transforms]
            return container.forward(sample) if is_stokers(container) else container(sample)
        if type(step) is Lambda:
            return step.forward(sample)
        if is_stokers(step):
            return self.wrapped(packed(self._run_own(step, sample), self.is_dict))
        result = library.call(step, self.wrapped(sample), self.roles) if library else step(sample)
        if self.library and self._has_roles(result):
            fields = items_of(result)
            for key, role in self.roles.items():
                self.roles[key] = self.library.role_of(fields.get(key), role)
        return result

    def _bound(self, container: Step, member: Step) -> Step:
        if isinstance(container, Views):
            # What one view does to the roles, such as a new format of boxes, is its own affair.
            return RecordRest((member,), self.roles, self.library, self.tensors)
        return functools.partial(self.run, member)

    def wrapped(self, sample: Sample) -> Sample:
        """The sample in the library's types, unless Python code has rebuilt it in its own way."""
        if self.library is None or not self._has_roles(sample):
            return sample
        fields = items_of(sample)
        has_coordinates, is_after_tensor = keys_of(self.roles, "boxes", "points"), False
        size = self._shape(fields)[1:] if has_coordinates else (0, 0)
        for key, value in fields.items():
            role = self.roles.get(key, Role("other"))
            # The first plain tensor is taken for the picture, so only later ones need a type.
            # Arrays of H x W x C are left for ToImage.
            if role.kind != "picture" or (is_after_tensor if is_tensor(value) else role.is_planar):
                fields[key] = self.library.wrap(value, role, size)
            is_after_tensor |= not role.is_annotation and is_tensor(fields[key])
        return packed(fields, self.is_dict)

    def _has_roles(self, sample: Sample) -> bool:
        fields = items_of(sample)
        return isinstance(sample, Mapping) == self.is_dict and all(
            isinstance(fields.get(key), Image.Image | np.ndarray) or is_tensor(fields.get(key))
            for key, role in self.roles.items()
            if role.kind != "other"
        )

    def _shape(self, fields: Fields) -> tuple[int, int, int]:
        """The channels, height and width of the first picture or mask."""
        keys = keys_of(self.roles, "picture") or keys_of(self.roles, "mask")
        if not keys:
            raise TypeError("boxes and key points are transformed with an Images or a Masks column")
        return _shape_of(fields[keys[0]])

    def _run_own(self, step: Transform, sample: Sample) -> Fields:
        if not self._has_roles(sample):
            wanted = [key for key, role in self.roles.items() if role.kind != "other"]
            raise TypeError(
                f"stoker's {step._kind} knows pictures and annotations by their places in the "
                f"record, {wanted}, but an earlier step has given it {sample!r:.100}. Rearrange "
                "the sample in the last step, and make Views the last step too"
            )
        fields = items_of(sample)
        pictures = keys_of(self.roles, "picture")
        if step._converts or isinstance(step, _OnValues):
            for key in pictures:
                # ToImage would take an array that is CHW already for HWC.
                if not (type(step) is ToImage and _is_planar_array(fields[key])):
                    fields[key] = step(fields[key])
            return fields
        steps, labels = self._describe(step, sample)
        if not isinstance(step, SanitizeBoundingBoxes):
            for key in pictures:
                _check_not_interleaved(step, fields[key])
        shape, seed = self._shape(fields), seed_if(_core.is_random(steps))
        for key in keys_of(self.roles, "picture", "mask"):
            if (size := _shape_of(fields[key])[1:]) != shape[1:]:
                raise ValueError(
                    f"{step._kind} needs one size for a record's pictures and masks, but field "
                    f"{key!r} has height and width {size} and the first has {shape[1:]}"
                )
        move = functools.partial(self._move, steps, seed, fields, labels)
        drawn, moved = move(shape)
        for key in pictures:
            own = _shape_of(fields[key])
            operations = drawn if own == shape else move(own)[0]
            moved[key] = (
                _Drawn(step, operations).forward(fields[key]) if operations else fields[key]
            )
        return fields | moved

    def _describe(self, step: Transform, sample: Sample) -> tuple[list[Description], set[Hashable]]:
        """The core's steps, and the fields whose rows they may drop."""
        if isinstance(step, SanitizeBoundingBoxes):
            for key, value in items_of(sample).items():
                role = self.roles.get(key, Role("other"))
                if role.kind == "other":
                    self.roles[key] = role._replace(has_rows=bool(getattr(value, "ndim", 0)))
        describer = RecordDescriber(self.roles, self.is_dict)
        try:
            describer.check_followable(step)
            if not isinstance(step, SanitizeBoundingBoxes):
                return step._steps(), set()
            return describer.sanitize("boxes", step.labels_getter, step, sample), describer.labels
        except NotNativeError as error:
            raise TypeError(f"{step._kind} {error}") from None

    def _move(
        self,
        steps: list[Description],
        seed: int,
        fields: Fields,
        labels: set[Hashable],
        shape: tuple[int, int, int],
    ) -> tuple[list[Description], Fields]:
        """The operations for a picture of this shape, and the annotations after them."""
        lists, masks = {}, {}
        for number, (key, role) in enumerate(self.roles.items()):
            if role.kind == "mask":
                mask = np.ascontiguousarray(_as_array(fields[key]))
                if mask.size != shape[1] * shape[2]:
                    raise ValueError(f"a mask is H x W, but field {key!r} is {mask.shape}")
                masks[key] = mask.reshape(-1).view(np.uint8), mask.dtype, role.fill
            elif role.is_annotation or key in labels:
                rows = _as_array(fields[key]) if role.is_annotation else np.arange(len(fields[key]))
                rule = list_rule(number, role, rows.dtype)
                lists[key] = rows.ravel().tolist(), int(np.prod(rows.shape[1:])), rule
        drawn, values, planes = _core.move_annotations(
            steps, shape, seed, [*lists.values()], [*masks.values()]
        )
        moved: Fields = {}
        for key, plane in zip(masks, planes, strict=True):
            moved[key] = _like(fields[key])(
                plane.reshape(*np.shape(fields[key])[:-2], *plane.shape)
            )
        for key, numbers in zip(lists, values, strict=True):
            old = _as_array(fields[key])
            if self.roles[key].is_annotation:
                new = np.array(numbers, old.dtype).reshape(-1, *old.shape[1:])
            else:
                new = old[np.array(numbers, np.intp)]
            moved[key] = _like(fields[key])(new)
        return drawn, moved


def _shape_of(picture: Sample) -> tuple[int, int, int]:
    if isinstance(picture, Image.Image):
        return len(picture.getbands()), picture.height, picture.width
    if isinstance(picture, np.ndarray) and looks_interleaved(picture.shape):
        picture = picture.transpose(2, 0, 1)
    channels, height, width = (1, *picture.shape)[-3:]
    return channels, height, width


def _is_planar_array(picture: Sample) -> bool:
    return (
        isinstance(picture, np.ndarray)
        and picture.ndim == 3
        and not looks_interleaved(picture.shape)
    )


def _check_not_interleaved(step: Transform, picture: Sample) -> None:
    if isinstance(picture, np.ndarray) and looks_interleaved(picture.shape):
        raise ValueError(
            f"{step._kind} takes CHW arrays, but shape {picture.shape} looks like HWC: "
            "put ToImage or ToTensor first"
        )


def _as_array(value: Sample) -> AnyArray:
    return to_array(value) if is_tensor(value) else np.asarray(value)


def _like(value: Sample) -> SampleFunction:
    return to_tensor if is_tensor(value) else np.asarray
