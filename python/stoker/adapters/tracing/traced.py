"""A traced dataset as a column for the planner, once real calls have borne the trace out."""

import functools
import weakref
from collections.abc import Callable, Mapping
from time import perf_counter
from types import FunctionType
from typing import cast

import numpy as np

from stoker import _core
from stoker._util.tensors import BFLOAT16_BITS, AnyDtype, to_tensor
from stoker._util.types import MapDataset, Sample, SampleFunction
from stoker.adapters.tracing.copying import can_copy
from stoker.adapters.tracing.expressions import Read
from stoker.adapters.tracing.numbers import PYTHON_DTYPES, as_numpy
from stoker.adapters.tracing.objects import MISSING, class_attribute
from stoker.adapters.tracing.recorder import Assumptions, TraceEnd
from stoker.adapters.tracing.sandbox import describe_ending
from stoker.adapters.tracing.sources import ArraySource, ListSource, read_rows
from stoker.adapters.tracing.tracer import Field, Group, Recording, Result, fields_in, record
from stoker.columns.base import Column, NativeField, NativeFields
from stoker.columns.context import ReadContext
from stoker.columns.trace_context import IRREGULAR, TraceContext
from stoker.datasets.structure import NotNativeError

# After this long, two indices are enough to compare.
_COMPARING_SECONDS = 0.003
# So many items of a list must be like the first, or it is taken to be ragged or mixed.
_SAMPLED_ITEMS = 32
# A string's number holds its field above these bits and its row in them, since the parts of a
# concatenation share one `present`.
_ROW_BITS = 40

# By the id of the dataset, which each keeps alive.
_attempts: "weakref.WeakValueDictionary[int, _Attempt]" = weakref.WeakValueDictionary()


class _Attempt:
    """One trace of a dataset. It has either a column, or the reason why there is none."""

    def __init__(self, dataset: MapDataset, function: FunctionType) -> None:
        started = perf_counter()
        self.dataset, self.assumptions = dataset, Assumptions()
        self.outcome: TracedDataset | str
        try:
            self.outcome = TracedDataset(dataset, record(dataset, self.assumptions))
        except (TraceEnd, Exception) as error:
            self.outcome = f"Its trace ended at {describe_ending(error, function)}"
            # The frames would keep the stand-ins, and so the dataset, until the next collection.
            error.__traceback__ = None
        self.seconds = perf_counter() - started


def traced(dataset: MapDataset, tracing: TraceContext) -> "TracedDataset":
    """The dataset as a column.

    Raises:
        NotNativeError: It cannot be traced. The message is empty if there is no code to trace.
    """
    function = class_attribute(None, type(dataset), "__getitem__")
    if type(function) is not FunctionType or _has(dataset, "__getitems__"):
        raise NotNativeError("")
    if _has(dataset, "state_dict") and _has(dataset, "load_state_dict"):
        raise NotNativeError("It is not traced, since it has a state_dict")
    attempt = _attempts.get(id(dataset))
    if attempt is None or attempt.assumptions.guards.has_any_failed():
        attempt = _attempts[id(dataset)] = _Attempt(dataset, function)
    tracing.attempts.append(attempt)
    if isinstance(attempt.outcome, str):
        raise NotNativeError(attempt.outcome)
    if tracing.objection is not None:
        raise NotNativeError(f"It is not traced, since {tracing.objection}")
    if not tracing.collates_by_default and _needs_default_collation(attempt.outcome.result):
        raise NotNativeError("It is not traced, since a collator gets its lists or named tuples")
    return attempt.outcome


def _has(dataset: MapDataset, name: str) -> bool:
    found = class_attribute(None, type(dataset), name)
    return found is not MISSING and found is not None


