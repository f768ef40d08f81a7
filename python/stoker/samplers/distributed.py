"""Splits a dataset over ranks, as torch's `DistributedSampler` does."""

from collections.abc import Iterator, Sized

from stoker._util.ranks import resolve_rank
from stoker.samplers import orders
from stoker.samplers.basic import count_batches
from stoker.samplers.epochs import EpochSampler


class DistributedSampler(EpochSampler[int]):
    """Yields this rank's share of a dataset. Call `set_epoch` before each epoch for a new order.

    Args:
        dataset: The whole dataset.
        num_replicas: The number of ranks. By default that of torch's process group, torchrun or
            SLURM.
        rank: This process's rank, by default from the same place.
        shuffle: Whether the dataset is shuffled before it is split.
        seed: The seed of the shuffle. It must be the same on all ranks.
        drop_last: Make the shares equal by leaving out the last samples, and not by repeating the
            first ones.
        even: If false, each sample comes exactly once, and shares may differ in length by one.

    Raises:
        ValueError: `rank` is out of range, or `drop_last` is combined with `even=False`.

    Example:
        >>> list(stoker.DistributedSampler(range(5), num_replicas=2, rank=1, shuffle=False))
        [1, 3, 0]
    """

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
        *,
        even: bool = True,
    ) -> None:
        if drop_last and not even:
            raise ValueError("drop_last=True makes the shares even, so it excludes even=False")
        self.dataset = dataset
        self.rank, self.num_replicas = resolve_rank(rank, num_replicas)
        self.shuffle = shuffle
        self.seed = seed
        self.drop_last = drop_last
        self.even = even
        self.epoch = 0
        rounds = count_batches(len(dataset), self.num_replicas, drop_last)
        self.total_size = rounds * self.num_replicas if even else len(dataset)
        self.num_samples = len(range(self.rank, self.total_size, self.num_replicas))

    def __iter__(self) -> Iterator[int]:
        return orders.flatten(self._blocks())

    def __len__(self) -> int:
        return self.num_samples

    def _blocks(self) -> orders.Blocks:
        return self._watch_for_repeats(orders.distributed(self))
