"""A weighted mixture of datasets."""

import math
import numbers
import operator
import os
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import Any, SupportsIndex, TypeVar

from stoker import _core
from stoker._util.checks import size_at_least
from stoker.columns.array import by_path
from stoker.datasets.base import Dataset, Indexable, is_iterable

T_co = TypeVar("T_co", covariant=True)

# The core's weights are integers with about this sum, so its shares are exact to 18 digits.
_TOTAL_WEIGHT = 1 << 63


class Mix(Dataset[T_co]):
    """Interleaves datasets in given proportions. A look-up takes constant time and memory.

    In every prefix of the mixture, each source is within two samples of its share. A source is
    shuffled anew for each pass over it, so none of its samples repeats before all have come. The
    mixture is the same in each epoch, so give it the `length` of the whole run.

    Args:
        datasets: Map-style datasets with a length, which is read once.
        weights: Each dataset's share of the samples. They need not sum to 1, and may be 0.
        length: The number of samples. By default the sum of the datasets' lengths.
        seed: The seed of the shuffles. It must be the same on all ranks.

    Raises:
        TypeError: A dataset is a path, is iterable, or has no length.
        ValueError: The weights are not one finite number for each dataset, one is negative, all
            are 0, or an empty dataset has a positive one.

    Example:
        >>> "".join(stoker.Mix([["a"], ["b"]], weights=[3, 1], length=8))
        'abaaabaa'
    """

    def __init__(
        self,
        datasets: Iterable[Indexable[T_co]],
        weights: Iterable[float],
        length: int | None = None,
        seed: int = 0,
    ) -> None:
        if isinstance(datasets, Mapping) or isinstance(weights, Mapping):
            raise TypeError("Mix takes a list of datasets and a list of weights, not a mapping")
        self.datasets: list[Any] = list(datasets)
        for number, dataset in enumerate(self.datasets):
            if isinstance(dataset, str | os.PathLike):
                raise TypeError(
                    f"Mix takes datasets, and not a path such as {dataset!r:.200}. Open it first, "
                    "as with open_array"
                )
            if is_iterable(dataset) or not hasattr(dataset, "__len__"):
                raise TypeError(
                    f"Mix needs map-style datasets with a length, unlike dataset {number}, "
                    f"a {type(dataset).__name__}"
                )
        self._sizes = list(map(len, self.datasets))
        self._weights = _checked_weights(weights, self._sizes)
        self._length = size_at_least(0, "length", sum(self._sizes) if length is None else length)
        self._seed = operator.index(seed)
        self._mixture = self._make_mixture()

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: SupportsIndex) -> T_co:
        source, row = self._mixture.locate(operator.index(index))
        sample: T_co = self.datasets[source][row]
        return sample

    def __repr__(self) -> str:
        return f"<Mix of {len(self)} samples from {len(self.datasets)} datasets>"

    def __getstate__(self) -> dict[str, Any]:
        state = {**vars(self), "datasets": list(map(by_path, self.datasets))}
        del state["_mixture"]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._mixture = self._make_mixture()

    def _make_mixture(self) -> _core.Mixture:
        exact = list(map(Fraction, self._weights))
        scale = _TOTAL_WEIGHT / sum(exact)
        weights = [round(weight * scale) for weight in exact]
        return _core.Mixture(self._sizes, weights, self._length, self._seed % 2**64)


def _checked_weights(weights: Iterable[float], sizes: list[int]) -> list[float]:
    given = weights.tolist() if hasattr(weights, "tolist") else list(weights)
    if not sizes or len(given) != len(sizes):
        raise ValueError(
            f"Mix needs at least one dataset and a weight for each, but has {len(sizes)} datasets "
            f"and {len(given)} weights"
        )
    for number, (weight, size) in enumerate(zip(given, sizes, strict=True)):
        if not (isinstance(weight, numbers.Real) and 0 <= float(weight) < math.inf):
            raise ValueError(f"weight {number} must be finite and not negative, not {weight!r}")
        if weight and not size:
            raise ValueError(f"dataset {number} is empty, so its weight must be 0, not {weight!r}")
    if not any(given):
        raise ValueError("at least one weight must be positive")
    return list(map(float, given))
