"""Reads the arrays of zarr stores through zarr."""

import os
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from stoker._util.tensors import AnyArray
from stoker.columns.array_formats import choose_array
from stoker.columns.chunk_gate import import_library
from stoker.columns.chunk_parts import ChunkedPart
from stoker.columns.chunk_source import ChunkCache, ChunkSource, Grid, undecodable

if TYPE_CHECKING:
    import zarr

_METADATA_FILES = ("zarr.json", ".zarray", ".zgroup")


def is_zarr(path: str) -> bool:
    return any(os.path.isfile(os.path.join(path, name)) for name in _METADATA_FILES)


class ZarrArray:
    """An array, from a path or one of zarr's objects, that can become a shard of an array."""

    def __init__(self, source: "str | zarr.Array[Any] | zarr.Group", key: str | None) -> None:
        library = _zarr()
        # zarr would take a text with "::" in it for a URL.
        found: Any = library.open(Path(source), mode="r") if isinstance(source, str) else source
        if not isinstance(found, library.Array):
            found = _find(found, key)
        elif key is not None:
            raise ValueError("key= chooses an array of a group, and this is one already")
        if not found.shape:
            raise ValueError("it holds a single value, not rows")
        self.dtype = np.dtype(found.dtype)
        if self.dtype.hasobject:
            raise ValueError("its items differ in length. TensorDataset reads those row by row")
        self._is_local = type(found.store) is library.storage.LocalStore
        if self._is_local and not found.store.root.is_absolute():
            # After a change of the working directory, every chunk would be missing.
            root, version = found.store.root.absolute(), found.metadata.zarr_format
            found = library.open_array(root, path=found.path, mode="r", zarr_format=version)
        self._array, self._grid = found, Grid.regular(found.shape, self.dtype, found.chunks)
        self.place = str(found.store_path).removeprefix("file://")

    def mapped(self) -> None:
        return None

    def chunked(self, cache: ChunkCache) -> ChunkedPart:
        return ChunkedPart.whole(ChunkSource.of_grid(self, cache, self._grid), self._grid)

    def decode(self, number: int) -> Sequence[AnyArray]:
        box = self._grid.box(number)
        try:
            items = np.asarray(self._array[box], self.dtype)
        except MemoryError:
            raise
        # Each codec and store has exceptions of its own.
        except Exception as error:
            raise undecodable(self.place, f"the chunk at row {box[0].start}", error) from error
        self._check_present()
        return [items]

    def __setstate__(self, state: dict[str, Any]) -> None:
        _zarr()
        vars(self).update(state)
        self._check_present()

    def _check_present(self) -> None:
        # zarr reads a chunk that is missing as the fill value, and so it would a missing store.
        if self._is_local and not is_zarr(self.place):
            raise FileNotFoundError(f"{self.place}: the zarr array is no longer there")


def _zarr() -> ModuleType:
    return import_library("zarr", "a zarr store")


def _find(group: "zarr.Group", key: str | None) -> object:
    array_type = _zarr().Array
    if key is not None and isinstance(found := group.get(key), array_type):
        return found
    members = group.members(max_depth=None)
    return group[
        choose_array(key, [name for name, each in members if isinstance(each, array_type)])
    ]
