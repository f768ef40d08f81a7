"""Brings a worker's exception to the loop, with its type, its traceback and its samples."""

import contextlib
import pickle
import traceback
from typing import NamedTuple, NoReturn

import numpy as np

from stoker.plan.tasks import Task

_MOST_INDICES_NAMED = 256
_HEADING = "\n\nIn loader worker "


def name_batch(task: Task | None) -> str | None:
    if task is None or task.indices is None:
        return None
    indices = task.indices.tolist() if isinstance(task.indices, np.ndarray) else task.indices
    if not isinstance(indices, list):
        return f"sample {indices!r:.2000}"
    more = len(indices) - _MOST_INDICES_NAMED
    named = f"the batch of samples {indices[:_MOST_INDICES_NAMED]!r:.4000}"
    return f"{named} and {more} more" if more > 0 else named


def describe_origin(error: BaseException, worker: int, task: Task | None) -> str:
    batch = name_batch(task)
    trace = "".join(traceback.format_exception(error)).rstrip()
    return f"{_HEADING}{worker}{f', for {batch}' if batch else ''}:\n{trace}"


class _Verbatim(str):
    """KeyError shows the `repr` of its argument, which would put a traceback on one line."""

    def __repr__(self) -> str:
        return str(self)


def _text(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return ""


def raise_with_details(error: BaseException, details: str) -> NoReturn:
    """`details` goes into the message where the type allows, and into a note otherwise."""
    if isinstance(error, StopIteration) or not isinstance(error, Exception):
        # These would end the epoch or the program silently.
        error = RuntimeError(f"a worker raised {error!r}")
    try:
        if not _extend_message(error, details):
            error.add_note(details.lstrip())
        raise error
    finally:
        # A cycle through this frame would keep the iterator, and so its workers, alive.
        del error


def _extend_message(error: Exception, details: str) -> bool:
    message = _text(error)
    if _HEADING in message:
        return True
    text = _Verbatim if isinstance(error, KeyError) else str
    changes: dict[str, object] = {"args": (text(message + details),)}
    for name in ("strerror", "reason", "msg", "message"):
        if isinstance(part := getattr(error, name, None), str):
            changes[name] = part + details
    for name, value in changes.items():
        with contextlib.suppress(AttributeError):
            before = getattr(error, name)
            setattr(error, name, value)
            if details in _text(error):
                return True
            setattr(error, name, before)
    return False


class PickledError(NamedTuple):
    """An exception in a form that always pickles."""

    # Pickles of the exception, the most faithful first.
    attempts: list[bytes]
    type_name: str
    message: str
    details: str

    @classmethod
    def of(cls, error: Exception, worker: int, task: Task | None) -> "PickledError":
        attributes = {name: value for name, value in vars(error).items() if _pickled(value)}
        args = error.args if _pickled(error.args) else (_text(error),)
        attempts = [_pickled(error), _pickled(_Bare(type(error), args, attributes))]
        details = describe_origin(error, worker, task)
        return cls(list(filter(None, attempts)), type(error).__qualname__, _text(error), details)

    def throw(self) -> NoReturn:
        raise_with_details(self._rebuild(), self.details)

    def _rebuild(self) -> Exception:
        rebuilt: list[Exception] = []
        for attempt in self.attempts:
            with contextlib.suppress(Exception):
                rebuilt.append(pickle.loads(attempt))
        # A constructor that formats its argument would do so a second time.
        faithful = [error for error in rebuilt if _text(error) == self.message]
        # A message may differ for harmless reasons, such as an address in it.
        readable = [error for error in reversed(rebuilt) if _text(error)]
        return (*faithful, *readable, RuntimeError(f"{self.type_name}: {self.message}"))[0]


def _pickled(value: object) -> bytes | None:
    try:
        return pickle.dumps(value)
    except Exception:
        return None


class _Bare:
    """Unpickles as an exception without calling its constructor, which may take other arguments."""

    def __init__(self, *parts: object) -> None:
        self._parts = parts

    def __reduce__(self) -> tuple[object, ...]:
        return _assemble, self._parts


def _assemble(
    kind: type[Exception], args: tuple[object, ...], attributes: dict[str, object]
) -> Exception:
    error = kind.__new__(kind)
    error.args = args
    vars(error).update(attributes)
    return error
