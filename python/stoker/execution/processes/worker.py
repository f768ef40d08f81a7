"""The life of a worker process."""

import atexit
import gc
import multiprocessing
import os
import pickle
import random
import signal
import threading
from multiprocessing.reduction import ForkingPickler
from typing import Any, NamedTuple

import numpy as np

from stoker import _core
from stoker._util.tensors import torch_is_loaded
from stoker._util.worker_info import WorkerInfo, enter_worker_process
from stoker.execution.fetch.draws import Draws
from stoker.execution.fetch.result import Timings
from stoker.execution.processes.channels import Message, WorkerEnd, is_shut_down
from stoker.execution.processes.messages import ReplyWriter, unpack_request
from stoker.execution.processes.slabs import MIN_SHARED_BYTES, SlabPool
from stoker.execution.workers.duplicates import Findings
from stoker.execution.workers.errors import PickledError
from stoker.execution.workers.pool import BeginEpoch
from stoker.execution.workers.worker import Worker
from stoker.plan.plan import Plan
from stoker.plan.settings import FetchSpec
from stoker.plan.tasks import Task
from stoker.samplers import generator


class LateSpec:
    """The spec, which a forked worker inherits and any other receives as its first message.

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
        return LateSpec, ()


class WorkerArguments(NamedTuple):
    id: int
    num_workers: int
    base_seed: int
    loader_process: int
    # What a worker that is not forked cannot see for itself.
    is_stream: bool
    uses_torch: bool
    uses_own_generator: bool
    # Whether native augmentation follows a seed that `worker_init_fn` sets.
    follows_hook: bool


def run_worker(
    arguments: WorkerArguments, late_spec: LateSpec, end: WorkerEnd, pool_arguments: list[Any]
) -> None:
    # Collecting the loader's objects would copy their pages and run their finalisers again.
    gc.freeze()
    if late_spec.spec is None:
        # A process that was not forked exits in full, and some libraries then report what is left.
        atexit.register(gc.unfreeze)
    if not any(name.startswith(("MALLOC_", "GLIBC_TUNABLES")) for name in os.environ):
        _core.keep_freed_memory()
    _handle_signals(end)
    _watch_loader(arguments.loader_process)
    # A dataset may start processes of its own.
    multiprocessing.current_process().daemon = False
    pool = SlabPool(*pool_arguments) if pool_arguments else None
    pool_arguments.clear()
    try:
        _serve(arguments, late_spec, end, pool)
    finally:
        # With SIG_IGN, Python prints an error about a signal that was just on its way.
        signal.signal(signal.SIGINT, lambda *_: None)
        if pool is not None:
            pool.close()


class _Stopped(SystemExit):
    """Unwinds the dataset's code, so that it releases the locks it shares with other processes."""


def _handle_signals(end: WorkerEnd) -> None:
    def on_interrupt(*_: object) -> None:
        # Ctrl-C reaches the whole process group, and is the loader's to act on.
        if is_shut_down(end):
            raise _Stopped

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


def _serve(
    arguments: WorkerArguments, late_spec: LateSpec, end: WorkerEnd, pool: SlabPool | None
) -> None:
    worker_state = Worker(arguments.id, is_stream=arguments.is_stream, is_process=True)
    with worker_state.setting_up():
        spec = late_spec.spec or _unpickle_spec(_receive(end))
        _enter(arguments, spec.dataset)
        lend = pool.lend if pool else None
        cache = spec.cache_store.core if spec.cache_store else None
        if cache is not None:
            # What a fork has inherited is the loader's to report.
            cache.take_counts()
        engine = _core.Engine(1, lend, MIN_SHARED_BYTES, cache)
        worker_state.set_up(spec, late_spec.plan, engine, arguments.follows_hook)
    while True:
        request = unpack_request(_receive(end), pool)
        if isinstance(request, BeginEpoch):
            worker_state.begin(request)
            continue
        writer = ReplyWriter(pool)
        reply = writer.seal(*_fill(writer, worker_state, arguments.id, request))
        try:
            end.send_bytes(reply)
        except OSError:
            raise _Stopped from None


def _unpickle_spec(pickled: Message) -> FetchSpec:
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
        raise _Stopped from None


def _fill(
    writer: ReplyWriter, worker_state: Worker, worker: int, task: Task | None
) -> tuple[Timings | None, Findings | None, Draws | None]:
    """Answers a task, and returns what else to send. The batch dies with this frame."""
    result, times, findings = worker_state.answer(task)
    if isinstance(result, Exception):
        writer.fill(PickledError.of(result, worker, task))
    elif result is not None:
        try:
            writer.fill(result)
        except Exception as error:
            refusal = TypeError(
                f"a batch must be pickled to leave its worker, and this one cannot: {error}"
            )
            refusal.__cause__ = error
            writer.fill(PickledError.of(refusal, worker, task))
    return times, findings, worker_state.report_draws(result)


def _enter(arguments: WorkerArguments, dataset: object) -> None:
    """Seeds every global generator as torch's workers do."""
    info = WorkerInfo(
        arguments.id, arguments.num_workers, arguments.base_seed + arguments.id, dataset
    )
    enter_worker_process(info)
    random.seed(info.seed)
    high, low = divmod(arguments.base_seed, 1 << 32)
    np.random.seed(np.random.SeedSequence([arguments.id, low, high, 0]).generate_state(4))
    if arguments.uses_torch or torch_is_loaded():
        from stoker.adapters.torch.workers import enter_worker

        enter_worker(info)
    (generator.manual_seed if arguments.uses_own_generator else generator.seed_worker)(info.seed)
