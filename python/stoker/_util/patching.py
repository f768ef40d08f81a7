"""Tells whether an object of a known class still runs the code that its library shipped.

A scan starts at some methods and follows every name that their code mentions. A function's globals
tell where it was written, which `functools.wraps` cannot disguise, so a patch is found even if it
is older than the scan. Scans are kept, and repeated only when something that they read has changed.
"""

import functools
import operator
import sys
from collections.abc import Callable, Hashable, Iterable, Mapping
from types import CodeType, FunctionType, ModuleType
from typing import Any

# The attributes of a class or a module, or a table of functions.
Namespace = Mapping[Any, object]
# For a function, the other places where it looks for code to run, each with the keys that matter.
Dispatch = Callable[[FunctionType], Iterable[tuple[Namespace, Iterable[Hashable]]]]

# Packages whose functions a library may call, besides its own and the standard library's.
_COMMON = frozenset({"builtins", "numpy", "PIL", "stoker", "torch"})
# Packages whose decorators do not change a function's result.
_DECORATORS = frozenset({"contextlib", "functools", "stoker", "torch", "typing_extensions"})


def patched_method(instance: object, *names: str, dispatch: Dispatch | None = None) -> str | None:
    """The name of the first thing that was replaced, of all that these methods would run.

    Args:
        instance: An object of a library's class.
        names: The methods that will be called. Those that they call in turn count too, as do
            properties, whether they were replaced on the instance or on a class.
        dispatch: If given, the functions of the library's modules are followed too, and so is the
            code that `dispatch` names for each of them.
    """
    key: Any = type(instance), names, dispatch
    scan = _scan(*key)
    if not scan.is_current():
        _scan.cache_clear()
        scan = _scan(*key)
    shadowed = scan.methods.intersection(getattr(instance, "__dict__", ()))
    return min(shadowed) if shadowed else scan.replaced


class _Scan:
    """The code that some methods of a class can reach."""

    def __init__(self, cls: type, names: tuple[str, ...], dispatch: Dispatch | None) -> None:
        self.replaced: str | None = None
        self.methods = set(names)
        self._library = _package(cls.__module__)
        self._dispatch = dispatch
        self._followed: set[FunctionType] = set()
        # What was read: the sizes of namespaces, to notice new keys, and the entries.
        self._sizes: dict[int, tuple[Namespace, int]] = {}
        self._entries: dict[tuple[int, Hashable], tuple[Namespace, Hashable, object]] = {}
        self._follow_methods(cls, names)
        self._namespaces, self._lengths = zip(*self._sizes.values(), strict=True)
        self._holders, self._keys, self._values = zip(*self._entries.values(), strict=True)

    def is_current(self) -> bool:
        """Whether all that the scan read is still the same."""
        values = map(operator.getitem, self._holders, self._keys)
        try:
            same = all(map(operator.is_, values, self._values))
        except KeyError:
            return False
        return same and tuple(map(len, self._namespaces)) == self._lengths

    def _read(self, namespace: Namespace, keys: Iterable[Hashable]) -> list[tuple[Any, object]]:
        self._sizes[id(namespace)] = namespace, len(namespace)
        found = [(key, namespace[key]) for key in keys if key in namespace]
        self._entries.update({(id(namespace), entry[0]): (namespace, *entry) for entry in found})
        return found

    def _follow_methods(self, cls: type, names: tuple[str, ...]) -> None:
        owners = [(owner, vars(owner)) for owner in cls.__mro__]
        # The list grows as the loop finds more names.
        pending = [*names, "__getattribute__"]
        for name in pending:
            for owner, namespace in owners:
                if not self._read(namespace, [name]):
                    continue
                value = namespace[name]
                method = _unwrapped(value, _package(owner.__module__))
                if name not in names and (not callable(method) or isinstance(method, type)):
                    break
                if not isinstance(value, property | functools.cached_property):
                    self.methods.add(name)
                if not _is_method_of(owner, method):
                    self.replaced = self.replaced or name
                elif isinstance(method, FunctionType):
                    mentioned = mentioned_names(method.__code__)
                    pending += [other for other in mentioned if other not in pending]
                    self._follow_function(method)
                    if "super" in mentioned:
                        continue
                break

    def _follow_function(self, function: FunctionType) -> None:
        if not self._dispatch or function in self._followed or _origin(function) != self._library:
            return
        self._followed.add(function)
        names = mentioned_names(function.__code__)
        places = [(function.__globals__, names), *self._dispatch(function)]
        modules = set()
        for namespace, keys in places:
            for key, value in self._read(namespace, keys):
                target = _unwrapped(value, self._library)
                # A module may give its own function a second name.
                is_own = _origin(target) == self._library and namespace is function.__globals__
                if not (is_own or _is_expected(key, target, self._library)):
                    self.replaced = self.replaced or getattr(key, "__name__", key)
                elif isinstance(target, FunctionType):
                    self._follow_function(target)
                elif (
                    isinstance(target, ModuleType)
                    and _origin(target) in (self._library, "PIL")
                    and target not in modules
                ):
                    modules.add(target)
                    places.append((vars(target), names))


_scan = functools.lru_cache(maxsize=256)(_Scan)


def mentioned_names(code: CodeType) -> list[str]:
    """The globals and attributes that the code names, also in its lambdas and comprehensions."""
    inner = (mentioned_names(part) for part in code.co_consts if isinstance(part, CodeType))
    return list(dict.fromkeys([*code.co_names, *(name for names in inner for name in names)]))


def _package(module: str) -> str:
    return module.partition(".")[0]


def _origin(value: object) -> str:
    """The package in which a function or a module was written, or the class of anything else."""
    if isinstance(value, FunctionType):
        return _package(value.__globals__.get("__name__") or "")
    return _package(value.__name__ if isinstance(value, ModuleType) else type(value).__module__)


def _unwrapped(value: object, library: str) -> object:
    """The function in a property or a static method, and under harmless decorators."""
    if isinstance(value, property | functools.cached_property):
        value = value.fget if isinstance(value, property) else value.func
    elif isinstance(value, staticmethod | classmethod):
        value = value.__func__
    while (
        callable(value)
        and _origin(value) in _DECORATORS | {library}
        and not isinstance(value, functools.partial)
        and hasattr(value, "__wrapped__")
    ):
        value = value.__wrapped__
    return value


def _is_method_of(owner: type, method: object) -> bool:
    if not isinstance(method, FunctionType):
        return getattr(method, "__objclass__", None) is owner
    # A method of another class of the same library is a replacement too.
    written_in = method.__code__.co_qualname.rpartition(".")[0]
    return _origin(method) == _package(owner.__module__) and (
        written_in in ("", owner.__qualname__) or written_in.endswith("<locals>")
    )


def _is_expected(key: object, value: object, library: str) -> bool:
    """Whether the library itself would have put `value` under this name."""
    origin, name = _origin(value), getattr(value, "__name__", "") if callable(value) else ""
    known = origin == library or origin in _COMMON
    if isinstance(value, ModuleType):
        return known or value.__name__ == key or origin in sys.stdlib_module_names
    if isinstance(value, type) or not callable(value):
        return True
    # Under a public name, a function of another name stands in for the original.
    renamed = isinstance(key, str) and not key.startswith("_") and not key.endswith(name)
    is_standard = isinstance(value, FunctionType) and origin in sys.stdlib_module_names
    return (known or is_standard) and not renamed
