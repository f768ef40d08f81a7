"""Arrays, tensors and numbers that depend on the index."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from stoker._util.types import Sample
from stoker.adapters.tracing import expressions
from stoker.adapters.tracing.expressions import (
    Constant,
    Node,
    Span,
    all_positions,
    joined,
    rearranged,
)
from stoker.adapters.tracing.numbers import (
    LIMITS,
    PYTHON_DTYPES,
    as_numpy,
    dtype_of,
    in_form_of,
    is_array,
    is_exact_tensor,
    shape_of,
    size_of,
)
from stoker.adapters.tracing.recorder import Operand, Recorder, TraceEnd
from stoker.adapters.tracing.symbols import (
    Arguments,
    StandIn,
    Symbol,
    concrete,
    example,
    is_traced,
    symbol_of,
)

# A library's function with all arguments filled in but the data.
Operation: TypeAlias = Callable[[Sample], Sample]


class Data(Symbol):
    """Numbers that depend on the index. `library.Value` adds their attributes and operators."""

    is_traced = True

    def __init__(self, recorder: Recorder, real: Sample, expression: Node) -> None:
        super().__init__(recorder, real)
        if (dtype_of(real), size_of(real)) != (expression.dtype, expression.size):
            raise TraceEnd("the size or dtype of its result depends on the data")
        self._expression: Node | None = expression
        # Whether its memory is the dataset's own.
        self.is_stored = False
        # Whether its type is that of the sampler's index, which need not be an int.
        self.follows_index = False
        # For a row of the dataset's own array: indexes it with a key that depends on the index.
        self.index_further: Callable[[Operand], Operand] | None = None
        recorder.values.append(self)

    @property
    def expression(self) -> Node:
        if self._expression is None:
            raise TraceEnd("it uses an array that was changed through another view")
        return self._expression

    @expression.setter
    def expression(self, expression: Node | None) -> None:
        self._expression = expression

    def describe(self) -> str:
        return "the index" if self.follows_index else "the data"

    def node(self, dtype: str, is_checked: bool) -> Node:
        return expressions.cast(self.expression, dtype, is_checked, self.recorder.checks)

    def truth(self) -> bool:
        reads = any(isinstance(each, expressions.Read) for each in self.expression.walk())
        raise TraceEnd(f"it branches on the {'data' if reads else 'index'}")

    def length(self) -> int:
        self.recorder.measures_data = True
        return len(self.real)

    def item(self, key: Operand) -> Operand:
        if is_traced(key):
            if self.index_further is None:
                raise TraceEnd("it indexes a sample by its data")
            return self.index_further(key)
        key = concrete(key)
        return self.rearrange(lambda data: data[key])

    def derived(self, real: Sample, expression: Node) -> StandIn:
        return StandIn(type(self)(self.recorder, real, expression))

    def rearrange(self, operation: Operation) -> Operand:
        """The result of an operation that only picks and moves items, or a sequence of those."""
        results = operation(self.real)
        moved = operation(in_form_of(self.real, all_positions(shape_of(self.real))))

        def part(result: Sample, positions: Sample) -> StandIn:
            return self.derived(
                result, rearranged(self.expression, as_positions(positions, result))
            )

        if type(results) is tuple or (type(results) is list and is_array(self.real)):
            return type(results)(map(part, results, moved))
        return part(results, moved)


def as_positions(moved: Sample, result: Sample) -> expressions.Positions:
    """What an operation has made of `all_positions`, where it has made `result` of the data."""
    positions = as_numpy(moved)
    if positions.dtype.kind != "i" or positions.shape != shape_of(result):
        raise TraceEnd("it does more to an array than to pick and move its items")
    return positions.astype(np.int32, copy=False)


def constant(value: Sample, dtype: str) -> Node:
    """A real value as `dtype`, which must hold it if it is made of integers."""
    if "bfloat16" in (dtype, is_exact_tensor(value) and dtype_of(value)):
        raise TraceEnd("it uses a constant of bfloat16")
    array = as_numpy(value)
    dtype_of(array)
    with np.errstate(all="ignore"):
        converted = array.astype(dtype)
    is_huge = array.dtype.kind in "iu" and (np.abs(array.astype(np.float64)) >= 2**53).any()
    if (converted != array).any() if dtype in LIMITS else is_huge:
        raise TraceEnd(f"it uses a constant that {dtype} cannot hold")
    return Constant(converted)


def node_of(operand: Operand, dtype: str, is_checked: bool) -> Node:
    """The expression of an operand's numbers as `dtype`. It may be a nested list of operands."""
    if not is_traced(operand):
        return constant(concrete(operand), dtype)
    if (symbol := symbol_of(operand)) is not None:
        return symbol.node(dtype, is_checked)
    if type(operand) not in (list, tuple):
        raise TraceEnd(f"it takes numbers from a {type(operand).__name__}")
    return joined([node_of(part, dtype, True) for part in operand])


