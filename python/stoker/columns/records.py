"""Plans a record whose transform moves its pictures and annotations together, from one draw."""

import itertools
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import cast

from stoker import _core
from stoker._util.patching import patched_method
from stoker._util.types import Sample, SampleFunction
from stoker._util.warn import warn
from stoker.columns.annotations import Annotation, Boxes, KeyPoints, Masks, Member, first_size
from stoker.columns.array import Array
from stoker.columns.base import Column, NativeField, PythonStep, array_field
from stoker.columns.context import ReadContext
from stoker.columns.images import Images
from stoker.columns.sequences import Ragged
from stoker.transforms.base import Step, is_stokers
from stoker.transforms.containers import Lambda
from stoker.transforms.lowering import Lowered, lower_steps
from stoker.transforms.operations import seed_if
from stoker.transforms.recognition import flatten, is_all_stokers, moving_steps, nested
from stoker.transforms.record_calls import RecordRest
from stoker.transforms.record_lowering import RecordDescriber, package_of, record_library
from stoker.transforms.roles import Role, Roles, items_of, keys_of, list_rule, packed

Columns = Mapping[Hashable, Column]

_LABELS = {"mask": "masks", "boxes": "boxes", "points": "key points", "other": "labels"}


class JointField(Column):
    """One of the fields that a record's column fills, as a part of a dataset's structure."""

    def __init__(self, field: NativeField) -> None:
        self.field = field

    def _native_field(self, context: ReadContext) -> NativeField:
        return self.field


@dataclass(frozen=True)
class JointPlan:
    """A sample is `step.function` or `present`, whichever is set, of a record of `parts`."""

    parts: Columns
    is_dict: bool
    #: What the fields are after the native steps.
    roles: Roles
    step: PythonStep | None = None
    present: SampleFunction | None = None
    is_random: bool = False

    def read(self, index: int) -> Sample:
        """One sample, with draws of its own."""
        fields = {key: part.field for key, part in self.parts.items() if type(part) is JointField}
        values = {key: part[index] for key, part in self.parts.items() if key not in fields}  # type: ignore[index]
        if fields:
            column = next(iter(fields.values())).column
            dtypes = [field.dtype for field in fields.values()]
            arrays = column.sample_fields(index, dtypes, seed_if(self.is_random))
            for (key, field), array in zip(fields.items(), arrays, strict=True):
                values[key] = array if field.present is None else field.present(array)
        sample = packed({key: values[key] for key in self.parts}, self.is_dict)
        finish = self.present if self.step is None else self.step.function
        return sample if finish is None else finish(sample)


def is_joint(record: Sequence[Column] | Columns, transform: Step | None) -> bool:
    """Whether `transform` is a recipe for the record, and not just a function of its samples.

    Without annotations, that takes a recipe that starts with one of stoker's own steps. Any other
    gets the samples as they are, and makes its own draws.
    """
    columns: Columns = items_of(record)
    roles = roles_of(columns)
    kinds = {role.kind for role in roles.values()}
    if transform is None:
        # The sizes are still to be compared.
        return kinds >= {"picture", "mask"} and _why_apart(columns, roles) is None
    if kinds - {"picture", "other"}:
        return True
    if "picture" not in kinds:
        return False
    leading = list(nested(list(flatten([transform]))[:1]))
    return bool(leading) and all(is_stokers(step) and type(step) is not Lambda for step in leading)


def plan_record(
    record: Sequence[Column] | Columns,
    transform: Step | None,
    context: ReadContext,
    row: int | None = None,
) -> JointPlan:
    """Splits `transform` into what the core does to the whole record, and a rest for Python.

    `row` is given if only that sample will be read.
    """
    columns: Columns = items_of(record)
    roles, is_dict = roles_of(columns), isinstance(record, Mapping)
    if row is None:
        _warn_of_arrays_left_behind(columns, roles, transform)
        context.guards.watch_items(record)
        context.guards.watch_settings(transform)
    for column in columns.values():
        context.guards.watch_items(vars(column))
        if isinstance(column, Images | Masks):
            column._check_roots(row)
    library = record_library(transform)
    tensors = context.tensors or library is not None
    steps = list(flatten([] if transform is None else [transform]))
    if cause := _why_apart(columns, roles):
        rest = RecordRest(tuple(steps), roles, library, tensors)
        return JointPlan(
            columns, is_dict, roles, PythonStep(rest, f"the record's transform {cause}")
        )

    pictures = {key: cast(Images, columns[key]) for key in keys_of(roles, "picture")}
    modes = {each.mode for each in pictures.values()} or {"RGB"}
    draws = not context.exact_draws_in_columns or is_all_stokers(transform)
    count, reason = len(steps), None
    # The steps are native as far as they are for every mode, and only those may change the roles.
    while True:
        describers = {mode: RecordDescriber(roles, is_dict) for mode in sorted(modes)}
        lowered = {
            mode: lower_steps(steps[:count], mode, tensors=tensors, draws=draws, record=describer)
            for mode, describer in describers.items()
        }
        cut = next((each for each in lowered.values() if each.rest is not None), None)
        if cut is None or cut.rest is None:
            break
        count, reason = count - len(cut.rest.steps), cut.reason
    describer, first = describers[min(modes)], lowered[min(modes)]

    fields = _joint_fields(columns, roles, describer, lowered, tensors, context)
    parts = {key: fields.get(key, column) for key, column in columns.items()}
    plan = JointPlan(parts, is_dict, describer.roles, is_random=first.is_random)
    if reason is not None:
        rest = RecordRest(tuple(steps[count:]), describer.roles, library, tensors)
        return replace(plan, step=PythonStep(rest, reason))
    if library is None:
        return plan
    roles = dict.fromkeys(roles, Role("other")) if describer.is_plain else describer.roles
    return replace(plan, present=RecordRest((), roles, library, tensors))


