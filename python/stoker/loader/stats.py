"""Counts what a loader does, and says what holds it up."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from stoker._util.cache_store import TIERS, CacheStore
from stoker._util.types import Index
from stoker.adapters.pillow.scope import PictureCounts
from stoker.execution.fetch.result import Timings
from stoker.plan.plan import Plan
from stoker.plan.settings import Settings

# A loop that waits less than this share of its time gains nothing from a faster loader.
_HARMLESS_WAIT = 0.05
# Stages that add up to less than this share of the wait do not explain it.
_EXPLAINED_SHARE = 0.5
# Room that is kept for indexes may stay unused, so a full cache holds less than its budget.
_FULL_CACHE = 0.5
_ACTIVITIES = {
    "read": "reading",
    "decode": "decoding",
    "transform": "transforming",
    "collate": "collating",
    "python": "Python code",
}


class CacheTier(NamedTuple):
    """One tier of the cache.

    Attributes:
        bytes: The memory or disk space that it holds, for all who share the cache.
        entries: The pictures, or the pieces of remote objects, that it has an entry for.
        hit_rate: The share of this loader's look-ups that it answered.
    """

    bytes: int
    entries: int
    hit_rate: float


@dataclass(frozen=True)
class Stats:
    """A loader's work over all its epochs so far. It prints as a table.

    Attributes:
        samples: How many were delivered.
        batches: How many batches those were.
        seconds: The time from each `iter()` to the last batch of that epoch.
        wait_share: The share of that time which the loop spent inside the loader.
        stages: The seconds in "read", "decode", "transform", "collate" and "python", summed over
            the workers. The work on deferred pictures counts as "python".
        slowest: The index and the seconds of the slowest samples.
        cache: The tiers "index" and "pixels" if there is a cache, and "remote" if that is in use.
        verdict: A sentence on what holds the loop up, and what would help.
        deferred: How many pictures of Python code were deferred to the core.
        not_deferred: How often Pillow had to do the work, by a text that names the call, its file
            and line, and what to change.
    """

    samples: int
    batches: int
    seconds: float
    wait_share: float
    stages: dict[str, float]
    slowest: list[tuple[Index, float]]
    cache: dict[str, CacheTier]
    verdict: str
    deferred: int = 0
    not_deferred: dict[str, int] = field(default_factory=dict)

    def __setstate__(self, state: dict[str, object]) -> None:
        # For one that was pickled without this field.
        vars(self).update({"not_deferred": {}} | state)

    @property
    def samples_per_second(self) -> float:
        """The rate at which the loop took samples."""
        return self.samples / self.seconds if self.seconds else 0.0

    def __str__(self) -> str:
        total = sum(self.stages.values()) or 1.0
        rows = [
            (
                "samples",
                f"{self.samples:,} in {self.seconds:.2f} s, {self.samples_per_second:,.0f} a "
                "second",
            ),
            ("waited", f"{self.wait_share:.0%} of the time"),
            *(
                (stage, f"{seconds:7.3f} s {seconds / total:4.0%}")
                for stage, seconds in self.stages.items()
            ),
        ]
        for name, tier in self.cache.items():
            rows.append(
                (
                    f"cached {name}",
                    f"{tier.bytes / 1e6:,.1f} MB for {tier.entries:,} "
                    f"{'pieces' if name == 'remote' else 'pictures'}, "
                    f"{tier.hit_rate:.0%} hits",
                )
            )
        if self.deferred or self.not_deferred:
            rows.append(("pictures", f"{self.deferred:,} deferred"))
            rows += [("", line) for line in PictureCounts(0, Counter(self.not_deferred)).lines()]
        if self.slowest:
            samples = (f"{index!r} ({seconds * 1e3:.1f} ms)" for index, seconds in self.slowest)
            rows.append(("slowest", ", ".join(samples)))
        return "\n".join([*(f"{name:<14}{text}" for name, text in rows), self.verdict])

    __repr__ = __str__


class Counters:
    """The running totals from which `Stats` are made."""

    def __init__(self) -> None:
        self.samples = 0
        self.batches = 0
        self.elapsed = 0.0
        self.waited = 0.0
        self.times = Timings()
        self.cache: CacheStore | None = None
        self._workers = 0
        self._restarts_processes = False

    def describe(self, plan: Plan, settings: Settings) -> None:
        self._workers = settings.num_workers
        self.cache = settings.spec.cache_store
        self._restarts_processes = plan.worker_mode == "process" and not settings.persistent_workers

    def report(self) -> Stats:
        times, pictures = self.times, self.times.pictures or PictureCounts()
        wait_share = self.waited / self.elapsed if self.elapsed else 0.0
        slowest = [(index, seconds) for seconds, index in times.slowest]
        return Stats(
            self.samples,
            self.batches,
            self.elapsed,
            wait_share,
            dict(times.stages),
            slowest,
            self._cache_tiers(),
            self._verdict(wait_share),
            pictures.deferred,
            dict(pictures.not_deferred),
        )

    def _verdict(self, wait_share: float) -> str:
        if not self.batches:
            return "no batch has been loaded yet"
        waited = f"the loop waited {wait_share:.0%} of the time"
        if wait_share < _HARMLESS_WAIT:
            return f"{waited}, so the loader is not the bottleneck"
        stages = self.times.stages
        if sum(stages.values()) < _EXPLAINED_SHARE * self.waited:
            remedy = (
                "persistent_workers=True or " * self._restarts_processes + "a larger batch_size"
            )
            return (
                f"{waited}, mostly not for samples but for the sampler, the start of epochs or "
                f"the passing of batches; {remedy} may help"
            )
        stage = max(stages, key=stages.__getitem__)
        remedies = [] if self._workers else ["num_workers > 0 would load while the loop computes"]
        if stage == "decode":
            remedies.append(self._cache_advice())
        if stage == "python":
            remedies.append("explain() says why it is not native")
        return "; ".join([f"{waited}, and {_ACTIVITIES[stage]} is the bottleneck", *remedies])

    def _cache_tiers(self) -> dict[str, CacheTier]:
        if self.cache is None:
            return {}
        rows = zip(
            TIERS,
            self.cache.core.held,
            self.times.cache_hits,
            self.times.cache_lookups,
            strict=True,
        )
        return {
            name: CacheTier(size, entries, hits / (lookups or 1))
            for name, (size, entries), hits, lookups in rows
            if name != "remote" or entries or lookups
        }

    def _cache_advice(self) -> str:
        if self.cache is None:
            return "a cache, such as cache='8GB', would speed up later epochs"
        if sum(size for size, _ in self.cache.core.held) > _FULL_CACHE * self.cache.budget:
            return "a larger cache would speed up later epochs"
        return "the cache has room, and later epochs gain from it"
