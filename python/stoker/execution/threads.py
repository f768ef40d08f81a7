"""Python workers on threads."""

import _thread
import contextlib
import contextvars
import copy
import dataclasses
import functools
import threading
from collections import deque
from queue import Empty, SimpleQueue
from time import monotonic

from stoker import _core
from stoker._util.worker_info import WorkerInfo, enter_worker_thread
from stoker.datasets.base import is_iterable
from stoker.execution.executor import EpochRun
from stoker.execution.fetch.result import FetchResult
from stoker.execution.workers.errors import describe_origin, raise_with_details
from stoker.execution.workers.pool import BeginEpoch, Reply, Request, WorkerPool
from stoker.execution.workers.worker import Worker
from stoker.plan.settings import FetchSpec
from stoker.plan.tasks import Task


class ThreadPool(WorkerPool):
    def __init__(self, run: EpochRun, engine: _core.Engine) -> None:
        super().__init__(run.settings.num_workers)
        spec = run.settings.spec
        self._plan = run.plan
        self._engine = engine
        self._inboxes: list[SimpleQueue[Request]] = []
        # Replies do not go through the queue: a Ctrl-C just after `get` would lose one.
        self._arrivals: deque[tuple[int, Reply]] = deque()
        # Gets an item whenever there is a new arrival or a death.
        self._wakeups: SimpleQueue[None] = SimpleQueue()
        self._death: tuple[int, str] | None = None
        self._threads: list[threading.Thread] = []
        try:
            for worker in range(self.size):
                self._add(worker, _own_spec(spec), run.key[0] + worker)
            _start_from_bare_thread(self._threads)
        except BaseException:
            self.stop()
            raise

    def wait(self, worker: int | None, seconds: float) -> bool:
        if not self._arrivals:
            with contextlib.suppress(Empty):
                self._wakeups.get(timeout=seconds)
        while not self._wakeups.empty():
            self._wakeups.get()
        self.is_updating = True
        while self._arrivals:
            self._store_reply(*self._arrivals.popleft())
        self.is_updating = False
        return self._death is None

    def find_dead(self) -> tuple[int, str] | None:
        if self._death is not None:
            self.wait(None, 0)
        return self._death

    def pack(self, worker: int, request: Request) -> Request:
        return request

    def send(self, worker: int, packed: Request) -> None:
        self._inboxes[worker].put(packed)

    def _stop(self, grace: float) -> None:
        """A thread cannot be killed: one that is stuck ends when its sample returns."""
        deadline = monotonic() + grace
        for inbox in self._inboxes:
            inbox.put(None)
        for thread in self._threads:
            if thread.is_alive() and thread is not threading.current_thread():
                thread.join(max(0, deadline - monotonic()))
        self._arrivals.clear()

    def _add(self, worker: int, spec: FetchSpec, seed: int) -> None:
        self._inboxes.append(SimpleQueue())
        info = WorkerInfo(worker, self.size, seed, spec.dataset)
        thread = threading.Thread(
            target=self._run, args=(spec, info), name=f"stoker-worker-{worker}", daemon=True
        )
        self._threads.append(thread)

    def _run(self, spec: FetchSpec, info: WorkerInfo) -> None:
        enter_worker_thread(info)
        inbox = self._inboxes[info.id]
        try:
            worker_state = Worker(info.id, is_stream=is_iterable(spec.dataset), is_process=False)
            with worker_state.setting_up():
                worker_state.set_up(spec, self._plan, self._engine)
            while True:
                message = inbox.get()
                if self.stopped:
                    return
                if isinstance(message, BeginEpoch):
                    worker_state.begin(message)
                else:
                    self._arrivals.append((info.id, _reply(worker_state, info.id, message)))
                    self._wakeups.put(None)
        except BaseException as error:
            self._death = (
                info.id,
                f"DataLoader worker thread {info.id} exited unexpectedly with {error!r}",
            )
            self._wakeups.put(None)


def _start_from_bare_thread(threads: list[threading.Thread]) -> None:
    """Ctrl-C inside `Thread.start` can leave a lock held that every later thread needs.

    Only the main thread gets signals, so a bare thread of its own calls that.
    """
    errors: SimpleQueue[Exception | None] = SimpleQueue()

    def start() -> None:
        try:
            for thread in threads:
                thread.start()
        except Exception as error:
            errors.put(error)
        else:
            errors.put(None)

    _thread.start_new_thread(contextvars.copy_context().run, (start,))
    if (error := errors.get()) is not None:
        raise error


def _reply(worker_state: Worker, worker: int, task: Task | None) -> Reply:
    result, times, findings = worker_state.answer(task)
    if isinstance(result, Exception):
        throw = functools.partial(_throw, [result], describe_origin(result, worker, task))
        try:
            return Reply(throw, times, findings)
        finally:
            # The error's traceback leads to this frame, and the cycle would keep the workers alive.
            del result, throw
    batch = result
    return Reply(None if batch is None else lambda: batch, times, findings)


def _throw(errors: list[Exception], details: str) -> FetchResult:
    """Takes the error out of the list, so that the frames of its traceback do not hold it."""
    raise_with_details(errors.pop(), details)


def _own_spec(spec: FetchSpec) -> FetchSpec:
    """A stream gets a shallow copy if a hook may give it its share, or it is its own iterator."""
    dataset = spec.dataset
    if is_iterable(dataset) and (spec.worker_init_fn or hasattr(type(dataset), "__next__")):
        return dataclasses.replace(spec, dataset=copy.copy(dataset))
    return spec
