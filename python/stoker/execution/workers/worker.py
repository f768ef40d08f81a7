"""What a worker does with its requests, on a thread or in a process."""

import contextlib
import dataclasses
from collections.abc import Iterator
from time import perf_counter
from typing import NamedTuple

from stoker import _core
from stoker.execution.fetch.choose import Start, make_fetcher
from stoker.execution.fetch.draws import DrawLog, Draws
from stoker.execution.fetch.result import Fetcher, FetchResult, Timings
from stoker.execution.workers.duplicates import Findings, InheritedState, fingerprint
from stoker.execution.workers.pool import BeginEpoch
from stoker.plan.plan import Plan
from stoker.plan.planner import inline_plan
from stoker.plan.settings import FetchSpec
from stoker.plan.tasks import Task
from stoker.samplers.seeding import global_seeds, salted

# Sending the times takes some tens of microseconds, so quick batches share one report.
_REPORT_SECONDS = 0.005


class Answer(NamedTuple):
    # None at the end of the worker's epoch.
    result: FetchResult | Exception | None
    times: Timings | None = None
    findings: Findings | None = None


class Worker:
    def __init__(self, worker_id: int, *, is_stream: bool, is_process: bool) -> None:
        self._id = worker_id
        self._is_stream = is_stream
        self._is_process = is_process
        self._fetcher: Fetcher | None = None
        self._setup_error: Exception | None = None
        self._error: Exception | None = None
        self._is_first = True
        self._unreported_seconds = 0.0
        self._salt: tuple[int, ...] = ()
        self._draws: DrawLog | None = None
        self._takes_snapshots = False

    @contextlib.contextmanager
    def setting_up(self) -> Iterator[None]:
        """An error in here becomes the answer to the worker's tasks."""
        try:
            yield
        except Exception as error:
            self._setup_error = error

    def set_up(
        self, spec: FetchSpec, plan: Plan | None, engine: _core.Engine, follows_hook: bool = False
    ) -> None:
        """Run `worker_init_fn`. `plan` is the loader's, unless this worker unpickled the dataset.

        With `follows_hook`, native augmentation follows any seed that the hook sets.
        """
        self._inherited = InheritedState(spec if self._is_process else None)
        if spec.worker_init_fn is not None:
            before = global_seeds()
            spec.worker_init_fn(self._id)
            self._salt = global_seeds() if follows_hook and global_seeds() != before else ()
            self._inherited.forget_changed()
            # It may have edited the dataset.
            plan = None
        if plan is None:
            mode = "process" if self._is_process else "thread"
            plan = dataclasses.replace(inline_plan(spec), worker_mode=mode)
        self._spec, self._plan, self._engine = spec, plan, engine

    def begin(self, request: BeginEpoch) -> None:
        self._fetcher, self._error = None, self._setup_error
        self._unreported_seconds = _REPORT_SECONDS
        if self._error is None:
            seed, epoch = request.key
            spec, key = self._spec, (salted(seed, self._salt), epoch)
            plan = self._plan if spec.worker_init_fn is not None else request.plan or self._plan
            try:
                start = self._follow_draws(request)
                self._fetcher = make_fetcher(
                    spec, plan, self._engine, key, start, in_worker_process=self._is_process
                )
            except Exception as error:
                self._error = error

    def answer(self, task: Task | None) -> Answer:
        fetcher = self._fetcher
        if fetcher is None:
            return Answer(None if task is None else self._take_error())
        if task is None:
            return Answer(None, fetcher.take_times())
        started = perf_counter()
        try:
            result = fetcher.fetch(task)
        except Exception as error:
            if not (self._is_stream and isinstance(error, StopIteration)):
                # A file that the workers share is a likely cause.
                return Answer(error, None, Findings(None, self._inherited.used()))
            self._fetcher = None
            return Answer(None, fetcher.take_times())
        times = findings = None
        self._unreported_seconds += perf_counter() - started
        if self._unreported_seconds >= _REPORT_SECONDS:
            self._unreported_seconds, times = 0.0, fetcher.take_times()
        if self._is_first and result.size:
            self._is_first = False
            checksum = fingerprint(result.batch) if self._is_stream else None
            findings = Findings(checksum, self._inherited.used())
        return tuple.__new__(Answer, (result, times, findings))

    def report_draws(self, result: FetchResult | Exception | None) -> Draws | None:
        """How the global generators have moved on, up to the answer `result`."""
        if self._draws is None:
            return None
        if not self._takes_snapshots or result is None:
            return self._draws.report(None)
        progress = None if isinstance(result, Exception) else result.progress
        return self._draws.report(progress is not None and not progress.samples_since)

    def _follow_draws(self, request: BeginEpoch) -> Start:
        """Go on from the saved draws, and let a fetcher that reads samples again reach them."""
        if request.draws is None:
            return request.start
        self._draws = self._draws or DrawLog(request.draws.rank)
        self._draws.begin(request.draws.saved)
        self._draws.restore("latest")
        self._takes_snapshots = request.start is not None
        return request.start and request.start._replace(draws=self._draws)

    def _take_error(self) -> Exception | None:
        error = self._error
        # A stream's tasks never run out, so it fails once and then ends.
        if self._is_stream:
            self._error = None
        return error
