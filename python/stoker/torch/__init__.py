"""A drop-in for `torch.utils.data`, whose `DataLoader` runs natively wherever it can."""

from typing import Any

try:
    from torch.utils import data as _data
except ModuleNotFoundError as _error:
    if _error.name != "torch":
        raise
    raise ModuleNotFoundError(
        "stoker.torch needs torch: pip install torch. stoker.DataLoader works without it, and "
        "yields NumPy arrays",
        name="torch",
    ) from None
from torch.utils.data import (
    BatchSampler,
    ChainDataset,
    ConcatDataset,
    Dataset,
    IterableDataset,
    RandomSampler,
    Sampler,
    SequentialSampler,
    StackDataset,
    Subset,
    SubsetRandomSampler,
    TensorDataset,
    WeightedRandomSampler,
    default_collate,
    default_convert,
    get_worker_info,
    random_split,
)

from stoker.torch.comparing import compare
from stoker.torch.frameworks import install
from stoker.torch.loader import DataLoader
from stoker.torch.samplers import (
    BlockShuffleSampler,
    BucketBatchSampler,
    DistributedSampler,
    LazyShuffleSampler,
)
from stoker.torch.stateful import StatefulDataLoader

__all__ = [
    "BatchSampler",
    "BlockShuffleSampler",
    "BucketBatchSampler",
    "ChainDataset",
    "ConcatDataset",
    "DataLoader",
    "Dataset",
    "DistributedSampler",
    "IterableDataset",
    "LazyShuffleSampler",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "StackDataset",
    "StatefulDataLoader",
    "Subset",
    "SubsetRandomSampler",
    "TensorDataset",
    "WeightedRandomSampler",
    "compare",
    "default_collate",
    "default_convert",
    "get_worker_info",
    "install",
    "random_split",
]
# The rest differs between versions of torch.
__all__ += [name for name in _data.__all__ if name not in __all__]


def __getattr__(name: str) -> Any:
    if name.startswith("__") or not hasattr(_data, name):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_data, name)
