"""Makes columns of Arrow's arrays, over the buffers that those already have. It imports pyarrow."""

import contextlib
import functools
import itertools
from collections.abc import Hashable, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import types

from stoker._util.exact import exact_cast
from stoker._util.tensors import AnyArray, AnyDtype
from stoker.columns.array import Array
from stoker.columns.arrow_storage import ArrowStorage
from stoker.columns.table_columns import (
    Filler,
    Lists,
    Numbers,
    Strings,
    Struct,
    TableColumn,
    Unreadable,
    exact_filler,
)

Chunks = Sequence[pa.Array]
_TEXT_TYPES = (pa.string(), pa.large_string())
_BYTES_TYPES = (*_TEXT_TYPES, pa.binary(), pa.large_binary())
# Types whose layout the core cannot read, by their id, and what they are copied to.
_CONVERTED = {
    pa.binary(1).id: pa.large_binary(),
    pa.binary_view().id: pa.large_binary(),
    pa.string_view().id: pa.large_string(),
    pa.date32().id: pa.date64(),
}


def arrow_column(name: Hashable, data: pa.ChunkedArray, storage: ArrowStorage) -> TableColumn:
    """The column of a table, which is `Unreadable` if it has nulls or an unusual type."""
    chunks = plain_chunks(data)
    if types.is_struct(chunks[0].type) and chunks[0].type.num_fields:
        fields: dict[Hashable, TableColumn] = {
            key: arrow_column(f"{name}.{key}", field, storage)
            for key, field in struct_fields(chunks).items()
        }
        return Struct(fields, len(data))
    if len(nulls := null_rows(chunks)):
        fill = functools.partial(_filled_column, name, data, storage)
        return Unreadable.for_null(name, nulls[0], len(data), fill)
    try:
        return stored_column(chunks, storage)
    except TypeError as error:
        return Unreadable.for_error(name, len(data), error)


def plain_chunks(data: pa.ChunkedArray) -> Chunks:
    """The chunks that have rows, or else a single empty one, in a type that the core can read."""
    chunks = [chunk for chunk in data.chunks if len(chunk)] or [pa.nulls(0, data.type)]
    return list(map(_plain, chunks))


def struct_fields(chunks: Chunks) -> dict[str, pa.ChunkedArray]:
    """The fields of structs. Each is null where the struct is."""
    fields = zip(*(chunk.flatten() for chunk in chunks), strict=True)
    names = (field.name for field in chunks[0].type)
    return dict(zip(names, map(pa.chunked_array, fields), strict=True))


def null_rows(chunks: Chunks) -> NDArray[np.int64]:
    """The rows that are null or are lists with a null in them, in rising order."""
    starts = itertools.accumulate(map(len, chunks), initial=0)
    found = (start + _null_rows(chunk) for chunk, start in zip(chunks, starts, strict=False))
    return np.concatenate(list(found))


def stored_column(
    chunks: Chunks, storage: ArrowStorage, *, fix_length: bool = False
) -> Numbers | Lists | Strings:
    """The column of what the buffers hold, whatever is marked as null.

    With `fix_length`, lists that happen to be of one length are read as rows, without offsets.

    Raises:
        TypeError: No column holds this type.
    """
    kind = chunks[0].type
    if not _has_offsets(kind):
        return _numbers(chunks, storage)
    if fix_length and _is_list(kind):
        with contextlib.suppress(TypeError):
            # The first chunk usually tells, without a look at the others.
            _common_length(chunks[:1])
            return _numbers(chunks, storage)
    items = list(map(_items, chunks))
    offsets = list(map(_offsets, chunks))
    starts = itertools.accumulate(map(len, items), initial=0)
    shifts = [start - int(own[0]) for own, start in zip(offsets, starts, strict=False)]
    dtype = offsets[0].dtype
    parts = [
        storage.part(chunk.buffers()[1], dtype, chunk.offset, (len(chunk) + 1,)) for chunk in chunks
    ]
    lists = Lists(_numbers(items, storage), Array(parts, dtype), shifts)
    return Strings(lists) if kind in _TEXT_TYPES else lists


def _plain(chunk: pa.Array) -> pa.Array:
    kind = chunk.type
    if isinstance(kind, pa.FixedShapeTensorType):
        # The storage has one flat list for each tensor.
        order = list(kind.permutation or [])
        items, is_null = _items(chunk.storage), chunk.is_null()
        if order != sorted(order) or not kind.shape:
            return chunk
        for size in kind.shape[:0:-1]:
            items = pa.FixedSizeListArray.from_arrays(items, size)
        return pa.FixedSizeListArray.from_arrays(items, kind.shape[0], mask=is_null)
    if getattr(kind, "extension_name", None) == "arrow.bool8":
        return chunk.storage.cast(pa.bool_())
    if isinstance(kind, pa.BaseExtensionType):
        return _plain(chunk.storage)
    if types.is_dictionary(kind):
        return _plain(chunk.dictionary).take(chunk.indices)
    return chunk.cast(_CONVERTED[kind.id]) if kind.id in _CONVERTED else chunk


def _has_offsets(kind: pa.DataType) -> bool:
    return bool(types.is_list(kind) or types.is_large_list(kind) or kind in _BYTES_TYPES)


def _is_list(kind: pa.DataType) -> bool:
    return bool(types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind))


