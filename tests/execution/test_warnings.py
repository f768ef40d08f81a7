"""Silent faults of workers are named once, and sound datasets are left in peace."""

import contextlib
import functools
import random
import shutil
import tarfile
import types
import warnings
import zipfile

import numpy as np
import pytest
import torch

import stoker
from tests.execution import kit


def warnings_of(loader):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        list(loader), list(loader)
    return [warning for warning in caught if warning.category is UserWarning]


def test_a_stream_that_every_worker_replays(mode):
    stream = kit.Stream(lambda: map(kit.picture, range(4)))
    (warning,) = warnings_of(kit.loader(stream, 2, **mode))
    assert "stoker.shard" in str(warning.message)
    assert warning.filename == __file__


def test_sound_streams(mode):
    split = kit.Stream(lambda: (kit.picture(index)[0] for index in stoker.shard(range(4))))
    assert not warnings_of(kit.loader(split, **mode))
    assert not warnings_of(kit.loader(kit.Stream(lambda: range(4)), num_workers=1, **mode))
    assert not warnings_of(kit.loader(kit.Calls(4, lambda index: 0), **mode))


class Noisy:
    def __init__(self, rng):
        self.transform = types.SimpleNamespace(rng=rng)

    def __len__(self):
        return 4

    def __getitem__(self, index):
        return self.transform.rng.random()


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_a_stored_generator(make):
    (warning,) = warnings_of(kit.loader(stoker.Subset(Noisy(make(0)), range(4))))
    assert "dataset.dataset.transform.rng" in str(warning.message)


def test_each_loader_warns_once_whatever_its_sampler():
    shared = stoker.BatchSampler(range(4), 2, drop_last=False)
    for batches in (shared, shared, [[0, 1], [2, 3]]):
        loader = kit.loader(Noisy(np.random.default_rng(0)), batch_sampler=batches)
        assert len(warnings_of(loader)) == 1


def replace(worker):
    stoker.get_worker_info().dataset.transform.rng = np.random.default_rng(worker)


def reseed(worker):
    stoker.get_worker_info().dataset.transform.rng.seed(worker + 1)


@pytest.mark.parametrize(
    "options",
    [
        {"worker_init_fn": replace},
        {"worker_init_fn": reseed},
        {"worker_mode": "thread"},
        {"num_workers": 1, "persistent_workers": True},
    ],
)
def test_a_stored_generator_that_does_not_repeat(options):
    assert not warnings_of(kit.loader(Noisy(np.random.RandomState(0)), **options))


def test_a_stored_generator_that_is_not_drawn_from():
    dataset = kit.Calls(4)
    dataset.rng = np.random.default_rng(0)
    assert not warnings_of(kit.loader(dataset))


class Slotted:
    __slots__ = ("rng",)

    def __init__(self, rng):
        self.rng = rng

    def __call__(self, index):
        return self.rng.random()


SHARED_RNG = random.Random(0)


@pytest.mark.parametrize(
    ("sample", "place"),
    [
        (Slotted(random.Random(0)), "random.Random that it stores (dataset.function.rng)"),
        (lambda index: SHARED_RNG.random(), "the global SHARED_RNG"),
        (
            functools.partial(lambda g, index: torch.rand((), generator=g), torch.Generator()),
            "torch.Generator that it stores (dataset.function.args[0])",
        ),
    ],
)
def test_other_stored_generators(sample, place):
    (warning,) = warnings_of(kit.loader(kit.Calls(4, sample)))
    assert place in str(warning.message)


def test_generators_that_differ_between_workers_anyway():
    own, default, system = torch.Generator(), torch.default_generator, random.SystemRandom()
    draw = random.random

    def sample(index):
        seeded = torch.rand((), generator=own.manual_seed(index + 1))
        return seeded + torch.rand((), generator=default) + system.random() + draw()

    assert not warnings_of(kit.loader(kit.Calls(4, sample)))


class Archived:
    def __init__(self, folder, kind, reopens=False):
        for name in "abcd":
            (folder / name).write_bytes(name.encode() * 20_000)
        self.path = shutil.make_archive(folder.parent / f"{folder.name}-all", kind, folder)
        self.kind, self.reopens = kind, reopens
        self.open()

    def open(self):
        self.archive = (zipfile.ZipFile if self.kind == "zip" else tarfile.open)(self.path)

    def __len__(self):
        return 4

    def __getitem__(self, index):
        if self.reopens:
            self.open()
        name = "abcd"[index]
        # The other worker may move the position at any moment.
        with contextlib.suppress(Exception):
            archive = self.archive
            archive.read(name) if self.kind == "zip" else archive.extractfile(f"./{name}").read()
        return index


@pytest.mark.parametrize("kind", ["tar", "gztar", "zip"])
def test_an_archive_that_forked_workers_share(tmp_path, kind):
    (warning,) = warnings_of(kit.loader(Archived(tmp_path, kind)))
    assert "(dataset.archive." in str(warning.message)
    assert not warnings_of(kit.loader(Archived(tmp_path, kind), num_workers=1))
    assert not warnings_of(kit.loader(Archived(tmp_path, kind, reopens=True)))


def jitter():
    return SHARED_RNG.random()


class Augmenter:
    rng = random.Random(1)

    def __call__(self, index):
        return self.draw() if index % 2 else self.rng.random()

    def draw(self):
        return 0.0


class Derived(Augmenter):
    pass


class WithHelper(Augmenter):
    rng = random.SystemRandom()

    def draw(self):
        return jitter()


@pytest.mark.parametrize(
    ("sample", "place"),
    [
        (Derived(), "dataset.function.rng"),
        (WithHelper(), "the global SHARED_RNG"),
        (functools.partial(lambda draw, index: draw(), random.Random(2).random), "__self__"),
        (functools.partial(lambda bits, index: bits.random_raw() % 9, np.random.PCG64(0)), "args"),
    ],
)
def test_a_generator_behind_a_base_class_a_helper_or_a_method(sample, place):
    (warning,) = warnings_of(kit.loader(kit.Calls(4, sample), 2))
    assert place in str(warning.message)
