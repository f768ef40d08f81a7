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
    """A shuffle in constant memory, for billions of rows. Each index is computed from a key.

    `data_source` is a dataset or a number of samples. Each pass is a new epoch, unless `set_epoch`
    is used. Given `num_replicas` or `rank`, it yields that rank's share; a few samples are then
    repeated to make the shares equal, unless `even=False`.
    """

    def _order(self, seed: int, skipped: int = 0) -> orders.Blocks:
        length, share = self._length(), self._share()
        for positions in orders.counting(share.start + skipped, share.stop):
            yield _core.keyed_permutation(length, [seed], positions % length)


class BlockShuffleSampler(_LargeSampler):
    """Shuffles blocks of `block_size` neighbouring rows, and the rows of `window` blocks at a time.

    A slow disk then reads long runs. The other arguments are those of `LazyShuffleSampler`.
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
