"""Columns whose samples are runs of an array's rows."""

import copy
import os
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from stoker import _core
from stoker._util.checks import size_at_least, vector_of_lengths
from stoker._util.exact import exact_array, exact_cast
from stoker._util.tensors import AnyArray, AnyDtype
from stoker._util.types import Index, Sample
from stoker.columns.array import Array, expand_ellipsis, is_basic, is_integer
from stoker.columns.array_files import (
    ArraySource,
    PathLike,
    absolute_path,
    as_array_column,
    save_array,
)
from stoker.columns.base import Column, NativeField, array_field
from stoker.columns.context import ReadContext
from stoker.columns.parts import BasicIndex
from stoker.samplers.chunk_layout import ChunkLayout, places_in

# Offsets are checked in pieces, since they too may be larger than memory.
_OFFSETS_CHECKED_AT_ONCE = 1 << 20


class _Runs(Column):
    """The base of columns whose samples are slices of `values`."""

    values: Array

    @property
    def dtype(self) -> AnyDtype:
        """The dtype of the samples."""
        return self._stored_values.dtype

    @property
    def _stored_values(self) -> Array:
        """An array with the type and the place of `values`, which costs nothing to get."""
        return self.values

    def astype(self, dtype: DTypeLike) -> Self:
        converted = copy.copy(self)
        converted.values = self.values.astype(dtype)
        return converted

    def normalize(self, mean: ArrayLike, std: ArrayLike) -> Self:
        converted = copy.copy(self)
        converted.values = self.values.normalize(mean, std)
        return converted

    def __getitem__(self, index: int) -> AnyArray:
        return self._native_field(ReadContext()).read(self._row(index))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self)} samples over {self.values!r}>"


