"""Columns whose samples are runs of an array's rows."""

import copy
import os
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from stoker import _core
from stoker._util.checks import size_at_least, vector_of_lengths
from stoker._util.exact import exact_array, exact_cast
from stoker._util.tensors import AnyArray
from stoker.columns.array import Array
from stoker.columns.array_files import PathLike, absolute_path, as_array_column, save_array
from stoker.columns.base import Column, NativeField, array_field
from stoker.columns.context import ReadContext

# Offsets are checked in pieces, since they too may be larger than memory.
_OFFSETS_CHECKED_AT_ONCE = 1 << 20


class _Runs(Column):
    values: Array

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of the samples."""
        return self.values.dtype

    def astype(self, dtype: DTypeLike) -> Self:
        converted = copy.copy(self)
        converted.values = self.values.astype(dtype)
        return converted

    def __getitem__(self, index: int) -> NDArray[Any]:
        return self._native_field(ReadContext()).read(self._row(index))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self)} samples over {self.values!r}>"


class Windows(_Runs):
    """Every run of `length` rows that starts at a multiple of `stride`, by default of `length`.

    `array` is an array, a path or the result of `open_array`. Rows left over at the end are unused.
    """

    def __init__(self, array: Any, length: int, stride: int | None = None) -> None:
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
    """Sequences of different lengths: sample `i` is `values[offsets[i]:offsets[i + 1]]`.

    Each argument is an array, a path or the result of `open_array`.
    """

    def __init__(self, values: Any, offsets: Any) -> None:
        self.values = as_array_column(values)
        offsets = as_array_column(offsets)
        if offsets.ndim != 1 or offsets.dtype.kind not in "iu" or len(offsets) == 0:
            raise ValueError(
                "offsets must be a vector of one more integer than there are samples, not "
                f"{offsets!r}"
            )
        self.offsets: Array = offsets.astype(np.int64)
        self._check_offsets()

    @classmethod
    def from_lengths(cls, values: Any, lengths: Any) -> Self:
        """Sequences that lie one after the other in `values`."""
        values, lengths = (
            as_array_column(values),
            vector_of_lengths(as_array_column(lengths)._read()),
        )
        if lengths.sum() != len(values):
            raise ValueError(f"the lengths sum to {lengths.sum()}, but the values are {values!r}")
        return cls(values, np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)]))

    @classmethod
    def from_sequences(cls, sequences: Iterable[Any], dtype: DTypeLike | None = None) -> Self:
        """A copy of lists, arrays or `bytes`, in memory."""
        lengths, values = [], []
        fallback = np.empty(0, np.int64 if dtype is None else dtype)
        for each in sequences:
            is_bytes = isinstance(each, bytes)
            array = exact_array(np.frombuffer(each, np.uint8) if is_bytes else each, dtype)
            if array.ndim == 0:
                raise TypeError("each sequence must be a list, an array or bytes")
            lengths.append(len(array))
            # Empty sequences have no say in the dtype unless all are empty, and lists have none.
            if len(array):
                values.append(array)
            elif is_bytes or hasattr(each, "dtype"):
                fallback = array
        return cls.from_lengths(_concatenate(values or [fallback]), lengths)

    @property
    def lengths(self) -> NDArray[np.int64]:
        """Each sample's length."""
        return np.diff(self.offsets._read())

    def save(self, values_path: PathLike, offsets_path: PathLike) -> None:
        """Write two plain `.npy` files, which `Ragged(values_path, offsets_path)` opens."""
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
