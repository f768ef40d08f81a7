"""The functions and methods of NumPy and torch that a trace may call, by what they do."""

import functools
import operator
import sys
from collections.abc import Callable

import numpy as np

from stoker._util.types import Sample
from stoker.adapters.tracing import arithmetic
from stoker.adapters.tracing.expressions import all_positions, joined, rearranged
from stoker.adapters.tracing.numbers import (
    NUMPY_SCALARS,
    PYTHON_DTYPES,
    dtype_of,
    in_form_of,
    is_array,
    is_exact_tensor,
    shape_of,
)
from stoker.adapters.tracing.recorder import MissingAttribute, Operand, Recorder, TraceEnd
from stoker.adapters.tracing.symbols import (
    Arguments,
    Keywords,
    StandIn,
    Symbol,
    concrete,
    example,
    is_traced,
    method,
    operator_named,
    symbol_of,
)
from stoker.adapters.tracing.values import (
    Data,
    Operation,
    as_positions,
    converted_node,
    node_of,
    pin_index_type,
    rows_of,
)


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Given an integer, these make an uninitialised tensor of that size.
_LEGACY_CONSTRUCTORS = _names(
    "Tensor BFloat16Tensor BoolTensor ByteTensor CharTensor DoubleTensor FloatTensor HalfTensor "
    "IntTensor LongTensor ShortTensor"
)
# They keep each number and its place, in another dtype or kind of object.
_CONVERSIONS = _LEGACY_CONSTRUCTORS | _names(
    "array as_tensor asanyarray asarray ascontiguousarray astype bfloat16 bool byte char clone "
    "contiguous copy cpu detach double float from_numpy half int item long numpy short tensor to "
    "to_numpy tolist type type_as"
).union(scalar.__name__ for scalar in NUMPY_SCALARS)
# They only pick and move items.
_REARRANGEMENTS = _names(
    "atleast_1d atleast_2d atleast_3d broadcast_to chunk expand expand_dims flatten flip fliplr "
    "flipud index_select moveaxis movedim narrow permute ravel repeat repeat_interleave reshape "
    "roll rollaxis rot90 select split squeeze swapaxes t tile transpose unbind unflatten unsqueeze "
    "view"
)
_JOINS = _names("cat column_stack concat concatenate dstack hstack stack vstack")
# Their results depend on shapes and dtypes alone.
_MEASURES = _names("dim full_like is_floating_point ndim numel ones_like shape size zeros_like")
_MEASURE_ATTRIBUTES = _names("device dtype is_cuda itemsize nbytes ndim shape size")
# They may be applied to constants only.
_OF_CONSTANTS = _names(
    "abs all any arange ceil device dtype exp eye floor full linspace log max maximum mean min "
    "minimum ones prod Size sqrt std sum tril triu zeros"
)
_OPERATORS = {
    **dict.fromkeys(("add",), "add"),
    **dict.fromkeys(("sub", "subtract"), "sub"),
    **dict.fromkeys(("mul", "multiply"), "mul"),
    **dict.fromkeys(("div", "divide", "true_divide"), "truediv"),
    **{name: name for name in ("eq", "ne", "lt", "le", "gt", "ge")},
}
FUNCTIONS = frozenset({*_CONVERSIONS, *_REARRANGEMENTS, *_JOINS, *_MEASURES, *_OF_CONSTANTS}).union(
    _OPERATORS
)
_IN_PLACE_METHODS = {f"{name}_": _OPERATORS[name] for name in ("add", "sub", "mul", "div")}
# With these, a call writes to its argument, or its result depends on more than the data's values.
_REFUSED_KEYWORDS = _names("like out pin_memory requires_grad where")


class Viewable(Symbol):
    """A symbol that is not traced, but whose rows a trace may go on to read."""

    def apply(self, operation: Operation) -> Operand:
        """The result of a conversion or a rearrangement."""
        raise NotImplementedError


class Value(Data):
    """A traced array, tensor, number or list of numbers."""

    def kind(self) -> type:
        pin_index_type([StandIn(self)])
        return super().kind()

    def attribute(self, name: str) -> Operand:
        pin_index_type([StandIn(self)])
        return array_attribute(self, name)

    def operate(self, name: str, operands: Arguments) -> Operand:
        return arithmetic.operate(self, name, operands)

    def operate_in_place(self, name: str, operands: Arguments) -> Operand:
        return arithmetic.operate_in_place(self, name, operands)


