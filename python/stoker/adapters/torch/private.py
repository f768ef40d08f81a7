"""The names that stoker needs from torch, and that torch does not promise to keep."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

# What this version of torch lacks. Unless it is empty, `stoker.torch` runs torch's own iterator.
MISSING: list[str] = []


def _find(module: str, name: str, otherwise: Any = None) -> Any:
    try:
        return functools.reduce(getattr, name.split("."), importlib.import_module(module))
    except (ImportError, AttributeError):
        MISSING.append(f"{module}.{name}")
        return otherwise


_COLLATE = "torch.utils.data._utils.collate"

# Users add to this.
collate_fn_map: dict[Any, Any] = _find(_COLLATE, "default_collate_fn_map", {})
STOCK_COLLATE_FN_MAP: dict[Any, Any] = {
    kind: _find(_COLLATE, f"collate_{name}_fn")
    for kind, name in {
        torch.Tensor: "tensor",
        np.ndarray: "numpy_array",
        (np.bool_, np.number, np.object_): "numpy_scalar",
        float: "float",
        int: "int",
        str: "str",
        bytes: "str",
    }.items()
}

pin_batch: Callable[[Any], Any] = _find("torch.utils.data._utils.pin_memory", "pin_memory")

# Pinning needs this, which came with torch 2.8. Nothing older has been compared with.
_find("torch", "accelerator.device_index")

# The methods that move a storage to shared memory, each with the one that allocates there.
SHARING_METHODS = {
    "_share_fd_cpu_": "_new_using_fd_cpu",
    "_share_filename_cpu_": "_new_using_filename_cpu",
}
# False for an older torch, which still serves for everything else.
CAN_OUTLAST_SHARING = all(
    hasattr(torch.UntypedStorage, name)
    for name in ("_swap_data_ptr_", "_get_shared_fd", *SHARING_METHODS, *SHARING_METHODS.values())
)

# The loader overrides this.
_find("torch.utils.data", "DataLoader._get_iterator")

_WORKER = "torch.utils.data._utils.worker"
_WorkerInfo = _find(_WORKER, "WorkerInfo")
_find(_WORKER, "_worker_info")


def set_worker_info(**fields: Any) -> None:
    """Makes torch's `get_worker_info` answer in this process."""
    if _WorkerInfo is not None:
        vars(importlib.import_module(_WORKER))["_worker_info"] = _WorkerInfo(**fields)


def shared_by(storage: Any) -> str | None:
    """The one of `SHARING_METHODS` that would leave the storage where it is."""
    if not storage.is_shared():
        return None
    try:
        storage._get_shared_fd()
    except RuntimeError:
        return "_share_filename_cpu_"
    return "_share_fd_cpu_"


def swap_memory(storage: Any, other: Any) -> None:
    storage._swap_data_ptr_(other)
