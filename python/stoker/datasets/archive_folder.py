"""Class folders inside a zip or tar, listed as if it had been unpacked."""

import errno
import functools
import itertools
import os
import re

import numpy as np
from numpy.typing import NDArray

from stoker._util.text import printable
from stoker.columns.archive_index import CacheDir, IndexedArchives, MemberList
from stoker.columns.array_files import PathLike
from stoker.columns.remote import is_url, shown
from stoker.datasets import listing
from stoker.datasets.bucket_folder import BucketFolder
from stoker.datasets.listing import Extensions
from stoker.datasets.stored_folder import Folder, StoredFolder

_REMOTE_ARCHIVE = re.compile(r"(\w+://[^/]*/.*?\.(?:zip|tar|tar\.\w+|tgz))(/.*)?", re.IGNORECASE)


def find_archive(root: PathLike, cache_dir: CacheDir = None) -> StoredFolder | None:
    """The archive that `root` names or leads into, as `data.zip/train` does. It is not read yet.

    Any other URL gives the folder of a bucket.
    """
    if is_url(root):
        return _find_remote(root, cache_dir)
    if not isinstance(root, str | os.PathLike):
        return None
    path, inner = os.fsdecode(os.path.expanduser(root)), None
    while not os.path.exists(path):
        parent, name = os.path.split(path)
        if parent == path:
            return None
        path, inner = parent, [name, *(inner or ())] if name else inner
    return ArchiveFolder(path, inner, cache_dir) if os.path.isfile(path) else None


def _find_remote(url: str, cache_dir: CacheDir) -> StoredFolder:
    is_web = url.startswith("http")
    if is_web and "?" in url:
        return ArchiveFolder(url, None, cache_dir)
    if found := _REMOTE_ARCHIVE.fullmatch(url):
        inner = [name for name in (found[2] or "").split("/") if name]
        return ArchiveFolder(found[1], inner or None, cache_dir)
    if is_web and url.endswith("/"):
        raise ValueError(f"{shown(url)}: a web server cannot be listed. Serve a zip of the folder")
    return ArchiveFolder(url, None, cache_dir) if is_web else BucketFolder(url)


class ArchiveFolder(StoredFolder):
    """The root of a folder dataset.

    Args:
        location: The archive.
        inner: The names that lead to the root inside it. With None, folders around everything
            are passed through.
        cache_dir: Where the index is kept.
    """

    def __init__(self, location: str, inner: list[str] | None, cache_dir: CacheDir) -> None:
        self._location, self._cache_dir = location, cache_dir
        self._inner = None if inner is None else tuple(name for name in inner if name != ".")

    @functools.cached_property
    def _archives(self) -> IndexedArchives:
        try:
            return IndexedArchives([self._location], self._cache_dir)
        except ValueError as error:
            if not str(error).endswith("neither a tar nor a zip file"):
                raise
            cause = "Not a directory, a tar or a zip"
            name = shown(self._location) if is_url(self._location) else self._location
            raise NotADirectoryError(errno.ENOTDIR, cause, name) from None

    @property
    def was_read(self) -> bool:
        return "_archives" in vars(self)

    def _files(self, ids: NDArray[np.int64]) -> MemberList:
        return MemberList(self._archives, ids)

    def _all_ids(self) -> NDArray[np.int64]:
        return self._archives.core.folders(None, (), False)[0]

    def _list(self, extensions: Extensions, skip_hidden: bool) -> tuple[str, list[Folder]]:
        ids, rows = self._archives.core.folders(
            listing.endings(extensions), listing.noteworthy(extensions), skip_hidden
        )
        ends = itertools.accumulate(count for _, count, _, _ in rows)
        folders = [
            Folder(tuple(filter(None, path.split("/"))), ids[end - count : end], left_out, links)
            for (path, count, left_out, links), end in zip(rows, ends, strict=True)
        ]
        inner = _wrapper(folders) if self._inner is None else self._inner
        root, inside = "/".join([self._archives.names[0], *inner]), _below(inner, folders)
        if inner and not inside:
            tops = sorted({folder.parts[0] for folder in folders if folder.parts})
            raise FileNotFoundError(
                f"{printable(root)} is no folder. The archive has {tops!r:.300}"
            )
        return root, inside


def _below(parts: tuple[str, ...], folders: list[Folder]) -> list[Folder]:
    depth = len(parts)
    return [it._replace(parts=it.parts[depth:]) for it in folders if it.parts[:depth] == parts]


def _wrapper(folders: list[Folder]) -> tuple[str, ...]:
    """The folders around everything. One that holds most of its files itself is the only class."""
    visible = [folder for folder in folders if not any(map(listing.is_hidden, folder.parts[:1]))]
    depth = 0
    while len({folder.parts[depth] for folder in visible if len(folder.parts) > depth}) == 1:
        own = sum(len(folder.files) for folder in visible if len(folder.parts) == depth + 1)
        deeper = [
            folder
            for folder in visible
            if len(folder.parts) > depth + 1 and not listing.is_hidden(folder.parts[depth + 1])
        ]
        if not deeper or (own and own >= sum(len(folder.files) for folder in deeper)):
            break
        visible, depth = deeper, depth + 1
    return visible[0].parts[:depth] if depth else ()
