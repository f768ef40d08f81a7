"""Pins a worker's batch while the loop is busy with the one before."""

import contextlib
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from time import perf_counter

from stoker._util.tensors import torch_is_loaded
from stoker._util.types import Batch
from stoker.execution.fetch.result import FetchResult

# Handing less work than this to a thread costs the loop more than doing it.
_WORTH_A_THREAD_SECONDS = 250e-6


class _InProgress:
    """Takes the place of a reply's `open` while the thread works on it."""

    def __init__(self, future: Future[FetchResult]) -> None:
        self.future = [future]

    def __call__(self) -> FetchResult:
        # Let go of, so that the frames of an error's traceback do not hold the error.
        return self.future.pop().result()


def _use_one_core() -> None:
    """As torch's pinning thread does, since the workers need the others."""
    if torch_is_loaded():
        from stoker.adapters.torch.workers import use_one_core

        use_one_core()


class PinningThread:
    def __init__(self, pin: Callable[[Batch], Batch]) -> None:
        # Whether the last batch took long enough for the thread to pay.
        self.is_slow = False
        self._pin = pin
        # The thread starts on first use, and ends when this object dies.
        self._thread = ThreadPoolExecutor(1, "stoker-pinning", _use_one_core)

    def begin(self, open_reply: Callable[[], FetchResult]) -> Callable[[], FetchResult]:
        """Start to open and pin a reply on the thread. Pass the result to `complete`."""
        if not isinstance(open_reply, _InProgress):
            # Once the main thread has ended, no more work is accepted.
            with contextlib.suppress(RuntimeError):
                return _InProgress(self._thread.submit(self.complete, open_reply))
        return open_reply

    @staticmethod
    def is_ready(open_reply: Callable[[], FetchResult] | None, seconds: float) -> bool:
        """Waits a while for a reply that was begun. Any other is ready."""
        return not isinstance(open_reply, _InProgress) or bool(
            wait(open_reply.future, seconds).done
        )

    def complete(self, open_reply: Callable[[], FetchResult]) -> FetchResult:
        result = open_reply()
        if isinstance(open_reply, _InProgress) or result.size is None:
            return result
        started = perf_counter()
        batch = self._pin(result.batch)
        self.is_slow = perf_counter() - started > _WORTH_A_THREAD_SECONDS
        return result._replace(batch=batch)
