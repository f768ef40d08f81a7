"""Fetches by running a dataset's own code."""

import itertools
from collections.abc import Callable, Iterator
from time import perf_counter
from typing import Any

import numpy as np

from stoker import _core
from stoker.collate import context
from stoker.collate.pad import FieldPadder
from stoker.datasets.stack import StackDataset, map_record, record_values
from stoker.datasets.subset import Subset
from stoker.execution.fetch.bad_data import attempting, is_bad_data, settle
from stoker.execution.fetch.result import BadSample, FetchResult, Timings
from stoker.plan.planner import pads_natively
from stoker.plan.settings import FetchSpec
from stoker.plan.tasks import Task

# Samples that are quicker than this on average are not timed one by one, which would slow them.
_TIMED_SAMPLE_SECONDS = 20e-6


class PythonStages:
    """Collates as the loader was told, with the loader's buffers at hand."""

    def __init__(self, spec: FetchSpec, engine: _core.Engine) -> None:
        self._spec = spec
        self._context = context.Context(engine, spec.rules.tensors)
        self._collate = _collator(spec)
        self._times = Timings()

    def take_times(self) -> Timings:
        times, self._times = self._times, Timings()
        return times

    def _finish(self, samples: list[Any], started: float) -> Any:
        fetched = perf_counter()
        token = context.current.set(self._context)
        try:
            return self._collate(samples if self._spec.batched else samples[0])
        except StopIteration as error:
            raise RuntimeError("collate_fn raised StopIteration") from error
        finally:
            context.current.reset(token)
            self._times.stages["python"] += fetched - started
            self._times.stages["collate"] += perf_counter() - fetched


def _collator(spec: FetchSpec) -> Callable[[Any], Any]:
    if pads_natively(spec):
        padder = FieldPadder(spec.collate_fn)  # type: ignore[arg-type]
        return lambda samples: padder.collate_batch(samples, spec.rules)
    if spec.collate_fn is not None:
        return spec.collate_fn
    return spec.rules.collate if spec.batched else spec.rules.convert


class MapFetcher(PythonStages):
    def __init__(self, spec: FetchSpec, engine: _core.Engine) -> None:
        super().__init__(spec, engine)
        self._get_many = _batch_getter(spec.dataset) if spec.batched else None
        self._times_each = True

    def fetch(self, task: Task) -> FetchResult:
        started = perf_counter()
        indices = task.indices if self._spec.batched else [task.indices]
        if isinstance(indices, np.ndarray):
            indices = indices.tolist()
        bad: list[BadSample] = []
        samples, size = self._samples(indices, bad)
        self._times_each = perf_counter() - started > _TIMED_SAMPLE_SECONDS * len(indices)
        return FetchResult(self._finish(samples, started) if size else None, size, bad)

    def _samples(self, indices: list[Any], bad: list[BadSample]) -> tuple[Any, int]:
        """With their number, since `__getitems__` may return a whole batch of any type."""
        forgives, get_many = self._spec.on_error != "raise", self._get_many
        if get_many is None and not forgives:
            return self._samples_strict(indices), max(len(indices), 1)
        if get_many is not None:
            try:
                return get_many(indices), max(len(indices), 1)
            except Exception as error:
                if not (forgives and is_bad_data(error)):
                    blame(error, f"one of the samples {indices!r:.300}")
                    raise

        def load(index: Any) -> list[Any]:
            if get_many is None:
                return self._samples_strict([index])
            get_many([index])
            return [index]

        def attempt(index: Any, _slot: int = 0) -> list[Any]:
            return attempting(lambda: load(index), index, bad)

        kept = settle(self._spec, indices, [attempt(index) for index in indices], bad, attempt)
        return get_many(kept) if get_many and kept else kept, len(kept)

    def _samples_strict(self, indices: list[Any]) -> list[Any]:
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
            blame(error, f"sample {indices[len(samples)]!r}")
            raise
        if len(indices):
            seconds, slot = max(
                (end - start, slot) for slot, (start, end) in enumerate(itertools.pairwise(clock))
            )
            self._times.note_sample(seconds, indices[slot])
        return samples


def blame(error: Exception, samples: str) -> None:
    """Names the samples in an error of the user's code, which the caller then raises again."""
    if isinstance(error, StopIteration):
        # It would end the epoch silently.
        raise RuntimeError(f"StopIteration was raised while loading {samples}") from error
    error.add_note(f"Raised while loading {samples}.")


def _batch_getter(dataset: Any) -> Callable[[list[Any]], Any] | None:
    """`__getitems__`, also through stoker's wrappers.

    They define none themselves, since it would bypass the `__getitem__` of their subclasses.
    """
    if type(dataset) is Subset and (inner := _batch_getter(dataset.dataset)):
        return lambda indices: inner([dataset.indices[index] for index in indices])
    if type(dataset) is StackDataset and any(map(_batch_getter, record_values(dataset.datasets))):
        return lambda indices: _get_stacked(dataset, indices)
    getter = getattr(dataset, "__getitems__", None)
    return getter if callable(getter) else None


def _get_stacked(dataset: StackDataset, indices: list[Any]) -> list[Any]:
    def get(part: Any) -> Iterator[Any]:
        getter = _batch_getter(part)
        samples = getter(indices) if getter else [part[index] for index in indices]
        if len(samples) != len(indices):
            raise ValueError(f"__getitems__ gave {len(samples)} samples for {len(indices)} indices")
        return iter(samples)

    columns = map_record(get, dataset.datasets)
    return [map_record(next, columns) for _ in indices]
