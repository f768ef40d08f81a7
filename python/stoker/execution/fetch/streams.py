"""Fetches from an iterable dataset, and keeps track of how far it has got."""

import copy
import itertools
from collections import deque
from time import perf_counter
from typing import Any, NamedTuple

from stoker import _core
from stoker.execution.fetch.python import PythonStages
from stoker.execution.fetch.result import FetchResult
from stoker.plan.settings import FetchSpec
from stoker.plan.tasks import Task


def has_state(candidate: Any) -> bool:
    return all(
        callable(getattr(candidate, name, None)) for name in ("state_dict", "load_state_dict")
    )


class StreamProgress(NamedTuple):
    """Where one worker's stream stands."""

    worker: int
    samples: int = 0
    ended: bool = False
    dataset_state: Any = None
    iterator_state: Any = None

    @property
    def must_replay(self) -> bool:
        return not self.ended and self.dataset_state is None and self.iterator_state is None


class StreamFetcher(PythonStages):
    def __init__(self, spec: FetchSpec, engine: _core.Engine, start: StreamProgress | None) -> None:
        """Progress is reported only if there is a `start`."""
        super().__init__(spec, engine)
        self._progress = start
        self._ended = start is not None and start.ended
        if start is not None and start.dataset_state is not None:
            spec.dataset.load_state_dict(copy.deepcopy(start.dataset_state))
        source: Any = () if self._ended else spec.dataset
        self._stream: Any = iter(source)
        if start is not None and start.iterator_state is not None and not self._ended:
            self._stream.load_state_dict(copy.deepcopy(start.iterator_state))
        self._to_skip = start.samples if start is not None and start.must_replay else 0
        self._is_first = start is not None and has_state(spec.dataset)

    def fetch(self, task: Task) -> FetchResult:
        started, wanted = perf_counter(), self._spec.batch_size or 1
        if self._to_skip:
            deque(itertools.islice(self._stream, self._to_skip), maxlen=0)
            self._to_skip = 0
        samples = [] if self._ended else list(itertools.islice(self._stream, wanted))
        if self._is_first and not self._ended:
            _drop_loaded_state(self._spec.dataset)
        size = len(samples)
        self._ended = size < wanted
        is_first, self._is_first = self._is_first, False
        if not samples or (self._ended and self._spec.drop_last):
            if is_first and self._progress is not None and not self._progress.samples:
                # Its state was that of the previous epoch's end, which is now behind it.
                self._stream, self._ended = iter(self._spec.dataset), False
                return self.fetch(task)
            raise StopIteration
        if self._progress is not None:
            self._progress = self._advanced(self._progress, size)
        return FetchResult(self._finish(samples, started), size, (), self._progress)

    def _advanced(self, progress: StreamProgress, size: int) -> StreamProgress:
        dataset = self._spec.dataset
        iterator_state = None if self._stream is dataset else state_of(self._stream)
        return StreamProgress(
            progress.worker,
            progress.samples + size,
            self._ended,
            state_of(dataset),
            iterator_state,
        )


def _drop_loaded_state(dataset: Any) -> None:
    """A Hugging Face dataset would start each later pass there too, until its `set_epoch`."""
    if getattr(dataset, "_starting_state_dict", None) is not None:
        dataset._starting_state_dict = None


def state_of(owner: Any) -> Any:
    return copy.deepcopy(owner.state_dict()) if has_state(owner) else None
