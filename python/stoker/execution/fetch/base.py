"""The base class of fetchers: timing, and the plan's collate step."""

from collections.abc import Callable
from time import perf_counter

from stoker import _core
from stoker._util.types import Batch, Sample
from stoker.collate import context
from stoker.collate.pad import FieldPadder
from stoker.execution.fetch.result import Timings
from stoker.plan.plan import Plan
from stoker.plan.settings import FetchSpec
from stoker.plan.steps import Collate


class BaseFetcher:
    def __init__(self, spec: FetchSpec, plan: Plan, engine: _core.Engine) -> None:
        self._spec = spec
        self._engine = engine
        self._context = context.Context(engine, spec.rules.tensors)
        self._collate_function = collate_function(plan.collate)
        self._times = Timings()

    def take_times(self) -> Timings:
        times, self._times = self._times, Timings()
        return times

    def _collate(self, samples: list[Sample], started: float) -> Batch:
        """The batch of samples that began to load at the `perf_counter` time `started`."""
        fetched = perf_counter()
        # Through this, stoker's functions inside a `collate_fn` use the loader's buffers.
        token = context.current.set(self._context)
        try:
            return self._collate_function(samples if self._spec.batched else samples[0])
        except StopIteration as error:
            raise RuntimeError("collate_fn raised StopIteration") from error
        finally:
            context.current.reset(token)
            self._times.stages["python"] += fetched - started
            self._times.stages["collate"] += perf_counter() - fetched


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
