"""Importing this makes torch's samplers, by exact type, draw in Rust."""

from torch.utils import data

from stoker.plan import tasks
from stoker.samplers import orders

tasks.SAMPLERS.update(
    {
        data.SequentialSampler: orders.sequential,
        data.RandomSampler: orders.random,
        data.SubsetRandomSampler: orders.subset,
        data.WeightedRandomSampler: orders.weighted,
        data.DistributedSampler: orders.distributed,
    }
)
tasks.BATCH_SAMPLERS[data.BatchSampler] = tasks.batches_of
