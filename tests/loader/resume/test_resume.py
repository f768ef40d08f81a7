import itertools
import json
import pickle
import signal
import subprocess

import numpy as np
import pytest
import torch

import stoker
from stoker import StatefulDataLoader
from tests.loader.resume.kinds import PlainStream
from tests.loader.resume.stopping import check_every_stop, through_json
from tests.support import assert_same, python_command, seeded, training_recipe

pytestmark = pytest.mark.filterwarnings("ignore:.*(repeats the order of epoch|same first batch)")
ROWS = stoker.ArrayDataset(np.arange(11))


SAMPLING = {
    "in order": dict,
    "shuffled": lambda: {"shuffle": True, "generator": seeded()},
    "global": lambda: {"shuffle": True},
    "torch generator": lambda: {
        "shuffle": True,
        "generator": torch.Generator().manual_seed(1),
        "drop_last": True,
    },
    "replacement": lambda: {
        "sampler": stoker.RandomSampler(ROWS, True, 40, seeded()),
        "batch_size": 15,
    },
    "subset": lambda: {
        "sampler": stoker.SubsetRandomSampler([1, 3, 5, 7, 9]),
        "generator": seeded(),
    },
    "weighted": lambda: {
        "sampler": stoker.WeightedRandomSampler(np.arange(11), 8, generator=seeded(2)),
        "generator": seeded(),
    },
    "distributed": lambda: {"sampler": stoker.DistributedSampler(ROWS, 2, 1)},
    "lazy": lambda: {"sampler": stoker.LazyShuffleSampler(ROWS)},
    "lazy ranks": lambda: {"sampler": stoker.LazyShuffleSampler(ROWS, num_replicas=2, rank=0)},
    "blocks": lambda: {"sampler": stoker.BlockShuffleSampler(ROWS, 2, 2), "batch_size": 3},
    "block ranks": lambda: {
        "sampler": stoker.BlockShuffleSampler(ROWS, 2, 1, num_replicas=2, rank=1),
        "batch_size": None,
    },
    "buckets": lambda: {"batch_sampler": stoker.BucketBatchSampler([3] * 11, 4), "batch_size": 1},
    "unbatched": lambda: {"sampler": stoker.RandomSampler(ROWS, num_samples=3), "batch_size": None},
}


@pytest.mark.parametrize("sampling", SAMPLING)
@pytest.mark.parametrize(("before", "after"), [(0, 0), (0, 3), (2, 0), (1, 2)])
def test_every_stop_with_any_worker_count(sampling, before, after):
    def build(workers, kind=StatefulDataLoader):
        return kind(ROWS, **{"batch_size": 4, "num_workers": workers, **SAMPLING[sampling]()})

    expected = check_every_stop(lambda: build(before), lambda: build(after))
    torch.manual_seed(0)
    plain = build(before, stoker.DataLoader)
    assert_same([step for _ in range(3) for step in [*plain, None]], expected)


@pytest.mark.parametrize("options", [{}, {"persistent_workers": True}, {"worker_mode": "process"}])
def test_augmentation_goes_on_as_it_would_have(folder, options):
    dataset = stoker.ImageFolder(folder, training_recipe(8))
    check_every_stop(
        lambda: StatefulDataLoader(dataset, 9, True, num_workers=2, generator=seeded(), **options),
        epochs=2,
    )


def test_delivered_samples_are_not_fetched_again_and_raised_batches_count():
    fetched = []

    class Logged(list):
        def __getitem__(self, index):
            fetched.append(index)
            if index in (1, 2):
                raise (OSError if index == 1 else KeyError)(index)
            return index

    def build():
        return StatefulDataLoader(Logged(range(5)), on_error="skip")

    batches = iter(loader := build())
    with pytest.warns(UserWarning, match="skipped"), pytest.raises(KeyError):
        next(batches), next(batches)
    resumed = build()
    resumed.load_state_dict(through_json(loader))
    fetched.clear()
    assert np.concatenate(list(resumed)).tolist() == fetched == [3, 4]


