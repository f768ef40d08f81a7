"""The dataset's own arrays and tensors, and constants such as NumPy's scalars and dtypes."""

import functools
import math
import operator
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from stoker._util.types import Sample
from stoker.adapters.tracing.expressions import (
    Block,
    Node,
    Positions,
    Read,
    all_positions,
    rearranged,
)
from stoker.adapters.tracing.library import Value, Viewable, array_attribute
from stoker.adapters.tracing.numbers import (
    NUMPY_SCALARS,
    Shape,
    as_numpy,
    dtype_of,
    find_dtype,
    in_form_of,
    is_exact_tensor,
    overlaps,
    shape_of,
)
from stoker.adapters.tracing.recorder import Operand, Recorder, TraceEnd
from stoker.adapters.tracing.sources import ArraySource
from stoker.adapters.tracing.symbols import (
    Arguments,
    StandIn,
    Symbol,
    concrete,
    example,
    is_traced,
    method,
)
from stoker.adapters.tracing.values import Operation, Rows, as_positions, rows_of
from stoker.columns.parts import MemoryPart

# The contents of a constant are compared at each batch.
_MAX_CONSTANT_BYTES = 1 << 20


class Fixed(Symbol):
    """An immutable value of a library's, such as a NumPy scalar, a dtype or a range."""

    def concrete(self) -> Sample:
        return self.real

    def attribute(self, name: str) -> Operand:
        if type(self.real) in NUMPY_SCALARS:
            return array_attribute(self, name)
        if name in ("is_floating_point", "itemsize", "kind", "name", "type", "value"):
            return self.recorder.wrap(getattr(self.real, name))
        if name == "numel":
            return method(self.recorder, self.real.numel)
        return super().attribute(name)

    def item(self, key: Operand) -> Operand:
        if type(self.real) is range and is_traced(key):
            return self._range_item(key)
        return self.recorder.wrap(self.real[concrete(key)])

    def _range_item(self, key: Operand) -> Operand:
        rows = rows_of(key)
        if rows.length is not None or not rows.stays_within(len(self.real)):
            self.refuse("looks the index up in")
        position: Operand = StandIn(Value(self.recorder, int(example(key)), rows.start))
        return self.real.start + self.real.step * position

    def length(self) -> int:
        return len(self.real)

    def operate_in_place(self, name: str, operands: Arguments) -> Operand:
        return self.operate(name, operands)


class Stored(Viewable):
    """An array or a tensor that does not depend on the index, or a view of one."""

    def __init__(self, recorder: Recorder, real: Sample, source: ArraySource | None = None) -> None:
        super().__init__(recorder, real)
        self._source, self._is_watched = source, False
        if source is None:
            for probe in _layout_probes(real):
                recorder.assume.value(probe)

    @property
    def source(self) -> ArraySource:
        if self._source is None:
            self._source = ArraySource(self.real, dtype_of(self.real))
        return self._source

    def describe(self) -> str:
        return f"an array of shape {shape_of(self.real)}"

    def concrete(self) -> Sample:
        root = self.source.root
        if self.real.nbytes > _MAX_CONSTANT_BYTES:
            self.refuse("computes with the whole of")
        if _is_shared(root):
            raise TraceEnd("it uses a setting in shared memory, which may change at any time")
        if not self._is_watched:
            self._is_watched = True
            if root.nbytes <= _MAX_CONSTANT_BYTES and not self.source.is_mapped:
                self.recorder.holders[id(root)] = root
            # A tensor's data may move, and then the check of its address comes first and fails.
            self.recorder.assume.value(as_numpy(self.real).tobytes)
        return self.real

    def apply(self, operation: Operation) -> Operand:
        source = self.source
        result = operation(self.real)
        if result is self.real:
            return StandIn(self)
        if overlaps(result, self.real) and find_dtype(result) == source.dtype:
            view = replace(source, views=(*source.views, operation))
            return StandIn(Stored(self.recorder, result, view))
        self.concrete()
        return self.recorder.wrap(result)

    def attribute(self, name: str) -> Operand:
        return array_attribute(self, name)

    def length(self) -> int:
        return len(self.real)

    def iterate(self) -> Iterator[Operand]:
        self.concrete()
        return super().iterate()

    def item(self, key: Operand) -> Operand:
        if not is_traced(key):
            key = concrete(key)
            return self.apply(lambda array: array[key])
        items = key if type(key) is tuple else (key,)
        traced = [at for at, item in enumerate(items) if is_traced(item)]
        picks = {at: rows_of(items[at], allows_vector=len(traced) == 1) for at in traced}
        real_key, result = list(example(items)), self.real[example(key)]
        axes = {at: _axis_of(real_key, at, self.real.ndim) for at in traced}
        by_axis = {axes[at]: rows for at, rows in picks.items()}
        node = read_block(self.recorder, self.source, shape_of(self.real), by_axis)
        if len(items) > 1 or picks[0].step != 1:
            for at, rows in picks.items():
                real_key[at] = rows.placeholder(real_key[at])
            block = _positions_in_block(shape_of(self.real), by_axis)
            moved = in_form_of(self.real, block)[tuple(real_key)]
            node = rearranged(node, as_positions(moved, result))
        value = Value(self.recorder, result, node)
        value.is_stored = True
        if all(map(_is_integer, items)):
            value.index_further = lambda more: self._index_further(items, more)
        return StandIn(value)

    def _index_further(self, first: Arguments, key: Operand) -> Operand:
        """`x[a][b]` is `x[a, b]`, unless `b` has an array in it."""
        items = key if type(key) is tuple else (key,)
        if not all(type(item) is slice or _is_integer(item) for item in items):
            raise TraceEnd("it indexes a sample by its data")
        return self.item((*first, *items))


