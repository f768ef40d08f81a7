"""Runs stoker's loader and torch's from the same state, and compares their batches and speeds.

The two take turns rather than run side by side, since they share the dataset and the generators.
Batches are kept as fingerprints, and timed in passes of their own: workers would get ahead for
free while the loop was comparing.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from time import perf_counter
from typing import TypeAlias

from stoker._util.text import printable
from stoker._util.types import Batch
from stoker.diagnostics.differences import fingerprint, first_difference
from stoker.diagnostics.timing import steady_rate

# Opens the loader's next epoch, and restores the generators on exit, so that each call is alike.
Epoch: TypeAlias = Callable[[], AbstractContextManager[Iterator[Batch]]]
# Gets the fingerprints of torch's batches, and returns why stoker's differ, if that is known.
Cause: TypeAlias = Callable[[list[bytes]], str | None]

# Each loader's speed is the best of up to this many passes.
_TIMED_PASSES = 3


@dataclass(frozen=True)
class Comparison:
    """What `stoker.torch.compare` found. It prints as a short report.

    Attributes:
        difference: The first batch and field that differ, and how; or which loader failed. None if
            the batches are equal.
        batches: How many batches were equal, from the first on.
        is_whole_epoch: Whether those were all of the epoch's.
        stoker_rate, torch_rate: Batches a second, or NaN if a loader gave none.
    """

    difference: str | None
    batches: int
    is_whole_epoch: bool
    stoker_rate: float
    torch_rate: float

    @property
    def equal(self) -> bool:
        """Whether all the batches that were compared are the same, bit for bit."""
        return self.difference is None

    @property
    def speedup(self) -> float:
        """How many times as fast as torch's loader stoker's was, or NaN if either gave no batch."""
        return self.stoker_rate / self.torch_rate

    def __str__(self) -> str:
        count = f"{self.batches:,} batch{'es' * (self.batches != 1)}"
        extent = f"the whole epoch of {count}" if self.is_whole_epoch else f"the first {count}"
        verdict = f"equal to torch's, bit for bit, in {extent}"
        speed = (
            f"{self.speedup:.2f} times torch's: {self.stoker_rate:,.1f} batches a second against "
            f"{self.torch_rate:,.1f}"
        )
        return (
            f"batches  {verdict if self.equal else f'not equal: {self.difference}'}\n"
            f"speed    {'not measured' if math.isnan(self.speedup) else speed}"
        )

    __repr__ = __str__


@dataclass
class _Pass:
    """What one pass over a loader gave."""

    fingerprints: list[bytes] = field(default_factory=list)
    last_batch: Batch = None
    has_ended: bool = False
    failure: str | None = None


def compare_epochs(
    ours: Epoch, theirs: Epoch, cause: Cause, workers: int, seconds: float, limit: int | None
) -> Comparison:
    """Compare at most `limit` batches, in about `seconds` plus the time to start workers."""
    expected = _record(theirs, limit, seconds / 3)
    count = len(expected.fingerprints)
    # One more shows whether stoker's loader ends, or fails, where torch's does.
    extra = expected.has_ended or expected.failure is not None
    found = _record(ours, count + extra, seconds / 3, expected.fingerprints)
    if not count and expected.has_ended and found.has_ended:
        raise ValueError("the loader yields no batches, so there is nothing to compare")
    pairs = zip(found.fingerprints, expected.fingerprints, strict=False)
    equal = sum(our == their for our, their in pairs)

    difference = None
    if equal < min(len(found.fingerprints), count):
        difference = _describe(found.last_batch, theirs, cause, expected.fingerprints[: equal + 1])
    elif expected.failure and equal == count:
        difference = f"torch's own loader failed at batch {count}, with {expected.failure}"
        if found.failure or len(found.fingerprints) > count:
            difference += f". stoker's {'failed too' if found.failure else 'did not'}"
    elif found.failure:
        difference = f"stoker's loader failed at batch {equal}, with {found.failure}"
    elif len(found.fingerprints) > count or (found.has_ended and equal < count):
        first, other = ("stoker", "torch") if found.has_ended else ("torch", "stoker")
        difference = f"{first}'s epoch ends before batch {equal}, and {other}'s goes on"

    # Both are timed on batches that torch's pass has brought into the page cache.
    timed = min(count, equal) if found.failure or found.has_ended else count
    is_whole = expected.has_ended and timed == count
    rates = _rates((ours, theirs), timed, None if is_whole else workers, seconds / 3)
    is_all_equal = found.has_ended and difference is None
    return Comparison(difference and printable(difference), equal, is_all_equal, *rates)


def _record(
    epoch: Epoch, limit: int | None, seconds: float = math.inf, expected: list[bytes] | None = None
) -> _Pass:
    """Hash batches until `limit`, a mismatch with `expected`, or `seconds` after the first."""
    seen, deadline = _Pass(), math.inf
    with epoch() as batches:
        while len(seen.fingerprints) != limit and perf_counter() < deadline:
            try:
                seen.last_batch = next(batches)
            except StopIteration:
                seen.has_ended = True
                break
            except Exception as error:
                # An error from a worker ends with the original one, after its traceback.
                cause = str(error).strip().rpartition("\n")[2]
                seen.failure = (
                    f"{type(error).__name__}: {cause.removeprefix(f'{type(error).__name__}: ')}"
                )
                break
            deadline = min(deadline, perf_counter() + seconds)
            number = len(seen.fingerprints)
            seen.fingerprints.append(fingerprint(seen.last_batch))
            if expected is not None and seen.fingerprints[-1:] != expected[number : number + 1]:
                break
    return seen


def _describe(batch: Batch, theirs: Epoch, cause: Cause, expected: list[bytes]) -> str:
    """How stoker's `batch` differs from torch's, whose fingerprint is the last of `expected`."""
    again = _record(theirs, len(expected), expected=expected)
    where = f"in batch {len(expected) - 1}"
    how = (
        first_difference(batch, again.last_batch)
        if len(again.fingerprints) == len(expected)
        else None
    )
    text = f"{where}, {how or 'the contents differ'}"
    if again.fingerprints != expected:
        return (
            f"{text}. torch's own batches differ from run to run, too: the dataset depends on "
            "something that compare cannot set back, such as the time or an unseeded generator"
        )
    return ". ".join(filter(None, [text, cause(expected)]))


def begins_with(epoch: Epoch, expected: list[bytes]) -> bool:
    """Whether the epoch begins with batches of these fingerprints."""
    return _record(epoch, len(expected), expected=expected).fingerprints == expected


def _rates(
    epochs: tuple[Epoch, Epoch], count: int, workers: int | None, seconds: float
) -> list[float]:
    """Each loader's batches a second, over `count` batches.

    If `workers` is None, the time to start counts. Otherwise this is their `steady_rate`.
    """
    if not count:
        return [math.nan, math.nan]
    best, deadline = [0.0, 0.0], perf_counter() + seconds
    for _ in range(_TIMED_PASSES):
        for side, epoch in enumerate(epochs):
            with epoch() as batches:
                started = perf_counter()
                ones = (1 for _ in itertools.islice(batches, count))
                if workers is None:
                    rate = sum(ones) / (perf_counter() - started)
                else:
                    rate = steady_rate(ones, workers, started + seconds)
            best[side] = max(best[side], rate)
        if perf_counter() > deadline:
            break
    return [rate or math.nan for rate in best]
