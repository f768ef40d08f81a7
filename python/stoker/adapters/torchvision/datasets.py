"""torchvision's datasets, read by exact type."""

import dataclasses
from typing import Any

import numpy as np
import torch
import torchvision
from numpy.typing import NDArray
from torchvision import datasets
from torchvision.datasets import folder

from stoker._util.tensors import is_plain
from stoker.columns.images import Images
from stoker.plan import describe
from stoker.plan.layout import Branch, Node, NotNativeError


def _read_folder(dataset: Any, tensors: bool) -> Node:
    if not _loads_with_pillow(dataset.loader):
        raise NotNativeError("the folder has a loader of its own")
    paths, labels = describe.split_samples(dataset.samples)
    pictures = Images(paths, dataset.transform)._leaf(tensors)
    return describe.labelled(pictures, labels, dataset.target_transform)


def _loads_with_pillow(loader: Any) -> bool:
    def is_stock(function: Any, name: str) -> bool:
        # A function's globals tell where it was written, even if it was patched into the module.
        return getattr(function, "__globals__", None) is vars(folder) and function.__name__ == name

    if is_stock(loader, "default_loader") and torchvision.get_image_backend() != "accimage":
        loader = folder.pil_loader
    return is_stock(loader, "pil_loader")


def _read_cifar(dataset: Any, tensors: bool) -> Node:
    pixels, targets = dataset.data, dataset.targets
    if type(pixels) is not np.ndarray or pixels.dtype != np.uint8 or pixels.shape[3:] != (3,):
        raise NotNativeError("the dataset's data is not a uint8 array of RGB pictures")
    pictures = Images(pixels, dataset.transform)._leaf(tensors)
    if type(targets) is list:
        return describe.labelled(pictures, _integers(targets), dataset.target_transform)
    # Unlike MNIST, these hand on the items of an array or a tensor as they are.
    labels = describe.describe(targets, False)
    if dataset.target_transform is not None:
        if labels.tail is not None:
            raise NotNativeError("the dataset's targets are made by Python code")
        labels = dataclasses.replace(
            labels, tail=dataset.target_transform, reason="target_transform is Python code"
        )
    return Branch({0: pictures, 1: labels})


def _read_mnist(dataset: Any, tensors: bool) -> Node:
    pixels = dataset.data
    if not _is_plain_tensor(pixels) or pixels.dtype is not torch.uint8 or pixels.ndim != 3:
        raise NotNativeError("the dataset's data is not a uint8 tensor of gray pictures")
    pictures = Images(pixels, dataset.transform)._leaf(tensors)
    return describe.labelled(pictures, _integers(dataset.targets), dataset.target_transform)


def _is_plain_tensor(value: Any) -> bool:
    return type(value) is torch.Tensor and is_plain(value)


def _integers(targets: Any) -> NDArray[np.int64]:
    if _is_plain_tensor(targets) and not targets.is_floating_point():
        targets = targets.numpy().copy()
    elif type(targets) is list and set(map(type, targets)) <= {int}:
        targets = np.array(targets)
    if type(targets) is np.ndarray and targets.ndim == 1 and np.can_cast(targets.dtype, np.int64):
        return targets.astype(np.int64, copy=False)
    raise NotNativeError("the dataset's targets are not plain integers")


READERS: dict[type, describe.Reader] = {
    **dict.fromkeys((datasets.DatasetFolder, datasets.ImageFolder), _read_folder),
    **dict.fromkeys((datasets.CIFAR10, datasets.CIFAR100), _read_cifar),
    **dict.fromkeys((datasets.MNIST, datasets.FashionMNIST), _read_mnist),
}
