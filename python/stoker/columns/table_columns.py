"""The columns of a table: numbers, lists, strings and structs. Nothing here needs pyarrow."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import NoReturn, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from stoker import _core
from stoker._util.exact import exact_array
from stoker._util.tensors import AnyArray, AnyDtype
from stoker._util.types import Sample
from stoker.columns.array import Array, array_in_memory
from stoker.columns.base import Column, NativeField, NativeFields, array_field
from stoker.columns.context import ReadContext
from stoker.columns.parts import BitsPart, FilePart, MemoryPart, Part
from stoker.columns.sequences import Ragged
from stoker.samplers.chunk_layout import ChunkLayout, joint_layout

TableColumn: TypeAlias = "Numbers | Lists | Strings | Struct | Unreadable"
# What takes the place of nulls: a number, text or a list, or those by the name of a column.
Filler: TypeAlias = "ArrayLike | Mapping[Hashable, Filler]"


class _WithoutNulls:
    def fill_null(self, value: Filler) -> Self:
        """The column itself, since it has no nulls for `value` to replace."""
        return self


class Numbers(_WithoutNulls, Array):
    """A table's column of numbers, booleans or times, or of fixed-size lists of them."""

    @classmethod
    def of(cls, array: Array) -> Self:
        return cls(array._parts, array._stored)


class Floats(Numbers):
    """A DataFrame's column of NumPy's floats, in which pandas writes NaN for a missing value."""

    def fill_null(self, value: Filler) -> Self:
        """The column with `value` in the place of each NaN. It is a copy if there is one."""
        values = self._read()
        if not (is_missing := values != values).any():
            return self
        try:
            values[is_missing] = exact_filler(value, self.dtype, ndim=0)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{self!r} cannot hold {value!r:.100}: {error}") from error
        return self.of(array_in_memory(values))


class Lists(_WithoutNulls, Ragged):
    """A table's column of lists or of bytes. It is a `Ragged` whose offsets may lie in chunks.

    Args:
        values: The items of all chunks, end to end.
        chunk_offsets: Has a shard for each chunk, with one more offset than that has lists.
        shifts: For each chunk, what turns its offsets into rows of `values`.
    """

    def __init__(self, values: Array, chunk_offsets: Array, shifts: Sequence[int]) -> None:
        self.values = values
        self._chunk_offsets = chunk_offsets
        self._shifts = shifts

    @classmethod
    def of(cls, ragged: Ragged) -> Self:
        return cls(ragged.values, ragged.offsets, [0])

    @functools.cached_property
    def offsets(self) -> Array:  # type: ignore[override]
        """Where each list starts in `values`, and where the last one ends. This reads them all."""
        counts = [part.shape[0] for part in self._chunk_offsets._parts]
        shifted = self._chunk_offsets._read() + np.repeat(np.array(self._shifts, np.int64), counts)
        # A chunk ends where the next begins.
        return array_in_memory(np.delete(shifted, np.cumsum(counts)[:-1]))

    def normalize(self, mean: ArrayLike, std: ArrayLike) -> "Self | Numbers":  # type: ignore[override]
        """As for any column. Lists of one length may also have a mean and a std for each place."""
        if max(np.ndim(mean), np.ndim(std)) < self.values.ndim:
            return super().normalize(mean, std)
        length = self._common_length(self.lengths)
        parts = [_in_rows_of(length, part) for part in self.values._parts]  # type: ignore[arg-type]
        return Numbers(parts, self.values._stored, self.values._casts).normalize(mean, std)

    def _common_length(self, lengths: AnyArray) -> int:
        if not len(lengths) or lengths.min() != lengths.max() or not lengths[0]:
            raise ValueError(
                f"normalize takes a value for each place only if all lists have one length, unlike "
                f"{self!r}"
            )
        return int(lengths[0])

    def __len__(self) -> int:
        return len(self._chunk_offsets) - len(self._shifts)

    def _native_field(self, context: ReadContext) -> NativeField:
        values, label = self.values, f"lists in {self.values._place}"
        column = _core.Column.lists(
            values._table_for(context), self._chunk_offsets._table, self._shifts
        )
        return array_field(column, self.dtype, values.ndim, label, context.tensors)


