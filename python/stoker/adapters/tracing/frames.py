"""pandas' DataFrames and Series.

Each selection also runs on the real object, and that result's dtype says what pandas has converted
the columns to. The numbers are read from the frame's own arrays.
"""

import itertools
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stoker._util.tensors import AnyArray
from stoker._util.types import Sample
from stoker.adapters.tracing.arrays import read_block
from stoker.adapters.tracing.expressions import Node, all_positions, cast, joined, rearranged
from stoker.adapters.tracing.library import Value, Viewable, call_library
from stoker.adapters.tracing.numbers import dtype_of, find_dtype, is_array, is_pandas, shape_of
from stoker.adapters.tracing.recorder import Operand, Recorder, TraceEnd
from stoker.adapters.tracing.sources import ArraySource
from stoker.adapters.tracing.symbols import (
    StandIn,
    Symbol,
    concrete,
    example,
    is_traced,
    method,
)
from stoker.adapters.tracing.values import Operation, Rows, pin_index_type, rows_of

_ALL = slice(None)


class _Cell(NamedTuple):
    """Where a column's values lie: in a block of columns by rows."""

    # None for a column of anything but NumPy's real numbers.
    source: ArraySource | None
    position: int


@dataclass(frozen=True)
class _Selection:
    """Some columns of a frame, and some of its rows."""

    # The DataFrame or Series that the user holds.
    whole: Sample
    cells: tuple[_Cell, ...]
    # False once a single column was picked, which then has no axis.
    has_columns: bool
    # None until the index has picked them.
    rows: Rows | None = None
    # The dtypes that all columns have passed through.
    dtypes: tuple[str, ...] = ()

    @property
    def has_rows(self) -> bool:
        return self.rows is None or self.rows.length is not None


def _select_all(recorder: Recorder, frame: Sample) -> _Selection:
    """Finds each column's array. pandas has no public way to tell when one is replaced."""
    manager = frame._mgr
    blocks, axes = manager.blocks, list(manager.axes)
    arrays = [block.values for block in blocks]

    def is_same() -> bool:
        return (
            frame._mgr is manager
            and manager.blocks is blocks
            and all(now is then for now, then in zip(manager.axes, axes, strict=True))
            and all(block.values is array for block, array in zip(blocks, arrays, strict=True))
        )

    recorder.assume.value(is_same)
    recorder.holders[id(frame)] = frame
    cells = {}
    for block, array in zip(blocks, arrays, strict=True):
        dtype = find_dtype(array)
        source = None if dtype is None else ArraySource(array, dtype, (np.atleast_2d,))
        for position, column in enumerate(block.mgr_locs.as_array if frame.ndim == 2 else [0]):
            cells[int(column)] = _Cell(source, position)
    return _Selection(frame, tuple(cells[at] for at in range(len(cells))), frame.ndim == 2)


