"""Opens tables: Arrow and Parquet files, and the tables of pyarrow and pandas."""

import io
import os
import sys
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import NoReturn, Protocol, TypeAlias, TypeGuard

from stoker._util.exact import exact_array
from stoker.columns.array_files import PathLike, absolute_path
from stoker.columns.chunk_source import cache_of_size
from stoker.columns.table_columns import Filler, TableColumn, check_names, fill_columns


class Frame(Protocol):
    """A table of pandas or pyarrow, or of another library that exports Arrow data."""

    @property
    def columns(self) -> Iterable[object]: ...

    def __getitem__(self, rows: slice, /) -> "Frame": ...


TableSource: TypeAlias = PathLike | Iterable[PathLike] | Frame


class Table(Mapping[Hashable, TableColumn]):
    """Columns of one length, by name. `open_table` returns this."""

    def __init__(self, columns: Mapping[Hashable, TableColumn]) -> None:
        self._columns = columns

    def fill_null(self, value: Filler) -> "Table":
        """The table with a value in the place of its nulls.

        Args:
            value: One value for all the columns that can hold it, or a dict by column name.

        Raises:
            KeyError: The dict names no column.
            ValueError: A column cannot hold the value that the dict has for it.
        """
        return Table(fill_columns(self._columns, value))

    def __getitem__(self, name: Hashable) -> TableColumn:
        if name not in self._columns:
            check_names([name], list(self))
        return self._columns[name]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def __array__(self, *arguments: object, **options: object) -> NoReturn:
        # NumPy would make an array of the columns' names.
        raise TypeError(
            f"a table is not one column: choose among {list(self)!r:.200} with table[name], or "
            "pass it alone, as in ArrayDataset(table)"
        )

    def __repr__(self) -> str:
        return f"Table({self._columns!r})"


def open_table(
    source: TableSource,
    columns: Iterable[Hashable] | None = None,
    *,
    cache: int | str | None = None,
) -> Table:
    """Open a table as a mapping of columns, for `ArrayDataset`, `Ragged` and `Images`.

    Each column keeps its dtype. Numbers and lists of a fixed size give an array like that of
    `open_array`, and other lists and bytes give a `Ragged`. A column that has a null raises
    `ValueError` when it is used, unless `.fill_null(value)` is called on it or on the table.

    Args:
        source: An Arrow file in either form, which is mapped; a Parquet file, whose row groups
            are decoded as they are needed; a list of files that hold the rows in turn; a pyarrow
            Table; or a DataFrame.
        columns: The names of the columns to keep, in order. By default all.
        cache: Room for this table's decoded row groups, in bytes or as a size such as "8GB". By
            default all arrays and tables of a process share 1 GiB.

    Raises:
        ImportError: pyarrow is needed and not installed. A DataFrame of pandas does not need it.
        OSError: A file is missing, or is no regular file.
        ValueError: A file is damaged, the files differ in a column's type, or a name is repeated.
        KeyError: There is no such column.
        TypeError: `source` is none of the above.

    Example:
        >>> import pyarrow as pa
        >>> table = stoker.open_table(pa.table({"age": [31, None], "name": ["Ada", "Bo"]}))
        >>> next(iter(stoker.DataLoader(stoker.ArrayDataset(table.fill_null(-1)), batch_size=2)))
        {'age': array([31, -1]), 'name': ['Ada', 'Bo']}
    """
    names = None if columns is None else _listed(columns)
    chunk_cache = cache_of_size(cache)
    if _is_pandas_frame(source):
        from stoker.columns.frames import frame_columns

        return Table(frame_columns(source, names))
    try:
        import pyarrow
    except ImportError as error:
        raise ImportError(
            "open_table needs pyarrow for this source: pip install pyarrow", name="pyarrow"
        ) from error
    from stoker.columns.arrow_files import file_columns, table_columns

    if _is_frame(source):
        return Table(table_columns(pyarrow.table(source), names))
    return Table(file_columns(_paths(source), names, chunk_cache))


def as_columns(source: object) -> object:
    """`open_table(source)` for a table that no one array can hold. Anything else stays as it is."""
    if not _is_frame(source):
        return source
    try:
        # The first row shows a mix of types without converting them all.
        exact_array(source[:1])  # type: ignore[arg-type]
        return exact_array(source)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return open_table(source)


def _is_pandas_frame(source: object) -> TypeGuard[Frame]:
    return isinstance(source, getattr(sys.modules.get("pandas"), "DataFrame", ()))


def _is_frame(source: object) -> TypeGuard[Frame]:
    kind = type(source)
    exports_arrow = hasattr(kind, "__arrow_c_stream__") and hasattr(kind, "columns")
    return exports_arrow or _is_pandas_frame(source)


def _listed(one_or_several: object) -> list[Hashable]:
    is_one = isinstance(one_or_several, str | bytes | Mapping | io.IOBase)
    if is_one or not isinstance(one_or_several, Iterable):
        return [one_or_several]
    return list(one_or_several)


def _paths(source: object) -> list[str]:
    if type(source).__module__.startswith("datasets."):
        raise TypeError(
            f"open_table takes no {type(source).__name__}: the loader takes a datasets.Dataset as "
            "it is, and its .to_pandas() gives a table"
        )
    paths = []
    for path in _listed(source):
        if not isinstance(path, str | bytes | os.PathLike):
            raise TypeError(
                "open_table takes the paths of Arrow or Parquet files, a pyarrow Table or a "
                f"DataFrame, not {source!r:.100}"
            )
        paths.append(absolute_path(path))
    if not paths:
        raise ValueError("open_table needs at least one path")
    return paths
