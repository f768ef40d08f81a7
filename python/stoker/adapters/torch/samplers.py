"""torch's samplers, which have the attributes of stoker's and so are drawn in the same way."""

from torch.utils import data

from stoker.samplers import orders
from stoker.samplers.native import BATCH_SAMPLERS, SAMPLERS, batches_of, subset_blocks

SAMPLERS.add(orders.sequential, data.SequentialSampler)
SAMPLERS.add(orders.random, data.RandomSampler)
SAMPLERS.add(subset_blocks, data.SubsetRandomSampler)
SAMPLERS.add(orders.weighted, data.WeightedRandomSampler)
SAMPLERS.add(orders.distributed, data.DistributedSampler)
BATCH_SAMPLERS.add(batches_of, data.BatchSampler)
