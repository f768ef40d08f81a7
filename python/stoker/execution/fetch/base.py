"""The base class of fetchers: timing, and the plan's batch steps."""

from collections.abc import Callable
from time import perf_counter

from stoker import _core
from stoker._util.types import Batch, Sample
from stoker.collate import context
from stoker.collate.pad import FieldPadder
from stoker.execution.fetch.batch_steps import BatchSteps
from stoker.execution.fetch.result import Timings
from stoker.plan.plan import Plan
from stoker.plan.settings import FetchSpec
from stoker.plan.steps import Collate


class BaseFetcher:
    def __init__(
        self, spec: FetchSpec, plan: Plan, engine: _core.Engine, key: tuple[int, int]
    ) -> None:
        """`key` is the seed and the epoch of native augmentation."""
        self._key = key
        self._spec = spec
        self._engine = engine
        self._context = context.Context(engine, spec.rules.tensors)
        self._times = Timings()
        self._adopt_steps(plan)

    def take_times(self) -> Timings:
        times, self._times = self._times, Timings()
        return times

    def _adopt_steps(self, plan: Plan) -> None:
        self._collate_function = collate_function(plan.collate)
        has_more = plan.batch_transform is not None or plan.channels_last
        self._later_steps = BatchSteps(plan, self._context, self._key) if has_more else None

    def _transform(self, batch: Batch, position: int) -> Batch:
        """Run the steps that follow collation. `position` samples of the epoch came earlier."""
        if self._later_steps is None:
            return batch
        started = perf_counter()
        try:
            return self._later_steps(batch, position)
        finally:
            self._times.stages["collate"] += perf_counter() - started

    def _collate(self, samples: list[Sample], started: float, position: int) -> Batch:
        """The batch of samples that began to load at the `perf_counter` time `started`."""
        fetched = perf_counter()
        # Through this, stoker's functions inside a `collate_fn` use the loader's buffers.
        token = context.current.set(self._context)
        try:
            batch = self._collate_function(samples if self._spec.batched else samples[0])
        except StopIteration as error:
            raise RuntimeError("collate_fn raised StopIteration") from error
        finally:
            context.current.reset(token)
            self._times.stages["python"] += fetched - started
            self._times.stages["collate"] += perf_counter() - fetched
        return batch if self._later_steps is None else self._transform(batch, position)


def collate_function(step: Collate) -> Callable[[Batch], Batch]:
    if step.padding is not None:
        padder = FieldPadder(step.padding)
        return lambda samples: padder.collate_batch(samples, step.rules)
    if step.function is not None:
        return step.function
    return step.rules.collate if step.batched else step.rules.convert


def name_samples(error: Exception, samples: str) -> None:
    """Note the samples on an error of the user's code, which the caller then raises again."""
    # A generator turns StopIteration into a RuntimeError.
    if isinstance(error.__cause__ if type(error) is RuntimeError else error, StopIteration):
        # It would end the epoch silently.
        raise RuntimeError(f"StopIteration was raised while loading {samples}") from error
    error.add_note(f"Raised while loading {samples}.")
