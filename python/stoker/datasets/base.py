"""The two kinds of dataset, and what `+` makes of them."""

import bisect
import itertools
import sys
from collections.abc import Iterable, Iterator
from typing import Any, Generic, TypeVar

from stoker.columns.array import by_path

T_co = TypeVar("T_co", covariant=True)


class Dataset(Generic[T_co]):
    """A map from indices to samples. Subclasses define `__getitem__`, and usually `__len__`."""

    def __getitem__(self, index: Any) -> T_co:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")

    def __add__(self, other: "Dataset[T_co]") -> "Dataset[T_co]":
        return ConcatDataset([self, other])


class IterableDataset(Dataset[T_co], Iterable[T_co]):
    """A stream of samples. Subclasses define `__iter__`; `stoker.shard` splits it over workers."""

    def __add__(self, other: Dataset[T_co]) -> "ChainDataset":
        return ChainDataset([self, other])


def is_torch_iterable(dataset: object) -> bool:
    return isinstance(dataset, getattr(sys.modules.get("torch.utils.data"), "IterableDataset", ()))


def is_iterable(dataset: object) -> bool:
    return isinstance(dataset, IterableDataset) or is_torch_iterable(dataset)


class ConcatDataset(Dataset[T_co]):
    """Several datasets, one after the other."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = list(datasets)
        # AssertionError, as in torch.
        if not self.datasets:
            raise AssertionError("ConcatDataset needs at least one dataset")
        if any(map(is_iterable, self.datasets)):
            raise AssertionError("ConcatDataset cannot index an IterableDataset: use ChainDataset")
        self.cumulative_sizes = self.cumsum(self.datasets)

    @staticmethod
    def cumsum(sequence: Iterable[Any]) -> list[int]:
        """The running total of the datasets' lengths."""
        return list(itertools.accumulate(map(len, sequence)))

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]

    def __getitem__(self, idx: int) -> T_co:
        if not -len(self) <= idx < len(self):
            error = ValueError if idx < 0 else IndexError
            raise error(f"index {idx} is out of range for {len(self)} samples")
        idx = idx + len(self) if idx < 0 else idx
        part = bisect.bisect_right(self.cumulative_sizes, idx)
        sample: T_co = self.datasets[part][idx - self.cumulative_sizes[part - 1] if part else idx]
        return sample

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "datasets": list(map(by_path, self.datasets))}


class ChainDataset(IterableDataset[Any]):
    """Several streams, one after the other."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = datasets

    def _streams(self) -> Iterator[Any]:
        for dataset in self.datasets:
            if not is_iterable(dataset):
                raise AssertionError(
                    f"ChainDataset takes IterableDatasets, not a {type(dataset).__name__}"
                )
            yield dataset

    def __iter__(self) -> Iterator[Any]:
        return itertools.chain.from_iterable(self._streams())

    def __len__(self) -> int:
        return sum(map(len, self._streams()))
