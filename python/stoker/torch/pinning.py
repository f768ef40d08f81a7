"""Batches in pinned memory."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils import data

from stoker import _core
from stoker._util.tensors import AnyArray, to_tensor
from stoker._util.types import Batch
from stoker._util.warn import warn
from stoker.adapters.torch import private
from stoker.loader.driver import EngineMaker, pooled_engine

# A smaller field is copied in less time than a thread of the core needs to get the GIL.
_MIN_LENT_BYTES = 64 << 10


def can_pin(loader: data.DataLoader[Any], *, warns: bool) -> bool:
    """Whether the loader's batches are to be pinned. With `warns`, it warns where torch does."""
    if not loader.pin_memory:
        return False
    if warns and loader.pin_memory_device:
        warn(
            f"pin_memory_device is deprecated: {loader.pin_memory_device!r} is ignored in favour "
            "of the current accelerator"
        )
    accelerator = torch.accelerator.is_available() and torch.accelerator.current_accelerator()
    if accelerator and accelerator.type != "mps":
        return True
    if warns:
        # This begins as torch's message does, so that users' warning filters still match.
        cause = "not supported on MPS" if accelerator else "no accelerator is found"
        warn(f"'pin_memory' argument is set as true but {cause}: nothing is pinned")
    return False


@dataclass(frozen=True)
class _PinnedEngines:
    """Makes engines whose buffers come from torch's pinned allocator."""

    device: int

    def __call__(self, threads: int, cache: _core.Cache | None) -> _core.Engine:
        return _core.Engine(threads, self._lend, _MIN_LENT_BYTES, cache)

    def _lend(self, size: int) -> NDArray[np.uint8]:
        # The core's threads start on device 0, where no other rank should open a context.
        with torch.accelerator.device_index(self.device):
            return torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=True).numpy()


def engine_maker(pinned: bool) -> EngineMaker:
    return _PinnedEngines(torch.accelerator.current_device_index()) if pinned else pooled_engine


def batch_pinner() -> Callable[[Batch], Batch]:
    """A function that copies a batch's unpinned fields, and calls custom `pin_memory` methods."""
    device = torch.accelerator.current_device_index()

    def pin(batch: Batch) -> Batch:
        with torch.accelerator.device_index(device):
            return private.pin_batch(batch)

    return pin


def to_lent_tensor(array: AnyArray) -> torch.Tensor:
    """As `to_tensor`, but a lent buffer keeps its storage, by which torch tracks copies from it."""
    tensor, lender = to_tensor(array), getattr(array.base, "base", None)
    if not isinstance(lender, torch.Tensor):
        return tensor
    offset = (tensor.data_ptr() - lender.data_ptr()) // array.itemsize
    return tensor.new_empty(0).set_(lender.untyped_storage(), offset, tensor.shape, tensor.stride())
