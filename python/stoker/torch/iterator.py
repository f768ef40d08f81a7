"""stoker's iterator as a subclass of torch's, with the private members that libraries use."""

from multiprocessing.process import BaseProcess
from typing import Protocol

from stoker.adapters.torch import private
from stoker.loader.driver import Driver
from stoker.loader.iterator import LoaderIterator
from stoker.plan.settings import Settings


class _Loader(Protocol):
    def _prepare_epoch(self) -> Settings: ...


class _TorchMembers(LoaderIterator):
    def __init__(self, driver: Driver, settings: Settings) -> None:
        # Not torch's constructor, which would draw a seed and start its own workers.
        LoaderIterator.__init__(self, driver, settings)

    def restart(self, settings: Settings) -> None:
        super().restart(settings)
        self._dataset = settings.spec.dataset
        self._index_sampler = settings.index_sampler
        self._num_workers = settings.num_workers
        self._persistent_workers = settings.persistent_workers
        self._timeout = settings.timeout

    def _reset(self, loader: _Loader, first_iter: bool = False) -> None:
        self.restart(loader._prepare_epoch())


class SingleProcessIterator(_TorchMembers, private.SingleProcessIterator):  # type: ignore[misc]
    """The iterator for `num_workers=0`."""


class MultiProcessingIterator(_TorchMembers, private.MultiProcessingIterator):  # type: ignore[misc]
    """The iterator with workers. `_workers` lists their processes, and is empty for threads."""

    _persistent_workers = False

    def restart(self, settings: Settings) -> None:
        super().restart(settings)
        self._workers: list[BaseProcess] = getattr(self._executor, "processes", [])
        self._prefetch_factor = settings.prefetch_factor
        self._shutdown = False

    def close(self) -> None:
        super().close()
        if not self._persistent_workers:
            self._shutdown = True

    def _shutdown_workers(self) -> None:
        self._shutdown = True
        self.close()
        self._driver.release_workers(self)
