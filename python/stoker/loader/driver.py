"""Starts a loader's epochs, and holds what lasts from one to the next."""

import os
import weakref
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol

from stoker import _core
from stoker._util.ranks import is_distributed, rank_cores
from stoker._util.worker_info import get_worker_info
from stoker.columns.trace_context import Attempt
from stoker.datasets.base import is_iterable
from stoker.execution.executor import EpochRun, Executor
from stoker.execution.inline import InlineExecutor
from stoker.execution.native import NativeExecutor
from stoker.execution.pools import PoolOwner
from stoker.execution.workers.pool import Carryover
from stoker.loader.caching import CacheOwner
from stoker.loader.error_log import ErrorLog
from stoker.loader.stats import Counters, Stats
from stoker.plan.plan import Plan
from stoker.plan.planner import make_plan
from stoker.plan.settings import FetchSpec, Settings
from stoker.plan.snapshot import with_dataset_copy, with_snapshot
from stoker.plan.tasks import Tasks
from stoker.samplers.generator import draw_seed
from stoker.samplers.seeding import global_seeds, salted

# Takes the number of threads and the cache.
EngineMaker = Callable[[int, _core.Cache | None], _core.Engine]
# Quicker traces are made anew for each epoch, since a trace keeps the arrays that it reads alive.
_REMEMBERED_TRACE_SECONDS = 0.005


def pooled_engine(threads: int, cache: _core.Cache | None) -> _core.Engine:
    return _core.Engine(threads, cache=cache)


class RunningIterator(Protocol):
    def close(self) -> None: ...
    def collect_times(self) -> None: ...


