"""What the loader costs the training loop: waiting, memory, and time that no thread can share."""

import itertools
import os
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module
from typing import Any

import stoker
from contest import Turn, Workload, private_bytes, rate_of, sizes
from image_peers import BATCH
from images import stoker_loader
from inputs import Inputs

_GIL_SHARE = 0.7


def waiting(inputs: Inputs) -> Turn:
    """The loop asks for half the loader's rate, and spins in Python for most of each step."""
    loader = stoker_loader(inputs)
    step = 2 * BATCH / max(rate_of(lambda: sizes(loader))() for _ in range(2))

    def turn() -> float:
        started, working = time.perf_counter(), 0.0
        for _ in loader:
            began = time.perf_counter()
            while time.perf_counter() < began + _GIL_SHARE * step:
                pass
            time.sleep(max(0, began + step - time.perf_counter()))
            working += time.perf_counter() - began
        return 100 - 100 * working / (time.perf_counter() - started)

    return turn


def memory(inputs: Inputs, epochs: int) -> Turn:
    """The most that a new loader takes, with a loop slow enough to let the look-ahead fill."""

    def turn() -> float:
        before, most, labels = private_bytes(os.getpid()), 0, []
        loader = stoker_loader(inputs)
        for _ in range(epochs):
            for step, (_, label) in enumerate(itertools.islice(loader, 12)):
                labels.append(label)
                if step == 4:
                    time.sleep(0.2)
                    most = max(most, private_bytes(os.getpid()))
        return (most - before) / 1e6

    return turn


def growth(make: Callable[[], object]) -> Turn:
    """The most memory that `make` adds to a process that has not run it before."""
    before = private_bytes(os.getpid())
    with ThreadPoolExecutor(1) as thread:
        made, most = thread.submit(make), before
        while not made.done():
            time.sleep(0.01)
            most = max(most, private_bytes(os.getpid()))
        most = max(most, private_bytes(os.getpid()))
        made.result()
    return lambda: (most - before) / 1e6


def cache_memory(inputs: Inputs, cache: str | None) -> Turn:
    def epochs() -> object:
        loader = stoker_loader(inputs, cache=cache)
        for _ in range(3):
            for step, _batch in enumerate(loader):
                # Lets the look-ahead fill.
                time.sleep(0.2 * (step == 4))
        return loader

    return growth(epochs)


def scan_memory(inputs: Inputs, module: str) -> Turn:
    return growth(partial(import_module(module).ImageFolder, inputs.empty_files()))


def sampler_memory(inputs: Inputs, sampler: Any, steps: int) -> Turn:
    def draw() -> object:
        indices = iter(sampler)
        deque(itertools.islice(indices, steps), maxlen=0)
        return indices

    return growth(draw)


def serial_time(inputs: Inputs, batch: int, workers: int) -> Turn:
    """The calling thread's processor time for a batch: it samples, submits and builds arrays."""
    loader = stoker.DataLoader(stoker_loader(inputs).dataset, batch, True, num_workers=workers)

    def turn() -> float:
        started = time.thread_time()
        batches = sum(1 for _ in loader)
        return 1e6 * (time.thread_time() - started) / batches

    return turn


WORKLOADS = {
    "waiting": Workload("A loop that holds the GIL: its wait", "%", {"stoker": waiting}),
    "memory": Workload(
        "Anonymous memory, ImageNet recipe, labels kept",
        "MB",
        {f"{epochs} epochs": partial(memory, epochs=epochs) for epochs in (2, 20)},
    ),
    "cache-memory": Workload(
        "The same over three whole epochs, by cache",
        "MB",
        {str(cache): partial(cache_memory, cache=cache) for cache in (None, "500MB", "1GB")},
    ),
    "scan-memory": Workload(
        "Memory for a scan of 1M files",
        "MB",
        {name: partial(scan_memory, module=name) for name in ("torchvision.datasets", "stoker")},
    ),
    "sampler-memory": Workload(
        "Memory of a sampler, 10M indices into its epoch",
        "MB",
        {
            name: partial(sampler_memory, sampler=sampler, steps=10**7)
            for name, sampler in [
                ("RandomSampler, 100M", stoker.RandomSampler(range(10**8))),
                ("LazyShuffleSampler, 10^10", stoker.LazyShuffleSampler(10**10)),
            ]
        },
    ),
    "serial": Workload(
        "Serial time for each batch, ImageNet recipe",
        "µs",
        {
            f"batch {batch}, {workers} threads": partial(serial_time, batch=batch, workers=workers)
            for batch, workers in ((8, 2), (64, 2), (256, 2), (256, 64))
        },
    ),
}
