"""Where batches are made. All executors take tasks in and give outcomes out, in order."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from stoker.execution.fetch.result import FetchResult, Timings
from stoker.plan.planner import Plan
from stoker.plan.settings import Settings
from stoker.plan.tasks import Tasks


class EpochRun(NamedTuple):
    """One epoch's work."""

    settings: Settings
    plan: Plan
    # None for an iterable dataset.
    tasks: Tasks | None
    # torch's `base_seed`, and how many epochs persistent workers have run since it was drawn.
    key: tuple[int, int]
    # For a resumed epoch: whose turn is first, and each worker's `start` for `make_fetcher`.
    first_worker: int = 0
    starts: Sequence[Any] | None = None

    def start_of(self, worker: int) -> Any:
        return None if self.starts is None else self.starts[worker]


class Executor(Protocol):
    # How many tasks `next` has answered, with an outcome or with that task's exception.
    answered: int

    def next(self) -> FetchResult:
        """The next batch, or its exception, after which the following batch can be asked for.

        Raises StopIteration at the end of the epoch.
        """

    def take_times(self) -> Timings:
        """What was spent since the last call."""

    def close(self) -> None:
        """Stop the epoch's work. May be called twice, and from a finaliser."""
