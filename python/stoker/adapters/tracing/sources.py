"""The user's arrays and lists that a trace reads, as columns of the core."""

import functools
import math
import operator
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from stoker import _core
from stoker._util.tensors import AnyArray
from stoker._util.text import printable
from stoker._util.types import Sample
from stoker.adapters.tracing.copying import current, reserve
from stoker.adapters.tracing.expressions import (
    Binary,
    Constant,
    Node,
    Positions,
    Read,
    Reader,
    Span,
    Within,
)
from stoker.adapters.tracing.numbers import Shape, is_exact_tensor
from stoker.collate.context import PLAIN_ENGINE
from stoker.columns.array import Array
from stoker.columns.context import ReadContext
from stoker.columns.parts import MemoryPart, TensorPart
from stoker.columns.trace_context import IRREGULAR

# Reading one object of a list takes as long as copying this many bytes of an array.
_BYTES_PER_OBJECT = 64


@dataclass(frozen=True, eq=False)
class ArraySource:
    """An array or a tensor, or a view that the traced code has taken of one."""

    root: Sample
    dtype: str
    views: tuple[Callable[[Sample], Sample], ...] = ()

    @functools.cached_property
    def _part(self) -> MemoryPart | TensorPart:
        return TensorPart(self.root) if is_exact_tensor(self.root) else MemoryPart(self.root)

    @functools.cached_property
    def is_mapped(self) -> bool:
        # The core also knows of the files that other libraries have mapped.
        return self._part.is_mapped or _rows(np.atleast_1d(self._part.array))._table.is_mapped

    @property
    def place(self) -> str:
        return printable(self._part.path or "memory")

    def why_not_copied(self, context: ReadContext) -> str | None:
        """Reserves a copy if the loop could edit the array, or says why there can be none."""
        if not self._part.is_editable:
            if isinstance(self._part, TensorPart):
                self._part.report_to(context, is_copied=False)
        elif self.is_mapped:
            return "it reads a mapped file that the loop could edit"
        elif not reserve(self.root, self.root.nbytes, context):
            return "it reads a writable array that is too large to copy"
        return None

    def read(self, node: Read, reader: Reader, context: ReadContext | None) -> _core.Expression:
        """With a `context`, the expression reads this epoch's copy, if one was reserved."""
        root, block = current(self.root, context), node.block
        view = functools.reduce(lambda array, take_view: take_view(array), self.views, root)
        array = TensorPart(view).array if is_exact_tensor(view) else view.view(np.ndarray)
        offset, positions = 0, node.positions
        layout = block.shape_in(array.shape), array.strides
        start, wraps, (lowest, count, stride) = _starts(block.spans, array)
        if positions is not None and start.size == 1 and (found := _strided(positions, *layout)):
            offset, layout, positions = found[0], found[1:], None
        # The first of the two items only takes the view to the address of the second.
        first = as_strided(array, (2, 1), (lowest + offset, 0), writeable=False)[1]
        rows = as_strided(first, (count, *layout[0]), (stride, *layout[1]))
        column, size = _core.Column.rows(_rows(rows)._table), start.size * math.prod(layout[0])
        return _taken(start.build(reader).read(column, node.dtype, size, wraps), positions)


class _Grid(NamedTuple):
    """The evenly spaced places in an array's memory at which a block may start, in bytes."""

    offset: int
    places: int
    stride: int


