"""One worker process, seen from the loader."""

import contextlib
import multiprocessing.process
import os
import signal
import threading
import weakref
from collections.abc import Iterator, Sequence
from multiprocessing import connection
from multiprocessing.context import BaseContext
from time import monotonic, sleep
from typing import Any

from stoker.execution.processes import channels
from stoker.execution.processes.slabs import MappedSlabs
from stoker.execution.processes.worker import LateSpec, WorkerArguments, run_worker

_UNWIND_SECONDS = 0.2
# A killed process has to give its memory back, or may be stuck in a device's driver.
_KILL_SECONDS = 5.0
_REPORT_SECONDS = 0.5
_EXIT_POLL_SECONDS = 0.01
# A process closes its descriptors just before it can be reaped.
_REAP_POLL_SECONDS = 0.0002

_children: "weakref.WeakSet[ProcessHandle]" = weakref.WeakSet()
_mapped_slabs: "weakref.WeakSet[MappedSlabs]" = weakref.WeakSet()


class ProcessHandle:
    def __init__(self, batches_ahead: int, inherited: MappedSlabs | None) -> None:
        self.channel: channels.Channel = (
            channels.PipeChannel() if channels.PORTABLE else channels.SocketChannel()
        )
        self.mapped = None if channels.PORTABLE else MappedSlabs(batches_ahead, inherited)
        self.process: Any = None
        _children.add(self)
        if self.mapped is not None:
            _mapped_slabs.add(self.mapped)

    def start(self, context: BaseContext, arguments: WorkerArguments, late_spec: LateSpec) -> None:
        pool_arguments = list(self.mapped.pool_arguments()) if self.mapped else []
        process = context.Process(  # type: ignore[attr-defined]
            target=run_worker,
            args=(arguments, late_spec, self.channel.worker_end, pool_arguments),
            name=f"stoker-worker-{arguments.id}",
            daemon=True,
        )
        try:
            with _interrupts_held(context.get_start_method()):
                process.start()
                self.process = process
        finally:
            self.channel.worker_end.close()
            if self.mapped is not None:
                self.mapped.close_worker_end()
        if late_spec.pickled is not None:
            self.channel.send(late_spec.pickled)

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
        return f"is killed by signal: {signal.strsignal(-code)} ({name}){hint}"

    def shut_down(self) -> None:
        self.channel.shut_down()
        if self.mapped is not None:
            self.mapped.close()

    def forget(self) -> None:
        """Let go of the process object, whose descriptors close when the user lets go too."""
        # At exit multiprocessing terminates all that it lists, even in a child of a plain fork.
        multiprocessing.process._children.discard(self.process)  # type: ignore[attr-defined]
        self.process = None


def end_all(children: Sequence[ProcessHandle], grace: float) -> bool:
    """Ask the workers to end, interrupt them after `grace`, then kill. True if all have ended."""
    for child in children:
        child.shut_down()
    try:
        if running := await_exit(children, grace):
            for child in running if os.name == "posix" else ():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(child.process.pid, signal.SIGINT)
            await_exit(running, _UNWIND_SECONDS)
    finally:
        for child in filter(ProcessHandle.is_running, children):
            child.process.kill()
        running = await_exit(children, _KILL_SECONDS)
        for child in children:
            child.forget()
    return not running


def await_exit(children: Sequence[ProcessHandle], seconds: float) -> list[ProcessHandle]:
    """Returns those that still run."""
    deadline = monotonic() + seconds
    while (running := list(filter(ProcessHandle.is_running, children))) and monotonic() < deadline:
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
    """In a forked child, drop the descriptors and mappings that serve the parent's workers."""
    for child in list(_children):
        child.channel.disown()
        child.forget()
    for mapped in list(_mapped_slabs):
        mapped.disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_to_parent)