class Windows(_Runs):
    """A column of fixed-length slices of an array, such as a token file or a time series.

    Sample `i` is `array[i * stride : i * stride + length]`. Rows left over at the end are unused.
    The column can be sliced like an array of all windows: `windows[:, :96]` is the column of their
    first 96 rows, and `windows[:, -1, 0]` that of one value from each. Slicing reads nothing.

    Args:
        array: An array, a path or the result of `open_array`.
        length: How many rows a window has.
        stride: How many rows apart the windows start. By default `length`, so that none overlap.
        groups: For several series end to end, their offsets: integers that rise from 0 to
            `len(array)`. Each series then has windows of its own, or none if it is too short.

    Raises:
        ValueError: `length` or `stride` is not a positive integer, `groups` are not such offsets,
            or not even one window fits.

    Example:
        >>> [window.tolist() for window in stoker.Windows(np.arange(6), 3, stride=2)]
        [[0, 1, 2], [2, 3, 4]]
        >>> windows = stoker.Windows(np.arange(7), 3, stride=1, groups=[0, 3, 7])
        >>> [window.tolist() for window in windows[:, 1:]]
        [[1, 2], [4, 5], [5, 6]]
    """

    # These defaults also serve the pickles of earlier releases.
    _groups: NDArray[np.int64] | None = None
    # What slicing has left of the windows, and of each one's rows. None stands for all.
    _chosen: range | None = None
    _steps: range | int | None = None
    # The grid over the groups, after the length and stride that it was made for.
    _built: tuple[int, int, _core.WindowGrid] | None = None

    def __init__(
        self,
        array: ArraySource,
        length: int,
        stride: int | None = None,
        groups: ArraySource | None = None,
    ) -> None:
        self.values = as_array_column(array)
        self.length = size_at_least(1, "length", length)
        self.stride = self.length if stride is None else size_at_least(1, "stride", stride)
        if len(self.values) < self.length:
            raise ValueError(f"{self.values!r} is shorter than one window of {self.length}")
        if groups is not None:
            self._groups = _checked_offsets(groups, len(self.values), "groups")._read()
            if not len(self):
                raise ValueError(
                    f"each series is shorter than one window of {self.length}: the longest has "
                    f"{np.diff(self._groups).max()} rows"
                )

    def __len__(self) -> int:
        return len(self._grid() if self._chosen is None else self._chosen)

    def __getitem__(self, index: Index) -> Sample:
        if not isinstance(index, tuple | slice):
            return self._native_field(ReadContext()).read(self._row(index))[()]
        items = index if isinstance(index, tuple) else (index,)
        if items and is_integer(items[0]):
            return self[items[0]][items[1:]]
        return self._sliced(items)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_built"}

    def _grid(self) -> _core.WindowGrid:
        settings = self.length, self.stride
        if self._groups is None:
            return _core.WindowGrid([0, len(self.values)], *settings)
        if self._built is None or self._built[:2] != settings:
            self._built = *settings, _core.WindowGrid(self._groups, *settings)
        return self._built[2]

    def _chunk_layout(self) -> ChunkLayout | None:
        if (layout := self.values._chunk_layout()) is None:
            return None
        series = np.array([0, len(self.values)]) if self._groups is None else self._groups
        counts = ((np.diff(series) - self.length) // self.stride + 1).clip(0)
        own = np.searchsorted(series[:-1], layout.edges, "right") - 1
        within = np.minimum(-((series[own] - layout.edges) // self.stride), counts[own])
        chosen, firsts = self._ranges()[0], (np.cumsum(counts) - counts)[own] + within
        return layout.of_runs(places_in(chosen, firsts), len(self), self.length)

    def _ranges(self) -> tuple[range, range | int]:
        """Which windows are samples, and which of a window's rows, or which one row, they have."""
        chosen = range(len(self)) if self._chosen is None else self._chosen
        return chosen, range(self.length) if self._steps is None else self._steps

    def _sliced(self, items: BasicIndex) -> Self:
        chosen, steps = self._ranges()
        own_axes = (1, len(steps)) if isinstance(steps, range) else (1,)
        if all(map(is_basic, items)):
            items = expand_ellipsis(items, own_axes + self.values.shape[1:])
        own, rest = items[: len(own_axes)], items[len(own_axes) :]
        if not all(map(is_basic, items)) or None in own or not isinstance(own[0], slice):
            raise TypeError(
                f"{self!r} is indexed by integers and slices, as in windows[:, :96], and not by "
                f"{items!r}. stoker.Subset chooses several samples"
            )
        sliced = copy.copy(self)
        sliced._built, sliced._chosen = self._built, chosen[own[0]]
        sliced._steps = steps[own[1]] if isinstance(steps, range) and own[1:] else steps
        sliced.values = self.values[(slice(None), *rest)] if rest else self.values
        return sliced

    def _native_field(self, context: ReadContext) -> NativeField:
        chosen, steps = self._ranges()
        is_sequence = isinstance(steps, range)
        column = self._grid().column(
            self.values._table_for(context), _progression(chosen), _progression(steps), is_sequence
        )
        ndim, label = self.values.ndim - 1 + is_sequence, f"windows in {self.values._place}"
        return array_field(column, self.dtype, ndim, label, context.tensors)


def _progression(numbers: range | int) -> tuple[int, int, int]:
    """The first number, the step and the count. Those that a short range never uses may be huge."""
    if not isinstance(numbers, range):
        return numbers, 1, 1
    return numbers.start if numbers else 0, numbers.step if len(numbers) > 1 else 1, len(numbers)


class Ragged(_Runs):
    """A column of sequences of different lengths.

    Sample `i` is `values[offsets[i]:offsets[i + 1]]`.

    Args:
        values: All sequences end to end: an array, a path or the result of `open_array`.
        offsets: Integers that rise from 0 to `len(values)`, in any of those forms.

    Raises:
        ValueError: The offsets are not such integers.

    Example:
        >>> stoker.Ragged([7, 8, 9], [0, 1, 3])[1]
        array([8, 9])
    """

    def __init__(self, values: ArraySource, offsets: ArraySource) -> None:
        self.values = as_array_column(values)
        self.offsets = _checked_offsets(offsets, len(self.values), "offsets")

    @classmethod
    def from_lengths(cls, values: ArraySource, lengths: ArraySource) -> Self:
        """Make a column from sequences that lie end to end, and their lengths.

        Args:
            values: An array, a path or the result of `open_array`. It is not copied.
            lengths: Each sequence's number of rows, in any of those forms.

        Raises:
            ValueError: A length is negative or no integer, or their sum is not `len(values)`.
        """
        values, lengths = (
            as_array_column(values),
            vector_of_lengths(as_array_column(lengths)._read()),
        )
        if lengths.sum() != len(values):
            raise ValueError(f"the lengths sum to {lengths.sum()}, but the values are {values!r}")
        return cls(values, np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)]))

    @classmethod
    def from_sequences(cls, sequences: Iterable[ArrayLike], dtype: DTypeLike | None = None) -> Self:
        """Copy sequences into one array in memory.

        Args:
            sequences: Lists, arrays, tensors or `bytes`. They may differ in their first axis only.
            dtype: The dtype to store. By default the one that holds all sequences.

        Raises:
            TypeError: An item is no sequence, or the sequences mix types that share no dtype.
            ValueError: The dtype cannot hold one of the values. Only floats may be rounded.

        Example:
            >>> stoker.Ragged.from_sequences([[1, 2], [], [3]], "uint16").lengths
            array([2, 0, 1])
        """
        lengths, values = [], []
        fallback = np.empty(0, np.int64 if dtype is None else dtype)
        for each in sequences:
            given = np.frombuffer(each, np.uint8) if isinstance(each, bytes) else each
            array = exact_array(given, dtype)
            if array.ndim == 0:
                raise TypeError("each sequence must be a list, an array or bytes")
            lengths.append(len(array))
            # Empty sequences have no say in the dtype unless all are empty, and lists have none.
            if len(array):
                values.append(array)
            elif hasattr(given, "dtype"):
                fallback = array
        return cls.from_lengths(_concatenate(values or [fallback]), lengths)

    @property
    def lengths(self) -> NDArray[np.int64]:
        """Each sample's length."""
        return np.diff(self.offsets._read())

    def save(self, values_path: PathLike, offsets_path: PathLike) -> None:
        """Write two plain `.npy` files, which `Ragged(values_path, offsets_path)` opens.

        Each file is replaced only once it is complete, so it may be one that this column reads.

        Args:
            values_path: Where to write the values. No extension is added.
            offsets_path: Where to write the offsets.

        Raises:
            ValueError: Both paths name the same file.
            OSError: A file cannot be written.
        """
        values, offsets = (
            os.path.realpath(absolute_path(path)) for path in (values_path, offsets_path)
        )
        if values == offsets:
            raise ValueError("the values and the offsets need a file each")
        save_array(self.values, values)
        save_array(self.offsets, offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def _chunk_layout(self) -> ChunkLayout | None:
        if (layout := self.values._chunk_layout()) is None or not len(self):
            return None
        offsets = self.offsets._read()
        firsts = np.searchsorted(offsets, layout.edges)
        return layout.of_runs(firsts, len(self), int(np.diff(offsets).max()))

    def _native_field(self, context: ReadContext) -> NativeField:
        column = _core.Column.ragged(
            self.values._table_for(context), self.offsets._table_for(context)
        )
        return array_field(
            column,
            self.dtype,
            self.values.ndim,
            f"sequences in {self.values._place}",
            context.tensors,
        )


def _checked_offsets(source: ArraySource, rows: int, name: str) -> Array:
    """The offsets as int64, if they rise from 0 to `rows`."""
    offsets = as_array_column(source)
    if offsets.ndim != 1 or offsets.dtype.kind not in "iu" or len(offsets) == 0:
        raise ValueError(
            f"{name} must be a vector of one more integer than there are sequences, not {offsets!r}"
        )
    if offsets._is_remote:
        # A batch's requests are made from its offsets, so those must be at hand.
        offsets = offsets._copy()
    offsets, place = offsets.astype(np.int64), f"the offsets in {offsets._place}"
    if offsets[0] != 0 or offsets[-1] != rows:
        raise ValueError(
            f"{place} must run from 0 to the number of values, {rows}, but run from {offsets[0]} "
            f"to {offsets[-1]}"
        )
    for start in range(0, len(offsets) - 1, _OFFSETS_CHECKED_AT_ONCE):
        piece = np.asarray(offsets[start : start + _OFFSETS_CHECKED_AT_ONCE + 1])
        if len(falls := np.flatnonzero(piece[1:] < piece[:-1])):
            raise ValueError(f"{place} must not decrease, but do after position {start + falls[0]}")
    return offsets


def _concatenate(arrays: list[AnyArray]) -> AnyArray:
    """Joins arrays in a dtype that holds all their values, and that is of a kind they have."""
    dtypes = {array.dtype for array in arrays}
    common, kinds = np.result_type(*dtypes), {dtype.kind for dtype in dtypes}
    if common.kind not in kinds or (len(kinds) > 1 and not kinds <= set("biufc")):
        names = " and ".join(sorted(map(str, dtypes)))
        raise TypeError(f"the sequences mix {names}, which no dtype holds both of: pass dtype=")
    return np.concatenate([exact_cast(array, common) for array in arrays])