class Frame(Viewable):
    """A DataFrame, a Series, or an array that pandas has made of one."""

    def __init__(
        self, recorder: Recorder, real: Sample, selection: _Selection | None = None
    ) -> None:
        super().__init__(recorder, real)
        self._selected = selection
        self.is_traced = selection is not None and selection.rows is not None

    @property
    def _selection(self) -> _Selection:
        if self._selected is None:
            self._selected = _select_all(self.recorder, self.real)
        return self._selected

    def describe(self) -> str:
        return f"a {type(self.real).__name__} of shape {self.real.shape}"

    def example(self) -> Sample:
        self._numeric_cells()
        return self.real

    def length(self) -> int:
        # Selecting also sets the guard.
        self.recorder.measures_data |= self._selection.rows is not None
        return len(self.real)

    def iterate(self) -> Iterator[Operand]:
        selection = self._selection
        if is_pandas(type(self.real)) and self.real.ndim == 2:
            return _Labels(self.recorder, self.real.columns).iterate()
        if selection.has_rows:
            self.refuse("goes through")
        return iter([self._select("iloc", at) for at in range(self.length())])

    def contains(self, item: Operand) -> bool:
        if is_array(self.real) or not self._selection.has_columns:
            self.refuse("searches")
        return concrete(item) in self.real

    def attribute(self, name: str) -> Operand:
        real, recorder, selection = self.real, self.recorder, self._selection
        if name in ("ndim", "shape"):
            recorder.measures_data |= self.is_traced
            return recorder.wrap(getattr(real, name))
        if name in ("astype", "copy", "to_numpy", "tolist"):
            function, own = getattr(type(real), name), StandIn(self)
            return method(
                recorder,
                lambda *given, **keywords: self._convert(name, function, own, *given, **keywords),
            )
        if is_array(real):
            return super().attribute(name)
        if name == "values":
            return self._result(real.values, selection)
        if name in ("iloc", "iat", "loc", "at"):
            return StandIn(_Indexer(recorder, lambda key: self._select(name, key)))
        if name == "drop":
            return method(recorder, self._drop)
        if name == "columns" and real.ndim == 2:
            return StandIn(_Labels(recorder, real.columns))
        if name == "index" and not self.is_traced:
            return StandIn(_Labels(recorder, real.index))
        if selection.has_columns and not hasattr(type(real), name) and name not in vars(real):
            return self.item(name)
        return super().attribute(name)

    def _convert(
        self, name: str, function: Callable[..., Sample], *given: Operand, **keywords: Operand
    ) -> Operand:
        if "na_value" in keywords or "errors" in keywords or len(given) > 2:
            self.refuse(f"passes options to .{name} of")
        if name == "astype" and self.is_traced and not is_array(self.real):
            # The result keeps its labels.
            rest, options = concrete(given[1:]), concrete(keywords)
            return self.apply(lambda rows: function(rows, *rest, **options))
        return call_library(self.recorder, name, function, given, keywords)

    def apply(self, operation: Operation) -> Operand:
        """Only for conversions."""
        result = operation(self.real)
        if shape_of(result) != self.real.shape:
            self.refuse("changes the shape of")
        return self._result(result, self._selection)

    def item(self, key: Operand) -> Operand:
        return self._select("iloc" if is_array(self.real) else "", key)

    def _select(self, indexer: str, key: Operand) -> Operand:
        """`self[key]`, or the same through an indexer such as `iloc`."""
        real, selection = self.real, self._selection
        is_plain = not indexer or is_array(real)
        keys = list(key) if type(key) is tuple and indexer else [key]
        if selection.has_rows and not indexer and real.ndim == 2 and type(key) is not slice:
            keys = [_ALL, key]
        row_key = keys.pop(0) if selection.has_rows else _ALL
        if len(keys) > selection.has_columns or is_traced(keys):
            self.refuse("picks columns by the index from")
        if is_traced(row_key) and selection.rows is None:
            selection = replace(selection, rows=self._rows(indexer, row_key))
        elif type(row_key) is not slice or concrete(row_key) != _ALL:
            self.refuse("picks fixed rows from")
        result = (real if is_plain else getattr(real, indexer))[example(key)]
        if keys:
            numbers = self._column_numbers()
            is_positional = indexer in ("iloc", "iat")
            if not (indexer or selection.has_rows):
                chosen = numbers[concrete(keys[0])]
            else:
                chosen = (numbers.iloc if is_positional else numbers.loc)[concrete(keys[0])]
                if not indexer and find_dtype(concrete(keys[0])) == "bool":
                    self.refuse("picks fixed rows from")
            selection = _with_columns(selection, np.asarray(chosen))
        return self._result(result, selection)

    def _rows(self, indexer: str, key: Operand) -> Rows:
        rows, labels = rows_of(key), self._selection.whole.index
        # pandas takes no tensor for an integer.
        pin_index_type([key], np.int64, np.int32)
        if indexer in ("iloc", "iat") or (not indexer and rows.length is not None):
            return rows
        is_counting = labels.dtype.kind == "i" and labels.equals(type(labels)(range(len(labels))))
        if rows.length is not None or not is_counting:
            raise TraceEnd("it picks rows by labels that are not 0, 1, 2 and so on. Use .iloc")
        return rows._replace(wraps=False)

    def _column_numbers(self) -> Sample:
        """A Series that has each column's position under its label."""
        real = self.real
        labels = None if is_array(real) else real.axes[-1]
        return sys.modules["pandas"].Series(np.arange(real.shape[-1]), index=labels)

    def _drop(self, *arguments: Operand, **keywords: Operand) -> Operand:
        options = concrete(keywords)
        is_by_column = "columns" in options or options.get("axis") in (1, "columns")
        if options.keys() - {"labels", "columns", "axis"} or len(arguments) > 1:
            self.refuse("passes options to .drop of")
        if not self._selection.has_columns or is_by_column != self._selection.has_rows:
            self.refuse("drops rows of")
        result = self.real.drop(*concrete(arguments), **options)
        chosen = self._column_numbers().loc[result.axes[-1]]
        return self._result(result, _with_columns(self._selection, np.asarray(chosen)))

    def _result(self, result: Sample, selection: _Selection) -> Operand:
        """The operand for what pandas has made of a selection."""
        rows = selection.rows
        spanned = (
            len(selection.whole) if rows is None else len(range(0, rows.length or 0, rows.step))
        )
        shape = (spanned,) * selection.has_rows + (len(selection.cells),) * selection.has_columns
        is_labelled = is_pandas(type(result))
        if (result.shape if is_labelled else shape_of(result)) != shape:
            self.refuse("picks in an unknown way from")
        dtype = _common_dtype(result, self.real) if is_labelled else find_dtype(result)
        if dtype is not None:
            selection = replace(selection, dtypes=(*selection.dtypes, dtype))
        elif not is_labelled and not (type(result) is np.ndarray and result.dtype == object):
            raise TraceEnd(f"it takes a {type(result).__name__} from a frame, and not numbers")
        frame = Frame(self.recorder, result, selection)
        if is_labelled or rows is None or dtype is None:
            if not (is_labelled or type(result) is np.ndarray):
                self.refuse("converts the whole of")
            return StandIn(frame)
        value = Value(self.recorder, result, frame.node(dtype, False))
        value.is_stored = True
        return StandIn(value)

    def _numeric_cells(self) -> list[tuple[ArraySource, int]]:
        cells = self._selection.cells
        if any(cell.source is None for cell in cells):
            raise TraceEnd("it reads a column that is not of NumPy's real numbers")
        return cells  # type: ignore[return-value]

    def node(self, dtype: str, is_checked: bool) -> Node:
        rows, recorder, parts = self._selection.rows, self.recorder, []
        assert rows is not None
        steps = np.arange(0, rows.length or 1, rows.step, dtype=np.int32)
        for source, cells in itertools.groupby(self._numeric_cells(), lambda cell: cell[0]):
            shape = np.atleast_2d(source.root).shape
            columns = np.array([position for _, position in cells], np.int32)
            picked = columns[:, None] * (rows.length or 1) + steps
            node = rearranged(read_block(recorder, source, shape, {1: rows}), picked)
            for step in (*self._selection.dtypes, dtype):
                node = cast(node, step, True, recorder.checks)
            parts.append(node)
        return rearranged(joined(parts), all_positions((len(self._selection.cells), len(steps))).T)


