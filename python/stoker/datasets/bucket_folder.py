"""Class folders in a bucket, listed as if they had been downloaded."""

import functools
import itertools
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from stoker.columns.remote import UrlList, list_prefixes, shown
from stoker.datasets import listing
from stoker.datasets.listing import Extensions
from stoker.datasets.stored_folder import Folder, StoredFolder


class BucketFolder(StoredFolder):
    """The objects below a prefix, such as `s3://bucket/train`. They are listed on first use."""

    def __init__(self, url: str) -> None:
        self._root = url.rstrip("/")

    @property
    def was_read(self) -> bool:
        return "_contents" in vars(self)

    @functools.cached_property
    def _contents(self) -> tuple[UrlList, list[tuple[str, int]]]:
        """All objects in torchvision's order, and the path and the count of each folder's."""
        ((loose, classes),) = list_prefixes([self._root], recursive=False)
        # The pages of one listing come one after the other, so each class gets its own.
        listings = list_prefixes([f"{self._root}/{name}" for name in classes], recursive=True)
        by_folder: dict[str, list[tuple[str, int]]] = {name: [] for name in ("", *classes)}
        for top, (objects, _) in zip(("", *classes), [(loose, []), *listings], strict=True):
            for key, _, version in objects:
                folder, _, name = f"{top}/{key}".lstrip("/").rpartition("/")
                by_folder.setdefault(folder, []).append((name, version))
        markers = {
            f"{top}/{key}"
            for top, (objects, _) in zip(classes, listings, strict=True)
            for key, size, _ in objects
            if size == 0
        }
        # An empty object with a folder's name only marks that folder.
        for marker in markers & {parent for path in by_folder for parent in _ancestry(path)}:
            folder, _, name = marker.rpartition("/")
            by_folder[folder] = [file for file in by_folder[folder] if file[0] != name]
        folders = [(path, sorted(files)) for path, files in sorted(by_folder.items())]
        urls = (
            "/".join(filter(None, (self._root, path, name)))
            for path, files in folders
            for name, _ in files
        )
        versions = [version for _, files in folders for _, version in files]
        return UrlList.of(urls, versions), [(path, len(files)) for path, files in folders]

    def _files(self, ids: NDArray[np.int64]) -> UrlList:
        return UrlList(self._contents[0].core.take(ids))

    def _all_ids(self) -> NDArray[np.int64]:
        return np.arange(len(self._contents[0]), dtype=np.int64)

    def _list(self, extensions: Extensions, skip_hidden: bool) -> tuple[str, list[Folder]]:
        objects, counts = self._contents
        endings = None if extensions is None else tuple(listing.endings(extensions) or ())
        noteworthy, numbered, folders = listing.noteworthy(extensions), enumerate(objects), []
        for path, count in counts:
            taken, left_out = [], []
            for number, url in itertools.islice(numbered, count):
                name = url.rpartition("/")[2]
                if skip_hidden and listing.is_hidden(name):
                    continue
                if endings is None or name.lower().endswith(endings):
                    taken.append(number)
                elif name.lower().endswith(noteworthy) and not listing.is_hidden(name):
                    left_out.append(name)
            parts = tuple(filter(None, path.split("/")))
            folders.append(Folder(parts, np.array(taken, np.int64), left_out, []))
        return shown(self._root), folders


def _ancestry(path: str) -> Iterator[str]:
    return itertools.accumulate(path.split("/"), "{}/{}".format)
