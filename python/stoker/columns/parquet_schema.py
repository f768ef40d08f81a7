"""Tells from the footers what kind of column a Parquet column gives. It imports pyarrow."""

import contextlib
import functools
import itertools
from collections.abc import Hashable

import pyarrow as pa

from stoker.columns.arrow import plain_chunks, stored_column
from stoker.columns.arrow_storage import ArrowStorage
from stoker.columns.chunk_source import ChunkCache
from stoker.columns.parquet_columns import column_of, filled_column
from stoker.columns.parquet_files import RowGroups, struct_fields_of
from stoker.columns.parquet_reader import (
    ColumnReader,
    has_no_items,
    in_memory,
    read_group,
    values_of,
)
from stoker.columns.table_columns import (
    Lists,
    Numbers,
    Strings,
    Struct,
    TableColumn,
    Unreadable,
)


def parquet_column(
    groups: RowGroups, names: tuple[str, ...], kind: pa.DataType, cache: ChunkCache
) -> TableColumn:
    """The column that `names` lead to: a table's, and then a field of each struct."""
    name, rows = ".".join(names), groups.edges[-1]
    if fields := struct_fields_of(kind):
        inner: dict[Hashable, TableColumn] = {
            field.name: parquet_column(groups, (*names, field.name), field.type, cache)
            for field in fields
        }
        return Struct(inner, rows)
    if not rows or pa.types.is_null(kind):
        return in_memory(name, pa.nulls(rows, kind))
    example = in_memory(name, pa.nulls(0, kind))
    if isinstance(example, Unreadable) and _is_list(kind) and _is_list(kind.value_type):
        # Only the data tells the length of the lists inside lists.
        found = (read_group(groups, names, number) for number in range(len(groups.groups)))
        if (data := next(itertools.filterfalse(has_no_items, found), None)) is not None:
            with contextlib.suppress(TypeError):
                example = stored_column(plain_chunks(data.drop_null()), ArrowStorage())
    if not isinstance(example, Numbers | Lists | Strings):
        cause = f"a batch cannot hold these values of the type {kind}"
        return Unreadable.for_error(name, rows, TypeError(cause))
    values = values_of(example)
    reader = ColumnReader(groups, names, kind, type(example), values.dtype, values.shape[1:])
    if (row := reader.first_known_null()) is not None:
        return Unreadable.for_null(name, row, rows, functools.partial(filled_column, reader, cache))
    return column_of(reader, cache)


def _is_list(kind: pa.DataType) -> bool:
    return bool(kind.num_fields and hasattr(kind, "value_type"))
