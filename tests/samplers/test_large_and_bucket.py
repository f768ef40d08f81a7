import itertools
import tracemalloc
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stoker

large = st.sampled_from(
    [stoker.LazyShuffleSampler, lambda n, **k: stoker.BlockShuffleSampler(n, 4, 3, **k)]
)


@given(
    large,
    st.integers(0, 300) | st.just(10_000),
    st.integers(1, 5),
    st.booleans(),
    st.integers(-9, 9),
)
def test_ranks_cover_the_dataset(build, length, world, even, seed):
    samplers = [
        build(length, seed=seed, num_replicas=world, rank=rank, even=even) for rank in range(world)
    ]
    shares = [list(sampler) for sampler in samplers]
    assert list(map(len, shares)) == list(map(len, samplers))
    seen = [index for share in shares for index in share]
    assert set(seen) == set(range(length))
    assert len(seen) == (-(-length // world) * world if even else length)
    assert not even or len(set(map(len, shares))) == 1


@pytest.mark.parametrize("length", [2, 3, 4, 5])
def test_every_small_permutation_is_equally_likely(length):
    sampler, orders = stoker.LazyShuffleSampler(length), list(itertools.permutations(range(length)))
    counts = Counter(tuple(sampler) for _ in range(100 * len(orders)))
    chi_squared = sum((counts[order] - 100) ** 2 / 100 for order in orders)
    assert chi_squared < len(orders) + 5 * (2 * len(orders)) ** 0.5


@pytest.mark.parametrize("length", [1000, 4097, 10**10])
def test_a_lazy_shuffle_is_well_mixed(length):
    drawn = np.array(list(itertools.islice(stoker.LazyShuffleSampler(length), 1000)))
    assert len(set(drawn)) == 1000
    for other in (np.arange(1000), np.roll(drawn, 1), np.roll(drawn, 64)):
        assert abs(np.corrcoef(drawn, other)[0, 1]) < 0.13
    assert np.histogram(drawn, 10, (0, length))[0].min() > 65


def test_a_block_shuffle_stays_within_its_window():
    order = np.array(list(stoker.BlockShuffleSampler(range(6400), block_size=100, window=4)))
    windows = [set(window // 100) for window in order.reshape(-1, 400)]
    assert {len(blocks) for blocks in windows} == {4}
    assert windows != sorted(windows, key=min)
    assert np.mean(np.diff(order) == 1) < 0.02


@pytest.mark.parametrize(
    "build",
    [
        stoker.LazyShuffleSampler,
        stoker.BlockShuffleSampler,
        lambda n: stoker.BucketBatchSampler([5] * n, 4),
    ],
)
def test_epochs_advance_until_they_are_set(build):
    sampler = build(50)
    first, second = list(sampler), list(sampler)
    assert first != second
    sampler.set_epoch(0)
    assert list(sampler) == first
    with pytest.warns(UserWarning, match="set_epoch"):
        assert list(sampler) == first


def test_a_peek_does_not_put_a_rank_out_of_step():
    samplers = [stoker.LazyShuffleSampler(40, num_replicas=2, rank=rank) for rank in range(2)]
    next(iter(samplers[0]))
    epochs = [[*samplers[0], *samplers[1]] for _ in range(2)]
    assert sorted(epochs[0]) == sorted(epochs[1]) == list(range(40))
    assert epochs[0] != epochs[1]


def test_a_rank_warns_if_its_passes_never_end():
    sampler = stoker.LazyShuffleSampler(40, num_replicas=2, rank=0)
    with pytest.warns(UserWarning, match="set_epoch"):
        for _ in range(3):
            list(itertools.islice(sampler, len(sampler)))


def test_a_lazy_shuffle_holds_no_indices():
    tracemalloc.start()
    drawn = sum(1 for _ in itertools.islice(stoker.LazyShuffleSampler(10**10), 100_000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert drawn == 100_000 and peak < 500_000
    with pytest.raises(ValueError, match="must be an integer"):
        stoker.LazyShuffleSampler(1e10)


def test_ranks_are_not_split_unasked(monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert len(stoker.LazyShuffleSampler(10)) == 10
    assert stoker.LazyShuffleSampler(10, num_replicas=2).rank == 1


@given(
    st.lists(st.integers(0, 100), min_size=12, max_size=200),
    st.sampled_from([(7, None), (None, 400), (6, 450)]),
    st.integers(1, 3),
)
def test_buckets_cover_each_sample_once_within_their_limits(lengths, limits, world):
    samplers = [
        stoker.BucketBatchSampler(lengths, *limits, num_replicas=world, rank=rank)
        for rank in range(world)
    ]
    count = len(samplers[0])
    for _ in range(2):
        shares = [list(sampler) for sampler in samplers]
        assert {len(share) for share in shares} == {count}
        batches = [batch for share in shares for batch in share]
        assert sorted(itertools.chain(*batches)) == list(range(len(lengths)))
        assert max(map(len, batches)) <= (limits[0] or len(lengths))
        assert limits[1] is None or all(
            len(batch) * max(lengths[i] for i in batch) <= limits[1] for batch in batches
        )


@pytest.mark.parametrize("limits", [(64, None), (None, 8192)])
def test_buckets_need_little_padding_and_change_members(limits):
    lengths = np.random.default_rng(0).lognormal(np.log(90), 0.7, 20_000).clip(1, 512).astype(int)
    sampler = stoker.BucketBatchSampler(lengths, *limits)
    first, second = list(sampler), list(sampler)
    assert lengths.sum() / sum(len(batch) * lengths[batch].max() for batch in first) > 0.95
    assert len(set(map(frozenset, first)) & set(map(frozenset, second))) < len(first) / 10


def test_bucket_options():
    assert list(stoker.BucketBatchSampler([1, 9, 5, 3], 2, shuffle=False)) == [[1, 2], [3, 0]]
    assert list(
        map(len, stoker.BucketBatchSampler(range(23), 4, drop_last=True, num_replicas=2, rank=1))
    ) == [4, 4]
    assert list(stoker.BucketBatchSampler([], 4)) == []
    for arguments, cause in [
        (([1],), "batch_size"),
        (([1, 9], None, 8), "sample 1 has length 9"),
        (([1.5], 2), "integers"),
        (([1, -1], 2), "not negative"),
        ((stoker.Ragged.from_sequences([[1], []]), 2), "one for each sample"),
    ]:
        with pytest.raises(ValueError, match=cause):
            stoker.BucketBatchSampler(*arguments)
    with pytest.raises(ValueError, match="evenly"):
        stoker.BucketBatchSampler([1, 2, 3], 1, num_replicas=2, rank=0)
