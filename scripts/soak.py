"""Runs every executor of both faces under abuse, and fails on a wrong batch, a hang or a leak.

    python scripts/soak.py [--minutes 20] [--seed 0] [--faces numpy torch] [--data routes ...]

Epochs are broken off, meet bad files, lose a worker or live through a fork. The seed fixes what is
tried, but not the timing. It needs Linux and the test dependencies.
"""

import argparse
import contextlib
import ctypes
import faulthandler
import gc
import importlib
import itertools
import multiprocessing
import os
import random
import signal
import tempfile
import time
import traceback
import warnings
from collections import Counter, deque
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
from soak_datasets import BAD_FILES, GROUPS, SAMPLES

import stoker

FACES = {"numpy": "stoker", "torch": "stoker.torch"}
HANG_SECONDS = 120
SETTLE_SECONDS = 10
# Buffer pools grow to what their busiest moment needed. With these batches that is well below this.
MOST_GROWTH_MB = 48


class SoakError(Exception):
    pass


def require(condition, problem):
    if not condition:
        raise SoakError(problem)


def collate_in_python(samples):
    return stoker.default_collate(samples)


def unchanged(batch):
    return batch


class Setup(NamedTuple):
    face: str
    executor: str
    has_workers: bool
    persistent: bool


def setups_of(face):
    yield from (Setup(face, executor, False, False) for executor in ("inline", "native"))
    for executor, persistent in itertools.product(("native", "thread", "process"), (False, True)):
        yield Setup(face, executor, True, persistent)


@dataclass
class Trial:
    """A loader, and what it was made of."""

    setup: Setup
    data: str
    options: dict
    loader: stoker.DataLoader
    # The loader's own workers are among the children that came later.
    older_children: set

    def __str__(self):
        return f"{self.setup} on {self.data} with {self.options}"


def draw_trial(setup, datasets, draws, cache_dir):
    executor = setup.executor
    data = draws.choice([name for name in datasets if executor != "native" or "native" in name])
    options = {"batch_size": draws.choice([1, 4, 7, 12, 25]), "shuffle": data != "stream"}
    if "files" in data:
        options["on_error"] = draws.choice(["raise", "skip", "replace"])
    if executor != "native" and (
        draws.random() < 0.3 or ("native" in data and executor == "inline")
    ):
        options["collate_fn"] = collate_in_python
    if executor in ("thread", "process") and draws.random() < 0.2:
        options["batch_transform"] = unchanged
    if setup.has_workers:
        options |= {
            "worker_mode": executor,
            "num_workers": draws.randint(1, 3),
            "prefetch_factor": draws.randint(1, 4),
            "persistent_workers": setup.persistent,
            "in_order": draws.random() < 0.8,
        }
    if executor == "process":
        options["multiprocessing_context"] = draws.choice(["fork", "fork", "forkserver"])
    if "files" in data and (cache := draws.choice([None, "200kB", "4MB"])):
        options |= {"cache": cache, "cache_dir": draws.choice([None, cache_dir / cache])}
    generator = stoker.Generator().manual_seed(draws.getrandbits(32))
    face = importlib.import_module(FACES[setup.face])
    loader = face.DataLoader(datasets[data], generator=generator, **options)
    require(loader.explain().worker_mode == executor, f"planned as {loader.explain()}")
    return Trial(setup, data, options, loader, set(multiprocessing.active_children()))


def arrays_in(batch):
    if isinstance(batch, Mapping):
        # A packed row's other fields count positions and pieces.
        batch = [batch["input_ids"]] if "input_ids" in batch else list(batch.values())
    if isinstance(batch, list | tuple):
        return [array for field in batch for array in arrays_in(field)]
    return [np.asarray(batch)]


def indices_in(batch):
    arrays = [array.reshape(len(array), -1) for array in arrays_in(batch)]
    indices = arrays[-1][:, :1]
    require(all((array == indices).all() for array in arrays), f"wrong values for {indices.T}")
    return indices.ravel().tolist()


