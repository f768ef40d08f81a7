"""Default collation into tensors."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch.utils import data

from stoker import _core
from stoker._util.tensors import is_plain, to_bits, to_tensor
from stoker.adapters.torch.private import STOCK_COLLATE_FN_MAP, collate_fn_map
from stoker.collate.channels_last import are_pictures, stack_pictures
from stoker.collate.context import current_engine
from stoker.collate.rules import RULES, Rules
from stoker.collate.slots import current_slots
from stoker.collate.structure import Path, field_name, mismatch

# torch asks for a list, but passes tuples itself.
default_collate: Callable[[Any], Any] = data.default_collate
# A smaller tensor is stacked by torch in less time than it takes to view it as an array.
_MIN_JOINED_BYTES = 16 << 10
# What the core collates, or native columns yield, without asking the rules.
_BASIC_TYPES = (bool, int, float, str, tuple, list, dict, np.ndarray, torch.Tensor, Image.Image)


def _registered_types() -> tuple[type, ...]:
    """The types whose entries in torch's `default_collate_fn_map` the user has changed."""
    if collate_fn_map == STOCK_COLLATE_FN_MAP:
        return ()
    return tuple(
        kind
        for key in collate_fn_map | STOCK_COLLATE_FN_MAP
        if collate_fn_map.get(key) is not STOCK_COLLATE_FN_MAP.get(key)
        for kind in (key if isinstance(key, tuple) else (key,))
    )


def overrides_basic_types() -> bool:
    """Whether the user has told torch to collate what the core would otherwise take care of."""
    return any(
        issubclass(kind, (np.generic, torch.Tensor, Image.Image))
        or any(issubclass(basic, kind) for basic in _BASIC_TYPES)
        for kind in _registered_types()
    )


class TensorRules(Rules):
    """Collates into tensors, as torch's `default_collate` does.

    Args:
        wrap: Turns a finished array into a tensor.
    """

    tensors = True

    def __init__(self, wrap: Callable[[NDArray[Any]], Any] = to_tensor) -> None:
        self.wrap = wrap

    def collate(self, samples: Sequence[Any], path: Path = ()) -> Any:
        # Asked each time, since a worker may register types of its own.
        if overrides_basic_types():
            return default_collate(samples)
        return super().collate(samples, path)

    def irregular(self, samples: Sequence[Any], path: Path) -> Any:
        first = samples[0]
        if isinstance(first, torch.Tensor):
            if _stack_as_tensors(samples):
                return self._stack_tensors(samples, path)
            if all(isinstance(sample, torch.Tensor) for sample in samples):
                return default_collate(samples)
        if isinstance(first, _registered_types()) or (
            isinstance(first, np.ndarray) and any(map(torch.is_tensor, samples))
        ):
            return default_collate(samples)
        return super().irregular(samples, path)

    def convert(self, sample: Any, path: Path = ()) -> Any:
        if type(sample) is torch.Tensor and is_plain(sample):
            return self._join([sample], path).view(sample.shape)
        is_foreign_array = isinstance(sample, np.ndarray) and type(sample).__module__ != "numpy"
        is_record = dataclasses.is_dataclass(sample) and not hasattr(sample, "__getitem__")
        if isinstance(sample, torch.Tensor) or is_foreign_array or is_record:
            return sample
        return super().convert(sample, path)

    def _stack_tensors(self, samples: Sequence[Any], path: Path) -> Any:
        if type(samples[0]) is not torch.Tensor:
            samples = [sample.as_subclass(torch.Tensor) for sample in samples]
        first = samples[0]
        if first.nbytes >= _MIN_JOINED_BYTES and all(
            sample.dtype is first.dtype and is_plain(sample) for sample in samples
        ):
            return self._join(samples, path)
        try:
            return torch.stack(tuple(samples)).contiguous()
        except RuntimeError:
            _check_shapes(samples, path)
            raise

    def _join(self, samples: Sequence[torch.Tensor], path: Path) -> Any:
        if self.channels_last and are_pictures(pictures := list(map(to_bits, samples))):
            return self.finish(stack_pictures(pictures))
        arrays = [to_bits(sample.contiguous()) for sample in samples]
        slots, engine, name = current_slots.get(), current_engine(), field_name(path)
        if slots is None or slots.rules is not self or (stack := slots.take_stack(arrays)) is None:
            return self.finish(_core.join_arrays(arrays, None, name, engine))
        batch = self.finish(stack)
        slots.if_kept(
            lambda: batch.set_(self.finish(_core.join_arrays(list(stack), None, name, engine)))
        )
        return batch


def _stack_as_tensors(samples: Sequence[Any]) -> bool:
    """Whether torch would stack these tensors into a plain one."""
    tensor = samples[0]
    if len(set(map(type, samples))) > 1:
        return False
    if type(tensor) is torch.Tensor:
        return is_plain(tensor)
    # torchvision's subclasses give way to plain tensors, unless `set_return_type` says otherwise.
    return (
        type(tensor).__module__.startswith("torchvision.tv_tensors.")
        and is_plain(tensor)
        and type(tensor.unsqueeze(0)) is torch.Tensor
    )


def _check_shapes(samples: Sequence[torch.Tensor], path: Path) -> None:
    for position, sample in enumerate(samples):
        if sample.shape != samples[0].shape:
            first, other = (f"has shape {tuple(each.shape)}" for each in (samples[0], sample))
            raise RuntimeError(
                f"{mismatch(path, first, position, other)}. "
                "collate_fn=stoker.PadCollate() pads them"
            )


TENSOR_RULES = TensorRules()
RULES.add(TENSOR_RULES, "torch.Tensor")


def stack_tensors_for_torch() -> None:
    """Make torch's `default_collate` stack as stoker does, for a `collate_fn` in a worker process.

    torch would stack into a new file in /dev/shm, from which the batch would have to be copied.
    """
    stock = STOCK_COLLATE_FN_MAP[torch.Tensor]

    def stack(samples: Sequence[Any], **options: Any) -> Any:
        if _stack_as_tensors(samples):
            return TENSOR_RULES._stack_tensors(samples, ())
        return stock(samples, **options)

    if stock is not None and collate_fn_map.get(torch.Tensor) is stock:
        collate_fn_map[torch.Tensor] = STOCK_COLLATE_FN_MAP[torch.Tensor] = stack
