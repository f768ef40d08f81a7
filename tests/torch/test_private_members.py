"""What libraries touch of torch's loader beyond its documented interface, and torch's conduct."""

import errno
import multiprocessing
import os
import pickle
import signal
import threading
import time
from multiprocessing.reduction import ForkingPickler

import pytest
import torch
from torch.utils import data
from torch.utils.data import dataloader

from stoker.torch import DataLoader, StatefulDataLoader
from tests.execution import kit
from tests.torch.comparing import assert_same

ROWS = data.TensorDataset(torch.arange(8))
PIDS = kit.Calls(8, kit.process_id)


@pytest.mark.parametrize("kind", [DataLoader, StatefulDataLoader])
@pytest.mark.parametrize("dataset", [ROWS, PIDS], ids=["native", "python"])
@pytest.mark.parametrize("options", [{}, {"num_workers": 1, "persistent_workers": True}])
def test_the_iterator_has_torchs_class_and_members(kind, dataset, options):
    def members(kind):
        torch.manual_seed(1)
        loader = kind(dataset, 2, **options)
        batches = iter(loader)
        next(batches), next(batches)
        names = "_num_yielded", "_base_seed", "_num_workers", "_persistent_workers", "_timeout"
        return [
            *(getattr(batches, name) for name in names),
            batches._dataset is dataset and batches._index_sampler is loader.batch_sampler,
            loader._iterator is batches,
            iter(loader)._num_yielded,
            isinstance(batches, dataloader._BaseDataLoaderIter),
            isinstance(batches, dataloader._MultiProcessingDataLoaderIter),
        ]

    assert members(kind) == members(data.DataLoader)


@pytest.mark.parametrize("kind", [DataLoader, StatefulDataLoader])
@pytest.mark.parametrize("persistent", [False, True])
def test_workers_can_be_listed_and_shut_down(kind, persistent):
    loader = kind(PIDS, num_workers=2, persistent_workers=persistent)
    batches = iter(loader)
    workers = batches._workers
    assert [worker.pid for worker in workers] == [next(batches).item() for _ in range(2)]
    batches._shutdown_workers()
    assert batches._shutdown and not any(worker.is_alive() for worker in workers)
    assert len(list(loader)) == 8


def test_clearing_the_iterator_ends_persistent_workers_and_draws_a_new_seed():
    def epochs(kind):
        torch.manual_seed(0)
        dataset = kit.Calls(2, lambda index: torch.rand(()) + dataset.shift)
        dataset.shift = 0
        loader = kind(dataset, 2, True, num_workers=1, persistent_workers=True)
        seen = [list(loader)]
        dataset.shift = 10
        seen.append(list(loader))
        loader._iterator = None
        assert not multiprocessing.active_children()
        return [*seen, list(loader)]

    assert_same(epochs(DataLoader), epochs(data.DataLoader))


def test_lightning_pickles_and_resets_a_loader_in_use():
    from lightning.pytorch.utilities import CombinedLoader

    combined = CombinedLoader([DataLoader(PIDS, 4, num_workers=1, persistent_workers=True)])
    next(iter(combined))
    assert len(pickle.loads(pickle.dumps(combined)).flattened[0]) == 2
    combined.reset()
    assert not multiprocessing.active_children()


def test_timms_endless_loader():
    from timm.data.loader import MultiEpochsDataLoader

    class Ours(MultiEpochsDataLoader, DataLoader):
        pass

    def epochs(kind):
        loader = kind(ROWS, 3, True, num_workers=1, generator=torch.Generator().manual_seed(0))
        return [list(loader) for _ in range(3)]

    assert Ours(ROWS).explain().native
    assert_same(epochs(Ours), epochs(MultiEpochsDataLoader))


def test_a_worker_finishes_its_sample_after_a_break(tmp_path):
    begun = multiprocessing.Event()

    def sample(index):
        if index == 1:
            begun.set()
            time.sleep(1.5)
            (tmp_path / "done").touch()
        return index

    for _ in DataLoader(kit.Calls(4, sample), num_workers=1):
        assert begun.wait(60)
        break
    assert (tmp_path / "done").exists()


@pytest.mark.parametrize("dataset", [ROWS, PIDS], ids=["native", "python"])
@pytest.mark.parametrize("workers", [0, 1])
def test_empty_batches(dataset, workers):
    options = {"batch_sampler": [[], [1, 2], []], "num_workers": workers}
    assert list(DataLoader(dataset, collate_fn=len, **options)) == [0, 2, 0]
    with pytest.raises(IndexError):
        list(DataLoader(dataset, **options))


class Locked:
    def __init__(self, value):
        self.value, self.lock = value, threading.Lock()


def test_registered_reducers_carry_samples_and_indices(monkeypatch):
    monkeypatch.setitem(ForkingPickler._extra_reducers, Locked, lambda it: (Locked, (it.value,)))
    dataset = kit.Calls(1, lambda index: Locked(index.value + 1))
    [[sample]] = DataLoader(dataset, sampler=[Locked(1)], collate_fn=list, num_workers=1)
    assert sample.value == 2


@pytest.mark.parametrize(
    ("sample", "words"),
    [
        (lambda _: os._exit(1), r"DataLoader worker \(pid\(s\) \d+\) exited unexpectedly"),
        (
            lambda _: os.kill(os.getpid(), signal.SIGKILL),
            "DataLoader.* is killed by signal: Killed",
        ),
        (lambda _: time.sleep(60), "DataLoader timed out after 3 seconds"),
    ],
)
def test_errors_open_with_torchs_words(sample, words):
    with pytest.raises(RuntimeError, match=f"^{words}"):
        list(DataLoader(kit.Calls(2, sample), num_workers=1, timeout=3))


def wrapped(cause):
    error = OSError("cannot read the sample")
    error.__cause__ = cause
    return error


@pytest.mark.parametrize("on_error", ["skip", "replace"])
@pytest.mark.parametrize(
    "error",
    [
        *(OSError(code, os.strerror(code)) for code in (errno.EMFILE, errno.ENFILE, errno.ENOMEM)),
        OSError("out of memory when reading image file"),
        wrapped(MemoryError()),
        wrapped(OSError(errno.EMFILE, "no descriptors")),
    ],
    ids=repr,
)
def test_a_shortage_is_never_a_bad_sample(error, on_error):
    def sample(index):
        if index == 1:
            raise error
        return index

    loader = DataLoader(kit.Calls(4, sample), 4, on_error=on_error)
    with pytest.raises(OSError) as raised:
        list(loader)
    assert raised.value is error and not loader.errors


@pytest.mark.parametrize("persistent", [False, True])
def test_shutdown_after_an_epoch(persistent):
    for kind in (DataLoader, data.DataLoader):
        batches = iter(kind(torch.arange(4), 2, num_workers=1, persistent_workers=persistent))
        assert not batches._shutdown
        list(batches)
        assert batches._shutdown is not persistent
