"""torch's sampling orders, as blocks of indices drawn in Rust.

Each function reads a sampler's attributes, so it serves stoker's class and torch's alike. They
draw from the generator when torch would, which keeps later draws from it the same too.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stoker import _core
from stoker.samplers.generator import Generator, draw_seed, twister_of

Block = NDArray[np.int64]
Blocks = Iterator[Block]

# Large enough to hide Python's cost for each block, and small enough to delay no batch.
BLOCK = 4096
_TORCH_REPLACEMENT_BLOCK = 32


def flatten(blocks: Blocks) -> Iterator[int]:
    for block in blocks:
        yield from block.tolist()


def counting(start: int, stop: int, step: int = 1) -> Blocks:
    for first in range(start, stop, BLOCK * step):
        yield np.arange(first, min(first + BLOCK * step, stop), step, dtype=np.int64)


def shuffled(length: int, generator: Any, limit: int | None = None) -> Blocks:
    """The first `limit` items of a permutation. The generator moves past all of it."""
    limit = length if limit is None else limit
    with twister_of(generator) as twister:
        if limit == 0:
            twister.skip_permutation(length)
            return
        permutation = twister.permutation(length)
    for start in range(0, limit, BLOCK):
        yield permutation.take(min(BLOCK, limit - start))


def sequential(sampler: Any) -> Blocks:
    yield from counting(0, len(sampler.data_source))


def random(sampler: Any) -> Blocks:
    length, count, generator = len(sampler.data_source), sampler.num_samples, sampler.generator
    if length == 0:
        raise ValueError("cannot draw from a dataset of no samples")
    if generator is None:
        generator = Generator().manual_seed(draw_seed())
    if not sampler.replacement:
        for _ in range(count // length):
            yield from shuffled(length, generator)
        yield from shuffled(length, generator, count % length)
        return
    # Others may draw from a shared generator between two blocks.
    step = BLOCK if sampler.generator is None else _TORCH_REPLACEMENT_BLOCK
    for start in range(0, count, step):
        with twister_of(generator) as twister:
            block = twister.integers(length, min(step, count - start))
        yield block


def subset(sampler: Any) -> Blocks | None:
    """None unless the indices are plain integers."""
    indices = sampler.indices
    if type(indices) is np.ndarray:
        plain = indices.dtype == np.int64 and indices.ndim == 1
    else:
        plain = type(indices) in (list, tuple, range) and set(map(type, indices)) <= {int}
    if not plain:
        return None
    table = np.asarray(indices, np.int64)
    return (table[block] for block in shuffled(len(table), sampler.generator))


def weighted(sampler: Any) -> Blocks:
    weights = np.asarray(sampler.weights, np.float64, order="C")
    with twister_of(sampler.generator) as twister:
        drawn = twister.weighted(weights, sampler.num_samples, sampler.replacement)
    for start in range(0, len(drawn), BLOCK):
        yield drawn[start : start + BLOCK]


def distributed_order(length: int, shuffle: bool, seed: int) -> Blocks:
    """An epoch of all ranks together, repeated for ever, which is how it is padded."""
    while length:
        if shuffle:
            permutation = _core.Twister(seed % 2**64).permutation(length)
            yield from (permutation.take(BLOCK) for _ in range(0, length, BLOCK))
        else:
            yield from counting(0, length)


def every_nth(blocks: Blocks, start: int, stop: int, step: int) -> Blocks:
    """`indices[start:stop:step]` of the indices in `blocks`."""
    position = 0
    while start < stop and (block := next(blocks, None)) is not None:
        part = block[start - position : stop - position : step]
        position, start = position + len(block), start + len(part) * step
        if len(part):
            yield np.ascontiguousarray(part)


def distributed(sampler: Any) -> Blocks:
    order = distributed_order(len(sampler.dataset), sampler.shuffle, sampler.seed + sampler.epoch)
    return every_nth(order, sampler.rank, sampler.total_size, sampler.num_replicas)


def batched(blocks: Blocks, batch_size: int, drop_last: bool) -> Blocks:
    """Cuts blocks into batches, and asks for no block before it is needed."""
    parts: list[Block] = []
    missing = batch_size
    for block in blocks:
        start = 0
        if parts and len(block) >= missing:
            yield np.concatenate([*parts, block[:missing]])
            start, parts, missing = missing, [], batch_size
        stop = start if parts else len(block) - (len(block) - start) % batch_size
        for first in range(start, stop, batch_size):
            yield block[first : first + batch_size]
        if stop < len(block):
            parts.append(block[stop:])
            missing -= len(block) - stop
    if parts and not drop_last:
        yield np.concatenate(parts)
