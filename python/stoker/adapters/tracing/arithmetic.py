"""Arithmetic and comparisons on traced numbers. The library itself chooses each result's dtype."""

import numpy as np

from stoker._util.types import Sample
from stoker.adapters.tracing.expressions import Binary, Bounds, Cast, Index, Node, joined
from stoker.adapters.tracing.numbers import (
    FLOATS,
    LIMITS,
    NUMPY_SCALARS,
    PYTHON_DTYPES,
    dtype_of,
    find_dtype,
    is_array,
    is_exact_tensor,
    overlaps,
    shape_of,
)
from stoker.adapters.tracing.recorder import Operand, TraceEnd
from stoker.adapters.tracing.symbols import (
    COMPARISONS,
    Arguments,
    StandIn,
    example,
    is_traced,
    operator_named,
    symbol_of,
)
from stoker.adapters.tracing.values import (
    Data,
    broadcast,
    constant,
    data_in,
    is_python_number,
    node_of,
    pin_index_type,
)

OPERATORS = ("add", "sub", "mul", "truediv", "floordiv", "mod")
# On booleans, as operators on 0 and 1 whose result is then converted back.
_LOGICAL = {"and": "mul", "mul": "mul", "or": "add", "add": "add", "xor": "ne"}
_MIRRORED = {"gt": "lt", "ge": "le"}
# Before version 2, the dtype of a result depends on the values of its scalars.
_PROMOTES_BY_VALUE = np.lib.NumpyVersion(np.__version__) < "2.0.0"


def operate(data: Data, name: str, operands: Arguments) -> Operand:
    """The operator `name` on operands of which one is `data`."""
    if name == "neg" and (dtype := data.expression.dtype) in FLOATS:
        wide = "float64" if dtype == "float64" else "float32"
        unused = broadcast(constant(0, wide), 0, data.real)
        negated = Binary(name, data.node(wide, False), unused)
        return data.derived(-data.real, negated if dtype == wide else Cast(negated, dtype))
    if name == "neg" and data.expression.dtype in LIMITS:
        name, operands = "sub", (0, *operands)
    if name == "invert" and data.expression.dtype == "bool" and not is_python_number(data.real):
        name, operands = "xor", (*operands, True)
    if name == "divmod" and type(data.real) in (int, np.int64):
        return operate(data, "floordiv", operands), operate(data, "mod", operands)
    if name not in (*OPERATORS, *COMPARISONS, *_LOGICAL):
        raise TraceEnd(f"it applies the operator {name!r} to {data.describe()}")
    left, right = example(operands)
    result = operator_named(name)(left, right)
    if name == "add" and type(left) is type(right) is list:
        return _concatenate(data, operands, result)
    is_list_operation = list in (type(left), type(right)) and not is_array(result)
    if is_list_operation or find_dtype(result) is None or right is None or type(right) is str:
        raise TraceEnd(f"it applies the operator {name!r} to something other than numbers")
    if _PROMOTES_BY_VALUE and any(
        is_traced(operand) and not shape_of(own) and shape_of(result)
        for operand, own in zip(operands, (left, right), strict=True)
    ):
        raise TraceEnd("with NumPy 1, the dtype of its result depends on the data")
    if name in COMPARISONS:
        return _compare(data, name, operands, result)
    node = _computed(data, name, operands, result)
    value = type(data)(data.recorder, result, node)
    is_index_arithmetic = type(result) in (int, np.int64) and any(
        each.follows_index for each in data_in(operands)
    )
    if is_index_arithmetic and all(type(each) in (int, np.int64) for each in (left, right)):
        value.follows_index = True
        pin_index_type(operands, np.int64)
    else:
        pin_index_type(operands)
    return StandIn(value)


def operate_in_place(data: Data, name: str, operands: Arguments) -> Operand:
    """Allowed on an array that the traced code has made itself."""
    if type(data.real) is list:
        data.refuse("changes")
    if not is_array(data.real):
        return operate(data, name, operands)
    sharing = [each for each in data.recorder.values if overlaps(each.real, data.real)]
    if any(each.is_stored for each in sharing):
        raise TraceEnd("it changes the dataset's own array in place")
    result = symbol_of(operate(data, name, operands))
    assert isinstance(result, Data)
    dtype = data.expression.dtype
    operator_named(f"i{name}")(data.real, example(operands[1]))
    if is_exact_tensor(data.real) != is_exact_tensor(result.real):
        data.refuse("changes")
    if dtype != result.expression.dtype and dtype not in ("float32", "float64"):
        raise TraceEnd(f"it narrows a result to {dtype} in place")
    expression = result.node(dtype, False)
    for each in sharing:
        each.expression = None
    data.expression = expression
    return operands[0]