def _offsets(chunk: pa.Array) -> AnyArray:
    """Where each list or string starts, and where the last one ends. They need not start at 0."""
    kind = chunk.type
    if types.is_fixed_size_list(kind):
        return np.arange(chunk.offset, chunk.offset + len(chunk) + 1) * int(kind.list_size)
    is_large = types.is_large_list(kind) or kind in (pa.large_string(), pa.large_binary())
    if not len(chunk):
        return np.zeros(1, np.int64 if is_large else np.int32)
    size = 8 if is_large else 4
    return np.frombuffer(chunk.buffers()[1], f"i{size}", len(chunk) + 1, chunk.offset * size)


def _items(chunk: pa.Array) -> pa.Array:
    """The items of all lists, or the bytes of all strings. Unlike `flatten`, it skips no nulls."""
    if types.is_fixed_size_list(chunk.type):
        start, count = (rows * chunk.type.list_size for rows in (chunk.offset, len(chunk)))
    else:
        offsets = _offsets(chunk)
        start, count = int(offsets[0]), int(offsets[-1] - offsets[0])
    if _is_list(chunk.type):
        return _plain(chunk.values.slice(start, count))
    data = chunk.buffers()[2] or pa.py_buffer(b"")
    return pa.Array.from_buffers(pa.uint8(), count, [None, data], offset=start)


def _null_rows(chunk: pa.Array) -> NDArray[np.int64]:
    rows = np.flatnonzero(chunk.is_null() if chunk.null_count else ())
    if _is_list(chunk.type) and len(inner := _null_rows(_items(chunk))):
        offsets = _offsets(chunk)
        return np.union1d(rows, np.searchsorted(offsets, inner + offsets[0], "right") - 1)
    return rows


def _numbers(chunks: Chunks, storage: ArrowStorage) -> Numbers:
    """The array whose rows are numbers, or lists that all have one shape."""
    counts, row_shape, kind = list(map(len, chunks)), [], chunks[0].type
    while _is_list(chunks[0].type):
        row_shape.append(_common_length(chunks))
        chunks = list(map(_items, chunks))
    if (dtype := _dtype(chunks[0].type)) is None:
        raise TypeError(f"a batch cannot hold values of the type {kind}")
    parts = [
        storage.part(chunk.buffers()[1], dtype, chunk.offset, (count, *row_shape))
        for chunk, count in zip(chunks, counts, strict=True)
    ]
    return Numbers(parts, dtype)


def _common_length(chunks: Chunks) -> int:
    if types.is_fixed_size_list(chunks[0].type):
        lengths = {chunks[0].type.list_size}
    else:
        steps = (np.diff(_offsets(chunk)) for chunk in chunks if len(chunk))
        lengths = {int(length) for each in steps for length in (each.min(), each.max())}
    if len(lengths) != 1 or 0 in lengths:
        raise TypeError("the lists inside its rows are empty or differ in length")
    return int(lengths.pop())


def _dtype(kind: pa.DataType) -> AnyDtype | None:
    if types.is_integer(kind) or types.is_floating(kind):
        letter = "f" if types.is_floating(kind) else "i" if types.is_signed_integer(kind) else "u"
        return np.dtype(f"{letter}{kind.byte_width}")
    if types.is_timestamp(kind) or types.is_duration(kind):
        return np.dtype(f"{'m' if types.is_duration(kind) else 'M'}8[{kind.unit}]")
    return {pa.bool_().id: np.dtype(bool), pa.date64().id: np.dtype("M8[ms]")}.get(kind.id)


def _filled_column(
    name: Hashable, data: pa.ChunkedArray, storage: ArrowStorage, value: Filler
) -> TableColumn:
    try:
        chunks = [_filled(chunk, value) for chunk in plain_chunks(data)]
    except (TypeError, ValueError, OverflowError, pa.ArrowException) as error:
        raise ValueError(
            f"column {name!r} of {data.type} cannot hold {value!r:.100}: {error}"
        ) from error
    return arrow_column(name, pa.chunked_array(chunks), storage)


def _filled(chunk: pa.Array, value: Filler) -> pa.Array:
    """A list fills the rows that are null. A single value fills the nulls inside lists."""
    kind = chunk.type
    if types.is_null(kind):
        return pa.repeat(value, len(chunk))
    if not len(_null_rows(chunk)):
        return chunk
    if _is_list(kind) and np.isscalar(value):
        items = _filled(_items(chunk), value)
        if types.is_fixed_size_list(kind):
            filled = pa.FixedSizeListArray.from_arrays(items, kind.list_size).cast(kind)
            return _where(chunk.is_null(), np.full(kind.list_size, value), filled)
        offsets = _offsets(chunk)
        return type(chunk).from_arrays(offsets - offsets[0], items, mask=chunk.is_null()).cast(kind)
    return _where(chunk.is_null(), value, chunk)


def _where(is_null: pa.Array, value: Filler, chunk: pa.Array) -> pa.Array:
    """`chunk` with `value` in some rows. Unlike pyarrow's `fill_null`, this takes every type."""
    if not is_null.true_count:
        return chunk
    item = chunk.type
    while _is_list(item):
        item = item.value_type
    # pyarrow would cut 0.5 down to an integer, and takes NumPy's times only in the column's unit.
    if (dtype := _dtype(item)) is not None and dtype.kind in "biuf":
        value = exact_filler(value, dtype).tolist()
    elif dtype is not None and isinstance(value, np.datetime64 | np.timedelta64 | float):
        value = exact_cast(np.asarray(value), dtype).astype(np.int64).tolist()
    elif value is None:
        raise TypeError("that is a null too")
    rows = np.where(is_null, len(chunk), np.arange(len(chunk)))
    return pa.concat_arrays([chunk, pa.array([value], chunk.type)]).take(rows)
