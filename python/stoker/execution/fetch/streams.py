"""Fetches from an iterable dataset, and keeps track of how far it has got."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator
from time import perf_counter

from stoker import _core
from stoker._util.types import Batch, Sample
from stoker._util.worker_info import get_worker_info
from stoker.execution.fetch.base import BaseFetcher
from stoker.execution.fetch.dataset_state import (
    WorkerProgress,
    WorkerStart,
    has_state,
    load_iterable_state,
    load_state,
    state_of,
)
from stoker.execution.fetch.draws import DrawLog, Moment
from stoker.execution.fetch.result import FetchResult
from stoker.plan.plan import Plan
from stoker.plan.settings import FetchSpec
from stoker.plan.tasks import Task


class StreamFetcher(BaseFetcher):
    """Cuts one pass over an iterable dataset into batches."""

    def __init__(
        self, spec: FetchSpec, plan: Plan, engine: _core.Engine, key: tuple[int, int]
    ) -> None:
        super().__init__(spec, plan, engine, key)
        self._dataset: Iterable[Sample] = spec.dataset
        self._wanted = spec.batch_size or 1
        self._ended = False
        self._samples_read = 0
        worker = get_worker_info() if plan.worker_mode != "inline" else None
        self._turn, self._workers = (worker.id, worker.num_workers) if worker else (0, 1)
        self._stream = self._open()

    def fetch(self, task: Task) -> FetchResult:
        started = perf_counter()
        samples = self._read_batch()
        if not samples:
            raise StopIteration
        return FetchResult(self._batch_of(samples, started), len(samples))

    def _batch_of(self, samples: list[Sample], started: float) -> Batch:
        # Workers take turns, so a batch has the position that it would have without them.
        position = self._samples_read * self._workers + self._turn * self._wanted
        self._samples_read += len(samples)
        return self._collate(samples, started, position)

    def _open(self) -> Iterator[Sample]:
        return iter(self._dataset)

    def _next_samples(self, stream: Iterator[Sample], count: int) -> Iterator[Sample]:
        return _take(stream, count)

    def _read_batch(self) -> list[Sample]:
        """The samples of the next batch, or none at the end."""
        samples = [] if self._ended else list(self._next_samples(self._stream, self._wanted))
        self._ended = len(samples) < self._wanted
        return [] if self._ended and self._spec.drop_last else samples


class StatefulStreamFetcher(StreamFetcher):
    """Starts from a saved position, and reports the position after each batch."""

    def __init__(
        self,
        spec: FetchSpec,
        plan: Plan,
        engine: _core.Engine,
        key: tuple[int, int],
        start: WorkerStart,
    ) -> None:
        self._progress, self._snapshot_interval, draws = start
        # Until the stream has caught up with a saved position in mid-epoch.
        self._draws = draws if draws and draws.has_drawn and self._progress.samples else None
        # What the generators are set to once the next sample has been read.
        self._due_states: dict[str, bytes] = {}
        self._until_snapshot = 0
        self._to_skip = 0
        self._may_reopen = has_state(spec.dataset) and not self._progress.samples
        if draws is not None and not self._progress.samples:
            draws.note_start()
        super().__init__(spec, plan, engine, key)
        self._ended, self._samples_read = self._progress.ended, self._progress.samples

    def fetch(self, task: Task) -> FetchResult:
        if self._ended:
            raise StopIteration
        started, dataset = perf_counter(), self._dataset
        # An error may lose samples or a snapshot, so the batch after one always has a snapshot.
        until_snapshot, self._until_snapshot = self._until_snapshot, 0
        if self._to_skip:
            self._skip(self._stream)
            if self._draws is not None:
                self._draws.restore("latest")
        samples = self._read_batch()
        _forget_loaded_state(dataset)
        may_reopen, self._may_reopen = self._may_reopen, False
        if may_reopen and not samples:
            # Its state was that of the previous epoch's end, which is now behind it.
            self._stream, self._ended = iter(dataset), False
            samples = self._read_batch()
        if not samples and not has_state(dataset):
            raise StopIteration
        self._advance(len(samples), takes_snapshot=self._ended or not until_snapshot)
        # A result without a batch brings the dataset's final state to the loader.
        batch = self._batch_of(samples, started) if samples else None
        self._until_snapshot = (until_snapshot or self._snapshot_interval) - 1
        return FetchResult(batch, len(samples) or None, progress=self._progress)

    def _open(self) -> Iterator[Sample]:
        """A stream that shuffles as it opens must draw what it drew at the epoch's start."""
        draws, saved = self._draws, self._progress
        if draws is None or saved.ended:
            return self._open_as_saved()
        if saved.must_fast_forward:
            draws.restore("start")
            return self._open_as_saved()
        moment: Moment = "snapshot" if saved.samples_since else "latest"
        # A generator function opens only when its first sample is asked for.
        late = _drawn_on_opening(self._dataset, draws)
        draws.restore(moment)
        self._due_states = {name: state for name, state in draws.states().items() if name in late}
        draws.restore("start")
        stream = self._open_as_saved()
        draws.restore(moment, except_for=late)
        return stream

    def _next_samples(self, stream: Iterator[Sample], count: int) -> Iterator[Sample]:
        if not self._due_states:
            return _take(stream, count)
        assert self._draws is not None
        due, self._due_states = self._due_states, {}
        first = list(_take(stream, 1))
        self._draws.set_states(due)
        return itertools.chain(first, _take(stream, count - 1 if first else 0))

    def _open_as_saved(self) -> Iterator[Sample]:
        """Loads in torchdata's order: the dataset's state, then `iter()`, then the iterator's."""
        dataset, saved = self._dataset, self._progress
        stream = load_iterable_state(dataset, saved.dataset_state)
        if saved.ended:
            return iter(())
        self._to_skip = saved.samples if saved.must_fast_forward else saved.samples_since
        if not saved.samples and not self._to_skip:
            return iter(dataset)
        stream = iter(dataset) if stream is None else stream
        load_state(stream, saved.iterator_state)
        if saved.samples:
            return stream
        # The snapshot is from the previous epoch, which had gone further when it was left.
        self._skip(stream)
        _forget_loaded_state(dataset)
        del stream
        return iter(dataset)

    def _skip(self, stream: Iterator[Sample]) -> None:
        count, self._to_skip = self._to_skip, 0
        found = count and sum(1 for _ in self._next_samples(stream, count))
        # The state may be that of a rank whose last batch was longer.
        if count - found > self._wanted:
            raise ValueError(
                f"the state is damaged, or is for other data: it skips {count} samples of "
                f"{type(self._dataset).__name__}, which gave only {found}"
            )

    def _advance(self, size: int, takes_snapshot: bool) -> None:
        """Between snapshots the progress has no states, since the loader still has the last."""
        dataset, last = self._dataset, self._progress
        progress = WorkerProgress(last.worker, last.samples + size, self._ended)
        if not takes_snapshot:
            self._progress = progress._replace(samples_since=last.samples_since + size)
            return
        iterator_state = None if self._stream is dataset else state_of(self._stream)
        self._progress = progress._replace(
            dataset_state=state_of(dataset), iterator_state=iterator_state
        )


