"""What a trace records: for each sample, a flat run of numbers as an expression of the index.

Changes of shape cost nothing here. A rearrangement moves down to the reads, where it mostly
becomes strides, so that only the items that are returned get copied and converted.
"""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stoker import _core
from stoker._util.tensors import AnyArray
from stoker.adapters.tracing.numbers import FLOATS, LIMITS, Shape
from stoker.adapters.tracing.recorder import TraceEnd

# For each item of a result, its place in the input.
Positions: TypeAlias = NDArray[np.int32]
# The smallest and the largest value.
Bounds: TypeAlias = tuple[int, int]

# An expression is evaluated as a tree, so one that reuses its results can double at each step.
_MAX_WEIGHT = 20_000
_MAX_DEPTH = 100
_MAX_REARRANGED_ITEMS = 1 << 25
# Up to here float64 holds every integer.
_EXACT_INTEGERS = 2**53


class Source(Protocol):
    """The user's data, from which a `Read` takes rows."""

    @property
    def dtype(self) -> str: ...


class Span(NamedTuple):
    """`length` rows from `start` along one axis."""

    start: "Node"
    axis: int
    length: int
    # Whether a negative start counts from the end.
    wraps: bool


@dataclass(frozen=True, eq=False)
class Block:
    """The part of a source that one indexing takes. It has the whole of each axis with no span."""

    source: Source
    spans: tuple[Span, ...]

    def shape_in(self, whole: Shape) -> Shape:
        lengths = {span.axis: span.length for span in self.spans}
        return tuple(lengths.get(axis, length) for axis, length in enumerate(whole))


class Node:
    """`size` numbers of one dtype for each sample."""

    # Known for some integers that depend on the index alone.
    bounds: Bounds | None = None

    def __init__(self, dtype: str, size: int, *inputs: "Node") -> None:
        self.dtype, self.size, self.inputs = dtype, size, inputs
        self.weight: int = 1 + sum(each.weight for each in inputs)
        self.depth: int = 1 + max((each.depth for each in inputs), default=0)
        if not size:
            raise TraceEnd("it makes an empty array")
        if self.weight > _MAX_WEIGHT or self.depth > _MAX_DEPTH:
            raise TraceEnd("its arithmetic has too many steps")

    def take(self, positions: Positions) -> "Node":
        return Take(self, positions)

    def build(self, reader: "Reader") -> _core.Expression:
        raise NotImplementedError

    def terms(self) -> Counter[Hashable]:
        """One integer as a sum: the factor of each unknown, and under 1 the constant."""
        return Counter({self: 1})

    def walk(self) -> Iterator["Node"]:
        yield self
        for each in self.inputs:
            yield from each.walk()


# Builds a read, from the data as it is or from a copy.
Reader: TypeAlias = Callable[["Read"], _core.Expression]


class Index(Node):
    """`scale * index + offset`, for the indices below `count`."""

    bounds: Bounds

    def __init__(self, scale: int, offset: int, count: int) -> None:
        super().__init__("int64", 1)
        self.scale, self.offset, self.count = scale, offset, count
        last = scale * (count - 1) + offset
        self.bounds = min(offset, last), max(offset, last)
        if max(map(abs, (scale, *self.bounds))) > LIMITS["int64"][1]:
            raise TraceEnd("its arithmetic on the index goes beyond int64")

    def build(self, reader: Reader) -> _core.Expression:
        return _core.Expression.index(self.scale, self.offset)

    def terms(self) -> Counter[Hashable]:
        return Counter({"index": self.scale, 1: self.offset})