def test_after_kill_9(folder, tmp_path):
    code = """
        import json, os, sys, stoker
        from stoker import transforms as T
        stoker.manual_seed(5)
        dataset = stoker.ImageFolder(sys.argv[1], T.Compose([T.RandomResizedCrop(8), T.ToTensor()]))
        loader = stoker.StatefulDataLoader(dataset, 4, True, num_workers=2)
        for step, _ in enumerate(loader):
            with open(sys.argv[2], "w") as file:
                json.dump(loader.state_dict(), file)
            if step == 1:
                os.kill(os.getpid(), 9)
    """
    assert (
        subprocess.run(python_command(code, folder, tmp_path / "state.json")).returncode
        == -signal.SIGKILL
    )
    recipe = stoker.transforms.Compose(
        [stoker.transforms.RandomResizedCrop(8), stoker.transforms.ToTensor()]
    )
    resumed = StatefulDataLoader(stoker.ImageFolder(folder, recipe), 4, True)
    resumed.load_state_dict(json.loads((tmp_path / "state.json").read_text()))
    batches = [*resumed, *resumed]
    stoker.manual_seed(5)
    whole = stoker.DataLoader(resumed.dataset, 4, True)
    assert_same(batches, [*whole, *whole][2:])


@pytest.mark.parametrize("module", [stoker, torch.utils.data])
@pytest.mark.parametrize("worlds", [(2, 3, 2), (3, 1, 4)])
def test_another_number_of_ranks(module, worlds):
    dataset, state, seen = stoker.ArrayDataset(np.arange(47)), None, []
    for world, steps in zip(worlds, (3, 2, None), strict=True):
        loaders = [
            StatefulDataLoader(
                dataset, world + 1, sampler=module.DistributedSampler(dataset, world, rank)
            )
            for rank in range(world)
        ]
        shares = []
        for loader in loaders:
            loader.sampler.set_epoch(4) if state is None else loader.load_state_dict(state)
            shares.append(
                np.concatenate([batch for (batch,) in itertools.islice(loader, steps)]).tolist()
            )
        assert len(set(map(len, shares))) == 1
        seen += itertools.chain(*shares)
        state = through_json(loaders[0])
    assert set(seen) == set(range(47)) and len(seen) < 47 + worlds[-1]


@pytest.mark.parametrize("steps", [1, 3])
def test_set_epoch_to_a_later_epoch_leaves_the_saved_one(steps):
    def build():
        return StatefulDataLoader(ROWS, 4, sampler=stoker.DistributedSampler(ROWS, 1, 0))

    original, resumed = build(), build()
    list(itertools.islice(original, steps))
    resumed.load_state_dict(through_json(original))
    for loader in (original, resumed):
        loader.sampler.set_epoch(1)
    assert_same(list(resumed), list(original))


def test_a_loaded_state_survives_idle_iterators_and_pickling():
    loader = StatefulDataLoader(ROWS, 4, True, num_workers=2, generator=seeded())
    next(batches := iter(loader))
    resumed = StatefulDataLoader(ROWS, 4, True, num_workers=2, generator=seeded(7))
    resumed.load_state_dict(loader.state_dict())
    iter(resumed)
    assert_same(list(pickle.loads(pickle.dumps(resumed))), list(batches))


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (lambda: StatefulDataLoader(np.arange(12), 4, True), r"len\(dataset\)=11.*=12"),
        (lambda: StatefulDataLoader(ROWS, 4), "sampler='RandomSampler'"),
        (lambda: StatefulDataLoader(ROWS, 5, True), "batch_size=4"),
        (
            lambda: StatefulDataLoader(ROWS, 4, sampler=stoker.RandomSampler(ROWS, True)),
            "replacement",
        ),
        (lambda: StatefulDataLoader(ROWS, 4, True, generator=seeded()), "generator='global'"),
        (lambda: StatefulDataLoader(PlainStream(), 4), "dataset='map-style'"),
        (lambda: StatefulDataLoader(ROWS, 4, True, in_order=False), "in_order"),
    ],
)
def test_another_loaders_state_is_refused(other, cause):
    next(iter(loader := StatefulDataLoader(ROWS, 4, True)))
    state = loader.state_dict()
    with pytest.raises(ValueError, match=cause):
        other().load_state_dict(state)


