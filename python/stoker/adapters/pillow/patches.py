"""Replaces functions of other libraries while any thread is deferring, and then puts them back.

Other threads may call a replacement meanwhile, and the user may keep a reference to one. So each
must act as the original whenever its thread is not deferring.
"""

import os
import sys
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeAlias

# A function or a property of another library.
Attribute: TypeAlias = Any
# The module, class or dict that holds it.
Owner: TypeAlias = Any


class _Patch:
    def __init__(
        self,
        module: str,
        find: Callable[[ModuleType], tuple[Owner, object]],
        wrap: Callable[[Attribute], Attribute],
    ) -> None:
        self._module, self._find, self._wrap = module, find, wrap
        self._original = self._replacement = None

    def apply(self) -> None:
        if self._original is None and not self._prepare():
            return
        # What somebody else has put there is left alone, and simply runs.
        self._swap(self._original, self._replacement)

    def revert(self) -> None:
        if self._original is not None:
            self._swap(self._replacement, self._original)

    def _prepare(self) -> bool:
        if (module := sys.modules.get(self._module)) is None:
            return False
        try:
            self._owner, self._key = self._find(module)
            current = self._namespace()[self._key]
        except (AttributeError, KeyError):
            # Another version of the library, or one that is still being imported.
            return False
        if _package_of(current) != self._module.partition(".")[0]:
            return False
        self._replacement = self._wrap(current)
        self._original = current
        return True

    def _namespace(self) -> dict[object, Attribute]:
        return self._owner if isinstance(self._owner, dict) else vars(self._owner)  # type: ignore[return-value]

    def _swap(self, old: Attribute, new: Attribute) -> None:
        if self._namespace().get(self._key) is not old:
            return
        if isinstance(self._owner, dict):
            self._owner[self._key] = new
        else:
            setattr(self._owner, str(self._key), new)


def _package_of(attribute: Attribute) -> str:
    """Where it was written. A function's globals tell that even through `functools.wraps`."""
    function = attribute.fget if isinstance(attribute, property) else attribute
    module = getattr(function, "__globals__", {}).get("__name__") or function.__module__
    return str(module).partition(".")[0]


_patches: list[_Patch] = []
_lock = threading.RLock()
_users = 0


def declare(
    module: str,
    path: str | Callable[[ModuleType], tuple[Owner, object]],
    wrap: Callable[[Attribute], Attribute],
) -> None:
    """Have `wrap(original)` stand in for a function, whenever `module` has been imported.

    `path` is a name such as "Image.tobytes", or a function that gives a dict and the key in it.
    """

    def find(owner: Owner) -> tuple[Owner, object]:
        *parents, name = str(path).split(".")
        for parent in parents:
            owner = getattr(owner, parent)
        return owner, name

    _patches.append(_Patch(module, find if isinstance(path, str) else path, wrap))


def acquire() -> None:
    global _users
    with _lock:
        _users += 1
        for patch in _patches:
            patch.apply()


def release() -> None:
    global _users
    with _lock:
        _users -= 1
        # The first patch is the one that the others rely on.
        for patch in reversed(_patches) if not _users else ():
            patch.revert()


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)
