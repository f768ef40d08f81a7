"""Users keep their states, so the files of a released version are never written anew."""

import json
import random
from pathlib import Path

import numpy as np
import pytest
import torch

import stoker
from tests.loader.resume.kinds import Lap, StatefulSampler, StatefulStream, Tally
from tests.support import assert_same, seeded

ROWS = np.arange(211)
# For each stored state: the loader's arguments, and how many batches it had delivered.
CASES = {
    "shuffled": (lambda: {"shuffle": True, "generator": seeded(), "num_workers": 2}, 1),
    "between epochs": (lambda: {"shuffle": True, "generator": seeded()}, 53),
    "distributed": (lambda: {"sampler": stoker.DistributedSampler(ROWS, 2, 1)}, 2),
    "lazy": (lambda: {"sampler": stoker.LazyShuffleSampler(ROWS)}, 55),
    "blocks": (lambda: {"sampler": stoker.BlockShuffleSampler(ROWS, 4, 2)}, 3),
    "own sampler": (lambda: {"sampler": StatefulSampler()}, 4),
    "stream": (lambda: {"dataset": StatefulStream(), "num_workers": 2}, 3),
}


class LapSampler:
    lap = 0

    def __iter__(self):
        return Lap(self)


RARELY = {"batch_size": 2, "snapshot_every_n_steps": 6}
# These have the fields that version 1 gained later, checksums among them.
LATER_CASES = {
    "map-style state": (lambda: {**RARELY, "dataset": Tally(), "num_workers": 2}, 5),
    "rare snapshots": (lambda: {**RARELY, "dataset": StatefulStream()}, 3),
    "sampler's iterator": (lambda: {"sampler": LapSampler()}, 1),
}


def build(name):
    options = (CASES | LATER_CASES)[name][0]()
    return stoker.StatefulDataLoader(**{"dataset": ROWS, "batch_size": 4} | options)


def stored(name):
    file = "states-version-1.json" if name in CASES else "states-version-1-extended.json"
    return json.loads(Path(__file__).with_name(file).read_text())[name]


@pytest.mark.filterwarnings("ignore:.*repeats the order of epoch")
@pytest.mark.parametrize("name", CASES | LATER_CASES)
def test_version_1(name):
    loader = build(name)
    loader.load_state_dict(stored(name)["state"])
    batches = [batch.tolist() for _ in range(2) for batch in loader]
    assert [batches[0], batches[-2], len(batches)] == stored(name)["then"]


class Noise(list):
    def __getitem__(self, index):
        return [index, random.random(), np.random.rand(), torch.rand(()).item()]


def on_ranks(name, ranks):
    """Each stored state of version 2 is from 2 batches on 2 ranks, and then 2 on 3."""
    share = {"num_replicas": ranks, "rank": 1}
    if name == "buckets":
        sampler = stoker.BucketBatchSampler(ROWS % 7 + 1, None, 10 * ranks, **share)
        return stoker.StatefulDataLoader(ROWS, batch_sampler=sampler)
    if name == "draws":
        sampler = stoker.LazyShuffleSampler(ROWS, **share)
        return stoker.StatefulDataLoader(
            Noise(ROWS), ranks, sampler=sampler, num_workers=1, collate_fn=np.array
        )
    sampler = stoker.BlockShuffleSampler(ROWS, 4, 2, **share)
    return stoker.StatefulDataLoader(ROWS, ranks, sampler=sampler)


@pytest.mark.parametrize("name", ["blocks", "buckets", "draws"])
def test_version_2(name):
    kept = json.loads(Path(__file__).with_name("states-version-2.json").read_text())[name]
    (loader := on_ranks(name, 4)).load_state_dict(kept["state"])
    batches = [batch.tolist() for batch in loader]
    assert [batches[0], batches[-1], len(batches)] == kept["then"]


def test_a_stored_state_goes_on_in_torchs_order():
    loader = build("shuffled")
    loader.generator.manual_seed(99)
    loader.load_state_dict(stored("shuffled")["state"])
    whole = torch.utils.data.DataLoader(ROWS, 4, True, generator=torch.Generator().manual_seed(0))
    assert_same([*loader, *loader], [*whole, *whole][1:])
