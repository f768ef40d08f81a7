"""What all executors have in common: they take an epoch's tasks and give its batches, in order."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from stoker.execution.fetch.choose import Start
from stoker.execution.fetch.draws import Draws, DrawsStart
from stoker.execution.fetch.result import FetchResult, Timings
from stoker.plan.plan import Plan
from stoker.plan.settings import Settings
from stoker.plan.tasks import Tasks
from stoker.samplers.seeding import salted, seeding_hook_rank


class EpochRun(NamedTuple):
    """All that an executor needs to run one epoch."""

    settings: Settings
    plan: Plan
    # None for an iterable dataset.
    tasks: Tasks | None
    # torch's `base_seed`, and how many epochs persistent workers have run since it was drawn.
    key: tuple[int, int]
    # For a resumed epoch: whose turn is first, where each worker starts, and its batches so far.
    first_worker: int = 0
    starts: Sequence[Start] | None = None
    delivered: int = 0
    # For worker processes that report their draws: where each starts, and who is told. That gets
    # the worker, the report, and whether it is from the end of the worker's epoch.
    draws: Sequence[DrawsStart] | None = None
    on_draws: Callable[[int, Draws, bool], None] | None = None

    @property
    def stream_key(self) -> tuple[int, int]:
        """The key of native augmentation: `key`, and the rank if a seeding hook folds that in."""
        hook = self.settings.spec.worker_init_fn if self.settings.num_workers else None
        return salted(self.key[0], seeding_hook_rank(hook) or 0), self.key[1]

    def start_of(self, worker: int) -> Start:
        return None if self.starts is None else self.starts[worker]


class Executor(Protocol):
    # How many tasks `next` has answered, with a result or with that task's exception.
    answered: int

    def next(self) -> FetchResult:
        """The next batch, or its exception, after which the following batch can be asked for.

        Raises StopIteration at the end of the epoch.
        """

    def take_times(self) -> Timings:
        """What was spent since the last call."""

    def close(self) -> None:
        """Stop the epoch's work. May be called twice, and from a finaliser."""


def timeout_message(seconds: float) -> str:
    """In torch's words, since scripts search for them."""
    return f"DataLoader timed out after {seconds} seconds"
