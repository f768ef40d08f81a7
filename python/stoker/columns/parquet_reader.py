"""Decodes the row groups of one Parquet column into arrays. It imports pyarrow."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Self

import numpy as np
import pyarrow as pa

from stoker._util.tensors import AnyArray, AnyDtype
from stoker._util.text import printable
from stoker.columns.array import Array
from stoker.columns.arrow import arrow_column, null_rows, plain_chunks, struct_fields
from stoker.columns.arrow_storage import ArrowStorage
from stoker.columns.chunk_source import Grid
from stoker.columns.parquet_columns import BOUNDS
from stoker.columns.parquet_files import RowGroups
from stoker.columns.parts import MemoryPart
from stoker.columns.table_columns import (
    Filler,
    Lists,
    Numbers,
    Strings,
    TableColumn,
    Unreadable,
    null_error,
)


@dataclasses.dataclass(frozen=True)
class ColumnReader:
    """Decodes a column's row groups, as rows or as the bounds and the values of lists."""

    groups: RowGroups
    names: tuple[str, ...]
    kind: pa.DataType
    form: type[Numbers | Lists | Strings]
    # The type of a row, or of one of a list's values.
    dtype: AnyDtype
    item_shape: tuple[int, ...]
    fillers: tuple[Filler, ...] = ()

    @property
    def place(self) -> str:
        return self.groups.place

    @property
    def name(self) -> str:
        return ".".join(self.names)

    @property
    def edges(self) -> list[int]:
        return self.groups.edges

    @property
    def may_have_nulls(self) -> bool:
        return set(self.null_counts) != {0}

    @property
    def room(self) -> int:
        """How far apart the row groups' values are numbered, since no footer gives their count."""
        # Leaves room for a cast to the widest dtype.
        return 2**58 // (len(self.groups.groups) * max(1, math.prod(self.item_shape)))

    def grid(self, edges: list[int]) -> Grid:
        cuts = (max(1, side) for side in self.item_shape)
        return Grid((edges[-1], *self.item_shape), self.dtype, (edges, *cuts))

    def largest_group_bytes(self) -> int:
        rows = int(np.diff(self.groups.edges).max())
        if self.form is Numbers:
            return rows * math.prod(self.item_shape) * self.dtype.itemsize
        sizes = (
            max(chunk.num_values * self.dtype.itemsize, chunk.total_uncompressed_size)
            for chunk in self.groups.column_chunks(self.names)
        )
        return int(max(sizes)) + rows * 2 * BOUNDS.itemsize

    @functools.cached_property
    def null_counts(self) -> list[int | None]:
        """Each row group's, where the footer tells. For lists it counts the empty ones too."""
        statistics = (chunk.statistics for chunk in self.groups.column_chunks(self.names))
        return [None if each is None else each.null_count for each in statistics]

    def first_known_null(self) -> int | None:
        """The first null in the first row group that is said to have one."""
        number = next((number for number, count in enumerate(self.null_counts) if count), None)
        if number is None:
            return None
        rows = null_rows(plain_chunks(read_group(self.groups, self.names, number)))
        return self.groups.edges[number] + int(rows[0]) if len(rows) else None

    def filled(self, value: Filler) -> Self:
        """Raises if the column's type cannot hold the value."""
        in_memory(self.name, pa.nulls(1, self.kind)).fill_null(value)
        return dataclasses.replace(self, fillers=(*self.fillers, value))

    def as_rows(self, length: int) -> Self:
        """The reader of the same lists as rows of one length."""
        return dataclasses.replace(self, form=Numbers, item_shape=(length, *self.item_shape))

    def decode(self, number: int) -> Sequence[AnyArray]:
        data, path = read_group(self.groups, self.names, number), self.groups.groups[number][0].path
        column = in_memory(self.name, data)
        for value in self.fillers:
            # One value may have been given for all the columns of a table.
            with contextlib.suppress(ValueError):
                column = column.fill_null(value)
        if isinstance(column, Unreadable) and len(rows := null_rows(plain_chunks(data))):
            raise null_error(self.name, self.groups.edges[number] + int(rows[0]), "a")
        if self.form is not Numbers and isinstance(column, Unreadable) and has_no_items(data):
            return [self._bounds(np.zeros(len(data) + 1), number), np.empty(0, self.dtype)]
        if self.form is Numbers and isinstance(column, Lists):
            if (column.lengths != self.item_shape[0]).any():
                raise ValueError(
                    f"{printable(path)}: not all lists of column {self.name!r} have the first "
                    f"one's length, {self.item_shape[0]}"
                )
            return [_contents(column.values).reshape(len(data), *self.item_shape)]
        if not isinstance(column, self.form) or values_of(column).shape[1:] != self.item_shape:
            raise ValueError(
                f"{printable(path)}: the lists inside the rows of column {self.name!r} are empty "
                "or differ in length"
            )
        values = _contents(values_of(column))
        if isinstance(column, Numbers):
            return [values]
        lists = column._encoded if isinstance(column, Strings) else column
        return [self._bounds(lists.offsets._read(), number), values]

    def _bounds(self, offsets: AnyArray, number: int) -> AnyArray:
        offsets = offsets.astype(BOUNDS) + number * self.room
        return np.stack([offsets[:-1], offsets[1:]], axis=1)


def read_group(groups: RowGroups, names: Sequence[str], number: int) -> pa.ChunkedArray:
    file, group = groups.groups[number]
    data = file.read(group, names)
    for name in names[1:]:
        data = struct_fields(plain_chunks(data))[name]
    return data


def in_memory(name: str, data: pa.Array | pa.ChunkedArray) -> TableColumn:
    chunks = data if isinstance(data, pa.ChunkedArray) else pa.chunked_array([data])
    return arrow_column(name, chunks, ArrowStorage())


def has_no_items(lists: pa.ChunkedArray) -> bool:
    return not any(len(chunk.flatten()) for chunk in plain_chunks(lists))


def values_of(column: Numbers | Lists | Strings) -> Array:
    lists = column._encoded if isinstance(column, Strings) else column
    return lists.values if isinstance(lists, Lists) else lists


def _contents(array: Array) -> AnyArray:
    first, *others = array._parts
    return first.array if isinstance(first, MemoryPart) and not others else array._read()
