import itertools
import os
import random
import time

import numpy as np
import pytest
import torch

import stoker
import stoker.torch
from stoker.diagnostics import timing, tuning
from stoker.diagnostics.tuning import Trial, tune
from tests.support import assert_same, seeded, training_recipe

SECONDS = 50_000
FACES = pytest.mark.parametrize("face", [stoker, stoker.torch], ids=["numpy", "torch"])


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(tuning, "rank_cores", lambda: 2)


@pytest.fixture
def ticking(clock):
    """Makes a trial last for some batches, however long they take. No real timeout is reached."""
    clock.tick = 100


class Waits:
    def __init__(self, seconds):
        self.seconds = seconds

    def __len__(self):
        return 40

    def __getitem__(self, index):
        time.sleep(self.seconds)
        return index


class Costs:
    """Each sample takes 100 s on the clock. Workers share that, unless the GIL is in their way."""

    def __init__(self, clock, holds_gil):
        self.clock, self.holds_gil, self.home = clock, holds_gil, os.getpid()

    def __len__(self):
        return 40

    def __getitem__(self, index):
        worker = stoker.get_worker_info()
        is_alone = worker is None or (self.holds_gil and os.getpid() == self.home)
        self.clock.advance(100 / (1 if is_alone else worker.num_workers))
        return index


class Draws(Waits):
    def __getitem__(self, index):
        self.opened = True
        return index + random.random() + np.random.rand() + torch.rand(()).item()


class Countdown(stoker.IterableDataset):
    def __init__(self):
        self.left = list(range(10_000))

    def __iter__(self):
        self.left.pop()
        return iter(self.left)


def tried(result):
    return {(trial.num_workers, trial.worker_mode) for trial in result.trials if not trial.failure}


@FACES
def test_a_native_loader(face, folder, ticking):
    dataset = stoker.ImageFolder(folder, training_recipe())
    result = tune(face.DataLoader(dataset, 4, shuffle=True), SECONDS)
    assert tried(result) == {(count, "auto") for count in (0, 1, 2, 4)}
    assert (result.releases_gil, list(result)) == (None, ["num_workers", "worker_mode"])
    assert face.DataLoader(dataset, 4, **result).explain().native
    assert str(result).count("<- best") == 1
    assert str(result).endswith(f"use num_workers={result['num_workers']}, worker_mode='auto'")


@FACES
@pytest.mark.parametrize(
    "options",
    [
        lambda data: {"shuffle": True},
        lambda data: {"shuffle": True, "batch_size": None},
        lambda data: {"shuffle": True, "generator": seeded()},
        lambda data: {"shuffle": True, "generator": torch.Generator().manual_seed(1)},
        lambda data: {"sampler": stoker.LazyShuffleSampler(data)},
        lambda data: {"shuffle": True, "num_workers": 1, "persistent_workers": True},
    ],
)
def test_later_epochs_are_as_without_tuning(face, options, ticking):
    def epochs(tunes):
        for seed in (random.seed, np.random.seed, torch.manual_seed):
            seed(5)
        dataset = Draws(0)
        loader = face.DataLoader(dataset, **{"batch_size": 8} | options(dataset))
        if tunes:
            tune(loader, SECONDS, threads=True)
            assert (loader.stats().batches, vars(dataset)) == (0, {"seconds": 0})
        return [*loader, *loader]

    assert_same(epochs(tunes=True), epochs(tunes=False))


def test_in_the_middle_of_an_epoch_under_stokers_seed(ticking):
    def batches(tunes):
        stoker.manual_seed(3)
        loader = stoker.DataLoader(np.arange(100), 10, shuffle=True)
        epoch = iter(loader)
        first = next(epoch)
        if tunes:
            tune(loader, SECONDS)
        return [first, *epoch, *loader]

    assert_same(batches(tunes=True), batches(tunes=False))


def test_a_state_that_waits_to_be_resumed(ticking):
    first, second = (stoker.StatefulDataLoader(np.arange(100), 10, shuffle=True) for _ in range(2))
    epoch = iter(first)
    next(epoch)
    second.load_state_dict(first.state_dict())
    tune(second, SECONDS)
    assert_same(list(second), list(epoch))


def test_threads_are_tried_only_when_allowed(ticking):
    result = tune(stoker.DataLoader(Waits(0), 4), SECONDS)
    assert {mode for _, mode in tried(result)} == {"auto", "process"}
    assert (result.releases_gil, "thread_safe = True" in str(result)) == (None, True)


def test_whether_threads_pay(clock):
    # Two batches that were made ahead must not seem to arrive at the same instant.
    clock.tick = 1e-3
    waits = tune(stoker.DataLoader(Costs(clock, holds_gil=False)), SECONDS, threads=True)
    assert (waits.releases_gil, waits["num_workers"]) == (True, 4), str(waits)
    dataset = Costs(clock, holds_gil=True)
    dataset.thread_safe = True
    takes_turns = tune(stoker.DataLoader(dataset), SECONDS)
    assert (takes_turns.releases_gil, takes_turns["worker_mode"]) == (False, "process")


def test_workers_that_never_deliver_are_not_waited_for():
    with pytest.raises(TimeoutError, match="no batch arrived"):
        tune(stoker.DataLoader(Waits(1000)), 0.3)


def test_a_stream_is_neither_used_up_nor_duplicated(ticking):
    stream = Countdown()
    assert tried(tune(stoker.DataLoader(stream, 4), SECONDS)) == {(0, "auto"), (1, "process")}
    assert len(stream.left) == 10_000
    stream.left = (number for number in range(5))
    with pytest.raises(TypeError, match="runs a copy of the Countdown"):
        tune(stoker.DataLoader(stream, 4), SECONDS)


def test_a_mode_that_fails_is_passed_over(ticking):
    def only_here(samples):
        if stoker.get_worker_info():
            raise OSError("no device in a worker")
        return samples

    result = tune(stoker.DataLoader(Waits(0), collate_fn=only_here), SECONDS)
    assert (result["num_workers"], "failed: OSError" in str(result)) == (0, True)


def test_refusals():
    with pytest.raises(TypeError, match="not a torch"):
        tune(torch.utils.data.DataLoader([1]))
    with pytest.raises(ValueError, match="positive"):
        tune(stoker.DataLoader([1]), 0)
    with pytest.raises(ValueError, match="no batches"):
        tune(stoker.DataLoader(np.arange(3), 4, drop_last=True))


@pytest.mark.parametrize(
    ("rates", "workers"),
    [((100, 60, 99, 101), 2), ((110, 60, 99, 120), 4), ((200, 60, 99, None), 0)],
)
def test_the_fewest_workers_among_the_fastest_win(rates, workers):
    trials = [Trial(count, "auto", rate) for count, rate in zip((0, 1, 2, 4), rates, strict=True)]
    assert tuning._best(trials).num_workers == workers


def test_start_up_and_bursts_do_not_skew_the_rate(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(timing, "perf_counter", lambda: clock[0])

    def four_workers():
        for number in itertools.count():
            clock[0] = 10 + number // 4 * 2 + number % 4 * 0.01
            yield 50

    assert timing.steady_rate(four_workers(), 4, until=10.015) == pytest.approx(100)