class Constant(Node):
    """The same array for every sample. Axes at either end along which it repeats are not stored."""

    def __init__(self, array: AnyArray) -> None:
        super().__init__(array.dtype.name, array.size)
        bits, self._run = array.view(f"u{array.itemsize}"), 1
        while bits.ndim and (not bits.strides[0] or (bits == bits[:1]).all()):
            bits = bits[0, ...]
        while bits.ndim and (not bits.strides[-1] or (bits == bits[..., :1]).all()):
            bits, self._run = bits[..., 0], self._run * bits.shape[-1]
        self._values = bits.flatten().view(array.dtype)
        if self.dtype in LIMITS and self._values.size == 1:
            self.bounds = (int(self._values[0]),) * 2

    def take(self, positions: Positions) -> Node:
        if self._values.size == 1:
            return Constant(np.broadcast_to(self._values[0], positions.shape))
        return Constant(np.asarray(self._values[positions // self._run % self._values.size]))

    def build(self, reader: Reader) -> _core.Expression:
        return _core.Expression.constant(self._values.tobytes(), self.dtype, self._run, self.size)

    def terms(self) -> Counter[Hashable]:
        return Counter({1: self.bounds[0]}) if self.bounds else super().terms()


class Read(Node):
    """A block's items at `positions`, or all of them in C order."""

    def __init__(self, block: Block, size: int, positions: Positions | None = None) -> None:
        super().__init__(block.source.dtype, size, *(span.start for span in block.spans))
        self.block, self.positions = block, positions

    def take(self, positions: Positions) -> Node:
        if self.positions is not None:
            positions = np.asarray(self.positions.ravel()[positions])
        return Read(self.block, positions.size, positions)

    def build(self, reader: Reader) -> _core.Expression:
        return reader(self)

    def terms(self) -> Counter[Hashable]:
        block, position = self.block, 0 if self.positions is None else self.positions.item()
        spans = tuple((frozenset(start.terms().items()), *rest) for start, *rest in block.spans)
        return Counter({(block.source, spans, position): 1})


class Cast(Node):
    def __init__(self, source: Node, dtype: str) -> None:
        super().__init__(dtype, source.size, source)

    def take(self, positions: Positions) -> Node:
        return Cast(self.inputs[0].take(positions), self.dtype)

    def build(self, reader: Reader) -> _core.Expression:
        return self.inputs[0].build(reader).cast(self.dtype)

    def terms(self) -> Counter[Hashable]:
        (source,) = self.inputs
        is_exact = isinstance(source, Within) or _holds_all(self.dtype, source)
        if is_exact and source.dtype in LIMITS and self.dtype in LIMITS:
            return source.terms()
        return super().terms()


class Within(Node):
    """Its input, which must lie strictly between two numbers."""

    def __init__(self, source: Node, low: float, high: float) -> None:
        super().__init__(source.dtype, source.size, source)
        self._range = low, high

    def build(self, reader: Reader) -> _core.Expression:
        return self.inputs[0].build(reader).within(*self._range)

    def terms(self) -> Counter[Hashable]:
        return self.inputs[0].terms()


class Binary(Node):
    """An operator on two inputs of one dtype. A comparison gives 1 or 0 in that dtype.

    With `is_checked` it fails on overflow, infinity and NaN, where Python's numbers differ.
    """

    def __init__(self, name: str, left: Node, right: Node, is_checked: bool = False) -> None:
        super().__init__(left.dtype, left.size, left, right)
        self.name, self.is_checked = name, is_checked
        if isinstance(right, Constant) and right.bounds and (divisor := right.bounds[0]) > 0:
            if name == "mod":
                self.bounds = 0, divisor - 1
            elif name == "floordiv" and left.bounds:
                self.bounds = left.bounds[0] // divisor, left.bounds[1] // divisor

    def take(self, positions: Positions) -> Node:
        if self.is_checked:
            return super().take(positions)
        left, right = (each.take(positions) for each in self.inputs)
        return Binary(self.name, left, right)

    def build(self, reader: Reader) -> _core.Expression:
        # The core is quickest with a constant in second place.
        is_reflected = isinstance(self.inputs[0], Constant)
        first, second = (each.build(reader) for each in self.inputs[:: -1 if is_reflected else 1])
        return first.binary(self.name, second, is_reflected, self.is_checked)

    def terms(self) -> Counter[Hashable]:
        if not self.is_checked or self.dtype not in LIMITS:
            return super().terms()
        left, right = (each.terms() for each in self.inputs)
        if self.name in ("add", "sub"):
            (left.update if self.name == "add" else left.subtract)(right)
            return left
        for constant, other in ((left, right), (right, left)):
            if self.name == "mul" and set(constant) == {1}:
                return Counter({term: factor * constant[1] for term, factor in other.items()})
        return Counter({(self.name, frozenset(left.items()), frozenset(right.items())): 1})


class Take(Node):
    def __init__(self, source: Node, positions: Positions) -> None:
        super().__init__(source.dtype, positions.size, source)
        self._positions = positions.ravel()

    def take(self, positions: Positions) -> Node:
        return Take(self.inputs[0], np.asarray(self._positions[positions]))

    def build(self, reader: Reader) -> _core.Expression:
        return self.inputs[0].build(reader).take(self._positions.astype(np.uint32))


class Join(Node):
    """The items of each input, one input after the other."""

    def __init__(self, parts: Sequence[Node]) -> None:
        super().__init__(parts[0].dtype, sum(part.size for part in parts), *parts)

    def build(self, reader: Reader) -> _core.Expression:
        return _core.Expression.join([part.build(reader) for part in self.inputs], self.dtype)


class After(Node):
    """The second input. The first is evaluated only because it can fail."""

    def __init__(self, check: Node, value: Node) -> None:
        super().__init__(value.dtype, value.size, check, value)

    def build(self, reader: Reader) -> _core.Expression:
        check, value = (each.build(reader) for each in self.inputs)
        return value.after(check)


def all_positions(shape: Shape, start: int = 0) -> Positions:
    """An array that holds its own positions. Rearranging it tells what an operation does."""
    if start + math.prod(shape) > _MAX_REARRANGED_ITEMS:
        raise TraceEnd(f"it rearranges an array of shape {shape}, which is too large")
    return np.arange(start, start + math.prod(shape), dtype=np.int32).reshape(shape)


def rearranged(node: Node, positions: Positions) -> Node:
    if positions.size == node.size and (np.diff(positions.ravel()) == 1).all():
        return node
    return node.take(positions)


def joined(parts: Sequence[Node]) -> Node:
    if not parts:
        raise TraceEnd("it makes an empty array")
    return parts[0] if len(parts) == 1 else Join(parts)


def cast(node: Node, dtype: str, is_checked: bool, checks: list[Node]) -> Node:
    """The node as `dtype`. Any check that this needs is added to `checks`.

    Floats must fit an integer dtype, since libraries differ on those that do not. With `is_checked`
    integers must fit too, as Python's must, and then may not be too large for float64.
    """
    if node.dtype == dtype:
        return node
    low, high = LIMITS.get(dtype, (-_EXACT_INTEGERS, _EXACT_INTEGERS))
    if node.dtype in FLOATS:
        can_fail = dtype in LIMITS
    else:
        can_fail = is_checked and dtype != "bool" and not _holds_all(dtype, node)
    if can_fail:
        node = Within(node, max(low - 1, -_EXACT_INTEGERS), min(high + 1, _EXACT_INTEGERS))
        checks.append(node)
    return Cast(node, dtype)


def _holds_all(dtype: str, integers: Node) -> bool:
    low, high = LIMITS.get(dtype, (-_EXACT_INTEGERS, _EXACT_INTEGERS))
    least, most = integers.bounds or LIMITS.get(integers.dtype, (0, 1))
    return low <= least and most <= high


def constant_difference(start: Node, stop: Node) -> int | None:
    """`stop - start` for two integers, if that is the same for all samples."""
    difference = stop.terms()
    difference.subtract(start.terms())
    constant = difference.pop(1, 0)
    return None if any(difference.values()) else constant


def unevaluated(checks: Sequence[Node], results: Sequence[Node]) -> list[Node]:
    """The checks that evaluating the results would not run."""

    def identity(node: Node) -> object:
        return node.block if isinstance(node, Read) else node

    reached = {identity(node) for result in results for node in result.walk()}
    missing = []
    for check in reversed(checks):
        if identity(check) not in reached:
            missing.append(check)
            reached.update(map(identity, check.walk()))
    return missing
