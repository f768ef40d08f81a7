"""Runs a dataset's `__getitem__` on stand-ins, and gives the fields of its result."""

import collections
import functools
import math
import sys
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import NamedTuple, TypeAlias

import numpy as np

from stoker._util.types import MapDataset, Sample
from stoker.adapters.tracing import expressions
from stoker.adapters.tracing.arrays import Fixed, Stored, is_fixed
from stoker.adapters.tracing.callables import Routine, find_replacement, traced_getattr
from stoker.adapters.tracing.containers import Container, Text, fields_of, is_named_tuple
from stoker.adapters.tracing.expressions import After, Index, Node
from stoker.adapters.tracing.frames import Frame
from stoker.adapters.tracing.library import Value, library_name
from stoker.adapters.tracing.numbers import Shape, dtype_of, is_array, is_pandas, shape_of
from stoker.adapters.tracing.objects import Module, Object, bind
from stoker.adapters.tracing.recorder import Assumptions, Operand, Recorder, TraceEnd
from stoker.adapters.tracing.sandbox import Function
from stoker.adapters.tracing.symbols import (
    PLAIN_TYPES,
    StandIn,
    concrete,
    is_traced,
    method,
    symbol_of,
)
from stoker.adapters.tracing.values import constant, pin_index_type

_CONTAINERS = (list, tuple, dict, set, frozenset, collections.OrderedDict, collections.defaultdict)
_MAX_FIELDS = 1024
# Collation makes a field of each number of a list, and each such field reads the whole list.
_MAX_LISTED_NUMBERS = 32


class Field(NamedTuple):
    """One array, number or string of each sample."""

    node: Node
    shape: Shape
    # The type that the user's code gives it.
    kind: type
    # For a string. `node` then gives its row in this read's list, and is unused for a constant.
    text: "expressions.Read | str | bytes | None" = None


class Group(NamedTuple):
    """A container in each sample."""

    kind: type
    parts: "dict[Hashable, Field | Group]"


Result: TypeAlias = Field | Group


def fields_in(result: Result) -> Iterator[Field]:
    if isinstance(result, Field):
        yield result
    else:
        for part in result.parts.values():
            yield from fields_in(part)


@dataclass(frozen=True)
class Recording:
    """What a dataset gives for each index below `count`, as long as `assumptions` hold."""

    result: Result
    count: int
    assumptions: Assumptions
    # As those of `Recorder`.
    index_types: frozenset[type] | None
    holders: dict[int, object]
    may_branch: bool


def record(dataset: MapDataset, assumptions: Assumptions) -> Recording:
    """Traces the dataset, and adds to `assumptions`. None of its real code runs.

    Raises:
        TraceEnd: Or any other exception, whose traceback has the line that ended the trace.
    """
    recorder = Recorder(_make_stand_in, assumptions)
    quiet: dict[str, Sample] = {key: "ignore" for key, how in np.geterr().items() if how == "warn"}
    try:
        with np.errstate(**quiet):
            result = _run(recorder, recorder.wrap(dataset))
        return Recording(
            result,
            recorder.count,
            recorder.assume,
            recorder.index_types,
            recorder.holders,
            recorder.may_branch,
        )
    except (TraceEnd, Exception) as error:
        raise recorder.ending or error from None
    finally:
        recorder.release()


def _run(recorder: Recorder, dataset: Operand) -> Result:
    if (torch := sys.modules.get("torch")) and hasattr(torch, "get_default_dtype"):
        recorder.assume.value(torch.get_default_dtype)
    if traced_getattr(recorder, dataset, "__getitems__", None) is not None:
        raise TraceEnd("it has a __getitems__")
    recorder.count = len(dataset)
    if not recorder.count:
        raise TraceEnd("the dataset is empty")
    index = Value(recorder, 0, Index(1, 0, recorder.count))
    index.follows_index = True
    sample = dataset[StandIn(index)]
    if ending := recorder.ending or recorder.objection:
        raise ending
    result = _describe(recorder, sample)
    if sum(1 for _ in fields_in(result)) > _MAX_FIELDS:
        raise TraceEnd("it returns too many fields")
    for item in recorder.items:
        item.check_type()
    kinds = {type(each.real) for each in recorder.values if not each.follows_index}
    for confusable, ending in recorder.identity_tests:
        if any(issubclass(kind, confusable) or kind is np.bool_ for kind in kinds | recorder.texts):
            raise ending
    checks = expressions.unevaluated(recorder.checks, [each.node for each in fields_in(result)])
    return _with_checks(result, checks) if checks else result


def _describe(recorder: Recorder, operand: Operand) -> Result:
    """What the traced code has returned."""
    symbol = symbol_of(operand)
    if isinstance(symbol, Value):
        if type(symbol.real) is list:
            if math.prod(shape_of(symbol.real)) > _MAX_LISTED_NUMBERS:
                raise TraceEnd("it returns a long list of numbers, and not an array or a tensor")
            return _describe(recorder, list(symbol.iterate()))
        pin_index_type([operand], np.int64)
        return Field(symbol.expression, shape_of(symbol.real), type(symbol.real))
    if isinstance(symbol, Text):
        assert isinstance(symbol.read, expressions.Read)
        return Field(symbol.read, (), type(symbol.real), symbol.read)
    if contents := fields_of(operand):
        kind, parts = contents
        if not parts or kind is collections.defaultdict:
            raise TraceEnd(f"it returns an empty container, or a {kind.__name__}")
        return Group(kind, {key: _describe(recorder, part) for key, part in parts.items()})
    if is_traced(operand) and symbol is not None:
        symbol.refuse("returns")
    value = concrete(operand)
    if type(value) in (str, bytes):
        return Field(constant(0, "int64"), (), type(value), value)
    return Field(constant(value, dtype_of(value)), shape_of(value), type(value))


def _with_checks(result: Result, checks: list[Node]) -> Result:
    """The result, with a first field that evaluates the checks too."""
    if isinstance(result, Group):
        key, first = next(iter(result.parts.items()))
        return Group(result.kind, {**result.parts, key: _with_checks(first, checks)})
    return result._replace(
        node=functools.reduce(lambda node, each: After(each, node), checks, result.node)
    )


def _make_stand_in(recorder: Recorder, value: Sample) -> Operand:
    """This goes by exact types, and runs no code of the value's."""
    kind = type(value)
    if type(kind) is type and kind in PLAIN_TYPES and kind is not range:
        return value
    if kind is slice:
        return slice(*map(recorder.wrap, (value.start, value.stop, value.step)))
    if kind is MethodType:
        return bind(recorder, recorder.wrap(value.__func__), recorder.wrap(value.__self__))
    if kind is functools.partial:
        function, given, named = map(recorder.wrap, (value.func, value.args, value.keywords))
        return method(recorder, lambda *rest, **more: function(*given, *rest, **{**named, **more}))
    if is_array(value):
        return StandIn(Stored(recorder, value))
    if any(kind is each for each in _CONTAINERS) or is_named_tuple(kind):
        return StandIn(Container(recorder, value))
    if is_pandas(kind):
        return StandIn(Frame(recorder, value))
    if kind is ModuleType:
        return StandIn(Module(recorder, value))
    is_routine = issubclass(kind, type) or kind is BuiltinFunctionType
    if is_routine or find_replacement(value) or library_name(value):
        return StandIn(Routine(recorder, value))
    symbol = Function if kind is FunctionType else Fixed if is_fixed(kind) else Object
    return StandIn(symbol(recorder, value))