def array_attribute(symbol: Symbol, name: str) -> Operand:
    """An attribute or a method of an array, a tensor or a number, whether traced or not."""
    recorder, kind, own = symbol.recorder, type(symbol.real), StandIn(symbol)
    if name in getattr(symbol.real, "__dict__", ()):
        symbol.refuse(f"uses .{name} of")
    if not hasattr(kind, name):
        raise MissingAttribute(f"it uses .{name}, which {symbol.describe()} lacks")
    function = getattr(kind, name)
    if name in _MEASURE_ATTRIBUTES and not callable(function):
        recorder.measures_data |= symbol.is_traced and name in ("nbytes", "shape", "size")
        return recorder.wrap(getattr(symbol.real, name))
    if name in ("T", "mT"):
        return call_library(recorder, "t", operator.attrgetter(name), (own,), {})
    if name == "data" and is_exact_tensor(symbol.real):
        return call_library(recorder, "detach", operator.attrgetter(name), (own,), {})
    if name in _IN_PLACE_METHODS:
        operation = _IN_PLACE_METHODS[name]
        return method(recorder, lambda other: symbol.operate_in_place(operation, (own, other)))
    if name not in FUNCTIONS or not callable(function):
        symbol.refuse(f"uses .{name} of")
    return method(
        recorder,
        lambda *given, **keywords: call_library(recorder, name, function, (own, *given), keywords),
    )


def call_library(
    recorder: Recorder,
    name: str,
    function: Callable[..., Sample],
    arguments: Arguments,
    keywords: Keywords,
) -> Operand:
    """Calls one of `FUNCTIONS`. Only the first argument may be traced, except in arithmetic."""
    if name in _OPERATORS:
        return _call_operator(recorder, name, function, arguments, keywords)
    if name == "arange" and len(arguments) == 2 and is_traced(arguments) and not keywords:
        return _arange(recorder, function, arguments)
    if is_traced((*arguments[1:], *keywords.values())):
        raise TraceEnd(f"it passes the data to {name} as a setting")
    rest, options = concrete(arguments[1:]), concrete(dict(keywords))
    _check_settings(name, rest, options)
    if not arguments:
        raise TraceEnd(f"it calls {name} with keywords alone")

    def operation(data: Sample) -> Sample:
        if name == "tensor" and is_exact_tensor(data):
            # The same copy, without a warning that would point at this line.
            return sys.modules["torch"].as_tensor(data, *rest, **options).clone()
        return function(data, *rest, **options)

    data, symbol = arguments[0], symbol_of(arguments[0])
    if name in _MEASURES:
        is_known = is_traced(data) or not isinstance(symbol, Viewable)
        pin_index_type([data])
        recorder.measures_data |= is_traced(data) and name in ("numel", "shape", "size")
        return recorder.wrap(operation(example(data) if is_known else symbol.real))  # type: ignore[union-attr]
    if name in _LEGACY_CONSTRUCTORS:
        _check_legacy_call(name, data, rest)
    if isinstance(symbol, Viewable) and not symbol.is_traced and name not in _OF_CONSTANTS:
        return symbol.apply(operation)
    if not is_traced(data):
        return recorder.wrap(operation(concrete(data)))
    if name in _CONVERSIONS:
        return convert(recorder, name, operation, data)
    pin_index_type([data])
    if name in _REARRANGEMENTS and isinstance(symbol, Data):
        return symbol.rearrange(operation)
    if name in _JOINS and type(data) in (list, tuple):
        return _join(recorder, operation, data)
    raise TraceEnd(f"it calls {name} on the data")


def convert(recorder: Recorder, name: str, operation: Operation, data: Operand) -> Operand:
    """The result of one of the conversions, on traced data."""
    source = example(data)
    result = operation(source)
    if result is source and isinstance(symbol_of(data), Data) and name != "int":
        pin_index_type([data])
        return data
    if name not in ("int", "float"):
        pin_index_type([data], np.int64)
    node = converted_node(data, result, name in _LEGACY_CONSTRUCTORS)
    return StandIn(Value(recorder, result, node))


def _arange(recorder: Recorder, function: Callable[..., Sample], ends: Arguments) -> Operand:
    if {*map(type, example(ends))} - {int, np.int64}:
        raise TraceEnd("it calls arange with something other than integers")
    return ends[0] + recorder.wrap(function(rows_of(slice(*ends)).length))


