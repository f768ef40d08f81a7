"""Recognises torch's tensors, and views them as NumPy arrays and back.

Nothing here loads torch before a tensor is given or asked for.
"""

import functools
import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from torch import Tensor

# An array of any dtype and shape.
AnyArray = NDArray[Any]
AnyDtype = np.dtype[Any]

# NumPy has no bfloat16, so its bits pass through the core under this dtype.
BFLOAT16_BITS = np.dtype([("bfloat16", np.int16)])

_SHARED_DTYPE_NAMES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64", "complex64", "complex128"),
)


def torch_is_loaded() -> bool:
    # The attribute tells a finished import from one that is under way or blocked.
    return hasattr(sys.modules.get("torch"), "utils")


def is_tensor(value: object) -> TypeGuard["Tensor"]:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


@functools.cache
def _torch() -> Any:
    """Quicker than an import statement, in functions that run for each batch."""
    import torch

    return torch


@functools.cache
def _shared_dtypes() -> frozenset[object]:
    """The dtypes of torch that NumPy has too."""
    return frozenset(getattr(_torch(), name, None) for name in _SHARED_DTYPE_NAMES)


def is_plain(tensor: "Tensor") -> bool:
    """Whether a tensor is nothing more than numbers in this process's memory."""
    torch = _torch()
    return (
        tensor.is_cpu
        and tensor.layout is torch.strided
        and (tensor.dtype in _shared_dtypes() or tensor.dtype is torch.bfloat16)
        and not (tensor.requires_grad or tensor.is_conj() or tensor.is_neg() or tensor.is_nested)
    )


def name_of_dtype(dtype: AnyDtype) -> str:
    """The name that NumPy and torch have for a dtype, with "bfloat16" for the bits of that."""
    return "bfloat16" if dtype == BFLOAT16_BITS else str(dtype.name)


def to_array(tensor: "Tensor") -> AnyArray:
    """The tensor's values, without a copy where possible. NumPy has no bfloat16: it is widened."""
    if tensor.is_floating_point() and tensor.dtype not in _shared_dtypes():
        tensor = tensor.float()
    return tensor.numpy(force=True)


def to_tensor(array: AnyArray | np.generic) -> "Tensor":
    """A tensor on the memory of an array, or of a NumPy scalar's value."""
    if type(array) is not np.ndarray:
        array = np.asarray(array)
    if array.dtype.names is None or array.dtype != BFLOAT16_BITS:
        tensor: Tensor = _torch().from_numpy(array)
    else:
        tensor = _torch().from_numpy(array.view(np.int16)).view(_torch().bfloat16)
    return tensor


def tensor_maker(dtypes: Iterable[AnyDtype]) -> Callable[[AnyArray], "Tensor"]:
    """The quickest function that does what `to_tensor` does, for arrays of these dtypes."""
    return to_tensor if any(dtype.names for dtype in dtypes) else _torch().from_numpy


def to_bits(tensor: "Tensor") -> AnyArray:
    """A plain tensor's memory, from which `to_tensor` gives the tensor back."""
    if tensor.dtype is _torch().bfloat16:
        return tensor.view(_torch().int16).numpy().view(BFLOAT16_BITS)
    return tensor.numpy()
