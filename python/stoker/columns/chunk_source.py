"""Connects a library that decodes an array's chunks with the core, which caches and copies them."""

import dataclasses
import math
import os
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from stoker import _core
from stoker._util.sizes import parse_size
from stoker._util.tensors import AnyArray, AnyDtype
from stoker._util.text import printable
from stoker._util.warn import warn
from stoker.columns.chunk_gate import inside_library
from stoker.columns.file_identity import file_changed

DEFAULT_CACHE_BYTES = 1 << 30
# Chunks that split rows are decoded side by side in one call, if the rows or the result are small.
_MAX_JOINED_ROW_BYTES = 4 << 10
_MAX_JOINED_BYTES = 4 << 20
# A warning comes once the cache has been refilled a few times, with this many rows for each used.
_REFILLS = 4
_WASTEFUL_ROWS = 16


class Grid(NamedTuple):
    """An array's type, and where each axis is cut: at even steps, or at the listed edges."""

    shape: tuple[int, ...]
    dtype: AnyDtype
    cuts: tuple[int | list[int], ...]

    @classmethod
    def regular(cls, shape: Sequence[int], dtype: AnyDtype, chunk: Sequence[int]) -> "Grid":
        row_bytes = math.prod(shape[1:]) * dtype.itemsize
        if row_bytes <= _MAX_JOINED_ROW_BYTES or row_bytes * chunk[0] <= _MAX_JOINED_BYTES:
            chunk = (chunk[0], *shape[1:])
        return cls(tuple(shape), dtype, tuple(max(1, length) for length in chunk))

    @property
    def row_edges(self) -> NDArray[np.int64]:
        cuts, rows = self.cuts[0], self.shape[0]
        return np.array(cuts) if isinstance(cuts, list) else np.r_[0:rows:cuts, rows]

    def box(self, number: int) -> tuple[slice, ...]:
        """Where a chunk of a regular grid lies."""
        box = []
        for length, size in zip(self.shape[::-1], self.cuts[::-1], strict=True):
            assert isinstance(size, int)
            number, place = divmod(number, -(-length // size))
            box.append(slice(place * size, min((place + 1) * size, length)))
        return tuple(box[::-1])


class ChunkReader(Protocol):
    """Decodes chunks, on any thread. It pickles without their contents."""

    @property
    def place(self) -> str:
        """What messages call the array."""

    def decode(self, number: int) -> Sequence[AnyArray]:
        """A chunk's rows, and for lists their values, in arrays that nobody else will change."""


class ChunkCache:
    """Room for decoded chunks. Each process has its own."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.core = _core.ChunkCache(limit)
        self.has_warned = False

    def __reduce__(self) -> str | tuple[Any, ...]:
        return "SHARED_CACHE" if self is SHARED_CACHE else (ChunkCache, (self.limit,))


SHARED_CACHE = ChunkCache(DEFAULT_CACHE_BYTES)


def cache_of_size(size: int | str | None) -> ChunkCache:
    """The cache that the argument `cache=` asks for."""
    return SHARED_CACHE if size is None else ChunkCache(parse_size(size))


class ChunkSource:
    """The chunks of one stored array, which all its views share.

    Args:
        reader: Decodes them.
        cache: Holds them, or is None for chunks of one row.
        band_bytes: The size of the largest chunks that lie side by side, with the same rows.
    """

    def __init__(self, reader: ChunkReader, cache: ChunkCache | None, band_bytes: int) -> None:
        self.reader, self.cache, self.band_bytes = reader, cache, band_bytes
        self.decoder = _Decoder(reader, weakref.ref(self))
        self.core = self._make_core()
        self._fields: dict[str, ChunkSource] = {}

    @classmethod
    def of_grid(cls, reader: ChunkReader, cache: ChunkCache, grid: Grid) -> "ChunkSource":
        rows = min(grid.shape[0], int(np.max(grid.cuts[0])))
        return cls(reader, cache, rows * math.prod(grid.shape[1:]) * grid.dtype.itemsize)

    def field(self, name: str) -> "ChunkSource":
        if name not in self._fields:
            self._fields[name] = ChunkSource(_Field(self.reader, name), self.cache, self.band_bytes)
        return self._fields[name]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.reader, self.cache, self.band_bytes)

    def __deepcopy__(self, memo: object) -> "ChunkSource":
        return self

    def _make_core(self) -> _core.Chunks:
        cache = self.cache or SHARED_CACHE
        return _core.Chunks(self.decoder, cache.core, self.reader.place)


@dataclasses.dataclass(frozen=True)
class _Field:
    records: ChunkReader
    name: str

    @property
    def place(self) -> str:
        return self.records.place

    def decode(self, number: int) -> Sequence[AnyArray]:
        return [self.records.decode(number)[0][self.name]]


@dataclasses.dataclass
class _Decoder:
    """What the core calls. Its link to the source is weak, since the core hides cycles."""

    reader: ChunkReader
    source: "weakref.ref[ChunkSource]"
    chunks: int = 0
    # What has been decoded since the last look for waste, and the rows that were used before it.
    _rows: int = 0
    _bytes: int = 0
    _used_before: int = 0

    def __call__(self, number: int) -> list[AnyArray]:
        with inside_library():
            arrays = self.reader.decode(number)
        self.chunks += 1
        if (source := self.source()) is not None and source.cache is not None:
            self._warn_if_wasteful(source, source.cache)
        self._rows += len(arrays[0])
        self._bytes += sum(array.nbytes for array in arrays)
        return [np.ascontiguousarray(array).reshape(-1).view(np.uint8) for array in arrays]

    def _warn_if_wasteful(self, source: ChunkSource, cache: ChunkCache) -> None:
        if cache.has_warned or self._bytes <= _REFILLS * max(cache.limit, source.band_bytes):
            return
        decoded, used = self._rows, source.core.rows_copied - self._used_before
        self._rows, self._bytes, self._used_before = 0, 0, self._used_before + used
        if decoded > _WASTEFUL_ROWS * used:
            cache.has_warned = True
            warn(
                f"{self.reader.place}: {decoded:,} rows were decoded for the {used:,} that were "
                f"used, since its chunks do not stay in the cache of {cache.limit:,} bytes. "
                "Shuffle with a BlockShuffleSampler, or open it with a larger cache="
            )


def check_unchanged(mapping: _core.Mapping) -> None:
    """Raises OSError unless the mapped file is still at its path, as it was."""
    status = os.stat(mapping.path)
    if (status.st_ino, status.st_size, status.st_mtime_ns) != mapping.stamp:
        raise file_changed(mapping.path)


def undecodable(place: str, what: str, error: Exception) -> OSError:
    return OSError(printable(f"{place}: {what} cannot be decoded ({error})"))
