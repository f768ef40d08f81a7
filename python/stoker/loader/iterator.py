"""The iterator of a loader of either face."""

import sys
from collections.abc import Callable
from time import perf_counter
from typing import Any, Self

from stoker.datasets.base import is_iterable
from stoker.execution.executor import Executor
from stoker.loader.driver import Driver
from stoker.plan.settings import Settings
from stoker.samplers.basic import count_batches


class LoaderIterator:
    """One pass over a loader. Dropping it stops its work."""

    _executor: Executor | None = None

    def __init__(self, driver: Driver, settings: Settings) -> None:
        self._driver = driver
        self.restart(settings)
        driver.epochs.add(self)

    @classmethod
    def begin(cls, driver: Driver, settings: Settings) -> Self:
        """Persistent workers serve one iterator, which each `iter()` restarts, as in torch."""
        epoch: Self | None = (
            next(iter(driver.epochs), None) if settings.persistent_workers else None
        )
        if epoch is None:
            return cls(driver, settings)
        epoch.restart(settings)
        return epoch

    def restart(self, settings: Settings) -> None:
        started = perf_counter()
        self.close()
        self._settings = settings
        run = self._driver.assign(settings)
        self._executor = self._driver.execute(run)
        # The schedule of Python workers does it sooner.
        has_workers = run.plan.worker_mode in ("process", "thread")
        self._finish = None if has_workers else settings.finish
        self._last_delivery = perf_counter()
        self._driver.counters.elapsed += self._last_delivery - started
        self._driver.counters.waited += self._last_delivery - started

    def close(self) -> None:
        if self._executor is not None:
            self._executor.close()
            self.collect_times()
            self._executor = None

    def collect_times(self) -> None:
        if self._executor is not None:
            self._driver.counters.times.merge(self._executor.take_times())

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        asked, size = perf_counter(), 0
        while not size:
            if self._executor is None:
                raise StopIteration
            try:
                batch, size, bad, _ = self._executor.next()
            except StopIteration:
                self.close()
                raise
            if bad:
                self._driver.errors.record(
                    bad, self._settings.spec.on_error, self._settings.max_errors
                )
        if self._finish is not None:
            batch = self._finish(batch)
        counters, now = self._driver.counters, perf_counter()
        counters.samples += size
        counters.batches += 1
        counters.waited += now - asked
        counters.elapsed += now - self._last_delivery
        self._last_delivery = now
        return batch

    def __len__(self) -> int:
        spec = self._settings.spec
        return count_loader_batches(
            spec.dataset, spec.batch_size, spec.drop_last, self._settings.index_sampler
        )

    def __del__(self, is_exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        # By then the workers have been stopped, and the modules may have lost their names.
        if not is_exiting():
            self.close()

    def __reduce__(self) -> Any:
        raise NotImplementedError("an iterator cannot be pickled: pickle its loader")


def count_loader_batches(
    dataset: Any, batch_size: int | None, drop_last: bool, index_sampler: Any
) -> int:
    if is_iterable(dataset):
        return count_batches(len(dataset), batch_size or 1, drop_last)
    return len(index_sampler)
