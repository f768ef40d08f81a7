"""Keeps a fork, and the interpreter's exit, from catching another thread inside a library.

A child would inherit the library's locks in their taken state. At exit, zarr stops the event loop
that such a thread is waiting for.
"""

import atexit
import contextlib
import functools
import importlib
import os
import threading
import time
from collections.abc import Iterator
from types import ModuleType

_entry = threading.RLock()
# A token for each call that is under way, and its thread.
_inside: dict[object, int] = {}
_exiting_thread: int | None = None


@functools.cache
def import_library(name: str, purpose: str) -> ModuleType:
    """Imports a library that decodes chunks, or says how to install it."""
    try:
        module = importlib.import_module(name)
    except ImportError as error:
        package = name.partition(".")[0]
        # Not stoker's extra: a pip that does not see this stoker would look for that name on PyPI.
        message = f"{purpose} needs {package}: pip install {package}"
        raise ImportError(message, name=package) from error
    # The latest hooks run first, so these come before the library's own, which may take its lock.
    atexit.register(_close_for_good)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_close, after_in_parent=_open, after_in_child=_open_in_child)
    return module


@contextlib.contextmanager
def inside_library() -> Iterator[None]:
    token, thread = object(), threading.get_ident()
    try:
        with _entry:
            if _exiting_thread not in (None, thread):
                raise RuntimeError("the interpreter is shutting down")
            _inside[token] = thread
        yield
    finally:
        _inside.pop(token, None)


def _wait_for_others() -> None:
    while set(_inside.copy().values()) - {threading.get_ident()}:
        time.sleep(0.001)


def _close() -> None:
    _entry.acquire()
    _wait_for_others()


def _open() -> None:
    _entry.release()


def _open_in_child() -> None:
    global _entry
    _entry = threading.RLock()
    _inside.clear()


def _close_for_good() -> None:
    global _exiting_thread
    with _entry:
        _exiting_thread = threading.get_ident()
    _wait_for_others()
