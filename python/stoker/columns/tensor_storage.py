"""Arrays on a tensor's memory that stay valid when the tensor moves to shared memory.

torch frees the old memory in that move, whoever still points to it, and the core's threads may be
reading it. So while such arrays exist, that one storage makes the move in a way that leaves the old
memory with them.
"""

import functools
import weakref
from collections.abc import Mapping

import numpy as np
import torch

from stoker._util.tensors import AnyArray, to_bits

Storage = torch.UntypedStorage

# The private methods that move a storage to shared memory, each with the one that allocates there.
_SHARING_METHODS = {
    "_share_fd_cpu_": "_new_using_fd_cpu",
    "_share_filename_cpu_": "_new_using_filename_cpu",
}
# False for an older torch. No thread may then read a tensor while the training loop runs.
CAN_OUTLAST_SHARING = all(
    hasattr(Storage, name)
    for name in ("_swap_data_ptr_", "_get_shared_fd", *_SHARING_METHODS, *_SHARING_METHODS.values())
)


class _Lease:
    """Overrides a storage's sharing methods for as long as any array on its memory lives."""

    def __init__(self, storage: Storage) -> None:
        vacated: list[Storage] = []
        hooks = {
            method: functools.partial(_share, storage, method, allocator, vacated)
            for method, allocator in _SHARING_METHODS.items()
        }
        vars(storage).update(hooks)
        weakref.finalize(self, _unhook, storage, hooks)


# By the id of the storage, which its lease keeps alive.
_leases: weakref.WeakValueDictionary[int, _Lease] = weakref.WeakValueDictionary()


def lasting_array(tensor: torch.Tensor) -> AnyArray:
    """As `to_bits`. After a move it has the values that the tensor had then."""
    if not CAN_OUTLAST_SHARING:
        return to_bits(tensor)
    storage = tensor.untyped_storage()
    lease = _leases.get(id(storage)) or _leases.setdefault(id(storage), _Lease(storage))
    owner = array = to_bits(tensor)
    while isinstance(owner, np.ndarray):
        owner = owner.base  # type: ignore[assignment]
    # This is a tensor that torch made for the array alone, and that all its views hold.
    owner.lease = lease
    return array


def _shared_by(storage: Storage) -> str | None:
    """The one of `_SHARING_METHODS` that would leave the storage where it is."""
    if not storage.is_shared():
        return None
    try:
        storage._get_shared_fd()  # type: ignore[attr-defined]
    except RuntimeError:
        return "_share_filename_cpu_"
    return "_share_fd_cpu_"


def _share(storage: Storage, method: str, allocator: str, vacated: list[Storage]) -> object:
    if _shared_by(storage) != method and storage.nbytes():
        other = getattr(Storage, allocator)(storage.nbytes()).copy_(storage)
        # Another thread may have made the move during the copy.
        if _shared_by(storage) != method:
            storage._swap_data_ptr_(other)  # type: ignore[attr-defined]
            vacated.append(other)
    return getattr(Storage, method)(storage)


def _unhook(storage: Storage, hooks: Mapping[str, object]) -> None:
    for method, hook in hooks.items():
        if vars(storage).get(method) is hook:
            del vars(storage)[method]
