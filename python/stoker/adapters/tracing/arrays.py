"""The dataset's own arrays and tensors, and constants such as NumPy's scalars and dtypes."""

import functools
import operator
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from stoker._util.types import Sample
from stoker.adapters.tracing.expressions import Block, Node, Read, all_positions, rearranged
from stoker.adapters.tracing.library import Value, Viewable, array_attribute
from stoker.adapters.tracing.numbers import (
    NUMPY_SCALARS,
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
from stoker.adapters.tracing.values import Operation, Rows, as_positions, count_of, rows_of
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
            self.refuse("looks the index up in")
        return self.recorder.wrap(self.real[concrete(key)])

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
        source, items = self.source, key if type(key) is tuple else (key,)
        traced = [at for at, item in enumerate(items) if is_traced(item)]
        if len(traced) > 1:
            raise TraceEnd("it indexes more than one axis by the index")
        rows, real_key = (
            rows_of(items[traced[0]], allows_vector=len(items) == 1),
            list(example(items)),
        )
        result = self.real[example(key)]
        axis = _axis_of(real_key, traced[0], self.real.ndim)
        node = read_block(self.recorder, source, shape_of(self.real), axis, rows)
        if len(items) > 1 or rows.step != 1:
            shape = [*self.real.shape]
            shape[axis], real_key[traced[0]] = (
                rows.length or 1,
                rows.placeholder(real_key[traced[0]]),
            )
            moved = in_form_of(self.real, all_positions(tuple(shape)))[tuple(real_key)]
            node = rearranged(node, as_positions(moved, result))
        value = Value(self.recorder, result, node)
        value.is_stored = True
        return StandIn(value)


def read_block(
    recorder: Recorder,
    source: ArraySource,
    shape: tuple[int, ...],
    axis: int,
    rows: Rows,
) -> Node:
    """All items of an array of this shape that lie in some rows along one axis."""
    block = Block(source, rows.start, axis, rows.length or 1, rows.wraps and rows.length is None)
    node = Read(block, rows.start.size * count_of(shape, axis, block.length))
    if not rows.stays_within(shape[axis]):
        recorder.checks.append(node)
    return node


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
