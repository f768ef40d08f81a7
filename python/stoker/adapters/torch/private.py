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

# The loader overrides this.
_find("torch.utils.data", "DataLoader._get_iterator")

# Libraries test for these classes, so stoker's iterators derive from them.
_LOADER = "torch.utils.data.dataloader"
SingleProcessIterator = _find(_LOADER, "_SingleProcessDataLoaderIter", object)
MultiProcessingIterator = _find(_LOADER, "_MultiProcessingDataLoaderIter", object)

_WORKER = "torch.utils.data._utils.worker"
_WorkerInfo = _find(_WORKER, "WorkerInfo")
_find(_WORKER, "_worker_info")


def set_worker_info(**fields: Any) -> None:
    """Makes torch's `get_worker_info` answer in this process."""
    if _WorkerInfo is not None:
        vars(importlib.import_module(_WORKER))["_worker_info"] = _WorkerInfo(**fields)
