"""Describes a `datasets.Dataset`: its table, its index map and its format."""

import sys
import weakref
from collections.abc import Hashable
from dataclasses import replace
from typing import NamedTuple

import datasets
import numpy as np

from stoker import _core
from stoker._util.tensors import torch_is_loaded
from stoker._util.types import Sample
from stoker.adapters.datasets.columns import ColumnReader
from stoker.columns.base import Column, NativeField, NativeFields
from stoker.columns.context import ReadContext
from stoker.columns.guards import Rows
from stoker.datasets.structure import DESCRIBERS, NotNativeError

_FORMATS = (None, "numpy", "torch")
# Each dataset's columns by its id, with the settings that they were read under. Reading them visits
# every chunk of the table, which is too slow for each epoch.
_READ: dict[int, "_Reading"] = {}


class _Reading(NamedTuple):
    settings: Hashable
    # Holding them keeps their ids, which are among the settings, from being used again.
    tables: tuple[object, object]
    # The rows, or why they are not native.
    result: "_DatasetRows | str"


class _DatasetRows(Column):
    """The dicts that a dataset gives under its present format."""

    def __init__(self, dataset: datasets.Dataset, by_batch: bool) -> None:
        self._rows = _index_map(dataset)
        shown = dataset._format_columns
        formatted = [
            name
            for name in dataset._info.features
            if dataset._format_type and (shown is None or name in shown)
        ]
        for name, feature in dataset._info.features.items():
            if shown is None or name in shown or dataset._output_all_columns:
                ColumnReader.check_feature(name, feature, name in formatted)
        example = _first_sample(dataset, by_batch)
        if not example:
            raise NotNativeError("the dataset has no columns")
        is_mapped = bool(dataset.cache_files)
        self._columns = {
            name: ColumnReader(
                name,
                self._rows,
                is_formatted=name in formatted,
                has_dtype=bool(dataset._format_kwargs),
                may_fix_length=by_batch,
                is_mapped=is_mapped,
            ).read(dataset._data.table[name], dataset._info.features[name], value)
            for name, value in example.items()
        }

    def _split(self, context: ReadContext) -> tuple[NativeFields, None]:
        fields: NativeFields = {
            name: column._split(context)[0] for name, column in self._columns.items()
        }
        if self._rows is None:
            return fields, None
        whole = [field.column for field in _flat(fields)]
        subsets = dict(zip(whole, _core.Column.subsets(whole, self._rows), strict=True))
        return _with_columns(fields, subsets), None


def _flat(fields: NativeFields) -> list[NativeField]:
    if isinstance(fields, dict):
        return [field for each in fields.values() for field in _flat(each)]
    assert isinstance(fields, NativeField)
    return [fields]


def _with_columns(fields: NativeFields, new: dict[_core.Column, _core.Column]) -> NativeFields:
    if isinstance(fields, dict):
        return {name: _with_columns(each, new) for name, each in fields.items()}
    assert isinstance(fields, NativeField)
    return replace(fields, column=new[fields.column])


def _index_map(dataset: datasets.Dataset) -> Rows | None:
    """The rows of the table that `shuffle`, `select` or `filter` has chosen."""
    if dataset._indices is None:
        return None
    rows: Rows = dataset._indices.column(0).to_numpy().astype(np.int64)
    # `select` keeps negative indices, and the library wraps them around as it reads.
    return rows % len(dataset._data)


def _first_sample(dataset: datasets.Dataset, by_batch: bool) -> dict[str, Sample]:
    """What the library itself makes of a row. It shows each column's type and dtype."""
    try:
        sample: dict[str, Sample] = dataset.__getitems__([0])[0] if by_batch else dataset[0]
    except Exception as error:
        raise NotNativeError(f"the dataset's first row raises {error!r:.200}") from error
    return sample


def _check_format(dataset: datasets.Dataset) -> None:
    if dataset._format_type == "custom":
        raise NotNativeError(
            "the dataset has a transform, which is Python code. With `map` in the place of "
            "`with_transform` it could be native"
        )
    if dataset._format_type not in _FORMATS:
        raise NotNativeError(f"the dataset has the format {dataset._format_type!r}")
    if others := sorted(set(dataset._format_kwargs or ()) - {"dtype"}):
        raise NotNativeError(f"the dataset's format has the argument {others[0]!r}")


def _describe(dataset: datasets.Dataset, context: ReadContext) -> Column:
    if not context.optimize:
        raise NotNativeError("optimize=False, so the dataset's own __getitem__ runs")
    _check_format(dataset)
    if not len(dataset):
        raise NotNativeError("the dataset is empty")
    features = dataset._info.features
    pictures = [vars(each) for each in features.values() if type(each) is datasets.Image]
    for container in (dataset._format_columns, dataset._format_kwargs, features, *pictures):
        context.guards.watch_items(container)
    default_dtype = sys.modules["torch"].get_default_dtype if torch_is_loaded() else type(None)
    context.guards.watch_value(default_dtype)
    settings = (
        id(dataset._data),
        id(dataset._indices),
        repr((dataset.format, list(features), pictures, default_dtype())),
        context.asks_for_batches,
    )
    if (key := id(dataset)) not in _READ or _READ[key].settings != settings:
        try:
            result: _DatasetRows | str = _DatasetRows(dataset, context.asks_for_batches)
        except NotNativeError as error:
            result = str(error)
        if key not in _READ:
            weakref.finalize(dataset, _READ.pop, key, None)
        _READ[key] = _Reading(settings, (dataset._data, dataset._indices), result)
    if isinstance(result := _READ[key].result, str):
        raise NotNativeError(result)
    return result


DESCRIBERS.add(_describe, datasets.Dataset)