def _join(recorder: Recorder, operation: Operation, parts: Arguments) -> StandIn:
    sources = example(parts)
    result = operation(sources)
    dtype = dtype_of(result)
    if dtype in ("float16", "bfloat16") and {*map(dtype_of, sources)} != {dtype}:
        raise TraceEnd(f"it joins arrays of other dtypes into {dtype}")
    nodes = [node_of(part, dtype, True) for part in parts]
    starts = np.cumsum([0, *(node.size for node in nodes)]).tolist()
    moved = operation(
        [
            in_form_of(source, all_positions(shape_of(source), start))
            for source, start in zip(sources, starts, strict=False)
        ]
    )
    return StandIn(Value(recorder, result, rearranged(joined(nodes), as_positions(moved, result))))


def _call_operator(
    recorder: Recorder,
    name: str,
    function: Callable[..., Sample],
    arguments: Arguments,
    keywords: Keywords,
) -> Operand:
    """Allowed where the function is the same as its operator."""
    if keywords or len(arguments) != 2:
        raise TraceEnd(f"it calls {name} with more than two operands")
    if not is_traced(arguments):
        return recorder.wrap(function(*concrete(arguments)))
    left, right = example(arguments)
    if isinstance(function, np.ufunc):
        kinds = {type(left), type(right)}
        is_same = not (is_exact_tensor(left) or is_exact_tensor(right) or kinds <= {*PYTHON_DTYPES})
        is_same &= is_array(left) or is_array(right) or not kinds & {list, tuple}
    else:
        is_same = is_exact_tensor(left) and is_exact_tensor(right) == is_array(right)
    if not is_same:
        raise TraceEnd(f"it calls {name} on something other than that library's arrays")
    return operator_named(_OPERATORS[name])(*arguments)


def _check_settings(name: str, rest: Arguments, options: Keywords) -> None:
    """Ends the trace before a call that could have an effect, or depend on the memory's layout."""
    refused = [
        key
        for key in _REFUSED_KEYWORDS.intersection(options)
        if options[key] is not None and options[key] is not False
    ]
    if refused:
        raise TraceEnd(f"it calls {name} with {refused[0]}=")
    torch = sys.modules.get("torch")
    devices = [options.get("device"), *(rest[:1] if name in ("to", "type") else ())]
    for device in devices + list(rest[1:2] if name == "as_tensor" else ()):
        is_device = type(device) in (str, int, getattr(torch, "device", str))
        if is_device and str(device) != "cpu" and not _is_cpu_tensor_type(device):
            raise TraceEnd(f"it moves data to the device {device}")
    texts = [each for each in (*rest, *options.values()) if type(each) is str]
    if name in _REARRANGEMENTS and set(texts) - {"C"}:
        raise TraceEnd(f"it calls {name} with {texts[0]!r}")
    # A NumPy function may take its `out` by position.
    if name in _JOINS | _OF_CONSTANTS and any(map(is_array, rest)):
        raise TraceEnd(f"it calls {name} with a second array")


def _is_cpu_tensor_type(name: object) -> bool:
    return str(name).removeprefix("torch.") in _LEGACY_CONSTRUCTORS


def _check_legacy_call(name: str, data: Operand, rest: Arguments) -> None:
    symbol = symbol_of(data)
    source = data if symbol is None else symbol.real
    if rest or not (type(source) in (list, tuple) or (is_array(source) and source.ndim)):
        raise TraceEnd(f"it calls {name} with a size, which gives uninitialised memory")


@functools.cache
def _c_function_types() -> tuple[type, ...]:
    return type(len), np.ufunc, type(np.concatenate)


def library_name(function: Sample) -> str | None:
    """The name of one of `FUNCTIONS`, if this is NumPy's or torch's own and not a replacement."""
    kind = type(function)
    if issubclass(kind, type):
        name = vars(type)["__name__"].__get__(function).rpartition(".")[2]
        origin = str(vars(type)["__module__"].__get__(function))
    elif kind in _c_function_types():
        name, origin = function.__name__, "numpy"
    elif kind is type(library_name):
        name, origin = function.__name__, function.__globals__.get("__name__", "")
    else:
        return None
    libraries = [vars(sys.modules[each]) for each in ("numpy", "torch") if each in sys.modules]
    is_original = origin.partition(".")[0] in ("numpy", "torch") and any(
        library.get(name) is function for library in libraries
    )
    return name if is_original and name in FUNCTIONS else None
