"""The storage of one shard of an array: a view of a mapped file, an array or a tensor."""

import ctypes
import dataclasses
import functools
import math
import mmap
import operator
import os
import stat
import weakref
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from stoker import _core
from stoker._util.tensors import AnyArray, AnyDtype, is_tensor
from stoker._util.text import printable
from stoker._util.types import Index
from stoker.columns.context import ReadContext
from stoker.columns.file_identity import (
    FileIdentity,
    file_changed,
    file_digest,
    inode_of,
    is_pickling_for_child,
    sample_digest,
)

# Slices, integers and None. It starts with a slice, so that the rows stay rows.
BasicIndex = tuple[Index, ...]
# One shard as `_core.Table` takes it: a mapping with an offset, a shape and strides, or an array
# with whether a file backs it.
CoreShard = (
    tuple[_core.Mapping | _core.RemoteObject, int, tuple[int, ...], tuple[int, ...]]
    | tuple[AnyArray, bool]
)
Memmap: TypeAlias = "np.memmap[Any, AnyDtype]"
# A file if there is one, an offset or address, a shape and strides. Equal for views of equal bytes.
Location = tuple[str | None, int, tuple[int, ...], tuple[int, ...]]


@dataclasses.dataclass(frozen=True)
class MappedFile:
    """A file that `open_array` has mapped. It pickles as its path, and is checked on unpickling."""

    # Its path has no links in it, so it keeps naming the file when a link is redirected.
    mapping: _core.Mapping
    given_path: str

    def __reduce__(self) -> tuple[Any, ...]:
        path, stamp = self.mapping.path, self.mapping.stamp
        assert stamp is not None
        paths = (path, self.given_path)
        if is_pickling_for_child() or inode_of(path) != stamp[0]:
            identity = FileIdentity(paths, stamp[0], None)
        else:
            # No inode: once the file is deleted, a new one may get the same.
            identity = FileIdentity(paths, None, file_digest(path))
        return _map_again, (identity, stamp[1:])


def map_file(path: str) -> MappedFile:
    if not stat.S_ISREG(os.stat(path).st_mode):
        error_type = IsADirectoryError if os.path.isdir(path) else OSError
        raise error_type(
            f"{printable(path)}: only a regular file can be mapped; for shards, pass a list of them"
        )
    return MappedFile(_core.Mapping(os.path.realpath(path)), path)


def _map_again(identity: FileIdentity, version: tuple[int, int] | None) -> MappedFile:
    return _map_version(identity.find(), identity.paths[-1], version)


def _map_version(path: str, given_path: str, version: tuple[int, int] | None) -> MappedFile:
    """Maps a file that must still have the size and time of modification in `version`."""
    mapping = _core.Mapping(path)
    if version is not None and mapping.stamp is not None and mapping.stamp[1:] != version:
        raise file_changed(path)
    return MappedFile(mapping, given_path)


@dataclasses.dataclass(frozen=True)
class RemoteFile:
    """An object in a store, in the place of a `MappedFile`."""

    mapping: _core.RemoteObject


# What the shared memory of multiprocessing comes as.
_SHARED_BUFFERS = (mmap.mmap, ctypes.Array)


@dataclasses.dataclass(frozen=True)
class FilePart:
    """A strided view of a file that `open_array` has mapped, or of a remote object."""

    file: MappedFile | RemoteFile
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    # Whether the loop can edit the part in a way that a forked worker would not see.
    is_editable = False

    @property
    def mapping(self) -> _core.Mapping | _core.RemoteObject:
        return self.file.mapping

    @property
    def path(self) -> str | None:
        return self.mapping.path

    @property
    def location(self) -> Location:
        return self.path, self.offset, self.shape, self.strides

    def for_core(self) -> CoreShard:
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
                # A step past the end is never taken, and its stride could overflow.
                axes.append((len(chosen), stride * (chosen.step if len(chosen) > 1 else 1)))
                chosen = chosen.start if chosen else 0
            offset += chosen * stride
        shape, strides = zip(*axes, *remaining, strict=True)
        return FilePart(self.file, offset, shape, strides)

    def field(self, name: str, record: AnyDtype) -> "FilePart":
        one = np.empty((), record)
        item = one[name]
        offset = self.offset + _address(item) - _address(one)
        return FilePart(self.file, offset, self.shape + item.shape, self.strides + item.strides)


