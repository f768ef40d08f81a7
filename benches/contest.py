"""Runs contestants in processes of their own, taking turns."""

import contextlib
import importlib.util
import multiprocessing
import pickle
import statistics
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from inputs import Inputs

# Makes one measurement.
Turn = Callable[[], float]
# Prepares a contestant, in its own process. It is a module-level function, or a partial of one.
Setup = Callable[[Inputs], Turn]
# Makes a folder of packages, which a contestant then imports in place of the installed ones.
Build = Callable[[Inputs], Path]


@dataclass(frozen=True)
class Workload:
    title: str
    unit: str
    # The others are compared with the first.
    contestants: dict[str, Setup]
    # The packages that a contestant is left out without.
    needs: dict[str, str] = field(default_factory=dict)
    builds: dict[str, Build] = field(default_factory=dict)

    def ours(self) -> list[str]:
        """The contestants that run stoker. Where there are peers, these have it in their names."""
        return [name for name in self.contestants if "stoker" in name] or list(self.contestants)


@dataclass
class Result:
    figures: list[float] = field(default_factory=list)
    peak_bytes: int = 0
    # Why there are no figures.
    failure: str = ""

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


def _serve(pickled: bytes, inputs: Inputs, connection: Connection, is_quiet: bool) -> None:
    # A spawned process would pass that method on to the loaders under test.
    multiprocessing.set_start_method(None, force=True)
    try:
        # This imports the workload's module, which may already fail on an older build.
        turn = pickle.loads(pickled)(inputs)
        connection.send(None)
        while connection.recv():
            connection.send(turn())
    except (Exception, SystemExit) as error:
        connection.send(traceback.format_exception_only(error)[0].splitlines()[0])
        if not is_quiet:
            raise


def _is_installed(package: str) -> bool:
    try:
        return importlib.util.find_spec(package) is not None
    except ModuleNotFoundError:
        return False


@contextlib.contextmanager
def _first_on_path(folders: list[Path]) -> Iterator[None]:
    """A spawned process starts with its parent's path, and passes it on to its own workers."""
    before = sys.path[:]
    sys.path[:0] = [str(folder.resolve()) for folder in folders]
    try:
        yield
    finally:
        sys.path[:] = before


class _Contestant:
    """A process that takes a turn when asked. A failure ends it, and is kept in its `result`."""

    def __init__(self, setup: Setup, inputs: Inputs, folders: list[Path], is_quiet: bool) -> None:
        context = multiprocessing.get_context("spawn")
        self.result = Result()
        self.connection, theirs = context.Pipe()
        arguments = (pickle.dumps(setup), inputs, theirs, is_quiet)
        self.process = context.Process(target=_serve, args=arguments)
        with _first_on_path(folders):
            self.process.start()
        theirs.close()
        self._receive()

    def warm_up(self) -> None:
        """Watching memory disturbs the timing, so it is done in a turn that does not count."""
        if self.result.failure:
            return
        self.connection.send(True)
        done = False
        while not done:
            done = self.connection.poll(0.05)
            self.result.peak_bytes = max(self.result.peak_bytes, private_bytes(self.process.pid))
        self._receive()

    def take_turn(self) -> None:
        if self.result.failure:
            return
        # Some peers go on loading for a moment after their turn.
        time.sleep(0.4)
        self.connection.send(True)
        figure = self._receive()
        if not self.result.failure:
            self.result.figures.append(figure)

    def stop(self) -> None:
        with contextlib.suppress(OSError):
            self.connection.send(False)
        self.process.join()

    def _receive(self) -> Any:
        try:
            answer = self.connection.recv()
        except (EOFError, ConnectionResetError):
            answer = "its process died"
        if isinstance(answer, str):
            self.result = Result(failure=answer)
        return answer


def run(
    workload: Workload, inputs: Inputs, rounds: int, only: list[str], against: Path | None = None
) -> tuple[dict[str, Result], dict[str, Result]]:
    """The results of all contestants, and those of stoker's on the build in the folder `against`.

    `only` leaves out the contestants whose names hold none of its strings.
    """
    results: dict[str, Result] = {}
    # By name, and by whether it runs the other build. The two builds' turns are neighbours.
    running: dict[tuple[str, bool], _Contestant] = {}
    try:
        for name, setup in workload.contestants.items():
            if only and not any(part in name for part in only):
                continue
            results[name] = Result(failure="not installed")
            if not _is_installed(workload.needs.get(name, "stoker")):
                continue
            try:
                folders = [workload.builds[name](inputs)] if name in workload.builds else []
            except (RuntimeError, OSError) as error:
                results[name] = Result(failure=f"not built: {error}")
                continue
            running[name, False] = _Contestant(setup, inputs, folders, is_quiet=False)
            if against and name in workload.ours():
                running[name, True] = _Contestant(setup, inputs, [against, *folders], is_quiet=True)
        for contestant in running.values():
            contestant.warm_up()
        for _ in range(rounds):
            for contestant in running.values():
                contestant.take_turn()
    finally:
        for contestant in running.values():
            contestant.stop()
    others: dict[str, Result] = {}
    for (name, is_other), contestant in running.items():
        (others if is_other else results)[name] = contestant.result
    return results, others
