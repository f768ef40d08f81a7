"""The messages between a loader and a worker process."""

import functools
import pickle
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stoker import _core
from stoker._util.tensors import to_tensor
from stoker.execution.fetch.draws import Draws
from stoker.execution.fetch.result import FetchResult, Timings
from stoker.execution.processes.channels import Message
from stoker.execution.processes.slabs import MIN_SHARED_BYTES, Claim, MappedSlabs, SlabPool
from stoker.execution.workers.duplicates import Findings
from stoker.execution.workers.errors import PickledError
from stoker.execution.workers.pickling import dumps
from stoker.execution.workers.pool import BeginEpoch, Reply, Request
from stoker.plan.tasks import Task

if TYPE_CHECKING:
    from stoker._core import Slab

# Plain tuples and numbers, since pickling a class by name takes longer than all the rest.
_BEGIN, _END, _PLAIN_TASK, _TASK = range(4)
_PLAIN_OUTCOME, _OUTCOME, _FAILURE = range(3)
# Where some bytes of a reply are: in a slab, or in the message itself.
Place: TypeAlias = Claim | bytes | bytearray


def _pack_plain(value: object) -> bytes | None:
    tensor_type = getattr(sys.modules.get("torch"), "Tensor", None)
    return _core.pack_plain(value, MIN_SHARED_BYTES, tensor_type)


def pack_request(request: Request, mapped: MappedSlabs | None) -> bytes:
    body: tuple[int, object, bytes | None]
    if request is None:
        body = _END, None, None
    elif isinstance(request, BeginEpoch):
        body = _BEGIN, request.key, dumps((request.start, request.draws))
    elif (plain := _pack_plain(request.indices)) is not None:
        body = _PLAIN_TASK, request.position, plain
    else:
        body = _TASK, request.position, dumps(request.indices)
    return pickle.dumps((*body, mapped and mapped.take_returns()), 5)


def unpack_request(message: Message, pool: SlabPool | None) -> Request:
    kind, head, body, returns = pickle.loads(message)
    if pool is not None and any(returns):
        pool.take_back(*returns)
    if kind == _PLAIN_TASK:
        return Task(head, _core.unpack_plain(body, to_tensor))
    if kind == _END:
        return None
    if kind == _BEGIN:
        start, draws = pickle.loads(body)
        return BeginEpoch(head, start, draws=draws)
    return Task(head, pickle.loads(body))


class ReplyWriter:
    """Serialises one reply in a worker, with its large arrays in slabs."""

    def __init__(self, pool: SlabPool | None) -> None:
        self._pool = pool
        self._payload: bytes | None = None
        self._kind = _OUTCOME
        self._claims: list[tuple[Slab, int]] = []

    def fill(self, result: FetchResult | PickledError) -> None:
        """Raises if the result cannot be pickled, and can then be called again."""
        self._kind = _FAILURE if isinstance(result, PickledError) else _OUTCOME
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

    def seal(self, times: Timings | None, findings: Findings | None, draws: Draws | None) -> bytes:
        """The message. Drop the batch first: a slab that is still in use then has to be copied."""
        pool, payload = self._pool, self._payload
        if pool is None:
            return _dump_reply((payload, self._kind, (), None, draws), times, findings)
        buffers = [self._hand_over(pool, slab, size) for slab, size in self._claims]
        # A long message would fill the socket, and the worker could not go on to its next task.
        place: Place | None = payload
        if payload is not None and len(payload) >= MIN_SHARED_BYTES:
            place = self._copy(pool, np.frombuffer(payload, np.uint8))
        slab_changes = pool.next_number, pool.end_batch()
        return _dump_reply((place, self._kind, buffers, slab_changes, draws), times, findings)

    def _place(self, buffer: pickle.PickleBuffer) -> bool:
        assert self._pool is not None
        raw = buffer.raw()
        if len(raw) < MIN_SHARED_BYTES:
            return True
        slab = self._pool.claim(np.frombuffer(raw, np.uint8))
        if slab is not None:
            self._claims.append((slab, len(raw)))
        return slab is None

    def _hand_over(self, pool: SlabPool, slab: "Slab", size: int) -> Place:
        if not slab.is_lent:
            return slab.number, size
        place = self._copy(pool, slab.peek(size))
        pool.unclaim(slab)
        return place

    @staticmethod
    def _copy(pool: SlabPool, data: NDArray[np.uint8]) -> Place:
        slab = pool.claim(data)
        return bytearray(data.data) if slab is None else (slab.number, len(data))


def _dump_reply(
    fields: tuple[object, ...], times: Timings | None, findings: Findings | None
) -> bytes:
    reply = *fields, times, findings
    # The times name the slowest indices, which may need the reducers that the request needed.
    return pickle.dumps(reply, 5) if times is None else dumps(reply)


def unpack_reply(message: Message, mapped: MappedSlabs | None) -> Reply:
    """The batch itself is unpickled only if somebody wants it."""
    payload, kind, buffers, slab_changes, draws, times, findings = pickle.loads(message)
    if mapped is not None:
        mapped.update(*slab_changes)
        if buffers or type(payload) is tuple:
            places = [payload, *buffers]
            arrays = mapped.borrow([place for place in places if type(place) is tuple])
            if arrays is None:
                return Reply(_report_unmapped, times, findings, draws)
            borrowed = iter(arrays)
            payload, *buffers = [next(borrowed) if type(it) is tuple else it for it in places]
    if payload is None:
        return Reply(None, times, findings, draws)
    return Reply(functools.partial(_open, kind, payload, buffers), times, findings, draws)


def _open(
    kind: int, payload: bytes, buffers: Sequence[NDArray[np.uint8] | bytearray]
) -> FetchResult:
    if kind == _PLAIN_OUTCOME:
        return FetchResult(*_core.unpack_plain(payload, to_tensor))
    if kind == _FAILURE:
        PickledError(*pickle.loads(payload, buffers=buffers)).throw()
    try:
        return FetchResult(*pickle.loads(payload, buffers=buffers))
    except Exception as error:
        raise RuntimeError(f"a worker's batch could not be unpickled: {error!r}") from error


def _report_unmapped() -> FetchResult:
    raise OSError(
        "cannot map a batch's shared memory: this process is out of file descriptors or of "
        "address space"
    )