def _starts(spans: tuple[Span, ...], array: AnyArray) -> tuple[Node, bool, _Grid]:
    """Which place of a grid each block starts at, whether that number wraps, and the grid."""
    counts = [array.shape[span.axis] - span.length + 1 for span in spans]
    strides = [array.strides[span.axis] for span in spans]
    if len(spans) == 1:
        return spans[0].start, spans[0].wraps, _Grid(0, counts[0], strides[0])
    unit = math.gcd(*strides) or 1
    reaches = [(count - 1) * stride for count, stride in zip(counts, strides, strict=True)]
    lowest = sum(min(reach, 0) for reach in reaches)
    place: Node = Constant(np.array(-lowest // unit))
    for span, count, stride in zip(spans, counts, strides, strict=True):
        step = Constant(np.array(stride // unit))
        place = Binary("add", place, Binary("mul", Within(span.start, -1, count), step))
    return place, False, _Grid(lowest, sum(map(abs, reaches)) // unit + 1, unit)


def _rows(array: AnyArray) -> Array:
    return Array([MemoryPart(array)], array.dtype)


def _taken(read: _core.Expression, positions: Positions | None) -> _core.Expression:
    return read if positions is None else read.take(positions.ravel().astype(np.uint32))


def _strided(positions: Positions, shape: Shape, strides: Shape) -> tuple[int, Shape, Shape] | None:
    """The offset, shape and strides of the view that has a block's items at `positions`, if any."""
    indices = np.unravel_index(positions, shape)
    offsets = np.asarray(sum(map(operator.mul, indices, strides)))
    first = int(offsets.flat[0])
    steps = tuple(
        int(offsets[tuple(int(other == axis) for other in range(offsets.ndim))]) - first
        if length > 1
        else 0
        for axis, length in enumerate(offsets.shape)
    )
    expected = first + sum(map(operator.mul, np.indices(offsets.shape, sparse=True), steps))
    return (first, offsets.shape, steps) if np.array_equal(offsets, expected) else None


class Step(NamedTuple):
    """A container on the way from a list's item to one of its fields."""

    kind: type
    length: int
    # The field's position in the container, and in a dict also its key.
    position: int
    key: Hashable


@dataclass(frozen=True, eq=False)
class ListSource:
    """One field of each item of a list. The core checks the types of those that it reads."""

    items: Sequence[Sample]
    path: tuple[Step, ...]
    shape: Shape
    # As `_core.list_rows` takes them.
    leaf: str
    leaf_type: type
    dtype: str
    place: str = field(default="a list", init=False)

    def why_not_copied(self, context: ReadContext) -> str | None:
        """As for `ArraySource`."""
        if self.path or self.shape or self.leaf in ("array", "tensor"):
            return "it reads a list of containers or arrays, which is slow to copy"
        if not reserve(self.items, len(self.items) * _BYTES_PER_OBJECT, context):
            return "it reads a list that is too long to copy"
        assert context.tracing is not None
        context.tracing.copied_lists[id(self.items)] = self.items
        return None

    def read(self, node: Read, reader: Reader, context: ReadContext | None) -> _core.Expression:
        """As for `ArraySource`."""
        column = self._column(current(self.items, context))
        if context is not None and context.tracing and id(self.items) in context.tracing.copies:
            column = self._as_array(column)
        ((start, _, _, wraps),) = node.block.spans
        size = start.size * math.prod(self.shape)
        return _taken(start.build(reader).read(column, node.dtype, size, wraps), node.positions)

    def objects(self, context: ReadContext) -> Callable[[int], Sample]:
        """The function that gives the field of the item in a row."""
        items, keys = current(self.items, context), [step.key for step in self.path]
        if not keys:
            return items.__getitem__  # type: ignore[no-any-return]
        return lambda row: functools.reduce(operator.getitem, keys, items[row])

    def _column(self, items: Sequence[Sample]) -> _core.Column:
        dtype = np.dtype(self.dtype)
        return _core.list_rows(items, self.path, self.shape, self.leaf, self.leaf_type, dtype)

    def _as_array(self, column: _core.Column) -> _core.Column:
        """An array if all items are alike, which spares the core's threads taking the GIL."""
        try:
            array = read_rows(column, self.dtype, np.arange(len(column)))
        except IRREGULAR:
            return column
        return _core.Column.rows(_rows(array)._table)


def read_rows(column: _core.Column, dtype: Sample, rows: AnyArray) -> AnyArray:
    """Some of a column's samples, stacked."""
    queue = _core.Queue([(column, np.dtype(dtype), True, "the rows")], PLAIN_ENGINE)
    delivery = queue.run(rows, 0)
    assert delivery is not None
    stacked: AnyArray = delivery[0][0]
    return stacked
