"""Reads the datasets of HDF5 files through h5py."""

import collections
import contextlib
import math
import os
import weakref
from collections.abc import Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from stoker._util.tensors import AnyArray, AnyDtype
from stoker.columns.array_formats import Placement, choose_array
from stoker.columns.chunk_gate import import_library
from stoker.columns.chunk_parts import ChunkedPart
from stoker.columns.chunk_source import ChunkCache, ChunkSource, Grid, check_unchanged, undecodable
from stoker.columns.parts import FilePart, MappedFile, map_file

if TYPE_CHECKING:
    import h5py

_MAGIC = b"\x89HDF\r\n\x1a\n"
_SMALLEST_USER_BLOCK = 512
# A dataset without chunks that cannot be mapped is read in pieces of about this size.
_PIECE_BYTES = 256 << 10
_MAX_OPEN_FILES = 128
_open_readers: "collections.deque[weakref.ref[_Reader]]" = collections.deque()


def is_hdf5(path: str) -> bool:
    """The signature is at the start, or after a user block, whose size is a power of two."""
    with open(path, "rb", buffering=0) as file:
        offset = 0
        while len(found := file.read(len(_MAGIC))) == len(_MAGIC) and found != _MAGIC:
            offset = file.seek(max(2 * offset, _SMALLEST_USER_BLOCK))
    return found == _MAGIC


class Hdf5Array:
    """A dataset, from a path or one of h5py's objects, that can become a shard of an array."""

    def __init__(self, source: "str | h5py.HLObject", key: str | None) -> None:
        with contextlib.ExitStack() as stack:
            if isinstance(source, str):
                try:
                    source = stack.enter_context(_open_file(source))
                except OSError as error:
                    raise ValueError(f"it is damaged or cut short ({error})") from error
                # HDF5 shares a process's handles on a file, and with them their mode.
                if source.mode != "r":
                    raise ValueError(
                        "this process has it open for writing. Close it, or pass the open dataset"
                    )
            elif not source:
                raise ValueError("its file is closed")
            dataset = _find(source, key)
            if not dataset.shape:
                raise ValueError("it holds a single value, not rows")
            self.dtype = _plain_dtype(dataset.dtype.base)
            shape = (*dataset.shape, *dataset.dtype.shape)
            row_bytes = max(1, math.prod(shape[1:]) * self.dtype.itemsize)
            chunk = dataset.chunks or (_PIECE_BYTES // row_bytes,)
            self._grid = Grid.regular(shape, self.dtype, (*chunk, *shape[len(chunk) :]))
            self._file = _file_to_reopen(dataset.file)
            self._offset = _mappable_offset(dataset) if self._file else None
            self._reader = _Reader(dataset, self._file, self._grid)

    def mapped(self) -> FilePart | None:
        if self._file is None or self._offset is None:
            return None
        placement = Placement(self._offset, self.dtype, self._grid.shape)
        return FilePart(self._file, placement.offset, placement.shape, placement.strides)

    def chunked(self, cache: ChunkCache) -> ChunkedPart:
        return ChunkedPart.whole(ChunkSource.of_grid(self._reader, cache, self._grid), self._grid)


class _Reader:
    """Has a handle of its own for a file that can be opened again, and otherwise the user's."""

    def __init__(self, dataset: "h5py.Dataset", file: MappedFile | None, grid: Grid) -> None:
        self._file, self._grid, self._name = file, grid, dataset.name
        self._ndim = dataset.ndim
        self._dataset = None if file else dataset
        self.place = f"{file.given_path if file else dataset.file.filename}:{dataset.name}"

    def decode(self, number: int) -> Sequence[AnyArray]:
        if self._file is not None:
            check_unchanged(self._file.mapping)
        if (dataset := self._dataset) is None:
            dataset = self._open()
        elif not dataset:
            raise ValueError(f"{self.place}: the file has been closed. Pass open_array its path")
        box = self._grid.box(number)
        try:
            # h5py takes no index into the axes of an array dtype, and those are never cut.
            items = dataset[box[: self._ndim]]
        except OSError as error:
            raise undecodable(self.place, f"the chunk at row {box[0].start}", error) from error
        if items.shape != tuple(side.stop - side.start for side in box):
            raise OSError(f"{self.place}: the dataset has shrunk since it was opened")
        return [np.asarray(items, self._grid.dtype)]

    def _open(self) -> "h5py.Dataset":
        assert self._file is not None
        dataset = self._dataset = _open_file(self._file.mapping.path)[self._name]
        _open_readers.append(weakref.ref(self))
        if len(_open_readers) > _MAX_OPEN_FILES and (oldest := _open_readers.popleft()()):
            # The file closes once no thread reads from it.
            oldest._dataset = None
        return dataset

    def __getstate__(self) -> dict[str, Any]:
        if self._file is None:
            raise TypeError(
                f"{self.place} cannot be pickled, since another process could not open it as it "
                "is. Close the file, and pass open_array its path"
            )
        return {**vars(self), "_dataset": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        _h5py()
        vars(self).update(state)


def _h5py() -> ModuleType:
    return import_library("h5py", "an HDF5 file")


def _open_file(path: str) -> "h5py.File":
    # HDF5's own cache would hold a second copy of the chunks.
    try:
        return _h5py().File(path, "r", rdcc_nbytes=0)
    except OSError as error:
        # All of a process's handles on a file must agree on locking, which may also be unavailable.
        if "lock" not in str(error):
            raise
        return _h5py().File(path, "r", rdcc_nbytes=0, locking=False)


def _find(source: "h5py.HLObject", key: str | None) -> "h5py.Dataset":
    dataset_type = _h5py().Dataset
    if isinstance(source, dataset_type):
        if key is not None:
            raise ValueError("key= chooses an array of a file or group, and this is one already")
        return source
    if key is not None and isinstance(found := source.get(key), dataset_type):
        return found
    names: list[str] = []
    source.visit(names.append)
    arrays = [name for name in names if source.get(name, getclass=True) is dataset_type]
    return source[choose_array(key, arrays)]


def _plain_dtype(dtype: AnyDtype) -> AnyDtype:
    """The dtype without the notes that h5py adds to strings and enums."""
    if dtype.hasobject:
        raise ValueError(
            "its items differ in length, or are references. TensorDataset reads those row by row"
        )
    return dtype if dtype.names else np.dtype(dtype.str)


def _file_to_reopen(file: "h5py.File") -> MappedFile | None:
    """None if the file may still change, is not on disk, or is no longer at its path."""
    if file.mode != "r" or file.swmr_mode or file.driver != "sec2":
        return None
    path = os.path.abspath(file.filename)
    if os.path.exists(path) and os.path.samestat(os.stat(path), os.fstat(file.id.get_vfd_handle())):
        return map_file(path)
    return None


def _mappable_offset(dataset: "h5py.Dataset") -> int | None:
    """Where the items lie in the file, if they are there in one piece and as NumPy has them."""
    is_as_in_memory = dataset.id.get_type() == _h5py().h5t.py_create(dataset.dtype, logical=True)
    is_whole = dataset.id.get_storage_size() == dataset.nbytes > 0
    is_plain = dataset.chunks is None and not dataset.external and not dataset.is_virtual
    return dataset.id.get_offset() if is_plain and is_whole and is_as_in_memory else None
