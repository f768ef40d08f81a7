"""Makes batches on the core's threads, ahead of the loop."""

from collections import deque
from typing import NamedTuple

from stoker import _core
from stoker.execution.executor import EpochRun
from stoker.execution.fetch.native import NativeFetcher
from stoker.execution.fetch.result import FetchResult, Timings
from stoker.plan.tasks import Task

# Threads share each batch, so more of them need no more look-ahead than torch has for two workers.
_WORKERS_WORTH_OF_LOOK_AHEAD = 2


class _ForPython(NamedTuple):
    """A task whose indices are not integers."""

    task: Task


class NativeExecutor:
    def __init__(self, run: EpochRun, engine: _core.Engine) -> None:
        settings, plan, tasks, key, *_ = run
        self.answered = 0
        assert plan.layout is not None and tasks is not None
        depth = settings.prefetch_factor * min(settings.num_workers, _WORKERS_WORTH_OF_LOOK_AHEAD)
        self._fetcher = NativeFetcher(settings.spec, plan.layout, engine, key, depth)
        self._next_task = tasks.__next__
        self._batched = settings.spec.batched
        # Built-in samplers are pulled as far as torch pulls them, which leaves their generator in
        # the same state after an early `break`. Only `depth` of those tasks are worked on.
        self._lead = settings.prefetch_factor * settings.num_workers if tasks.is_native else depth
        # A bare task is in the core's queue. A sampler's exception waits for its turn.
        self._pending: deque[Task | _ForPython | Exception] = deque()
        self._timeout = settings.timeout
        self._strict = settings.worker_mode == "native"
        self._exhausted = False
        self._pull(self._lead)

    def next(self) -> FetchResult:
        pending, fetcher = self._pending, self._fetcher
        if fetcher.loans and fetcher.follow_tensors():
            for task in self._queued():
                self._submit(task)
        if not pending:
            self._pull(1)
            if not pending:
                raise StopIteration
        if type(pending[0]) is not Task:
            return self._next_in_python()
        try:
            delivery = fetcher.queue.take(self._timeout)
        except BaseException:
            # A batch that failed has left the queue. One that was interrupted has not.
            if len(fetcher.queue) < len(self._queued()):
                self._advance()
            raise
        if delivery is None:
            raise RuntimeError(f"the loader timed out after {self._timeout} seconds")
        self._advance()
        return fetcher.complete(delivery)

    def take_times(self) -> Timings:
        return self._fetcher.take_times()

    def close(self) -> None:
        self._fetcher.queue.cancel()

    def _advance(self) -> None:
        self._pending.popleft()
        self.answered += 1
        if self._lead:
            self._pull(self._lead)

    def _pull(self, wanted: int) -> None:
        pending = self._pending
        while len(pending) < wanted and not self._exhausted:
            try:
                task = self._next_task()
            except StopIteration:
                self._exhausted = True
            except Exception as error:
                pending.append(error)
            else:
                pending.append(task if self._submit(task) else _ForPython(task))

    def _submit(self, task: Task) -> bool:
        position, indices = task
        return self._fetcher.queue.submit(indices if self._batched else (indices,), position)

    def _queued(self) -> list[Task]:
        return [task for task in self._pending if type(task) is Task]

    def _next_in_python(self) -> FetchResult:
        oldest = self._pending.popleft()
        if isinstance(oldest, Exception):
            raise oldest
        assert isinstance(oldest, _ForPython)
        task = oldest.task
        self.answered += 1
        if self._strict:
            raise ValueError(
                f"worker_mode='native' needs integer indices, not {task.indices!r:.100}"
            )
        return self._fetcher.fetch_in_python(task)
