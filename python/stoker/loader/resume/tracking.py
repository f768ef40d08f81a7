"""Follows an epoch, so that its state is that of the last batch delivered."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stoker.execution.executor import Executor
from stoker.execution.fetch.dataset_state import UserState, WorkerProgress
from stoker.execution.fetch.draws import Draws
from stoker.execution.fetch.result import FetchResult, Timings
from stoker.loader.resume.generators import GeneratorStates
from stoker.loader.resume.sampling import Sampling
from stoker.plan.tasks import Task, Tasks
from stoker.samplers.stages import Stage


class Position(NamedTuple):
    """Where an epoch stands after a batch."""

    batches: int = 0
    # These four describe the sampler, and mean nothing with an iterable dataset.
    samples: int = 0
    # Whether the sampler is known to have run out.
    is_last: bool = False
    sampler_state: UserState = None
    # Before the first batch, that of the previous epoch's iterator.
    iterator_state: UserState = None
    # Empty if the workers report no progress.
    workers: tuple[WorkerProgress, ...] = ()
    # With an iterable dataset, the worker whose batch comes next.
    next_worker: int = 0


class EpochTracker:
    """One epoch's progress."""

    def __init__(self, sampling: Sampling, start: Position, dataset_state: UserState) -> None:
        self.sampling = sampling
        self.traits = sampling.traits()
        self.key: tuple[int, int] | None = None
        # These two are as the epoch found them.
        self.sampler_epoch = sampling.epoch
        self.dataset_state = dataset_state
        self.delivered = self.before_last = start
        self.finished = False
        # The generators as the sampler found them, when it was opened and when it was first pulled.
        self.at_open = {} if sampling.is_builtin else sampling.generators.snapshot()
        self.at_first_pull: GeneratorStates = {}
        # Calls of `next` on the sampler: those that prefetch, and the one that found its end, too.
        self.pulls = 0
        # With a DistributedSampler: the samples of all ranks that `samples` does not account for.
        self.seen_before = 0
        # With a sampler that has stages: those that ended when its settings changed.
        self.earlier_stages: list[Stage] = []
        # Each worker process's generators, by its id. These are replaced, and never edited.
        self.draws: dict[int, Draws] = {}
        self.draws_before_last = self.draws
        self._final_draws: dict[int, Draws] = {}
        self._prefetched: deque[tuple[Position, Task]] = deque()

    def note_pull(self) -> None:
        if not self.pulls:
            self.at_first_pull = self.sampling.generators.snapshot(only_sampler=True)
            if self.sampling.opens_at_first_pull:
                self.sampler_epoch = self.sampling.epoch
        self.pulls += 1

    def note_task(self, task: Task, end: int) -> None:
        """The sampler has given a task, whose samples reach up to position `end`."""
        sampling = self.sampling
        batches = self.delivered.batches + len(self._prefetched) + 1
        is_short = sampling.is_short(end - task.position)
        states = sampling.sampler_state(), sampling.iterator_state()
        self._prefetched.append((Position(batches, end, is_short, *states), task))

    def note_answer(self) -> None:
        """The oldest task has been answered, with a batch or with an error."""
        if not self._prefetched:
            return
        position, task = self._prefetched.popleft()
        if workers := self.delivered.workers:
            # Workers take turns, so the batch's number tells whose it was.
            worker = workers[self.delivered.batches % len(workers)]
            is_array = self.sampling.settings.spec.batched and isinstance(task.indices, np.ndarray)
            since = *worker.indices_since, task.indices.tolist() if is_array else task.indices
            workers = _with_progress(workers, worker._replace(indices_since=since))
            position = position._replace(workers=workers)
        self.before_last, self.delivered = self.delivered, position

    def note_draws(self, worker: int, report: Draws, is_final: bool) -> None:
        if is_final:
            # Until the epoch is over, a resumed stream would run into its end once more.
            self._final_draws[worker] = report
        else:
            self.draws = {**self.draws, worker: self.draws.get(worker, {}) | report}

    def note_end(self) -> None:
        self.finished = True
        for worker, report in self._final_draws.items():
            self.note_draws(worker, report, is_final=False)

    def note_progress(self, progress: WorkerProgress, has_batch: bool) -> None:
        position = self.delivered
        if progress.samples_since:
            last = position.workers[progress.worker]
            progress = last._replace(samples=progress.samples, samples_since=progress.samples_since)
        if self.sampling.is_stream:
            self.before_last = position
            turn = (progress.worker + 1) % len(position.workers)
            position = position._replace(batches=position.batches + has_batch, next_worker=turn)
        self.delivered = position._replace(workers=_with_progress(position.workers, progress))


def _with_progress(
    workers: tuple[WorkerProgress, ...], progress: WorkerProgress
) -> tuple[WorkerProgress, ...]:
    return *workers[: progress.worker], progress, *workers[progress.worker + 1 :]


class TrackedTasks(Tasks):
    """Tells the tracker of each task that is pulled from the sampler."""

    def __init__(self, tasks: Tasks, tracker: EpochTracker) -> None:
        self.is_native = tasks.is_native
        self._tasks = tasks
        self._tracker = tracker
        self._pulled_again: deque[Task] = deque()

    def fast_forward(self, pulls: int, delivered: int) -> None:
        """Pull as often as the saved run had, and keep the tasks that it had not delivered."""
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
            self._tasks = sampling.open_tasks()
            task = next(self._tasks, None)
        if task is not None:
            tracker.note_task(task, self._tasks.position)
        return task


class TrackedExecutor:
    """Tells the tracker of each result that the loop takes."""

    def __init__(
        self, executor: Executor, tracker: EpochTracker, on_use: Callable[[EpochTracker], None]
    ) -> None:
        self.answered = 0
        self.processes = getattr(executor, "processes", [])
        self._executor = executor
        self._tracker = tracker
        self._on_use = on_use

    def next(self) -> FetchResult:
        self._on_use(self._tracker)
        self._tracker.draws_before_last = self._tracker.draws
        try:
            result = self._executor.next()
        except StopIteration:
            self._tracker.note_end()
            raise
        finally:
            while self.answered < self._executor.answered:
                self.answered += 1
                self._tracker.note_answer()
        if result.progress is not None:
            self._tracker.note_progress(result.progress, result.size is not None)
        return result

    def take_times(self) -> Timings:
        return self._executor.take_times()

    def close(self) -> None:
        self._executor.close()
