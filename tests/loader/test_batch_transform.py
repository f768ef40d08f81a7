"""`batch_transform` with functions of the user's."""

import os
import pickle
import threading

import numpy as np
import pytest
import torch
from torch.utils import data

import stoker
import stoker.torch
from tests.support import assert_same

X, Y = np.arange(20.0).reshape(10, 2), np.arange(10)


class Stream(stoker.IterableDataset):
    def __iter__(self):
        worker = stoker.get_worker_info()
        turn, workers = (worker.id, worker.num_workers) if worker else (0, 1)
        return ((X[row], Y[row]) for row in range(10) if row // 4 % workers == turn)


DATASETS = {
    "native": stoker.ArrayDataset(X, Y),
    "partly native": stoker.StackDataset(stoker.ArrayDataset(X).columns[0], range(10)),
    "Python": list(zip(X, Y, strict=True)),
    "iterable": Stream(),
}
LOADERS = [stoker.DataLoader, stoker.torch.DataLoader, stoker.StatefulDataLoader]


def summed(batch):
    x, y = batch
    return {"sum": x.sum(1) + y, "place": (os.getpid(), threading.get_ident())}


@pytest.mark.parametrize("route", DATASETS)
@pytest.mark.parametrize("loader", LOADERS, ids=["numpy", "torch", "stateful"])
@pytest.mark.parametrize("mode", ["inline", "thread", "process"])
def test_each_batch_is_transformed_where_it_is_made(route, loader, mode):
    options = {} if mode == "inline" else {"num_workers": 2, "worker_mode": mode}
    if (route, mode, loader) == ("iterable", "thread", stoker.torch.DataLoader):
        options["worker_mode"] = "process"
    batches = list(loader(DATASETS[route], 4, batch_transform=summed, **options))
    assert [batch["sum"].tolist() for batch in batches] == [
        (X.sum(1) + Y)[start : start + 4].tolist() for start in (0, 4, 8)
    ]
    here = os.getpid(), threading.get_ident()
    assert {tuple(batch["place"]) == here for batch in batches} == {mode == "inline"}


def test_the_fields_stay_native_and_the_plan_shows_the_step():
    plan = stoker.DataLoader(DATASETS["native"], 4, num_workers=2, batch_transform=summed).explain()
    assert str(plan).splitlines() == [
        "Partly native, in 2 worker processes",
        "  tuple",
        "    native: field sample[0]: rows in memory, float64",
        "    native: field sample[1]: rows in memory, int64",
        "  then: stack",
        "  then: Python: batch_transform (summed) is Python code",
    ]


def test_it_follows_a_collate_fn_and_also_gets_unbatched_samples():
    loader = stoker.DataLoader(range(5), 2, collate_fn=sum, batch_transform=str)
    assert list(loader) == ["1", "5", "4"]
    assert list(stoker.DataLoader(range(3), None, batch_transform=str)) == ["0", "1", "2"]


def test_it_may_edit_its_batch_in_place():
    def double(batch):
        batch[0] *= 2
        return batch

    loader = stoker.DataLoader(DATASETS["native"], 10, batch_transform=double)
    assert_same([*loader, *loader], [[2 * X, Y]] * 2)


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize(("raised", "seen"), [(KeyError, KeyError), (StopIteration, RuntimeError)])
def test_an_error_costs_one_batch(workers, raised, seen):
    def fail_first(batch):
        if batch[1][0] == 0:
            raise raised
        return batch[1].tolist()

    loader = stoker.DataLoader(
        DATASETS["native"], 5, num_workers=workers, batch_transform=fail_first
    )
    batches = iter(loader)
    with pytest.raises(seen):
        next(batches)
    assert list(batches) == [[5, 6, 7, 8, 9]]


def test_it_can_be_replaced_between_epochs_and_survives_pickling():
    loader = stoker.DataLoader(Y, 10, batch_transform=np.sum)
    assert list(pickle.loads(pickle.dumps(loader))) == [45]
    loader.batch_transform = None
    assert_same(list(loader), [Y])


def test_what_cannot_run_is_refused():
    with pytest.raises(TypeError, match="batch_transform must be a function"):
        stoker.DataLoader(Y, batch_transform=[summed])
    with pytest.raises(ValueError, match="allows no Python, but batch_transform"):
        iter(stoker.DataLoader(Y, worker_mode="native", batch_transform=summed))
    pipe = data.datapipes.iter.IterableWrapper(range(4))
    with pytest.raises(ValueError, match="batch_transform cannot run: a DataPipe"):
        iter(stoker.torch.DataLoader(pipe, batch_transform=summed))


def test_compare_gives_torch_the_same_transform():
    loader = stoker.torch.DataLoader(torch.arange(8), 2, batch_transform=torch.neg)
    assert stoker.torch.compare(loader, batches=4).equal
