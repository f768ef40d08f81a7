"""The column whose samples are the blocks of a grid over arrays."""

import bisect
import copy
import itertools
import math
import os
from collections.abc import Iterable, Sequence
from typing import Self, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from stoker import _core
from stoker._util.checks import size_at_least
from stoker._util.tensors import AnyArray, AnyDtype
from stoker.columns.array import Array
from stoker.columns.array_files import ArraySource, as_array_column
from stoker.columns.base import Column, NativeField, array_field
from stoker.columns.context import ReadContext
from stoker.columns.conversion import add_normalization
from stoker.columns.parts import BitsPart
from stoker.samplers.chunk_layout import ChunkLayout


class Patches(Column):
    """A column of the blocks of a grid over the leading axes of an array, such as a scan.

    Further axes, such as channels, stay whole. The grid starts at the array's first item, its last
    axis runs fastest, and what is left over at the end of an axis is unused. Of a mapped file, only
    the pages that a patch touches are read.

    Args:
        array: An array, a path or the result of `open_array`. A list of those gives the patches of
            each in turn. They may differ in the axes that are cut.
        size: A patch's length along each leading axis. One number stands for all axes.
        stride: How far apart the patches start, along each of those axes or along all. By default
            `size`, so that none overlap.

    Raises:
        ValueError: A size or stride is not a positive integer, an array is smaller than one patch
            or is remote, or the arrays differ in dtype or in the further axes.

    Example:
        >>> patches = stoker.Patches(np.arange(16).reshape(4, 4), (2, 2))
        >>> patches[1].tolist(), patches.origin(1)
        ([[2, 3], [6, 7]], (0, 2))
    """

    def __init__(
        self,
        array: ArraySource | Sequence[ArraySource],
        size: int | Sequence[int],
        stride: int | Sequence[int] | None = None,
    ) -> None:
        sources = _listed_arrays(array)
        self._is_list = sources is not None
        self._arrays = list(map(_addressable, [array] if sources is None else sources))  # type: ignore[arg-type]
        first, stride = self._arrays[0], size if stride is None else stride
        axes = next((len(each) for each in (size, stride) if np.ndim(each)), first.ndim)  # type: ignore[arg-type]
        self._size = _for_each_axis("size", size, axes)
        self._stride = _for_each_axis("stride", stride, axes)
        for each in self._arrays:
            if each.ndim < axes or min(self._grid(each)) < 1:
                raise ValueError(f"{each!r} does not hold one patch of size {self._size}")
            if (each.dtype, each.shape[axes:]) != (first.dtype, first.shape[axes:]):
                raise ValueError(
                    f"the arrays must agree in dtype, and in all axes after the first {axes}, "
                    f"unlike {first!r} and {each!r}"
                )
        counts = (math.prod(self._grid(each)) for each in self._arrays)
        # The number of each array's first patch, and then that of all.
        self._starts = list(itertools.accumulate(counts, initial=0))

    @property
    def dtype(self) -> AnyDtype:
        """The dtype of the patches."""
        return self._arrays[0].dtype

    def origin(self, index: SupportsIndex) -> tuple[int, ...]:
        """Return where a patch starts along each axis that is cut.

        If the patches are those of a list, the array's place in the list comes first.

        Args:
            index: The patch's number.
        """
        number, patch = self._find(index)
        cell = np.unravel_index(patch, self._grid(self._arrays[number]))
        corner = tuple(int(at) * stride for at, stride in zip(cell, self._stride, strict=True))
        return (number, *corner) if self._is_list else corner

    def astype(self, dtype: DTypeLike) -> Self:
        return self._over(array.astype(dtype) for array in self._arrays)

    def normalize(self, mean: ArrayLike, std: ArrayLike) -> Self:
        # The constants are broadcast against a whole patch, and not against the arrays' rows.
        shape = (*self._size, *self._arrays[0].shape[len(self._size) :])

        def normalized(array: Array) -> Array:
            casts = add_normalization(array._casts, array.dtype, mean, std, shape)
            return Array(array._parts, array._stored, casts)

        return self._over(map(normalized, self._arrays))

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: SupportsIndex) -> AnyArray:
        number, patch = self._find(index)
        return self._column(self._arrays[number], ReadContext()).sample(patch, self.dtype, 0)

    def __repr__(self) -> str:
        over = f"{self._arrays[0]!r}{self._and_others}"
        return f"<{len(self)} patches of size {self._size} over {over}>"

    @property
    def _and_others(self) -> str:
        return f" and {len(self._arrays) - 1} more" if len(self._arrays) > 1 else ""

    def _over(self, arrays: Iterable[Array]) -> Self:
        converted = copy.copy(self)
        converted._arrays = list(arrays)
        return converted

    def _grid(self, array: Array) -> list[int]:
        """How many patches lie along each axis."""
        axes = zip(array.shape, self._size, self._stride, strict=False)
        return [(whole - size) // stride + 1 for whole, size, stride in axes]

    def _find(self, index: SupportsIndex) -> tuple[int, int]:
        """The number of a patch's array, and the patch's number in it."""
        row = self._row(index)
        number = bisect.bisect_right(self._starts, row) - 1
        return number, row - self._starts[number]

    def _chunk_layout(self) -> ChunkLayout | None:
        edges, share = [], 0.0
        for array, start in zip(self._arrays, self._starts, strict=False):
            if (layout := array._chunk_layout()) is None:
                return None
            layers, *across = self._grid(array)
            own = layout.of_runs(-(-layout.edges // self._stride[0]), layers, self._size[0])
            edges.append(start + own.edges * math.prod(across))
            share = max(share, own.cache_share)
        return ChunkLayout(np.unique(np.concatenate(edges)), share)

    def _column(self, array: Array, context: ReadContext) -> _core.Column:
        return _core.Column.patches(array._table_for(context), self._size, self._stride)

    def _native_field(self, context: ReadContext) -> NativeField:
        columns, first = [self._column(array, context) for array in self._arrays], self._arrays[0]
        column = _core.Column.concat(columns) if len(columns) > 1 else columns[0]
        label = f"patches in {first._place}{self._and_others}"
        return array_field(column, self.dtype, first.ndim, label, context.tensors)


def _listed_arrays(given: object) -> Sequence[ArraySource] | None:
    """The items of a list of arrays or paths. Nested lists of numbers are one array."""
    if not isinstance(given, list | tuple):
        return None
    if not given:
        raise ValueError("Patches needs at least one array")
    is_array = (isinstance(item, str | os.PathLike) or getattr(item, "ndim", 0) for item in given)
    return given if any(is_array) else None


def _addressable(source: ArraySource) -> Array:
    """The array, with Arrow's booleans of one bit each unpacked."""
    array = as_array_column(source)
    if array._is_remote:
        raise ValueError(f"Patches needs a local array, unlike {array!r}. Download it first")
    return array._copy() if any(isinstance(part, BitsPart) for part in array._parts) else array


def _for_each_axis(name: str, value: int | Sequence[int], axes: int) -> tuple[int, ...]:
    values = list(value) if np.ndim(value) else [value] * axes  # type: ignore[arg-type]
    if len(values) != axes or not values:
        raise ValueError(
            f"size and stride need a number for each axis that is cut, at least one, unlike "
            f"{name}={value!r}"
        )
    return tuple(size_at_least(1, name, each) for each in values)
