"""One worker process, seen from the loader."""

import contextlib
import multiprocessing.process
import os
import signal
import threading
import weakref
from collections.abc import Iterator, Sequence
from multiprocessing import connection
from time import monotonic, sleep
from typing import Any

from stoker.execution.processes import channels as links
from stoker.execution.processes.slabs import Shelf
from stoker.execution.processes.worker import Cargo, Role, run_worker

_UNWIND_SECONDS = 0.2
# A killed process has to give its memory back, or may be stuck in a device's driver.
_KILL_SECONDS = 5.0
_REPORT_SECONDS = 0.5
_EXIT_POLL_SECONDS = 0.01
# A process closes its descriptors just before it can be reaped.
_REAP_POLL_SECONDS = 0.0002

_children: "weakref.WeakSet[Child]" = weakref.WeakSet()
_shelves: "weakref.WeakSet[Shelf]" = weakref.WeakSet()


class Child:
    def __init__(self, batches_ahead: int, inherited: Shelf | None) -> None:
        self.link: links.Link = links.PipeLink() if links.PORTABLE else links.SocketLink()
        self.shelf = None if links.PORTABLE else Shelf(batches_ahead, inherited)
        self.process: Any = None
        _children.add(self)
        if self.shelf is not None:
            _shelves.add(self.shelf)

    def start(self, context: Any, role: Role, cargo: Cargo) -> None:
        pool_arguments = list(self.shelf.pool_arguments()) if self.shelf else []
        process = context.Process(
            target=run_worker,
            args=(role, cargo, self.link.worker_end, pool_arguments),
            name=f"stoker-worker-{role.id}",
            daemon=True,
        )
        try:
            with _interrupts_held(context.get_start_method()):
                process.start()
                self.process = process
        finally:
            self.link.worker_end.close()
            if self.shelf is not None:
                self.shelf.close_worker_end()
        if cargo.pickled is not None:
            self.link.send(cargo.pickled)

    def is_running(self) -> bool:
        if self.process is None or not self.process.is_alive():
            return False
        try:
            # Where SIGCHLD is ignored, or somebody else reaps, multiprocessing never sees the end.
            return os.name != "posix" or os.getpgid(self.process.pid) >= 0
        except ProcessLookupError:
            return False

    def describe_end(self) -> str:
        # A fork server reaps a worker first, and reports how it ended afterwards.
        self.process.join(_REPORT_SECONDS)
        code = self.process.exitcode
        if code is None:
            return "has ended"
        if code >= 0:
            return f"exited with code {code}"
        try:
            name = signal.Signals(-code).name
        except ValueError:
            name = str(-code)
        hint = ", perhaps for lack of memory" if name == "SIGKILL" else ""
        return f"was killed by signal {name} ({signal.strsignal(-code)}){hint}"

    def hang_up(self) -> None:
        self.link.hang_up()
        if self.shelf is not None:
            self.shelf.close()

    def release(self) -> None:
        """Closes the descriptors of a process that has ended."""
        if self.process is not None and self.process.exitcode is not None:
            self.process.close()
        self.forget()

    def forget(self) -> None:
        # At exit multiprocessing terminates all that it lists, even in a child of a plain fork.
        multiprocessing.process._children.discard(self.process)  # type: ignore[attr-defined]
        self.process = None


def end_all(children: Sequence[Child], grace: float) -> bool:
    """Asks, then interrupts, then kills. Returns whether all have ended."""
    for child in children:
        child.hang_up()
    try:
        if running := await_exit(children, grace):
            for child in running if os.name == "posix" else ():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(child.process.pid, signal.SIGINT)
            await_exit(running, _UNWIND_SECONDS)
    finally:
        for child in filter(Child.is_running, children):
            child.process.kill()
        running = await_exit(children, _KILL_SECONDS)
        for child in children:
            child.release()
    return not running


def await_exit(children: Sequence[Child], seconds: float) -> list[Child]:
    """Returns those that still run."""
    deadline = monotonic() + seconds
    while (running := list(filter(Child.is_running, children))) and monotonic() < deadline:
        # The sentinel alone would not do: a worker's own children may hold it open.
        process = running[0].process
        if connection.wait([process.sentinel], _EXIT_POLL_SECONDS):
            sleep(_REAP_POLL_SECONDS)
    return running


@contextlib.contextmanager
def _interrupts_held(start_method: str) -> Iterator[None]:
    """A new worker inherits the mask, so Ctrl-C cannot reach it before it has its handler."""
    if start_method == "forkserver" or not hasattr(signal, "pthread_sigmask"):
        yield
        return
    if start_method == "fork" and threading.current_thread() is threading.main_thread():
        with _interrupts_deferred():
            yield
        return
    if start_method == "spawn":
        from multiprocessing import resource_tracker

        # Starting it would lift the mask.
        resource_tracker.ensure_running()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [])
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


@contextlib.contextmanager
def _interrupts_deferred() -> Iterator[None]:
    """A mask lets other threads take the signal, and an exception in mid-fork loses the child."""
    caught = []
    if (handler := signal.getsignal(signal.SIGINT)) is not None:
        signal.signal(signal.SIGINT, lambda number, _: caught.append(number))
    try:
        yield
    finally:
        if handler is not None:
            signal.signal(signal.SIGINT, handler)
        if caught:
            signal.raise_signal(signal.SIGINT)


def _leave_to_parent() -> None:
    for child in list(_children):
        child.link.disown()
        child.forget()
    for shelf in list(_shelves):
        shelf.disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_to_parent)
