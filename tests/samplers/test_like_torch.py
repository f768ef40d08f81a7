import copy
import pickle
import warnings

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils import data

import stoker
from tests.support import run_python, seeded

seeds = st.integers(-(2**63), 2**64 - 1)


def assert_same_epochs(build, seed, source):
    """`build(module, generator)` gives torch's epochs and leaves the generator where torch does."""
    theirs = torch.Generator().manual_seed(seed) if source != "global" else None
    torch.manual_seed(seed)
    sampler = build(data, theirs)
    expected = [list(sampler) for _ in range(3)]
    following = torch.randperm(9, generator=theirs).tolist()

    ours = {"stoker": seeded(seed), "torch": torch.Generator().manual_seed(seed), "global": None}[
        source
    ]
    torch.manual_seed(seed)
    sampler = build(stoker, ours)
    assert [list(sampler) for _ in range(3)] == expected
    assert len(sampler) == len(expected[0])
    assert list(stoker.SubsetRandomSampler(range(9), ours)) == following


sources = st.sampled_from(["stoker", "torch", "global"])


@given(
    seeds,
    sources,
    st.integers(1, 700) | st.just(9000),
    st.booleans(),
    st.none() | st.integers(1, 2000),
)
def test_random(seed, source, length, replacement, count):
    assert_same_epochs(
        lambda m, g: m.RandomSampler(range(length), replacement, count, g), seed, source
    )


@given(seeds, sources, st.lists(st.integers(-5, 10**12) | st.text(max_size=2), max_size=30))
def test_subset(seed, source, indices):
    assert_same_epochs(lambda m, g: m.SubsetRandomSampler(indices, g), seed, source)


@given(
    seeds,
    sources,
    st.lists(st.floats(1e-6, 1e6), min_size=1, max_size=60),
    st.booleans(),
    st.data(),
)
def test_weighted(seed, source, weights, replacement, more):
    count = more.draw(st.integers(1, 200 if replacement else len(weights)))
    weights = [0.0, *weights, 0.0]
    assert_same_epochs(
        lambda m, g: m.WeightedRandomSampler(weights, count, replacement, g), seed, source
    )


@given(seeds, st.integers(1, 90), st.integers(1, 100), st.booleans())
def test_batches(seed, length, size, drop_last):
    assert_same_epochs(
        lambda m, g: m.BatchSampler(m.RandomSampler(range(length), generator=g), size, drop_last),
        seed,
        "stoker",
    )


@given(
    st.integers(0, 60) | st.just(9001),
    st.integers(1, 9),
    st.booleans(),
    st.booleans(),
    st.integers(0, 2**40),
)
def test_distributed(length, world, shuffle, drop_last, seed):
    for rank in range(world):
        ours, theirs = (
            m.DistributedSampler(range(length), world, rank, shuffle, seed, drop_last)
            for m in (stoker, data)
        )
        for epoch in (0, 5):
            ours.set_epoch(epoch)
            theirs.set_epoch(epoch)
            assert list(ours) == list(theirs)
            assert len(ours) == len(theirs)


@given(st.integers(0, 60), st.integers(1, 9))
def test_uneven_shares_hold_each_sample_once(length, world):
    shares = [
        stoker.DistributedSampler(range(length), world, rank, even=False) for rank in range(world)
    ]
    lists = [list(share) for share in shares]
    assert sorted(index for share in lists for index in share) == list(range(length))
    assert list(map(len, shares)) == list(map(len, lists))


@pytest.mark.parametrize("length", [2**28 - 1, 2**28, 2**40])
def test_wide_integers(length):
    assert_same_epochs(lambda m, g: m.RandomSampler(range(length), True, 40, g), 3, "stoker")


def test_the_shuffle_that_torch_uses_for_very_long_datasets():
    length = 2**32 // 20
    theirs, ours = torch.Generator().manual_seed(1), seeded(1)
    expected = torch.randperm(length, generator=theirs, dtype=torch.int32)[:50].tolist()
    assert list(stoker.RandomSampler(range(length), num_samples=50, generator=ours)) == expected
    np.testing.assert_array_equal(ours.get_state()[24:], theirs.get_state()[24:])


def test_more_weights_than_torch_takes():
    weights = np.zeros(2**24 + 10)
    weights[[3, -1]] = 1, 3
    drawn = list(stoker.WeightedRandomSampler(weights, 4000, generator=seeded()))
    assert set(drawn) == {3, 2**24 + 9}
    assert 900 < drawn.count(3) < 1100


