"""Columns that decode Parquet's row groups as they are needed."""

import dataclasses
import functools
from typing import Protocol, Self, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from stoker import _core
from stoker._util.tensors import AnyDtype
from stoker.columns.array import Array, array_in_memory
from stoker.columns.base import NativeField, array_field
from stoker.columns.chunk_parts import ChunkedPart
from stoker.columns.chunk_source import ChunkCache, ChunkReader, ChunkSource, Grid
from stoker.columns.context import ReadContext
from stoker.columns.table_columns import (
    Filler,
    Lists,
    Numbers,
    Strings,
    TableColumn,
)
from stoker.samplers.chunk_layout import ChunkLayout

ArrayT = TypeVar("ArrayT", bound=Array)
BOUNDS = np.dtype(np.int64)


class GroupReader(ChunkReader, Protocol):
    """What the columns need of `parquet_reader.ColumnReader`, which cannot load without pyarrow."""

    @property
    def form(self) -> type[Numbers | Lists | Strings]: ...
    @property
    def dtype(self) -> AnyDtype: ...
    @property
    def edges(self) -> list[int]: ...
    @property
    def room(self) -> int: ...
    @property
    def may_have_nulls(self) -> bool: ...
    def grid(self, edges: list[int]) -> Grid: ...
    def largest_group_bytes(self) -> int: ...
    def filled(self, value: Filler) -> Self: ...
    def as_rows(self, length: int) -> Self: ...


class ParquetNumbers(Numbers):
    def fill_null(self, value: Filler) -> Self:
        return _with_filler(self, value, self)


class ParquetLists(Lists):
    """Reading samples needs neither `offsets` nor `values`, which cost a pass over the column.

    Args:
        bounds: Each list's start and end among the rows of `spaced_values`.
        spaced_values: The values, with a gap after each row group's.
    """

    def __init__(self, bounds: Array, spaced_values: Array) -> None:
        self._bounds, self._spaced_values = bounds, spaced_values

    @functools.cached_property
    def offsets(self) -> Array:  # type: ignore[override]
        """Where each list starts in `values`, and where the last one ends."""
        lengths = np.diff(self._bounds._read()).ravel()
        return array_in_memory(np.concatenate([[0], np.cumsum(lengths)]))

    @property
    def values(self) -> Array:  # type: ignore[override]
        """All lists end to end."""
        source, reader = _source_of(self._bounds)
        part = ChunkedPart.whole(source, reader.grid(self.offsets[reader.edges].tolist()), 1)
        return Array([part], reader.dtype, self._spaced_values._casts)

    def astype(self, dtype: DTypeLike) -> Self:
        return type(self)(self._bounds, self._spaced_values.astype(dtype))

    def normalize(self, mean: ArrayLike, std: ArrayLike) -> "Self | Numbers":  # type: ignore[override]
        values = self._spaced_values
        if max(np.ndim(mean), np.ndim(std)) < values.ndim:
            return type(self)(self._bounds, values.normalize(mean, std))
        # The other row groups' lengths are checked when they are decoded.
        source, reader = _source_of(self._bounds)
        length = self._common_length(np.diff(self._bounds[: reader.edges[1]]._read()).ravel())
        reader = reader.as_rows(length)
        source = ChunkSource(reader, source.cache, source.band_bytes)
        part = ChunkedPart.whole(source, reader.grid(reader.edges))
        return ParquetNumbers([part], reader.dtype, values._casts).normalize(mean, std)

    def fill_null(self, value: Filler) -> Self:
        bounds = _with_filler(self._bounds, value, self._bounds)
        return type(self)(bounds, _with_filler(self._spaced_values, value, bounds))

    def __len__(self) -> int:
        return len(self._bounds)

    @property
    def _stored_values(self) -> Array:
        return self._spaced_values

    def __repr__(self) -> str:
        return f"<{len(self)} lists of {self.dtype} in {self._bounds._place}>"

    def _chunk_layout(self) -> ChunkLayout | None:
        return self._bounds._chunk_layout()

    def _native_field(self, context: ReadContext) -> NativeField:
        values, label = self._spaced_values, f"lists in {self._bounds._place}"
        column = _core.bounded_lists(values._table, self._bounds._table)
        return array_field(column, self.dtype, values.ndim, label, context.tensors)


class ParquetStrings(Strings):
    def fill_null(self, value: Filler) -> Self:
        return type(self)(self._encoded.fill_null(value))


def column_of(reader: GroupReader, cache: ChunkCache) -> TableColumn:
    source, edges = ChunkSource(reader, cache, reader.largest_group_bytes()), reader.edges
    if reader.form is Numbers:
        return ParquetNumbers([ChunkedPart.whole(source, reader.grid(edges))], reader.dtype)
    bounds = ChunkedPart.whole(source, Grid((edges[-1], 2), BOUNDS, (edges, 2)))
    spaced = reader.grid([number * reader.room for number in range(len(edges))])
    values = Array([ChunkedPart.whole(source, spaced, 1)], reader.dtype)
    lists = ParquetLists(Array([bounds], BOUNDS), values)
    return ParquetStrings(lists) if reader.form is Strings else lists


def filled_column(reader: GroupReader, cache: ChunkCache, value: Filler) -> TableColumn:
    return column_of(reader.filled(value), cache)


def _with_filler(array: ArrayT, value: Filler, like: Array) -> ArrayT:
    """The same view of a source that fills nulls: a new one, or else that of `like`."""
    (part,) = array._parts
    if not isinstance(part, ChunkedPart):
        return array
    source, reader = _source_of(like)
    if like is array and reader.may_have_nulls:
        source = ChunkSource(reader.filled(value), source.cache, source.band_bytes)
    return type(array)([dataclasses.replace(part, source=source)], array._stored, array._casts)


def _source_of(array: Array) -> tuple[ChunkSource, GroupReader]:
    (part,) = array._parts
    assert isinstance(part, ChunkedPart)
    return part.source, cast(GroupReader, part.source.reader)
