"""Runs another fetcher with its pictures deferred."""

from stoker import _core
from stoker.adapters.pillow.scope import PictureCounts, Scope
from stoker.collate.slots import BatchSlots, current_slots
from stoker.execution.fetch.result import Fetcher, FetchResult, Timings
from stoker.plan.tasks import Task

_MAX_PAUSE_BATCHES = 256


class DeferringFetcher:
    """Patching takes some microseconds, so it becomes ever rarer while no picture turns up."""

    def __init__(
        self,
        fetcher: Fetcher,
        slots: BatchSlots | None,
        cache: _core.Cache | None,
        in_worker_process: bool,
    ) -> None:
        self._fetcher, self._slots = fetcher, slots
        self._scope = Scope(cache, in_worker_process=in_worker_process)
        self._idle_batches = 0
        self._pause = 0

    def fetch(self, task: Task) -> FetchResult:
        if self._pause:
            self._pause -= 1
            return self._fetcher.fetch(task)
        token = current_slots.set(self._slots)
        try:
            result = self._scope.run(self._fetcher.fetch, task)
        finally:
            current_slots.reset(token)
            if self._slots is not None:
                self._slots.finish()
        self._idle_batches = 0 if self._scope.was_used else self._idle_batches + 1
        # The first few idle batches cause no pause: a stream may read its pictures in bursts.
        self._pause = min(max(self._idle_batches - 3, 0) ** 4, _MAX_PAUSE_BATCHES)
        return result

    def take_times(self) -> Timings:
        times, scope = self._fetcher.take_times(), self._scope
        times.take_cache_counts(scope.cache)
        if scope.counts.deferred or scope.counts.not_deferred:
            times.pictures, scope.counts = scope.counts, PictureCounts()
        return times
