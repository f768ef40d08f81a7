"""Follows an epoch, so that its state is that of the last batch delivered."""

from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from stoker.execution.executor import Executor
from stoker.execution.fetch.result import FetchResult, Timings
from stoker.execution.fetch.streams import StreamProgress
from stoker.loader.resume.generators import Snapshot
from stoker.loader.resume.sampling import Sampling
from stoker.plan.tasks import Task, Tasks


class Mark(NamedTuple):
    """Where the epoch stands after a batch."""

    batches: int = 0
    samples: int = 0
    # Whether the sampler is known to have run out.
    is_last: bool = False
    sampler_state: Any = None
    # With an iterable dataset, these two take the place of the others.
    streams: tuple[StreamProgress, ...] = ()
    next_worker: int = 0


class Tracker:
    """One epoch's progress."""

    def __init__(self, sampling: Sampling, streams: tuple[StreamProgress, ...] = ()) -> None:
        if sampling.is_stream and not streams:
            streams = tuple(map(StreamProgress, range(sampling.settings.num_workers or 1)))
        self.sampling = sampling
        self.identity = sampling.identity()
        self.key: tuple[int, int] | None = None
        # These two are as the epoch found them.
        self.sampler_epoch = sampling.epoch
        self.dataset_state = sampling.dataset_state()
        self.delivered = Mark(sampler_state=sampling.sampler_state(), streams=streams)
        self.before_last = self.delivered
        self.finished = False
        # The generators as the sampler found them, when it was opened and when it was first pulled.
        self.at_open: Snapshot = {} if sampling.is_builtin else sampling.generators.snapshot()
        self.at_first_pull: Snapshot = {}
        # Look-ahead included, and also the pull that found the end.
        self.pulls = 0
        # With a DistributedSampler: the samples of all ranks that `samples` does not account for.
        self.seen_before = 0
        self._ahead: deque[Mark] = deque()

    def note_pull(self) -> None:
        if not self.pulls:
            self.at_first_pull = self.sampling.generators.snapshot(only_sampler=True)
            if self.sampling.opens_at_first_pull:
                self.sampler_epoch = self.sampling.epoch
        self.pulls += 1

    def note_task(self, task: Task, end: int) -> None:
        batches = (self._ahead[-1] if self._ahead else self.delivered).batches + 1
        is_short = end - task.position < self.sampling.batch_size
        self._ahead.append(Mark(batches, end, is_short, self.sampling.sampler_state()))

    def note_answer(self) -> None:
        if self._ahead:
            self.before_last, self.delivered = self.delivered, self._ahead.popleft()

    def note_stream(self, progress: StreamProgress) -> None:
        streams = list(self.delivered.streams)
        streams[progress.worker] = progress
        mark = Mark(streams=tuple(streams), next_worker=(progress.worker + 1) % len(streams))
        self.before_last, self.delivered = self.delivered, mark


class TrackedTasks(Tasks):
    def __init__(self, tasks: Tasks, tracker: Tracker) -> None:
        self.is_native = tasks.is_native
        self._tasks = tasks
        self._tracker = tracker
        self._pulled_again: deque[Task] = deque()

    def replay(self, pulls: int, delivered: int) -> None:
        """Pulls as often as the saved run had, and keeps the tasks that it had not delivered."""
        tracker = self._tracker
        while tracker.pulls < pulls and (task := self._pull()) is not None:
            if tracker.delivered.batches < delivered:
                tracker.note_answer()
            else:
                self._pulled_again.append(task)
        if tracker.delivered.batches < delivered:
            raise ValueError(
                f"the state is {delivered} batches into its epoch, but the sampler gave only "
                f"{tracker.delivered.batches}"
            )

    def __next__(self) -> Task:
        task = self._pulled_again.popleft() if self._pulled_again else self._pull()
        if task is None:
            raise StopIteration
        return task

    def _pull(self) -> Task | None:
        tracker, sampling = self._tracker, self._tracker.sampling
        tracker.note_pull()
        task = next(self._tasks, None)
        if task is None and sampling.has_state and tracker.pulls == 1 and not self._tasks.position:
            # Its state was that of the previous epoch's end, which is now behind it.
            self._tasks = Tasks(sampling.settings.index_sampler, sampling.settings.spec.batched)
            task = next(self._tasks, None)
        if task is not None:
            tracker.note_task(task, self._tasks.position)
        return task


class TrackedExecutor:
    def __init__(
        self, executor: Executor, tracker: Tracker, on_use: Callable[[Tracker], None]
    ) -> None:
        self.answered = 0
        self._executor = executor
        self._tracker = tracker
        self._on_use = on_use

    def next(self) -> FetchResult:
        self._on_use(self._tracker)
        try:
            outcome = self._executor.next()
        except StopIteration:
            self._tracker.finished = True
            raise
        finally:
            while self.answered < self._executor.answered:
                self.answered += 1
                self._tracker.note_answer()
        if outcome.progress is not None:
            self._tracker.note_stream(outcome.progress)
        return outcome

    def take_times(self) -> Timings:
        return self._executor.take_times()

    def close(self) -> None:
        self._executor.close()
