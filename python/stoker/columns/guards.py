"""Quick checks that a plan still matches the objects that it was made from.

Without workers, torch calls `dataset[i]` at each batch, so an edit in mid-epoch shows at once. A
plan reads the dataset only at `iter()`, and is therefore made again when one of these checks fails.
"""

import functools
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stoker import _core
from stoker._util.registry import has_adapter
from stoker._util.tensors import is_tensor, to_array

if TYPE_CHECKING:
    from torch import Tensor

# A function, and what it returned when the plan was made.
Probe: TypeAlias = tuple[Callable[[], object], object]
Rows: TypeAlias = NDArray[np.int64]
# Says whether these rows of a long list, such as a folder's `samples`, have been edited or added.
# Comparing the whole list would cost more than a batch. It may raise IndexError to say so.
RowCheck: TypeAlias = Callable[[Rows], bool]

# An array of more items is data and not a setting, such as a mean.
_MAX_SETTING_ITEMS = 16
# As `vars`, but past the attribute hooks of a metaclass.
_namespace = vars(type)["__dict__"].__get__


class Guards:
    """The containers and values that planning has read, each with what it held then."""

    def __init__(self, outer: "Guards | None" = None) -> None:
        # Each tensor's `data_ptr` method, and what that gave. One list serves the whole plan.
        self.addresses: list[Probe] = [] if outer is None else outer.addresses
        self._values: list[Probe] = []
        self._containers = _core.Watch()
        self._seen: set[int] = set()
        self._entries: set[Hashable] = set()

    def watch_value(self, probe: Callable[[], object]) -> None:
        self._values.append((probe, probe()))

    def watch_address(self, tensor: "Tensor") -> None:
        """`share_memory_` moves a tensor's data, and later edits go to the new place."""
        self.watch_value(tensor.data_ptr)
        self.addresses.append(self._values[-1])

    def watch_view(self, tensor: "Tensor") -> None:
        """Watch a tensor's storage, shape and strides, which `set_`, `t_` or `.data =` change."""
        self.watch_value(functools.partial(tensor.is_set_to, tensor.detach()))

    def watch_items(self, container: object) -> None:
        """Watch which objects a list or a dict holds. Anything else is taken to be immutable."""
        if isinstance(container, list | dict):
            self._containers.add(container)

    def watch_entry(self, owner: object, key: Hashable) -> None:
        """Watch which object a dict, a class or a function holds under a key, if any."""
        if (id(owner), key) not in self._entries:
            self._entries.add((id(owner), key))
            self._containers.add(_namespace(owner) if issubclass(type(owner), type) else owner, key)

    def watch_settings(self, value: object) -> None:
        """Watch a transform or a collator, with all the containers and known objects in it."""
        if id(value) in self._seen:
            return
        self._seen.add(id(value))
        if isinstance(value, list | tuple | dict):
            self.watch_items(value)
            for item in value.values() if isinstance(value, dict) else value:
                self.watch_settings(item)
        elif isinstance(value, np.ndarray) or is_tensor(value):
            if np.prod(value.shape) <= _MAX_SETTING_ITEMS:
                self.watch_value(lambda: repr(value.tolist()))
        # The user's own objects run as written, and may well change with every sample.
        elif type(value).__module__.startswith("stoker.") or has_adapter(type(value)):
            self.watch_settings(getattr(value, "__dict__", None))

    def has_tensor_moved(self) -> bool:
        return _core.any_differs(self.addresses)

    def has_any_failed(self) -> bool:
        return _core.any_differs(self._values) or self._containers.has_changed()


def integers_check(source: object, values: Rows) -> RowCheck:
    """The check that a list, an array or a tensor of integers still holds `values`."""

    def differs(rows: Rows) -> bool:
        if type(source) is list:
            current = _core.pick_integers(source, rows)
        else:
            current = (to_array(source) if is_tensor(source) else np.asarray(source))[rows].astype(
                np.int64, copy=False
            )
        return current is None or current.tobytes() != values[rows].tobytes()

    return differs
