"""torch's datasets, read by exact type."""

import dataclasses

import torch
from torch.utils import data

from stoker._util.tensors import is_plain, to_tensor
from stoker.columns.array import array_in_memory
from stoker.columns.guards import borrow
from stoker.columns.tensor_storage import lasting_array
from stoker.plan import describe
from stoker.plan.layout import Node, NotNativeError


def foreign_reader(kind: type) -> describe.Reader | None:
    if kind.__module__.startswith("torchvision.datasets."):
        from stoker.adapters.torchvision import datasets as vision_datasets

        return vision_datasets.READERS.get(kind)
    return _READERS.get(kind)


def _read_tensor(tensor: torch.Tensor, tensors: bool) -> Node:
    if not is_plain(tensor) or tensor.ndim == 0:
        raise NotNativeError(
            "a tensor is sparse, on a device, needs gradients, has a conjugate bit or a rare dtype"
        )
    borrow(tensor)
    rows = array_in_memory(lasting_array(tensor))._leaf(tensors=False)
    form = "bfloat16" if tensor.dtype is torch.bfloat16 else "tensor"
    return dataclasses.replace(rows, form=form, present=to_tensor)


_READERS: dict[type, describe.Reader] = {
    data.ConcatDataset: describe.read_concat,
    data.StackDataset: describe.read_stack,
    data.Subset: describe.read_subset,
    data.TensorDataset: describe.read_tensor_dataset,
    torch.Tensor: _read_tensor,
}
