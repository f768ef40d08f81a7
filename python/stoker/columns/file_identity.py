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

from stoker._util.text import printable

# A digest covers this many blocks, spread evenly from a file's start to its end.
_BLOCKS = 64
_BLOCK_BYTES = 4096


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


def file_digest(path: str, start: int = 0, size: int | None = None) -> bytes | None:
    """The `sample_digest` of a file, or None if there is no regular file to read."""
    with contextlib.suppress(FileNotFoundError, NotADirectoryError, PermissionError):
        status = os.stat(path)
        if stat.S_ISREG(status.st_mode):
            with open(path, "rb", buffering=0) as file:
                return sample_digest(file, start, status.st_size if size is None else size)
    return None


def inode_of(path: str) -> int | None:
    try:
        return os.stat(path).st_ino
    except OSError:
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
