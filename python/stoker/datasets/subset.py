"""Parts of a dataset."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, TypeVar

from stoker._util.types import Index
from stoker._util.warn import warn
from stoker.columns.array import by_path
from stoker.datasets.base import Dataset, Indexable
from stoker.samplers import orders
from stoker.samplers.generator import AnyGenerator

T_co = TypeVar("T_co", covariant=True)


class Subset(Dataset[T_co]):
    """The samples of a dataset at the given indices. Nothing is copied.

    Args:
        dataset: Any map-style dataset.
        indices: A list, range, array or tensor of its indices, which may repeat.

    Example:
        >>> list(stoker.Subset(["a", "b", "c"], [2, 0]))
        ['c', 'a']
    """

    def __init__(self, dataset: Indexable[T_co], indices: Sequence[int]) -> None:
        self.dataset: Any = dataset
        self.indices = indices

    def __getitem__(self, idx: Index) -> T_co:
        inner = [self.indices[each] for each in idx] if isinstance(idx, list) else self.indices[idx]
        sample: T_co = self.dataset[inner]
        return sample

    def __len__(self) -> int:
        return len(self.indices)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "dataset": by_path(self.dataset)}


def random_split(
    dataset: Indexable[T_co], lengths: Sequence[float], generator: "AnyGenerator | None" = None
) -> list[Subset[T_co]]:
    """Split a dataset at random into `Subset`s that do not overlap, as torch does.

    Args:
        dataset: A map-style dataset with a length.
        lengths: Counts that sum to that length, or fractions that sum to 1. Samples that rounding
            leaves over go to the first subsets.
        generator: A `stoker.Generator` or a `torch.Generator`. By default the global one.

    Raises:
        ValueError: A length is negative, or they have the wrong sum.

    Example:
        >>> [len(part) for part in stoker.random_split(range(10), [0.8, 0.2])]
        [8, 2]
    """
    total = len(dataset)  # type: ignore[arg-type]
    # Rounding can take the sum just past 1, as for 0.33, 0.56 and 0.11.
    are_fractions = 1 - 1e-9 <= sum(lengths) <= 1 + 1e-15
    counts: Sequence[float] = _counts_from_fractions(lengths, total) if are_fractions else lengths
    if sum(counts) != total or any(count < 0 or count != int(count) for count in counts):
        raise ValueError(
            f"lengths must be counts that sum to the dataset's {total} samples, or fractions that "
            f"sum to 1, not {list(lengths)}"
        )
    order = orders.flatten(orders.shuffled(total, generator))
    return [Subset(dataset, list(itertools.islice(order, int(count)))) for count in counts]


def _counts_from_fractions(fractions: Sequence[float], total: int) -> list[int]:
    if not all(0 <= fraction <= 1 for fraction in fractions):
        raise ValueError(f"fractions must lie between 0 and 1, unlike {list(fractions)}")
    counts = [math.floor(total * fraction) for fraction in fractions]
    for extra in range(total - sum(counts)):
        counts[extra % len(counts)] += 1
    if 0 in counts:
        warn(f"split {counts.index(0)} of {list(fractions)} gets none of the {total} samples")
    return counts
