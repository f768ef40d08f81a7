"""Reads Arrow and Parquet files. It imports pyarrow."""

import contextlib
import os
from collections.abc import Hashable, Iterator, Sequence

import pyarrow as pa

from stoker._util.text import printable
from stoker.columns.arrow import arrow_column
from stoker.columns.arrow_storage import ArrowStorage
from stoker.columns.chunk_source import ChunkCache
from stoker.columns.parquet_files import PARQUET_MAGIC, ParquetFile, RowGroups
from stoker.columns.parquet_schema import parquet_column
from stoker.columns.parts import map_file
from stoker.columns.table_columns import TableColumn, check_names

Names = Sequence[Hashable] | None


def table_columns(table: pa.Table, names: Names) -> dict[Hashable, TableColumn]:
    """The chosen columns of a table, or all."""
    names, storage = table.column_names if names is None else names, ArrowStorage()
    check_names(names, table.column_names)
    return {name: arrow_column(name, table[name], storage) for name in names}


def file_columns(
    paths: Sequence[str], names: Names, cache: ChunkCache
) -> dict[Hashable, TableColumn]:
    """The chosen columns of files that hold a table's rows in turn, or all that the first has."""
    if all(map(_is_parquet, paths)):
        return _parquet_columns(paths, names, cache)
    storage, tables = ArrowStorage(), list[pa.Table]()
    for path in paths:
        tables.append(_read_file(path, names, storage))
        names = tables[0].column_names
        _check_types(names, (paths[0], tables[0].schema), (path, tables[-1].schema))

    def column(name: str, kind: pa.DataType) -> TableColumn:
        chunks = [chunk for table in tables for chunk in table[name].chunks]
        return arrow_column(name, pa.chunked_array(chunks, kind), storage)

    return {field.name: column(field.name, field.type) for field in tables[0].schema}


def _parquet_columns(
    paths: Sequence[str], names: Names, cache: ChunkCache
) -> dict[Hashable, TableColumn]:
    files = []
    for path in paths:
        mapped = map_file(path)
        with _blaming(path):
            files.append(ParquetFile(mapped))
        names = files[0].schema.names if names is None else names
        check_names(names, files[-1].schema.names, f"{printable(path)}: ")
        _check_types(names, (paths[0], files[0].schema), (path, files[-1].schema))
    groups, fields = RowGroups(files), map(files[0].schema.field, names or ())
    return {each.name: parquet_column(groups, (each.name,), each.type, cache) for each in fields}


def _is_parquet(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb", buffering=0) as file:
        return file.read(len(PARQUET_MAGIC)) == PARQUET_MAGIC


def _check_types(names: Sequence[Hashable], *files: tuple[str, pa.Schema]) -> None:
    (first_path, first), (path, other) = files
    for name in names:
        if (expected := first.field(name).type) != (found := other.field(name).type):
            raise ValueError(
                f"the files do not match: column {name!r} is {expected} in "
                f"{printable(first_path)}, but {found} in {printable(path)}"
            )


@contextlib.contextmanager
def _blaming(path: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        if isinstance(error, MemoryError):
            raise
        raise ValueError(
            printable(f"{path}: it is damaged, or is no Arrow or Parquet file ({error})")
        ) from error


def _read_file(path: str, names: Names, storage: ArrowStorage) -> pa.Table:
    # Mapped before pyarrow reads it, so that a change in between is noticed.
    file, place = map_file(path), f"{printable(path)}: "
    with pa.memory_map(os.fsencode(file.mapping.path)) as opened:
        contents = opened.read_buffer()
    start = contents[:6].to_pybytes()
    with _blaming(path):
        if start.startswith(PARQUET_MAGIC):
            table = _read_parquet(contents, names, place)
        else:
            open_reader = pa.ipc.open_file if start == b"ARROW1" else pa.ipc.open_stream
            table = open_reader(contents).read_all()
            storage.add_file(contents, file)
        table.validate()
    names = table.column_names if names is None else names
    check_names(names, table.column_names, place)
    return table.select(names)


def _read_parquet(contents: pa.Buffer, names: Names, place: str) -> pa.Table:
    """Decodes the chosen columns into memory, where they can stand beside those of Arrow files."""
    from pyarrow import parquet

    file = parquet.ParquetFile(contents)
    check_names(names or (), file.schema_arrow.names, place)
    return file.read(names)
