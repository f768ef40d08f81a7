"""Images between NumPy and torch, for stoker's transforms."""

from collections.abc import Callable
from typing import Any

import numpy.typing as npt
import torch


def from_array(array: npt.NDArray[Any], *, tv_image: bool) -> torch.Tensor:
    """A tensor on the array's memory, or a `tv_tensors.Image`."""
    tensor = torch.from_numpy(array)
    if not tv_image:
        return tensor
    from torchvision import tv_tensors

    return tensor.as_subclass(tv_tensors.Image)  # type: ignore[no-any-return]


def through_numpy(
    function: Callable[[npt.NDArray[Any]], npt.NDArray[Any]],
    tensor: torch.Tensor,
    dtype: str | None = None,
) -> torch.Tensor:
    """Applies a function of arrays. The result has the dtype of this name, or the tensor's."""
    # NumPy has no bfloat16.
    array = (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()
    return torch.from_numpy(function(array)).to(
        tensor.dtype if dtype is None else getattr(torch, dtype)
    )
