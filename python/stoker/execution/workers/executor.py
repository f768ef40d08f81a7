"""Sends an epoch's tasks to Python workers, and takes their replies in torch's order."""

import itertools
import os
from collections import deque
from collections.abc import Callable, Iterator
from time import monotonic
from typing import NoReturn

from stoker.execution.executor import EpochRun, timeout_message
from stoker.execution.fetch.result import FetchResult, Timings
from stoker.execution.workers.duplicates import DuplicateWarnings
from stoker.execution.workers.errors import name_batch
from stoker.execution.workers.pinning_thread import PinningThread
from stoker.execution.workers.pool import Carryover, WorkerPool
from stoker.plan.tasks import Task

_HEALTH_CHECK_SECONDS = 0.5
_LONGEST_WAIT_SECONDS = 0.1


class WorkerExecutor:
    """A worker gets a new task when one of its own is delivered, which makes a round robin."""

    def __init__(
        self, run: EpochRun, pool: WorkerPool, carryover: Carryover, owner: object
    ) -> None:
        settings, tasks = run.settings, run.tasks
        self.answered = 0
        self._settings = settings
        self._pool = pool
        self.processes = pool.processes
        # The pool is stopped when its owner dies.
        self._owner = owner
        self._warnings = DuplicateWarnings(settings, carryover.warned)
        self._pinner = None if run.plan.pin is None else PinningThread(run.plan.pin.function)
        self._times = Timings()
        self._on_draws = run.on_draws
        self._tasks: Iterator[Task] | None = (
            itertools.repeat(Task(0, None)) if tasks is None else tasks
        )
        self._window = settings.prefetch_factor * pool.size
        # The workers that get the next tasks.
        self._turns = deque((run.first_worker + turn) % pool.size for turn in range(self._window))
        # The worker of each task that is not yet delivered, or the exception that took its place.
        self._pending: deque[int | Exception] = deque()
        self._next_check = monotonic() + _HEALTH_CHECK_SECONDS
        self._dispatch()

    def next(self) -> FetchResult:
        pool, pending = self._pool, self._pending
        if pool.parent != os.getpid():
            raise RuntimeError("an iterator's workers serve the process that made it: call iter()")
        if pool.is_updating and not pool.stopped:
            self._fail("the iterator was interrupted while it took a batch: call iter() again")
        asked = monotonic()
        while pending:
            worker = self._await_turn(asked)
            pool.is_updating = True
            pending.remove(worker)
            if isinstance(worker, Exception):
                self._dispatch()
                pool.is_updating = False
                try:
                    raise worker
                finally:
                    # A cycle through this frame would keep the iterator and its workers alive.
                    del worker
            open_reply, times, findings, draws = pool.replies[worker].popleft()
            if draws is not None and self._on_draws is not None:
                self._on_draws(worker, draws, open_reply is None)
            if times is not None:
                self._times.merge(times)
            if open_reply is None:
                self._drop_worker(worker)
                pool.is_updating = False
                continue
            self.answered += 1
            self._turns.append(worker)
            self._dispatch()
            pool.is_updating = False
            if findings is not None:
                self._warnings.note(findings)
            try:
                return open_reply() if self._pinner is None else self._pin(open_reply)
            except KeyboardInterrupt:
                # The batch is lost, so the epoch must not go on as if it were whole.
                pool.is_updating = True
                raise
        raise StopIteration

    def take_times(self) -> Timings:
        times, self._times = self._times, Timings()
        return times

    def close(self) -> None:
        self._pending.clear()
        if not self._settings.persistent_workers:
            self._pool.stop()

    def _dispatch(self) -> None:
        """Send tasks until the look-ahead is full."""
        pool, pending, turns = self._pool, self._pending, self._turns
        while self._tasks is not None and turns and len(pending) < self._window:
            try:
                task = next(self._tasks)
                packed = pool.pack(turns[0], task)
            except StopIteration:
                self._tasks = None
                # The replies to these bring the last of the workers' times.
                for worker in range(pool.size):
                    pool.ask(worker, None, pool.pack(worker, None))
                    pending.append(worker)
            except Exception as error:
                pending.append(error)
            else:
                pool.ask(turns[0], task, packed)
                pending.append(turns.popleft())

    def _pin(self, open_reply: Callable[[], FetchResult]) -> FetchResult:
        """Open and pin a reply, and start on the next one if it has arrived."""
        pinner = self._pinner
        assert pinner is not None
        result = pinner.complete(open_reply)
        if pinner.is_slow and self._pending and isinstance(worker := self._pending[0], int):
            replies = self._pool.replies[worker]
            if not replies:
                self._pool.wait(worker, 0)
            if replies and replies[0].open is not None:
                replies[0] = replies[0]._replace(open=pinner.begin(replies[0].open))
        return result

    def _drop_worker(self, worker: int) -> None:
        """Stop waiting for a worker whose epoch is over."""
        self._pool.abandon_tasks([worker])
        while worker in self._pending:
            self._pending.remove(worker)

    def _await_turn(self, asked: float) -> int | Exception:
        """The entry of `_pending` that is delivered next, once it is ready."""
        pool, head, now = self._pool, self._pending[0], asked
        if isinstance(head, Exception):
            return head
        in_order, timeout = self._settings.in_order, self._settings.timeout
        while True:
            if now >= self._next_check:
                self._next_check = now + _HEALTH_CHECK_SECONDS
                self._check_health()
            if replies := pool.replies[head]:
                # The batch has arrived, but may still be on its way to pinned memory.
                if PinningThread.is_ready(replies[0].open, _LONGEST_WAIT_SECONDS):
                    return head
            else:
                for other in () if in_order else self._pending:
                    if not isinstance(other, Exception) and pool.replies[other]:
                        return other
            if timeout and now - asked > timeout:
                waiting = f", waiting for worker {head}{self._current_batch(head)}"
                self._fail(timeout_message(timeout) + waiting)
            if not replies and not pool.wait(head if in_order else None, _LONGEST_WAIT_SECONDS):
                self._next_check = 0
            now = monotonic()

    def _check_health(self) -> None:
        if self._pool.stopped:
            self._fail("the loader's workers have been stopped")
        if dead := self._pool.find_dead():
            worker, how = dead
            self._fail(how + self._current_batch(worker))

    def _current_batch(self, worker: int) -> str:
        tasks = self._pool.unanswered[worker]
        batch = name_batch(tasks[0]) if tasks else None
        return f". It was loading {batch}" if batch else ""

    def _fail(self, message: str) -> NoReturn:
        """Ends the epoch."""
        self._pending.clear()
        self._pool.stop(at_once=True)
        raise RuntimeError(message)
