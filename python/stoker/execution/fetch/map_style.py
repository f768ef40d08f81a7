"""Runs a plan whose tree is one Python field, by calling the dataset's own `__getitem__`."""

import itertools
from time import perf_counter

import numpy as np

from stoker import _core
from stoker._util.types import Batch, Index, Sample
from stoker.datasets.batching import batch_getter
from stoker.execution.fetch.bad_data import is_bad_data, replace_missing, try_sample
from stoker.execution.fetch.base import BaseFetcher, name_samples
from stoker.execution.fetch.result import BadSample, FetchResult
from stoker.plan.plan import Plan
from stoker.plan.settings import FetchSpec
from stoker.plan.tasks import Task

# Samples that are quicker than this on average are not timed one by one, which would slow them.
_TIMED_SAMPLE_SECONDS = 20e-6


class MapFetcher(BaseFetcher):
    def __init__(
        self, spec: FetchSpec, plan: Plan, engine: _core.Engine, key: tuple[int, int]
    ) -> None:
        super().__init__(spec, plan, engine, key)
        self._times_each = True

    def fetch(self, task: Task) -> FetchResult:
        started = perf_counter()
        indices = task.indices if self._spec.batched else [task.indices]
        if isinstance(indices, np.ndarray):
            indices = indices.tolist()
        bad: list[BadSample] = []
        samples, size = self._samples(indices, bad)
        self._times_each = perf_counter() - started > _TIMED_SAMPLE_SECONDS * len(indices)
        if bad and not size:
            return FetchResult(None, None, bad)
        return FetchResult(self._collate(samples, started, task.position), size, bad)

    def _samples(self, indices: list[Index], bad: list[BadSample]) -> tuple[Batch, int]:
        """The samples and their number, since `__getitems__` may return a batch of any type."""
        skips_errors = self._spec.on_error != "raise"
        get_many = batch_getter(self._spec.dataset) if self._spec.batched else None
        if get_many is None and not skips_errors:
            return self._get_each(indices), len(indices)
        if get_many is not None:
            try:
                return get_many(indices), len(indices)
            except Exception as error:
                if not (skips_errors and is_bad_data(error)):
                    name_samples(error, f"one of the samples {indices!r:.300}")
                    raise

        def load(index: Index) -> list[Sample]:
            if get_many is None:
                return self._get_each([index])
            # Only to find the good indices, which are then asked for together.
            get_many([index])
            return [index]

        def attempt(index: Index, _slot: int = 0) -> list[Sample]:
            return try_sample(lambda: load(index), index, bad)

        kept = replace_missing(self._spec, indices, list(map(attempt, indices)), bad, attempt)
        return get_many(kept) if get_many and kept else kept, len(kept)

    def _get_each(self, indices: list[Index]) -> list[Sample]:
        dataset, samples = self._spec.dataset, []
        try:
            if not self._times_each:
                for index in indices:
                    samples.append(dataset[index])
                return samples
            clock = [perf_counter()]
            for index in indices:
                samples.append(dataset[index])
                clock.append(perf_counter())
        except Exception as error:
            name_samples(error, f"sample {indices[len(samples)]!r}")
            raise
        if len(indices):
            seconds, slot = max(
                (end - start, slot) for slot, (start, end) in enumerate(itertools.pairwise(clock))
            )
            self._times.note_sample(seconds, indices[slot])
        return samples
