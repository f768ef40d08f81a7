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
from stoker.fetch.bad_data import attempting, is_bad_data, settle
from stoker.fetch.outcome import BadSample, Outcome, Times
from stoker.plan.planner import pads_natively
from stoker.plan.settings import Work
from stoker.plan.tasks import Task

# Samples that are quicker than this on average are not timed one by one, which would slow them.
_TIMED_SAMPLE_SECONDS = 20e-6


class PythonStages:
    """Collates as the loader was told, with the loader's buffers at hand."""

    def __init__(self, work: Work, engine: _core.Engine) -> None:
        self._work = work
        self._context = context.Context(engine, work.rules.tensors)
        self._collate = _collator(work)
        self._times = Times()

    def take_times(self) -> Times:
        times, self._times = self._times, Times()
        return times

    def _finish(self, samples: list[Any], started: float) -> Any:
        fetched = perf_counter()
        token = context.current.set(self._context)
        try:
            return self._collate(samples if self._work.batched else samples[0])
        except StopIteration as error:
            raise RuntimeError("collate_fn raised StopIteration") from error
        finally:
            context.current.reset(token)
            self._times.stages["python"] += fetched - started
            self._times.stages["collate"] += perf_counter() - fetched


def _collator(work: Work) -> Callable[[Any], Any]:
    if pads_natively(work):
        padder = FieldPadder(work.collate_fn)  # type: ignore[arg-type]
        return lambda samples: padder.collate_batch(samples, work.rules)
    if work.collate_fn is not None:
        return work.collate_fn
    return work.rules.collate if work.batched else work.rules.convert


class MapFetcher(PythonStages):
    def __init__(self, work: Work, engine: _core.Engine) -> None:
        super().__init__(work, engine)
        self._get_many = _batch_getter(work.dataset) if work.batched else None
        self._times_each = True

    def fetch(self, task: Task) -> Outcome:
        started = perf_counter()
        indices = task.indices if self._work.batched else [task.indices]
        if isinstance(indices, np.ndarray):
            indices = indices.tolist()
        bad: list[BadSample] = []
        samples, size = self._samples(indices, bad)
        self._times_each = perf_counter() - started > _TIMED_SAMPLE_SECONDS * len(indices)
        return Outcome(self._finish(samples, started) if size else None, size, bad)

    def _samples(self, indices: list[Any], bad: list[BadSample]) -> tuple[Any, int]:
        """With their number, since `__getitems__` may return a whole batch of any type."""
        forgives, get_many = self._work.on_error != "raise", self._get_many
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

        kept = settle(self._work, indices, [attempt(index) for index in indices], bad, attempt)
        return get_many(kept) if get_many and kept else kept, len(kept)

    def _samples_strict(self, indices: list[Any]) -> list[Any]:
        dataset, samples = self._work.dataset, []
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
