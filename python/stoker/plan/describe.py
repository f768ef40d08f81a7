"""Reads datasets of known, exact types into layouts of native columns."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from stoker import _core
from stoker._util.patching import patched_method
from stoker._util.tensors import is_tensor, torch_is_loaded
from stoker.columns.array import Array, array_in_memory
from stoker.columns.base import Leaf
from stoker.columns.images import Images
from stoker.columns.sequences import Ragged, Windows
from stoker.datasets.array_dataset import ArrayDataset, TensorDataset
from stoker.datasets.base import ConcatDataset
from stoker.datasets.folder import DatasetFolder, ImageFolder, PictureLoader
from stoker.datasets.packed import PackedFolder
from stoker.datasets.stack import StackDataset
from stoker.datasets.subset import Subset
from stoker.plan.layout import Branch, Node, NotNativeError, branch_of, concat_of, leaves, subset_of

# Given a dataset, and whether Python code is to get tensors from stoker's own columns.
Reader = Callable[[Any, bool], Node]


def describe(dataset: Any, tensors: bool) -> Node:
    """Raises NotNativeError unless the core is sure to give what `dataset[i]` would."""
    reader, name = reader_for(type(dataset)), type(dataset).__name__
    if reader is None:
        base = next((base for base in type(dataset).__mro__ if reader_for(base)), None)
        kind = f"a subclass of {base.__name__}" if base else "not one of the native datasets"
        raise NotNativeError(f"{name} is {kind}, so its own __getitem__ runs")
    if method := patched_method(dataset, "__getitem__", "__getitems__"):
        raise NotNativeError(f"{name}.{method} was replaced")
    return reader(dataset, tensors)


def reader_for(kind: type) -> Reader | None:
    if kind.__module__.partition(".")[0] in ("torch", "torchvision") and torch_is_loaded():
        from stoker.adapters.torch.datasets import foreign_reader

        return foreign_reader(kind)
    return _READERS.get(kind)


def read_column(column: Any, tensors: bool) -> Node:
    leaf: Leaf = column._leaf(tensors)
    return leaf


def read_array(array: Any, tensors: bool) -> Node:
    if array.ndim == 0 or array.dtype.hasobject:
        raise NotNativeError("an array of Python objects is indexed in Python")
    # A bare array is not stoker's: Python code gets what torch's loader would give it.
    return read_column(array_in_memory(array), False)


def read_array_dataset(dataset: ArrayDataset, tensors: bool) -> Node:
    branch = _side_by_side(dataset.columns, tensors)
    if dataset.transform is None:
        return branch
    return dataclasses.replace(
        branch, tail=dataset.transform, reason="ArrayDataset's transform is Python code"
    )


def read_tensor_dataset(dataset: Any, tensors: bool) -> Node:
    return _side_by_side(dataset.tensors, tensors)


def read_stack(dataset: Any, tensors: bool) -> Node:
    return _side_by_side(dataset.datasets, tensors)


def _side_by_side(record: Any, tensors: bool) -> Branch:
    if not record:
        raise NotNativeError("the dataset has no columns")
    return branch_of(record, lambda part: describe(part, tensors))


def read_subset(dataset: Any, tensors: bool) -> Node:
    indices = dataset.indices
    if isinstance(indices, np.ndarray) or is_tensor(indices):
        indices = np.asarray(indices.cpu() if is_tensor(indices) else indices)
        if indices.ndim != 1 or indices.dtype.kind not in "iu":
            raise NotNativeError("a Subset's indices are not a vector of integers")
        indices = np.ascontiguousarray(indices, np.int64)
    elif type(indices) is range:
        if len(indices) > _MAX_LISTED_RANGE:
            raise NotNativeError("a Subset's range is too long to list; slice the array instead")
        indices = np.arange(indices.start, indices.stop, indices.step, dtype=np.int64)
    elif type(indices) not in (list, tuple):
        raise NotNativeError(
            f"a Subset's indices are a {type(indices).__name__}, which is asked as it goes"
        )
    return subset_of(describe(dataset.dataset, tensors), indices)


def read_concat(dataset: Any, tensors: bool) -> Node:
    nodes = [describe(part, tensors) for part in dataset.datasets]
    for sizes in zip(*(leaves(node) for node in nodes), strict=False):
        if ConcatDataset.cumsum(leaf.column for leaf in sizes) != list(dataset.cumulative_sizes):
            raise NotNativeError("a part of a ConcatDataset has changed its length")
    return concat_of(nodes)


def read_folder(dataset: DatasetFolder, tensors: bool) -> Node:
    if type(dataset.loader) is not PictureLoader or patched_method(dataset.loader, "__call__"):
        raise NotNativeError("the folder has a loader of its own")
    flat, base = dataset._flat, dataset._checked_base()
    labels = None if flat is None else flat.label_array()
    paths, labels = (
        split_samples(dataset.samples, base)
        if flat is None or labels is None
        else (flat.paths, labels)
    )
    pictures = dataset.loader.column(paths, dataset.transform)
    return labelled(pictures._leaf(tensors), labels, dataset.target_transform)


def read_pack(dataset: PackedFolder, tensors: bool) -> Node:
    return labelled(dataset._pictures()._leaf(tensors), dataset._labels, dataset.target_transform)


def split_samples(samples: Any, base: str | None = None) -> tuple[_core.PathList, Any]:
    split = _core.split_samples(samples, base) if type(samples) in (list, tuple) else None
    if split is None:
        raise NotNativeError("the folder's samples are not a list of (path, int) pairs")
    return split


def labelled(pictures: Leaf, labels: Any, target_transform: Callable[[Any], Any] | None) -> Node:
    """`(picture, int)`, as torchvision's datasets have it."""
    reason = None if target_transform is None else "target_transform is Python code"
    column = array_in_memory(labels)._leaf(tensors=False).column
    return Branch(
        {
            0: pictures,
            1: Leaf(column, labels.dtype, 0, "labels", "int", int, target_transform, reason),
        }
    )


# Listing costs 8 bytes an index.
_MAX_LISTED_RANGE = 1 << 29

_READERS: dict[type, Reader] = {
    **dict.fromkeys((Array, Images, Ragged, Windows), read_column),
    **dict.fromkeys((np.ndarray, np.memmap), read_array),
    **dict.fromkeys((DatasetFolder, ImageFolder), read_folder),
    ArrayDataset: read_array_dataset,
    ConcatDataset: read_concat,
    PackedFolder: read_pack,
    StackDataset: read_stack,
    Subset: read_subset,
    TensorDataset: read_tensor_dataset,
}
