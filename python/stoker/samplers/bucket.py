"""Batches of sequences of similar length."""

import copy
import heapq
import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from stoker import _core
from stoker._util.checks import integer_at_least, vector_of_lengths
from stoker.samplers import orders
from stoker.samplers.basic import count_batches
from stoker.samplers.epochs import AdvancingSampler
from stoker.samplers.stages import Stage

# Lengths this close count as equal, so that batches get new members in each epoch.
_BUCKET_GROWTH = 1.03


class BucketBatchSampler(AdvancingSampler[list[int]]):
    """A `batch_sampler` that groups similar lengths, so that little padding is needed.

    Each sample comes once in an epoch, and the number of batches is the same in every epoch and on
    every rank. Each pass is a new epoch, unless `set_epoch` is used.

    Args:
        lengths: Each sample's length, such as `Ragged.lengths`.
        batch_size: The most samples in a batch.
        max_tokens: The most that a batch's size times its longest length may be.
        shuffle: If false, batches come from the longest to the shortest.
        drop_last: Leave out a few random samples so that all batches have `batch_size`.
        seed: Must be the same on all ranks.
        num_replicas: The number of ranks. Given this or `rank`, only one rank's share is yielded.
        rank: This process's rank. The one that is left out is read from the environment.

    Raises:
        ValueError: Neither limit is given, `drop_last` is combined with `max_tokens`, a length is
            negative or over `max_tokens`, or the ranks cannot get the same number of batches.

    Example:
        >>> sampler = stoker.BucketBatchSampler([3, 90, 4, 80], batch_size=2, shuffle=False)
        >>> list(sampler)
        [[1, 3], [2, 0]]
    """

    def __init__(
        self,
        lengths: ArrayLike,
        batch_size: int | None = None,
        max_tokens: int | None = None,
        *,
        shuffle: bool = True,
        drop_last: bool = False,
        seed: int = 0,
        num_replicas: int | None = None,
        rank: int | None = None,
    ) -> None:
        super().__init__(seed, num_replicas, rank)
        if batch_size is None and max_tokens is None:
            raise ValueError("give batch_size, max_tokens or both")
        if drop_last and max_tokens is not None:
            raise ValueError("drop_last cannot be used with max_tokens, whose batches vary in size")
        self.lengths = vector_of_lengths(lengths)
        self.batch_size = (
            None if batch_size is None else integer_at_least(1, "batch_size", batch_size)
        )
        self.max_tokens = (
            None if max_tokens is None else integer_at_least(1, "max_tokens", max_tokens)
        )
        self.shuffle = shuffle
        self.drop_last = drop_last
        # Negative, so that sorting puts the longest first.
        self._buckets = -(np.log1p(self.lengths, dtype=np.float64) / np.log(_BUCKET_GROWTH)).astype(
            np.int16
        )
        self._cuts = self._balance_ranks(self._batch_boundaries())
        if (len(self._cuts) - 1) % self.num_replicas:
            raise ValueError(
                f"{len(self.lengths)} samples in batches of one cannot be shared evenly by "
                f"{self.num_replicas} ranks: allow larger batches, or use drop_last"
            )

    def __iter__(self) -> Iterator[list[int]]:
        return (batch.tolist() for batch in self._blocks())

    def __len__(self) -> int:
        return count_batches(len(self._cuts) - 1, self.num_replicas, drop_last=False)

    def _batch_boundaries(self) -> list[int]:
        """Where batches begin and end in the sorted order, whatever the order within a bucket."""
        count = len(self.lengths)
        if self.max_tokens is None:
            assert self.batch_size is not None
            count -= count % (self.batch_size * self.num_replicas) if self.drop_last else 0
            return [*range(0, count, self.batch_size), count]
        if count and self.lengths.max() > self.max_tokens:
            index = self.lengths.argmax()
            raise ValueError(
                f"sample {index} has length {self.lengths[index]}, over "
                f"max_tokens={self.max_tokens}"
            )
        order = np.argsort(self.lengths)[::-1]
        buckets = self._buckets[order]
        longest = self.lengths[order[np.searchsorted(buckets, buckets)]]
        cuts = [0]
        while cuts[-1] < count:
            size = min(self.max_tokens // max(int(longest[cuts[-1]]), 1), self.batch_size or count)
            cuts.append(min(cuts[-1] + size, count))
        return cuts

    def _balance_ranks(self, cuts: list[int]) -> list[int]:
        """Halves the largest batches until the ranks can have the same number, or none has two."""
        largest = [(start - stop, start) for start, stop in itertools.pairwise(cuts)]
        heapq.heapify(largest)
        for _ in range(-len(largest) % self.num_replicas):
            if largest[0][0] == -1:
                break
            negative_size, start = heapq.heappop(largest)
            half = -negative_size // 2
            heapq.heappush(largest, (-half, start))
            heapq.heappush(largest, (negative_size + half, start + half))
        return [*sorted(start for _, start in largest), cuts[-1]]

    def _order(self, seed: int) -> orders.Blocks:
        samples, steps = self._arrange(seed)
        # Neighbouring batches go to the ranks at the same step, so that none waits for another.
        for step in steps.tolist():
            # Only the rest of an epoch can have too few batches, and then it repeats some.
            batch = (step * self.num_replicas + self.rank) % (len(self._cuts) - 1)
            yield samples[self._cuts[batch] : self._cuts[batch + 1]]

    def _order_after(self, seed: int, history: Sequence[Stage]) -> orders.Blocks:
        # Each stage is an epoch of its own over the samples that the earlier ones left.
        left = np.arange(len(self.lengths))
        for stage in history[:-1]:
            left = np.delete(left, self._over(left, stage)._first_samples(seed, stage.taken))
        last = self._over(left, history[-1]) if history[:-1] else self
        for batch in itertools.islice(last._order(seed), history[-1].taken, None):
            yield left[batch]

    def _over(self, samples: orders.Block, stage: Stage) -> "BucketBatchSampler":
        """A sampler of some of the samples, with a stage's settings."""
        part = copy.copy(self)
        part.lengths, part._buckets = self.lengths[samples], self._buckets[samples]
        part.num_replicas = stage.ranks
        part.batch_size, part.max_tokens = stage.batch_size, stage.max_tokens
        part._cuts = part._balance_ranks(part._batch_boundaries())
        return part

    def _first_samples(self, seed: int, taken: int) -> orders.Block:
        """The samples in the first `taken` batches of all ranks."""
        samples, steps = self._arrange(seed)
        is_taken = np.isin(np.arange(len(self._cuts) - 1) // self.num_replicas, steps[:taken])
        return samples[np.repeat(is_taken, np.diff(self._cuts))]

    def _arrange(self, seed: int) -> tuple[orders.Block, orders.Block]:
        """The samples in the order that `_cuts` divides, and the order of the steps."""
        twister = _core.Twister(seed)

        def arrange(count: int) -> orders.Block:
            return twister.permutation(count).take(count) if self.shuffle else np.arange(count)

        samples = arrange(len(self.lengths))[: self._cuts[-1]]
        return samples[np.argsort(self._buckets[samples], kind="stable")], arrange(len(self))
