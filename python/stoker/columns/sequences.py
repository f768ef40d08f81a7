"""Columns whose samples are runs of an array's rows."""

import copy
import os
from collections.abc import Iterable
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from stoker import _core
from stoker._util.checks import size_at_least, vector_of_lengths
from stoker._util.exact import exact_array, exact_cast
from stoker._util.tensors import AnyArray, AnyDtype
from stoker.columns.array import Array
from stoker.columns.array_files import (
    ArraySource,
    PathLike,
    absolute_path,
    as_array_column,
    save_array,
)
from stoker.columns.base import Column, NativeField, array_field
from stoker.columns.context import ReadContext

# Offsets are checked in pieces, since they too may be larger than memory.
_OFFSETS_CHECKED_AT_ONCE = 1 << 20


class _Runs(Column):
    """The base of columns whose samples are slices of `values`."""

    values: Array

    @property
    def dtype(self) -> AnyDtype:
        """The dtype of the samples."""
        return self.values.dtype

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

    Args:
        array: An array, a path or the result of `open_array`.
        length: How many rows a window has.
        stride: How many rows apart the windows start. By default `length`, so that none overlap.

    Raises:
        ValueError: `length` or `stride` is not a positive integer, or the array is shorter than one
            window.

    Example:
        >>> [window.tolist() for window in stoker.Windows(np.arange(6), 3, stride=2)]
        [[0, 1, 2], [2, 3, 4]]
    """

    def __init__(self, array: ArraySource, length: int, stride: int | None = None) -> None:
        self.values = as_array_column(array)
        self.length = size_at_least(1, "length", length)
        self.stride = self.length if stride is None else size_at_least(1, "stride", stride)
        if len(self.values) < self.length:
            raise ValueError(f"{self.values!r} is shorter than one window of {self.length}")

    def __len__(self) -> int:
        return (len(self.values) - self.length) // self.stride + 1

    def _native_field(self, context: ReadContext) -> NativeField:
        column = _core.Column.windows(self.values._table_for(context), self.length, self.stride)
        return array_field(
            column,
            self.dtype,
            self.values.ndim,
            f"windows in {self.values._place}",
            context.tensors,
        )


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
        offsets = as_array_column(offsets)
        if offsets.ndim != 1 or offsets.dtype.kind not in "iu" or len(offsets) == 0:
            raise ValueError(
                "offsets must be a vector of one more integer than there are samples, not "
                f"{offsets!r}"
            )
        if offsets._is_remote:
            # A batch's requests are made from its offsets, so those must be at hand.
            offsets = offsets._copy()
        self.offsets: Array = offsets.astype(np.int64)
        self._check_offsets()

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

    def _check_offsets(self) -> None:
        place = f"the offsets in {self.offsets._place}"
        if self.offsets[0] != 0 or self.offsets[-1] != len(self.values):
            raise ValueError(
                f"{place} must run from 0 to the number of values, {len(self.values)}, but run "
                f"from {self.offsets[0]} to {self.offsets[-1]}"
            )
        for start in range(0, len(self), _OFFSETS_CHECKED_AT_ONCE):
            piece = np.asarray(self.offsets[start : start + _OFFSETS_CHECKED_AT_ONCE + 1])
            if len(falls := np.flatnonzero(piece[1:] < piece[:-1])):
                raise ValueError(
                    f"{place} must not decrease, but do after position {start + falls[0]}"
                )


def _concatenate(arrays: list[AnyArray]) -> AnyArray:
    """Joins arrays in a dtype that holds all their values, and that is of a kind they have."""
    dtypes = {array.dtype for array in arrays}
    common, kinds = np.result_type(*dtypes), {dtype.kind for dtype in dtypes}
    if common.kind not in kinds or (len(kinds) > 1 and not kinds <= set("biufc")):
        names = " and ".join(sorted(map(str, dtypes)))
        raise TypeError(f"the sequences mix {names}, which no dtype holds both of: pass dtype=")
    return np.concatenate([exact_cast(array, common) for array in arrays])
