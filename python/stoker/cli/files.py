"""Goes through the files of an image folder in parallel."""

import contextlib
import os
import stat
import threading
import warnings
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, TypeVar

from stoker import _core
from stoker._util.shortage import is_shortage
from stoker.cli.output import counted, in_flags, progress
from stoker.columns.pillow_files import PictureFile
from stoker.datasets.listing import IMG_EXTENSIONS, Listing, class_names, list_files, loose_pictures
from stoker.datasets.packed import is_pack

T = TypeVar("T")


class Folder(NamedTuple):
    root: str
    # A flat folder has none.
    classes: list[str]
    listing: Listing
    # What `ImageFolder` would warn of.
    warnings: list[str]


class BadFile(NamedTuple):
    path: str
    cause: str


def scan(path: str, skip_hidden: bool) -> Folder:
    """The classes and files that `ImageFolder` finds, empty classes included."""
    root = os.path.expanduser(path)
    if is_pack(root):
        raise ValueError(f"{root} is a pack, and this command reads image folders")
    classes = find_classes(root, skip_hidden)
    labels = {name: label for label, name in enumerate(classes)}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        listing = list_files(root, labels, IMG_EXTENSIONS, None, True, skip_hidden)
    messages = [in_flags(each.message) for each in caught]
    return Folder(root, classes, listing, messages)


def scan_flat(path: str, skip_hidden: bool) -> Folder | None:
    """The folder's own pictures, if it has some and its subfolders have none."""
    root = os.path.expanduser(path)
    if is_pack(root) or not (paths := loose_pictures(root, skip_hidden)):
        return None
    # Without any subfolder there is nothing to scan.
    with contextlib.suppress(FileNotFoundError):
        if len(scan(root, skip_hidden).listing.paths):
            return None
    return Folder(root, [], Listing(_core.PathList(paths), [], [], []), [])


def find_classes(root: str, skip_hidden: bool) -> list[str]:
    try:
        return class_names(root, IMG_EXTENSIONS, None, skip_hidden)
    except FileNotFoundError as error:
        if error.errno:
            raise
        example = os.path.join(root, "cat", "1.jpg")
        raise FileNotFoundError(
            f"{root} has no class folders: each class needs one, as in {example}"
        ) from None


def process_files(
    folder: Folder, work: Callable[[PictureFile], T], workers: int, group: int
) -> Generator[T | BadFile, None, None]:
    """`work(contents)` for each file, in order. Close it to stop the threads.

    A file above the read limit is passed as its path. A shortage is raised, and is no bad file.
    Each thread takes `group` files at a time, and is at most four groups ahead.
    """
    paths, stopped = folder.listing.paths, threading.Event()

    def process(path: str) -> T | BadFile:
        try:
            return work(_read(path))
        except OSError as error:
            if is_shortage(error):
                raise
            return BadFile(path, error.strerror or str(error))

    def process_group(start: int) -> list[T | BadFile]:
        rows = range(start, min(start + group, len(paths)))
        return [process(paths[row]) for row in rows if not stopped.is_set()]

    pending: deque[Future[list[T | BadFile]]] = deque()
    with ThreadPoolExecutor(workers) as pool, progress(len(paths), "files") as bar:
        try:
            for start in range(0, len(paths), group):
                pending.append(pool.submit(process_group, start))
                is_last = start + group >= len(paths)
                while len(pending) > (0 if is_last else 4 * workers):
                    results = pending.popleft().result()
                    bar.update(len(results))
                    yield from results
        finally:
            stopped.set()


def describe_bad_files(bad: list[BadFile]) -> list[str]:
    heading = f"{counted(len(bad), 'bad file')}:" if bad else "no bad files"
    return [heading, *(f"  {path}: {cause}" for path, cause in bad)]


def _read(path: str) -> PictureFile:
    # Opening a named pipe would otherwise wait for a writer.
    with open(path, "rb", buffering=0, opener=_open_without_waiting) as file:
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode):
            raise OSError("not a regular file")
        return file.readall() if status.st_size <= _core.READ_LIMIT else path


def _open_without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0))
