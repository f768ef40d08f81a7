"""Datasets and samplers with states of their own, under each way of running workers."""

import itertools

import pytest
import torch

import stoker
from stoker.torch import StatefulDataLoader
from tests.loader.resume.kinds import BookmarkedStream, Laps, Tally, Tape, TorchCounter, worker_id
from tests.loader.resume.stopping import check_every_stop, through_json, through_torch_save
from tests.support import assert_same

pytestmark = pytest.mark.filterwarnings("error:.*(fast-forwarded|same first batch)")
WORKERS = {
    "none": {},
    "processes": {"num_workers": 2},
    "persistent": {"num_workers": 2, "persistent_workers": True},
    "thread": {"num_workers": 1, "worker_mode": "thread"},
}


@pytest.mark.parametrize("steps", [1, 5, None])
@pytest.mark.parametrize("workers", WORKERS)
def test_a_map_style_dataset(workers, steps):
    def build(kind=StatefulDataLoader, **options):
        return kind(Tally(), 3, True, **WORKERS[workers], **options)

    expected = check_every_stop(lambda: build(snapshot_every_n_steps=steps), epochs=2)
    torch.manual_seed(0)
    plain = build(stoker.torch.DataLoader)
    assert_same([step for _ in range(2) for step in [*plain, None]], expected)


@pytest.mark.parametrize(("workers", "steps"), [("none", 1), ("none", 3), ("persistent", None)])
@pytest.mark.parametrize("kind", [TorchCounter, BookmarkedStream, Tape, Laps])
def test_streams(kind, workers, steps):
    def build():
        return StatefulDataLoader(kind(), 4, snapshot_every_n_steps=steps, **WORKERS[workers])

    check_every_stop(build, epochs=2)


class Snapshots(Tally):
    """Gives the number of its snapshots so far."""

    def __getitem__(self, index):
        return self.snapshots


class SnapshotStream(torch.utils.data.IterableDataset, Snapshots):
    def __iter__(self):
        return (Snapshots.__getitem__(self, 0) + 0.1 * worker_id() for _ in range(20))


@pytest.mark.parametrize(
    ("dataset", "workers", "steps", "expected"),
    [
        (Snapshots(40), 0, 1, 0),
        (Snapshots(40), 2, 10, 4),
        (Snapshots(40), 2, None, 1),
        (SnapshotStream(), 0, 5, 4),
        (SnapshotStream(), 2, 10, 4),
    ],
)
def test_snapshots_are_taken_only_every_n_steps(dataset, workers, steps, expected):
    first, *_, last = StatefulDataLoader(dataset, num_workers=workers, snapshot_every_n_steps=steps)
    assert int(last) - int(first) == expected


def test_the_loops_edit_of_a_dataset_is_saved():
    original, resumed = (StatefulDataLoader(Tally(), 2) for _ in range(2))
    next(batches := iter(original))
    original.dataset.total = 77
    resumed.load_state_dict(through_json(original))
    assert_same(list(resumed), list(batches))


class Faulty(Tally):
    def __getitem__(self, index):
        sample = super().__getitem__(index)
        if index == 2:
            raise KeyError(index)
        return sample


def test_a_batch_that_raised_has_changed_the_workers_dataset():
    original, resumed = (StatefulDataLoader(Faulty(), 2, num_workers=1) for _ in range(2))
    next(batches := iter(original))
    with pytest.raises(KeyError):
        next(batches)
    resumed.load_state_dict(through_json(original))
    assert_same(list(resumed), list(batches))


def test_replaced_persistent_workers_start_from_the_loaders_dataset():
    loader = StatefulDataLoader(Tally(), 2, **WORKERS["persistent"])
    first = list(loader)
    loader._iterator = None
    assert_same(list(loader), first)


def test_a_loaded_state_outlasts_replaced_persistent_workers():
    original, resumed = (
        StatefulDataLoader(Tally(), 2, True, **WORKERS["persistent"]) for _ in "ab"
    )
    next(batches := iter(original))
    resumed.load_state_dict(through_json(original))
    iter(resumed)
    resumed._iterator = None
    assert_same(list(resumed), list(batches))


def test_what_cannot_be_resumed_exactly_is_refused():
    with pytest.raises(ValueError, match="threads share one dataset"):
        iter(StatefulDataLoader(Tally(), num_workers=2, worker_mode="thread"))
    state = StatefulDataLoader(Tally(), num_workers=2).state_dict()
    with pytest.raises(ValueError, match="num_workers=2"):
        StatefulDataLoader(Tally()).load_state_dict(state)


def test_a_plain_loader_does_not_rewind_a_dataset_that_is_its_own_iterator():
    batches = itertools.islice(stoker.torch.DataLoader(Tape(), 3), 9)
    assert_same(list(batches), list(torch.utils.data.DataLoader(Tape(), 3)))


class DeferringTape(Tape):
    """Applies a loaded state only in its next `__iter__`."""

    place = start = 0

    def __iter__(self):
        self.place, self.start = self.start, 0
        return self

    def load_state_dict(self, state):
        self.start = state["place"]


def test_a_dataset_that_is_its_own_iterator_and_defers_its_state():
    check_every_stop(lambda: StatefulDataLoader(DeferringTape(), 3), epochs=2)


class Dice:
    """Draws each index anew, and keeps its generator in its state."""

    def __init__(self):
        self.generator, self.done = torch.Generator().manual_seed(1), 0

    def __iter__(self):
        while self.done < 7:
            self.done += 1
            yield int(torch.randint(999, (), generator=self.generator))
        self.done = 0

    def state_dict(self):
        return {"generator": self.generator.get_state(), "done": self.done}

    def load_state_dict(self, state):
        self.generator.set_state(state["generator"])
        self.done = state["done"]


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("kind", [Dice, Tape, Laps])
def test_samplers(kind, workers):
    def build():
        return StatefulDataLoader(torch.arange(999), 3, sampler=kind(), num_workers=workers)

    check_every_stop(build, epochs=2, save=through_torch_save)
