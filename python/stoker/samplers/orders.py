"""torch's sampling orders, as blocks of indices drawn in Rust.

Each function reads a sampler's attributes, so it serves stoker's class and torch's alike. They
draw from the generator when torch would, which keeps later draws from it the same too.
"""

from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from stoker import _core
from stoker.samplers.generator import AnyGenerator, Generator, draw_seed, twister_of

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


def shuffled(length: int, generator: "AnyGenerator | None", limit: int | None = None) -> Blocks:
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


def weighted(sampler: Any) -> Blocks:
    weights = np.asarray(sampler.weights, np.float64, order="C")
    with twister_of(sampler.generator) as twister:
        drawn = twister.weighted(weights, sampler.num_samples, sampler.replacement)
    for start in range(0, len(drawn), BLOCK):
        yield drawn[start : start + BLOCK]


def distributed_share(sampler: Any, start: int, stop: int) -> Blocks:
    """One rank's part of the order of all ranks, from `start` on. Padding repeats that order."""
    length, ranks = len(sampler.dataset), sampler.num_replicas
    if not sampler.shuffle:
        return (positions % length for positions in counting(start, stop if length else 0, ranks))
    return every_nth(_repeated_shuffle(length, sampler.seed + sampler.epoch), start, stop, ranks)


def _repeated_shuffle(length: int, seed: int) -> Blocks:
    while length:
        permutation = _core.Twister(seed % 2**64).permutation(length)
        yield from (permutation.take(BLOCK) for _ in range(0, length, BLOCK))


def every_nth(blocks: Blocks, start: int, stop: int, step: int) -> Blocks:
    """`indices[start:stop:step]` of the indices in `blocks`."""
    position = 0
    while start < stop and (block := next(blocks, None)) is not None:
        part = block[start - position : stop - position : step]
        position, start = position + len(block), start + len(part) * step
        if len(part):
            yield np.ascontiguousarray(part)


def distributed(sampler: Any) -> Blocks:
    length, total = len(sampler.dataset), sampler.total_size
    if length < total if sampler.drop_last else length > total:
        # AssertionError, as in torch.
        raise AssertionError(
            f"the dataset has {length} samples, but had about {total} when its DistributedSampler "
            "was made: make a new sampler"
        )
    return distributed_share(sampler, sampler.rank, total)


class Batching(Protocol):
    batch_size: int
    drop_last: bool


def batched(blocks: Blocks, batching: Batching) -> Blocks:
    """Cuts blocks into batches, and asks for no block before it is needed."""
    size, drop_last = batching.batch_size, batching.drop_last
    block, start, end = np.empty(0, np.int64), 0, 0
    # torch reads the size anew for each batch, unless it drops the last, and schedules change it.
    while (size := size if drop_last else batching.batch_size) > 0:
        start += size
        if start <= end:
            yield block[start - size : start]
            continue
        parts = [block[start - size :]]
        while start > end:
            start -= end
            if (following := next(blocks, None)) is None:
                if start < size and not drop_last:
                    yield np.concatenate(parts)
                return
            block, end = following, len(following)
            parts.append(block[:start])
        yield np.concatenate(parts)
