"""What native datasets are made of."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from stoker import _core
from stoker.columns.guards import Loan


@dataclass(frozen=True)
class Leaf:
    """One field of a dataset's samples, as the core makes it."""

    column: _core.Column
    dtype: np.dtype[Any]
    ndim: int
    # What `explain()` calls it.
    label: str
    # What a sample is to Python code, such as "array", "tensor" or "picture".
    form: str = "array"
    # From the core's array for one sample to what `dataset[i]` would hold.
    present: Callable[[Any], Any] | None = None
    # Python code that runs on the presented sample, and why.
    tail: Callable[[Any], Any] | None = None
    reason: str | None = None
    # At the root of a layout: the tensors that its columns read.
    loans: tuple[Loan, ...] = ()

    def read(self, row: int, seed: int = 0) -> NDArray[Any]:
        return self.column.sample(row, self.dtype, seed)

    def finish(self, sample: Any) -> Any:
        if self.present is not None:
            sample = self.present(sample)
        return sample if self.tail is None else self.tail(sample)


class Column:
    """A sequence of samples that the core can fetch."""

    def __len__(self) -> int:
        raise NotImplementedError

    def astype(self, dtype: DTypeLike) -> Self:
        """The same column, converted to `dtype` while it is copied into each batch."""
        raise NotImplementedError

    def _leaf(self, tensors: bool) -> Leaf:
        """The column as it stands now. With `tensors`, Python code is to get tensors from it."""
        raise NotImplementedError

    def _row(self, index: Any) -> int:
        if not hasattr(index, "__index__"):
            raise TypeError(
                f"{self!r} takes one integer as its index, not a {type(index).__name__}. "
                "stoker.Subset chooses several samples"
            )
        row = operator.index(index)
        if not -len(self) <= row < len(self):
            raise IndexError(f"index {row} is out of range for the {len(self)} samples of {self!r}")
        return row % len(self)


def array_leaf(
    column: _core.Column, dtype: np.dtype[Any], ndim: int, label: str, tensors: bool
) -> Leaf:
    if not (tensors and dtype.kind in "biufc"):
        return Leaf(column, dtype, ndim, label)
    from stoker._util.tensors import to_tensor

    return Leaf(column, dtype, ndim, label, "tensor", to_tensor)


def extend_casts(
    casts: tuple[str, ...], current: np.dtype[Any], dtype: DTypeLike
) -> tuple[str, ...]:
    """The names of a column's stored dtype and of each one that it is converted to."""
    target = np.dtype(dtype)
    if target.newbyteorder("=") == current:
        return casts
    if not all(each.kind in "biuf" and each.itemsize <= 8 for each in (current, target)):
        raise TypeError(
            f"astype converts between real numbers and bool, not from {current} to {target}"
        )
    return (*(casts or (current.name,)), target.name)
