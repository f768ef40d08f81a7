"""Opens the formats that may be stored in chunks: HDF5 and zarr."""

import os
import sys
from collections.abc import Sequence
from typing import Protocol

from stoker._util.text import printable
from stoker.columns.array import Array
from stoker.columns.array_formats import NPY_MAGIC, ZIP_MAGICS
from stoker.columns.chunk_parts import ChunkedPart
from stoker.columns.chunk_source import ChunkCache
from stoker.columns.hdf5_files import Hdf5Array, is_hdf5
from stoker.columns.parts import FilePart
from stoker.columns.zarr_stores import ZarrArray, is_zarr


class OpenArray(Protocol):
    """An array, file or group of h5py or zarr."""

    @property
    def attrs(self) -> object: ...


_Format = type[Hdf5Array] | type[ZarrArray]


def format_of_object(source: object) -> _Format | None:
    """The format of an open array, file or group of h5py or zarr."""
    h5py, zarr = sys.modules.get("h5py"), sys.modules.get("zarr")
    if h5py and isinstance(source, h5py.Dataset | h5py.Group):
        return Hdf5Array
    return ZarrArray if zarr and isinstance(source, zarr.Array | zarr.Group) else None


def format_of(source: object) -> _Format | None:
    """The same for such an object or a path."""
    if not isinstance(source, str):
        return format_of_object(source)
    if not os.path.isfile(source):
        return ZarrArray if is_zarr(source) else None
    with open(source, "rb", buffering=0) as file:
        start = file.read(9)
    is_other = start.startswith((NPY_MAGIC, *ZIP_MAGICS)) or start[4:] == b"\0\0\0\0{"
    return Hdf5Array if not is_other and is_hdf5(source) else None


def open_chunked_shards(
    sources: Sequence[object], key: str | None, cache: ChunkCache
) -> list[Array]:
    """An array for each source. They are mapped if all can be."""
    opened = []
    for source in sources:
        if (kind := format_of(source)) is None:
            if isinstance(source, str):
                os.stat(source)
            raise ValueError(
                printable(f"{source}: it cannot be a shard beside HDF5 or zarr arrays")
            )
        try:
            opened.append(kind(source, key))  # type: ignore[arg-type]
        except (ValueError, KeyError) as error:
            error_kind = KeyError if isinstance(error, KeyError) else ValueError
            raise error_kind(printable(f"{source}: {error.args[0]}")) from error.__cause__
    parts: list[FilePart | ChunkedPart] = [part for each in opened if (part := each.mapped())]
    if len(parts) < len(opened):
        parts = [each.chunked(cache) for each in opened]
    return [Array([part], each.dtype) for part, each in zip(parts, opened, strict=True)]
