"""The number of ranks and the batch size change in mid-epoch."""

import collections
import itertools
import random

import numpy as np
import pytest

import stoker
import stoker.torch
from stoker import StatefulDataLoader
from tests.loader.resume.stopping import through_json
from tests.support import assert_same, seeded, training_recipe

pytestmark = pytest.mark.filterwarnings("ignore:.*repeats the order of epoch")


def lengths(count):
    return np.random.default_rng(0).integers(1, 10, count)


SAMPLERS = {
    "distributed": lambda n, **share: stoker.DistributedSampler(range(n), **share),
    "lazy": lambda n, **share: stoker.LazyShuffleSampler(n, **share),
    "blocks": lambda n, **share: stoker.BlockShuffleSampler(n, 3, 2, **share),
}
BUCKETS = {
    "buckets": lambda size: {"batch_size": size + 1},
    "tokens": lambda size: {"max_tokens": 10 + 9 * size},
}


def build(kind, count, ranks, size, rank, even=True, **options):
    share = {"num_replicas": ranks, "rank": rank}
    if kind in BUCKETS:
        sampler = stoker.BucketBatchSampler(lengths(count), **BUCKETS[kind](size), **share)
        return StatefulDataLoader(np.arange(count), batch_sampler=sampler, **options)
    sampler = SAMPLERS[kind](count, even=even, **share)
    return StatefulDataLoader(np.arange(count), size, sampler=sampler, **options)


def run(loaders, state, steps=None):
    """Each rank's batches."""
    for loader in loaders if state else ():
        loader.load_state_dict(state)
    return [[batch.tolist() for batch in itertools.islice(each, steps)] for each in loaders]


def flat(shares):
    return [index for share in shares for batch in share for index in batch]


@pytest.mark.parametrize(
    ("kind", "even"),
    [*itertools.product(SAMPLERS, [True, False]), *itertools.product(BUCKETS, [True])],
)
def test_each_sample_comes_once_however_often_things_change(kind, even):
    draw = random.Random(0)
    for _ in range(25):
        count, state, seen, padding = draw.randint(10, 90), None, [], 0
        for steps in [*(draw.randint(1, 3) for _ in range(draw.randint(1, 4))), None]:
            ranks, size = draw.randint(1, 5), draw.randint(1, 4)
            loaders = [build(kind, count, ranks, size, rank, even) for rank in range(ranks)]
            shares = run(loaders, state, steps)
            assert not even or len(set(map(len, shares))) == 1
            seen += flat(shares)
            if state is None and kind in ("lazy", "blocks"):
                # An epoch's own padding all goes to the last ranks, and so may come early.
                padding = -count % ranks * even
            if steps is None or any(len(share) < steps for share in shares):
                break
            state = through_json(loaders[0])
            if len(set(seen)) == count:
                assert not flat(run([build(kind, count, 2, 3, r, even) for r in range(2)], state))
                break
        assert set(seen) == set(range(count))
        assert len(seen) <= count + padding + (ranks - 1) * even


@pytest.mark.parametrize("kind", [*SAMPLERS, *BUCKETS])
def test_a_changed_epoch_resumes_exactly_and_the_next_is_whole(kind):
    run([first := build(kind, 99, 2, 3, 0)], None, 4)
    state = through_json(first)
    changed, again, whole = (
        [build(kind, 99, 3, 2, rank, num_workers=2) for rank in range(3)] for _ in range(3)
    )
    expected = run(whole, state)
    run(changed, state, 2)
    assert run(again, through_json(changed[0])) == [share[2:] for share in expected]
    fresh = [build(kind, 99, 3, 2, rank) for rank in range(3)]
    run(fresh, None)
    assert run(again, None) == run(fresh, None)


@pytest.mark.parametrize("kind", SAMPLERS)
def test_any_ranks_state_tells_that_uneven_shares_have_ended(kind):
    loaders = [build(kind, 15, 4, 2, rank, even=False) for rank in range(4)]
    assert sorted(flat(run(loaders, None, 2))) == list(range(15))
    for loader in loaders:
        others = [build(kind, 15, 3, 4, rank, even=False) for rank in range(3)]
        assert not flat(run(others, through_json(loader)))


def test_a_huge_shuffle_is_shared_anew_without_being_listed():
    def build(ranks, rank):
        sampler = stoker.torch.LazyShuffleSampler(10**15, num_replicas=ranks, rank=rank)
        return stoker.torch.StatefulDataLoader(range(10**15), 4, sampler=sampler)

    expected = run([first := build(1000, 0)], None, 2)[0][1]
    run([first := build(1000, 0)], None, 1)
    assert run([build(7, 0)], through_json(first), 1) == [[expected]]


def test_a_huge_epoch_in_order_goes_on_without_counting_up_to_its_position():
    def build(ranks):
        sampler = stoker.DistributedSampler(range(10**15), ranks, 0, shuffle=False)
        return StatefulDataLoader(range(10**15), 2, sampler=sampler)

    assert run([first := build(10**14)], None, 1) == [[[0, 10**14]]]
    assert run([build(3)], through_json(first), 1) == [[[2 * 10**14, 2 * 10**14 + 3]]]


def test_blocks_stay_together():
    def build(ranks, rank):
        sampler = stoker.BlockShuffleSampler(4000, 50, 2, num_replicas=ranks, rank=rank)
        return StatefulDataLoader(np.arange(4000), 20, sampler=sampler)

    run([first := build(2, 0)], None, 7)
    shares = run([build(3, rank) for rank in range(3)], through_json(first))
    assert max(len({row // 50 for row in batch}) for share in shares for batch in share) <= 4


def test_buckets_that_drop_the_last_stay_full():
    def build(ranks, size, rank):
        share = {"num_replicas": ranks, "rank": rank}
        sampler = stoker.torch.BucketBatchSampler(lengths(50), size, drop_last=True, **share)
        return stoker.torch.StatefulDataLoader(np.arange(50), batch_sampler=sampler)

    before = run(loaders := [build(2, 4, rank) for rank in range(2)], None, 2)
    after = run([build(3, 5, rank) for rank in range(3)], through_json(loaders[0]))
    assert [[len(batch) for batch in share] for share in after] == [[5, 5]] * 3
    assert max(collections.Counter(flat(before + after)).values()) == 1


def test_bucketed_augmentation_goes_on_from_another_ranks_state(folder):
    dataset = stoker.ImageFolder(folder, training_recipe(8))

    def build(rank):
        sampler = stoker.BucketBatchSampler(
            lengths(len(dataset)), None, 20, num_replicas=2, rank=rank
        )
        return StatefulDataLoader(dataset, batch_sampler=sampler, generator=seeded())

    list(itertools.islice(first := build(0), 2))
    (resumed := build(1)).load_state_dict(through_json(first))
    assert_same(list(resumed), list(build(1))[2:])
