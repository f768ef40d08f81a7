"""Class folders inside a zip or tar, listed as if it had been unpacked."""

import errno
import functools
import itertools
import os
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stoker._util.text import printable
from stoker._util.warn import warn
from stoker.columns.archive_index import CacheDir, IndexedArchives, MemberList
from stoker.columns.array_files import PathLike
from stoker.datasets import listing
from stoker.datasets.listing import IMG_EXTENSIONS, Extensions, Label, Listing


class _Folder(NamedTuple):
    # The names that lead to it from the top of the archive.
    parts: tuple[str, ...]
    # The members that have the wanted extensions, sorted by name.
    files: NDArray[np.int64]
    left_out: list[str]
    links: list[str]


def find_archive(root: PathLike, cache_dir: CacheDir = None) -> "ArchiveFolder | None":
    """The archive that `root` names or leads into, as `data.zip/train` does. It is not read yet."""
    if not isinstance(root, str | os.PathLike):
        return None
    path, inner = os.fsdecode(os.path.expanduser(root)), None
    while not os.path.exists(path):
        parent, name = os.path.split(path)
        if parent == path:
            return None
        path, inner = parent, [name, *(inner or ())] if name else inner
    return ArchiveFolder(path, inner, cache_dir) if os.path.isfile(path) else None