def _concatenate(data: Data, lists: Arguments, result: list[Sample]) -> Operand:
    if len({*map(type, result)}) > 1 or type(result[0]) not in PYTHON_DTYPES:
        raise TraceEnd("it joins lists of something other than one type of number")
    pin_index_type(lists)
    parts = [node_of(each, dtype_of(result), True) for each in lists if example(each)]
    return data.derived(result, joined(parts))


def _computed(data: Data, name: str, operands: Arguments, result: Sample) -> Node:
    dtype, (left, right) = dtype_of(result), example(operands)
    is_scalar = not is_array(result)
    if dtype == "bool" and name in _LOGICAL:
        bits = (Cast(_operand(each, dtype, result), "uint8") for each in operands)
        return Cast(Binary(_LOGICAL[name], next(bits), next(bits)), dtype)
    if name not in OPERATORS or (dtype not in LIMITS and name in ("floordiv", "mod")):
        raise TraceEnd(f"it applies the operator {name!r} to {dtype} values")
    uses_torch = is_exact_tensor(left) or is_exact_tensor(right)
    if dtype in ("float16", "bfloat16") and uses_torch:
        raise TraceEnd(f"it does torch's arithmetic in {dtype}")
    if dtype in FLOATS and {"raise", "call", "print", "log"} & set(np.geterr().values()):
        raise TraceEnd("it does arithmetic while np.seterr asks for errors to be reported")
    first, second = (_operand(each, dtype, result) for each in operands)
    if name == "truediv" and is_exact_tensor(right) and not is_exact_tensor(left):
        # torch multiplies by the reciprocal here, which it takes in the tensor's own precision.
        own = dtype_of(right.reciprocal())
        if own != dtype:
            raise TraceEnd(f"it divides {dtype} values by a tensor of {own}")
        name, second = "mul", Binary(name, broadcast(constant(1, dtype), 1, result), second)
    if dtype == "float16":
        return Cast(Binary(name, Cast(first, "float32"), Cast(second, "float32")), dtype)
    if affine := _affine(name, first, second):
        return affine
    if dtype in LIMITS:
        # Single integers are checked so that they can mark the ends of a slice.
        is_checked = not shape_of(result) or name in ("floordiv", "mod")
    else:
        is_checked = name == "truediv" and is_scalar and type(result) not in NUMPY_SCALARS
    node = Binary(name, first, second, is_checked)
    if is_checked:
        data.recorder.checks.append(node)
    return node


def _operand(operand: Operand, dtype: str, result: Sample) -> Node:
    own = example(operand)
    is_checked = is_python_number(own) or dtype in LIMITS
    return broadcast(node_of(operand, dtype, is_checked), own, result)


def _affine(name: str, first: Node, second: Node) -> Index | None:
    """The result as one `Index`, if it is of the form `scale * index + offset`."""
    indices = [each for each in (first, second) if isinstance(each, Index)]
    if not indices or name not in ("add", "sub", "mul"):
        return None
    terms = Binary(name, first, second, is_checked=True).terms()
    if not set(terms) <= {"index", 1} or any(each.inputs for each in (first, second)):
        return None
    return Index(terms["index"], terms[1], indices[0].count)


def _compare(data: Data, name: str, operands: Arguments, result: Sample) -> Operand:
    if name in _MIRRORED:
        name, operands = _MIRRORED[name], operands[::-1]
    left, right = example(operands)
    dtype = dtype_of(left + right)
    if dtype in ("float16", "bfloat16"):
        raise TraceEnd(f"it compares {dtype} values")
    dtype = "uint8" if dtype == "bool" else dtype
    first, second = (
        broadcast(node_of(operand, dtype, True), own, result)
        for operand, own in zip(operands, (left, right), strict=True)
    )
    is_bounded = not is_array(result) and first.bounds and second.bounds
    if is_bounded and _is_settled(name, first.bounds, second.bounds):  # type: ignore[arg-type]
        # As in a check of the index's range. A batch with an index beyond it is made in Python.
        return data.recorder.wrap(result)
    pin_index_type(operands)
    return data.derived(result, Cast(Binary(name, first, second), "bool"))


def _is_settled(name: str, left: Bounds, right: Bounds) -> bool:
    """Whether a comparison has one answer for all values within these bounds."""
    if name in ("eq", "ne"):
        return left[1] < right[0] or right[1] < left[0] or len({*left, *right}) == 1
    compare = operator_named(name)
    return bool(compare(left[0], right[1]) == compare(left[1], right[0]))
