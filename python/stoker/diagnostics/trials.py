"""Runs a loader's work under other settings, and leaves no trace in the loader."""

import contextlib
import copy
import random
from collections.abc import Generator, Iterator
from dataclasses import replace
from time import perf_counter
from typing import Any, TypeVar

import numpy as np

from stoker._util.tensors import torch_is_loaded
from stoker._util.types import AnyDataset
from stoker.datasets.base import is_iterable
from stoker.diagnostics.timing import steady_rate
from stoker.execution.workers.search import reachable
from stoker.loader.driver import Driver
from stoker.loader.iterator import LoaderIterator
from stoker.plan.settings import Settings
from stoker.plan.tasks import Tasks
from stoker.samplers import generator as generators

T = TypeVar("T")

_EMPTY = "the loader yields no batches, so there is nothing to measure"


class Rehearsal:
    def __init__(self, settings: Settings) -> None:
        self._settings = replace(
            settings,
            # A cache would favour whichever trial repeats more samples.
            spec=replace(settings.spec, cache_bytes=0),
            generator=generators.Generator(),
            persistent_workers=False,
            max_errors=None,
        )
        if not is_iterable(settings.spec.dataset):
            self._settings = replace(self._settings, index_sampler=_Indices(settings))

    def rate(self, workers: int, mode: str, until: float, limit: float) -> float:
        """Samples a second, or 0 if none came. `until` and `limit` are `steady_rate`'s."""
        settings = replace(self._settings, num_workers=workers, worker_mode=mode)
        dataset = settings.spec.dataset
        if is_iterable(dataset):
            settings = replace(settings, spec=replace(settings.spec, dataset=copy_of(dataset, {})))
        with left_as_found(dataset), contextlib.closing(_batch_sizes(settings, limit)) as sizes:
            return steady_rate(sizes, workers, until, limit)


class _Indices:
    """The epochs of a copy of the sampler, end to end.

    Each trial goes on where the last one stopped, or it would find its files in the page cache.
    """

    def __init__(self, settings: Settings) -> None:
        self._batched = settings.spec.batched
        [self._sampler] = copy_of_samplers([settings.index_sampler], settings.spec.dataset, {})
        self._tasks: Iterator[Any] = iter(())

    def __iter__(self) -> "_Indices":
        return self

    def __next__(self) -> Any:
        task = next(self._tasks, None)
        if task is None:
            self._tasks = Tasks(self._sampler, self._batched)
            task = next(self._tasks, None)
        if task is None:
            raise ValueError(_EMPTY)
        return task.indices


def _batch_sizes(settings: Settings, limit: float) -> Generator[int, None, None]:
    driver = Driver()
    while (left := limit - perf_counter()) > 0:
        epoch = LoaderIterator(
            driver, replace(settings, timeout=left if settings.num_workers else 0)
        )
        before = counted = driver.counters.samples
        with contextlib.closing(epoch):
            try:
                for _ in epoch:
                    yield driver.counters.samples - counted
                    counted = driver.counters.samples
            except (RuntimeError, TimeoutError):
                # Past the limit, this is the loader's own timeout.
                if perf_counter() < limit:
                    raise
                return
        if counted == before:
            raise ValueError(_EMPTY)


def copy_of_samplers(samplers: list[T], dataset: AnyDataset, shared: dict[int, object]) -> list[T]:
    """Deep copies that share their datasets with the originals. `shared` is `copy_of`'s."""
    holders = [*samplers, *(getattr(sampler, "sampler", None) for sampler in samplers)]
    sources = [getattr(each, name, None) for each in holders for name in ("data_source", "dataset")]
    shared = {id(each): each for each in (*_nested(dataset), *sources) if each is not None} | shared
    return [copy_of(sampler, shared) for sampler in samplers]


def copy_of(source: T, shared: dict[int, object]) -> T:
    """A deep copy. `shared` has, by their ids, the objects that already have a counterpart."""
    try:
        return copy.deepcopy(source, shared)
    except Exception as error:
        raise TypeError(
            f"a trial runs a copy of the {type(source).__name__}, so as not to use it up, but "
            f"copy.deepcopy failed: {error}"
        ) from error


def _nested(dataset: Any) -> Iterator[Any]:
    """A dataset and those that it wraps."""
    yield dataset
    state = getattr(dataset, "__dict__", {})
    parts = state.get("datasets")
    parts = list(parts.values()) if isinstance(parts, dict) else parts
    for part in [state.get("dataset"), *(parts if isinstance(parts, list | tuple) else ())]:
        if hasattr(part, "__dict__") and part is not dataset:
            yield from _nested(part)


@contextlib.contextmanager
def _attributes_restored(dataset: Any) -> Iterator[None]:
    """A file that a dataset opens on first use must not stay open for later workers to share."""
    states = [vars(each) for each in _nested(dataset) if hasattr(each, "__dict__")]
    saved = [dict(state) for state in states]
    try:
        yield
    finally:
        for state, attributes in zip(states, saved, strict=True):
            state.update(attributes)
            for name in state.keys() - attributes.keys():
                del state[name]


@contextlib.contextmanager
def left_as_found(dataset: AnyDataset, *others: object) -> Iterator[list[object]]:
    """Restore the dataset's attributes, the global generators, and those that the arguments hold.

    It yields the generators.
    """
    roots = [dataset, *others, generators.global_generator()]
    if torch_is_loaded():
        import torch

        roots.append(torch.default_generator)
    with _attributes_restored(dataset), contextlib.ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state(legacy=False))
        held = [each for root in roots for _, each in reachable({"": root})]
        yield [each for each in held if _restore_on_exit(each, stack)]


def _restore_on_exit(source: object, stack: contextlib.ExitStack) -> bool:
    """Whether `source` is a generator. If so, `stack` sets it back to the state that it has now."""
    if generators.is_generator(source):
        stack.callback(source.set_state, source.get_state())  # type: ignore[arg-type]
    elif isinstance(source, np.random.RandomState):
        stack.callback(source.set_state, source.get_state(legacy=False))
    elif isinstance(source, np.random.Generator):
        stack.callback(setattr, source.bit_generator, "state", source.bit_generator.state)
    elif isinstance(source, random.Random) and not isinstance(source, random.SystemRandom):
        stack.callback(source.setstate, source.getstate())
    else:
        return False
    return True