class ArchiveFolder:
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
        self._last_scan: tuple[object, tuple[str, list[_Folder]]] | None = None

    def __getstate__(self) -> dict[str, object]:
        kept = {name: value for name, value in vars(self).items() if name != "_ids_by_path"}
        return {**kept, "_last_scan": None}

    @functools.cached_property
    def _archives(self) -> IndexedArchives:
        try:
            return IndexedArchives([self._location], self._cache_dir)
        except ValueError as error:
            if not str(error).endswith("neither a tar nor a zip file"):
                raise
            cause = "Not a directory, a tar or a zip"
            raise NotADirectoryError(errno.ENOTDIR, cause, self._location) from None

    @property
    def was_read(self) -> bool:
        return "_archives" in vars(self)

    def class_names(
        self, extensions: Extensions, is_valid_file: Callable[[str], bool] | None, skip_hidden: bool
    ) -> list[str]:
        """The subfolders, except hidden ones that hold no samples."""
        root, folders = self._scan(extensions, skip_hidden)
        classes = {
            parts[0]
            for parts, files, _, _ in folders
            if parts and (not listing.is_hidden(parts[0]) or len(self._valid(files, is_valid_file)))
        }
        return listing.checked_classes(root, sorted(classes))

    def list_files(
        self,
        class_to_idx: Mapping[str, Label],
        extensions: Extensions,
        is_valid_file: Callable[[str], bool] | None,
        allow_empty: bool,
        skip_hidden: bool,
    ) -> Listing:
        listing.check_selection(class_to_idx, extensions, is_valid_file)
        root, folders = self._scan(extensions, skip_hidden)
        self._last_scan = None
        by_class: dict[str, list[_Folder]] = {name: [] for name in sorted(class_to_idx)}
        # A subclass may name a class by a longer path, such as "animals/cat".
        depth = 1 + max(name.count("/") for name in by_class)
        for folder in folders:
            for name in itertools.accumulate(folder.parts[:depth], "{}/{}".format):
                if name in by_class:
                    by_class[name].append(
                        folder._replace(files=self._valid(folder.files, is_valid_file))
                    )
        taken = list(itertools.chain(*by_class.values()))
        self._warn_of_odd_files(root, [top for top in folders if not top.parts], taken, extensions)
        ids = np.concatenate([np.empty(0, np.int64), *(folder.files for folder in taken)])
        counts = [sum(len(folder.files) for folder in each) for each in by_class.values()]
        members = MemberList(self._archives, ids)
        return listing.checked_listing(root, members, counts, class_to_idx, extensions, allow_empty)

    def find(self, paths: Iterable[PathLike]) -> MemberList | None:
        """The members with these paths, or None if any is not in the archive."""
        ids = [self._ids_by_path.get(os.fsdecode(path)) for path in paths]
        return None if None in ids else MemberList(self._archives, np.array(ids, np.int64))

    @functools.cached_property
    def _ids_by_path(self) -> dict[str, int]:
        ids, _ = self._archives.core.folders(None, (), False)
        return dict(zip(MemberList(self._archives, ids), ids.tolist(), strict=True))

    def _valid(
        self, files: NDArray[np.int64], is_valid_file: Callable[[str], bool] | None
    ) -> NDArray[np.int64]:
        if is_valid_file is None:
            return files
        return files.compress([bool(is_valid_file(it)) for it in MemberList(self._archives, files)])

    def _scan(self, extensions: Extensions, skip_hidden: bool) -> tuple[str, list[_Folder]]:
        """The root's path, and the folders from there on, with their names counted from it."""
        if self._last_scan is not None and self._last_scan[0] == (extensions, skip_hidden):
            return self._last_scan[1]
        ids, rows = self._archives.core.folders(
            listing.endings(extensions), listing.noteworthy(extensions), skip_hidden
        )
        ends = itertools.accumulate(count for _, count, _, _ in rows)
        folders = [
            _Folder(tuple(filter(None, path.split("/"))), ids[end - count : end], left_out, links)
            for (path, count, left_out, links), end in zip(rows, ends, strict=True)
        ]
        inner = _wrapper(folders) if self._inner is None else self._inner
        root, inside = "/".join([self._archives.names[0], *inner]), _below(inner, folders)
        if inner and not inside:
            tops = sorted({folder.parts[0] for folder in folders if folder.parts})
            raise FileNotFoundError(
                f"{printable(root)} is no folder. The archive has {tops!r:.300}"
            )
        shown = [it for it in inside if not (skip_hidden and any(map(listing.is_hidden, it.parts)))]
        self._last_scan = (extensions, skip_hidden), (root, shown)
        return root, shown

    def _warn_of_odd_files(
        self, root: str, top: list[_Folder], taken: list[_Folder], extensions: Extensions
    ) -> None:
        def paths(folder: _Folder, names: list[str]) -> list[str]:
            return ["/".join([root, *folder.parts, name]) for name in names]

        hidden = [
            "/".join([root, *folder.parts])
            for folder in taken
            if len(folder.files) and any(map(listing.is_hidden, folder.parts))
        ]
        listing.warn_of_hidden(hidden)
        if links := [path for folder in top + taken for path in paths(folder, folder.links)]:
            warn(f"links to no file of the archive are left out: {listing.first_few(links)}")
        if extensions == IMG_EXTENSIONS:
            others = [path for folder in taken for path in paths(folder, folder.left_out)]
            loose = [
                path
                for folder in top
                for path in (
                    *MemberList(self._archives, folder.files),
                    *paths(folder, folder.left_out),
                )
                if not listing.is_hidden(os.path.basename(path))
            ]
            listing.warn_of_left_out(len(others), next(iter(others), None), loose)


def _below(parts: tuple[str, ...], folders: list[_Folder]) -> list[_Folder]:
    depth = len(parts)
    return [it._replace(parts=it.parts[depth:]) for it in folders if it.parts[:depth] == parts]


def _wrapper(folders: list[_Folder]) -> tuple[str, ...]:
    """The folders around everything. One that holds most of its files itself is the only class."""
    shown = [folder for folder in folders if not any(map(listing.is_hidden, folder.parts[:1]))]
    depth = 0
    while len({folder.parts[depth] for folder in shown if len(folder.parts) > depth}) == 1:
        own = sum(len(folder.files) for folder in shown if len(folder.parts) == depth + 1)
        deeper = [
            folder
            for folder in shown
            if len(folder.parts) > depth + 1 and not listing.is_hidden(folder.parts[depth + 1])
        ]
        if not deeper or (own and own >= sum(len(folder.files) for folder in deeper)):
            break
        shown, depth = deeper, depth + 1
    return shown[0].parts[:depth] if depth else ()
