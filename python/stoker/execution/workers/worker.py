"""What a worker does with its tasks, on a thread or in a process."""

import contextlib
import functools
from collections.abc import Iterator
from time import perf_counter

from stoker import _core
from stoker.execution.fetch.choose import make_fetcher
from stoker.execution.fetch.result import Fetcher, FetchResult, Timings
from stoker.execution.workers.duplicates import Signs, StoredGenerators, fingerprint
from stoker.execution.workers.pool import Begin
from stoker.plan.planner import Plan, read_layout
from stoker.plan.settings import FetchSpec
from stoker.plan.tasks import Task

# Sending the times takes some tens of microseconds, so quick batches share one report.
_REPORT_SECONDS = 0.005


class Worker:
    def __init__(self, is_stream: bool) -> None:
        self._is_stream = is_stream
        self._fetcher: Fetcher | None = None
        self._setup_error: Exception | None = None
        self._error: Exception | None = None
        self._is_first = True
        self._unreported = 0.0

    @contextlib.contextmanager
    def setting_up(self) -> Iterator[None]:
        """An error in here becomes the answer to the worker's tasks."""
        try:
            yield
        except Exception as error:
            self._setup_error = error

    def set_up(
        self,
        spec: FetchSpec,
        worker: int,
        engine: _core.Engine,
        plan: Plan | None,
        owns_dataset: bool,
    ) -> None:
        """Follows the worker's info and seeds. `plan` is the loader's, if it is of this dataset."""
        self._generators = StoredGenerators(spec.dataset if owns_dataset else None)
        if spec.worker_init_fn is not None:
            spec.worker_init_fn(worker)
            self._generators.forget_changed()
            plan = None
        layout = read_layout(spec)[0] if plan is None else plan.layout
        self._make_fetcher = functools.partial(make_fetcher, spec, layout, engine)

    def begin(self, begin: Begin) -> None:
        self._fetcher, self._error = None, self._setup_error
        self._unreported = _REPORT_SECONDS
        if self._error is None:
            try:
                self._fetcher = self._make_fetcher(*begin)
            except Exception as error:
                self._error = error

    def answer(
        self, task: Task | None
    ) -> tuple[FetchResult | Exception | None, Timings | None, Signs | None]:
        """The result is None at the end of the worker's epoch."""
        fetcher = self._fetcher
        if fetcher is None:
            return None if task is None else self._take_error(), None, None
        if task is None:
            return None, fetcher.take_times(), None
        started = perf_counter()
        try:
            outcome = fetcher.fetch(task)
        except StopIteration as error:
            if not self._is_stream:
                return error, None, None
            self._fetcher = None
            return None, fetcher.take_times(), None
        except Exception as error:
            return error, None, None
        times = signs = None
        self._unreported += perf_counter() - started
        if self._unreported >= _REPORT_SECONDS:
            self._unreported, times = 0.0, fetcher.take_times()
        if self._is_first and outcome.size:
            self._is_first = False
            mark = fingerprint(outcome.batch) if self._is_stream else None
            signs = Signs(mark, self._generators.first_changed())
        return outcome, times, signs

    def _take_error(self) -> Exception | None:
        error = self._error
        # A stream's tasks never run out, so it fails once and then ends.
        if self._is_stream:
            self._error = None
        return error
