"""Starts the epochs of a loader of either face, and holds what lasts from one to the next."""

import os
import weakref
from collections.abc import Callable
from typing import Any

from stoker import _core
from stoker._util.ranks import rank_cores
from stoker._util.warn import warn
from stoker._util.worker_info import get_worker_info
from stoker.datasets.base import is_iterable
from stoker.execution.executor import EpochRun, Executor
from stoker.execution.inline import InlineExecutor
from stoker.execution.native import NativeExecutor
from stoker.execution.pools import Workers
from stoker.execution.workers.pool import Carryover
from stoker.loader.error_log import ErrorLog
from stoker.loader.stats import Counters, Stats
from stoker.plan.planner import Plan, make_plan, why_no_cache
from stoker.plan.settings import Settings
from stoker.plan.tasks import Tasks
from stoker.samplers.generator import draw_seed

# Takes the number of threads and the size of the cache.
EngineMaker = Callable[[int, int], _core.Engine]


def pooled_engine(threads: int, cache_bytes: int) -> _core.Engine:
    return _core.Engine(threads, cache_bytes=cache_bytes)


class Driver:
    def __init__(self) -> None:
        # A face may replace this between epochs, to have batches made in memory of its choice.
        self.make_engine: EngineMaker = pooled_engine
        self.errors = ErrorLog()
        self.counters = Counters()
        # The iterators that are alive.
        self.epochs: weakref.WeakSet[Any] = weakref.WeakSet()
        self._process = os.getpid()
        self._engine: _core.Engine | None = None
        self._engine_recipe: tuple[EngineMaker, int, int] | None = None
        self._carryover = Carryover()
        self._idle_cache_reason = ""
        # With persistent workers: the last epoch's key, and the workers if they are Python's.
        self._key: tuple[int, int] | None = None
        self._workers: Workers | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        # Threads and processes stay behind.
        return type(self), ()

    def assign(self, settings: Settings) -> EpochRun:
        """Plans an epoch, and draws from the generators in torch's order."""
        plan = make_plan(settings)
        if self._process != os.getpid():
            self._process, self._engine, self._workers = os.getpid(), None, None
        if self._keeps_seed(settings) and self._key is not None:
            key = (self._key[0], self._key[1] + 1)
            tasks = _open_tasks(settings)
        else:
            tasks = _open_tasks(settings)
            key = (draw_seed(settings.generator), 0)
            # With workers torch opens the sampler twice, which shows if `__iter__` draws at once.
            if settings.num_workers and tasks is not None and not tasks.is_native:
                tasks = _open_tasks(settings)
        self._key = key
        return EpochRun(settings, plan, tasks, key)

    def execute(self, run: EpochRun) -> Executor:
        settings, plan = run.settings, run.plan
        self.counters.describe(plan, settings)
        self._warn_if_cache_is_idle(settings, plan)
        if plan.worker_mode == "native":
            return NativeExecutor(run, self._engine_for(settings, plan))
        if plan.worker_mode == "inline":
            return InlineExecutor(run, self._engine_for(settings, plan))
        engine = self._engine_for(settings, plan) if plan.worker_mode == "thread" else None
        workers = self._workers or Workers(run, self._carryover, engine)
        self._workers = workers if settings.persistent_workers else None
        return workers.run(run)

    def stats(self) -> Stats:
        for epoch in list(self.epochs):
            epoch.collect_times()
        return self.counters.report()

    def _keeps_seed(self, settings: Settings) -> bool:
        """Whether later epochs go on with the first one's seed, as torch's persistent ones do."""
        return settings.persistent_workers

    def _warn_if_cache_is_idle(self, settings: Settings, plan: Plan) -> None:
        reason = settings.spec.cache_bytes and why_no_cache(settings, plan)
        if reason and reason != self._idle_cache_reason:
            self._idle_cache_reason = reason
            warn(f"the cache has no effect: {reason}")

    def _engine_for(self, settings: Settings, plan: Plan) -> _core.Engine:
        if plan.worker_mode == "thread":
            # Each Python thread does its own native work, but they share buffers and the cache.
            threads = 1
        else:
            # A loader inside a worker must not take the cores of the other workers.
            threads = settings.num_workers or (1 if get_worker_info() else rank_cores())
        recipe = self.make_engine, threads, settings.spec.cache_bytes
        if self._engine is None or self._engine_recipe != recipe:
            self._engine = self.make_engine(threads, settings.spec.cache_bytes)
            self._engine_recipe = recipe
        return self._engine


def _open_tasks(settings: Settings) -> Tasks | None:
    if is_iterable(settings.spec.dataset):
        return None
    return Tasks(settings.index_sampler, settings.spec.batched)