def _is_integer(item: Operand) -> bool:
    real = example(item)
    return find_dtype(real) in ("int32", "int64") and not shape_of(real)


def read_block(
    recorder: Recorder, source: ArraySource, shape: Shape, picks: dict[int, Rows]
) -> Node:
    """All items of an array of this shape that lie in the rows picked along some of its axes."""
    block = Block(source, tuple(rows.span(axis) for axis, rows in picks.items()))
    node = Read(block, block.spans[0].start.size * math.prod(block.shape_in(shape)))
    if not all(rows.stays_within(shape[axis]) for axis, rows in picks.items()):
        recorder.has_open_slice |= any(rows.length for rows in picks.values())
        # One item is enough to tell whether the rows exist.
        recorder.checks.append(node.take(all_positions((1,))))
    return node


def _positions_in_block(shape: Shape, picks: dict[int, Rows]) -> Positions:
    """Where `read_block` puts each item, as an array with the source's axes."""
    lengths = [picks[at].length or 1 if at in picks else size for at, size in enumerate(shape)]
    axis, rows = next(iter(picks.items()))
    # A vector of integers reads one block for each.
    blocks = np.moveaxis(all_positions((rows.start.size, *lengths)), 0, axis)
    lengths[axis] *= rows.start.size
    return blocks.reshape(lengths)


def _axis_of(key: list[Sample], position: int, ndim: int) -> int:
    """The axis of the array that the item at `position` of a key applies to."""

    def axes(items: list[Sample]) -> int:
        if any(
            find_dtype(each) in ("bool", "uint8") and len(shape_of(each)) != 1 for each in items
        ):
            raise TraceEnd("it indexes with a mask over several axes")
        return sum(item is not None for item in items)

    if any(item is Ellipsis for item in key[:position]):
        return ndim - axes(key[position:])
    return axes(key[:position])


def _layout_probes(array: Sample) -> list[Callable[[], object]]:
    """These run for each batch, so none of them is written in Python."""
    if is_exact_tensor(array):
        is_unmoved = functools.partial(array.is_set_to, array.detach())
        return [array.data_ptr, is_unmoved, functools.partial(getattr, array, "requires_grad")]
    return [functools.partial(operator.attrgetter("shape", "strides", "dtype"), array)]


def _is_shared(array: Sample) -> bool:
    """Whether torch's workers would see the loop's edits to this array."""
    if is_exact_tensor(array):
        return bool(array.is_shared())
    part = MemoryPart(array)
    return not part.is_editable and part.array.flags.writeable


def is_fixed(kind: type) -> bool:
    """Whether the objects of this type are those that `Fixed` stands for."""
    torch = vars(sys.modules["torch"]) if "torch" in sys.modules else {}
    return (
        kind in NUMPY_SCALARS
        or kind in (range, np.str_)
        or issubclass(kind, np.dtype)
        or any(kind is torch.get(name) for name in ("Size", "device", "dtype", "memory_format"))
    )
