"""Pulls a sampler for one epoch."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from stoker._util.tensors import is_tensor
from stoker._util.types import AnySampler, Index
from stoker.samplers.native import native_indices


class Task(NamedTuple):
    """One batch to make."""

    # How many samples of the epoch come before it.
    position: int
    # A sequence of indices, or a single one if the loader does not batch.
    indices: Index


class Tasks:
    """An epoch's tasks. Nothing is drawn before the first is asked for."""

    def __init__(
        self, index_sampler: AnySampler, batched: bool, items: Iterator[Index] | None = None
    ) -> None:
        """`items` takes the place of the sampler's own, in a resumed epoch."""
        items = native_indices(index_sampler, batched) if items is None else items
        # Whether the core draws the indices, so that pulling them early runs no code of the user's.
        self.is_native = items is not None
        self._items = iter(index_sampler) if items is None else items
        self._batched = batched
        self.position = 0

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Task:
        indices, position = next(self._items), self.position
        if not self.is_native and (self._batched or type(indices) in (list, np.ndarray)):
            indices = _copied(indices)
        self.position += len(indices) if self._batched else 1
        # The constructor of a named tuple is Python code, and would cost a tenth of a small batch.
        return tuple.__new__(Task, (position, indices))


def _copied(indices: Index) -> Index:
    """A sampler may refill one list, or hand out a generator."""
    if isinstance(indices, np.ndarray):
        return indices.copy()
    # A list of tensors would mean something else as an index.
    return indices.clone() if is_tensor(indices) else list(indices)