class Reading:
    """One epoch, whose batches are checked as they come."""

    def __init__(self, trial):
        self.trial = trial
        self.batches = iter(trial.loader)
        self.seen = []
        self.errors = 0

    def take(self, count=None, use=lambda batch: None):
        for _ in itertools.islice(itertools.count(), count):
            try:
                batch = next(self.batches)
            except StopIteration:
                return
            except OSError:
                if self.trial.options.get("on_error") != "raise":
                    raise
                self.errors += 1
            else:
                self.seen += indices_in(batch)
                use(batch)

    def finish(self, use=lambda batch: None):
        self.take(None, use)
        policy, seen = self.trial.options.get("on_error"), sorted(self.seen)
        good = [index for index in range(SAMPLES) if not (policy and index in BAD_FILES)]
        if policy == "replace":
            is_whole = len(seen) == SAMPLES and set(seen) == set(good)
        elif policy == "raise":
            # Each error costs one batch.
            most_lost = self.errors * self.trial.options["batch_size"]
            is_whole = seen == sorted(set(seen) & set(good)) and SAMPLES - len(seen) <= most_lost
            is_whole &= self.errors <= len(BAD_FILES)
        else:
            is_whole = seen == good
        require(is_whole, f"an epoch with {self.errors} errors held {seen}")


