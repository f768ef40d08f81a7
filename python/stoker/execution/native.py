"""Makes batches on the core's threads: ahead of the loop or, without workers, when asked."""

from collections import deque
from typing import NamedTuple

from stoker import _core
from stoker.execution.executor import EpochRun, timeout_message
from stoker.execution.fetch.native import NativeFetcher
from stoker.execution.fetch.result import FetchResult, Timings
from stoker.plan.planner import check_native
from stoker.plan.tasks import Task

# Threads share each batch, so more of them need no more look-ahead than torch has for two workers.
_WORKERS_WORTH_OF_LOOK_AHEAD = 2


class _ForPython(NamedTuple):
    """A task that the core could not take."""

    task: Task


class NativeExecutor:
    def __init__(self, run: EpochRun, engine: _core.Engine) -> None:
        settings, tasks, workers = run.settings, run.tasks, run.settings.num_workers
        assert tasks is not None
        depth = settings.prefetch_factor * min(workers, _WORKERS_WORTH_OF_LOOK_AHEAD)
        self.answered = 0
        self._fetcher = NativeFetcher(
            settings.spec, run.plan, engine, run.stream_key, follows_edits=not workers, depth=depth
        )
        self._next_task = tasks.__next__
        # Built-in samplers are pulled as far as torch pulls them, which leaves their generator in
        # the same state after an early `break`. Only `depth` of those tasks are worked on.
        self._lead = settings.prefetch_factor * workers if tasks.is_native else depth
        # A bare task is in the core's queue. A sampler's exception waits for its turn.
        self._pending: deque[Task | _ForPython | Exception] = deque()
        self._timeout = settings.timeout
        self._refuses_python = settings.worker_mode == "native"
        self._reads_tensors_ahead = bool(workers and run.plan.context.guards.addresses)
        self._exhausted = False
        self._pull(self._lead)

    def next(self) -> FetchResult:
        pending, fetcher = self._pending, self._fetcher
        if self._reads_tensors_ahead and fetcher.refresh(None):
            for queued in self._queued():
                fetcher.queue.submit(fetcher.core_indices(queued), queued.position)
        if not pending:
            self._pull(1)
            if not pending:
                raise StopIteration
        if type(task := pending[0]) is not Task:
            return self._next_in_python()
        try:
            delivery = fetcher.queue.take(self._timeout)
            has_failed = False
        except BaseException as error:
            # A batch that failed has left the queue. One that was interrupted has not.
            if has_failed := len(fetcher.queue) < len(self._queued()):
                self._advance()
            if not (has_failed and isinstance(error, fetcher.irregular)):
                raise
            delivery = None
        if delivery is None:
            if has_failed:
                return fetcher.fetch_in_python(task)
            raise RuntimeError(timeout_message(self._timeout))
        # As `_advance`, whose call would show in the rate of small batches.
        pending.popleft()
        self.answered += 1
        if self._lead:
            self._pull(self._lead)
        return fetcher.finish(delivery, task)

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
        pending, fetcher = self._pending, self._fetcher
        while len(pending) < wanted and not self._exhausted:
            try:
                task = self._next_task()
            except StopIteration:
                self._exhausted = True
            except Exception as error:
                pending.append(error)
            else:
                if not self._lead and fetcher.refresh(task) and self._refuses_python:
                    check_native(fetcher.plan.reasons)
                indices = fetcher.core_indices(task)
                is_queued = indices is not None and fetcher.queue.submit(indices, task.position)
                pending.append(task if is_queued else _ForPython(task))

    def _queued(self) -> list[Task]:
        return [task for task in self._pending if type(task) is Task]

    def _next_in_python(self) -> FetchResult:
        oldest = self._pending.popleft()
        if isinstance(oldest, Exception):
            raise oldest
        assert isinstance(oldest, _ForPython)
        self.answered += 1
        if self._refuses_python:
            raise ValueError(
                f"worker_mode='native' needs integer indices, not {oldest.task.indices!r:.100}"
            )
        return self._fetcher.fetch_in_python(oldest.task)
