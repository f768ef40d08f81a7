"""What worker threads and worker processes have in common, seen from the loader."""

import os
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from stoker.execution.fetch.result import FetchResult, Timings
from stoker.execution.workers.duplicates import Signs
from stoker.plan.tasks import Task

# How long a worker that is told to stop may take to finish its batch.
GRACE_SECONDS = 0.5
# How long one that has finished its epoch may take to clean up, as in torch.
CLEAN_UP_SECONDS = 5.0


class Begin(NamedTuple):
    """Tells a worker that the tasks which follow belong to a new epoch."""

    key: tuple[int, int]
    start: Any


class Reply(NamedTuple):
    # Gives the task's outcome or raises its exception. None if the worker's epoch is over.
    open: Callable[[], FetchResult] | None
    times: Timings | None
    signs: Signs | None


@dataclass
class Carryover:
    """What one loader's workers leave to the next ones."""

    warned: set[str] = field(default_factory=set)
    # The processes' shared memory, by worker id.
    shelves: dict[int, Any] = field(default_factory=dict)


class WorkerPool(ABC):
    """Workers that each answer their tasks in order, with one reply for each."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.stopped = False
        # Set while the books below are being changed. Ctrl-C there leaves them unreliable.
        self.in_flux = False
        self.process = os.getpid()
        self.replies: list[deque[Reply]] = [deque() for _ in range(size)]
        # The tasks without a reply yet, and how many of the first ones nobody waits for.
        self.unanswered: list[deque[Task | None]] = [deque() for _ in range(size)]
        self._abandoned = [0] * size

    def ask(self, worker: int, task: Task | None, packed: Any) -> None:
        """The task None ends the worker's epoch."""
        self.send(worker, packed)
        self.unanswered[worker].append(task)

    def abandon_tasks(self, workers: Iterable[int] | None = None) -> None:
        for worker in range(self.size) if workers is None else workers:
            self.replies[worker].clear()
            self._abandoned[worker] = len(self.unanswered[worker])

    def is_sound(self) -> bool:
        return not (self.stopped or self.in_flux or self.find_dead())

    def stop(self, grace: float = GRACE_SECONDS) -> None:
        """Does nothing the second time, or in a forked child."""
        if not self.stopped and self.process == os.getpid():
            self.stopped = True
            self.abandon_tasks()
            self._stop(grace)

    def _file(self, worker: int, reply: Reply) -> None:
        self.unanswered[worker].popleft()
        if self._abandoned[worker]:
            self._abandoned[worker] -= 1
        else:
            self.replies[worker].append(reply)

    @abstractmethod
    def pack(self, worker: int, order: Begin | Task | None) -> Any:
        """The order in the form that `send` takes. If this raises, nothing has happened."""

    @abstractmethod
    def send(self, worker: int, packed: Any) -> None: ...

    @abstractmethod
    def wait(self, worker: int | None, seconds: float) -> bool:
        """Files replies, and waits a while for one from `worker`, or from any if that is None.

        Returns False if there is reason to think that a worker has died.
        """

    @abstractmethod
    def find_dead(self) -> tuple[int, str] | None:
        """A worker that has died, and a sentence that says how."""

    @abstractmethod
    def _stop(self, grace: float) -> None: ...
