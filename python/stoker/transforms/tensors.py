"""Images between NumPy and torch, for stoker's transforms."""

from collections.abc import Callable

import torch

from stoker._util.tensors import AnyArray


def through_numpy(
    function: Callable[[AnyArray], AnyArray], tensor: torch.Tensor, dtype: str | None = None
) -> torch.Tensor:
    """Applies a function of arrays. The result has the dtype of this name, or the tensor's."""
    # NumPy has no bfloat16.
    array = (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()
    return torch.from_numpy(function(array)).to(
        tensor.dtype if dtype is None else getattr(torch, dtype)
    )
