import itertools
import pickle

import pytest
import torch
from torch.utils import data

import stoker
from stoker.torch import DistributedSampler, StatefulDataLoader
from tests.loader.resume.kinds import StatefulStream
from tests.loader.resume.stopping import check_every_stop, through_json, through_torch_save
from tests.support import assert_same

pytestmark = pytest.mark.filterwarnings("ignore:.*repeats the order of epoch")
ROWS = data.TensorDataset(torch.arange(11))


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


SAMPLING = {
    "global": lambda: {"shuffle": True},
    "generator": lambda: {"shuffle": True, "generator": seeded()},
    "unbatched": lambda: {"shuffle": True, "generator": seeded(), "batch_size": None},
    "replacement": lambda: {
        "sampler": data.RandomSampler(ROWS, True, 70, seeded()),
        "batch_size": 30,
    },
    "subset": lambda: {"sampler": data.SubsetRandomSampler([1, 3, 5, 7, 9], seeded())},
    "tensor subset": lambda: {"sampler": data.SubsetRandomSampler(torch.arange(9))},
    "weighted": lambda: {"sampler": data.WeightedRandomSampler(torch.arange(11), 8, False)},
    "distributed": lambda: {"sampler": data.DistributedSampler(ROWS, 2, 1)},
    "uneven": lambda: {"sampler": DistributedSampler(ROWS, 2, 1, even=False)},
    "lazy": lambda: {"sampler": stoker.LazyShuffleSampler(ROWS)},
    "buckets": lambda: {"batch_sampler": stoker.BucketBatchSampler([3] * 11, 4), "batch_size": 1},
}


@pytest.mark.parametrize("sampling", SAMPLING)
@pytest.mark.parametrize(("before", "after"), [(0, 2), (2, 0)])
def test_every_stop_goes_on_as_torchs_loader(sampling, before, after):
    def build(workers, kind=StatefulDataLoader):
        return kind(ROWS, **{"batch_size": 4, "num_workers": workers, **SAMPLING[sampling]()})

    expected = check_every_stop(
        lambda: build(before), lambda: build(after), save=through_torch_save
    )
    assert build(after).explain().native
    torch.manual_seed(0)
    torchs = build(before, data.DataLoader)
    assert_same([step for _ in range(3) for step in [*torchs, None]], expected)


@pytest.mark.parametrize("kind", [data.DistributedSampler, DistributedSampler])
def test_set_epoch_after_iter_counts_as_in_torch(kind):
    def epoch(loader_kind):
        batches = iter(loader := loader_kind(ROWS, 2, sampler=kind(ROWS, 2, 0)))
        loader.sampler.set_epoch(3)
        return list(batches)

    assert_same(epoch(stoker.torch.DataLoader), epoch(data.DataLoader))


def test_a_stream_of_stokers():
    check_every_stop(lambda: StatefulDataLoader(StatefulStream(), 4), epochs=2)


@pytest.mark.parametrize("options", [{}, {"num_workers": 2, "persistent_workers": True}])
def test_a_hugging_face_stream(options):
    datasets = pytest.importorskip("datasets")

    def build():
        table = datasets.Dataset.from_dict({"x": range(12)})
        return StatefulDataLoader(table.to_iterable_dataset(num_shards=2), 4, **options)

    check_every_stop(build, epochs=2)


@pytest.mark.parametrize("even", [True, False])
@pytest.mark.parametrize("steps", range(7))
def test_two_ranks_to_three(steps, even):
    def ranks(count):
        dataset = data.TensorDataset(torch.arange(23))
        return [
            StatefulDataLoader(
                dataset, 2, sampler=DistributedSampler(dataset, count, rank, even=even)
            )
            for rank in range(count)
        ]

    before, after, seen = ranks(2), ranks(3), []
    for loader in before:
        loader.sampler.set_epoch(3)
        seen += itertools.islice(loader, steps)
    for loader in after:
        loader.load_state_dict(through_json(before[0]))
        seen += loader
    samples = torch.cat([batch for (batch,) in seen]).tolist()
    assert set(samples) == set(range(23))
    assert len(samples) <= 23 + 2 * even


@pytest.mark.filterwarnings("ignore:.*nothing is pinned")
def test_a_loaded_state_outlasts_tune_and_pickling_with_pin_memory(clock):
    clock.tick = 100
    original, resumed = (
        StatefulDataLoader(ROWS, 2, True, num_workers=1, pin_memory=True) for _ in range(2)
    )
    next(batches := iter(original))
    resumed.load_state_dict(original.state_dict())
    assert stoker.tune(resumed, 50_000).best.samples_per_second
    rest = list(pickle.loads(pickle.dumps(resumed)))
    assert_same(rest, list(batches))
    assert all(batch.is_pinned() == torch.cuda.is_available() for (batch,) in rest)


def test_states_pass_between_the_faces():
    original = StatefulDataLoader(ROWS, 4, True, generator=seeded())
    next(batches := iter(original))
    resumed = stoker.StatefulDataLoader(
        torch.arange(11).numpy(), 4, True, generator=stoker.Generator()
    )
    resumed.load_state_dict(original.state_dict())
    assert_same([*resumed, *resumed], [batch for (batch,) in [*batches, *original]])


def test_what_cannot_be_tracked_is_refused():
    with pytest.raises(ValueError, match="cannot be resumed: a DataPipe"):
        StatefulDataLoader(data.datapipes.iter.IterableWrapper(range(3)))
    with pytest.raises(ValueError, match="in_order"):
        StatefulDataLoader(ROWS, in_order=False)
