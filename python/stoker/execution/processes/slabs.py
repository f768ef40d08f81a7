"""Shared memory for batches: the worker's `SlabPool` and the loader's `MappedSlabs` map the same.

A slab is a nameless file that holds one array, so the system frees each on its own, whoever dies.
The worker makes it and sends its descriptor once; after that both sides know it by its number. It
belongs to the worker until a reply names it, and again once the loader has given it back.
"""

import os
import socket
import struct
import threading
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from stoker import _core
from stoker.execution.workers.pickling import on_heap

if TYPE_CHECKING:
    from stoker._core import Slab

# Smaller arrays are quicker to copy through the socket.
MIN_SHARED_BYTES = 1 << 15
# Beyond this many mappings, arrays are copied out of their slabs. Linux allows 65,530 by default.
MOST_MAPPED_SLABS = 8192
_IDLE_BATCHES_BEFORE_DROP = 64
# Slabs wait for reuse up to this size, or up to the size of the look-ahead if that is more.
_SPARE_BYTES = 64 << 20
_NUMBER = struct.Struct("Q")
_DESCRIPTOR = struct.Struct("i")

# The number of a slab, and how many of its bytes an array takes.
Claim = tuple[int, int]


def _size_class(size: int) -> int:
    """Sizes come in four steps for each doubling, so that batches of varying size share slabs."""
    step = 1 << max(size.bit_length() - 3, 12)
    return -(-size // step) * step


class SlabPool:
    def __init__(
        self, descriptor_socket: socket.socket, inherited: Iterable["Slab"], next_number: int
    ) -> None:
        descriptor_socket.setblocking(False)
        self._descriptor_socket = descriptor_socket
        self._lock = threading.Lock()
        self.next_number = next_number
        self._batches = 0
        self._slabs = {slab.number: slab for slab in inherited}
        # How many bytes of each slab have pages in this process.
        self._populated: dict[int, int] = {}
        # By size, the last to be used last, with the count of batches at that time.
        self._free: dict[int, list[tuple[Slab, int]]] = {}
        # Those that this process may have views of, by address.
        self._lent: dict[int, Slab] = {}
        self.take_back(list(self._slabs), ())

    def close(self) -> None:
        self._descriptor_socket.close()

    def lend(self, size: int) -> NDArray[np.uint8]:
        """Shared memory if there is any to be had."""
        if size < MIN_SHARED_BYTES:
            return on_heap(size)
        with self._lock:
            slab = self._find_free(size) or self._make(size)
            if slab is None:
                return on_heap(size)
            if self._populated.get(slab.number, 0) < size:
                self._populated[slab.number] = size
                slab.populate(size)
            self._lent[slab.address] = slab
            return slab.lend(size)

    def claim(self, data: NDArray[np.uint8]) -> "Slab | None":
        """A slab that holds `data` and no other claim: the one that it lies in, or a copy."""
        with self._lock:
            slab = self._lent.get(address := _core.address_of(data))
            # A small part of a slab would hold on to all of it.
            if slab is not None and len(data) * 3 >= slab.size:
                return self._lent.pop(address)
        copy = self.lend(len(data))
        with self._lock:
            slab = self._lent.pop(_core.address_of(copy), None)
        if slab is not None:
            copy[:] = data
        return slab

    def unclaim(self, slab: "Slab") -> None:
        with self._lock:
            self._lent[slab.address] = slab

    def take_back(self, reusable: Iterable[int], retired: Iterable[int]) -> None:
        with self._lock:
            for number in reusable:
                self._release(self._slabs[number])
            for number in retired:
                self._forget(number)

    def end_batch(self) -> list[int]:
        """Drops the slabs that have long been idle, and returns their numbers."""
        self._batches += 1
        dropped: list[int] = []
        if not self._slabs:
            return dropped
        with self._lock:
            self._sweep()
            for slabs in self._free.values():
                while slabs and self._batches - slabs[0][1] > _IDLE_BATCHES_BEFORE_DROP:
                    dropped.append(slabs.pop(0)[0].number)
                    self._forget(dropped[-1])
        return dropped

    def _release(self, slab: "Slab") -> None:
        self._free.setdefault(slab.size, []).append((slab, self._batches))

    def _forget(self, number: int) -> None:
        del self._slabs[number]
        self._populated.pop(number, None)

    def _sweep(self) -> None:
        for address in [address for address, slab in self._lent.items() if not slab.is_lent]:
            self._release(self._lent.pop(address))

    def _find_free(self, size: int) -> "Slab | None":
        fitting = _size_class(size)
        if not self._free.get(fitting):
            self._sweep()
        while fitting <= 2 * size:
            if slabs := self._free.get(fitting):
                return slabs.pop()[0]
            fitting = _size_class(fitting + 1)
        return None

    def _make(self, size: int) -> "Slab | None":
        """None if the system is out of descriptors or mappings, or forbids the call."""
        if _core.Slab.count() >= 2 * MOST_MAPPED_SLABS:
            return None
        try:
            with open(_core.nameless_file(), "rb", buffering=0) as file:
                os.ftruncate(file.fileno(), _size_class(size))
                slab = _core.Slab(file.fileno(), self.next_number)
                rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, _DESCRIPTOR.pack(file.fileno()))
                self._descriptor_socket.sendmsg(
                    [_NUMBER.pack(slab.number)], [rights], socket.MSG_NOSIGNAL
                )
        except OSError:
            return None
        self.next_number += 1
        self._slabs[slab.number] = slab
        return slab


