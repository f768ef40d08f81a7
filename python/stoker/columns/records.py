"""Plans a record whose transform moves its pictures and annotations together, from one draw."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import cast

from stoker import _core
from stoker._util.patching import patched_method
from stoker._util.types import Sample, SampleFunction
from stoker.columns.annotations import Annotation, Boxes, KeyPoints, Masks, Member
from stoker.columns.array import Array
from stoker.columns.base import Column, NativeField, PythonStep, array_field
from stoker.columns.context import ReadContext
from stoker.columns.decoding import make_decoder
from stoker.columns.images import Images
from stoker.columns.sequences import Ragged
from stoker.transforms.base import Step, is_stokers
from stoker.transforms.containers import Lambda
from stoker.transforms.lowering import Lowered, lower_steps
from stoker.transforms.operations import seed_if
from stoker.transforms.recognition import flatten, is_all_stokers, nested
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
    columns = record.values() if isinstance(record, Mapping) else record
    kinds = {role_of_column(column).kind for column in columns}
    if transform is None:
        # The sizes are still to be compared.
        return kinds >= {"picture", "mask"} and _why_apart(items_of(record)) is None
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
    roles, is_dict = (
        {key: role_of_column(column) for key, column in columns.items()},
        isinstance(record, Mapping),
    )
    if row is None:
        context.guards.watch_items(record)
        context.guards.watch_settings(transform)
    for column in columns.values():
        context.guards.watch_items(vars(column))
        if isinstance(column, Images | Masks):
            column._check_roots(row)
    library = record_library(transform)
    tensors = context.tensors or library is not None
    steps = list(flatten([] if transform is None else [transform]))
    if cause := _why_apart(columns):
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
    for key in keys:
        source, role = columns[key], describer.roles[key]
        if isinstance(source, Images):
            source._watch(context)
            decoder = make_decoder(source.mode, source.exif_orientation)
            members.append((source._core_source(context), decoder, lowered[source.mode].pipeline))
        elif isinstance(source, Masks):
            members.append(source._member(context, role))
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
            field = NativeField(column, own.dtype, ndim, "pictures", form, own.present)
        else:
            field = array_field(column, dtypes[key], ndims[key], _LABELS[roles[key].kind], tensors)
        fields[key] = JointField(
            replace(field, label=f"{field.label} of the record", number=number, origin=source)
        )
    return fields


def role_of_column(column: Column) -> Role:
    if isinstance(column, Annotation):
        return column._role
    if isinstance(column, Images):
        return Role("picture")
    has_rows = isinstance(column, Ragged) or (isinstance(column, Array) and column.ndim > 1)
    # A subclass of the user's may make its samples in its own way.
    return Role("other", has_rows=has_rows and package_of(type(column)) == "stoker")


def _why_apart(columns: Columns) -> str | None:
    """Why each column has to be read by itself, and the transform left to Python, if so."""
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
