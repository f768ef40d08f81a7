"""The iterator of a loader."""

import sys
from collections.abc import Callable
from time import perf_counter
from typing import NoReturn, Self

from stoker._util.types import AnySampler, Batch, MapDataset
from stoker.datasets.base import is_iterable
from stoker.execution.executor import Executor
from stoker.loader.driver import Driver
from stoker.plan.settings import Settings
from stoker.samplers.basic import count_batches


class LoaderIterator:
    """One pass over a loader. Dropping it stops its work, and its persistent workers."""

    _executor: Executor | None = None
    # The batches delivered in this epoch, under the name that torch's iterator has for it.
    _num_yielded = 0

    def __init__(self, driver: Driver, settings: Settings) -> None:
        self._driver = driver
        self.restart(settings)
        driver.iterators.add(self)

    def restart(self, settings: Settings) -> None:
        """Abandon the epoch, and begin the next."""
        started, driver = perf_counter(), self._driver
        self.close()
        if settings.persistent_workers:
            driver.claim_workers(self)
        run = driver.assign(settings)
        self._settings, self._num_yielded = settings, run.delivered
        self._executor = driver.execute(run)
        self._base_seed = run.key[0]
        # The executor of Python workers pins sooner, on a thread of its own.
        self._pin = None if run.plan.worker_mode in ("process", "thread") else run.plan.pin
        self._last_delivery = perf_counter()
        driver.counters.elapsed += self._last_delivery - started
        driver.counters.waited += self._last_delivery - started

    def close(self) -> None:
        """End the epoch."""
        if self._executor is not None:
            self._executor.close()
            self.collect_times()
            self._executor = None

    def collect_times(self) -> None:
        if self._executor is not None:
            self._driver.counters.times.merge(self._executor.take_times())

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Batch:
        asked, size = perf_counter(), None
        while size is None:
            if self._executor is None:
                raise StopIteration
            try:
                batch, size, bad, _ = self._executor.next()
            except StopIteration:
                self.close()
                raise
            if bad:
                settings = self._settings
                self._driver.errors.record(bad, settings.spec.on_error, settings.max_errors)
        if self._pin is not None:
            batch = self._pin.function(batch)
        counters, now = self._driver.counters, perf_counter()
        counters.samples += size
        counters.batches += 1
        counters.waited += now - asked
        counters.elapsed += now - self._last_delivery
        self._last_delivery = now
        self._num_yielded += 1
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
            self._driver.release_workers(self)

    def __reduce__(self) -> NoReturn:
        raise NotImplementedError("an iterator cannot be pickled: pickle its loader")


def count_loader_batches(
    dataset: MapDataset, batch_size: int | None, drop_last: bool, index_sampler: AnySampler
) -> int:
    if is_iterable(dataset):
        return count_batches(len(dataset), batch_size or 1, drop_last)
    return len(index_sampler)