def _in_rows_of(length: int, part: Part) -> Part:
    """A view of a chunk's items, in which each `length` of them are one row."""
    shape = (part.shape[0] // length, length, *part.shape[1:])
    if isinstance(part, FilePart):
        strides = (part.strides[0] * length, *part.strides)
        return dataclasses.replace(part, shape=shape, strides=strides)
    if isinstance(part, BitsPart):
        return dataclasses.replace(part, shape=shape)
    return MemoryPart(part.array.reshape(shape))


class Strings(_WithoutNulls, Column):
    """A table's column of text, held as UTF-8. A batch of it is a list of `str`."""

    def __init__(self, encoded: Lists) -> None:
        self._encoded = encoded

    def __len__(self) -> int:
        return len(self._encoded)

    def __getitem__(self, index: int) -> Sample:
        return self._native_field(ReadContext()).read(self._row(index))

    def __iter__(self) -> Iterator[Sample]:
        return map(self._native_field(ReadContext()).read, range(len(self)))

    def __repr__(self) -> str:
        return f"<{len(self)} strings in {self._encoded._stored_values._place}>"

    def astype(self, dtype: DTypeLike) -> NoReturn:
        raise TypeError(f"astype converts between real numbers and bool, and not {self!r}")

    def _chunk_layout(self) -> ChunkLayout | None:
        return self._encoded._chunk_layout()

    def _native_field(self, context: ReadContext) -> NativeField:
        # The core makes a `str` of each sample whose dtype is `object`.
        column = self._encoded._native_field(context).column
        label = f"strings in {self._encoded._stored_values._place}"
        return NativeField(column, np.dtype(object), 0, label, "text")


class Struct(Column):
    """A table's column of structs. Its samples are dicts, and `struct[name]` is a column too."""

    def __init__(self, fields: Mapping[Hashable, TableColumn], rows: int) -> None:
        self.fields = fields
        self._rows = rows

    def fill_null(self, value: Filler) -> "Struct":
        """The column with `value` in the place of nulls, as a table's `fill_null` does it."""
        return Struct(fill_columns(self.fields, value), self._rows)

    def __len__(self) -> int:
        return self._rows

    def __getitem__(self, index: int | str) -> Sample:
        if isinstance(index, str):
            check_names([index], list(self.fields))
            return self.fields[index]
        return {name: field[self._row(index)] for name, field in self.fields.items()}

    def __repr__(self) -> str:
        return f"<{len(self)} structs of {list(self.fields)}>"

    def astype(self, dtype: DTypeLike) -> NoReturn:
        raise TypeError(f"astype converts a single field, such as column[name], and not {self!r}")

    def _chunk_layout(self) -> ChunkLayout | None:
        return joint_layout(self.fields.values())

    def _split(self, context: ReadContext) -> tuple[NativeFields, None]:
        return {name: field._split(context)[0] for name, field in self.fields.items()}, None


class Unreadable:
    """Stands for a column that has nulls, or a type that batches cannot hold. Using it raises.

    It is no `Column`, so that whatever takes columns tries to convert it and gets the error.
    """

    def __init__(
        self, rows: int, error: Exception, fill: Callable[[Filler], TableColumn] | None = None
    ) -> None:
        self._rows, self._error, self._fill = rows, error, fill

    @classmethod
    def for_null(
        cls, name: Hashable, row: int, rows: int, fill: Callable[[Filler], TableColumn]
    ) -> Self:
        return cls(rows, null_error(name, row), fill)

    @classmethod
    def for_error(cls, name: Hashable, rows: int, error: Exception) -> Self:
        return cls(rows, TypeError(f"column {name!r} cannot be read: {error}"))

    def fill_null(self, value: Filler) -> TableColumn:
        """The column with `value` in the place of each null.

        Raises:
            TypeError, ValueError: The column's type cannot hold `value`.
        """
        return self if self._fill is None else self._fill(value)

    def __len__(self) -> int:
        return self._rows

    def __repr__(self) -> str:
        return f"<{self._error}>"

    def _refuse(self, *arguments: object, **options: object) -> NoReturn:
        raise type(self._error)(*self._error.args)

    __array__ = __getitem__ = __iter__ = astype = normalize = _split = _refuse
    dtype = shape = lengths = property(_refuse)


def exact_filler(value: Filler, dtype: AnyDtype, ndim: int | None = None) -> AnyArray:
    """What fills a column of numbers, in its dtype. Only a float may be rounded on the way.

    Raises:
        TypeError, ValueError: The dtype cannot hold the value, or that has not `ndim` axes.
    """
    given = np.asarray(value)
    if given.dtype.kind not in "biuf" or ndim not in (None, given.ndim):
        raise TypeError("it holds lists of numbers" if ndim else "it holds numbers")
    return exact_array(given, dtype)


def null_error(name: Hashable, row: int, which: str = "the first") -> ValueError:
    return ValueError(
        f"column {name!r} has missing values: {which} null is in row {row}. Replace them "
        "with .fill_null(value), where a missing list takes a list, or drop their rows"
    )


def fill_columns(
    columns: Mapping[Hashable, TableColumn], value: Filler
) -> dict[Hashable, TableColumn]:
    """Fills the columns that a mapping names, or each one that can hold a single value."""
    filled = dict(columns)
    if isinstance(value, Mapping):
        check_names(list(value), list(columns))
        return filled | {name: columns[name].fill_null(each) for name, each in value.items()}
    for name, column in columns.items():
        with contextlib.suppress(TypeError, ValueError):
            filled[name] = column.fill_null(value)
    return filled


def check_names(wanted: Sequence[Hashable], known: Sequence[Hashable], place: str = "") -> None:
    """Raises unless each wanted name is that of exactly one column."""
    for name in wanted:
        if name not in known:
            raise KeyError(f"{place}there is no column {name!r}, only {known!r:.500}")
        if wanted.count(name) > 1 and known.count(name) == 1:
            raise ValueError(f"the column {name!r} is asked for more than once")
        if known.count(name) > 1:
            raise ValueError(f"{place}several columns are named {name!r}: rename or drop them")
