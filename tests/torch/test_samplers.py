import pickle

import pytest
import torch
from torch.utils import data

import stoker
import stoker.torch
from stoker.plan.tasks import Tasks
from stoker.torch import DataLoader
from tests.torch.comparing import assert_same, run

ROWS = data.TensorDataset(torch.arange(101))
LENGTHS = [1 + index % 17 for index in range(101)]
TORCHS = {
    "sequential": lambda generator: data.SequentialSampler(ROWS),
    "random": lambda generator: data.RandomSampler(ROWS, generator=generator),
    "more": lambda generator: data.RandomSampler(ROWS, num_samples=250, generator=generator),
    "replacement": lambda generator: data.RandomSampler(ROWS, True, 70, generator),
    "subset": lambda generator: data.SubsetRandomSampler(range(3, 60), generator),
    "weighted": lambda generator: data.WeightedRandomSampler(LENGTHS, 50, True, generator),
    "unrepeated": lambda generator: data.WeightedRandomSampler(LENGTHS, 50, False, generator),
    "distributed": lambda generator: data.DistributedSampler(ROWS, 3, 2, seed=4),
}
OWN = {
    "DistributedSampler": (data.DistributedSampler, (ROWS,), {"even": False}),
    "LazyShuffleSampler": (data.Sampler, (ROWS,), {"even": False}),
    "BlockShuffleSampler": (data.Sampler, (ROWS, 8, 2), {"even": False}),
    "BucketBatchSampler": (data.BatchSampler, (LENGTHS, 8), {}),
}


def own_sampler(face, name, rank):
    _, arguments, options = OWN[name]
    return getattr(face, name)(*arguments, **options, num_replicas=2, rank=rank)


def loader_of(sampler):
    if isinstance(sampler, stoker.BucketBatchSampler):
        return DataLoader(ROWS, batch_sampler=sampler)
    return DataLoader(ROWS, 8, sampler=sampler)


def indices_of(loader):
    return torch.cat([batch for (batch,) in loader]).tolist()


@pytest.mark.parametrize("seeded", [False, True])
@pytest.mark.parametrize("name", TORCHS)
def test_torchs_samplers_draw_natively_in_torchs_order(name, seeded):
    def build(kind):
        generator = torch.Generator().manual_seed(3) if seeded else None
        return kind(ROWS, 8, sampler=TORCHS[name](generator), generator=generator)

    assert Tasks(build(DataLoader).batch_sampler, batched=True).is_native
    assert_same(run(build(DataLoader), 3), run(build(data.DataLoader), 3))


@pytest.mark.parametrize("batch_size", [8, None])
def test_stokers_generator_gives_the_order_of_torchs(batch_size):
    ours = DataLoader(ROWS, batch_size, True, generator=stoker.Generator().manual_seed(3))
    theirs = data.DataLoader(ROWS, batch_size, True, generator=torch.Generator().manual_seed(3))
    assert_same(run(ours), run(theirs))


@pytest.mark.parametrize("drop_last", [False, True])
def test_the_distributed_sampler_is_torchs(drop_last):
    ours, theirs = (
        face.DistributedSampler(ROWS, 3, 1, True, 5, drop_last) for face in (stoker.torch, data)
    )
    for epoch in range(2):
        ours.set_epoch(epoch)
        theirs.set_epoch(epoch)
        assert indices_of(loader_of(ours)) == list(theirs)


@pytest.mark.parametrize("face", [stoker, stoker.torch])
@pytest.mark.parametrize("name", OWN)
def test_stokers_samplers_are_torchs_subclasses_and_stay_native(name, face):
    seen = []
    for rank in range(2):
        sampler, model = own_sampler(face, name, rank), own_sampler(stoker, name, rank)
        loader = loader_of(sampler)
        assert isinstance(sampler, OWN[name][0])
        assert Tasks(loader.batch_sampler, batched=True).is_native
        sampler.set_epoch(3)
        model.set_epoch(3)
        assert list(pickle.loads(pickle.dumps(sampler))) == list(model)
        seen += indices_of(loader)
    assert sorted(seen) == list(range(101))


def test_a_split_that_frameworks_would_not_recognise_is_refused():
    def subclass(face):
        return type("Mine", (face.DistributedSampler,), {})(ROWS, 2, 0)

    with pytest.raises(TypeError, match=r"Mine must subclass the sampler from stoker\.torch"):
        loader_of(subclass(stoker))
    assert len(indices_of(loader_of(subclass(stoker.torch)))) == 51