def _with_columns(selection: _Selection, chosen: AnyArray) -> _Selection:
    cells = tuple(selection.cells[position] for position in chosen.ravel().tolist())
    return replace(selection, cells=cells, has_columns=chosen.ndim > 0)


def _common_dtype(labelled: Sample, origin: Sample) -> str | None:
    """The dtype that all numbers of a Series or a DataFrame have. None if they keep their own."""
    dtypes = set(labelled.dtypes) if labelled.ndim == 2 else {labelled.dtype}
    if len(dtypes) == 1 and isinstance(dtype := dtypes.pop(), np.dtype):
        return None if dtype.kind == "O" else dtype_of(np.empty(0, dtype))
    is_selection = labelled.ndim == origin.ndim == 2 and labelled.dtypes.equals(
        origin.dtypes[labelled.columns]
    )
    if not is_selection:
        raise TraceEnd("it handles a dtype of pandas' own, or converts columns one by one")
    return None


class _Indexer(Symbol):
    """`frame.iloc` and the like. `real` does the indexing."""

    def describe(self) -> str:
        return "a frame"

    def item(self, key: Operand) -> Operand:
        return self.real(key)


class _Labels(Symbol):
    """The labels of a frame's columns or rows."""

    def describe(self) -> str:
        return "the labels of a frame"

    def concrete(self) -> Sample:
        return self.real

    def length(self) -> int:
        return len(self.real)

    def item(self, key: Operand) -> Operand:
        if is_traced(key):
            self.refuse("looks the index up in")
        found = self.real[concrete(key)]
        is_many = isinstance(found, type(self.real))
        return StandIn(_Labels(self.recorder, found)) if is_many else self.recorder.wrap(found)
