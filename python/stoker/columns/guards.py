"""Keeps track of the tensors whose memory the core reads.

`share_memory_`, which torch also calls to send a tensor to a spawned process, moves a tensor's
data, and moves it again after a change of the sharing strategy. Later edits go to the new place, so
the core must follow.
"""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

# A tensor's `data_ptr` method, and what that gave.
Loan = tuple[Callable[[], int], int]

_noted: ContextVar[list[Loan]] = ContextVar("loans")


def borrow(tensor: Any) -> int:
    """Where the tensor's data is now."""
    address: int = tensor.data_ptr()
    _noted.get([]).append((tensor.data_ptr, address))
    return address


@contextlib.contextmanager
def noting_loans() -> Iterator[list[Loan]]:
    token = _noted.set([])
    try:
        yield _noted.get()
    finally:
        _noted.reset(token)


def any_moved(loans: tuple[Loan, ...]) -> bool:
    for locate, address in loans:  # noqa: SIM110 (a generator would double this cost of each batch)
        if locate() != address:
            return True
    return False
