"""A fast data loader with the API of `torch.utils.data`, which yields NumPy arrays.

`stoker.torch` yields tensors.
"""

from stoker import _core, transforms
from stoker import adapters as _adapters  # noqa: F401 (declares them, and imports none)
from stoker._moved import install_aliases as _install_aliases
from stoker._util.build_check import warn_if_slow as _warn_if_slow
from stoker._util.worker_info import get_worker_info, shard
from stoker.collate.default import default_collate, default_convert
from stoker.collate.pad import PadCollate
from stoker.collate.padded import Padded
from stoker.columns.annotations import Boxes, KeyPoints, Masks
from stoker.columns.archive import open_archive
from stoker.columns.array_files import open_array
from stoker.columns.decoding import decode_image
from stoker.columns.images import Images
from stoker.columns.packing import PackedSequences
from stoker.columns.patches import Patches
from stoker.columns.sequences import Ragged, Windows
from stoker.columns.table import open_table
from stoker.datasets.array_dataset import ArrayDataset, TensorDataset
from stoker.datasets.base import ChainDataset, ConcatDataset, Dataset, IterableDataset
from stoker.datasets.folder import DatasetFolder, ImageFolder
from stoker.datasets.mix import Mix
from stoker.datasets.packed import open_packed
from stoker.datasets.stack import StackDataset
from stoker.datasets.subset import Subset, random_split
from stoker.datasets.vision import VisionDataset
from stoker.diagnostics.tuning import tune
from stoker.loader.data_loader import DataLoader
from stoker.loader.resume.loader import StatefulDataLoader
from stoker.samplers.basic import BatchSampler, Sampler, SequentialSampler
from stoker.samplers.bucket import BucketBatchSampler
from stoker.samplers.distributed import DistributedSampler
from stoker.samplers.generator import Generator, manual_seed
from stoker.samplers.large import BlockShuffleSampler, LazyShuffleSampler
from stoker.samplers.random import RandomSampler, SubsetRandomSampler, WeightedRandomSampler

__version__: str = _core.VERSION

__all__ = [
    "ArrayDataset",
    "BatchSampler",
    "BlockShuffleSampler",
    "Boxes",
    "BucketBatchSampler",
    "ChainDataset",
    "ConcatDataset",
    "DataLoader",
    "Dataset",
    "DatasetFolder",
    "DistributedSampler",
    "Generator",
    "ImageFolder",
    "Images",
    "IterableDataset",
    "KeyPoints",
    "LazyShuffleSampler",
    "Masks",
    "Mix",
    "PackedSequences",
    "PadCollate",
    "Padded",
    "Patches",
    "Ragged",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "StackDataset",
    "StatefulDataLoader",
    "Subset",
    "SubsetRandomSampler",
    "TensorDataset",
    "VisionDataset",
    "WeightedRandomSampler",
    "Windows",
    "decode_image",
    "default_collate",
    "default_convert",
    "get_worker_info",
    "manual_seed",
    "open_archive",
    "open_array",
    "open_packed",
    "open_table",
    "random_split",
    "shard",
    "transforms",
    "tune",
]

_install_aliases()
_warn_if_slow()