class Driver:
    def __init__(self) -> None:
        # A loader may replace this between epochs, to have batches made in memory of its choice.
        self.make_engine: EngineMaker = pooled_engine
        self.errors = ErrorLog()
        self.counters = Counters()
        self.iterators: weakref.WeakSet[RunningIterator] = weakref.WeakSet()
        self._process = os.getpid()
        self._engine: _core.Engine | None = None
        self._engine_arguments: tuple[EngineMaker, int] | None = None
        self._carryover = Carryover()
        self._cache = CacheOwner()
        # With persistent workers: the last epoch's key, the workers if they are Python's, and the
        # id of the iterator that both belong to.
        self._key: tuple[int, int] | None = None
        self._workers: PoolOwner | None = None
        self._owner: int | None = None
        # What stands for such workers of a traced dataset: the first epoch's copy of it.
        self._snapshot: tuple[Plan, FetchSpec] | None = None
        self._traces: list[Attempt] = []

    def __reduce__(self) -> tuple[Any, ...]:
        # Threads and processes stay behind.
        return type(self), ()

    def claim_workers(self, iterator: RunningIterator) -> None:
        """As in torch, each new iterator gets persistent workers and a seed of its own."""
        if self._owner not in (None, id(iterator)):
            self._key = self._workers = self._snapshot = None
        self._owner = id(iterator)

    def release_workers(self, iterator: RunningIterator) -> None:
        if self._owner == id(iterator):
            self._key = self._workers = self._snapshot = self._owner = None

    def assign(self, settings: Settings) -> EpochRun:
        """Plan an epoch, and draw from the generators in torch's order."""
        plan = make_plan(settings)
        if self._process != os.getpid():
            self._process, self._engine, self._workers = os.getpid(), None, None
        tasks = _open_tasks(settings)
        if self._keeps_seed(settings) and self._key is not None:
            key = (self._key[0], self._key[1] + 1)
        else:
            key = (_draw_base_seed(settings), 0)
            # With workers torch opens the sampler twice, which shows if `__iter__` draws at once.
            if settings.num_workers and tasks is not None and not tasks.is_native:
                tasks = _open_tasks(settings)
        self._key = key
        return EpochRun(settings, plan, tasks, key)

    def execute(self, run: EpochRun) -> Executor:
        run = self._with_cache(run)
        self._remember_traces(run.plan)
        run = self._with_snapshot(run) if run.settings.num_workers else run
        settings, plan = run.settings, run.plan
        self.counters.describe(plan, settings)
        if plan.worker_mode == "native":
            return NativeExecutor(run, self._engine_for(settings, plan))
        if plan.worker_mode == "inline":
            return InlineExecutor(run, self._engine_for(settings, plan))
        engine = self._engine_for(settings, plan) if plan.worker_mode == "thread" else None
        workers = self._workers or PoolOwner(run, self._carryover, engine)
        self._workers = workers if settings.persistent_workers else None
        return workers.run(run)

    def collect_times(self) -> None:
        for iterator in list(self.iterators):
            iterator.collect_times()

    def stats(self) -> Stats:
        self.collect_times()
        return self.counters.report()

    def _remember_traces(self, plan: Plan) -> None:
        attempts = plan.context.tracing.attempts if plan.context.tracing else []
        is_slow = sum(attempt.seconds for attempt in attempts) > _REMEMBERED_TRACE_SECONDS
        self._traces = attempts if is_slow else []

    def _with_snapshot(self, run: EpochRun) -> EpochRun:
        """The run over the dataset as torch's workers would see it."""
        settings, plan = run.settings, run.plan
        if self._snapshot is not None:
            plan, spec = self._snapshot
            return run._replace(plan=plan, settings=replace(settings, spec=spec))
        if plan.worker_mode == "native" and plan.traces is not None and self._workers is not None:
            # The dataset has become traceable since its persistent workers took their copies.
            plan = replace(plan, worker_mode="process")
        if plan.worker_mode != "process":
            plan = with_snapshot(plan, settings.spec)
        if plan.worker_mode == "native":
            settings = with_dataset_copy(settings, plan)
            if plan.traces is not None and settings.persistent_workers:
                self._snapshot = plan, settings.spec
        return run._replace(plan=plan, settings=settings)

    def _keeps_seed(self, settings: Settings) -> bool:
        """Whether later epochs go on with the first one's seed, as torch's persistent ones do."""
        return settings.persistent_workers

    def _with_cache(self, run: EpochRun) -> EpochRun:
        spec, cache = run.settings.spec, self._cache
        # Persistent workers keep the cache with which they started.
        if self._workers is None and cache.is_outdated(spec, run.plan):
            self._engine = self.counters.cache = None
            cache.reopen(spec, run.plan)
        if cache.store is None:
            return run
        self.collect_times()
        went_unused = self.counters.batches > 0 and not any(self.counters.times.cache_lookups)
        cache.warn_if_idle(run.plan, went_unused=went_unused)
        spec = replace(spec, cache_store=cache.store)
        return run._replace(settings=replace(run.settings, spec=spec))

    def _engine_for(self, settings: Settings, plan: Plan) -> _core.Engine:
        if plan.worker_mode == "thread":
            # Each Python thread does its own native work, but they share buffers and the cache.
            threads = 1
        else:
            # A loader inside a worker must not take the cores of the other workers.
            threads = settings.num_workers or (1 if get_worker_info() else rank_cores())
        arguments = self.make_engine, threads
        if self._engine is None or self._engine_arguments != arguments:
            store = self._cache.store
            self._engine = self.make_engine(threads, store.core if store else None)
            self._engine_arguments = arguments
        return self._engine


def _draw_base_seed(settings: Settings) -> int:
    # Without workers, torch's transforms draw from the global generator whatever `generator` is,
    # and ranks that share the one commonly differ in the other.
    is_apart = settings.generator is not None and not settings.num_workers and is_distributed()
    return salted(draw_seed(settings.generator), global_seeds() if is_apart else ())


def _open_tasks(settings: Settings) -> Tasks | None:
    if is_iterable(settings.spec.dataset):
        return None
    return Tasks(settings.index_sampler, settings.spec.batched)
