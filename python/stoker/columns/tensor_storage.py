"""Arrays on a tensor's memory that stay valid when the tensor moves to shared memory.

torch frees the old memory in that move, whoever still points to it, and the core's threads may be
reading it. So while such arrays exist, that one storage makes the move in a way that leaves the old
memory with them.
"""

import functools
import weakref
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from stoker._util.tensors import to_bits
from stoker.adapters.torch import private

Storage = torch.UntypedStorage


class _Lease:
    """Lives as long as any of a storage's arrays."""

    def __init__(self, storage: Storage) -> None:
        vacated: list[Storage] = []
        hooks = {
            method: functools.partial(_share, storage, method, allocator, vacated)
            for method, allocator in private.SHARING_METHODS.items()
        }
        vars(storage).update(hooks)
        weakref.finalize(self, _unhook, storage, hooks)


# By the id of the storage, which its lease keeps alive.
_leases: weakref.WeakValueDictionary[int, _Lease] = weakref.WeakValueDictionary()


def lasting_array(tensor: torch.Tensor) -> NDArray[Any]:
    """As `to_bits`. After a move it has the values that the tensor had then."""
    if not private.CAN_OUTLAST_SHARING:
        return to_bits(tensor)
    storage = tensor.untyped_storage()
    lease = _leases.get(id(storage)) or _leases.setdefault(id(storage), _Lease(storage))
    owner = array = to_bits(tensor)
    while isinstance(owner, np.ndarray):
        owner = owner.base  # type: ignore[assignment]
    # This is a tensor that torch made for the array alone, and that all its views hold.
    owner.lease = lease
    return array


def _share(storage: Storage, method: str, allocator: str, vacated: list[Storage]) -> Any:
    if private.shared_by(storage) != method and storage.nbytes():
        other = getattr(Storage, allocator)(storage.nbytes()).copy_(storage)
        # Another thread may have made the move during the copy.
        if private.shared_by(storage) != method:
            private.swap_memory(storage, other)
            vacated.append(other)
    return getattr(Storage, method)(storage)


def _unhook(storage: Storage, hooks: dict[str, Any]) -> None:
    for method, hook in hooks.items():
        if vars(storage).get(method) is hook:
            del vars(storage)[method]
