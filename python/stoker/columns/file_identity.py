"""Finds a file again after pickling, and tells it from another file that has taken its path.

An inode does not survive a copy to another machine, and unrelated files can share a size and a
date. So a pickle also holds a digest of a sample of the file's bytes.
"""

import contextlib
import hashlib
import os
import stat
from multiprocessing.context import get_spawning_popen
from typing import NamedTuple, Protocol

from stoker import _core
from stoker._util.text import printable

# A digest covers this many blocks, spread evenly from a file's start to its end.
_BLOCKS = 64
_BLOCK_BYTES = 4096
# A copy of a folder is recognised by the first bytes of a few of its files.
_PROBES = 8
_PROBE_BYTES = 16 << 10
# A list of paths may span many directories, and gets more.
_LIST_PROBES = 32


class Readable(Protocol):
    def seek(self, position: int, /) -> object: ...

    def read(self, size: int, /) -> bytes: ...


def sample_digest(file: Readable, start: int, size: int) -> bytes:
    """A digest of `size` bytes from `start`: of all of them up to 256 KiB, and else of a sample."""
    digest = hashlib.blake2b(digest_size=16)
    last = max(size - _BLOCK_BYTES, 0)
    count = min(_BLOCKS, size // _BLOCK_BYTES + 2)
    for number in range(count):
        file.seek(start + last * number // (count - 1))
        digest.update(file.read(min(size, _BLOCK_BYTES)))
    return digest.digest()


def file_digest(path: str, start: int = 0, size: int | None = None, flags: int = 0) -> bytes | None:
    """The `sample_digest` of a file, or None if there is no regular file to read.

    `flags` are added to those of `os.open`.
    """
    with contextlib.suppress(FileNotFoundError, NotADirectoryError, PermissionError):
        status = os.stat(path)
        if stat.S_ISREG(status.st_mode):
            with open(
                path, "rb", buffering=0, opener=lambda _, usual: os.open(path, usual | flags)
            ) as file:
                return sample_digest(file, start, status.st_size if size is None else size)
    return None


def inode_of(path: str) -> int | None:
    try:
        return os.stat(path).st_ino
    except (OSError, ValueError):
        return None


def is_pickling_for_child() -> bool:
    """Whether the pickle is for a process that is being spawned, which sees the same inodes."""
    return get_spawning_popen() is not None


class FileIdentity(NamedTuple):
    """A file is recognised by its inode or by its digest, of those that are given."""

    # Where to look: the path without links, then as the user gave it, for other machines' links.
    paths: tuple[str, ...]
    inode: int | None
    digest: bytes | None
    # The range of bytes that the digest covers.
    start: int = 0
    size: int | None = None

    def find(self) -> str:
        """The path at which the file is now, without links."""
        for path in self.paths:
            if (self.inode is not None and inode_of(path) == self.inode) or (
                self.digest is not None and file_digest(path, self.start, self.size) == self.digest
            ):
                return os.path.realpath(path)
        # A file that is missing or unreadable is reported as such.
        open(next(filter(os.path.isfile, self.paths), self.paths[0]), "rb").close()
        raise file_changed(self.paths[0])


def file_changed(path: str) -> OSError:
    return OSError(
        f"{printable(path)}: the file was changed or replaced after it was opened; open it again"
    )


class RootIdentity:
    """Notices when a rename or a link has put other files in the place of a listed folder."""

    def __init__(self, root: str, paths: _core.PathList) -> None:
        self._root, self._inode = root, inode_of(root)
        self._digests = {path: _head_digest(path) for path in _spread(paths, _PROBES)}

    def check(self, base: str) -> None:
        """Raises OSError if the root, relative to `base`, is neither the folder nor its copy."""
        inode = inode_of(os.path.join(base, self._root))
        if inode in (None, self._inode):
            return
        for path, digest in self._digests.items():
            if digest and _head_digest(os.path.join(base, path)) not in (None, digest):
                raise OSError(
                    f"{printable(self._root)} is no longer the directory that was listed, and "
                    f"{printable(path)} is another file: make the dataset again"
                )
        self._inode = inode


def _head_digest(path: str) -> bytes | None:
    # A file that cannot be read, or that another process has leased, is reported or waited for
    # when its sample is loaded.
    with contextlib.suppress(OSError, ValueError):
        return file_digest(path, 0, _PROBE_BYTES, getattr(os, "O_NONBLOCK", 0))
    return None


def _spread(paths: _core.PathList, count: int) -> list[str]:
    """Up to `count` paths, at even steps from the first to the last."""
    rows = {(len(paths) - 1) * step // (count - 1) for step in range(count)}
    return [paths[row] for row in sorted(rows) if len(paths)]


def identify_roots(paths: _core.PathList) -> dict[str, RootIdentity]:
    """The identities of the directories of a sample of the paths. A link is its own root."""
    members: dict[str, list[str]] = {}
    for path in _spread(paths, _LIST_PROBES):
        members.setdefault(path if os.path.islink(path) else os.path.dirname(path), []).append(path)
    return {
        root: RootIdentity(root or os.curdir, _core.PathList(files))
        for root, files in members.items()
    }
