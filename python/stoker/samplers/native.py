"""The samplers whose indices the core can draw, by exact type."""

import itertools
from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from stoker import _core
from stoker._util.patching import patched_method
from stoker._util.registry import Table
from stoker._util.types import AnySampler, Index
from stoker.samplers import orders
from stoker.samplers.basic import BatchSampler, SequentialSampler
from stoker.samplers.bucket import BucketBatchSampler
from stoker.samplers.distributed import DistributedSampler
from stoker.samplers.large import BlockShuffleSampler, LazyShuffleSampler
from stoker.samplers.random import RandomSampler, SubsetRandomSampler, WeightedRandomSampler

# Gives one epoch of a sampler's indices, or of a batch sampler's batches, as arrays.
Drawer: TypeAlias = Callable[[AnySampler], orders.Blocks]

SAMPLERS: Table[Drawer] = Table()
BATCH_SAMPLERS: Table[Drawer] = Table()


def drawer_of(sampler: AnySampler, known: Table[Drawer]) -> Drawer | None:
    """None if the sampler has to run as written."""
    drawer = known.get(type(sampler))
    return None if drawer is None or patched_method(sampler, "__iter__") else drawer


def native_indices(sampler: AnySampler, batched: bool) -> Iterator[Index] | None:
    """As `iter(sampler)`, but batches may be arrays. None if it has to run as written."""
    drawer = drawer_of(sampler, BATCH_SAMPLERS if batched else SAMPLERS)
    if drawer is None:
        return None
    if drawer is subset_blocks:
        return (sampler.indices[place] for place in orders.flatten(drawer(sampler)))
    if not batched:
        return orders.flatten(drawer(sampler))
    if drawer is batches_of and drawer_of(sampler.sampler, SAMPLERS) is None:
        return None
    return drawer(sampler)


def own_blocks(sampler: AnySampler) -> orders.Blocks:
    blocks: orders.Blocks = sampler._blocks()
    return blocks


def subset_blocks(sampler: AnySampler) -> orders.Blocks:
    """Places in `sampler.indices`. They are looked up late, since the user may edit the list."""
    return orders.shuffled(len(sampler.indices), sampler.generator)


def batches_of(batch_sampler: AnySampler) -> Iterator[Index]:
    """The sampler is opened at the first batch: Lightning calls `set_epoch` after `iter()`."""
    return itertools.chain.from_iterable(map(_open_batches, [batch_sampler]))


def _open_batches(batch_sampler: AnySampler) -> Iterator[Index]:
    sampler = batch_sampler.sampler
    drawer = drawer_of(sampler, SAMPLERS)
    assert drawer is not None
    batches = orders.batched(drawer(sampler), batch_sampler)
    if drawer is subset_blocks:
        batches = (_pick(sampler.indices, places) for places in batches)
    return batches


def _pick(indices: Index, places: orders.Block) -> Index:
    if type(indices) is np.ndarray and indices.dtype == np.int64 and indices.ndim == 1:
        return indices[places]
    is_plain = type(indices) is list and indices and type(indices[0]) is int
    picked = _core.pick_integers(indices, places) if is_plain else None
    return [indices[place] for place in places.tolist()] if picked is None else picked


SAMPLERS.add(orders.sequential, SequentialSampler)
SAMPLERS.add(orders.random, RandomSampler)
SAMPLERS.add(subset_blocks, SubsetRandomSampler)
SAMPLERS.add(orders.weighted, WeightedRandomSampler)
SAMPLERS.add(own_blocks, DistributedSampler, BlockShuffleSampler, LazyShuffleSampler)
BATCH_SAMPLERS.add(batches_of, BatchSampler)
BATCH_SAMPLERS.add(own_blocks, BucketBatchSampler)
