"""Carries messages between a loader and one worker. The loader never blocks on a send."""

import contextlib
import multiprocessing
import select
import socket
import struct
import sys
import threading
from collections import deque
from collections.abc import Sequence
from multiprocessing import connection
from queue import SimpleQueue
from typing import Any, Protocol

# Linux has sockets that never block and nameless shared memory. Elsewhere everything is pickled.
PORTABLE = sys.platform != "linux"

_LENGTH = struct.Struct("Q")
_READ_BYTES = 1 << 16
_SOCKET_BUFFER_BYTES = 1 << 22

Message = bytes | bytearray


class WorkerEnd(Protocol):
    """The part of a multiprocessing connection that a worker uses."""

    def send_bytes(self, message: bytes, /) -> None: ...
    def recv_bytes(self) -> Message: ...
    def fileno(self) -> int: ...
    def close(self) -> None: ...


class _Frames:
    """Cuts a stream into messages, each of which follows its length."""

    def __init__(self, stream: socket.socket) -> None:
        self._stream = stream
        self._data = bytearray()
        self.messages: deque[Message] = deque()

    def read(self) -> None:
        chunk, data = self._stream.recv(_READ_BYTES), self._data
        if not chunk:
            raise EOFError
        # Nearly always a read is one whole message.
        if not data and chunk[: _LENGTH.size] == _LENGTH.pack(max(len(chunk) - _LENGTH.size, 0)):
            self.messages.append(chunk[_LENGTH.size :])
            return
        data += chunk
        while len(data) >= _LENGTH.size:
            end = _LENGTH.size + _LENGTH.unpack_from(data)[0]
            if len(data) < end:
                break
            self.messages.append(data[_LENGTH.size : end])
            del data[:end]


class _SocketEnd:
    def __init__(self, stream: socket.socket) -> None:
        stream.setblocking(True)
        self._stream = stream
        self._frames = _Frames(stream)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._stream,)

    def send_bytes(self, message: bytes) -> None:
        self._stream.sendall(_LENGTH.pack(len(message)) + message, socket.MSG_NOSIGNAL)

    def recv_bytes(self) -> Message:
        while not self._frames.messages:
            self._frames.read()
        return self._frames.messages.popleft()

    def fileno(self) -> int:
        return self._stream.fileno()

    def close(self) -> None:
        self._stream.close()


class SocketChannel:
    """What the socket cannot take at once is sent while the loader waits."""

    def __init__(self) -> None:
        self._stream, other = socket.socketpair()
        for end in (self._stream, other):
            end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BUFFER_BYTES)
        self._stream.setblocking(False)
        self._frames = _Frames(self._stream)
        self._poll = select.poll()
        self._poll.register(self._stream, select.POLLIN)
        self._unsent: deque[bytes | memoryview] = deque()
        self.worker_end: WorkerEnd = _SocketEnd(other)
        self.messages = self._frames.messages
        self.is_broken = False

    @property
    def backlog(self) -> int:
        return sum(map(len, self._unsent))

    def send(self, message: bytes) -> bool:
        """Returns whether all has gone out."""
        header = _LENGTH.pack(len(message))
        self._unsent += (header, message) if len(message) > _READ_BYTES else (header + message,)
        return self.flush()

    def receive(self) -> bool:
        """Adds what has come to `messages`, and says whether there may be more."""
        try:
            self._frames.read()
        except BlockingIOError:
            return False
        except (EOFError, ConnectionError):
            self.is_broken = True
        return not self.is_broken

    def wait(self, seconds: float) -> bool:
        """Whether there is something to receive."""
        return bool(self._poll.poll(seconds * 1000))

    @staticmethod
    def wait_for_any(channels: Sequence[Any], readers: Sequence[int], seconds: float) -> list[int]:
        """The `readers`, which are places in `channels`, that may have something to receive.

        It also ends when any link can send more.
        """
        events = {channels[reader]._stream.fileno(): select.POLLIN for reader in readers}
        for descriptor in (channel._stream.fileno() for channel in channels if channel._unsent):
            events[descriptor] = events.get(descriptor, 0) | select.POLLOUT
        poll = select.poll()
        for descriptor, mask in events.items():
            poll.register(descriptor, mask)
        ready = dict(poll.poll(seconds * 1000))
        return [reader for reader in readers if channels[reader]._stream.fileno() in ready]

    def shut_down(self) -> None:
        # Closing alone goes unnoticed while any other process has a copy of the descriptor.
        with contextlib.suppress(OSError):
            self._stream.shutdown(socket.SHUT_RDWR)
        self.disown()

    def disown(self) -> None:
        self._stream.close()

    def flush(self) -> bool:
        unsent = self._unsent
        try:
            while unsent:
                sent = self._stream.send(unsent[0], socket.MSG_NOSIGNAL)
                if sent == len(unsent[0]):
                    unsent.popleft()
                else:
                    unsent[0] = memoryview(unsent[0])[sent:]
        except BlockingIOError:
            pass
        except ConnectionError:
            unsent.clear()
        return not unsent


class PipeChannel:
    """A multiprocessing connection, which only blocks, so a thread does the sending."""

    backlog = 0

    def __init__(self) -> None:
        self._connection, other = multiprocessing.Pipe()
        self._unsent: SimpleQueue[bytes | None] = SimpleQueue()
        self._sender: threading.Thread | None = None
        self.worker_end: WorkerEnd = other
        self.messages: deque[Message] = deque()
        self.is_broken = False

    def send(self, message: bytes) -> bool:
        self._unsent.put(message)
        if self._sender is None:
            self._sender = threading.Thread(target=self._keep_sending, daemon=True)
            self._sender.start()
        return True

    def receive(self) -> bool:
        try:
            if not self._connection.poll():
                return False
            self.messages.append(self._connection.recv_bytes())
        except (EOFError, OSError):
            self.is_broken = True
        return not self.is_broken

    def wait(self, seconds: float) -> bool:
        return bool(connection.wait([self._connection], seconds))

    @staticmethod
    def wait_for_any(channels: Sequence[Any], readers: Sequence[int], seconds: float) -> list[int]:
        ready = connection.wait([channels[reader]._connection for reader in readers], seconds)
        return [reader for reader in readers if channels[reader]._connection in ready]

    def flush(self) -> bool:
        return True

    def shut_down(self) -> None:
        if self._sender is None:
            self.disown()
        self._unsent.put(None)

    def disown(self) -> None:
        self._connection.close()

    def _keep_sending(self) -> None:
        with contextlib.suppress(OSError):
            while (message := self._unsent.get()) is not None:
                self._connection.send_bytes(message)
        # Only once the loader has hung up, since it may be reading.
        while message is not None:
            message = self._unsent.get()
        self.disown()


Channel = SocketChannel | PipeChannel


def is_shut_down(end: WorkerEnd) -> bool:
    """Whether the loader has closed its end. False where the system cannot tell."""
    if not hasattr(select, "poll"):
        return False
    poll = select.poll()
    poll.register(end.fileno(), select.POLLHUP)
    return bool(poll.poll(0))
