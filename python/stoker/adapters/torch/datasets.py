"""torch's datasets, and tensors as columns."""

import torch
from torch.utils import data

from stoker._util.tensors import is_plain, to_bits, to_tensor
from stoker.columns.array import Array
from stoker.columns.base import Column, NativeField
from stoker.columns.context import ReadContext
from stoker.columns.parts import TensorPart
from stoker.datasets import describers
from stoker.datasets.structure import DESCRIBERS, NotNativeError


class _TensorRows(Column):
    """The rows of a tensor, which Python code gets as tensors under either loader."""

    def __init__(self, tensor: torch.Tensor, context: ReadContext) -> None:
        if not is_plain(tensor) or tensor.ndim == 0:
            raise NotNativeError(
                "a tensor is sparse, on a device, needs gradients, has a conjugate bit or a rare "
                "dtype"
            )
        self._part = TensorPart(tensor)

    def _native_field(self, context: ReadContext) -> NativeField:
        rows = Array([self._part], to_bits(self._part.tensor).dtype)._native_field(context)
        return NativeField(rows.column, rows.dtype, rows.ndim, rows.label, "tensor", to_tensor)


DESCRIBERS.add(_TensorRows, torch.Tensor)
DESCRIBERS.add(describers.describe_concat, data.ConcatDataset)
DESCRIBERS.add(describers.describe_stack, data.StackDataset)
DESCRIBERS.add(describers.describe_subset, data.Subset)
DESCRIBERS.add(describers.describe_tensor_dataset, data.TensorDataset)
