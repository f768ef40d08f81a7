"""Pulls a sampler for one epoch."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from stoker._util.patching import patched_method
from stoker._util.tensors import is_tensor, torch_is_loaded
from stoker.samplers import orders
from stoker.samplers.basic import BatchSampler, SequentialSampler
from stoker.samplers.bucket import BucketBatchSampler
from stoker.samplers.distributed import DistributedSampler
from stoker.samplers.large import BlockShuffleSampler, LazyShuffleSampler
from stoker.samplers.random import RandomSampler, SubsetRandomSampler, WeightedRandomSampler


class Task(NamedTuple):
    """One batch to make."""

    # How many samples of the epoch come before it.
    position: int
    # A sequence of indices, or a single one if the work is not batched.
    indices: Any


# Gives a sampler's indices, or a batch sampler's batches, as arrays; or None if it cannot.
Drawer = Callable[[Any], orders.Blocks | None]


def own_blocks(sampler: Any) -> orders.Blocks:
    blocks: orders.Blocks = sampler._blocks()
    return blocks


def batches_of(batch_sampler: Any) -> orders.Blocks | None:
    drawer = drawer_of(batch_sampler.sampler, SAMPLERS)
    if drawer is None:
        return None
    # Only this one can decline, which has to be known now.
    draw = drawer if drawer is orders.subset else functools.partial(_drawn_late, drawer)
    blocks = draw(batch_sampler.sampler)
    return blocks and orders.batched(blocks, batch_sampler.batch_size, batch_sampler.drop_last)


def _drawn_late(drawer: Drawer, sampler: Any) -> orders.Blocks:
    """At the first batch, as in torch: Lightning calls `set_epoch` after `iter()`."""
    yield from drawer(sampler) or ()


SAMPLERS: dict[type, Drawer] = {
    SequentialSampler: orders.sequential,
    RandomSampler: orders.random,
    SubsetRandomSampler: orders.subset,
    WeightedRandomSampler: orders.weighted,
    **dict.fromkeys((DistributedSampler, BlockShuffleSampler, LazyShuffleSampler), own_blocks),
}
BATCH_SAMPLERS: dict[type, Drawer] = {BatchSampler: batches_of, BucketBatchSampler: own_blocks}


def drawer_of(sampler: Any, known: dict[type, Drawer]) -> Drawer | None:
    if type(sampler).__module__.startswith("torch.") and torch_is_loaded():
        import stoker.adapters.torch.samplers  # noqa: F401 (adds torch's samplers to the tables)
    drawer = known.get(type(sampler))
    return None if drawer is None or patched_method(sampler, "__iter__") else drawer


class Tasks:
    """An epoch's tasks. Nothing is drawn before the first is asked for."""

    def __init__(
        self, index_sampler: Any, batched: bool, blocks: Iterator[Any] | None = None
    ) -> None:
        """`blocks` stands in for the sampler, in a resumed epoch."""
        if blocks is None and batched and (drawer := drawer_of(index_sampler, BATCH_SAMPLERS)):
            blocks = drawer(index_sampler)
        elif blocks is None and not batched and (drawer := drawer_of(index_sampler, SAMPLERS)):
            drawn = drawer(index_sampler)
            blocks = drawn and orders.flatten(drawn)
        # Whether the core draws the indices, so that pulling them early runs no code of the user's.
        self.is_native = blocks is not None
        self._items: Iterator[Any] = iter(index_sampler) if blocks is None else blocks
        self._batched = batched
        self.position = 0

    def __iter__(self) -> "Tasks":
        return self

    def __next__(self) -> Task:
        indices, position = next(self._items), self.position
        if not self.is_native and (self._batched or type(indices) in (list, np.ndarray)):
            indices = _copied(indices)
        self.position += len(indices) if self._batched else 1
        # The constructor of a named tuple is Python code, and would cost a tenth of a small batch.
        return tuple.__new__(Task, (position, indices))


def _copied(indices: Any) -> Any:
    """A sampler may refill one list, or hand out a generator."""
    if isinstance(indices, np.ndarray):
        return indices.copy()
    # A list of tensors would mean something else as an index.
    return indices.clone() if is_tensor(indices) else list(indices)
