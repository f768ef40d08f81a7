"""torch's own loader over the same data, for `stoker bench` to compare with."""

import functools
import io
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from torch.utils import data

from stoker.columns.array import Array
from stoker.columns.parts import FilePart
from stoker.datasets.folder import ImageFolder

Sample = tuple[Any, ...]


class Rows(data.Dataset[Sample]):
    """An array's rows from a NumPy memory map."""

    def __init__(self, array: Array) -> None:
        self._array = array

    @functools.cached_property
    def rows(self) -> NDArray[Any]:
        (part,) = self._array._parts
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

    def __init__(self, pack: Any, transform: Any) -> None:
        self._files, self._targets, self._transform = pack._stored.source, pack.targets, transform

    def __len__(self) -> int:
        return len(self._files)

    def __getitem__(self, index: int) -> Sample:
        picture = Image.open(io.BytesIO(self._files[index])).convert("RGB")
        return self._transform(picture), self._targets[index]


def picture_transforms() -> Any:
    from torchvision import transforms

    return transforms


def pictures(dataset: Any, transform: Any) -> Any:
    """The samples of stoker's folder or pack, read without stoker's decoders."""
    if not isinstance(dataset, ImageFolder):
        return PackedPictures(dataset, transform)
    from torchvision import datasets

    folder = datasets.ImageFolder(dataset.root, transform, allow_empty=True)
    # stoker may have been told to leave out hidden files.
    folder.samples = dataset.samples
    return folder


def loader(dataset: Any, samples: int, batch_size: int, workers: int) -> Any:
    sampler = data.RandomSampler(dataset, replacement=True, num_samples=samples)
    return data.DataLoader(dataset, batch_size, sampler=sampler, num_workers=workers)