def _joint_fields(
    columns: Columns,
    roles: Roles,
    describer: RecordDescriber,
    lowered: Mapping[str, Lowered],
    tensors: bool,
    context: ReadContext,
) -> dict[Hashable, Column]:
    """The fields that the steps change, which share one column of the core."""
    keys = [key for key, role in roles.items() if role.kind != "other" or key in describer.labels]
    members: list[Member] = []
    ndims, dtypes = {}, {}
    is_upright = any(
        isinstance(each, Images) and each.exif_orientation for each in columns.values()
    )
    for key in keys:
        source, role = columns[key], describer.roles[key]
        if isinstance(source, Images):
            source._watch(context)
            decoder = source._decoder()
            members.append((source._core_source(context), decoder, lowered[source.mode].pipeline))
        elif isinstance(source, Masks):
            members.append(source._member(context, role, is_upright))
            ndims[key], dtypes[key] = 2, role.dtypes[-1]
        else:
            rows = source._native_field(context)
            rule = list_rule(describer.number(key), roles[key], rows.dtype)
            # Labels may have any dtype, and are copied as bytes.
            members.append((rows.column, [dtype.name for dtype in role.dtypes] or ["uint8"], rule))
            ndims[key], dtypes[key] = rows.ndim, (rows.dtype, *role.dtypes)[-1]
    column = _core.annotated_column(members, next(iter(lowered.values())).pipeline)
    fields: dict[Hashable, Column] = {}
    for number, key in enumerate(keys):
        if isinstance(source := columns[key], Images):
            own = lowered[source.mode]
            ndim = 2 if own.is_picture and own.pipeline.output_channels == 1 else 3
            form = "picture" if own.is_picture else "tensor" if own.is_tensor else "array"
            field = NativeField(column, own.dtype, ndim, source._label, form, own.present)
        else:
            field = array_field(column, dtypes[key], ndims[key], _LABELS[roles[key].kind], tensors)
        fields[key] = JointField(
            replace(field, label=f"{field.label} of the record", number=number, origin=source)
        )
    return fields


def roles_of(columns: Columns) -> Roles:
    """What each column is to the record's transform."""
    roles = {key: _role_of(column) for key, column in columns.items()}
    if any(role.is_annotation for role in roles.values()) and not keys_of(roles, "picture"):
        # Scans and satellite pictures are floats or have many bands, which Images cannot hold.
        for key, column in columns.items():
            shape = column.shape[1:] if isinstance(column, Array) else ()
            if len(shape) == 3 and min(shape[1:]) > 4:
                roles[key] = Role("picture", is_planar=True)
    return roles


def _role_of(column: Column) -> Role:
    if isinstance(column, Annotation):
        return column._role
    if isinstance(column, Images):
        steps = nested(flatten([] if column.transform is None else [column.transform]))
        return Role("picture", is_planar=any(is_stokers(step) and step._converts for step in steps))
    has_rows = isinstance(column, Ragged) or (isinstance(column, Array) and column.ndim > 1)
    # A subclass of the user's may make its samples in its own way.
    return Role("other", has_rows=has_rows and package_of(type(column)) == "stoker")


def _warn_of_arrays_left_behind(columns: Columns, roles: Roles, transform: Step | None) -> None:
    """Warns of a plain array that has the size of the pictures, such as masks or depth maps."""
    arrays = [columns[key] for key in keys_of(roles, "other")]
    grids = [array for array in arrays if isinstance(array, Array) and array.ndim > 2]
    sized = [column for column in columns.values() if isinstance(column, Images | Masks)]
    if not (grids and sized and (step := next(moving_steps(transform), None))):
        return
    if (size := first_size(sized[0])) is None:
        return
    if grid := next((each for each in grids if size in itertools.pairwise(each.shape[1:])), None):
        warn(
            f"{grid!r} has the size of {sized[0]!r}, but will not follow {step}. To move it too, "
            "give it to Masks as N x H x W, or to Images. In a record without Images, an array of "
            "N x C x H x W counts as pictures"
        )


def _why_apart(columns: Columns, roles: Roles) -> str | None:
    """Why each column has to be read by itself, and the transform left to Python, if so."""
    if any(isinstance(columns[key], Array) for key in keys_of(roles, "picture")):
        return "has pictures in a plain array"
    moved = [column for column in columns.values() if isinstance(column, Images | Annotation)]
    if not any(isinstance(column, Images | Masks) for column in moved):
        return "has no picture or mask to take a size from"
    for column in moved:
        is_known = type(column) in (Images, Masks, Boxes, KeyPoints)
        if not is_known or patched_method(column, "__getitem__"):
            return f"gets its samples from the Python code of a {type(column).__name__}"
        if isinstance(column, Images) and (column.transform is not None or column._dtypes):
            return "comes after the transform or the astype of an Images column"
    return None