def _drawn_on_opening(dataset: Iterable[Sample], draws: DrawLog) -> set[str]:
    """The generators from which a stream draws when it is opened in mid-epoch.

    It reads two samples, and then the second again as the first of a stream that starts there.
    """
    attributes = getattr(dataset, "__dict__", {})
    before, late = dict(attributes), set(draws.states())
    # An error will come again, at its own batch.
    with contextlib.suppress(Exception):
        draws.restore("start")
        stream = iter(dataset)
        next(stream)
        dataset_state = state_of(dataset)
        iterator_state = None if stream is dataset else state_of(stream)
        between = draws.states()
        next(stream, None)
        unbroken = draws.states()
        del stream
        opened = load_iterable_state(dataset, dataset_state)
        stream = iter(dataset) if opened is None else opened
        load_state(stream, iterator_state)
        draws.set_states(between)
        next(stream, None)
        late = {name for name, state in draws.states().items() if state != unbroken[name]}
        del stream
    # Its state may not cover all that `__iter__` assigns, such as a count of passes.
    attributes.clear()
    attributes.update(before)
    return late


def _take(stream: Iterator[Sample], count: int) -> Iterator[Sample]:
    """`islice` would call `__iter__`, which resets a dataset that is its own iterator."""
    return map(next, itertools.repeat(stream, count))


def _forget_loaded_state(dataset: object) -> None:
    """A Hugging Face dataset would start each later pass there too, until its `set_epoch`."""
    if getattr(dataset, "_starting_state_dict", None) is not None:
        dataset._starting_state_dict = None  # type: ignore[attr-defined]
