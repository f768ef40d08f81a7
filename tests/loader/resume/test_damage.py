"""A damaged state raises ValueError, or else resumes as the sound one does."""

import base64
import contextlib
import copy
import itertools
import json
import tracemalloc
import zlib

import numpy as np
import pytest

import stoker
from stoker import StatefulDataLoader
from tests.loader.resume import test_stored_states as stored
from tests.loader.resume.kinds import StatefulSampler, StatefulStream, StreamOfCursors, Tally
from tests.loader.resume.stopping import through_json
from tests.support import seeded

pytestmark = pytest.mark.filterwarnings("ignore:.*(fast-forwarded|repeats the order of epoch)")
ROWS = np.arange(40)
MISSING = object()
WRONG = [MISSING, None, True, -2, 1, 10**9, 2**70, 0.5, "x", [], [[]], {}, {"x": 1}]


class Bottomless(stoker.IterableDataset):
    """Endless for any sound state. It fails where it would have been read for ever."""

    def __iter__(self):
        yield from itertools.islice(itertools.cycle(range(40)), 100_000)
        pytest.fail("read without end")


def on_other_ranks():
    def build(ranks):
        sampler = stoker.BucketBatchSampler(ROWS, 2, num_replicas=ranks, rank=0)
        return StatefulDataLoader(ROWS, batch_sampler=sampler, generator=seeded())

    next(iter(first := build(2)))
    (second := build(3)).load_state_dict(first.state_dict())
    return second


LOADERS = {
    "shuffled": lambda: StatefulDataLoader(ROWS, 4, True, generator=seeded()),
    "lazy": lambda: StatefulDataLoader(ROWS, 4, sampler=stoker.LazyShuffleSampler(ROWS)),
    "distributed": lambda: StatefulDataLoader(
        ROWS, 4, sampler=stoker.DistributedSampler(ROWS, 2, 0)
    ),
    "buckets on other ranks": on_other_ranks,
    "endless sampler": lambda: StatefulDataLoader(ROWS, 4, sampler=Bottomless()),
    "endless stream": lambda: StatefulDataLoader(Bottomless(), 4),
    "sampler state": lambda: StatefulDataLoader(np.arange(999), 2, sampler=StatefulSampler()),
    "map-style state": lambda: StatefulDataLoader(Tally(), 2),
    "stream state": lambda: StatefulDataLoader(StatefulStream(), 2, snapshot_every_n_steps=3),
    "iterator state": lambda: StatefulDataLoader(StreamOfCursors(), 2),
}


def paths(node, prefix=()):
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    for key in keys:
        yield (*prefix, key)
        yield from paths(node[key], (*prefix, key))


def damaged(state, values=WRONG):
    for path, value in itertools.product(paths(state), values):
        parent = result = copy.deepcopy(state)
        for key in path[:-1]:
            parent = parent[key]
        if value is MISSING:
            del parent[path[-1]]
        else:
            parent[path[-1]] = value
        yield (path, value), result


def next_batches(loader):
    return [batch.tolist() for _ in range(2) for batch in itertools.islice(loader, 3)]


@pytest.mark.parametrize("name", LOADERS)
def test_any_one_damaged_field_is_refused_at_loading(name):
    original = LOADERS[name]()
    list(itertools.islice(original, 2))
    state, resumed = through_json(original), LOADERS[name]()
    resumed.load_state_dict(state)
    expected = next_batches(resumed)
    for damage, bad in damaged(state):
        resumed = LOADERS[name]()
        before = resumed.state_dict()
        try:
            resumed.load_state_dict(bad)
        except ValueError:
            assert resumed.state_dict() == before, damage
        else:
            assert next_batches(resumed) == expected, damage


@pytest.mark.parametrize("name", ["shuffled", "between epochs", "distributed", "lazy", "blocks"])
def test_a_state_without_checksums_raises_nothing_else(name):
    for damage, bad in damaged(stored.stored(name)["state"]):
        loader = stored.build(name)
        try:
            loader.load_state_dict(bad)
            next(iter(loader), None)
        except Exception as error:
            assert type(error) is ValueError, damage


@pytest.mark.parametrize("name", ["endless sampler", "endless stream"])
def test_an_absurd_count_without_checksums(name):
    next(iter(loader := LOADERS[name]()))
    state = through_json(loader)
    del state["checksums"]
    for _, bad in damaged(state, [10**12]):
        with contextlib.suppress(ValueError):
            loader.load_state_dict(bad)
            assert next(iter(loader)).tolist() == [4, 5, 6, 7]


def test_a_generator_state_that_inflates_is_not_inflated():
    state = stored.stored("shuffled")["state"]
    state["generators"]["loader"] = base64.b64encode(zlib.compress(bytes(50_000_000))).decode()
    loader = stored.build("shuffled")
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="too large"):
            loader.load_state_dict(state)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 5_000_000


@pytest.mark.parametrize("workers", [0, 1])
def test_a_state_that_the_dataset_refuses(workers):
    next(iter(loader := StatefulDataLoader(Tally(), 2, num_workers=workers)))
    state = json.loads(json.dumps(loader.state_dict()).replace("total", "sum"))
    del state["checksums"]
    with pytest.raises(ValueError, match="load_state_dict raised KeyError"):
        loader.load_state_dict(state)


def test_a_refusal_leaves_an_iterator_running():
    next(batches := iter(loader := StatefulDataLoader(ROWS, 4)))
    for bad in (None, [], "state", loader.state_dict() | {"key": None}):
        with pytest.raises(ValueError):
            loader.load_state_dict(bad)
    assert next(batches).tolist() == [4, 5, 6, 7]


def test_a_stream_that_has_become_shorter():
    class Numbers(stoker.IterableDataset):
        count = 20

        def __iter__(self):
            return iter(range(self.count))

    list(itertools.islice(loader := StatefulDataLoader(Numbers(), 2), 5))
    loader.load_state_dict(loader.state_dict())
    loader.dataset.count = 3
    with pytest.raises(ValueError, match="gave only 3"):
        list(loader)
