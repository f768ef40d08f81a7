"""torchvision's datasets."""

import builtins
import io
from types import ModuleType
from typing import Any

import numpy as np
import torch
import torchvision
from PIL import Image
from torchvision import datasets
from torchvision.datasets import folder

from stoker import _core
from stoker._util.tensors import is_plain
from stoker.columns.array import array_in_memory
from stoker.columns.context import ReadContext
from stoker.columns.guards import integers_check
from stoker.columns.images import Images
from stoker.columns.labels import Labels
from stoker.datasets.structure import (
    DESCRIBERS,
    NotNativeError,
    Part,
    RecordOf,
    mapped,
    split_samples,
)
from stoker.transforms.lowering import lower


def _labelled(
    dataset: datasets.VisionDataset, source: Any, labels: Part, context: ReadContext
) -> RecordOf:
    """`(transform(picture), target_transform(label))`, as all these datasets have it."""
    pictures = Images(source, dataset.transform)
    pictures._native_draws = not context.exact_draws
    return RecordOf((pictures, mapped(labels, dataset.target_transform, "target_transform")))


def require_stock_loader(dataset: datasets.DatasetFolder) -> None:
    """Raises `NotNativeError` unless the folder opens its files as torchvision's does."""
    loader = dataset.loader
    if (
        _is_stock(loader, folder, "default_loader")
        and torchvision.get_image_backend() != "accimage"
    ):
        loader = folder.pil_loader
    if not _is_stock(loader, folder, "pil_loader"):
        raise NotNativeError("the folder has a loader of its own")
    # All that `pil_loader` calls. Some libraries replace these to read other formats or places.
    if not (
        vars(folder).get("open", builtins.open) is io.open
        and _is_stock(folder.Image.open, Image, "open")
        and _is_stock(Image.Image.convert, Image, "convert")
    ):
        raise NotNativeError("open, Image.open or Image.convert was replaced")


def _describe_folder(dataset: datasets.DatasetFolder, context: ReadContext) -> RecordOf:
    require_stock_loader(dataset)
    if context.exact_draws_in_columns and context.may_defer_files:
        lowered = lower(dataset.transform, "RGB", draws=False)
        # The core would decode all of each picture, where a deferred one decodes only its crop.
        if lowered.pipeline.is_empty and lowered.rest is not None:
            raise NotNativeError(f"with augmentation='torch', {lowered.reason}")
    return _labelled(dataset, *split_samples(dataset.samples, context), context)


def _is_stock(function: object, module: ModuleType, name: str) -> bool:
    # A function's globals tell where it was written, even if it was patched into the module.
    is_from_module = getattr(function, "__globals__", None) is vars(module)
    return is_from_module and getattr(function, "__name__", None) == name


def _require_stock_fromarray() -> None:
    if not _is_stock(Image.fromarray, Image, "fromarray"):
        raise NotNativeError("Image.fromarray was replaced")


def _describe_cifar(dataset: datasets.CIFAR10, context: ReadContext) -> RecordOf:
    _require_stock_fromarray()
    pixels, targets = dataset.data, dataset.targets
    if type(pixels) is not np.ndarray or pixels.dtype != np.uint8 or pixels.shape[3:] != (3,):
        raise NotNativeError("the dataset's data is not a uint8 array of RGB pictures")
    # Unlike MNIST, these hand on the items of an array or a tensor as they are.
    labels = _labels(targets, context) if type(targets) is list else targets
    return _labelled(dataset, pixels, labels, context)


def _describe_mnist(dataset: datasets.MNIST, context: ReadContext) -> RecordOf:
    _require_stock_fromarray()
    pixels = dataset.data
    if not _is_plain_tensor(pixels) or pixels.dtype is not torch.uint8 or pixels.ndim != 3:
        raise NotNativeError("the dataset's data is not a uint8 tensor of gray pictures")
    context.guards.watch_view(pixels)
    return _labelled(dataset, pixels, _labels(dataset.targets, context), context)


def _is_plain_tensor(value: object) -> bool:
    return type(value) is torch.Tensor and is_plain(value)


def _labels(targets: Any, context: ReadContext) -> Labels:
    if type(targets) is list and set(map(type, targets)) <= {int}:
        if (values := _core.pick_integers(targets)) is not None:
            return Labels.from_copy(values, integers_check(targets, values))
    elif _is_plain_tensor(targets) or type(targets) is np.ndarray:
        is_vector = targets.ndim == 1 and targets.dtype != object
        if is_vector and np.can_cast((array := array_in_memory(targets)).dtype, np.int64):
            if isinstance(targets, torch.Tensor):
                context.guards.watch_view(targets)
            return Labels(array)
    raise NotNativeError("the dataset's targets are not plain integers")


DESCRIBERS.add(_describe_folder, datasets.DatasetFolder, datasets.ImageFolder)
DESCRIBERS.add(_describe_cifar, datasets.CIFAR10, datasets.CIFAR100)
DESCRIBERS.add(_describe_mnist, datasets.MNIST, datasets.FashionMNIST)