def _reopen(
    path: str,
    version: tuple[int, int] | None,
    offset: int,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
) -> FilePart:
    """Loads the pickles of earlier releases, which hold no `FileIdentity`."""
    return FilePart(_map_version(os.path.realpath(path), path, version), offset, shape, strides)


class _Backing(NamedTuple):
    """The shared file mapping behind a NumPy array."""

    path: str
    address: int
    size: int
    offset: int
    pages: mmap.mmap


# One for each of the user's maps, since each new alias would fault all of its pages in again.
_aliases: "weakref.WeakKeyDictionary[mmap.mmap, _core.Mapping | None]" = weakref.WeakKeyDictionary()


def _alias(backing: _Backing) -> _core.Mapping | None:
    if backing.pages not in _aliases:
        _aliases[backing.pages] = _core.Mapping.alias(backing.address, backing.size, backing.path)
    return _aliases[backing.pages]


def _address(array: AnyArray) -> int:
    address: int = array.__array_interface__["data"][0]
    return address


def _root_array(array: AnyArray) -> AnyArray:
    """The array that this one is a view of, however indirectly."""
    while True:
        base: Any = array.base
        if not isinstance(base, np.ndarray):
            # The stride tricks put an object of their own in between, and so does a buffer.
            base = base.obj if isinstance(base, memoryview) else getattr(base, "base", None)
        if not isinstance(base, np.ndarray):
            return array
        array = base


def memmap_behind(array: AnyArray) -> "Memmap | None":
    """The memmap that `array` is a view of, if any. Only that one's `offset` is right."""
    root = _root_array(array)
    return root if isinstance(root, np.memmap) and isinstance(root.base, mmap.mmap) else None


class MemoryPart:
    """A NumPy array, which may be a view of the user's own memmap."""

    def __init__(self, array: AnyArray) -> None:
        # A view of its own, since the user may reshape theirs in place.
        self.array = array.view(np.ndarray)
        self.shape = array.shape
        self._memmap = memmap_behind(array)
        self._backing = _backing(self._memmap)
        self.is_mapped = self._memmap is not None

    @property
    def path(self) -> str | None:
        return self._backing and self._backing.path

    @property
    def location(self) -> Location:
        if self._backing is None:
            return None, _address(self.array), self.shape, self.array.strides
        offset = self._backing.offset + _address(self.array) - self._backing.address
        return self.path, offset, self.shape, self.array.strides

    @property
    def is_editable(self) -> bool:
        if self._memmap is not None:
            return self._memmap.mode == "c"
        root = _root_array(self.array)
        owner = root.base.obj if isinstance(root.base, memoryview) else root.base
        is_shared = isinstance(owner, _SHARED_BUFFERS) or (
            is_tensor(owner) and owner.untyped_storage().is_shared()
        )
        return not is_shared and (root.flags.writeable or self.array.flags.writeable)

    def for_core(self) -> CoreShard:
        if self._backing is not None and (alias := _alias(self._backing)) is not None:
            offset = _address(self.array) - self._backing.address
            return alias, offset, self.shape, self.array.strides
        return self.array, self._memmap is not None

    def view(self, index: BasicIndex) -> "MemoryPart":
        return MemoryPart(self.array[index])

    def field(self, name: str, record: AnyDtype) -> "MemoryPart":
        return MemoryPart(self.array[name])

    def __reduce__(self) -> tuple[Any, ...]:
        identity = self._backing and _identify(self._backing)
        if identity is None:
            # NumPy would unpickle it in native byte order, but its `Array` swaps the bytes itself.
            dtype = self.array.dtype
            raw = self.array.view((np.void, dtype.itemsize)) if dtype.itemsize else self.array
            return _from_raw, (raw, dtype)
        return _remap, (identity, *self.location[1:], self.array.dtype)


def _from_raw(raw: AnyArray, dtype: AnyDtype) -> MemoryPart:
    return MemoryPart(raw.view(dtype))


def _backing(memmap: "Memmap | None") -> _Backing | None:
    # The edits of a copy-on-write map are not in the file.
    if memmap is None or memmap.mode == "c" or memmap.filename is None:
        return None
    slack = memmap.offset % mmap.ALLOCATIONGRANULARITY
    return _Backing(
        os.fsdecode(memmap.filename),
        _address(memmap) - slack,
        slack + memmap.nbytes,
        memmap.offset - slack,
        memmap.base,  # type: ignore[arg-type]
    )


