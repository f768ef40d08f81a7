"""Runs a loader's work under other settings, without changing the loader or its generators."""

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

_NO_BATCHES = "the loader yields no batches, so there is nothing to measure"


class TrialRunner:
    """Measures one loader with different worker counts and modes."""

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
            self._settings = replace(self._settings, index_sampler=_EndlessIndices(settings))

    def rate(self, workers: int, mode: str, until: float, limit: float) -> float:
        """Samples a second, or 0 if none came. See `steady_rate` for `until` and `limit`."""
        settings = replace(self._settings, num_workers=workers, worker_mode=mode)
        dataset = settings.spec.dataset
        if is_iterable(dataset):
            settings = replace(
                settings, spec=replace(settings.spec, dataset=deep_copy(dataset, {}))
            )
        with state_restored(dataset), contextlib.closing(_batch_sizes(settings, limit)) as sizes:
            return steady_rate(sizes, workers, until, limit)


class _EndlessIndices:
    """The epochs of a copy of the sampler, end to end.

    Each trial goes on where the last one stopped, or it would find its files in the page cache.
    """

    def __init__(self, settings: Settings) -> None:
        self._batched = settings.spec.batched
        [self._sampler] = copy_samplers([settings.index_sampler], settings.spec.dataset, {})
        self._tasks: Iterator[Any] = iter(())

    def __iter__(self) -> "_EndlessIndices":
        return self

    def __next__(self) -> Any:
        task = next(self._tasks, None)
        if task is None:
            self._tasks = Tasks(self._sampler, self._batched)
            task = next(self._tasks, None)
        if task is None:
            raise ValueError(_NO_BATCHES)
        return task.indices


def _batch_sizes(settings: Settings, limit: float) -> Generator[int, None, None]:
    """The size of each batch, epoch after epoch, until the `perf_counter` time `limit`."""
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
            raise ValueError(_NO_BATCHES)


def copy_samplers(samplers: list[T], dataset: AnyDataset, memo: dict[int, object]) -> list[T]:
    """Deep copies that share their datasets with the originals. See `deep_copy` for `memo`."""
    holders = [*samplers, *(getattr(sampler, "sampler", None) for sampler in samplers)]
    sources = [getattr(each, name, None) for each in holders for name in ("data_source", "dataset")]
    memo = {
        id(each): each for each in (*_with_wrapped(dataset), *sources) if each is not None
    } | memo
    return [deep_copy(sampler, memo) for sampler in samplers]


def deep_copy(source: T, memo: dict[int, object]) -> T:
    """`copy.deepcopy` with a clear error. `memo` maps ids to the objects to use as their copies."""
    try:
        return copy.deepcopy(source, memo)
    except Exception as error:
        raise TypeError(
            f"a trial runs a copy of the {type(source).__name__}, so as not to use it up, but "
            f"copy.deepcopy failed: {error}"
        ) from error


def _with_wrapped(dataset: Any) -> Iterator[Any]:
    """A dataset and those that it wraps."""
    yield dataset
    state = getattr(dataset, "__dict__", {})
    parts = state.get("datasets")
    parts = list(parts.values()) if isinstance(parts, dict) else parts
    for part in [state.get("dataset"), *(parts if isinstance(parts, list | tuple) else ())]:
        if hasattr(part, "__dict__") and part is not dataset:
            yield from _with_wrapped(part)


@contextlib.contextmanager
def _attributes_restored(dataset: Any) -> Iterator[None]:
    """A file that a dataset opens on first use must not stay open for later workers to share."""
    states = [vars(each) for each in _with_wrapped(dataset) if hasattr(each, "__dict__")]
    saved = [dict(state) for state in states]
    try:
        yield
    finally:
        for state, attributes in zip(states, saved, strict=True):
            state.update(attributes)
            for name in state.keys() - attributes.keys():
                del state[name]


@contextlib.contextmanager
def state_restored(dataset: AnyDataset, *others: object) -> Iterator[list[object]]:
    """Restore the dataset's attributes, the global generators, and those that the arguments hold.

    That happens on exit. The context's value is the list of the generators that were found.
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
