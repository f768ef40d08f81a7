"""Finds a folder's classes and files, and tells the user what looks unintended."""

import bisect
import itertools
import operator
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stoker import _core
from stoker._util.ranks import rank_cores
from stoker._util.text import printable
from stoker._util.warn import warn
from stoker.columns.array_files import PathLike
from stoker.columns.encoded_files import EncodedFiles

IMG_EXTENSIONS = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")
_OTHER_PICTURES = (".gif", ".jfif", ".jpe", ".avif", ".heic", ".heif", ".jp2", ".jxl")
# Listing waits for the disk or the network more than it computes.
_MIN_SCAN_THREADS = 4

Extensions = str | Sequence[str] | None
# An int, unless a subclass overrides `find_classes`.
Label: TypeAlias = Any


class Listing(NamedTuple):
    """A folder's samples in flat buffers. The files of each class lie together."""

    paths: _core.PathList | EncodedFiles
    class_labels: list[Label]
    # For each class, its number of files, and the running total of those.
    counts: list[int]
    ends: list[int]

    def sample(self, index: int) -> tuple[str, Label]:
        row = operator.index(index)
        if not -len(self.paths) <= row < len(self.paths):
            raise IndexError(f"index {row} is out of range for {len(self.paths)} samples")
        row %= len(self.paths)
        return self.paths[row], self.class_labels[bisect.bisect_right(self.ends, row)]

    def targets(self) -> list[Label]:
        return [
            label
            for label, count in zip(self.class_labels, self.counts, strict=True)
            for _ in range(count)
        ]

    def label_array(self) -> NDArray[np.int64] | None:
        if not all(type(label) is int for label in self.class_labels):
            return None
        return np.repeat(np.array(self.class_labels, np.int64), self.counts)

    def samples(self) -> list[tuple[str, Label]]:
        return list(zip(self.paths, self.targets(), strict=True))  # type: ignore[arg-type]


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def endings(extensions: Extensions) -> list[str] | None:
    if extensions is None:
        return None
    return [extensions] if isinstance(extensions, str) else list(extensions)


def noteworthy(extensions: Extensions) -> tuple[str, ...]:
    """The endings of files that are not taken, but that the user may have expected to be."""
    return _OTHER_PICTURES if extensions == IMG_EXTENSIONS else ()


def _scan(root: str, classes: list[str], extensions: Extensions, skip_hidden: bool) -> _core.Scan:
    threads = min(max(_MIN_SCAN_THREADS, rank_cores()), 32)
    return _core.scan_classes(
        root, classes, endings(extensions), noteworthy(extensions), skip_hidden, threads
    )


def class_names(
    directory: PathLike,
    extensions: Extensions,
    is_valid_file: Callable[[str], bool] | None,
    skip_hidden: bool,
) -> list[str]:
    """The subfolders, except links back to the root and hidden ones that hold no samples."""
    root = os.fsdecode(os.path.expanduser(directory))
    real_root = os.path.join(os.path.realpath(root), "")

    def is_class(entry: os.DirEntry[str]) -> bool:
        if not os.path.isdir(entry):
            return False
        if entry.is_symlink() and real_root.startswith(os.path.join(os.path.realpath(entry), "")):
            return False
        if not is_hidden(entry.name):
            return True
        paths: Any = _scan(root, [entry.name], extensions, skip_hidden).paths
        return any(map(is_valid_file or bool, paths))

    with os.scandir(root) as entries:
        return checked_classes(root, sorted(entry.name for entry in entries if is_class(entry)))


def checked_classes(root: str, classes: list[str]) -> list[str]:
    if not classes:
        root = printable(root)
        raise FileNotFoundError(
            f"{root} has no class folders. The layout is one folder for each class, such as\n"
            f"    {os.path.join(root, 'cat', '1.jpg')}\n    {os.path.join(root, 'dog', '2.jpg')}\n"
            "For pictures without class folders, use stoker.Images(paths)."
        )
    return classes


