"""Starts worker processes, talks to them and ends them."""

import importlib
import multiprocessing
import os

from stoker._util.ranks import is_distributed
from stoker._util.tensors import torch_is_loaded
from stoker.adapters.pillow.scope import load_adapters
from stoker.execution.executor import EpochRun
from stoker.execution.processes.handle import ProcessHandle, await_exit, end_all
from stoker.execution.processes.messages import pack_request, unpack_reply
from stoker.execution.processes.worker import LateSpec, WorkerArguments
from stoker.execution.workers.pool import Carryover, Request, WorkerPool
from stoker.samplers import generator
from stoker.samplers.seeding import seeding_hook_rank

# Workers that are not forked start side by side, while their datasets' pickles fit in this.
_MOST_UNSENT_BYTES = 256 << 20
_POLL_SECONDS = 0.1


class ProcessPool(WorkerPool):
    def __init__(self, run: EpochRun, carryover: Carryover) -> None:
        settings = run.settings
        super().__init__(settings.num_workers)
        self._carryover = carryover
        self._children: list[ProcessHandle] = []
        # Whether any channel may have something left to send.
        self._has_backlog = False
        context = settings.multiprocessing_context or multiprocessing.get_context()
        self._forks = context.get_start_method() == "fork"
        if torch_is_loaded():
            # Once here, and not in each forked worker.
            importlib.import_module("stoker.adapters.torch.workers")
        if run.plan.defers_pictures:
            load_adapters()
        hook = settings.spec.worker_init_fn
        arguments = WorkerArguments(
            id=0,
            num_workers=self.size,
            base_seed=run.key[0],
            loader_process=os.getpid(),
            is_stream=run.tasks is None,
            uses_torch=torch_is_loaded(),
            uses_own_generator=generator._Global.seeded,
            # The rank of a known hook is already in the key.
            follows_hook=hook is not None and seeding_hook_rank(hook) is None and is_distributed(),
        )
        try:
            for worker in range(self.size):
                inherited = carryover.slabs.pop(worker, None) if self._forks else None
                self._children.append(ProcessHandle(settings.prefetch_factor, inherited))
                late_spec = LateSpec(settings.spec, run.plan)
                self._children[-1].start(context, arguments._replace(id=worker), late_spec)
                self.processes.append(self._children[-1].process)
                self._send_backlog(_MOST_UNSENT_BYTES)
            self._send_backlog(0)
        except BaseException:
            self.stop(at_once=True)
            raise

    def pack(self, worker: int, request: Request) -> bytes:
        return pack_request(request, self._children[worker].mapped)

    def send(self, worker: int, packed: bytes) -> None:
        if not self._children[worker].channel.send(packed):
            self._has_backlog = True

    def wait(self, worker: int | None, seconds: float) -> bool:
        children = self._children
        if worker is not None and not self._has_backlog:
            channel = children[worker].channel
            if channel.wait(seconds):
                self.is_updating = True
                self._receive(worker)
                self.is_updating = False
            return not channel.is_broken
        channels = [child.channel for child in children]
        readers = range(len(channels)) if worker is None else (worker,)
        ready = channels[0].wait_for_any(channels, readers, seconds)
        self.is_updating = True
        self._has_backlog = bool([channel for channel in channels if not channel.flush()])
        for reader in ready:
            self._receive(reader)
        self.is_updating = False
        return not any(channels[reader].is_broken for reader in ready)

    def find_dead(self) -> tuple[int, str] | None:
        for worker, child in enumerate(self._children):
            if child.channel.is_broken:
                await_exit([child], 1.0)
            elif child.is_running():
                continue
            # What it sent before it died tells which batch it died on.
            while self._receive(worker):
                pass
            # It starts as torch's message does, since scripts search for that.
            start = f"DataLoader worker (pid(s) {child.process.pid}) exited unexpectedly"
            return worker, f"{start}: worker {worker} {child.describe_end()}"
        return None

    def _stop(self, grace: float) -> None:
        children, self._children, self.processes = self._children, [], []
        if end_all(children, grace) and self._forks:
            self._carryover.slabs = {
                worker: child.mapped for worker, child in enumerate(children) if child.mapped
            }

    def _receive(self, worker: int) -> bool:
        child = self._children[worker]
        has_more = child.channel.receive()
        while child.channel.messages:
            self._store_reply(worker, unpack_reply(child.channel.messages.popleft(), child.mapped))
        return has_more

    def _send_backlog(self, allowed: int) -> None:
        while sum(child.channel.backlog for child in self._children) > allowed:
            if not self.wait(None, _POLL_SECONDS) or self.find_dead():
                return
