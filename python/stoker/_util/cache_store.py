"""Opens the two files of a cache, and hands them on to worker processes."""

import contextlib
import errno
import functools
import hashlib
import os
import shutil
import tempfile
import time
import weakref
from collections.abc import Callable, Iterator
from multiprocessing import reduction
from typing import NamedTuple, Protocol

import PIL

from stoker import _core
from stoker._util.cache_folder import CacheFolder
from stoker._util.warn import warn

# In the order in which the core counts them.
TIERS = ("index", "pixels", "remote")

# How long to wait for another process that is opening the folder. It may have been stopped.
_LOCK_SECONDS = 5.0
_LOCK_POLL_SECONDS = 0.002
# The rest is left for checkpoints and logs.
_SHARE_OF_FREE_SPACE = 0.9
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.ENOMEM)
# What some network and FUSE file systems answer to `flock` or `mmap`.
_UNSUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.ENODEV)


class _Terms(NamedTuple):
    in_memory: bool
    budget: int
    # Names all that decides a picture's pixels, beside its file and its transform.
    build: str


class _SentDescriptor(Protocol):
    def detach(self) -> int: ...


class CacheStore:
    """An open cache. Forked workers inherit it, and it pickles for those that are being spawned."""

    def __init__(self, table: int, arena: int, terms: _Terms, *, is_alone: bool) -> None:
        """The descriptors stay the caller's."""
        self.core = _core.Cache(table, arena, *terms, is_alone)
        self.budget = terms.budget
        self._terms = terms
        self._descriptors = os.dup(table), os.dup(arena)
        for descriptor in self._descriptors:
            weakref.finalize(self, os.close, descriptor).atexit = False

    def __reduce__(self) -> tuple[Callable[..., "CacheStore"], tuple[object, ...]]:
        return _receive, (*map(reduction.DupFd, self._descriptors), self._terms)


def _receive(table: _SentDescriptor, arena: _SentDescriptor, terms: _Terms) -> CacheStore:
    with _closing(table.detach()) as first, _closing(arena.detach()) as second:
        return CacheStore(first, second, terms, is_alone=False)


def open_store(budget: int, cache_dir: str | None) -> CacheStore | None:
    """Open the cache in a folder, or a new one in memory. Warns and gives None if there is no room.

    Raises:
        OSError: `cache_dir` cannot be used.
    """
    if os.name != "posix":
        warn("the cache has no effect: it needs Linux or macOS")
        return None
    try:
        return _open_in_memory(budget) if cache_dir is None else _open_in_folder(budget, cache_dir)
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        warn(f"the cache has no effect: there is no room for it ({os.strerror(error.errno)})")
        return None


def _open_in_memory(budget: int) -> CacheStore:
    import fcntl

    with _closing(_nameless_file()) as table, _closing(_nameless_file()) as arena:
        fcntl.fcntl(table, fcntl.F_SETFL, os.O_APPEND)
        terms = _Terms(hasattr(os, "memfd_create"), budget, "")
        return CacheStore(table, arena, terms, is_alone=True)


def _nameless_file() -> int:
    """It goes with its last process. On Linux it is memory that /dev/shm's size does not limit."""
    if hasattr(os, "memfd_create"):
        return os.memfd_create("stoker-cache")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


def _open_in_folder(budget: int, cache_dir: str) -> CacheStore:
    path, flags = CacheFolder(cache_dir).path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW
    with (
        _closing(os.open(os.path.join(path, "table"), flags | os.O_APPEND, 0o600)) as table,
        _closing(os.open(os.path.join(path, "entries"), flags, 0o600)) as arena,
    ):
        held = os.fstat(table).st_size + os.fstat(arena).st_size
        room = held + int(_SHARE_OF_FREE_SPACE * shutil.disk_usage(path).free)
        if room < budget:
            warn(f"the disk of cache_dir={cache_dir!r} has room for only {room / 1e6:,.0f} MB")
        terms = _Terms(False, min(budget, room), _build())
        try:
            with _joining(table) as is_alone:
                return CacheStore(table, arena, terms, is_alone=is_alone)
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
            raise OSError(
                error.errno,
                f"cache_dir={cache_dir!r} cannot be used: its file system cannot lock or map "
                "files. Choose a folder on a local disk",
            ) from None


@contextlib.contextmanager
def _joining(table: int) -> Iterator[bool]:
    """Tell whether no other loader has the cache open. If so, others wait until the block ends.

    Each loader holds a shared lock, which goes with its last descriptor, even after a kill.
    """
    import fcntl

    def lock(*kinds: int) -> int | None:
        deadline = time.monotonic() + _LOCK_SECONDS
        while time.monotonic() < deadline:
            for kind in kinds:
                with contextlib.suppress(BlockingIOError):
                    fcntl.flock(table, kind | fcntl.LOCK_NB)
                    return kind
            time.sleep(_LOCK_POLL_SECONDS)
        return None

    is_alone = lock(fcntl.LOCK_EX, fcntl.LOCK_SH) == fcntl.LOCK_EX
    try:
        yield is_alone
    finally:
        if is_alone:
            lock(fcntl.LOCK_SH)


@contextlib.contextmanager
def _closing(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@functools.cache
def _build() -> str:
    """A version number would not tell two builds from source apart."""
    with open(_core.__file__, "rb") as core:
        digest = hashlib.file_digest(core, "sha256").hexdigest()
    return f"{_core.VERSION} {digest} {PIL.__version__}"
