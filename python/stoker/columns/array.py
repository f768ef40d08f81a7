"""The column whose samples are the rows of an array."""

import math
from collections.abc import Sequence
from typing import Any, Self, TypeVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike, DTypeLike

from stoker import _core
from stoker._util.exact import exact_array, warn_of_whole_read
from stoker._util.tensors import AnyArray, AnyDtype, is_tensor, to_array
from stoker._util.text import printable
from stoker._util.types import Index, Sample
from stoker.collate.context import PLAIN_ENGINE
from stoker.columns.array_formats import check_size
from stoker.columns.base import Column, NativeField, array_field
from stoker.columns.chunk_parts import ChunkedPart, layout_of_parts
from stoker.columns.context import ReadContext
from stoker.columns.conversion import (
    Casts,
    add_normalization,
    casts_of_view,
    dtype_after,
    extend_casts,
)
from stoker.columns.parts import (
    BasicIndex,
    FilePart,
    MemoryPart,
    Part,
    RemoteFile,
    TensorPart,
    memmap_behind,
)
from stoker.samplers.chunk_layout import ChunkLayout

T = TypeVar("T")


class Array(Column, NDArrayOperatorsMixin):
    """A read-only array in memory, in mapped files or in chunks, in one or more shards.

    A field, or a slice that keeps the axis of the rows, is another such array, and copies nothing.
    Any other index, the operators and `np.asarray` give NumPy's result, in native byte order.
    """

    def __init__(
        self, parts: Sequence[Part | ChunkedPart], stored: AnyDtype, casts: Casts = ()
    ) -> None:
        self._parts = parts
        self._stored = stored
        self._casts = casts
        self.shape = (sum(part.shape[0] for part in parts), *parts[0].shape[1:])
        self.dtype = dtype_after(casts, stored)
        check_size(self.shape, self.dtype)
        self._built: tuple[int | None, _core.Table, _core.Column] | None = None

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def astype(self, dtype: DTypeLike) -> Self:
        return type(self)(self._parts, self._stored, extend_casts(self._casts, self.dtype, dtype))

    def normalize(self, mean: ArrayLike, std: ArrayLike) -> Self:
        casts = add_normalization(self._casts, self.dtype, mean, std, self.shape[1:])
        return type(self)(self._parts, self._stored, casts)

    def __getitem__(self, index: Index) -> Sample:
        if is_integer(index):
            return self._build()[2].sample(self._row(index), self.dtype, 0)[()]
        if isinstance(index, str):
            return self._field(index)
        items = index if isinstance(index, tuple) else (index,)
        if all(map(is_basic, items)):
            items = expand_ellipsis(items, self.shape)
            if isinstance(items[0], slice):
                return self._view(items[0], items[1:])
        first, rest = items[0], items[1:]
        if isinstance(first, slice):
            return np.asarray(self[first])[(slice(None), *rest)]
        rows = np.asarray(first)
        if first is None or first is Ellipsis or (rows.dtype == np.bool_ and rows.ndim != 1):
            return np.asarray(self)[index]
        if rows.dtype == np.bool_:
            rows = np.arange(len(self))[rows]
        gathered = self._gather(rows.ravel())
        if rest:
            return gathered[(np.arange(rows.size).reshape(rows.shape), *rest)]
        return gathered.reshape(rows.shape + self.shape[1:])[()]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> AnyArray:
        if copy is False:
            raise ValueError("stoker's arrays can only be copied into NumPy's")
        if self._parts[0].path is not None:
            warn_of_whole_read(
                repr(self),
                math.prod(self.shape) * self.dtype.itemsize,
                "Operators and NumPy's functions do that. Slices and astype read nothing, so do "
                "arithmetic on each batch or in a transform.",
            )
        return np.asarray(self._read(), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        def read(value: T) -> T | AnyArray:
            return np.asarray(value) if isinstance(value, Array) else value

        if any(isinstance(out, Array) for out in options.get("out", ())):
            raise TypeError(f"{self!r} is read-only: np.asarray makes a copy to change")
        options = {name: read(value) for name, value in options.items()}
        return getattr(ufunc, method)(*map(read, inputs), **options)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._parts, self._stored, self._casts)

    def __repr__(self) -> str:
        return f"<{self.dtype} array of shape {self.shape} in {self._place}>"

    @property
    def _place(self) -> str:
        more = f" and {len(self._parts) - 1} more" if len(self._parts) > 1 else ""
        return printable(self._parts[0].path or "memory") + more

    @property
    def _is_remote(self) -> bool:
        return any(type(part) is FilePart and type(part.file) is RemoteFile for part in self._parts)

    @property
    def _table(self) -> _core.Table:
        return self._build()[1]

    def _build(self) -> tuple[int | None, _core.Table, _core.Column]:
        """Where a tensor's data is now, and the core's table and rows for that place."""
        first = self._parts[0]
        address = first.tensor.data_ptr() if isinstance(first, TensorPart) else None
        if self._built is None or self._built[0] != address:
            items = self.shape[1:], self._stored.itemsize, _byte_swaps(self._stored), self._casts
            # Either all parts are chunked, or none is.
            make = _core.chunked_table if isinstance(first, ChunkedPart) else _core.Table
            table = make([part.for_core() for part in self._parts], *items)
            self._built = address, table, _core.Column.rows(table)
        return self._built

    def _table_for(self, context: ReadContext) -> _core.Table:
        """The table for a plan: of a copy, if the context wants one and this array is small."""
        first, is_copied = self._parts[0], self._reserve_copy(context)
        if is_copied and context.copies:
            return self._copy()._table
        if isinstance(first, TensorPart):
            first.report_to(context, is_copied)
        return self._table

    def _chunk_layout(self) -> ChunkLayout | None:
        return layout_of_parts([part for part in self._parts if isinstance(part, ChunkedPart)])

    def _reserve_copy(self, context: ReadContext) -> bool:
        size = math.prod(self.shape) * self._stored.itemsize
        return size > 0 and self._parts[0].is_editable and context.reserve_copy(size)

    def _copy(self) -> "Array":
        first, *others = self._parts
        if isinstance(first, MemoryPart | TensorPart) and not others and not first.is_mapped:
            # Twice as fast as the core, which is for files that may have been cut short.
            return Array([MemoryPart(first.array.copy("K"))], self._stored, self._casts)
        rows = Array(self._parts, self._stored)._read()
        return Array([MemoryPart(rows)], rows.dtype, self._casts)

    def _native_field(self, context: ReadContext) -> NativeField:
        rows, label = _core.Column.rows(self._table_for(context)), f"rows in {self._place}"
        return array_field(rows, self.dtype, self.ndim - 1, label, context.tensors)

    def _read(self) -> AnyArray:
        """A copy of the whole array, however large."""
        if len(self) == 0:
            return np.empty(self.shape, self.dtype)
        return _core.Column.windows(self._table, len(self), 1).sample(0, self.dtype, 0)

    def _gather(self, rows: AnyArray) -> AnyArray:
        if len(rows) == 0:
            return np.empty((0, *self.shape[1:]), self.dtype)
        queue = _core.Queue([(self._build()[2], self.dtype, True, "the rows")], PLAIN_ENGINE)
        delivery = queue.run(rows, 0)
        if delivery is None:
            raise IndexError(f"rows are chosen by integers, not by {rows.dtype}")
        gathered: AnyArray = delivery[0][0]
        return gathered

    def _field(self, name: str) -> Self:
        if name not in (self._stored.names or ()):
            raise ValueError(f"{self!r} has no field {name!r}")
        parts = [part.field(name, self._stored) for part in self._parts]  # type: ignore[union-attr]
        return type(self)(parts, self._stored[name].base)

    def _view(self, of_rows: slice, rest: BasicIndex) -> Self:
        rows = range(len(self))[of_rows]
        ascending = rows if rows.step > 0 else rows[::-1]
        parts, start = [], 0
        for part in self._parts:
            before = (
                len(range(ascending.start, edge, ascending.step))
                for edge in (start, start + part.shape[0])
            )
            own = ascending[slice(*before)]
            if own:
                own = range(own.start - start, own.stop - start, own.step)
                own = own if rows.step > 0 else own[::-1]
                stop = own.stop if own.stop >= 0 else None
                parts.append(part.view((slice(own.start, stop, own.step), *rest)))
            start += part.shape[0]
        parts = parts if rows.step > 0 else parts[::-1]
        parts = parts or [self._parts[0].view((slice(0), *rest))]
        return type(self)(parts, self._stored, casts_of_view(self._casts, self.shape[1:], rest))