class TracedDataset(Column):
    """The samples of a dataset whose `__getitem__` only picks and converts rows."""

    def __init__(self, dataset: MapDataset, recording: Recording) -> None:
        self.result = recording.result
        self._dataset, self._recording = dataset, recording
        self._fields = list(fields_in(self.result))
        # In the order of their first use, and with each field's own first.
        self._sources = {id(field): _sources(field) for field in self._fields}
        self._live = {id(field): _build(field, None) for field in self._fields}
        self._compare()

    def __len__(self) -> int:
        return self._recording.count

    def _split(self, context: ReadContext) -> tuple[NativeFields, None]:
        recording, tracing = self._recording, context.tracing
        assert tracing is not None
        recording.assumptions.add_to(context.guards)
        tracing.is_used = True
        tracing.holders.update(recording.holders)
        if (types := recording.index_types) is not None:
            tracing.index_types = types & (tracing.index_types or types)
        for source in {each: None for sources in self._sources.values() for each in sources}:
            tracing.why_processes = source.why_not_copied(context) or tracing.why_processes
        if recording.may_branch:
            tracing.why_processes = "its code may treat an irregular sample in a way of its own"
        for holder in recording.holders.values():
            if not (tracing.why_processes or can_copy(holder, context)):
                tracing.why_processes = f"it reads a {type(holder).__name__} that cannot be copied"
        return self._native(self.result, context), None

    def _native(self, result: Result, context: ReadContext) -> NativeFields:
        if isinstance(result, Field):
            return self._native_field_of(result, context)
        parts = {key: self._native(part, context) for key, part in result.parts.items()}
        if issubclass(result.kind, dict):
            return result.kind(parts)
        if result.kind is list:
            return list(parts.values())
        return tuple.__new__(cast(type[tuple[NativeFields, ...]], result.kind), parts.values())

    def _native_field_of(self, field: Field, context: ReadContext) -> NativeField:
        expression = _build(field, context) if context.copies else self._live[id(field)]
        places = dict.fromkeys(source.place for source in self._sources[id(field)])
        label = f"traced from {' and '.join(places) or 'the index'}"
        if field.text is None:
            form, present = _presentation(field)
        else:
            assert context.tracing is not None
            texts = context.tracing.texts
            form, present = "text", functools.partial(_text, texts)
            number = np.int64(len(texts) << _ROW_BITS)
            texts.append(_lookup(field, context))
            shift = _core.Expression.constant(number.tobytes(), "int64", 1, 1)
            expression = expression.binary("add", shift, False, False)
        column = expression.column(field.shape, len(self))
        return NativeField(column, _dtype(field), len(field.shape), label, form, present)

    def _compare(self) -> None:
        """Raises TraceEnd unless real calls give what the core does."""
        context, count = ReadContext(tracing=TraceContext()), len(self)
        fields = [self._native_field_of(field, context) for field in self._fields]
        deadline = perf_counter() + _COMPARING_SECONDS
        for tried, index in enumerate(dict.fromkeys([0, count // 2, count - 1, count // 3])):
            if tried > 1 and perf_counter() > deadline:
                break
            try:
                # First, since this makes sure that the real call takes the traced path.
                samples = [_presented(field, index) for field in fields]
            except IRREGULAR as error:
                # The last window may be short.
                if index < count - 1 or not index:
                    raise TraceEnd(f"sample {index} is irregular ({error})") from None
                continue
            if not _matches(self.result, self._dataset[index], samples[::-1]):
                raise TraceEnd(f"a real call gives another result for sample {index}")
        rows = np.linspace(0, count - 1, _SAMPLED_ITEMS, endpoint=False).astype(np.int64)
        for field, native in zip(self._fields, fields, strict=True):
            sources = self._sources[id(field)]
            if any(isinstance(each, ListSource) for each in sources) and field.node.size < 1 << 14:
                try:
                    read_rows(native.column, native.dtype, rows)
                except IRREGULAR as error:
                    raise TraceEnd(f"its samples are irregular ({error})") from None


def _sources(field: Field) -> list[ArraySource | ListSource]:
    reads = (node for node in field.node.walk() if isinstance(node, Read))
    return list(dict.fromkeys(map(_source, reads)))


def _source(read: Read) -> ArraySource | ListSource:
    return cast(ArraySource | ListSource, read.block.source)


def _build(field: Field, context: ReadContext | None) -> _core.Expression:
    def read(node: Read) -> _core.Expression:
        return _source(node).read(node, read, context)

    return field.node.build(read)


def _dtype(field: Field) -> AnyDtype:
    return BFLOAT16_BITS if field.node.dtype == "bfloat16" else np.dtype(field.node.dtype)


def _presentation(field: Field) -> tuple[str, SampleFunction | None]:
    """The form of a field's samples, and the function that turns the core's into that."""
    if field.kind in PYTHON_DTYPES:
        return field.kind.__name__, field.kind
    if issubclass(field.kind, np.generic | np.ndarray):
        return "array", np.asarray if issubclass(
            field.kind, np.ndarray
        ) and not field.shape else None
    return "bfloat16" if field.node.dtype == "bfloat16" else "tensor", to_tensor


def _text(texts: list[Callable[[int], Sample]], number: np.int64) -> Sample:
    field, row = divmod(int(number), 1 << _ROW_BITS)
    return texts[field](row)


def _lookup(field: Field, context: ReadContext) -> Callable[[int], Sample]:
    """Gives a field's string for its row."""
    text = field.text
    if not isinstance(text, Read):
        return lambda row: text
    assert isinstance(text.block.source, ListSource)
    return text.block.source.objects(context)


def _presented(field: NativeField, index: int) -> Sample:
    sample = field.read(index)[()]
    return sample if field.present is None else field.present(sample)


def _matches(result: Result, real: Sample, samples: list[Sample]) -> bool:
    """Whether a real sample equals the fields that the core has made, which are last first."""
    if type(real) is not result.kind:
        return False
    if isinstance(result, Group):
        parts = real if isinstance(real, Mapping) else dict(enumerate(cast(list[Sample], real)))
        return list(parts) == list(result.parts) and all(
            _matches(part, parts[key], samples) for key, part in result.parts.items()
        )
    if result.text is not None:
        return bool(real == samples.pop())
    theirs, ours = as_numpy(real), as_numpy(samples.pop())
    theirs = theirs.astype(theirs.dtype.newbyteorder("="), copy=False)
    return (theirs.dtype, theirs.shape, theirs.tobytes()) == (
        ours.dtype,
        ours.shape,
        ours.tobytes(),
    )


def _needs_default_collation(result: Result) -> bool:
    """Whether a collator would take a list for one sequence, or would go by a tuple's names."""
    if isinstance(result, Field):
        return False
    parts = result.parts.values()
    is_flat = all(isinstance(part, Field) and not part.shape for part in parts)
    is_special = result.kind not in (tuple, list, dict) or (result.kind is list and is_flat)
    return is_special or any(map(_needs_default_collation, parts))
