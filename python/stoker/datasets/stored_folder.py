"""The base of class folders that are no directory: those in an archive or in a bucket."""

import functools
import itertools
import os
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stoker._util.warn import warn
from stoker.columns.array_files import PathLike
from stoker.columns.encoded_files import EncodedFiles
from stoker.datasets import listing
from stoker.datasets.listing import IMG_EXTENSIONS, Extensions, Label, Listing


class Folder(NamedTuple):
    # The names that lead to it from the top.
    parts: tuple[str, ...]
    # The ids of the files that have the wanted extensions, sorted by name.
    files: NDArray[np.int64]
    left_out: list[str]
    links: list[str]


class StoredFolder:
    """The root of a folder dataset. A subclass lists the files, and numbers them with ids."""

    _last_scan: tuple[object, tuple[str, list[Folder]]] | None = None

    @property
    def was_read(self) -> bool:
        raise NotImplementedError

    def _list(self, extensions: Extensions, skip_hidden: bool) -> tuple[str, list[Folder]]:
        """The root's path, and the folders from there on, with their names counted from it."""
        raise NotImplementedError

    def _files(self, ids: NDArray[np.int64]) -> EncodedFiles:
        raise NotImplementedError

    def _all_ids(self) -> NDArray[np.int64]:
        raise NotImplementedError

    def __getstate__(self) -> dict[str, object]:
        kept = {name: value for name, value in vars(self).items() if name != "_ids_by_path"}
        return {**kept, "_last_scan": None}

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
        by_class: dict[str, list[Folder]] = {name: [] for name in sorted(class_to_idx)}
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
        members = self._files(ids)
        return listing.checked_listing(root, members, counts, class_to_idx, extensions, allow_empty)

    def find(self, paths: Iterable[PathLike]) -> EncodedFiles | None:
        """The files with these paths, or None if any lies elsewhere."""
        ids = [self._ids_by_path.get(os.fsdecode(path)) for path in paths]
        return None if None in ids else self._files(np.array(ids, np.int64))

    @functools.cached_property
    def _ids_by_path(self) -> dict[str, int]:
        ids = self._all_ids()
        return dict(zip(self._files(ids), ids.tolist(), strict=True))

    def _valid(
        self, files: NDArray[np.int64], is_valid_file: Callable[[str], bool] | None
    ) -> NDArray[np.int64]:
        if is_valid_file is None:
            return files
        return files.compress([bool(is_valid_file(it)) for it in self._files(files)])

    def _scan(self, extensions: Extensions, skip_hidden: bool) -> tuple[str, list[Folder]]:
        if self._last_scan is not None and self._last_scan[0] == (extensions, skip_hidden):
            return self._last_scan[1]
        root, inside = self._list(extensions, skip_hidden)
        shown = [it for it in inside if not (skip_hidden and any(map(listing.is_hidden, it.parts)))]
        self._last_scan = (extensions, skip_hidden), (root, shown)
        return root, shown

    def _warn_of_odd_files(
        self, root: str, top: list[Folder], taken: list[Folder], extensions: Extensions
    ) -> None:
        def paths(folder: Folder, names: list[str]) -> list[str]:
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
                    *self._files(folder.files),
                    *paths(folder, folder.left_out),
                )
                if not listing.is_hidden(os.path.basename(path))
            ]
            listing.warn_of_left_out(len(others), next(iter(others), None), loose)