def broadcast(node: Node, own: Sample, result: Sample) -> Node:
    """The node of the value `own`, with as many items as `result`."""
    if node.size == size_of(result):
        return node
    return node.take(np.broadcast_to(all_positions(shape_of(own)), shape_of(result)))


def converted_node(operand: Operand, result: Sample, is_legacy: bool) -> Node:
    """The expression of `result`, which has the same numbers as the operand in the same order.

    `is_legacy` is for constructors such as `torch.FloatTensor`, which may go number by number.
    """
    dtype, source = dtype_of(result), example(operand)
    is_bulk = is_array(source) and source.ndim and is_array(result) and not is_legacy
    if is_exact_tensor(result) and dtype in ("float16", "bfloat16"):
        # torch rounds twice.
        return expressions.Cast(node_of(operand, "float32", not is_bulk), dtype)
    return node_of(operand, dtype, not is_bulk)


def data_in(operands: Arguments) -> list[Data]:
    """The traced numbers among the operands, at any depth of lists and tuples."""
    found = []
    for operand in operands:
        if isinstance(symbol := symbol_of(operand), Data):
            found.append(symbol)
        elif type(operand) in (list, tuple):
            found += data_in(operand)
    return found


class Rows(NamedTuple):
    """What a traced key picks along one axis."""

    # One or more int64 for each sample.
    start: Node
    # Set for a slice: how many rows it spans, and its step.
    length: int | None = None
    step: int = 1
    # Whether a negative integer counts from the end.
    wraps: bool = True

    def stays_within(self, count: int) -> bool:
        """Whether the rows are sure to exist on an axis that has `count`."""
        bounds = self.start.bounds
        return bounds is not None and 0 <= bounds[0] <= bounds[1] <= count - (self.length or 1)

    def placeholder(self, key: Sample) -> Sample:
        """The key that picks the same from the block as the example `key` does from the whole."""
        if self.length is not None:
            return slice(None, None, self.step)
        return in_form_of(key, np.arange(self.start.size).reshape(shape_of(key)))

    def span(self, axis: int) -> Span:
        return Span(self.start, axis, self.length or 1, self.wraps and self.length is None)


def rows_of(key: Operand, allows_vector: bool = False) -> Rows:
    """Reads an integer or a slice that depends on the index."""
    if type(key) is not slice:
        return Rows(_integers(key, allows_vector))
    step = 1 if key.step is None else concrete(key.step).__index__()
    if is_traced(key.start) and is_traced(key.stop) and step > 0:
        start = _integers(key.start)
        length = expressions.constant_difference(start, _integers(key.stop))
        if length is not None and length > 0:
            return Rows(start, length, step)
    raise TraceEnd("it takes a slice whose length is not the same for all samples")


def _integers(operand: Operand, allows_vector: bool = False) -> Node:
    real = example(operand)
    if type(real) is list:
        # torch takes a list that has tensors or lists in it for a tuple.
        pin_index_type([operand], np.int64, np.int32)
        dtype = "int64" if {*map(type, real)} <= {int, np.int32, np.int64} else None
    else:
        dtype = None if type(real) is tuple else dtype_of(real)
    # torch takes a tensor of uint8 for a mask.
    is_mask = dtype == "uint8" and is_exact_tensor(real)
    if dtype not in LIMITS or is_mask or (shape_of(real) and not allows_vector):
        raise TraceEnd("it indexes with something other than one integer or a slice")
    return node_of(operand, "int64", True)


def pin_index_type(operands: Sequence[Operand], *allowed: type) -> None:
    """Notes that the result would differ if the index among the operands had another type."""
    for data in data_in(tuple(operands)):
        if data.follows_index:
            data.recorder.allow_index_types(int, *allowed)


def is_python_number(value: Sample) -> bool:
    return type(value) in PYTHON_DTYPES or type(value) is list
