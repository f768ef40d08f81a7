"""Samplers that draw from a generator."""

import sys
from collections.abc import Iterator, Sequence, Sized
from typing import Any

import numpy as np

from stoker._util.checks import integer_at_least
from stoker._util.exact import exact_array
from stoker._util.tensors import is_tensor
from stoker.samplers import orders
from stoker.samplers.basic import Sampler


class RandomSampler(Sampler[int]):
    """Indices in random order: `num_samples` of them, by default as many as the dataset has."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Any = None,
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
    """The given indices, in random order."""

    def __init__(self, indices: Sequence[int], generator: Any = None) -> None:
        self.indices = indices
        self.generator = generator

    def __iter__(self) -> Iterator[int]:
        for position in orders.flatten(orders.shuffled(len(self.indices), self.generator)):
            yield self.indices[position]

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """`num_samples` indices, each drawn with a chance in proportion to its weight."""

    def __init__(
        self,
        weights: Sequence[float],
        num_samples: int,
        replacement: bool = True,
        generator: Any = None,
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
