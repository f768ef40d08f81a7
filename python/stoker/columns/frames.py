"""Makes columns of a pandas DataFrame's. Only those that pandas keeps in Arrow need pyarrow."""

import functools
from collections.abc import Hashable, Iterable, Sequence

import numpy as np
import pandas as pd

from stoker._util.types import Sample
from stoker.columns.array import array_in_memory
from stoker.columns.arrow_storage import ArrowStorage
from stoker.columns.sequences import Ragged
from stoker.columns.table_columns import (
    Filler,
    Floats,
    Lists,
    Numbers,
    Strings,
    Struct,
    TableColumn,
    Unreadable,
    check_names,
    exact_filler,
)

_SEQUENCES = (list, tuple, np.ndarray)


def frame_columns(
    frame: pd.DataFrame, names: Sequence[Hashable] | None
) -> dict[Hashable, TableColumn]:
    """The chosen columns, or all. Rows are taken by position, whatever the index is."""
    names = list(frame.columns) if names is None else names
    check_names(names, list(frame.columns))
    return {name: _column(name, frame[name]) for name in names}


def _column(name: Hashable, series: pd.Series) -> TableColumn:
    if isinstance(series.array, pd.arrays.ArrowExtensionArray):
        from stoker.columns.arrow import arrow_column

        return arrow_column(name, series.array.__arrow_array__(), ArrowStorage())
    if isinstance(series.dtype, np.dtype) and series.dtype.kind == "f":
        return Floats.of(array_in_memory(series.to_numpy()))
    is_null = series.isna().to_numpy()
    if series.dtype == object and _all_are(dict, series[~is_null]) and not is_null.all():
        return _struct(name, series)
    try:
        if not is_null.any():
            return _without_nulls(series)
    except (TypeError, ValueError) as error:
        # Looking into every list is slow, so it waits until one has been refused.
        if not (is_null := np.array([_holds_none(item) for item in series])).any():
            return Unreadable.for_error(name, len(series), error)
    fill = functools.partial(_filled_column, name, series)
    return Unreadable.for_null(name, int(is_null.argmax()), len(series), fill)


def _without_nulls(series: pd.Series) -> Numbers | Lists | Strings:
    if isinstance(series.dtype, pd.DatetimeTZDtype):
        series = series.dt.tz_convert(None)
    values = series.to_numpy(getattr(series.dtype, "numpy_dtype", None))
    if values.dtype != object:
        return Numbers.of(array_in_memory(values))
    if _all_are(str, values):
        return Strings(Lists.of(Ragged.from_sequences(map(str.encode, values), np.uint8)))
    if _all_are(bytes, values) or _all_are(_SEQUENCES, values):
        return Lists.of(Ragged.from_sequences(map(_unnested, values)))
    return Numbers.of(array_in_memory(values.tolist()))


def _unnested(row: Sample) -> Sample:
    """pandas reads a list of lists from Parquet as an array of arrays, which NumPy cannot join."""
    is_nested = isinstance(row, np.ndarray) and row.dtype == object and row.ndim > 0
    return list(map(_unnested, row)) if is_nested else row


def _struct(name: Hashable, series: pd.Series) -> TableColumn:
    """A field is null where a row lacks it, or is null itself."""
    rows = [row if isinstance(row, dict) else {} for row in series]
    keys = dict.fromkeys(key for row in rows for key in row)
    if not keys:
        return Unreadable.for_error(name, len(rows), TypeError("its dicts are empty"))
    fields = {key: _column(f"{name}.{key}", _objects(row.get(key) for row in rows)) for key in keys}
    return Struct(fields, len(rows))


def _filled_column(name: Hashable, series: pd.Series, value: Filler) -> TableColumn:
    try:
        if value is None:
            raise TypeError("that is a null too")
        if series.dtype != object or not any(map(_holds_none, series)):
            return _filled_rows(series, value)
        if not np.isscalar(value):
            raise TypeError("its lists have nulls in them, so fill those first with a single value")
        filled = _objects(_filled_items(row, value) for row in series)
        return _column(name, filled) if filled.isna().any() else _without_nulls(filled)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"column {name!r} cannot hold {value!r:.100}: {error}") from error


def _filled_rows(series: pd.Series, value: Filler) -> TableColumn:
    """The rows that are not null decide the dtype, which pandas' `fillna` would widen."""
    is_null = series.isna().to_numpy()
    if series.dtype.kind in "mM":
        if isinstance(value, int | float):
            raise TypeError("it holds times")
        return _without_nulls(series.fillna(value))
    others = _without_nulls(series[~is_null])
    if isinstance(others, Numbers) and others.dtype.kind in "biuf":
        values = np.full(len(series), exact_filler(value, others.dtype, ndim=0))
        values[~is_null] = others._read()
        return Numbers.of(array_in_memory(values))
    if isinstance(others, Lists) and len(others.values) and not isinstance(value, bytes):
        value = exact_filler(value, others.dtype)
    rows = zip(series, is_null, strict=True)
    return _without_nulls(_objects(value if null else row for row, null in rows))


def _holds_none(row: object) -> bool:
    """Whether a list has None in it, at any depth."""
    return isinstance(row, list | tuple) and any(item is None or _holds_none(item) for item in row)


def _filled_items(row: object, value: Filler) -> object:
    if not isinstance(row, list | tuple):
        return row
    return [value if item is None else _filled_items(item, value) for item in row]


def _objects(rows: Iterable[object]) -> pd.Series:
    return pd.Series(list(rows), dtype=object)


def _all_are(kind: type | tuple[type, ...], rows: Iterable[object]) -> bool:
    return all(isinstance(row, kind) for row in rows)
