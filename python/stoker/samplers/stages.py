"""Shares out the rest of an epoch anew when the number of ranks has changed in its middle."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple


class Stage(NamedTuple):
    """A part of an epoch during which a sampler's settings stayed the same."""

    ranks: int
    # What each rank took in it: samples, or the batches of a batch sampler.
    taken: int
    # Of a batch sampler.
    batch_size: int | None = None
    max_tokens: int | None = None


def share_of(length: int, ranks: int, rank: int, even: bool) -> range:
    """One rank's run of `length` positions. Those from `length` on are padding."""
    total = length + -length % ranks if even else length
    return range(total * rank // ranks, total * (rank + 1) // ranks)


def untaken(length: int, stage: Stage, even: bool) -> list[range]:
    """The positions that each rank had left at the end of a stage, with their padding."""
    return [share_of(length, stage.ranks, rank, even)[stage.taken :] for rank in range(stage.ranks)]


def select(runs: Sequence[range], wanted: Iterable[range]) -> list[range]:
    """Joins `runs`, and cuts out the `wanted` slices, which ascend. Padding gives nothing."""
    selected, number, offset = [], 0, 0
    for part in wanted:
        while part and number < len(runs):
            piece = runs[number][part.start - offset : part.stop - offset]
            if piece:
                selected.append(piece)
                part = part[len(piece) :]
            else:
                offset += len(runs[number])
                number += 1
    return selected


def without(runs: Iterable[range], positions: Sequence[int]) -> Iterator[range]:
    """The runs, cut around `positions`, which ascend."""
    for run in runs:
        for position in positions if run and positions and positions[0] < run.stop else ():
            if position in run:
                yield range(run.start, position)
                run = range(position + 1, run.stop)
        yield run


def rest_of_share(runs: list[range], stages: Sequence[Stage], rank: int, even: bool) -> list[range]:
    """What is left for `rank` in the last stage, if the first began with the positions `runs`."""
    *earlier, last = stages
    for stage in earlier:
        runs = select(runs, untaken(sum(map(len, runs)), stage, even=False))
    length = sum(map(len, runs))
    share = share_of(length, last.ranks, rank, even=False)
    rest = select(runs, [share[last.taken :]])
    # Each short share is padded at its own end, so that nothing repeats before the last step.
    if even and last.taken <= len(share) and len(share) * last.ranks < length:
        rest += select(runs, [range(rank % length, rank % length + 1)])
    return rest
