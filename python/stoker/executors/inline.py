"""Makes each batch in the calling thread, when it is asked for."""

import itertools
from collections.abc import Iterator

from stoker import _core
from stoker.executors import Assignment
from stoker.fetch.choose import make_fetcher
from stoker.fetch.outcome import Outcome, Times
from stoker.plan.tasks import Task


class InlineExecutor:
    def __init__(self, assignment: Assignment, engine: _core.Engine) -> None:
        work, layout, tasks = assignment.settings.work, assignment.plan.layout, assignment.tasks
        self.answered = 0
        self._fetcher = make_fetcher(work, layout, engine, assignment.key, assignment.start_of(0))
        self._tasks: Iterator[Task] = itertools.repeat(Task(0, None)) if tasks is None else tasks

    def next(self) -> Outcome:
        task = next(self._tasks)
        try:
            outcome = self._fetcher.fetch(task)
        except Exception:
            self.answered += 1
            raise
        self.answered += 1
        return outcome

    def take_times(self) -> Times:
        return self._fetcher.take_times()

    def close(self) -> None:
        pass
