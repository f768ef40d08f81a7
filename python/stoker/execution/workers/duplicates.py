"""Warns of the ways in which workers silently repeat each other, or read each other's bytes."""

import gzip
import io
import pickle
import random
import zlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stoker._util.types import Batch
from stoker._util.warn import warn
from stoker.execution.workers.pickling import dumps
from stoker.execution.workers.search import reachable
from stoker.plan.settings import FetchSpec, Settings
from stoker.samplers.generator import is_generator, is_global

_FILE = "file"
_FILE_TYPES = (io.BufferedReader, io.BufferedRandom, io.FileIO, gzip.GzipFile)
# By the kind of generator: how a `worker_init_fn` makes one from the worker's seed.
_RESEEDING = {
    "NumPy Generator": "np.random.default_rng({})",
    "random.Random": "random.Random({})",
    "torch.Generator": "torch.Generator().manual_seed({})",
    "stoker.Generator": "stoker.Generator().manual_seed({})",
}


class Findings(NamedTuple):
    """What a worker saw while it made its first batch."""

    # A checksum of the batch, if the dataset is iterable.
    fingerprint: int | None
    # The kind and the place of each inherited generator or file that the batch used.
    used: list[tuple[str, str]]


def fingerprint(batch: Batch) -> int | None:
    checksum = 0

    def add(buffer: pickle.PickleBuffer) -> None:
        nonlocal checksum
        checksum = zlib.crc32(buffer.raw(), checksum)

    try:
        return zlib.crc32(dumps(batch, add, use_reducers=False), checksum)
    except Exception:
        return None


class _Inherited(NamedTuple):
    kind: str
    place: str
    value: object
    # Gives a generator's seed if it can tell, and its state; or a file's position.
    read: Callable[[], tuple[object, object]]
    found: tuple[object, object]


class InheritedState:
    """The generators and open files that came to a worker process with the dataset."""

    def __init__(self, spec: FetchSpec | None) -> None:
        self._roots = roots = (
            {} if spec is None else {"dataset": spec.dataset, "collate_fn": spec.collate_fn}
        )
        self._entries = [
            _Inherited(reader[0], place, value, reader[1], reader[1]())
            for place, value in reachable(roots)
            if (reader := _reader_for(value))
        ]

    def forget_changed(self) -> None:
        """For after `worker_init_fn`: what that has touched is the worker's own."""
        self._entries = [entry for entry in self._entries if entry.read() == entry.found]

    def used(self) -> list[tuple[str, str]]:
        """Those that have moved on, other than by being seeded again, closed or replaced."""
        moved = [
            entry
            for entry in self._entries
            if (now := entry.read())[0] == entry.found[0] and now[1] != entry.found[1]
        ]
        held = {id(value) for _, value in reachable(self._roots)} if moved else set()
        return [(entry.kind, entry.place) for entry in moved if id(entry.value) in held]


def _reader_for(value: object) -> tuple[str, Callable[[], tuple[object, object]]] | None:
    # Not isinstance, which would ask a proxy for its class. The global ones are seeded anew.
    kind = type(value)
    if issubclass(kind, np.random.Generator | np.random.RandomState | np.random.BitGenerator):
        return None if value is np.random.mtrand._rand else ("NumPy Generator", _pickler(value))
    if issubclass(kind, random.Random) and not issubclass(kind, random.SystemRandom):
        is_own = value is not vars(random)["_inst"]
        return ("random.Random", _pickler(value)) if is_own else None
    if kind.__name__ == "Generator" and is_generator(value) and not is_global(value):
        name = "torch.Generator" if kind.__module__.startswith("torch") else "stoker.Generator"
        if str(value.device) == "cpu":
            return name, lambda: (value.initial_seed(), bytes(value.get_state().tolist()))
    if kind in _FILE_TYPES:
        return _FILE, lambda: _position(value)  # type: ignore[arg-type]
    return None


def _pickler(generator: object) -> Callable[[], tuple[object, object]]:
    return lambda: (None, pickle.dumps(generator.__reduce__()[1:]))


def _position(file: io.IOBase) -> tuple[object, object]:
    try:
        # Only a file with a descriptor shares its position.
        return file.fileno(), file.readable() and file.tell()
    except (AttributeError, OSError, ValueError):
        return "closed", None


class DuplicateWarnings:
    """Weighs the workers' findings, and gives each warning once for a loader."""

    def __init__(self, settings: Settings, warned: set[str]) -> None:
        self._settings = settings
        self._warned = warned
        self._fingerprints: list[int] = []

    def note(self, findings: Findings) -> None:
        workers = self._settings.num_workers
        name = type(self._settings.spec.dataset).__name__
        if findings.fingerprint is not None:
            self._fingerprints.append(findings.fingerprint)
            if self._fingerprints.count(findings.fingerprint) == workers > 1:
                self._warn_once(
                    "replay",
                    f"all {workers} workers gave the same first batch, so each seems to replay the "
                    f"whole of {name}, and every sample will come {workers} times. Split the "
                    "stream in __iter__, with stoker.shard() or get_worker_info()",
                )
        for kind, place in findings.used:
            if kind == _FILE and workers > 1:
                self._warn_once(
                    _FILE,
                    f"{name} reads a file that was opened before the workers were forked "
                    f"({place}). They share its position, so a tar, zip or other file can return "
                    "another sample's bytes. Open it in each worker: on first use, or in a "
                    "worker_init_fn",
                )
            elif kind != _FILE and (workers > 1 or not self._settings.persistent_workers):
                replacement = _RESEEDING[kind].format("stoker.get_worker_info().seed")
                self._warn_once(
                    "generator",
                    f"{name} draws from a {kind} that it stores ({place}). Every worker starts "
                    "with a copy of that generator and repeats the same numbers. Seed it in a "
                    f"worker_init_fn, or replace it there with {replacement}",
                )

    def _warn_once(self, topic: str, message: str) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            warn(message)
