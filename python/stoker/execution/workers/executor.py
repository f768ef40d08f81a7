"""Deals an epoch's tasks out to Python workers, and takes their replies in torch's order."""

import itertools
import os
from collections import deque
from collections.abc import Callable, Iterator
from time import monotonic
from typing import NoReturn

from stoker.execution.executor import EpochRun
from stoker.execution.fetch.result import FetchResult, Timings
from stoker.execution.workers.duplicates import Lookout
from stoker.execution.workers.errors import name_batch
from stoker.execution.workers.pinning_thread import PinningThread
from stoker.execution.workers.pool import CLEAN_UP_SECONDS, GRACE_SECONDS, Carryover, WorkerPool
from stoker.plan.tasks import Task

_HEALTH_CHECK_SECONDS = 0.5
_LONGEST_WAIT_SECONDS = 0.1


class Schedule:
    """A worker gets a new task when one of its own is delivered, which makes a round robin."""

    def __init__(
        self, run: EpochRun, crew: WorkerPool, carryover: Carryover, owner: object
    ) -> None:
        settings, tasks = run.settings, run.tasks
        self.answered = 0
        self._settings = settings
        self._crew = crew
        self._owner = owner
        self._lookout = Lookout(settings, carryover.warned)
        self._finisher = None if settings.finish is None else PinningThread(settings.finish)
        self._times = Timings()
        self._tasks: Iterator[Task] | None = (
            itertools.repeat(Task(0, None)) if tasks is None else tasks
        )
        self._window = settings.prefetch_factor * crew.size
        # The workers that get the next tasks.
        self._turns = deque((run.first_worker + turn) % crew.size for turn in range(self._window))
        # The worker of each task that is not yet delivered, or the exception that took its place.
        self._pending: deque[int | Exception] = deque()
        self._next_check = monotonic() + _HEALTH_CHECK_SECONDS
        self._deal()

    def next(self) -> FetchResult:
        crew, pending = self._crew, self._pending
        if crew.process != os.getpid():
            raise RuntimeError("an iterator's workers serve the process that made it: call iter()")
        if crew.in_flux and not crew.stopped:
            self._fail("the iterator was interrupted while it took a batch: call iter() again")
        asked = monotonic()
        while pending:
            worker = self._await_turn(asked)
            crew.in_flux = True
            pending.remove(worker)
            if isinstance(worker, Exception):
                self._deal()
                crew.in_flux = False
                try:
                    raise worker
                finally:
                    # A cycle through this frame would keep the iterator and its workers alive.
                    del worker
            open_reply, times, signs = crew.replies[worker].popleft()
            if times is not None:
                self._times.merge(times)
            if open_reply is None:
                self._retire(worker)
                crew.in_flux = False
                continue
            self.answered += 1
            self._turns.append(worker)
            self._deal()
            crew.in_flux = False
            if signs is not None:
                self._lookout.note(signs)
            try:
                return open_reply() if self._finisher is None else self._finish(open_reply)
            except KeyboardInterrupt:
                # The batch is lost, so the epoch must not go on as if it were whole.
                crew.in_flux = True
                raise
        raise StopIteration

    def take_times(self) -> Timings:
        times, self._times = self._times, Timings()
        return times

    def close(self) -> None:
        grace = GRACE_SECONDS if self._pending else CLEAN_UP_SECONDS
        self._pending.clear()
        if not self._settings.persistent_workers:
            self._crew.stop(grace)

    def _deal(self) -> None:
        crew, pending, turns = self._crew, self._pending, self._turns
        while self._tasks is not None and turns and len(pending) < self._window:
            try:
                task = next(self._tasks)
                packed = crew.pack(turns[0], task)
            except StopIteration:
                self._tasks = None
                # The replies to these bring the last of the workers' times.
                for worker in range(crew.size):
                    crew.ask(worker, None, crew.pack(worker, None))
                    pending.append(worker)
            except Exception as error:
                pending.append(error)
            else:
                crew.ask(turns[0], task, packed)
                pending.append(turns.popleft())

    def _finish(self, open_reply: Callable[[], FetchResult]) -> FetchResult:
        """Also begins on the next batch, if it is here. If not, the loop has to wait anyway."""
        finisher = self._finisher
        assert finisher is not None
        outcome = finisher.complete(open_reply)
        if finisher.is_slow and self._pending and isinstance(worker := self._pending[0], int):
            replies = self._crew.replies[worker]
            if not replies:
                self._crew.wait(worker, 0)
            if replies and replies[0].open is not None:
                replies[0] = replies[0]._replace(open=finisher.begin(replies[0].open))
        return outcome

    def _retire(self, worker: int) -> None:
        self._crew.abandon_tasks([worker])
        while worker in self._pending:
            self._pending.remove(worker)

    def _await_turn(self, asked: float) -> int | Exception:
        """The entry of `_pending` that is delivered next, once it is ready."""
        crew, head, now = self._crew, self._pending[0], asked
        if isinstance(head, Exception):
            return head
        in_order, timeout = self._settings.in_order, self._settings.timeout
        while True:
            if now >= self._next_check:
                self._next_check = now + _HEALTH_CHECK_SECONDS
                self._check_health()
            replies = crew.replies[head]
            if replies and PinningThread.is_ready(replies[0].open, _LONGEST_WAIT_SECONDS):
                return head
            for other in () if in_order or replies else self._pending:
                if not isinstance(other, Exception) and crew.replies[other]:
                    return other
            if timeout and now - asked > timeout:
                self._fail(
                    f"the loader timed out after {timeout} seconds, waiting for worker {head}"
                    + self._occupation(head)
                )
            healthy = replies or crew.wait(head if in_order else None, _LONGEST_WAIT_SECONDS)
            now = monotonic()
            if not healthy:
                self._next_check = now

    def _check_health(self) -> None:
        if self._crew.stopped:
            self._fail("the loader's workers have been stopped")
        if dead := self._crew.find_dead():
            worker, how = dead
            self._fail(how + self._occupation(worker))

    def _occupation(self, worker: int) -> str:
        tasks = self._crew.unanswered[worker]
        batch = name_batch(tasks[0]) if tasks else None
        return f". It was loading {batch}" if batch else ""

    def _fail(self, message: str) -> NoReturn:
        """Ends the epoch."""
        self._pending.clear()
        self._crew.stop(grace=0)
        raise RuntimeError(message)
