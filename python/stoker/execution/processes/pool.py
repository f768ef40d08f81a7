"""Starts worker processes, talks to them and ends them."""

import importlib
import multiprocessing
import os

from stoker._util.tensors import torch_is_loaded
from stoker.execution.executor import EpochRun
from stoker.execution.processes.handle import Child, await_exit, end_all
from stoker.execution.processes.messages import pack_order, unpack_reply
from stoker.execution.processes.worker import Cargo, Role
from stoker.execution.workers.pool import Begin, Carryover, WorkerPool
from stoker.plan.tasks import Task
from stoker.samplers import generator

# Workers that are not forked start side by side, while their datasets' pickles fit in this.
_MOST_UNSENT_BYTES = 256 << 20
_POLL_SECONDS = 0.1


class ProcessPool(WorkerPool):
    def __init__(self, run: EpochRun, carryover: Carryover) -> None:
        settings = run.settings
        super().__init__(settings.num_workers)
        self._carryover = carryover
        self._children: list[Child] = []
        # Whether any link may have something left to send.
        self._has_backlog = False
        context = settings.multiprocessing_context or multiprocessing.get_context()
        self._forks = context.get_start_method() == "fork"
        if torch_is_loaded():
            # Once here, and not in each forked worker.
            importlib.import_module("stoker.adapters.torch.workers")
        traits = os.getpid(), run.tasks is None, torch_is_loaded(), generator._Global.seeded
        try:
            for worker in range(self.size):
                inherited = carryover.shelves.pop(worker, None) if self._forks else None
                self._children.append(Child(settings.prefetch_factor, inherited))
                role = Role(worker, self.size, run.key[0], *traits)
                self._children[-1].start(context, role, Cargo(settings.spec, run.plan))
                self._send_backlog(_MOST_UNSENT_BYTES)
            self._send_backlog(0)
        except BaseException:
            self.stop(grace=0)
            raise

    def pack(self, worker: int, order: Begin | Task | None) -> bytes:
        return pack_order(order, self._children[worker].shelf)

    def send(self, worker: int, packed: bytes) -> None:
        if not self._children[worker].link.send(packed):
            self._has_backlog = True

    def wait(self, worker: int | None, seconds: float) -> bool:
        children = self._children
        if worker is not None and not self._has_backlog:
            link = children[worker].link
            if link.wait(seconds):
                self.in_flux = True
                self._receive(worker)
                self.in_flux = False
            return not link.is_broken
        links = [child.link for child in children]
        readers = range(len(links)) if worker is None else (worker,)
        ready = links[0].wait_for_any(links, readers, seconds)
        self.in_flux = True
        self._has_backlog = bool([link for link in links if not link.flush()])
        for reader in ready:
            self._receive(reader)
        self.in_flux = False
        return not any(links[reader].is_broken for reader in ready)

    def find_dead(self) -> tuple[int, str] | None:
        for worker, child in enumerate(self._children):
            if child.link.is_broken:
                await_exit([child], 1.0)
            elif child.is_running():
                continue
            # What it sent before it died tells which batch it died on.
            while self._receive(worker):
                pass
            return (
                worker,
                f"loader worker {worker} (pid {child.process.pid}) {child.describe_end()}",
            )
        return None

    def _stop(self, grace: float) -> None:
        children, self._children = self._children, []
        if end_all(children, grace) and self._forks:
            self._carryover.shelves = {
                worker: child.shelf for worker, child in enumerate(children) if child.shelf
            }

    def _receive(self, worker: int) -> bool:
        child = self._children[worker]
        has_more = child.link.receive()
        while child.link.messages:
            self._file(worker, unpack_reply(child.link.messages.popleft(), child.shelf))
        return has_more

    def _send_backlog(self, allowed: int) -> None:
        while sum(child.link.backlog for child in self._children) > allowed:
            if not self.wait(None, _POLL_SECONDS) or self.find_dead():
                return
