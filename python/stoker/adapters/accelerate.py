"""Hugging Face Accelerate: the wrappers with which it splits data over ranks."""

from stoker._util.resharding import SPLITTERS

_MODULE = "accelerate.data_loader"


def unwrap_batch_sampler(batch_sampler: object) -> object:
    """The batch sampler inside those with which Accelerate shards or skips batches."""
    while type(batch_sampler).__module__ == _MODULE and hasattr(batch_sampler, "batch_sampler"):
        batch_sampler = batch_sampler.batch_sampler
    return batch_sampler


def is_seedable_sampler(sampler: object) -> bool:
    """Whether this is Accelerate's random sampler, which seeds itself from its epoch number."""
    return (type(sampler).__module__, type(sampler).__name__) == (_MODULE, "SeedableRandomSampler")


SPLITTERS.add(
    "Leave the split to Accelerate, or keep this loader out of accelerator.prepare",
    "accelerate.BatchSamplerShard",
    "accelerate.DataLoaderDispatcher",
    "accelerate.IterableDatasetShard",
)