def _identify(backing: _Backing) -> FileIdentity | None:
    """The file that is mapped, or None if it has no path that is known."""
    region = backing.offset, backing.size
    end = backing.address + -(-backing.size // mmap.PAGESIZE) * mmap.PAGESIZE
    try:
        # Linux links each mapping to its file, whatever has been renamed or relinked since.
        path = os.readlink(f"/proc/self/map_files/{backing.address:x}-{end:x}")
    except OSError:
        path = os.path.realpath(backing.path)
        if file_digest(path, *region) != sample_digest(backing.pages, 0, backing.size):
            return None
    # The link of a deleted file has a suffix, and so leads nowhere.
    if (inode := inode_of(path)) is None:
        return None
    digest = None if is_pickling_for_child() else file_digest(path, *region)
    return FileIdentity((path, backing.path), inode, digest, *region)


def _remap(
    file: FileIdentity | str,
    offset: int,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    dtype: AnyDtype,
) -> MemoryPart:
    """Unpickles a memmap. Earlier releases stored a bare path as `file`."""
    path = file if isinstance(file, str) else file.find()
    try:
        return MemoryPart(np.ndarray(shape, dtype, np.memmap(path, np.uint8, "r"), offset, strides))
    except (TypeError, ValueError) as error:
        raise OSError(f"{printable(path)}: the file has become too short for its array") from error


class TensorPart:
    """Holds no array: `share_memory_` moves a tensor's data, and leaves its arrays behind."""

    path, is_mapped = None, False

    def __init__(self, tensor: Any, indices: tuple[BasicIndex, ...] = ()) -> None:
        self.tensor = tensor
        self._indices = indices
        self.shape = self.array.shape if indices else tuple(tensor.shape)

    @property
    def location(self) -> Location:
        return MemoryPart(self.array).location

    def for_core(self) -> CoreShard:
        return self.array, False

    @property
    def is_editable(self) -> bool:
        return not self.tensor.is_shared()

    def report_to(self, context: ReadContext, is_copied: bool) -> None:
        """Tell a plan that it reads memory which `share_memory_` could move."""
        from stoker.columns.tensor_storage import CAN_OUTLAST_SHARING

        context.guards.watch_address(self.tensor)
        if not (is_copied or CAN_OUTLAST_SHARING):
            context.unsafe_to_read_ahead = (
                "a large or shared tensor is read in worker processes, since with this version of "
                "torch share_memory_() would free its memory under stoker's threads"
            )

    def view(self, index: BasicIndex) -> "TensorPart":
        return TensorPart(self.tensor, (*self._indices, index))

    def __reduce__(self) -> tuple[Any, ...]:
        return MemoryPart, (self.array,)

    @property
    def array(self) -> AnyArray:
        from stoker.columns.tensor_storage import lasting_array

        whole = lasting_array(self.tensor)
        array: AnyArray = functools.reduce(operator.getitem, self._indices, whole)
        return array


@dataclasses.dataclass(frozen=True)
class BitsPart:
    """Booleans of one bit each, which the core unpacks as it copies them."""

    packed: FilePart | MemoryPart
    first_bit: int
    shape: tuple[int, ...]

    is_editable = False

    @property
    def path(self) -> str | None:
        return self.packed.path

    @property
    def location(self) -> Location:
        return *self.packed.location[:2], self.shape, (self.first_bit,)

    def for_core(self) -> tuple[CoreShard, int, tuple[int, ...]]:
        return self.packed.for_core(), self.first_bit, self.shape

    def view(self, index: BasicIndex) -> "BitsPart | MemoryPart":
        """A run of rows stays packed, and anything else is a copy."""
        of_rows: slice = index[0]
        rows, row_shape = range(self.shape[0])[of_rows], self.shape[1:]
        if rows.step == 1 and len(index) == 1:
            first_bit = self.first_bit + rows.start * math.prod(row_shape)
            return BitsPart(self.packed, first_bit, (len(rows), *row_shape))
        whole = _core.Table([self.for_core()], row_shape, 1, [], [])
        bits = _core.Column.windows(whole, self.shape[0], 1).sample(0, np.dtype(bool), 0)
        return MemoryPart(bits[index])


Part = FilePart | MemoryPart | TensorPart | BitsPart
