"""The random draws of Python code in worker processes go on as in an unbroken run."""

import itertools
import json
import random

import numpy as np
import pytest
import torch

import stoker
from stoker import StatefulDataLoader
from stoker.execution.fetch import global_generators as readers
from tests.support import seeded

pytestmark = pytest.mark.filterwarnings("ignore:.*(fast-forwarded|repeats the order of epoch)")


def draw():
    """Normal draws come in pairs, so each generator holds one back half of the time."""
    return [random.gauss(0, 1), np.random.randn(), torch.randn(()).item(), random.randrange(5)]


class Noise(list):
    def __getitem__(self, index):
        drawn = draw()
        if super().__getitem__(index) is None:
            raise KeyError(index)
        return index, drawn


class Walk(Noise):
    place = 0.0

    def __getitem__(self, index):
        self.place += random.random()
        return self.place, draw()

    def state_dict(self):
        return {"place": self.place}

    def load_state_dict(self, state):
        self.place = state["place"]


class Shuffled(stoker.IterableDataset):
    def __iter__(self):
        for number in np.random.permutation(6).tolist():
            if random.random() < 0.8:
                yield number, draw()


class Filtered(stoker.IterableDataset):
    """How far a batch takes it depends on its draws."""

    done = 0

    def __iter__(self):
        while self.done < 8:
            self.done += 1
            if random.random() < 0.8:
                yield self.done, draw()
        self.done = 0

    def state_dict(self):
        return {"done": self.done}

    def load_state_dict(self, state):
        self.done = state["done"]


class ShuffledOnOpening(Filtered):
    """Its state is only right for the order that it drew at the epoch's start."""

    def __iter__(self):
        for number in np.random.permutation(4).tolist()[self.done :]:
            self.done += 1
            yield number, self.noise()
        self.done = 0

    def noise(self):
        return random.random()


def steps(loader):
    while True:
        batches = iter(loader)
        while True:
            try:
                yield next(batches)
            except KeyError:
                yield "raised"
            except StopIteration:
                break
        yield None


def save(loader):
    return json.loads(json.dumps(loader.state_dict()))


def resume(loader, state, count):
    loader.load_state_dict(state)
    return list(itertools.islice(steps(loader), count))


def build(dataset, **options):
    options = {"batch_size": 1, "num_workers": 2, "collate_fn": list, **options}
    return StatefulDataLoader(dataset, generator=seeded(), **options)


def use_pcg(worker):
    np.random.set_bit_generator(np.random.PCG64(worker))


PERSISTENT = {"persistent_workers": True}
RARELY = {"snapshot_every_n_steps": 6}
LOADERS = {
    "map-style": lambda: build(Noise(range(3)), shuffle=True),
    "persistent, with an error": lambda: build(Noise([0, None, 2, 3]), **PERSISTENT),
    "collate_fn": lambda: build(np.arange(2), num_workers=1, collate_fn=lambda _: draw()),
    "another bit generator": lambda: build(Noise(range(2)), num_workers=1, worker_init_fn=use_pcg),
    "rare snapshots": lambda: build(Walk(range(4)), num_workers=1, **RARELY, **PERSISTENT),
    "stream": lambda: build(Shuffled(), batch_size=2, num_workers=1, **PERSISTENT),
    "stream with a state": lambda: build(Filtered(), batch_size=2, **PERSISTENT),
    "stream with rare snapshots": lambda: build(Filtered(), batch_size=2, num_workers=1, **RARELY),
    "shuffled on opening": lambda: build(
        ShuffledOnOpening(), batch_size=2, num_workers=1, **PERSISTENT
    ),
}


@pytest.mark.parametrize("name", LOADERS)
def test_draws_go_on_from_every_stop(name):
    original, expected, states = LOADERS[name](), [], []
    for step in steps(original):
        expected.append(step)
        states.append(save(original))
        if expected.count(None) == 2:
            break
    for stop, state in enumerate(states[:-2], 1):
        assert resume(first := LOADERS[name](), state, 1) == [expected[stop]], stop
        rest = expected[stop + 1 : stop + 5]
        assert resume(LOADERS[name](), save(first), len(rest)) == rest, stop


def test_a_stream_keeps_an_order_from_a_generator_that_its_samples_draw_from_too():
    class Both(ShuffledOnOpening):
        noise = staticmethod(np.random.rand)

    run = steps(original := build(Both(), num_workers=1))
    before = [next(run)[0] for _ in range(2)]
    after = [batch[0] for batch in resume(build(Both(), num_workers=1), save(original), 2)]
    assert [number for number, _ in after] == [next(run)[0][0] for _ in range(2)]
    assert not {noise for _, noise in before} & {noise for _, noise in after[1:]}


@pytest.mark.parametrize("is_seeded_apart", [False, True])
def test_ranks_that_load_one_state_draw_alike_only_if_they_did_before(is_seeded_apart):
    def of_rank(rank):
        return build(
            Noise(range(12)),
            sampler=stoker.DistributedSampler(range(12), 2, rank),
            num_workers=1,
            worker_init_fn=lambda _: np.random.seed(rank * is_seeded_apart),
        )

    def numpys(batches):
        return [drawn[1] for [(_, drawn)] in batches]

    list(itertools.islice(first := of_rank(0), 3))
    unbroken = [numpys(of_rank(rank)) for rank in range(2)]
    resumed = [numpys(resume(of_rank(rank), save(first), 3)) for rank in range(2)]
    assert resumed[0] == unbroken[0][3:]
    if is_seeded_apart:
        assert not set(resumed[1]) & {*unbroken[0], *unbroken[1][:3]}
    else:
        assert resumed[1] == unbroken[1][3:]


def test_workers_that_seed_themselves_from_the_system_go_on_too():
    def make():
        return build(Noise(range(6)), worker_init_fn=lambda _: np.random.seed())

    run = steps(original := make())
    next(run), next(run)
    assert resume(make(), save(original), 4) == list(itertools.islice(run, 4))


@pytest.mark.parametrize("workers", [1, 3])
def test_another_number_of_workers_repeats_no_draws(workers):
    before = list(itertools.islice(original := build(Noise(range(10))), 4))
    after = resume(build(Noise(range(10)), num_workers=workers), save(original), 6)
    assert len({drawn[1] for [(_, drawn)] in before + after}) == 10


def test_only_generators_that_have_drawn_enlarge_a_state():
    def size(collate_fn):
        list(itertools.islice(loader := build(range(9), collate_fn=collate_fn), 2))
        return len(json.dumps(loader.state_dict()))

    assert 2 * 3000 < size(lambda _: np.random.rand()) - size(list) < 2 * 3600


def test_memory_is_read_directly_and_gives_what_the_methods_do():
    pairs = [
        (readers._quick_python_reader(), readers._read_python),
        (readers._quick_numpy_reader(), readers._read_numpy),
    ]
    for _ in range(4):
        draw()
        for quick, plain in pairs:
            assert quick is not plain and quick() == plain()
