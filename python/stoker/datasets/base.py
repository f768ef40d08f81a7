"""The two kinds of dataset, and what `+` makes of them."""

import bisect
import itertools
import sys
from collections.abc import Iterable, Iterator
from typing import Any, Generic, TypeVar

from stoker._util.types import Sample
from stoker.columns.array import by_path

T_co = TypeVar("T_co", covariant=True)


class Dataset(Generic[T_co]):
    """A map from indices to samples. Subclasses define `__getitem__`, and usually `__len__`."""

    def __getitem__(self, index: Any) -> T_co:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")

    def __add__(self, other: "Dataset[T_co]") -> "Dataset[T_co]":
        return _add(ConcatDataset, self, other)


class IterableDataset(Dataset[T_co], Iterable[T_co]):
    """A stream of samples. Subclasses define `__iter__`; `stoker.shard` splits it over workers."""

    def __add__(self, other: Dataset[T_co]) -> "ChainDataset":
        return _add(ChainDataset, self, other)


def is_torch_iterable(dataset: object) -> bool:
    return isinstance(dataset, getattr(sys.modules.get("torch.utils.data"), "IterableDataset", ()))


def is_iterable(dataset: object) -> bool:
    return isinstance(dataset, IterableDataset) or is_torch_iterable(dataset)


class ConcatDataset(Dataset[T_co]):
    """Several datasets, one after the other."""

    # How many levels of `+` made this dataset.
    _height = 0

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

    # How many levels of `+` made this dataset.
    _height = 0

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


Sum = TypeVar("Sum", "ConcatDataset[Sample]", ChainDataset)
# How much deeper one operand of `+` may be than the other before the sum is regrouped.
_MAX_IMBALANCE = 4


def _add(kind: type[Sum], left: Any, right: Any) -> Sum:
    """`kind([left, right])`, regrouped if a long sum would otherwise nest once for each term.

    This is the join of AVL trees. It changes no operand, and keeps the depth logarithmic, so that
    indexing, iteration and pickling stay fast and within the recursion limit.
    """

    def height(dataset: Any) -> int:
        is_sum = type(dataset) is kind and dataset._height and len(list(dataset.datasets)) == 2
        return dataset._height if is_sum else 0

    # The code below is written for a deeper left operand. A step of -1 mirrors it.
    step = 1 if height(left) >= height(right) else -1

    def pair(*parts: Any) -> Sum:
        total = kind(list(parts[::step]))
        total._height = 1 + max(map(height, parts))
        return total

    deep, shallow = (left, right)[::step]
    if height(deep) <= height(shallow) + _MAX_IMBALANCE:
        return pair(deep, shallow)
    outer, inner = deep.datasets[::step]
    joined = _add(kind, *(inner, shallow)[::step])
    if height(joined) <= height(outer) + _MAX_IMBALANCE:
        return pair(outer, joined)
    near, far = list(joined.datasets)[::step]
    if height(near) <= height(far):
        return pair(pair(outer, near), far)
    first, second = near.datasets[::step]
    return pair(pair(outer, first), pair(second, far))
