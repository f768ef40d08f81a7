import itertools

import numpy as np
import pytest

import stoker
from stoker import StatefulDataLoader
from tests.loader.resume.kinds import (
    Bookmark,
    BookmarkedStream,
    EndlessStream,
    PlainStream,
    Shuffler,
    StatefulSampler,
    StatefulStream,
    StreamOfCursors,
)
from tests.loader.resume.stopping import check_every_stop, through_json, through_torch_save
from tests.support import assert_same

pytestmark = pytest.mark.filterwarnings("ignore:.*same first batch")
ROWS = stoker.ArrayDataset(np.arange(11))


@pytest.mark.filterwarnings("error:.*fast-forwarded")
@pytest.mark.parametrize("batch_size", [3, 4])
@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("kind", [StatefulSampler, Bookmark])
def test_a_sampler_with_its_own_state(kind, batch_size, workers):
    check_every_stop(
        lambda: StatefulDataLoader(np.arange(999), batch_size, sampler=kind(), num_workers=workers)
    )


@pytest.mark.filterwarnings("error:.*fast-forwarded")
@pytest.mark.parametrize("kind", [StatefulStream, StreamOfCursors, BookmarkedStream])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"drop_last": True},
        {"num_workers": 2},
        {"num_workers": 2, "persistent_workers": True, "batch_size": 9},
    ],
)
def test_streams_with_their_own_state(kind, options):
    check_every_stop(lambda: StatefulDataLoader(kind(), **{"batch_size": 5, **options}), epochs=2)


@pytest.mark.parametrize(
    "build",
    [
        lambda: StatefulDataLoader(ROWS, 4, sampler=Shuffler(), num_workers=1),
        lambda: StatefulDataLoader(ROWS, None, sampler=Shuffler(), num_workers=1),
        lambda: StatefulDataLoader(PlainStream(), 4),
        lambda: StatefulDataLoader(PlainStream(), 2, num_workers=3, worker_mode="thread"),
        lambda: StatefulDataLoader(PlainStream(), 3, num_workers=2, drop_last=True),
    ],
)
def test_others_are_fast_forwarded_with_a_warning(build):
    with pytest.warns(UserWarning, match="fast-forwarded"):
        check_every_stop(build, epochs=2)


@pytest.mark.parametrize(
    "build",
    [
        lambda: StatefulDataLoader(StatefulStream(), 4),
        lambda: StatefulDataLoader(BookmarkedStream(), 4),
        lambda: StatefulDataLoader(ROWS, 4, sampler=Bookmark()),
    ],
)
def test_a_state_from_between_iter_and_the_first_batch(build):
    original, resumed = build(), build()
    list(original)
    batches = iter(original)
    resumed.load_state_dict(through_json(original))
    assert_same(list(resumed), list(batches))


def test_an_endless_stream_in_persistent_workers():
    def build():
        return StatefulDataLoader(EndlessStream(), 2, num_workers=1, persistent_workers=True)

    original, resumed = build(), build()
    assert next(iter(original)).tolist() == [1, 2]
    iter(original)
    resumed.load_state_dict(through_json(original))
    assert next(iter(resumed)).tolist() == [3, 4]


def test_an_unused_iterator_does_not_move_persistent_workers():
    def build():
        return StatefulDataLoader(StatefulStream(), 2, num_workers=2, persistent_workers=True)

    original, resumed = build(), build()
    next(batches := iter(original))
    resumed.load_state_dict(through_json(original))
    iter(resumed)
    assert_same(list(resumed), list(batches))


def test_a_look_at_the_dataset_is_not_handed_to_the_workers():
    def build():
        return StatefulDataLoader(BookmarkedStream(), 4, num_workers=2)

    original, resumed = build(), build()
    list(itertools.islice(original.dataset, 3))
    resumed.load_state_dict(through_json(original))
    assert_same(list(resumed), list(original))


def test_a_batch_sampler_around_a_sampler_with_a_generator():
    class Pairs(stoker.BatchSampler):
        pass

    def build():
        sampler = stoker.RandomSampler(ROWS, generator=stoker.Generator())
        return StatefulDataLoader(ROWS, batch_sampler=Pairs(sampler, 4, False))

    with pytest.warns(UserWarning, match="Pairs has no state_dict"):
        check_every_stop(build, save=through_torch_save)