@pytest.mark.parametrize(
    "build",
    [
        lambda m: m.RandomSampler([]),
        lambda m: m.RandomSampler([1], replacement=1),
        lambda m: m.RandomSampler([1], num_samples=0),
        lambda m: m.WeightedRandomSampler([1.0], True),
        lambda m: m.WeightedRandomSampler([[1.0]], 1),
        lambda m: m.WeightedRandomSampler([1.0], 1, replacement=0),
        lambda m: list(m.WeightedRandomSampler([1.0], 2, replacement=False)),
        lambda m: list(m.WeightedRandomSampler([0.0, 0.0], 2)),
        lambda m: list(m.WeightedRandomSampler([1.0, -1.0], 2)),
        lambda m: list(m.WeightedRandomSampler([1.0, float("nan")], 2)),
        lambda m: m.BatchSampler([], 0, False),
        lambda m: m.BatchSampler([], 2.0, False),
        lambda m: m.BatchSampler([], 1, None),
        lambda m: m.DistributedSampler([1], 2, 2),
        lambda m: m.DistributedSampler([1]),
        lambda m: m.random_split(range(5), [2, 2]),
        lambda m: m.random_split(range(5), [1.5, -0.5]),
    ],
)
def test_mistakes_raise_what_torch_raises(build):
    with pytest.raises(Exception) as theirs:
        build(data)
    with pytest.raises(theirs.type):
        build(stoker)


@given(seeds, st.integers(10, 200), st.sampled_from([[0.8, 0.2], [0.3, 0.3, 0.4], None]))
def test_random_split(seed, length, fractions):
    lengths = fractions or [3, length - 7, 4]
    theirs = data.random_split(range(length), lengths, torch.Generator().manual_seed(seed))
    ours = stoker.random_split(range(length), lengths, seeded(seed))
    assert [part.indices for part in ours] == [part.indices for part in theirs]


def test_states_pass_between_the_two_kinds_of_generator():
    theirs = torch.Generator().manual_seed(5)
    torch.randperm(700, generator=theirs)
    ours = stoker.Generator().set_state(theirs.get_state())
    for clone in (copy.deepcopy(ours), pickle.loads(pickle.dumps(ours)), ours):
        assert clone.initial_seed() == 5
        back = torch.Generator().set_state(torch.from_numpy(clone.get_state()))
        assert (
            list(stoker.SubsetRandomSampler(range(50), clone))
            == torch.randperm(50, generator=back).tolist()
        )
    assert stoker.Generator().initial_seed() == torch.Generator().initial_seed()


def test_manual_seed_works_without_torch_and_takes_over_from_it():
    torch.manual_seed(11)
    expected = list(data.RandomSampler(range(20)))
    code = """
        import sys, stoker
        stoker.manual_seed(11)
        print(list(stoker.RandomSampler(range(20))), "torch" in sys.modules)
    """
    assert run_python(code) == f"{expected} False"
    stoker.manual_seed(11)
    torch.manual_seed(12)
    assert list(stoker.RandomSampler(range(20))) == expected


def test_a_numpy_generator_is_refused():
    with pytest.raises(TypeError, match=r"stoker\.Generator or a torch\.Generator"):
        list(stoker.RandomSampler(range(3), generator=np.random.default_rng()))


@pytest.mark.parametrize("names", [("RANK", "WORLD_SIZE"), ("SLURM_PROCID", "SLURM_NTASKS")])
def test_rank_from_the_environment(monkeypatch, names):
    for name, value in zip(names, "14", strict=True):
        monkeypatch.setenv(name, value)
    assert list(stoker.DistributedSampler(range(8), shuffle=False)) == [1, 5]


def test_a_repeated_epoch_warns_once():
    sampler = stoker.DistributedSampler(range(8), 2, 0)
    loader = stoker.DataLoader(list(range(8)), 2, sampler=sampler)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for epoch in range(2):
            sampler.set_epoch(epoch)
            list(loader)
        assert not caught
        list(loader), list(loader)
    assert ["set_epoch" in str(warning.message) for warning in caught] == [True]


def test_epochs_that_are_broken_off_warn_too():
    sampler = stoker.DistributedSampler(range(8), 2, 0)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for epoch in range(3):
            sampler.set_epoch(epoch)
            next(iter(sampler)), next(iter(sampler))
    with pytest.warns(UserWarning, match="epoch 2"):
        next(iter(sampler))


def test_more_draws_than_memory_holds():
    with pytest.raises(MemoryError):
        next(iter(stoker.WeightedRandomSampler([1, 2], 10**18)))


def test_fractions_whose_sum_rounds_past_one():
    parts = stoker.random_split(range(100), [0.33, 0.56, 0.11])
    assert list(map(len, parts)) == [33, 56, 11]


def test_ranks_must_be_integers():
    with pytest.raises(ValueError, match=r"rank must be an integer.*'0'"):
        stoker.DistributedSampler(range(4), "2", "0")
