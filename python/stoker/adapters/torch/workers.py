"""What torch needs in a worker process, and how tensors leave one."""

from typing import Any

import torch
from numpy.typing import NDArray

from stoker._util.tensors import is_plain
from stoker._util.worker_info import WorkerInfo
from stoker.adapters.torch import private
from stoker.adapters.torch.collation import stack_tensors_for_torch


def use_one_core() -> None:
    torch.set_num_threads(1)


def enter_worker(info: WorkerInfo) -> None:
    # OpenMP's threads do not survive a fork, and the other workers need the cores.
    use_one_core()
    torch.manual_seed(info.seed)
    stack_tensors_for_torch()
    private.set_worker_info(
        id=info.id, num_workers=info.num_workers, seed=info.seed, dataset=info.dataset
    )


def reduce_tensor(tensor: torch.Tensor) -> Any:
    """Pickles a tensor as an array. torch's own way would copy its whole storage, several times."""
    kind = type(tensor)
    if kind is not torch.Tensor or vars(tensor):
        if (
            kind.__reduce_ex__ is not torch.Tensor.__reduce_ex__
            or kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
            or hasattr(kind, "__slots__")
            or kind.__getstate__ is not object.__getstate__
            or not is_plain(tensor)
        ):
            return NotImplemented
        return _with_type, (tensor.as_subclass(torch.Tensor), kind, vars(tensor))
    # An expanded tensor, such as a mask that all samples share, travels once.
    if is_plain(tensor) and not tensor.is_contiguous() and 0 in tensor.stride():
        once = tensor[tuple(slice(None if stride else 1) for stride in tensor.stride())]
        if once.numel() < tensor.numel():
            return _expanded, (once, tuple(tensor.shape))
    try:
        return from_numpy, (tensor.numpy(),)
    except (TypeError, RuntimeError):
        pass
    # NumPy lacks the narrow floats, so their bits travel as integers.
    if tensor.is_floating_point() and tensor.layout is torch.strided and not tensor.requires_grad:
        integer = {1: torch.int8, 2: torch.int16}.get(tensor.element_size())
        if integer is not None and is_plain(bits := tensor.view(integer)):
            return _with_dtype, (bits.numpy(), tensor.dtype)
    return NotImplemented


def from_numpy(array: NDArray[Any]) -> torch.Tensor:
    """torch's function of this name, in a form that pickles quickly."""
    return torch.from_numpy(array)


def _expanded(once: torch.Tensor, shape: tuple[int, ...]) -> torch.Tensor:
    return once.expand(shape)


def _with_dtype(bits: NDArray[Any], dtype: torch.dtype) -> torch.Tensor:
    return torch.from_numpy(bits).view(dtype)


def _with_type(tensor: torch.Tensor, kind: type[torch.Tensor], state: dict[str, Any]) -> Any:
    tensor = tensor.as_subclass(kind)
    vars(tensor).update(state)
    return tensor
