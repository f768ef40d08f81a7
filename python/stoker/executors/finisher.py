"""Finishes a worker's batch, as by pinning it, while the loop is busy with the one before."""

import contextlib
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from time import thread_time
from typing import Any

from stoker.fetch.outcome import Outcome

# Handing less work than this to a thread costs the loop more than doing it.
_WORTH_A_THREAD_SECONDS = 250e-6


class _Begun:
    """Takes the place of a reply's `open`."""

    def __init__(self, future: Future[Outcome]) -> None:
        self._future = [future]

    def __call__(self) -> Outcome:
        # Let go of, so that the frames of an error's traceback do not hold the error.
        return self._future.pop().result()


class Finisher:
    def __init__(self, finish: Callable[[Any], Any]) -> None:
        self.is_slow = False
        self._finish = finish
        # The thread starts on first use, and ends when this object dies.
        self._thread = ThreadPoolExecutor(1, "stoker-finisher")

    def begin(self, open_reply: Callable[[], Outcome]) -> Callable[[], Outcome]:
        """What to pass to `complete` instead."""
        if not isinstance(open_reply, _Begun):
            # Once the main thread has ended, no more work is accepted.
            with contextlib.suppress(RuntimeError):
                return _Begun(self._thread.submit(self.complete, open_reply))
        return open_reply

    def complete(self, open_reply: Callable[[], Outcome]) -> Outcome:
        outcome = open_reply()
        if isinstance(open_reply, _Begun) or not outcome.size:
            return outcome
        started = thread_time()
        batch = self._finish(outcome.batch)
        self.is_slow = thread_time() - started > _WORTH_A_THREAD_SECONDS
        return outcome._replace(batch=batch)