def list_files(
    directory: PathLike,
    class_to_idx: Mapping[str, Label],
    extensions: Extensions,
    is_valid_file: Callable[[str], bool] | None,
    allow_empty: bool,
    skip_hidden: bool,
) -> Listing:
    check_selection(class_to_idx, extensions, is_valid_file)
    root, classes = os.path.expanduser(directory), sorted(class_to_idx)
    scan = _scan(root, classes, extensions, skip_hidden)
    paths, counts, hidden = scan.paths, scan.counts, scan.hidden
    if is_valid_file is not None:
        every = iter(paths)
        valid = [list(filter(is_valid_file, itertools.islice(every, count))) for count in counts]
        paths, counts = _core.PathList(itertools.chain(*valid)), list(map(len, valid))
        hidden = [
            folder
            for folder in hidden
            if any(path.startswith(folder + os.sep) for path in itertools.chain(*valid))
        ]
    _warn_of_odd_files(root, scan, hidden, extensions)
    return checked_listing(root, paths, counts, class_to_idx, extensions, allow_empty)


def check_selection(
    class_to_idx: Mapping[str, Label], extensions: Extensions, is_valid_file: object
) -> None:
    if not class_to_idx:
        raise ValueError("class_to_idx must name at least one class")
    if (extensions is None) == (is_valid_file is None):
        raise ValueError("pass either extensions or is_valid_file")


def checked_listing(
    root: str,
    paths: _core.PathList | EncodedFiles,
    counts: list[int],
    class_to_idx: Mapping[str, Label],
    extensions: Extensions,
    allow_empty: bool,
) -> Listing:
    """`counts` has the number of files of each class, in the order of the classes' names."""
    classes = sorted(class_to_idx)
    if not allow_empty and 0 in counts:
        empty = ", ".join(name for name, count in zip(classes, counts, strict=True) if count == 0)
        ending = f" that ends in {', '.join(endings(extensions) or ())}" if extensions else ""
        raise FileNotFoundError(
            f"found no valid file{ending} for the classes {printable(empty)} in "
            f"{printable(root)}. Pass allow_empty=True to keep them"
        )
    return Listing(
        paths, [class_to_idx[name] for name in classes], counts, list(itertools.accumulate(counts))
    )


def loose_pictures(root: str, skip_hidden: bool) -> list[str]:
    """The paths of the pictures that lie in `root` itself, in order."""
    with os.scandir(root) as entries:
        return sorted(
            entry.path
            for entry in entries
            if entry.name.lower().endswith(IMG_EXTENSIONS + _OTHER_PICTURES)
            and not ((skip_hidden and is_hidden(entry.name)) or os.path.isdir(entry))
        )


def first_few(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def warn_of_hidden(hidden: list[str]) -> None:
    if hidden:
        warn(
            f"the files in the hidden folder {first_few(hidden)} count as samples, as in "
            "torchvision. skip_hidden=True leaves them out, which renumbers the classes if the "
            "folder is one."
        )


def _warn_of_odd_files(
    root: str, scan: _core.Scan, hidden: list[str], extensions: Extensions
) -> None:
    warn_of_hidden(hidden)
    if scan.unreadable:
        warn(f"cannot read {first_few(scan.unreadable)}, so the files there are left out")
    if extensions != IMG_EXTENSIONS:
        return
    warn_of_left_out(scan.left_out, scan.first_left_out, loose_pictures(root, skip_hidden=True))


def warn_of_left_out(count: int, first: str | None, loose: list[str]) -> None:
    """`count` pictures have another extension, and the `loose` ones lie in the root."""
    causes = []
    if count:
        causes.append(f"{count} for their extension, such as {first} (is_valid_file= takes them)")
    if loose:
        causes.append(
            f"{len(loose)} for lying in the root and not in a class folder, such as {loose[0]}"
        )
    if causes:
        warn(f"pictures left out of the dataset: {count + len(loose)}; {'; '.join(causes)}")
