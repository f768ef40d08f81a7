"""Compares stoker's loader with torchdata's, which it replaces."""

import copy
import inspect
import itertools

import pytest
import torch
from torchdata import stateful_dataloader as torchdata
from torchdata.stateful_dataloader import sampler as their

import stoker
from stoker.torch import StatefulDataLoader
from tests.loader.resume.kinds import Laps, Tally, Tape, TorchCounter
from tests.loader.resume.stopping import check_every_stop, through_torch_save

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*set_vital"),
    pytest.mark.filterwarnings("error:.*fast-forwarded"),
]
ROWS = list(range(14))


def lists(batches):
    return [batch.tolist() for batch in batches]


def after_a_stop(build, stop):
    """What is left of an epoch at the stop, and what a resumed loader yields in two passes."""
    length = len(list(build()))
    loader = build()
    batches = iter(loader)
    steps = {"start": 0, "middle": 3, "last batch": length, "end": length + 1}[stop]
    for _ in range(steps):
        next(batches, None)
    state = copy.deepcopy(loader.state_dict())
    resumed = build()
    resumed.load_state_dict(state)
    return lists(batches), lists(resumed), lists(resumed)


@pytest.mark.parametrize("stop", ["start", "middle", "last batch", "end"])
@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("dataset", [lambda: ROWS, Tally, TorchCounter, Tape, Laps])
def test_both_resume_alike(dataset, workers, stop):
    def run(kind):
        return after_a_stop(
            lambda: kind(dataset(), 2, num_workers=workers, snapshot_every_n_steps=4), stop
        )

    ours = rest, resumed, _ = run(StatefulDataLoader)
    assert ours == run(torchdata.StatefulDataLoader)
    assert resumed == rest or (stop == "end" and resumed)


@pytest.mark.parametrize("dataset", [Tally, Tape])
def test_a_resumed_iterator_counts_the_whole_epoch(dataset):
    def count(kind):
        original, resumed = kind(dataset(), 2), kind(dataset(), 2)
        list(itertools.islice(original, 2))
        resumed.load_state_dict(original.state_dict())
        next(batches := iter(resumed))
        return batches._num_yielded

    assert count(StatefulDataLoader) == count(torchdata.StatefulDataLoader) == 3


def test_it_takes_torchdatas_arguments():
    theirs = inspect.signature(torchdata.StatefulDataLoader).parameters
    for kind in (stoker.StatefulDataLoader, StatefulDataLoader):
        ours = inspect.signature(kind).parameters
        for name, parameter in theirs.items():
            assert (ours[name].kind, ours[name].default) == (parameter.kind, parameter.default)
        assert kind(ROWS, snapshot_every_n_steps=None).snapshot_every_n_steps is None
        with pytest.raises(ValueError, match="snapshot_every_n_steps"):
            kind(ROWS, snapshot_every_n_steps=-1)


def seeded():
    return torch.Generator().manual_seed(3)


SAMPLING = {
    "random": lambda: {"sampler": their.RandomSampler(ROWS, generator=seeded())},
    "replacement": lambda: {
        "sampler": their.RandomSampler(ROWS, True, 70, seeded()),
        "batch_size": 16,
    },
    "distributed": lambda: {"sampler": their.StatefulDistributedSampler(ROWS, 2, 1)},
    "batches": lambda: {
        "batch_sampler": their.BatchSampler(their.RandomSampler(ROWS, generator=seeded()), 4, True),
        "batch_size": 1,
    },
}


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("sampling", SAMPLING)
def test_torchdatas_samplers_resume_through_their_own_states(sampling, workers):
    def build(kind=StatefulDataLoader):
        return kind(ROWS, **{"batch_size": 4, "num_workers": workers, **SAMPLING[sampling]()})

    steps = check_every_stop(build, epochs=2, save=through_torch_save)
    if not workers:
        first_epoch = itertools.takewhile(lambda step: step is not None, steps)
        assert lists(first_epoch) == lists(build(torchdata.StatefulDataLoader))
