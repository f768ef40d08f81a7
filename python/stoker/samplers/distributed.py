"""torch's split of a dataset over ranks."""

from collections.abc import Iterator, Sized

from stoker._util.ranks import resolve_rank
from stoker.samplers import orders
from stoker.samplers.basic import count_batches
from stoker.samplers.epochs import EpochSampler


class DistributedSampler(EpochSampler[int]):
    """This rank's share of a dataset. Call `set_epoch` before each epoch for a new shuffle.

    `num_replicas` and `rank` default to those of torch's process group, torchrun or SLURM. To give
    all ranks the same count, the first samples are repeated, or with `drop_last` the last are left
    out. With `even=False` each sample comes exactly once, and counts may differ by one.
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
