"""The base class of the pools of threads and of processes, as the loader sees them."""

import os
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from multiprocessing import util
from multiprocessing.process import BaseProcess
from typing import Any, NamedTuple, TypeAlias

from stoker.execution.fetch.choose import Start
from stoker.execution.fetch.draws import Draws, DrawsStart
from stoker.execution.fetch.result import FetchResult, Timings
from stoker.execution.workers.duplicates import Findings
from stoker.plan.plan import Plan
from stoker.plan.tasks import Task

# How long a worker that is told to stop may take to finish its batch and clean up. As in torch, the
# program's exit does not wait for that.
_GRACE_SECONDS = 5.0
_GRACE_SECONDS_AT_EXIT = 0.5


class BeginEpoch(NamedTuple):
    """Tells a worker that the tasks which follow belong to a new epoch."""

    # The key of native augmentation.
    key: tuple[int, int]
    start: Start
    # For threads only, whose plan reads this epoch's copies of the columns.
    plan: Plan | None = None
    # For processes only, and only if the loader can be resumed.
    draws: DrawsStart | None = None


# What a worker is sent. None ends its epoch.
Request: TypeAlias = BeginEpoch | Task | None
# A request in the form in which one kind of pool sends it.
Packed: TypeAlias = Any


class Reply(NamedTuple):
    # Gives the task's result or raises its exception. None if the worker's epoch is over.
    open: Callable[[], FetchResult] | None
    times: Timings | None
    findings: Findings | None
    # The states of the worker's global generators, as far as they have changed.
    draws: Draws | None = None


@dataclass
class Carryover:
    """State that outlives a worker pool: its shared memory, and the warnings already given."""

    warned: set[str] = field(default_factory=set)
    # The loader's side of each process's shared memory, by worker id.
    slabs: dict[int, Any] = field(default_factory=dict)


class WorkerPool(ABC):
    """Workers that each answer their tasks in order, with one reply for each."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.stopped = False
        # True while the queues below are updated. If Ctrl-C lands then, the pool must be replaced.
        self.is_updating = False
        # The id of the process that started the workers.
        self.parent = os.getpid()
        # Empty for threads.
        self.processes: list[BaseProcess] = []
        self.replies: list[deque[Reply]] = [deque() for _ in range(size)]
        # The tasks without a reply yet, and how many of the first ones nobody waits for.
        self.unanswered: list[deque[Task | None]] = [deque() for _ in range(size)]
        self._abandoned = [0] * size

    def ask(self, worker: int, task: Task | None, packed: Packed) -> None:
        """Send a request that gets a reply."""
        self.send(worker, packed)
        self.unanswered[worker].append(task)

    def abandon_tasks(self, workers: Iterable[int] | None = None) -> None:
        """Drop the replies to all tasks sent so far, including those still to come."""
        for worker in range(self.size) if workers is None else workers:
            self.replies[worker].clear()
            self._abandoned[worker] = len(self.unanswered[worker])

    def is_healthy(self) -> bool:
        return not (self.stopped or self.is_updating or self.find_dead())

    def stop(self, *, at_once: bool = False) -> None:
        """End the workers. Does nothing the second time, or in a forked child."""
        if not self.stopped and self.parent == os.getpid():
            self.stopped = True
            self.abandon_tasks()
            grace = _GRACE_SECONDS_AT_EXIT if util.is_exiting() else _GRACE_SECONDS
            self._stop(0 if at_once else grace)

    def _store_reply(self, worker: int, reply: Reply) -> None:
        self.unanswered[worker].popleft()
        if self._abandoned[worker]:
            self._abandoned[worker] -= 1
        else:
            self.replies[worker].append(reply)

    @abstractmethod
    def pack(self, worker: int, request: Request) -> Packed:
        """The request in the form that `send` takes. If this raises, nothing has happened."""

    @abstractmethod
    def send(self, worker: int, packed: Packed) -> None: ...

    @abstractmethod
    def wait(self, worker: int | None, seconds: float) -> bool:
        """Store the replies that have come, waiting a while for one from `worker`, or from any.

        Returns False if there is reason to think that a worker has died.
        """

    @abstractmethod
    def find_dead(self) -> tuple[int, str] | None:
        """A worker that has died, and an error message that says how."""

    @abstractmethod
    def _stop(self, grace: float) -> None: ...
