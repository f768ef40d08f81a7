"""The storage of one shard of an array: a stretch of a mapped file, an array or a tensor."""

import contextlib
import dataclasses
import functools
import mmap
import operator
import os
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stoker import _core

# Slices, integers and None. It starts with a slice, so that the rows stay rows.
BasicIndex = tuple[Any, ...]


@dataclasses.dataclass(frozen=True)
class FilePart:
    mapping: _core.Mapping
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def path(self) -> str | None:
        return self.mapping.path

    def for_core(self) -> tuple[Any, ...]:
        return self.mapping, self.offset, self.shape, self.strides

    def view(self, index: BasicIndex) -> "FilePart":
        offset, axes = self.offset, []
        remaining = zip(self.shape, self.strides, strict=True)
        for item in index:
            if item is None:
                axes.append((1, 0))
                continue
            length, stride = next(remaining)
            chosen = range(length)[item]
            if isinstance(chosen, range):
                axes.append((len(chosen), stride * chosen.step))
                chosen = chosen.start if chosen else 0
            offset += chosen * stride
        shape, strides = zip(*axes, *remaining, strict=True)
        return FilePart(self.mapping, offset, shape, strides)

    def field(self, name: str, record: np.dtype[Any]) -> "FilePart":
        one = np.empty((), record)
        item = one[name]
        offset = self.offset + _address(item) - _address(one)
        return FilePart(self.mapping, offset, self.shape + item.shape, self.strides + item.strides)

    def __reduce__(self) -> tuple[Any, ...]:
        stamp = self.mapping.stamp
        return _reopen, (self.path, stamp and stamp[1:], self.offset, self.shape, self.strides)


def _reopen(
    path: str,
    version: tuple[int, int] | None,
    offset: int,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
) -> FilePart:
    mapping = _core.Mapping(path)
    if version is not None and mapping.stamp is not None and mapping.stamp[1:] != version:
        raise OSError(f"{path}: the file was changed after it was opened; open it again")
    return FilePart(mapping, offset, shape, strides)


class _Backing(NamedTuple):
    """The shared file mapping behind a NumPy array."""

    path: str
    address: int
    size: int
    offset: int


def _address(array: NDArray[Any]) -> int:
    address: int = array.__array_interface__["data"][0]
    return address


def memmap_behind(array: NDArray[Any]) -> "np.memmap[Any, Any] | None":
    """The memmap that was made from the file. Views of it keep its `offset`, wrongly for them."""
    while True:
        base: Any = array.base
        if not isinstance(base, np.ndarray):
            # The stride tricks put an object of their own in between, and so does a buffer.
            base = base.obj if isinstance(base, memoryview) else getattr(base, "base", None)
        if not isinstance(base, np.ndarray):
            break
        array = base
    return array if isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap) else None


class MemoryPart:
    def __init__(self, array: NDArray[Any]) -> None:
        # A view of its own, since the user may reshape theirs in place.
        self.array = array.view(np.ndarray)
        self.shape = array.shape
        self._memmap = memmap_behind(array)
        self._backing = _backing(self._memmap)

    @property
    def path(self) -> str | None:
        return self._backing and self._backing.path

    def for_core(self) -> tuple[Any, ...]:
        if self._backing is not None:
            alias = _core.Mapping.alias(
                self._backing.address, self._backing.size, self._backing.path
            )
            if alias is not None:
                return (
                    alias,
                    _address(self.array) - self._backing.address,
                    self.shape,
                    self.array.strides,
                )
        return self.array, self._memmap is not None

    def view(self, index: BasicIndex) -> "MemoryPart":
        return MemoryPart(self.array[index])

    def field(self, name: str, record: np.dtype[Any]) -> "MemoryPart":
        return MemoryPart(self.array[name])

    def __reduce__(self) -> tuple[Any, ...]:
        backing = self._backing
        if backing is None or not _is_still_mapped(backing):
            # NumPy would unpickle it in native byte order, which the owner does not expect.
            dtype = self.array.dtype
            raw = self.array.view((np.void, dtype.itemsize)) if dtype.itemsize else self.array
            return _from_raw, (raw, dtype)
        offset = backing.offset + _address(self.array) - backing.address
        return _remap, (backing.path, offset, self.shape, self.array.strides, self.array.dtype)


def _from_raw(raw: NDArray[Any], dtype: np.dtype[Any]) -> MemoryPart:
    return MemoryPart(raw.view(dtype))


def _backing(memmap: "np.memmap[Any, Any] | None") -> _Backing | None:
    # The edits of a copy-on-write map are not in the file.
    if memmap is None or memmap.mode == "c" or memmap.filename is None:
        return None
    slack = memmap.offset % mmap.ALLOCATIONGRANULARITY
    return _Backing(
        os.fsdecode(memmap.filename),
        _address(memmap) - slack,
        slack + memmap.nbytes,
        memmap.offset - slack,
    )


def _is_still_mapped(backing: _Backing) -> bool:
    """False if the path was deleted, or now names another file than the one that is mapped."""
    end = backing.address + -(-backing.size // mmap.PAGESIZE) * mmap.PAGESIZE
    # Linux links each mapping to its file, and marks the link once the file has lost its name.
    with contextlib.suppress(OSError):
        if os.readlink(f"/proc/self/map_files/{backing.address:x}-{end:x}").endswith(" (deleted)"):
            return False
    return os.path.exists(backing.path)


def _remap(
    path: str, offset: int, shape: tuple[int, ...], strides: tuple[int, ...], dtype: np.dtype[Any]
) -> MemoryPart:
    whole = np.memmap(path, np.uint8, "r")
    try:
        return MemoryPart(np.ndarray(shape, dtype, whole, offset, strides))
    except (TypeError, ValueError) as error:
        raise OSError(f"{path}: the file has become too short for its array") from error


class TensorPart:
    """Holds no array: `share_memory_` moves a tensor's data, and leaves its arrays behind."""

    path = None

    def __init__(self, tensor: Any, indices: tuple[BasicIndex, ...] = ()) -> None:
        self.tensor = tensor
        self._indices = indices
        self.shape = self.array.shape

    def for_core(self) -> tuple[Any, ...]:
        return self.array, False

    def view(self, index: BasicIndex) -> "TensorPart":
        return TensorPart(self.tensor, (*self._indices, index))

    def __reduce__(self) -> tuple[Any, ...]:
        return MemoryPart, (self.array,)

    @property
    def array(self) -> NDArray[Any]:
        from stoker.columns.tensor_storage import lasting_array

        whole = lasting_array(self.tensor)
        array: NDArray[Any] = functools.reduce(operator.getitem, self._indices, whole)
        return array


Part = FilePart | MemoryPart | TensorPart
