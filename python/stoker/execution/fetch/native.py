"""Runs a plan that has native fields: the core makes those, and Python then does the rest."""

from time import perf_counter
from typing import TypeAlias

import numpy as np

from stoker import _core
from stoker._util.types import Index, Sample
from stoker.collate import context
from stoker.columns.trace_context import IRREGULAR
from stoker.execution.fetch.bad_data import bad_sample, replace_missing, try_sample
from stoker.execution.fetch.builders import CompiledPlan, Output
from stoker.execution.fetch.core_steps import core_steps
from stoker.execution.fetch.map_style import MapFetcher
from stoker.execution.fetch.result import BadSample, FetchResult, Timings
from stoker.plan.plan import Plan
from stoker.plan.planner import inline_plan
from stoker.plan.settings import FetchSpec
from stoker.plan.tasks import Task
from stoker.plan.tree import native_fields, python_reasons

# What the core gives for a task: each field's output, the number of samples, the index, file and
# error of each bad one, and the indices of the good ones.
Delivery: TypeAlias = tuple[list[Output], int, list[tuple[int, str | None, Exception]], list[int]]
# A loop that edits its dataset at every step would spend more on tracing than that saves.
_MAX_TRACES_IN_AN_EPOCH = 16


class NativeFetcher(MapFetcher):
    """A task that the core cannot take goes to the dataset's own `__getitem__`.

    That is one with no indices, with some that are not integers, or with samples that a trace or a
    known collator finds irregular.
    """

    queue: _core.Queue

    def __init__(
        self,
        spec: FetchSpec,
        plan: Plan,
        engine: _core.Engine,
        key: tuple[int, int],
        *,
        follows_edits: bool,
        depth: int = 0,
    ) -> None:
        """`key` seeds native augmentation, and `depth` batches are worked on at once.

        With `follows_edits`, each batch comes from the dataset as it is then.
        """
        super().__init__(spec, plan, engine, key)
        self._depth, self._follows_edits = depth, follows_edits
        self._uses_threads = engine.threads > 1
        self._traces_left = _MAX_TRACES_IN_AN_EPOCH
        self._compile(plan)

    def fetch(self, task: Task) -> FetchResult:
        self.refresh(task)
        if (indices := self.core_indices(task)) is None:
            return self.fetch_in_python(task)
        try:
            if not self._uses_threads:
                delivery = self.queue.run(indices, task.position)
            else:
                if len(self.queue):
                    # Left behind by Ctrl-C.
                    self.queue = self._new_queue()
                delivery = self.queue.take(0) if self.queue.submit(indices, task.position) else None
        except self.irregular:
            delivery = None
        return self.fetch_in_python(task) if delivery is None else self.finish(delivery, task)

    def fetch_in_python(self, task: Task) -> FetchResult:
        return super().fetch(task)

    def core_indices(self, task: Task) -> Index:
        """The task's indices as `queue` takes them, or None if the task is not for the core."""
        indices = task.indices if self._spec.batched else (task.indices,)
        # An array's indices reach a dataset as Python's integers, for which each trace holds.
        if not (
            type(indices) is np.ndarray
            or self._index_types is None
            or self._index_types.issuperset(map(type, indices))
        ):
            return None
        # An edit in mid-epoch may have left no native field.
        return indices if len(indices) and self._compiled.fields else None

    def refresh(self, task: Task | None) -> bool:
        """Plan again if the plan is out of date. If so, `queue` is a new and empty one."""
        if self._row_checks and task is not None and self._has_stale_rows(task):
            conversions = {}
        elif self._is_outdated():
            conversions = self.plan.context.conversions
        else:
            return False
        self.queue.cancel()
        self._times.add(*self.queue.take_stats())
        self._traces_left -= self.plan.traces is not None
        copies, traces = self.plan.context.copies, self._traces_left > 0
        self._compile(
            inline_plan(self._spec, copies=copies, conversions=conversions, traces=traces)
        )
        return True

    def finish(self, delivery: Delivery, task: Task) -> FetchResult:
        """From what the core made of a task to its result."""
        outputs, size, failures, indices = delivery
        compiled = self._compiled
        bad = [bad_sample(row, error, path) for row, path, error in failures] if failures else []
        if not size:
            return FetchResult(None, None, bad)
        if not compiled.visits_samples:
            if compiled.recipe is None:
                batch = compiled.assemble(outputs)
            elif (batch := compiled.recipe.assemble(outputs, self._engine)) is None:
                return self.fetch_in_python(task)
            if not self._core_finishes:
                batch = self._transform(batch, task.position)
            return tuple.__new__(FetchResult, (batch, size, bad, None))
        started = perf_counter()
        if not bad and type(task.indices) is list and self._spec.batched:
            # A Python field gets the sampler's own objects, which may be NumPy's or torch's.
            indices = task.indices
        if self._skips_python_errors:
            samples = self._good_samples(outputs, indices, task.position, bad)
            batch = self._collate(samples, started, task.position) if samples else None
            return FetchResult(batch, len(samples) or None, bad)
        if compiled.build_batch is None:
            samples = compiled.build_samples(iter(outputs), indices)
            return FetchResult(self._collate(samples, started, task.position), size, bad)
        token = context.current.set(self._context)
        try:
            batch = compiled.build_batch(iter(outputs), indices)
        finally:
            context.current.reset(token)
            self._times.stages["python"] += perf_counter() - started
        if compiled.padder is not None:
            compiled.padder.check_field_names()
        return FetchResult(self._transform(batch, task.position), size, bad)

    def take_times(self) -> Timings:
        times = super().take_times()
        times.add(*self.queue.take_stats())
        times.take_cache_counts(self._engine.cache)
        return times

    def _compile(self, plan: Plan) -> None:
        self.plan = plan
        self._adopt_steps(plan)
        # The core's errors after which the dataset's own code makes the batch, or raises its own.
        self.irregular = () if plan.traces is None else IRREGULAR
        self._index_types = None if plan.traces is None else plan.traces.index_types
        checks = [field.is_stale for field in native_fields(plan.tree) if field.is_stale]
        self._row_checks = checks if self._follows_edits else []
        guards = plan.context.guards
        self._is_outdated = (
            guards.has_any_failed if self._follows_edits else guards.has_tensor_moved
        )
        has_python = bool(python_reasons(plan.tree))
        self._skips_python_errors = has_python and self._spec.on_error != "raise"
        self._compiled = compiled = CompiledPlan(plan, needs_samples=self._skips_python_errors)
        if compiled.padder is not None and not compiled.visits_samples:
            compiled.padder.check_field_names()
        self._core_steps, self._core_finishes = core_steps(plan, compiled)
        self.queue = self._new_queue()

    def _new_queue(self) -> _core.Queue:
        compiled, on_error = self._compiled, self._spec.on_error
        return _core.Queue(
            compiled.fields,
            self._engine,
            on_error,
            self._key,
            self._depth,
            compiled.visits_samples,
            self._core_steps,
        )

    def _has_stale_rows(self, task: Task) -> bool:
        rows = task.indices if self._spec.batched else (task.indices,)
        if type(rows) is not np.ndarray or rows.dtype != np.int64 or rows.ndim != 1:
            rows = _core.pick_integers(rows)
        try:
            return rows is not None and any(check(rows) for check in self._row_checks)
        except (IndexError, TypeError, ValueError):
            # The row is new, or no longer what it was.
            return True

    def _good_samples(
        self, outputs: list[Output], indices: list[Index], position: int, bad: list[BadSample]
    ) -> list[Sample]:
        """Apply `on_error` to the Python code, as the core has to reading and decoding."""

        def build(outputs: list[Output], slot: int, index: Index) -> list[Sample]:
            own = (output[slot : slot + 1] for output in outputs)
            return try_sample(lambda: self._compiled.build_samples(own, [index]), index, bad)

        def stand_in(index: Index, slot: int) -> list[Sample]:
            delivery = self.queue.run([index], position + slot)
            assert delivery is not None
            fetched, _, failures, (loaded,) = delivery
            bad.extend(bad_sample(failed, error, path) for failed, path, error in failures)
            return build(fetched, 0, loaded)

        found = [build(outputs, slot, index) for slot, index in enumerate(indices)]
        return replace_missing(self._spec, indices, found, bad, stand_in)
