"""The registry through which adapters teach stoker about other libraries.

A part of stoker that meets foreign objects owns a `Table`, and an adapter fills that table when it
is imported. A look-up first imports the adapter of the library that its key comes from. So no
library is loaded before its objects turn up, and the tables' owners name none.
"""

import importlib
from collections.abc import Mapping
from typing import Generic, TypeVar

V = TypeVar("V")

# A class, which matches exactly and not its subclasses, or a dotted name such as "timm.data.f".
Key = type | str

# The module of each adapter, by the top-level package of its library.
_adapters: dict[str, str] = {}
_loaded: set[str] = set()


def declare_adapters(modules: Mapping[str, str]) -> None:
    _adapters.update(modules)


def _package(key: Key) -> str:
    return (key if isinstance(key, str) else str(key.__module__)).partition(".")[0]


def has_adapter(key: Key) -> bool:
    return _package(key) in _adapters


def load_adapter(key: Key) -> None:
    """Import the adapter of the library that `key` comes from, if there is one."""
    package = _package(key)
    if package in _adapters and package not in _loaded:
        importlib.import_module(_adapters[package])
        _loaded.add(package)


class Table(Generic[V]):
    """What stoker knows about certain classes or functions, its own and those of adapters."""

    def __init__(self) -> None:
        self._entries: dict[Key, V] = {}

    def add(self, value: V, *keys: Key) -> None:
        self._entries.update(dict.fromkeys(keys, value))

    def get(self, key: Key) -> V | None:
        if key not in self._entries:
            load_adapter(key)
        return self._entries.get(key)
