"""What fetching a batch gives."""

import heapq
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from stoker import _core
from stoker._util.types import Batch, Index
from stoker.adapters.pillow.scope import PictureCounts
from stoker.plan.tasks import Task

STAGES = ("read", "decode", "transform", "collate", "python")
_SLOWEST_KEPT = 5


class BadSample(NamedTuple):
    """A sample that `on_error` passed over.

    Attributes:
        index: Its index in the dataset.
        path: The file that could not be read or decoded, if that is known.
        cause: The type and the message of the error.
    """

    index: Index
    path: str | None
    cause: str


class FetchResult(NamedTuple):
    batch: Batch
    # The number of samples. None if there is no batch, as when every sample was skipped.
    size: int | None
    bad: Sequence[BadSample] = ()
    # Where the dataset stands after this batch, if the loader keeps track of that.
    progress: Any = None


@dataclass
class Timings:
    """Seconds of work in each stage, and the seconds and index of the slowest samples."""

    stages: dict[str, float] = field(default_factory=lambda: dict.fromkeys(STAGES, 0.0))
    slowest: list[tuple[float, Index]] = field(default_factory=list)
    # For each tier of the cache.
    cache_hits: tuple[int, ...] = (0, 0, 0)
    cache_lookups: tuple[int, ...] = (0, 0, 0)
    # None unless pictures were met.
    pictures: PictureCounts | None = None

    def add(self, stages: Iterable[float], slowest: Iterable[tuple[float, Index]]) -> None:
        """`stages` is in the order of STAGES, and may stop early."""
        for stage, seconds in zip(STAGES, stages, strict=False):
            self.stages[stage] += seconds
        by_sample = {
            repr(index): (seconds, index)
            for seconds, index in sorted([*self.slowest, *slowest], key=_seconds)
        }
        self.slowest = heapq.nlargest(_SLOWEST_KEPT, by_sample.values(), key=_seconds)

    def note_sample(self, seconds: float, index: Index) -> None:
        if len(self.slowest) < _SLOWEST_KEPT or seconds > self.slowest[-1][0]:
            self.add((), [(seconds, index)])

    def merge(self, other: "Timings") -> None:
        self.add(other.stages.values(), other.slowest)
        self._add_cache_counts(other.cache_hits, other.cache_lookups)
        if other.pictures is not None:
            self.pictures = self.pictures or PictureCounts()
            self.pictures.merge(other.pictures)

    def take_cache_counts(self, cache: _core.Cache | None) -> None:
        if cache is not None:
            self._add_cache_counts(*zip(*cache.take_counts(), strict=True))

    def _add_cache_counts(self, hits: Sequence[int], lookups: Sequence[int]) -> None:
        if any(lookups):
            self.cache_hits = tuple(map(operator.add, self.cache_hits, hits))
            self.cache_lookups = tuple(map(operator.add, self.cache_lookups, lookups))


def _seconds(sample: tuple[float, Index]) -> float:
    return sample[0]


class Fetcher(Protocol):
    """Makes the batches of one epoch, on one thread at a time."""

    def fetch(self, task: Task) -> FetchResult:
        """Raises StopIteration only at the end of an iterable dataset, whose tasks are empty."""

    def take_times(self) -> Timings:
        """What was spent since the last call."""
