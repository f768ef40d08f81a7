"""Tells whether an object of a known class still behaves as that class was written."""

from typing import Any


def patched_method(instance: Any, *names: str) -> str | None:
    """The first of the methods that was replaced, on the instance or on its class."""
    for name in names:
        if name in getattr(instance, "__dict__", ()):
            return name
        owner = next((base for base in type(instance).__mro__ if name in vars(base)), None)
        method = None if owner is None else vars(owner)[name]
        if owner is None or getattr(method, "__objclass__", None) is owner:
            continue
        # A function's globals tell where it was written, which `functools.wraps` cannot disguise.
        written_in = getattr(method, "__globals__", {}).get("__name__") or ""
        if written_in.partition(".")[0] != owner.__module__.partition(".")[0]:
            return name
    return None
