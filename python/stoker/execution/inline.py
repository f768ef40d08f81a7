"""Makes each batch in the calling thread, when it is asked for."""

import itertools
from collections.abc import Iterator

from stoker import _core
from stoker.execution.executor import EpochRun
from stoker.execution.fetch.choose import make_fetcher
from stoker.execution.fetch.result import FetchResult, Timings
from stoker.plan.tasks import Task


class InlineExecutor:
    def __init__(self, run: EpochRun, engine: _core.Engine) -> None:
        spec, tasks = run.settings.spec, run.tasks
        self.answered = 0
        self._fetcher = make_fetcher(spec, run.plan, engine, run.stream_key, run.start_of(0))
        self._tasks: Iterator[Task] = itertools.repeat(Task(0, None)) if tasks is None else tasks

    def next(self) -> FetchResult:
        task = next(self._tasks)
        try:
            result = self._fetcher.fetch(task)
        except Exception:
            self.answered += 1
            raise
        self.answered += 1
        return result

    def take_times(self) -> Timings:
        return self._fetcher.take_times()

    def close(self) -> None:
        pass