class Abuse:
    """Each public method runs one epoch, and disturbs it in its own way."""

    def __init__(self, draws):
        self.counts = Counter()
        self._draws = draws
        # A stream of its own, since how many batches come before a kill depends on timing.
        self._luck = random.Random(draws.random())
        self.kept = deque(maxlen=4)

    def run(self, trial, may_kill):
        ways = [self.whole, self.broken_off, self.forked]
        if not trial.setup.persistent:
            ways.append(self.overlapped)
        if may_kill and trial.setup.executor == "process":
            ways += [self.killed] * 2
        way = self._draws.choice(ways)
        self.counts[way.__name__] += 1
        way(trial)
        self._check_kept()

    def whole(self, trial):
        Reading(trial).finish(self._use)

    def broken_off(self, trial):
        self._half_read(trial)

    def overlapped(self, trial):
        first = self._half_read(trial)
        self.whole(trial)
        first.finish(self._use)

    def killed(self, trial):
        reading = self._half_read(trial)
        workers = list(set(multiprocessing.active_children()) - trial.older_children)
        # They are gone if the epoch has ended already.
        victims = self._luck.sample(workers, min(1, len(workers)))
        for victim in victims:
            victim.kill()
        try:
            reading.finish(self._use)
        except RuntimeError as error:
            require(victims and "SIGKILL" in str(error), f"a kill was reported as {error!r}")
        while set(victims) & set(multiprocessing.active_children()):
            time.sleep(0.001)

    def forked(self, trial):
        reading = self._half_read(trial)
        if not (child := os.fork()):
            self._live_as_child(trial)
        reading.finish(self._use)
        require(os.waitpid(child, 0)[1] == 0, "a forked child failed")

    def _live_as_child(self, trial):
        try:
            signal.alarm(HANG_SECONDS // 2)
            # A fork server serves only the process that started it.
            if trial.options.get("multiprocessing_context") != "forkserver":
                Reading(trial).finish()
            self._check_kept()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
            os._exit(1)

    def _half_read(self, trial):
        reading = Reading(trial)
        reading.take(self._luck.randint(0, SAMPLES // trial.options["batch_size"]), self._use)
        return reading

    def _use(self, batch):
        """A batch is the user's, to keep or to overwrite."""
        if self._luck.random() < 0.1:
            self.kept.append((batch, indices_in(batch)))
        else:
            arrays_in(batch)[0][:] = 255

    def _check_kept(self):
        for batch, indices in self.kept:
            require(indices_in(batch) == indices, "a batch changed while it was kept")


class Usage(NamedTuple):
    threads: int
    descriptors: int
    processes: int
    megabytes: int
    worker_megabytes: int

    @classmethod
    def now(cls):
        gc.collect()
        # What the allocator keeps for later is no leak.
        getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
        me, workers = psutil.Process(), multiprocessing.active_children()
        sizes = [psutil.Process(worker.pid).memory_info().rss for worker in workers]
        counts = me.num_threads(), me.num_fds(), len(me.children(recursive=True))
        return cls(*counts, me.memory_info().rss >> 20, max(sizes, default=0) >> 20)

    def excess_over(self, first):
        return [
            name
            for name, now, before in zip(self._fields, self, first, strict=True)
            if now > before + (MOST_GROWTH_MB if "megabytes" in name else 0)
        ]


def settled_usage(first):
    """Threads that have been told to stop take a moment to end."""
    deadline = time.monotonic() + SETTLE_SECONDS
    while (excess := (usage := Usage.now()).excess_over(first)) and time.monotonic() < deadline:
        time.sleep(0.1)
    require(not excess, f"{' and '.join(excess)} grew from {first} to {usage}")
    return usage


def soak(datasets, faces, seconds, seed, cache_dir):
    draws = random.Random(seed)
    abuse = Abuse(draws)

    def run(trial, action, *arguments):
        signal.alarm(HANG_SECONDS)
        try:
            action(trial, *arguments)
        except BaseException as error:
            error.add_note(f"In {action.__name__} of {trial}")
            raise

    # These last the whole run, so that what grows inside one loader or worker shows too.
    residents = [
        draw_trial(setup, datasets, draws, cache_dir) for face in faces for setup in setups_of(face)
    ]
    for trial in residents:
        run(trial, abuse.whole)
    # The fork server stays once it has been started, and so do some libraries' threads.
    for name, dataset in datasets.items():
        list(stoker.DataLoader(dataset, 50, on_error="skip" if "files" in name else "raise"))
    list(stoker.DataLoader(range(2), num_workers=1, multiprocessing_context="forkserver"))
    first, started = Usage.now(), time.monotonic()
    print(f"at the start: {first}", flush=True)
    while True:
        for resident in draws.sample(residents, len(residents)):
            run(resident, abuse.run, False)
            visitor = draw_trial(resident.setup, datasets, draws, cache_dir)
            for _ in range(draws.randint(1, 3)):
                run(visitor, abuse.run, True)
            del visitor
        abuse.kept.clear()
        usage, elapsed = settled_usage(first), time.monotonic() - started
        print(f"after {elapsed:.0f} s: {usage}", flush=True)
        if elapsed >= seconds:
            return abuse.counts


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=float, default=20, help="the last round is completed")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--faces", nargs="+", choices=FACES, default=list(FACES))
    parser.add_argument("--data", nargs="+", choices=GROUPS, default=list(GROUPS))
    arguments = parser.parse_args()
    for expected in (
        "skipped sample",
        "replaced sample",
        "This DataLoader will",
        ".*multi-threaded",
    ):
        warnings.filterwarnings("ignore", expected)
    # A hang ends the program, with every thread's traceback.
    faulthandler.register(signal.SIGALRM, chain=True)
    multiprocessing.set_forkserver_preload([FACES[face] for face in arguments.faces])
    with contextlib.ExitStack() as stack:

        def folder():
            return Path(stack.enter_context(tempfile.TemporaryDirectory()))

        datasets = {}
        for group in arguments.data:
            datasets |= stack.enter_context(GROUPS[group](folder()))
        seconds = arguments.minutes * 60
        counts = soak(datasets, arguments.faces, seconds, arguments.seed, folder())
    print("passed:", ", ".join(f"{count} {way}" for way, count in sorted(counts.items())))


if __name__ == "__main__":
    main()
