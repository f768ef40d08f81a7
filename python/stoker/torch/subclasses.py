"""Runs subclasses that were written for torch's loader on stoker's."""

import copy
import inspect
from collections.abc import Iterator
from typing import Self, TypeAlias, TypeVar

from torch.utils import data

from stoker._util.types import Batch
from stoker.execution.fetch.result import BadSample
from stoker.loader.stats import Stats
from stoker.plan.plan import Plan
from stoker.plan.settings import Settings
from stoker.torch.loader import DataLoader

T_co = TypeVar("T_co", covariant=True)

# torch's own class, which loses its name to stoker's in `install(everywhere=True)`.
TorchLoader: TypeAlias = data.DataLoader[Batch]
TORCH_LOADER = data.DataLoader

_TORCH_ARGUMENTS = inspect.signature(TORCH_LOADER).parameters
# The names of the arguments that only stoker's loader has.
OPTIONS = [
    name for name in inspect.signature(DataLoader).parameters if name not in _TORCH_ARGUMENTS
]
# All that torch's iterators read from a loader.
_TORCH_ATTRIBUTES = [
    *(name for name in _TORCH_ARGUMENTS if name not in ("shuffle", "multiprocessing_context")),
    "_DataLoader__multiprocessing_context",
    "_dataset_kind",
    "_IterableDataset_len_called",
]


def torch_attributes(loader: TorchLoader) -> dict[str, object]:
    """Those of torch's attributes that the loader has."""
    return {name: getattr(loader, name) for name in _TORCH_ATTRIBUTES if hasattr(loader, name)}


def options_of(loader: object) -> dict[str, object]:
    """The values of stoker's own options, and none for a loader that is not stoker's."""
    if isinstance(loader, AdoptedLoader):
        loader = loader._updated_delegate()
    if not isinstance(loader, DataLoader):
        return {}
    return {name: getattr(loader, name) for name in OPTIONS}


class Delegate(DataLoader[Batch]):
    """The loader that does the work of an `AdoptedLoader`."""

    # Why the adopted loader needs torch's iterator, if it does.
    fallback_reason: str | None = None

    def _why_torch_iterates(self) -> str | None:
        return self.fallback_reason or super()._why_torch_iterates()


class AdoptedLoader(DataLoader[T_co]):
    """The base class that `install(everywhere=True)` gives to subclasses of torch's loader.

    Their authors were free to use names such as `cache` and `errors`. So an instance holds torch's
    attributes alone, and stoker's options and state are in a second loader, its delegate.
    """

    augmentation = "torch"
    __delegate: Delegate | None = None

    def _initialize_from(self, delegate: Delegate) -> None:
        """Take the attributes that torch's `__init__` would have set, in its order."""
        for name, value in vars(delegate).items():
            # Lightning records a constructor's arguments under names with two underscores.
            if name not in (*OPTIONS, "_driver") and not name.startswith("__"):
                setattr(self, name, value)
        self.__delegate = delegate

    def _updated_delegate(self) -> Delegate:
        kind, delegate = type(self), self.__delegate
        if delegate is None:
            delegate = self.__delegate = Delegate(())
            delegate.fallback_reason = (
                "this loader was made before install(everywhere=True) or without "
                "DataLoader.__init__, so stoker's iterator does not run"
            )
        for name in ("_index_sampler", "_auto_collation"):
            if getattr(kind, name) is not getattr(TORCH_LOADER, name):
                delegate.fallback_reason = (
                    f"{kind.__name__} overrides {name}, so torch's iterator runs"
                )
        vars(delegate).update(torch_attributes(self))
        return delegate

    @property
    def errors(self) -> list[BadSample]:
        """As `DataLoader.errors`, unless the subclass has set an attribute of this name."""
        own: dict[str, list[BadSample]] = vars(self)
        return own["errors"] if "errors" in own else self._updated_delegate().errors

    @errors.setter
    def errors(self, value: list[BadSample]) -> None:
        vars(self)["errors"] = value

    def explain(self) -> Plan:
        """As `DataLoader.explain`."""
        return self._updated_delegate().explain()

    def stats(self) -> Stats:
        """As `DataLoader.stats`."""
        return self._updated_delegate().stats()

    def __copy__(self) -> Self:
        clone = object.__new__(type(self))
        vars(clone).update(self.__getstate__())
        clone.__delegate = copy.copy(self.__delegate)
        return clone

    def _get_iterator(self) -> Iterator[Batch]:  # type: ignore[override]
        delegate = self._updated_delegate()
        if delegate.fallback_reason:
            return TORCH_LOADER._get_iterator(self)
        batches: Iterator[Batch] = delegate._get_iterator()
        return batches

    def _before_epoch(self) -> None:
        self._updated_delegate()._before_epoch()

    def _prepare_epoch(self) -> Settings:
        return self._updated_delegate()._prepare_epoch()

    def _settings(self) -> Settings:
        return self._updated_delegate()._settings()

    def _why_torch_iterates(self) -> str | None:
        return self._updated_delegate()._why_torch_iterates()
