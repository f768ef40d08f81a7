"""Samplers that draw from a generator."""

import sys
from collections.abc import Iterator, Sequence, Sized

import numpy as np
from numpy.typing import ArrayLike

from stoker._util.checks import integer_at_least
from stoker._util.exact import exact_array
from stoker._util.tensors import is_tensor
from stoker.samplers import orders
from stoker.samplers.basic import Sampler
from stoker.samplers.generator import AnyGenerator


class RandomSampler(Sampler[int]):
    """Yields a dataset's indices in random order, the same as torch's for the same seed.

    Args:
        data_source: The dataset. Its length is read at the start of each epoch.
        replacement: Draw each index independently, so that some repeat and others are missed.
        num_samples: How many indices an epoch has. By default as many as the dataset has samples.
        generator: A `stoker.Generator` or a `torch.Generator`. By default the global one.

    Raises:
        TypeError: `replacement` is not a bool.
        ValueError: `num_samples` is not a positive integer, or the dataset is empty.

    Example:
        >>> sorted(stoker.RandomSampler(range(3)))
        [0, 1, 2]
    """

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: "AnyGenerator | None" = None,
    ) -> None:
        if not isinstance(replacement, bool):
            raise TypeError(f"replacement must be True or False, not {replacement!r}")
        if num_samples is not None:
            num_samples = integer_at_least(1, "num_samples", num_samples)
        elif len(data_source) == 0:
            raise ValueError("cannot shuffle an empty dataset: num_samples would be 0")
        self.data_source = data_source
        self.replacement = replacement
        self._num_samples = num_samples
        self.generator = generator

    @property
    def num_samples(self) -> int:
        """How many indices an epoch has."""
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def __iter__(self) -> Iterator[int]:
        return orders.flatten(orders.random(self))

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """Yields the given indices in random order.

    Args:
        indices: A list, an array or another sequence of indices.
        generator: A `stoker.Generator` or a `torch.Generator`. By default the global one.

    Example:
        >>> sorted(stoker.SubsetRandomSampler([7, 3, 5]))
        [3, 5, 7]
    """

    def __init__(self, indices: Sequence[int], generator: "AnyGenerator | None" = None) -> None:
        self.indices = indices
        self.generator = generator

    def __iter__(self) -> Iterator[int]:
        for position in orders.flatten(orders.shuffled(len(self.indices), self.generator)):
            yield self.indices[position]

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """Draws indices, each with a chance in proportion to its weight.

    Args:
        weights: One weight for each sample. They need not sum to 1.
        num_samples: How many indices an epoch has.
        replacement: Whether an index may be drawn more than once in an epoch.
        generator: A `stoker.Generator` or a `torch.Generator`. By default the global one.

    Raises:
        ValueError: `weights` is not a vector or has nulls, `num_samples` is not a positive
            integer, or `replacement` is not a bool.
        RuntimeError: At the start of an epoch, if a weight is negative or not finite.

    Example:
        >>> list(stoker.WeightedRandomSampler([0.0, 2.5, 0.0], num_samples=3))
        [1, 1, 1]
    """

    def __init__(
        self,
        weights: ArrayLike,
        num_samples: int,
        replacement: bool = True,
        generator: "AnyGenerator | None" = None,
    ) -> None:
        self.num_samples = integer_at_least(1, "num_samples", num_samples)
        if self.num_samples > sys.maxsize // 8:
            raise ValueError(f"num_samples={num_samples} is too large: they form one array")
        if not isinstance(replacement, bool):
            raise ValueError(f"replacement must be True or False, not {replacement!r}")
        # Lists and arrays are rounded to float64 as in torch, and the core refuses NaN.
        is_plain = type(weights) in (list, tuple, range, np.ndarray) or is_tensor(weights)
        self.weights = np.asarray(weights if is_plain else exact_array(weights, np.float64), float)
        if self.weights.ndim != 1:
            raise ValueError(f"weights must have one axis, not the shape {self.weights.shape}")
        self.replacement = replacement
        self.generator = generator

    def __iter__(self) -> Iterator[int]:
        return orders.flatten(orders.weighted(self))

    def __len__(self) -> int:
        return self.num_samples
