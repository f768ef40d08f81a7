"""The messages between a loader and a worker process."""

import functools
import importlib
import pickle
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from stoker import _core
from stoker.execution.fetch.result import FetchResult
from stoker.execution.processes.channels import Message
from stoker.execution.processes.slabs import MIN_SHARED_BYTES, Pool, Shelf
from stoker.execution.workers.errors import Failure
from stoker.execution.workers.pickling import dumps
from stoker.execution.workers.pool import Begin, Reply
from stoker.plan.tasks import Task

if TYPE_CHECKING:
    from stoker._core import Slab

# Plain tuples and numbers, since pickling a class by name takes longer than all the rest.
_BEGIN, _END, _PLAIN_TASK, _TASK = range(4)
_PLAIN_OUTCOME, _OUTCOME, _FAILURE = range(3)


def _pack_plain(value: Any) -> bytes | None:
    tensor_type = getattr(sys.modules.get("torch"), "Tensor", None)
    return _core.pack_plain(value, MIN_SHARED_BYTES, tensor_type)


@functools.cache
def _tensor_maker() -> Any:
    return importlib.import_module("stoker.adapters.torch.workers").from_numpy


def _to_tensor(array: NDArray[Any]) -> Any:
    return _tensor_maker()(array)


def pack_order(order: Begin | Task | None, shelf: Shelf | None) -> bytes:
    body: tuple[Any, ...]
    if order is None:
        body = _END, None, None
    elif isinstance(order, Begin):
        body = _BEGIN, order.key, dumps(order.start)
    elif (plain := _pack_plain(order.indices)) is not None:
        body = _PLAIN_TASK, order.position, plain
    else:
        body = _TASK, order.position, dumps(order.indices)
    return pickle.dumps((*body, shelf and shelf.take_returns()), 5)


def unpack_order(message: Message, pool: Pool | None) -> Begin | Task | None:
    kind, head, body, returns = pickle.loads(message)
    if pool is not None and any(returns):
        pool.take_back(*returns)
    if kind == _PLAIN_TASK:
        return Task(head, _core.unpack_plain(body, _to_tensor))
    if kind == _END:
        return None
    return (Begin if kind == _BEGIN else Task)(head, pickle.loads(body))


class Parcel:
    """A reply on its way out of a worker."""

    def __init__(self, pool: Pool | None) -> None:
        self._pool = pool
        self._payload: bytes | None = None
        self._kind = _OUTCOME
        self._claims: list[tuple[Slab, int]] = []

    def fill(self, result: FetchResult | Failure) -> None:
        """Raises if the result cannot be pickled, and can then be called again."""
        self._kind = _FAILURE if isinstance(result, Failure) else _OUTCOME
        if self._kind == _OUTCOME and (plain := _pack_plain(tuple(result))) is not None:
            self._kind, self._payload = _PLAIN_OUTCOME, plain
            return
        if self._pool is None:
            self._payload = dumps(tuple(result))
            return
        try:
            self._payload = dumps(tuple(result), self._place, self._pool.lend)
        except Exception:
            while self._claims:
                self._pool.unclaim(self._claims.pop()[0])
            raise

    def seal(self, times: Any, signs: Any) -> bytes:
        """Called once the worker has let go of the batch: what is still in use, the user keeps."""
        pool, payload = self._pool, self._payload
        if pool is None:
            return pickle.dumps((payload, self._kind, (), None, times, signs), 5)
        buffers = [self._hand_over(pool, slab, size) for slab, size in self._claims]
        # A long message would fill the socket, and the worker could not go on to its next task.
        place: Any = payload
        if payload is not None and len(payload) >= MIN_SHARED_BYTES:
            place = self._copy(pool, np.frombuffer(payload, np.uint8))
        news = pool.next_number, pool.end_batch()
        return pickle.dumps((place, self._kind, buffers, news, times, signs), 5)

    def _place(self, buffer: pickle.PickleBuffer) -> bool:
        assert self._pool is not None
        raw = buffer.raw()
        if len(raw) < MIN_SHARED_BYTES:
            return True
        slab = self._pool.claim(np.frombuffer(raw, np.uint8))
        if slab is not None:
            self._claims.append((slab, len(raw)))
        return slab is None

    def _hand_over(self, pool: Pool, slab: "Slab", size: int) -> Any:
        if not slab.is_lent:
            return slab.number, size
        place = self._copy(pool, slab.peek(size))
        pool.unclaim(slab)
        return place

    @staticmethod
    def _copy(pool: Pool, data: NDArray[np.uint8]) -> Any:
        slab = pool.claim(data)
        return bytearray(data.data) if slab is None else (slab.number, len(data))


def unpack_reply(message: Message, shelf: Shelf | None) -> Reply:
    """The batch itself is unpickled only if somebody wants it."""
    payload, kind, buffers, news, times, signs = pickle.loads(message)
    if shelf is not None:
        shelf.update(*news)
        if buffers or type(payload) is tuple:
            places = [payload, *buffers]
            arrays = shelf.borrow([place for place in places if type(place) is tuple])
            if arrays is None:
                return Reply(_report_unmapped, times, signs)
            borrowed = iter(arrays)
            payload, *buffers = [next(borrowed) if type(it) is tuple else it for it in places]
    if payload is None:
        return Reply(None, times, signs)
    return Reply(functools.partial(_open, kind, payload, buffers), times, signs)


def _open(kind: int, payload: bytes, buffers: Sequence[Any]) -> FetchResult:
    if kind == _PLAIN_OUTCOME:
        return FetchResult(*_core.unpack_plain(payload, _to_tensor))
    if kind == _FAILURE:
        Failure(*pickle.loads(payload, buffers=buffers)).throw()
    try:
        return FetchResult(*pickle.loads(payload, buffers=buffers))
    except Exception as error:
        raise RuntimeError(f"a worker's batch could not be unpickled: {error!r}") from error


def _report_unmapped() -> FetchResult:
    raise OSError(
        "cannot map a batch's shared memory: this process is out of file descriptors or of "
        "address space"
    )
