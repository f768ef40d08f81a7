"""Measures a loader's rate for a short while."""

import math
from collections.abc import Iterable
from time import perf_counter


def steady_rate(sizes: Iterable[int], workers: int, until: float, limit: float = math.inf) -> float:
    """Samples a second, from the size of each batch as it arrives.

    Workers start together and so deliver in bursts. The clock therefore runs from the first batch
    over whole rounds of one batch for each worker, up to the `perf_counter` time `until`. At
    `limit` it stops even within a round. With no whole round, the time to start counts as well.
    """
    started = first = perf_counter()
    samples, first_size, rate, has_round = 0, 0, 0.0, False
    for number, size in enumerate(sizes):
        now = perf_counter()
        samples += size
        if number == 0:
            first, first_size = now, size
        elif number % max(workers, 1) == 0:
            rate, has_round = (samples - first_size) / (now - first), True
        if not has_round:
            rate = samples / (now - started)
        if now >= limit or (has_round and now >= until):
            break
    return rate