class MappedSlabs:
    """The loader's side of one worker's slabs."""

    def __init__(self, batches_ahead: int, predecessor: "MappedSlabs | None") -> None:
        """A forked worker takes over the idle slabs of its `predecessor`, whose pages exist."""
        self._descriptor_socket, self._worker_socket = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._descriptor_socket.setblocking(False)
        self._batches_held = batches_ahead + 2
        self._returns = _core.Returns()
        self._returns.allow(_SPARE_BYTES)
        # Those that the loop has no view of.
        self._slabs: dict[int, Slab] = {}
        self._next_number = 0
        if predecessor is not None:
            predecessor.take_returns()
            self._slabs, self._next_number = predecessor._slabs, predecessor._next_number

    def pool_arguments(self) -> tuple[Any, ...]:
        return self._worker_socket, list(self._slabs.values()), self._next_number

    def update(self, next_number: int, dropped: Iterable[int]) -> None:
        """Catches up with the slabs that the worker has made and dropped."""
        while self._next_number < next_number:
            self._next_number += 1
            try:
                message, descriptors, *_ = socket.recv_fds(self._descriptor_socket, _NUMBER.size, 1)
                for descriptor in descriptors:
                    with open(descriptor, "rb", buffering=0):
                        slab = _core.Slab(descriptor, *_NUMBER.unpack(message))
                    self._slabs[slab.number] = slab
            except OSError:
                # `borrow` reports it, to the batch that needs the slab.
                continue
        for number in dropped:
            self._slabs.pop(number, None)

    def borrow(self, claims: Sequence[Claim]) -> list[NDArray[np.uint8]] | None:
        """None if a slab could not be mapped."""
        slabs = [(self._slabs.pop(number, None), size) for number, size in claims]
        self._returns.allow(self._batches_held * sum(slab.size for slab, _ in slabs if slab))
        arrays = [slab.lend(size, self._returns) for slab, size in slabs if slab]
        if len(arrays) < len(claims):
            return None
        if _core.Slab.count() > MOST_MAPPED_SLABS:
            return [array.copy() for array in arrays]
        return arrays

    def take_returns(self) -> tuple[list[int], list[int]]:
        """The arguments of the pool's `take_back`."""
        reusable, retired = self._returns.take()
        if not reusable:
            return [], retired
        for slab in reusable:
            self._slabs[slab.number] = slab
        return [slab.number for slab in reusable], retired

    def close_worker_end(self) -> None:
        self._worker_socket.close()

    def close(self) -> None:
        self._descriptor_socket.close()

    def disown(self) -> None:
        """In a forked child, whose mappings would keep the memory from being freed."""
        self.close()
        self._slabs = {}
        self._returns = _core.Returns()
