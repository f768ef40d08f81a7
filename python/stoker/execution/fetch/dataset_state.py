"""Takes and loads the state of a dataset that has `state_dict` and `load_state_dict`."""

import contextlib
import copy
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeGuard

from stoker._util.types import Index, Sample
from stoker.execution.fetch.draws import DrawLog
from stoker.execution.fetch.result import Fetcher, FetchResult
from stoker.plan.tasks import Task

# What the `state_dict` of a user's dataset, sampler or iterator returns. None if there is none.
UserState: TypeAlias = Any


class Stateful(Protocol):
    def state_dict(self) -> UserState: ...

    def load_state_dict(self, state: UserState, /) -> None: ...


class WorkerProgress(NamedTuple):
    """Where one worker stands: the last snapshot of its dataset, and what it has fetched since."""

    worker: int
    # A stream's samples in this epoch. While that is 0, the snapshot is from an earlier epoch.
    samples: int = 0
    ended: bool = False
    dataset_state: UserState = None
    iterator_state: UserState = None
    # What is fetched again on resuming: a stream's samples, or a map-style dataset's batches.
    samples_since: int = 0
    indices_since: Sequence[Index] = ()

    @property
    def must_fast_forward(self) -> bool:
        return not self.ended and self.dataset_state is None and self.iterator_state is None


class WorkerStart(NamedTuple):
    """Tells a worker's fetcher where to start, and to report its progress."""

    progress: WorkerProgress
    # The worker's batches from one snapshot to the next. With 0, only its first batch has one.
    snapshot_interval: int
    # A worker process adds its own.
    draws: DrawLog | None = None


class StatefulMapFetcher:
    """Wraps the fetcher of a map-style dataset, and adds snapshots to its results."""

    def __init__(self, fetcher: Fetcher, dataset: Stateful, start: WorkerStart) -> None:
        self.take_times = fetcher.take_times
        self._fetcher = fetcher
        self._dataset = dataset
        self._start = start
        self._until_snapshot = 0
        load_state(dataset, start.progress.dataset_state)
        if start.draws is not None:
            start.draws.restore("snapshot")
        for indices in start.progress.indices_since:
            # The saved run has already raised this batch's error.
            with contextlib.suppress(Exception):
                fetcher.fetch(Task(0, indices))
        if start.draws is not None:
            start.draws.restore("latest")

    def fetch(self, task: Task) -> FetchResult:
        result = self._fetcher.fetch(task)
        if self._until_snapshot:
            self._until_snapshot -= 1
            return result
        self._until_snapshot = self._start.snapshot_interval - 1
        state = state_of(self._dataset)
        return result._replace(
            progress=WorkerProgress(self._start.progress.worker, dataset_state=state)
        )


def has_state(candidate: object) -> TypeGuard[Stateful]:
    return all(
        callable(getattr(candidate, name, None)) for name in ("state_dict", "load_state_dict")
    )


def state_of(owner: object) -> UserState:
    return copy.deepcopy(owner.state_dict()) if has_state(owner) else None


def load_state(owner: object, state: UserState) -> None:
    """Give a dataset, sampler or iterator a copy of `state`. Any failure is a ValueError."""
    if state is None:
        return
    name = type(owner).__name__
    if not has_state(owner):
        raise ValueError(f"the state has a part for {name}, which has no load_state_dict")
    try:
        owner.load_state_dict(copy.deepcopy(state))
    except Exception as error:
        raise ValueError(
            f"the state is damaged, or is for another {name}: load_state_dict raised {error!r}"
        ) from error


def load_iterable_state(owner: object, state: UserState) -> Iterator[Sample] | None:
    """Load the state of an iterable dataset or a sampler. Returns it if that has opened it.

    One that is its own iterator gets its state after `__iter__`, which may reset it.
    """
    if state is None or not (isinstance(owner, Iterator) and iter(owner) is owner):
        load_state(owner, state)
        return None
    before = state_of(owner)
    load_state(owner, state)
    # Arrays in a state cannot be compared with `==`.
    with contextlib.suppress(ValueError, RuntimeError):
        if state_of(owner) == before != state:
            # It only notes a loaded state, and applies it in its next `__iter__`.
            return None
    return owner
