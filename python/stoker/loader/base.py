"""What the loaders of both faces have beyond torch's."""

import copy
from typing import Self

from stoker.execution.fetch.result import BadSample
from stoker.loader.driver import Driver
from stoker.loader.stats import Stats


class LoaderBase:
    _driver: Driver

    @property
    def errors(self) -> list[BadSample]:
        """The `index`, `path` and `cause` of each sample that `on_error` has passed over."""
        return list(self._driver.errors.samples)

    def stats(self) -> Stats:
        """What the loader has done so far, and whether it holds up the loop. Print it."""
        return self._driver.stats()

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        # A shared driver would give it the other loader's persistent workers and iterator.
        vars(twin).update(vars(self), _driver=copy.copy(self._driver))
        return twin

    def _new_driver(self) -> Driver:
        return Driver()
