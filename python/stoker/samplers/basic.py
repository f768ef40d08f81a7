"""The base class of samplers, `SequentialSampler` and `BatchSampler`."""

import itertools
from collections.abc import Iterable, Iterator, Sized
from typing import Generic, TypeVar

from stoker._util.checks import integer_at_least

T_co = TypeVar("T_co", covariant=True)


class Sampler(Generic[T_co]):
    """An iterable of dataset indices. Subclasses define `__iter__`, and `__len__` if they can.

    Args:
        data_source: Ignored. Samplers written for older versions of torch pass it.

    Example:
        >>> class Backwards(stoker.Sampler):
        ...     def __iter__(self):
        ...         return iter([2, 1, 0])
        >>> list(stoker.DataLoader(["a", "b", "c"], 3, sampler=Backwards()))
        [['c', 'b', 'a']]
    """

    def __init__(self, data_source: Sized | None = None) -> None:
        pass

    def __iter__(self) -> Iterator[T_co]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")


class SequentialSampler(Sampler[int]):
    """Yields every index of a dataset, in order.

    Args:
        data_source: The dataset. Its length is read at the start of each epoch.
    """

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self.data_source)))

    def __len__(self) -> int:
        return len(self.data_source)


class BatchSampler(Sampler[list[int]]):
    """Groups another sampler's indices into lists, one for each batch.

    Args:
        sampler: Any iterable of indices.
        batch_size: How many indices a list has.
        drop_last: Leave out the last list if it is shorter.

    Raises:
        ValueError: `batch_size` is not a positive integer, or `drop_last` is not a bool.

    Example:
        >>> list(stoker.BatchSampler(range(5), 2, drop_last=False))
        [[0, 1], [2, 3], [4]]
    """

    def __init__(self, sampler: Iterable[int], batch_size: int, drop_last: bool) -> None:
        if not isinstance(drop_last, bool):
            raise ValueError(f"drop_last must be True or False, not {drop_last!r}")
        self.sampler = sampler
        self.batch_size = integer_at_least(1, "batch_size", batch_size)
        self.drop_last = drop_last

    def __iter__(self) -> Iterator[list[int]]:
        indices = iter(self.sampler)
        while batch := list(itertools.islice(indices, self.batch_size)):
            if self.drop_last and len(batch) < self.batch_size:
                return
            yield batch

    def __len__(self) -> int:
        return count_batches(len(self.sampler), self.batch_size, self.drop_last)  # type: ignore[arg-type]


def count_batches(samples: int, batch_size: int, drop_last: bool) -> int:
    return samples // batch_size if drop_last else -(-samples // batch_size)
