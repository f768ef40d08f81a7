"""Runs contestants in processes of their own, taking turns."""

import contextlib
import importlib.util
import multiprocessing
import statistics
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from inputs import Inputs

# Makes one measurement.
Turn = Callable[[], float]
# Prepares a contestant, in its own process. It is a module-level function, or a partial of one.
Setup = Callable[[Inputs], Turn]


@dataclass(frozen=True)
class Workload:
    title: str
    unit: str
    # The others are compared with the first.
    contestants: dict[str, Setup]
    # The packages that a contestant is left out without.
    needs: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Result:
    figures: list[float]
    peak_bytes: int

    @property
    def median(self) -> float:
        return statistics.median(self.figures)


def rate_of(epoch: Callable[[], Iterable[int]]) -> Turn:
    """Samples a second, given an epoch that yields the size of each batch."""

    def turn() -> float:
        started = time.perf_counter()
        count = sum(epoch())
        return count / (time.perf_counter() - started)

    return turn


def sizes(loader: Iterable[Any], field: Any = 0) -> Iterable[int]:
    return (len(batch[field]) for batch in loader)


def private_bytes(process: int) -> int:
    """Anonymous and shared memory of a process and its children, without the page cache. Linux."""
    total = 0
    with contextlib.suppress(OSError):
        for line in Path(f"/proc/{process}/smaps_rollup").read_text().splitlines():
            if line.startswith(("Pss_Anon", "Pss_Shmem")):
                total += 1024 * int(line.split()[1])
        for children in Path(f"/proc/{process}/task").glob("*/children"):
            total += sum(private_bytes(int(child)) for child in children.read_text().split())
    return total


def _serve(setup: Setup, inputs: Inputs, connection: Connection) -> None:
    # A spawned process would pass that method on to the loaders under test.
    multiprocessing.set_start_method(None, force=True)
    turn = setup(inputs)
    connection.send(None)
    while connection.recv():
        connection.send(turn())


def _is_installed(package: str) -> bool:
    try:
        return importlib.util.find_spec(package) is not None
    except ModuleNotFoundError:
        return False


def run(workload: Workload, inputs: Inputs, rounds: int, only: str) -> dict[str, Result]:
    context = multiprocessing.get_context("spawn")
    running = {}
    for name, setup in workload.contestants.items():
        if only not in name:
            continue
        if not _is_installed(workload.needs.get(name, "stoker")):
            print(f"  {name} is not installed")
            continue
        ours, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(setup, inputs, theirs))
        process.start()
        theirs.close()
        try:
            ours.recv()
            running[name] = process, ours
        except EOFError:
            print(f"  {name} failed to start")

    # Watching memory disturbs the timing, so it is done in a first round that does not count.
    peaks = dict.fromkeys(running, 0)
    for name, (process, connection) in running.items():
        connection.send(True)
        done = False
        while not done:
            done = connection.poll(0.05)
            peaks[name] = max(peaks[name], private_bytes(process.pid))
        connection.recv()

    figures: dict[str, list[float]] = {name: [] for name in running}
    for _ in range(rounds):
        for name, (_, connection) in running.items():
            # Some peers go on loading for a moment after their turn.
            time.sleep(0.4)
            connection.send(True)
            figures[name].append(connection.recv())
    for process, connection in running.values():
        connection.send(False)
        process.join()
    return {name: Result(figures[name], peaks[name]) for name in running}
