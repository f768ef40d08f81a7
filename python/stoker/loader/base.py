"""What `stoker.DataLoader` and `stoker.torch.DataLoader` have in common beyond torch's loader."""

import copy
import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

from stoker._util.types import Batch
from stoker.execution.fetch.result import BadSample
from stoker.loader.driver import Driver
from stoker.loader.stats import Stats
from stoker.plan.plan import Plan
from stoker.plan.planner import make_plan
from stoker.plan.settings import Settings


class LoaderBase:
    _driver: Driver
    # As in torch, the one iterator that persistent workers serve. Clearing it ends them.
    _iterator: Any = None
    # For loaders that were pickled without these options.
    optimize = True
    augmentation = "stoker"
    batch_transform: Callable[[Batch], Batch] | None = None
    channels_last = False
    cache_dir: str | os.PathLike[str] | None = None

    @property
    def errors(self) -> list[BadSample]:
        """The `index`, `path` and `cause` of each sample that `on_error` has passed over."""
        return list(self._driver.errors.samples)

    def explain(self) -> Plan:
        """Say what the next epoch will run natively, what in Python and why, and where.

        It loads only the few samples that check a trace, and reads the dataset and its transforms
        as they are now. Once the loader has run, it also names the calls that kept pictures from
        being deferred.

        Returns:
            The plan, which prints as a tree, and has `native`, `reasons`, `worker_mode` and
            `workers`.

        Raises:
            ValueError: `worker_mode` cannot run this dataset.

        Example:
            >>> import numpy as np, stoker
            >>> rows = stoker.ArrayDataset(np.ones(8))
            >>> print(stoker.DataLoader(rows, 4, num_workers=2).explain())
            Native, on 2 Rust threads, without the GIL
              tuple
                native: field sample[0]: rows in memory, float64
              then: stack
        """
        return self._explain(self._settings())

    def stats(self) -> Stats:
        """Report what the loader has done so far, and whether it holds up the training loop.

        Returns:
            The counts and times of all its epochs. They print as a table with a verdict.
        """
        return self._driver.stats()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_iterator": None}

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        # A shared driver would give it the other loader's persistent workers.
        vars(twin).update(self.__getstate__(), _driver=copy.copy(self._driver))
        return twin

    def _explain(self, settings: Settings) -> Plan:
        self._driver.collect_times()
        return replace(make_plan(settings), seen_pictures=self._driver.counters.times.pictures)

    def _settings(self) -> Settings:
        """The loader's arguments as they are now."""
        raise NotImplementedError

    def _new_driver(self) -> Driver:
        return Driver()
