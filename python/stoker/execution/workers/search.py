"""Walks the objects that a dataset holds, without running any of their code."""

import contextlib
import functools
import io
import itertools
from collections import deque
from collections.abc import Iterator, Mapping
from types import BuiltinMethodType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from stoker._util.patching import mentioned_names

# The search must stay quick on a dataset that holds millions of objects.
_MAX_OBJECTS = 1000
_MAX_ITEMS_OF_A_CONTAINER = 32
_PLAIN_DATA = (str, bytes, int, float, np.ndarray, np.generic, type, ModuleType, type(None))
# The methods whose globals count as a part of their object.
_ENTRY_POINTS = ("__getitem__", "__getitems__", "__iter__", "__call__")


def reachable(roots: Mapping[str, object]) -> Iterator[tuple[str, object]]:
    """The objects near `roots`, the nearest first, each with an expression for where it is."""
    queue = deque(roots.items())
    seen: set[int] = set()
    classes: set[type] = set()
    while queue and len(seen) < _MAX_OBJECTS:
        place, value = queue.popleft()
        if id(value) not in seen and not issubclass(type(value), _PLAIN_DATA):
            seen.add(id(value))
            yield place, value
            queue.extend(_members(place, value, classes))


def _members(place: str, value: Any, classes: set[type]) -> Iterator[tuple[str, object]]:
    kind = type(value)
    if issubclass(kind, dict):
        items = itertools.islice(dict.items(value), _MAX_ITEMS_OF_A_CONTAINER)
        yield from ((f"{place}[{key!r:.40}]", item) for key, item in items)
    elif kind in (list, tuple):
        items = enumerate(value[:_MAX_ITEMS_OF_A_CONTAINER])  # type: ignore[assignment]
        yield from ((f"{place}[{key}]", item) for key, item in items)
    elif kind is FunctionType:
        yield from _variables(value)
    elif kind in (MethodType, BuiltinMethodType):
        yield f"{place}.__self__", value.__self__
    elif kind is io.TextIOWrapper:
        yield place, value.buffer
    else:
        if kind is functools.partial:
            yield f"{place}.func", value.func
            yield f"{place}.args", value.args
            yield f"{place}.keywords", value.keywords
        yield from ((f"{place}.{name}", item) for name, item in _attributes(value, classes))


def _variables(function: FunctionType) -> Iterator[tuple[str, object]]:
    """A function's closure, and the globals that it names, other than imported functions."""
    code = function.__code__
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        try:
            yield f"{name} in {function.__name__}", cell.cell_contents
        except ValueError:
            continue
    for name in mentioned_names(code):
        value = function.__globals__.get(name)
        if type(value) is not FunctionType or value.__globals__ is function.__globals__:
            yield f"the global {name}", value


def _attributes(value: object, classes: set[type]) -> Iterator[tuple[str, object]]:
    """Those of the instance and its slots, and of its class unless that is among `classes`."""
    kind = type(value)
    try:
        yield from list(object.__getattribute__(value, "__dict__").items())
    except (AttributeError, TypeError):
        if not hasattr(kind, "__slots__"):
            return
    for base in kind.__mro__:
        for name, member in vars(base).items() if "__slots__" in vars(base) else ():
            if type(member) is MemberDescriptorType:
                with contextlib.suppress(AttributeError):
                    yield name, member.__get__(value)
    if kind not in classes:
        classes.add(kind)
        yield from _class_attributes(kind)


def _class_attributes(kind: type) -> Iterator[tuple[str, object]]:
    """Its values, and the methods that the entry points can call. Inherited ones count."""
    members = {name: member for base in kind.__mro__[::-1] for name, member in vars(base).items()}
    for name, member in members.items():
        if not (name[:2] == "__" or hasattr(type(member), "__get__")):
            yield name, member
    # The list grows as the loop finds more names.
    called = list(_ENTRY_POINTS)
    for name in called:
        if type(method := members.get(name)) is FunctionType:
            yield name, method
            called += [other for other in mentioned_names(method.__code__) if other not in called]