def test_other_refusals():
    loader = StatefulDataLoader(PlainStream(), num_workers=2)
    state = loader.state_dict()
    for bad, cause in [
        ({}, "no version"),
        ({**state, "version": 3}, "version 3"),
        ({**state, "generators": {"global": "abc"}}, "damaged"),
        ({**state, "epoch": {}}, "damaged"),
    ]:
        with pytest.raises(ValueError, match=cause):
            loader.load_state_dict(bad)
    with pytest.raises(ValueError, match="num_workers=2"):
        StatefulDataLoader(PlainStream(), num_workers=3).load_state_dict(state)


def test_batching_and_ranks_may_change_between_epochs():
    def build(batch_size, ranks):
        sampler = stoker.LazyShuffleSampler(ROWS, num_replicas=ranks, rank=0)
        return StatefulDataLoader(ROWS, batch_size, sampler=sampler)

    original, resumed, expected = build(4, 2), build(2, 3), build(2, 3)
    list(original), list(expected)
    resumed.load_state_dict(through_json(original))
    assert_same(list(resumed), list(expected))


def test_the_state_follows_the_loop_and_not_a_peek():
    original, resumed = (StatefulDataLoader(ROWS, 2, True) for _ in range(2))
    next(batches := iter(original))
    next(iter(original))
    next(batches)
    resumed.load_state_dict(through_json(original))
    assert_same(list(resumed), list(batches))


@pytest.mark.parametrize("sampling", ["lazy", "distributed"])
def test_set_epoch_between_iter_and_the_first_batch(sampling):
    def build():
        return StatefulDataLoader(ROWS, 2, **SAMPLING[sampling]())

    original, resumed = build(), build()
    batches = iter(original)
    original.sampler.set_epoch(5)
    next(batches)
    resumed.load_state_dict(through_json(original))
    assert_same(list(resumed), list(batches))


def test_a_lazy_shuffle_jumps_to_its_position():
    def build(**share):
        rows = range(10**15)
        return StatefulDataLoader(rows, 4, sampler=stoker.LazyShuffleSampler(rows, **share))

    next(iter(loader := build()))
    state = through_json(loader)
    state["epoch"] |= {"samples": 10**15 // 2, "batches": 10**15 // 8, "pulls": 10**15 // 8}
    loader.load_state_dict(state)
    assert_same(next(iter(loader)), next(iter(build(num_replicas=2, rank=1))))


def test_a_rank_with_a_longer_share_loads_rank_0s_state():
    def build(rank):
        sampler = stoker.LazyShuffleSampler(ROWS, num_replicas=2, rank=rank, even=False)
        return StatefulDataLoader(ROWS, 4, sampler=sampler)

    first, second = build(0), build(1)
    list(itertools.islice(first, 2))
    second.load_state_dict(through_json(first))
    assert list(second) == []


class Noise(list):
    def __getitem__(self, index):
        return torch.rand(()).item()


def test_what_python_code_draws():
    check_every_stop(lambda: StatefulDataLoader(Noise(range(6)), 2, True))

    original, resumed = (StatefulDataLoader(Noise(range(2)), num_workers=1) for _ in range(2))
    next(batches := iter(original))
    state = through_json(original)
    expected = [*batches, *original]
    resumed.load_state_dict(state)
    assert_same([*resumed, *resumed], expected)


@pytest.mark.parametrize(("before", "after"), [(2, 0), (0, 2)])
def test_later_epochs_when_workers_become_or_stop_being_persistent(folder, before, after):
    def build(workers):
        options = {"num_workers": workers, "persistent_workers": workers > 0}
        dataset = stoker.ImageFolder(folder, training_recipe(8))
        return StatefulDataLoader(dataset, 12, True, generator=seeded(), **options)

    check_every_stop(lambda: build(before), lambda: build(after))


def test_workers_that_are_no_longer_persistent_draw_anew_in_each_epoch():
    def build(**options):
        return StatefulDataLoader([0], num_workers=1, collate_fn=draw, **options)

    def draw(_):
        return np.random.rand()

    first, second = build(persistent_workers=True), build()
    list(first)
    second.load_state_dict(first.state_dict())
    assert len({number for _ in range(3) for number in second}) == 3
