"""stoker's own samplers as subclasses of torch's, which is how the frameworks know them."""

from collections.abc import Iterator
from typing import Any

from torch.utils import data

from stoker._util.resharding import calling_splitter, refuse_second_split
from stoker.samplers import bucket, distributed, large, orders
from stoker.samplers.epochs import EpochSampler
from stoker.samplers.native import BATCH_SAMPLERS, SAMPLERS, own_blocks


class _SplitOnce(EpochSampler[Any]):
    """Raises if a framework would split this rank's share over the ranks again."""

    num_replicas: int

    def _blocks(self) -> orders.Blocks:
        refuse_second_split(type(self).__name__, self.num_replicas)
        blocks: orders.Blocks = super()._blocks()  # type: ignore[misc]
        return blocks


class DistributedSampler(_SplitOnce, distributed.DistributedSampler, data.DistributedSampler[int]):  # type: ignore[misc]
    """`stoker.DistributedSampler`, with the same arguments, as a subclass of torch's."""


class LazyShuffleSampler(_SplitOnce, large.LazyShuffleSampler, data.Sampler[int]):
    """`stoker.LazyShuffleSampler`, with the same arguments, as a torch `Sampler`."""


class BlockShuffleSampler(_SplitOnce, large.BlockShuffleSampler, data.Sampler[int]):
    """`stoker.BlockShuffleSampler`, with the same arguments, as a torch `Sampler`."""


class BucketBatchSampler(_SplitOnce, bucket.BucketBatchSampler, data.BatchSampler):  # type: ignore[misc]
    """`stoker.BucketBatchSampler`, with the same arguments, as a torch `BatchSampler`."""

    def __init__(self, lengths: Any, *args: Any, **kwargs: Any) -> None:
        # Lightning rebuilds a batch sampler around a sampler of its own.
        if isinstance(lengths, data.Sampler):
            raise ValueError(
                "BucketBatchSampler takes lengths, not a sampler. Under Lightning, give it "
                "num_replicas and rank, and pass Lightning use_distributed_sampler=False"
            )
        super().__init__(lengths, *args, **kwargs)

    @property
    def sampler(self) -> Any:  # type: ignore[override]
        """Itself, since this is where frameworks call `set_epoch`."""
        return self

    def __iter__(self) -> Iterator[list[int]]:
        may_be_short = self.batch_size is not None and not self.drop_last
        if may_be_short and calling_splitter() == "accelerate.BatchSamplerShard":
            raise ValueError(
                "Accelerate loses samples if a batch other than the last is short of batch_size. "
                "Give BucketBatchSampler drop_last=True, or only max_tokens"
            )
        return super().__iter__()


_TORCH_FORMS: dict[type, type] = {
    distributed.DistributedSampler: DistributedSampler,
    large.LazyShuffleSampler: LazyShuffleSampler,
    large.BlockShuffleSampler: BlockShuffleSampler,
    bucket.BucketBatchSampler: BucketBatchSampler,
}

SAMPLERS.add(own_blocks, DistributedSampler, LazyShuffleSampler, BlockShuffleSampler)
BATCH_SAMPLERS.add(own_blocks, BucketBatchSampler)


def adopt(sampler: Any) -> None:
    """Give a sampler from `stoker` its subclass here, in place, so `set_epoch` still reaches it."""
    if type(sampler) in _TORCH_FORMS:
        sampler.__class__ = _TORCH_FORMS[type(sampler)]
    elif (
        isinstance(sampler, EpochSampler)
        and not isinstance(sampler, _SplitOnce)
        and getattr(sampler, "num_replicas", 1) > 1
    ):
        raise TypeError(
            f"{type(sampler).__name__} must subclass the sampler from stoker.torch, not the one "
            "from stoker: a framework would split its share over the ranks a second time"
        )
