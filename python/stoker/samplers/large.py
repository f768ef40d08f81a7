"""Shuffles for data that is too slow, or too long, for `RandomSampler`."""

import itertools
import numbers
from collections.abc import Iterator, Sequence, Sized

import numpy as np

from stoker import _core
from stoker._util.checks import integer_at_least, size_at_least
from stoker.samplers import orders, stages
from stoker.samplers.basic import count_batches
from stoker.samplers.chunk_layout import layout_of
from stoker.samplers.epochs import AdvancingSampler

_BLOCK_SIZE = 1024
_WINDOW = 64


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

    def _order(self, seed: int) -> orders.Blocks:
        return self._share_order(seed, self._share(), 0)

    def _order_after(self, seed: int, history: Sequence[stages.Stage]) -> orders.Blocks:
        first, *later = history
        if not later:
            yield from self._share_order(seed, self._share(), first.taken)
            return
        # The first stage's shares, end to end, remain the epoch's order. Each rank gets a run of
        # what is left of it, so that neighbouring rows stay together.
        length = self._length()
        shares = [
            stages.share_of(length, first.ranks, rank, self.even) for rank in range(first.ranks)
        ]
        padding = [
            place for share in shares if share.stop > length for place in self._padding(seed, share)
        ]
        left = list(stages.without(stages.untaken(length, first, self.even), padding))
        for run in stages.rest_of_share(left, later, self.rank, self.even):
            share = next(share for share in shares if run.start in share)
            blocks = self._share_order(seed, share, run.start - share.start)
            yield from orders.every_nth(blocks, 0, len(run), 1)

    def _share_order(self, seed: int, share: range, skipped: int) -> orders.Blocks:
        """The indices of the rank that has the positions `share`, after its first `skipped`."""
        raise NotImplementedError

    def _padding(self, seed: int, share: range) -> Sequence[int]:
        """Where in `share` the repeated samples come."""
        return range(max(share.start, self._length()), share.stop)

    def _length(self) -> int:
        if isinstance(self.data_source, int | numbers.Real):
            return size_at_least(0, "the number of samples", self.data_source)
        return len(self.data_source)

    def _share(self) -> range:
        """This rank's positions in the epoch. Those past the end wrap around."""
        length, ranks = self._length(), self.num_replicas
        total = stages.share_of(length, ranks, ranks - 1, self.even).stop
        size_at_least(0, "the number of samples over all ranks", total)
        return stages.share_of(length, ranks, self.rank, self.even)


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

    def _share_order(self, seed: int, share: range, skipped: int) -> orders.Blocks:
        length = self._length()
        for positions in orders.counting(share.start + skipped, share.stop):
            yield _core.keyed_permutation(length, [seed], positions % length)


class BlockShuffleSampler(_LargeSampler):
    """Shuffles blocks of neighbouring rows, and then the rows of a few blocks at a time.

    Reads then stay within those blocks, and are long runs if a window is about one batch. Each
    pass is a new epoch, unless `set_epoch` is used.

    Args:
        data_source: A dataset, or a number of samples.
        block_size: How many neighbouring rows make a block. For a dataset over HDF5, zarr or
            Parquet, 1024 stands for the rows of each chunk, so that a pass decodes each once.
        window: How many blocks have their rows mixed with each other. For such a dataset, 64 stands
            for fewer if their chunks would take over half of the cache.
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

    # The edges of blocks that follow the chunks. The default also serves earlier releases' pickles.
    _edges: orders.Block | None = None

    def __init__(
        self,
        data_source: Sized | int,
        block_size: int = _BLOCK_SIZE,
        window: int = _WINDOW,
        *,
        seed: int = 0,
        num_replicas: int | None = None,
        rank: int | None = None,
        even: bool = True,
    ) -> None:
        super().__init__(data_source, seed=seed, num_replicas=num_replicas, rank=rank, even=even)
        self.block_size = size_at_least(1, "block_size", block_size)
        self.window = integer_at_least(1, "window", window)
        if (layout := layout_of(data_source)) is not None:
            if self.block_size == _BLOCK_SIZE:
                self._edges, self.block_size = layout.edges, layout.block_size
            if self.window == _WINDOW:
                self.window = layout.window(self.block_size, _WINDOW)

    def _share_order(self, seed: int, share: range, skipped: int) -> orders.Blocks:
        return (rows for _, rows in self._windows(seed, share, skipped))

    def _padding(self, seed: int, share: range) -> Sequence[int]:
        # It is shuffled into the epoch's last window.
        length = self._length()
        start = max(length - self.block_size * self.window, share.start)
        windows = [positions for positions, _ in self._windows(seed, share, start - share.start)]
        is_repeat = np.concatenate([np.empty(0, np.int64), *windows]) >= length
        return [start + int(place) for place in np.flatnonzero(is_repeat)]

    def _block_edges(self, length: int) -> orders.Block:
        edges = self._edges
        # The dataset or `block_size` may have been changed since.
        if edges is not None and (edges[-1], np.diff(edges).max()) == (length, self.block_size):
            return edges
        count = count_batches(length, self.block_size, drop_last=False)
        return np.append(np.arange(count) * self.block_size, length)

    def _windows(
        self, seed: int, share: range, skipped: int
    ) -> Iterator[tuple[orders.Block, orders.Block]]:
        """Each window's shuffled positions, and the rows that those stand for."""
        length = self._length()
        twister = _core.Twister(seed)
        edges = self._block_edges(length)
        order = twister.permutation(len(edges) - 1).take(len(edges) - 1)
        first_rows, sizes = edges[order], np.diff(edges)[order]
        starts = np.cumsum(sizes) - sizes
        cuts = starts[:: self.window]
        cuts = [share.start, *cuts[(cuts > share.start) & (cuts < share.stop)], share.stop]
        for start, stop in itertools.pairwise(cuts if share else []):
            size, gone = stop - start, max(share.start + skipped - start, 0)
            if gone >= size:
                twister.skip_permutation(size)
                continue
            positions = start + twister.permutation(size).take(size)[gone:]
            wrapped = positions % length
            blocks = np.searchsorted(starts, wrapped, side="right") - 1
            yield positions, first_rows[blocks] + wrapped - starts[blocks]