def is_integer(item: Index) -> bool:
    return isinstance(item, int | np.integer) and not isinstance(item, bool)


def is_basic(item: Index) -> bool:
    return item is None or item is Ellipsis or isinstance(item, slice) or is_integer(item)


def expand_ellipsis(items: BasicIndex, shape: tuple[int, ...]) -> BasicIndex:
    """The same index with slices in place of `...`. NumPy raises if it is not valid."""
    np.broadcast_to(0, shape)[items]
    if Ellipsis not in items:
        return items or (slice(None),)
    at, named = items.index(Ellipsis), len(items) - 1 - items.count(None)
    return (*items[:at], *[slice(None)] * (len(shape) - named), *items[at + 1 :])


def _byte_swaps(dtype: AnyDtype, start: int = 0) -> list[tuple[int, int]]:
    """The ranges of an item's bytes that must be reversed to get native byte order."""
    if dtype.names is not None and dtype.fields is not None:
        fields = (dtype.fields[name][:2] for name in dtype.names)
        return [swap for field, offset in fields for swap in _byte_swaps(field, start + offset)]
    if dtype.subdtype is not None:
        base = dtype.subdtype[0]
        starts = (
            range(start, start + dtype.itemsize, base.itemsize or 1) if _byte_swaps(base) else ()
        )
        return [swap for at in starts for swap in _byte_swaps(base, at)]
    if dtype.isnative:
        return []
    unit = {"U": 4, "c": dtype.itemsize // 2}.get(dtype.kind, dtype.itemsize)
    return [(at, at + unit) for at in range(start, start + dtype.itemsize, unit)]


def array_in_memory(data: ArrayLike) -> Array:
    """Wraps an array, a memmap or a tensor without a copy, or converts a list."""
    if isinstance(data, np.ma.MaskedArray):
        raise TypeError(
            "a masked array would lose its mask: pass its .filled() and .mask as columns"
        )
    if is_tensor(data):
        tensor, data = data.detach(), to_array(data)
        if data.ndim and data.ctypes.data == tensor.data_ptr():
            return Array([TensorPart(tensor)], data.dtype)
    array = exact_array(data)
    if array.ndim == 0:
        raise TypeError(
            f"a column needs one row for each sample, and a {type(data).__name__} has none"
        )
    return Array([MemoryPart(array)], array.dtype)


def by_path(data: T) -> T | Array:
    """Wraps a memmap so that it pickles as its path. NumPy would pickle its contents."""
    if isinstance(data, np.ndarray) and type(data) in (np.ndarray, np.memmap):
        return data if memmap_behind(data) is None else array_in_memory(data)
    return data
