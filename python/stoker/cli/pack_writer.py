"""Writes a pack so that it appears whole or not at all."""

import contextlib
import json
import os
import secrets
import shutil
import signal
import sys
import threading
from collections.abc import Iterator
from typing import IO

import numpy as np

from stoker.cli.output import Exit, tell
from stoker.columns.array_files import absolute_path
from stoker.columns.array_formats import write_npy_header
from stoker.datasets import packed

_BUFFER_BYTES = 1 << 20


class _Vector:
    """A `.npy` file that grows. NumPy pads its header so that any length fits in later."""

    def __init__(self, file: IO[bytes], dtype: str) -> None:
        self._file, self._dtype = file, np.dtype(dtype)
        self.length = 0
        write_npy_header(file, self._dtype, (0,))

    def extend(self, items: bytes) -> None:
        self.length += self._file.write(items) // self._dtype.itemsize

    def append(self, value: int) -> None:
        self.extend(value.to_bytes(self._dtype.itemsize, "little"))

    def finish(self) -> None:
        self._file.seek(0)
        write_npy_header(self._file, self._dtype, (self.length,))
        _make_durable(self._file)


class PackWriter:
    """Made by `new_pack`. Nothing is at its destination before `publish`."""

    def __init__(self, draft: str, destination: str, files: contextlib.ExitStack) -> None:
        self._draft, self._destination, self._files = draft, destination, files
        self._data = _Vector(self._create(packed.DATA), "u1")
        self._offsets = _Vector(self._create(packed.OFFSETS), "<i8")
        self._labels = _Vector(self._create(packed.LABELS), "<i8")
        self._names = _Vector(self._create(packed.NAMES), "u1")
        self._offsets.append(0)

    @property
    def samples(self) -> int:
        return self._labels.length

    @property
    def picture_bytes(self) -> int:
        return self._data.length

    def add(self, name: str, data: bytes, label: int) -> None:
        self._data.extend(data)
        self._offsets.append(self._data.length)
        self._labels.append(label)
        self._names.extend(os.fsencode(name.replace(os.sep, "/")) + b"\0")

    def publish(self, **facts: int | list[str] | None) -> None:
        for vector in (self._data, self._offsets, self._labels, self._names):
            vector.finish()
        # Written last, so that a draft which a crash leaves behind cannot be opened.
        manifest = self._create(packed.MANIFEST)
        text = json.dumps({"format": packed.FORMAT, "version": packed.VERSION, **facts}, indent=2)
        manifest.write(f"{text}\n".encode())
        _make_durable(manifest)
        self._files.close()
        refuse_existing(self._destination)
        os.rename(self._draft, self._destination)

    def _create(self, name: str) -> IO[bytes]:
        return self._files.enter_context(open(os.path.join(self._draft, name), "xb", _BUFFER_BYTES))


@contextlib.contextmanager
def new_pack(destination: str) -> Iterator[PackWriter]:
    """A draft beside the absolute path `destination`, which is removed unless it is published."""
    parent, name = os.path.split(destination)
    os.makedirs(parent, exist_ok=True)
    prefix = f"{name}.partial-"
    for other in sorted(each for each in os.listdir(parent) if each.startswith(prefix)):
        path = os.path.join(parent, other)
        tell(f"warning: {path} is an unfinished pack. Delete it unless it is still being written")
    draft = os.path.join(parent, prefix + secrets.token_hex(4))
    with _exit_when_terminated():
        try:
            os.mkdir(draft)
            with contextlib.ExitStack() as files:
                yield PackWriter(draft, destination, files)
        except OSError as error:
            raise OSError(f"cannot write {destination}: {error.strerror or error}") from error
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def new_path(path: str) -> str:
    """An absolute path whose folders are resolved, so that no link can redirect it later."""
    parent, name = os.path.split(absolute_path(path))
    return os.path.normpath(os.path.join(os.path.realpath(parent), name))


def refuse_existing(destination: str) -> None:
    if os.path.lexists(destination):
        raise FileExistsError(f"{destination} exists already, and is never overwritten")


def _make_durable(file: IO[bytes]) -> None:
    # Network file systems may report a full disk only here.
    file.flush()
    os.fsync(file.fileno())


@contextlib.contextmanager
def _exit_when_terminated() -> Iterator[None]:
    """Schedulers end jobs with SIGTERM, which by default would skip the cleaning up."""
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            previous = signal.signal(signal.SIGTERM, lambda *_: sys.exit(Exit.TERMINATED))
            stack.callback(signal.signal, signal.SIGTERM, previous)
        yield
