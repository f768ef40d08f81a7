"""Shuffles for data that is too slow, or too long, for `RandomSampler`."""

import itertools
import numbers
from collections.abc import Iterator, Sized

import numpy as np

from stoker import _core
from stoker._util.checks import integer_at_least, size_at_least
from stoker.samplers import orders
from stoker.samplers.basic import count_batches
from stoker.samplers.epochs import AdvancingSampler


class _LargeSampler(AdvancingSampler[int]):
    def __init__(
        self,
        data_source: Sized | int,
        *,
        seed: int = 0,
        num_replicas: int | None = None,
        rank: int | None = None,
        even: bool = True,
    ) -> None:
        super().__init__(seed, num_replicas, rank)
        self.data_source = data_source
        self.even = even
        self._length()

    def __iter__(self) -> Iterator[int]:
        return orders.flatten(self._blocks())

    def __len__(self) -> int:
        return len(self._share())

    def _blocks_from(self, skipped: int) -> orders.Blocks:
        """The rest of a pass, for a loader that is resumed."""
        return self._one_pass(lambda seed: self._order(seed, skipped))

    def _order(self, seed: int, skipped: int = 0) -> orders.Blocks:
        raise NotImplementedError

    def _length(self) -> int:
        if isinstance(self.data_source, int | numbers.Real):
            return size_at_least(0, "the number of samples", self.data_source)
        return len(self.data_source)

    def _share(self) -> range:
        """This rank's positions in the epoch. Those past the end wrap around."""
        total = self._length()
        if self.even:
            total = count_batches(total, self.num_replicas, drop_last=False) * self.num_replicas
        size_at_least(0, "the number of samples over all ranks", total)
        return range(
            total * self.rank // self.num_replicas, total * (self.rank + 1) // self.num_replicas
        )


class LazyShuffleSampler(_LargeSampler):
    """Shuffles in constant memory, for billions of rows: each index is computed from a key.

    Each pass is a new epoch, unless `set_epoch` is used.

    Args:
        data_source: A dataset, or a number of samples.
        seed: The seed of the order. It must be the same on all ranks.
        num_replicas: The number of ranks. Given this or `rank`, only one rank's share is yielded.
        rank: This process's rank. The one that is left out is read from the environment.
        even: Repeat a few samples to make the ranks' shares equal.

    Raises:
        ValueError: The number of samples is negative or too large, or `rank` is out of range.

    Example:
        >>> sampler = stoker.LazyShuffleSampler(10**12, seed=1)
        >>> 0 <= next(iter(sampler)) < 10**12
        True
    """

    def _order(self, seed: int, skipped: int = 0) -> orders.Blocks:
        length, share = self._length(), self._share()
        for positions in orders.counting(share.start + skipped, share.stop):
            yield _core.keyed_permutation(length, [seed], positions % length)


class BlockShuffleSampler(_LargeSampler):
    """Shuffles blocks of neighbouring rows, and then the rows of a few blocks at a time.

    A slow disk then reads long runs. Each pass is a new epoch, unless `set_epoch` is used.

    Args:
        data_source: A dataset, or a number of samples.
        block_size: How many neighbouring rows make a block.
        window: How many blocks have their rows mixed with each other.
        seed: The seed of the order. It must be the same on all ranks.
        num_replicas: The number of ranks. Given this or `rank`, only one rank's share is yielded.
        rank: This process's rank. The one that is left out is read from the environment.
        even: Repeat a few samples to make the ranks' shares equal.

    Raises:
        ValueError: A size is not positive or too large, or `rank` is out of range.

    Example:
        >>> sorted(stoker.BlockShuffleSampler(6, block_size=2, window=2))
        [0, 1, 2, 3, 4, 5]
    """

    def __init__(
        self,
        data_source: Sized | int,
        block_size: int = 1024,
        window: int = 64,
        *,
        seed: int = 0,
        num_replicas: int | None = None,
        rank: int | None = None,
        even: bool = True,
    ) -> None:
        super().__init__(data_source, seed=seed, num_replicas=num_replicas, rank=rank, even=even)
        self.block_size = size_at_least(1, "block_size", block_size)
        self.window = integer_at_least(1, "window", window)

    def _order(self, seed: int, skipped: int = 0) -> orders.Blocks:
        length, share = self._length(), self._share()
        twister = _core.Twister(seed)
        count = count_batches(length, self.block_size, drop_last=False)
        first_rows = twister.permutation(count).take(count) * self.block_size
        sizes = np.minimum(self.block_size, length - first_rows)
        starts = np.cumsum(sizes) - sizes
        cuts = starts[:: self.window]
        cuts = [share.start, *cuts[(cuts > share.start) & (cuts < share.stop)], share.stop]
        for start, stop in itertools.pairwise(cuts if share else []):
            size, gone = stop - start, max(share.start + skipped - start, 0)
            if gone >= size:
                twister.skip_permutation(size)
                continue
            positions = (start + twister.permutation(size).take(size)[gone:]) % length
            blocks = np.searchsorted(starts, positions, side="right") - 1
            yield first_rows[blocks] + positions - starts[blocks]
