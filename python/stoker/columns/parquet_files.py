"""The row groups of Parquet files, which are decoded one column at a time. It imports pyarrow."""

import functools
import itertools
import os
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any

import pyarrow as pa

from stoker.columns.chunk_gate import import_library
from stoker.columns.chunk_source import check_unchanged, undecodable
from stoker.columns.parts import MappedFile

PARQUET_MAGIC = b"PAR1"


class ParquetFile:
    """Holds the footer, and no descriptor."""

    def __init__(self, file: MappedFile) -> None:
        self._file = file
        self.path = file.given_path
        with self._open() as stream:
            opened = _parquet().ParquetFile(stream)
        self.metadata, self.schema = opened.metadata, opened.schema_arrow

    def __reduce__(self) -> tuple[Any, ...]:
        return ParquetFile, (self._file,)

    def leaves(self, names: Sequence[str]) -> range:
        """The numbers of the stored columns behind a column, or behind a field of its structs."""
        name, *inner = names
        first, kind = self._first_leaves[name], self.schema.field(name).type
        for name in inner:
            fields = struct_fields_of(kind)
            before = itertools.takewhile(lambda field, name=name: field.name != name, fields)  # type: ignore[misc]
            first += sum(_count_leaves(field.type) for field in before)
            kind = next(field.type for field in fields if field.name == name)
        return range(first, first + _count_leaves(kind))

    def read(self, group: int, names: Sequence[str]) -> pa.ChunkedArray:
        """A row group of the column, whose structs hold just the named field."""
        with self._open() as stream:
            try:
                reader = _parquet().ParquetFile(stream, metadata=self.metadata).reader
                leaves = list(self.leaves(names))
                return reader.read_row_group(group, leaves, use_threads=False).column(0)
            except MemoryError:
                raise
            except (pa.ArrowException, OSError) as error:
                what = f"row group {group} of column {names[0]!r}"
                raise undecodable(self.path, what, error) from error

    @functools.cached_property
    def _first_leaves(self) -> dict[str, int]:
        counts = map(_count_leaves, self.schema.types)
        return dict(zip(self.schema.names, itertools.accumulate(counts, initial=0), strict=False))

    def _open(self) -> pa.NativeFile:
        # Reading a mapping would end the process if the file were cut short.
        check_unchanged(self._file.mapping)
        return pa.OSFile(os.fsencode(self._file.mapping.path))


class RowGroups:
    """The row groups that have rows, of files that hold a table in turn."""

    def __init__(self, files: Sequence[ParquetFile]) -> None:
        self.groups = [
            (file, number)
            for file in files
            for number in range(file.metadata.num_row_groups)
            if file.metadata.row_group(number).num_rows
        ]
        rows = (file.metadata.row_group(number).num_rows for file, number in self.groups)
        self.edges: list[int] = list(itertools.accumulate(rows, initial=0))
        self.place = files[0].path + (f" and {len(files) - 1} more" if len(files) > 1 else "")

    def column_chunks(self, names: Sequence[str]) -> Iterator[Any]:
        """What the footers say about a column that is stored as one, for each row group."""
        for file, number in self.groups:
            yield file.metadata.row_group(number).column(file.leaves(names)[0])


def struct_fields_of(kind: pa.DataType) -> list[pa.Field]:
    """The fields of a struct, and none for other types."""
    kind = getattr(kind, "storage_type", kind)
    return list(kind) if pa.types.is_struct(kind) else []


def _count_leaves(kind: pa.DataType) -> int:
    kind = getattr(kind, "storage_type", kind)
    return sum(_count_leaves(kind.field(n).type) for n in range(kind.num_fields)) or 1


def _parquet() -> ModuleType:
    return import_library("pyarrow.parquet", "a Parquet file")
