"""Reads Arrow and Parquet files. It imports pyarrow."""

import os
from collections.abc import Hashable, Sequence

import pyarrow as pa

from stoker._util.text import printable
from stoker.columns.array_files import map_file
from stoker.columns.arrow import arrow_column
from stoker.columns.arrow_storage import ArrowStorage
from stoker.columns.table_columns import TableColumn, check_names

Names = Sequence[Hashable] | None


def table_columns(table: pa.Table, names: Names) -> dict[Hashable, TableColumn]:
    """The chosen columns of a table, or all."""
    names, storage = table.column_names if names is None else names, ArrowStorage()
    check_names(names, table.column_names)
    return {name: arrow_column(name, table[name], storage) for name in names}


def file_columns(paths: Sequence[str], names: Names) -> dict[Hashable, TableColumn]:
    """The chosen columns of files that hold a table's rows in turn, or all that the first has."""
    storage, tables = ArrowStorage(), list[pa.Table]()
    for path in paths:
        tables.append(_read_file(path, names, storage))
        names = tables[0].column_names
        for name, first, other in zip(names, tables[0].columns, tables[-1].columns, strict=True):
            if first.type != other.type:
                raise ValueError(
                    f"the files do not match: column {name!r} is {first.type} in "
                    f"{printable(paths[0])}, but {other.type} in {printable(path)}"
                )

    def column(name: str, kind: pa.DataType) -> TableColumn:
        chunks = [chunk for table in tables for chunk in table[name].chunks]
        return arrow_column(name, pa.chunked_array(chunks, kind), storage)

    return {field.name: column(field.name, field.type) for field in tables[0].schema}


def _read_file(path: str, names: Names, storage: ArrowStorage) -> pa.Table:
    # Mapped before pyarrow reads it, so that a change in between is noticed.
    file, place = map_file(path), f"{printable(path)}: "
    with pa.memory_map(os.fsencode(file.mapping.path)) as opened:
        contents = opened.read_buffer()
    start = contents[:6].to_pybytes()
    try:
        if start.startswith(b"PAR1"):
            table = _read_parquet(contents, names, place)
        else:
            open_reader = pa.ipc.open_file if start == b"ARROW1" else pa.ipc.open_stream
            table = open_reader(contents).read_all()
            storage.add_file(contents, file)
        table.validate()
    except (pa.ArrowException, OSError) as error:
        if isinstance(error, MemoryError):
            raise
        raise ValueError(
            f"{place}it is damaged, or is no Arrow or Parquet file ({printable(str(error))})"
        ) from error
    names = table.column_names if names is None else names
    check_names(names, table.column_names, place)
    return table.select(names)


def _read_parquet(contents: pa.Buffer, names: Names, place: str) -> pa.Table:
    """Decodes the chosen columns into memory. Nothing else reads Parquet."""
    from pyarrow import parquet

    file = parquet.ParquetFile(contents)
    check_names(names or (), file.schema_arrow.names, place)
    return file.read(names)
