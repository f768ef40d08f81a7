"""Notices the two classic ways in which workers silently repeat each other."""

import pickle
import zlib
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator, RandomState

from stoker._util.warn import warn
from stoker.execution.workers.pickling import dumps
from stoker.plan.settings import Settings

# The search for generators must stay quick on a dataset that holds millions of objects.
_MOST_OBJECTS_SEARCHED = 300
_LONGEST_LIST_SEARCHED = 32
_PLAIN_DATA = (str, bytes, int, float, np.ndarray, type, type(np), type(None))


class Signs(NamedTuple):
    """What a worker saw while it made its first batch."""

    # Of the batch, if the dataset is a stream.
    fingerprint: int | None
    # Where the dataset holds a generator that was drawn from as the worker inherited it.
    generator: str | None


def fingerprint(batch: Any) -> int | None:
    checksum = 0

    def add(buffer: pickle.PickleBuffer) -> None:
        nonlocal checksum
        checksum = zlib.crc32(buffer.raw(), checksum)

    try:
        return zlib.crc32(dumps(batch, add), checksum)
    except Exception:
        return None


class StoredGenerators:
    """The NumPy generators that a dataset holds, with the states that they were found in."""

    def __init__(self, dataset: Any) -> None:
        self._found = [(path, found, _state(found)) for path, found in _search(dataset)]

    def forget_changed(self) -> None:
        self._found = [entry for entry in self._found if _state(entry[1]) == entry[2]]

    def first_changed(self) -> str | None:
        return next((path for path, found, state in self._found if _state(found) != state), None)


def _state(generator: Generator | RandomState) -> bytes:
    if isinstance(generator, Generator):
        return pickle.dumps(generator.bit_generator.state)
    return pickle.dumps(generator.get_state(legacy=False))


def _search(dataset: Any) -> Iterator[tuple[str, Generator | RandomState]]:
    queue = deque([("dataset", dataset)])
    for _ in range(_MOST_OBJECTS_SEARCHED):
        if not queue:
            return
        path, value = queue.popleft()
        kind = type(value)
        if issubclass(kind, Generator | RandomState):
            # The global one is reseeded in each worker.
            if value is not np.random.mtrand._rand:
                yield path, value
        elif kind in (list, tuple, dict):
            if len(value) <= _LONGEST_LIST_SEARCHED:
                items = value.items() if kind is dict else enumerate(value)
                queue.extend((f"{path}[{key!r}]", item) for key, item in items)
        elif not issubclass(kind, _PLAIN_DATA):
            queue.extend((f"{path}.{name}", item) for name, item in _attributes(value).items())


def _attributes(value: Any) -> dict[str, Any]:
    """Without running any `__getattr__`."""
    try:
        return dict(object.__getattribute__(value, "__dict__"))
    except (AttributeError, TypeError):
        return {}


class Lookout:
    """Weighs the workers' signs, and gives each warning once for a loader."""

    def __init__(self, settings: Settings, warned: set[str]) -> None:
        self._settings = settings
        self._warned = warned
        self._fingerprints: list[int] = []

    def note(self, signs: Signs) -> None:
        workers = self._settings.num_workers
        name = type(self._settings.spec.dataset).__name__
        if signs.fingerprint is not None:
            self._fingerprints.append(signs.fingerprint)
            if self._fingerprints.count(signs.fingerprint) == workers > 1:
                self._warn_once(
                    "replay",
                    f"all {workers} workers gave the same first batch, so each seems to replay the "
                    f"whole of {name}, and every sample will come {workers} times. Split the "
                    "stream in __iter__, with stoker.shard() or get_worker_info()",
                )
        if signs.generator and (workers > 1 or not self._settings.persistent_workers):
            self._warn_once(
                "generator",
                f"{name} draws from a NumPy Generator that it stores ({signs.generator}). Every "
                "worker starts with a copy of it and repeats the same numbers. Replace it in a "
                "worker_init_fn with np.random.default_rng(stoker.get_worker_info().seed)",
            )

    def _warn_once(self, topic: str, message: str) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            warn(message)
