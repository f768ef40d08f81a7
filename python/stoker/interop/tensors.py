"""Tensors as NumPy arrays, and back."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

_NUMPY_DTYPES = frozenset(
    {
        torch.bool,
        torch.uint8,
        torch.int8,
        torch.int16,
        torch.int32,
        torch.int64,
        torch.float16,
        torch.float32,
        torch.float64,
        torch.complex64,
        torch.complex128,
        *(getattr(torch, name) for name in ("uint16", "uint32", "uint64") if hasattr(torch, name)),
    }
)

# NumPy has no bfloat16, so its bits pass through the core under this dtype.
BFLOAT16_BITS = np.dtype([("bfloat16", np.int16)])


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether a tensor is nothing more than numbers in this process's memory."""
    return (
        tensor.is_cpu
        and tensor.layout is torch.strided
        and (tensor.dtype in _NUMPY_DTYPES or tensor.dtype is torch.bfloat16)
        and not (tensor.requires_grad or tensor.is_conj() or tensor.is_neg() or tensor.is_nested)
    )


def to_array(tensor: torch.Tensor) -> NDArray[Any]:
    """The tensor's values, without a copy where possible. NumPy has no bfloat16: it is widened."""
    if tensor.is_floating_point() and tensor.dtype not in _NUMPY_DTYPES:
        tensor = tensor.float()
    return tensor.numpy(force=True)


def to_tensor(array: Any) -> torch.Tensor:
    """A tensor on the memory of an array, or of a NumPy scalar's value."""
    if type(array) is not np.ndarray:
        array = np.asarray(array)
    if array.dtype.names is None or array.dtype != BFLOAT16_BITS:
        return torch.from_numpy(array)
    return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)


def to_bits(tensor: torch.Tensor) -> NDArray[Any]:
    """A plain tensor's memory, from which `to_tensor` gives the tensor back."""
    if tensor.dtype is torch.bfloat16:
        return tensor.view(torch.int16).numpy().view(BFLOAT16_BITS)
    return tensor.numpy()
