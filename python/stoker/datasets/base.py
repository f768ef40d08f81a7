"""The base classes of datasets, and `ConcatDataset` and `ChainDataset`, which `+` makes."""

import bisect
import itertools
import sys
from collections.abc import Iterable, Iterator, Sized
from typing import Any, Generic, Protocol, TypeVar

from stoker._util.types import Index, Sample
from stoker.columns.array import by_path

T_co = TypeVar("T_co", covariant=True)


class Indexable(Protocol[T_co]):
    """A `Dataset` of stoker's or torch's, a list, an array or the like."""

    def __getitem__(self, index: Index, /) -> T_co: ...


class Dataset(Generic[T_co]):
    """A map from indices to samples. Subclasses define `__getitem__`, and usually `__len__`.

    `a + b` is a `ConcatDataset`. A sum of many terms is regrouped, so that it does not nest deeply.

    Example:
        >>> class Squares(stoker.Dataset):
        ...     def __len__(self):
        ...         return 3
        ...
        ...     def __getitem__(self, index):
        ...         return index**2
        >>> list(stoker.DataLoader(Squares(), batch_size=3))
        [array([0, 1, 4])]
    """

    def __getitem__(self, index: Index) -> T_co:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")

    def __add__(self, other: "Dataset[T_co]") -> "Dataset[T_co]":
        return _add(ConcatDataset, self, other)


class IterableDataset(Dataset[T_co], Iterable[T_co]):
    """A stream of samples. Subclasses define `__iter__`.

    Each worker iterates over its own copy, so split the stream with `stoker.shard`. `a + b` is a
    `ChainDataset`.

    Example:
        >>> class Counter(stoker.IterableDataset):
        ...     def __iter__(self):
        ...         return iter(stoker.shard(range(3)))
        >>> list(stoker.DataLoader(Counter(), batch_size=3))
        [array([0, 1, 2])]
    """

    def __add__(self, other: Dataset[T_co]) -> "ChainDataset":
        return _add(ChainDataset, self, other)


def is_torch_iterable(dataset: object) -> bool:
    return isinstance(dataset, getattr(sys.modules.get("torch.utils.data"), "IterableDataset", ()))


def is_iterable(dataset: object) -> bool:
    return isinstance(dataset, IterableDataset) or is_torch_iterable(dataset)


class ConcatDataset(Dataset[T_co]):
    """The samples of several map-style datasets, one dataset after the other.

    Args:
        datasets: Datasets with a length, which is read once.

    Raises:
        AssertionError: There are no datasets, or one is an `IterableDataset`, as in torch.

    Example:
        >>> list(stoker.ConcatDataset([["a", "b"], ["c"]]))
        ['a', 'b', 'c']
    """

    # How many levels of `+` made this dataset.
    _height = 0

    def __init__(self, datasets: Iterable[Indexable[T_co]]) -> None:
        self.datasets: list[Any] = list(datasets)
        # AssertionError, as in torch.
        if not self.datasets:
            raise AssertionError("ConcatDataset needs at least one dataset")
        if any(map(is_iterable, self.datasets)):
            raise AssertionError("ConcatDataset cannot index an IterableDataset: use ChainDataset")
        self.cumulative_sizes = self.cumsum(self.datasets)

    @staticmethod
    def cumsum(sequence: Iterable[Sized]) -> list[int]:
        """Return the running total of the lengths of some datasets.

        Args:
            sequence: The datasets.
        """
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


class ChainDataset(IterableDataset[Sample]):
    """The samples of several streams, one stream after the other.

    Args:
        datasets: `IterableDataset`s of stoker's or torch's.

    Raises:
        AssertionError: During iteration, if one of them is no `IterableDataset`, as in torch.
    """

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

    def __iter__(self) -> Iterator[Sample]:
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
