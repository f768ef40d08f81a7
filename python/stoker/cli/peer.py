"""torch's own loader over the same data, for `stoker bench` to compare with."""

import functools
import importlib
import io
from collections.abc import Iterable
from types import ModuleType
from typing import Any

import numpy as np
from PIL import Image
from torch.utils import data

from stoker._util.tensors import AnyArray
from stoker._util.types import Batch, MapDataset, Sample, SampleFunction
from stoker.cli.recipes import PictureDataset, flat_paths
from stoker.columns.array import Array
from stoker.columns.chunk_parts import ChunkedPart
from stoker.columns.parts import BitsPart, FilePart
from stoker.datasets.array_dataset import ArrayDataset
from stoker.datasets.folder import ImageFolder
from stoker.datasets.packed import PackedFolder


class Rows(data.Dataset[Sample]):
    """An array's rows from a NumPy memory map."""

    def __init__(self, array: Array) -> None:
        self._array = array

    @functools.cached_property
    def rows(self) -> AnyArray:
        (part,) = self._array._parts
        if isinstance(part, BitsPart | ChunkedPart):
            return self._array._read()
        if not isinstance(part, FilePart):
            return part.array
        whole = np.memmap(part.mapping.path, np.uint8, "r")
        return np.ndarray(part.shape, self._array._stored, whole, part.offset, part.strides)

    def __len__(self) -> int:
        return len(self._array)

    def __getitem__(self, index: int) -> Sample:
        return (np.array(self.rows[index], self._array.dtype),)


class PackedPictures(data.Dataset[Sample]):
    """A pack's pictures, decoded by Pillow."""

    def __init__(self, pack: PackedFolder, transform: SampleFunction) -> None:
        self._files: MapDataset = pack._stored.source
        self._targets, self._transform = pack.targets, transform

    def __len__(self) -> int:
        return len(self._files)

    def __getitem__(self, index: int) -> Sample:
        picture = Image.open(io.BytesIO(self._files[index])).convert("RGB")
        return self._transform(picture), self._targets[index]


class FlatPictures(data.Dataset[Sample]):
    """A flat folder's pictures, decoded by Pillow."""

    def __init__(self, paths: MapDataset, transform: SampleFunction) -> None:
        self._paths, self._transform = [paths[row] for row in range(len(paths))], transform

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: int) -> Sample:
        with Image.open(self._paths[index]) as picture:
            return (self._transform(picture.convert("RGB")),)


def picture_transforms() -> ModuleType:
    return importlib.import_module("torchvision.transforms")


def pictures(dataset: PictureDataset, transform: SampleFunction) -> data.Dataset[Sample]:
    """The samples of stoker's folder or pack, read without stoker's decoders."""
    if isinstance(dataset, ArrayDataset):
        return FlatPictures(flat_paths(dataset), transform)
    if not isinstance(dataset, ImageFolder):
        return PackedPictures(dataset, transform)
    from torchvision import datasets

    folder = datasets.ImageFolder(dataset.root, transform, allow_empty=True)
    # stoker may have been told to leave out hidden files.
    folder.samples = dataset.samples
    reference: data.Dataset[Sample] = folder
    return reference


def loader(dataset: Any, samples: int, batch_size: int, workers: int) -> Iterable[Batch]:
    sampler = data.RandomSampler(dataset, replacement=True, num_samples=samples)
    return data.DataLoader(dataset, batch_size, sampler=sampler, num_workers=workers)
