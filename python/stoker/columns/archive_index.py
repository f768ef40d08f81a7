"""Archives with their indexes, and lists of their members. Both can be pickled."""

import os
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stoker import _core
from stoker._util.cache_folder import CacheFolder
from stoker._util.text import printable
from stoker.columns.encoded_files import EncodedFiles
from stoker.columns.remote import are_urls, open_objects

CacheDir = str | os.PathLike[str] | None
_State = tuple[list[str], list[_core.RemoteObject], str, list[bytes], list[int]]


class IndexedArchives:
    """Indexes tar and zip files, except those whose index `cache_dir` has kept."""

    def __init__(self, locations: list[str], cache_dir: CacheDir) -> None:
        folder = None if cache_dir is None else CacheFolder(cache_dir)
        # A remote object is pickled with its version, so that workers notice a change.
        self._remote = open_objects(locations) if are_urls(locations) else []
        self._paths, self.base = [] if self._remote else locations, _core.PathList(()).base
        objects = self._open()
        self.names = objects.names
        if folder is None:
            self.core = _core.Archives(objects, ())
            return
        files = _core.Archives.index_names(objects)
        self.core = _core.Archives(objects, map(folder.read, files))
        for number in self.core.newly_indexed:
            # If the disk is full, the next run indexes again.
            folder.write(files[number], [self.core.save_index(number)])

    def _open(self) -> _core.Objects:
        if self._remote:
            return _core.Objects.remote(self._remote)
        return _core.Objects.files(self._paths, self.base)

    def __getstate__(self) -> _State:
        saved = [self.core.save_index(number) for number in range(len(self.names))]
        return self._paths, self._remote, self.base, saved, self.core.checksums()

    def __setstate__(self, state: _State) -> None:
        self._paths, self._remote, self.base, saved, checksums = state
        for first in self._paths[:1]:
            if os.path.exists(first) and not os.path.exists(os.path.join(self.base, first)):
                self.base = os.getcwd()
        objects = self._open()
        self.names = objects.names
        # A copy of an archive, as on another machine, is indexed again and then compared.
        self.core = _core.Archives(objects, saved)
        for name, then, now in zip(self.names, checksums, self.core.checksums(), strict=True):
            if then != now:
                raise OSError(f"{printable(name)} has changed since it was opened; open it again")

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __str__(self) -> str:
        more = len(self.names) - 1
        return printable(self.names[0]) + (f" and {more} more" if more else "")


class MemberList(EncodedFiles):
    """Chosen members of archives. As a sequence, it gives each one's name below its archive's."""

    core: _core.Members

    def __init__(self, archives: IndexedArchives, members: _core.Members | ArrayLike) -> None:
        self.archives = archives
        self.core = (
            members
            if isinstance(members, _core.Members)
            else archives.core.members(np.ascontiguousarray(members, np.int64))
        )

    def __reduce__(self) -> tuple[type[Self], tuple[IndexedArchives, NDArray[np.int64]]]:
        return type(self), (self.archives, self.core.ids())

    def read(self, row: int) -> bytes:
        """The member's unpacked bytes."""
        file: bytes = self.core.column("bytes", ()).sample(row, np.dtype(np.uint8), 0).tobytes()
        return file
