"""Makes columns of a pandas DataFrame's. Only those that pandas keeps in Arrow need pyarrow."""

import functools
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from stoker.columns.array import array_in_memory
from stoker.columns.arrow_storage import ArrowStorage
from stoker.columns.sequences import Ragged
from stoker.columns.table_columns import (
    Filler,
    Floats,
    Lists,
    Numbers,
    Strings,
    TableColumn,
    Unreadable,
    check_names,
)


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
    if (is_null := series.isna().to_numpy()).any():
        fill = functools.partial(_filled_column, name, series)
        return Unreadable.for_null(name, int(is_null.argmax()), len(series), fill)
    if isinstance(series.dtype, pd.DatetimeTZDtype):
        series = series.dt.tz_convert(None)
    values = series.to_numpy(getattr(series.dtype, "numpy_dtype", None))
    try:
        if values.dtype != object:
            return Numbers.of(array_in_memory(values))
        if all(isinstance(item, str) for item in values):
            return Strings(Lists.of(Ragged.from_sequences(map(str.encode, values), np.uint8)))
        if all(isinstance(item, bytes | list | tuple | np.ndarray) for item in values):
            return Lists.of(Ragged.from_sequences(values))
        return Numbers.of(array_in_memory(values.tolist()))
    except (TypeError, ValueError) as error:
        return Unreadable.for_error(name, len(series), error)


def _filled_column(name: Hashable, series: pd.Series, value: Filler) -> TableColumn:
    if isinstance(series.dtype, pd.CategoricalDtype):
        # Any value of the categories' type will do, and not only the categories.
        series = series.astype(object)
    try:
        if series.dtype != object:
            return _column(name, series.fillna(value))
        # `fillna` takes no lists.
        items = [value if null else item for item, null in zip(series, series.isna(), strict=True)]
        filled = _column(name, pd.Series(items, dtype=object))
        # This raises if the value does not go with the others.
        filled[0]
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"column {name!r} cannot hold {value!r:.100}: {error}") from error
    return filled
