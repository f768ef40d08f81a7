"""The life of a worker process."""

import gc
import multiprocessing
import os
import pickle
import random
import signal
import threading
from dataclasses import dataclass
from multiprocessing.reduction import ForkingPickler
from typing import Any

import numpy as np

from stoker import _core
from stoker._util.tensors import torch_is_loaded
from stoker._util.worker_info import WorkerInfo, enter_worker_process
from stoker.execution.processes.channels import Message, WorkerEnd, has_hung_up
from stoker.execution.processes.messages import Parcel, unpack_order
from stoker.execution.processes.slabs import MIN_SHARED_BYTES, Pool
from stoker.execution.workers.errors import Failure
from stoker.execution.workers.pool import Begin
from stoker.execution.workers.worker import Worker
from stoker.plan.planner import Plan
from stoker.plan.settings import FetchSpec
from stoker.plan.tasks import Task
from stoker.samplers import generator


class Cargo:
    """The work, which a forked worker inherits and any other receives as its first message.

    As an argument of the process it would hang the loader if the worker died before reading it.
    It is still pickled along with the arguments, the only time that locks and queues allow it.
    """

    def __init__(self, spec: FetchSpec | None = None, plan: Plan | None = None) -> None:
        self.spec = spec
        self.plan = plan
        self.pickled: bytes | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        try:
            self.pickled = bytes(ForkingPickler.dumps(self.spec))
        except Exception as error:
            error.add_note(
                "Workers that are not forked need a dataset, collate_fn and worker_init_fn that "
                "can be pickled."
            )
            raise
        return Cargo, ()


@dataclass(frozen=True)
class Role:
    id: int
    num_workers: int
    base_seed: int
    loader_process: int
    # What a worker that is not forked cannot see for itself.
    is_stream: bool
    uses_torch: bool
    uses_own_generator: bool


def run_worker(role: Role, cargo: Cargo, end: WorkerEnd, pool_arguments: list[Any]) -> None:
    # Collecting the loader's objects would copy their pages and run their finalisers again.
    gc.freeze()
    if not any(name.startswith(("MALLOC_", "GLIBC_TUNABLES")) for name in os.environ):
        _core.keep_freed_memory()
    _handle_signals(end)
    _watch_loader(role.loader_process)
    # A dataset may start processes of its own.
    multiprocessing.current_process().daemon = False
    pool = Pool(*pool_arguments) if pool_arguments else None
    pool_arguments.clear()
    try:
        _serve(role, cargo, end, pool)
    finally:
        # With SIG_IGN, Python prints an error about a signal that was just on its way.
        signal.signal(signal.SIGINT, lambda *_: None)
        if pool is not None:
            pool.close()


class _Dismissed(SystemExit):
    """Unwinds the dataset's code, so that it releases the locks it shares with other processes."""


def _handle_signals(end: WorkerEnd) -> None:
    def on_interrupt(*_: object) -> None:
        # Ctrl-C reaches the whole process group, and is the loader's to act on.
        if has_hung_up(end):
            raise _Dismissed

    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGINT, on_interrupt)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])


def _watch_loader(loader_process: int) -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    if hasattr(_core, "exit_with"):
        _core.exit_with(loader_process, parent.sentinel)
        return

    def watch() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _serve(role: Role, cargo: Cargo, end: WorkerEnd, pool: Pool | None) -> None:
    shift = Worker(role.is_stream)
    with shift.setting_up():
        spec = cargo.spec or _unpickle_work(_receive(end))
        _enter(role, spec.dataset)
        lend = pool.lend if pool else None
        engine = _core.Engine(1, lend, MIN_SHARED_BYTES, cache_bytes=spec.cache_bytes)
        shift.set_up(spec, role.id, engine, cargo.plan, owns_dataset=True)
    while True:
        order = unpack_order(_receive(end), pool)
        if isinstance(order, Begin):
            shift.begin(order)
            continue
        parcel = Parcel(pool)
        reply = parcel.seal(*_fill(parcel, shift, role.id, order))
        try:
            end.send_bytes(reply)
        except OSError:
            raise _Dismissed from None


def _unpickle_work(pickled: Message) -> FetchSpec:
    try:
        spec: FetchSpec = pickle.loads(pickled)
    except Exception as error:
        error.add_note("Raised while a worker unpickled the dataset, collate_fn or worker_init_fn.")
        raise
    return spec


def _receive(end: WorkerEnd) -> Message:
    try:
        return end.recv_bytes()
    except (EOFError, OSError):
        raise _Dismissed from None


def _fill(parcel: Parcel, shift: Worker, worker: int, task: Task | None) -> Any:
    """Answers a task, and returns the times and signs. The batch dies with this frame."""
    result, times, signs = shift.answer(task)
    if isinstance(result, Exception):
        parcel.fill(Failure.of(result, worker, task))
    elif result is not None:
        try:
            parcel.fill(result)
        except Exception as error:
            refusal = TypeError(
                f"a batch must be pickled to leave its worker, and this one cannot: {error}"
            )
            refusal.__cause__ = error
            parcel.fill(Failure.of(refusal, worker, task))
    return times, signs


def _enter(role: Role, dataset: Any) -> None:
    """Seeds every global generator as torch's workers do."""
    info = WorkerInfo(role.id, role.num_workers, role.base_seed + role.id, dataset)
    enter_worker_process(info)
    random.seed(info.seed)
    high, low = divmod(role.base_seed, 1 << 32)
    np.random.seed(np.random.SeedSequence([role.id, low, high, 0]).generate_state(4))
    if role.uses_torch or torch_is_loaded():
        from stoker.adapters.torch.workers import enter_worker

        enter_worker(info)
    (generator.manual_seed if role.uses_own_generator else generator.seed_worker)(info.seed)
