"""`install(everywhere=True)` cannot be undone, so each test runs in a process of its own."""

import abc
import copy
import inspect
import multiprocessing
import pickle
import typing

import pytest
import torch
import torchvision
from torch.utils import data
from torchvision import transforms

import stoker.torch
from stoker.loader.iterator import LoaderIterator
from tests.support import assert_same, run_python, training_recipe

TorchLoader = data.DataLoader
BATCHES = [[0, 1], [2, 3]]


def forked(test):
    def run(**fixtures):
        process = multiprocessing.get_context("fork").Process(target=test, kwargs=fixtures)
        process.start()
        process.join()
        assert process.exitcode == 0

    run.__signature__ = inspect.signature(test)
    return run


def install():
    stoker.torch.install(everywhere=True)


def values(loader):
    return [batch.tolist() for batch in loader]


def is_stokers(loader):
    return isinstance(iter(loader), LoaderIterator)


class Earlier(TorchLoader):
    def __init__(self, dataset, cache, **options):
        self.cache = cache
        super().__init__(dataset, **options)


@forked
def test_the_names_are_stokers_and_batches_stay_the_same(folder):
    torch.set_num_threads(1)
    pictures = torchvision.datasets.ImageFolder(folder, training_recipe(module=transforms))

    def epoch(kind, **options):
        torch.manual_seed(0)
        return list(kind(pictures, 8, True, **options))

    expected = epoch(TorchLoader)
    install()
    init = data.DataLoader.__init__
    install()
    assert data.DataLoader.__init__ is init
    assert data.DataLoader is data.dataloader.DataLoader is stoker.torch.DataLoader

    class Later(data.DataLoader[int]):
        pass

    for kind in (data.DataLoader, data.DataLoader[int], Later, stoker.torch.StatefulDataLoader):
        assert is_stokers(kind(pictures))
        assert_same(epoch(kind), expected)
    assert (
        inspect.signature(stoker.torch.StatefulDataLoader).parameters["augmentation"].default
        == "torch"
    )
    assert not torch.equal(epoch(Later, augmentation="stoker")[0][0], expected[0][0])
    assert stoker.torch.compare(Later(pictures, 8), 120).equal
    # Only torch's real loader could differ from this one.
    assert not stoker.torch.compare(Later(pictures, 8, augmentation="stoker"), 120).equal


@forked
def test_what_came_from_torchs_class_is_an_instance_of_both():
    before = [TorchLoader(range(4), 2), Earlier(range(4), {}, batch_size=2)]
    pickles = [pickle.dumps(loader) for loader in before]
    install()

    class Later(TorchLoader):
        pass

    after = [TorchLoader(range(4), 2), Earlier(range(4), {}, batch_size=2), Later(range(4), 2)]
    for loader in [*before, *map(pickle.loads, pickles), *after]:
        assert isinstance(loader, TorchLoader)
        assert isinstance(loader, data.DataLoader)
        assert values(loader) == BATCHES
        assert is_stokers(loader) == (loader in after)
    for loader in [*before, *after[:2]]:
        assert values(pickle.loads(pickle.dumps(loader))) == values(copy.copy(loader)) == BATCHES
    assert "made before" in before[0].explain().reasons[0]


@forked
def test_a_subclass_keeps_its_own_names():
    install()
    names = ["cache", "errors", "stats", "optimize", "augmentation", "_settings", "_driver"]

    class Own(data.DataLoader):
        def __init__(self, *args, **kwargs):
            self.worker_mode = "set first"
            data.DataLoader.__init__(self, *args, **kwargs)
            for name in names:
                setattr(self, name, {name: 1})

        @property
        def on_error(self):
            return print

    loader = Own(range(4), 2, num_workers=1, persistent_workers=True)
    assert values(loader) == values(loader) == BATCHES
    assert is_stokers(loader)
    assert [getattr(loader, name) for name in names] == [{name: 1} for name in names]
    assert loader.worker_mode == "set first"
    with pytest.raises(ValueError, match="should not be set"):
        loader.batch_size = 3


@forked
def test_a_subclass_may_override_what_torch_calls():
    install()

    class Doubling(data.DataLoader):
        def __iter__(self):
            return (2 * batch for batch in super().__iter__())

    class OwnIterator(data.DataLoader):
        def _get_iterator(self):
            return data.dataloader._SingleProcessDataLoaderIter(self)

    class OwnIndices(data.DataLoader):
        _index_sampler = ([3], [1])

    class Wrapper(data.DataLoader):
        def __init__(self, batches):
            self.batches = batches

        def __iter__(self):
            return iter(self.batches)

    doubling = Doubling(range(4), 2)
    assert values(doubling) == [[0, 2], [4, 6]]
    assert (doubling.stats().batches, doubling.errors) == (2, [])
    doubling.collate_fn = lambda samples: torch.tensor(sum(samples))
    assert values(doubling) == [2, 10]
    assert values(OwnIterator(range(4), 2)) == values(Wrapper(torch.tensor(BATCHES))) == BATCHES
    assert values(OwnIndices(range(4))) == [[3], [1]]


@forked
def test_a_subclass_may_have_any_metaclass_or_mixin():
    install()

    class Meta(type):
        pass

    class Sized(typing.Protocol):
        def __len__(self): ...

    for base in (abc.ABC, Sized, Meta("Mixin", (), {})):

        class Mixed(data.DataLoader, base):
            pass

        assert is_stokers(Mixed(range(4)))


@forked
def test_datapipes_and_torchdata_run_in_their_own_iterators():
    install()
    from torchdata.stateful_dataloader import StatefulDataLoader

    class Later(data.DataLoader):
        pass

    for kind in (data.DataLoader, Later):
        assert values(kind(data.datapipes.iter.IterableWrapper(range(4)), 2)) == BATCHES
    # torchdata calls this, and newer versions of torch lack it.
    vars(torch).setdefault("set_vital", lambda *_: None)
    loader, resumed = (StatefulDataLoader(range(4), 2) for _ in range(2))
    next(iter(loader))
    resumed.load_state_dict(loader.state_dict())
    assert values(resumed) == BATCHES[1:]


@forked
def test_frameworks_rebuild_a_subclass_without_mistaking_its_attributes():
    install()
    from accelerate.data_loader import prepare_data_loader
    from lightning.fabric.utilities.data import _replace_dunder_methods, _update_dataloader

    class Own(data.DataLoader):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            self.cache = {}

    loaders = [Own(range(4), 2)]
    for base in (TorchLoader, data.DataLoader):
        with _replace_dunder_methods(base, "dataset"):
            loaders += [Own(range(4), 2), base(range(4), 2), Earlier(range(4), {}, batch_size=2)]
    for loader in loaders:
        rebuilt = _update_dataloader(loader, [3, 2])
        assert (type(rebuilt), values(rebuilt)) == (type(loader), [[3, 2]])
        assert is_stokers(rebuilt)

    prepared = prepare_data_loader(Own(range(4), 2, max_errors=7), num_processes=2, process_index=1)
    assert values(prepared) == BATCHES[1:]
    assert (prepared.max_errors, prepared.augmentation, prepared.stats().batches) == (7, "torch", 1)
    assert stoker.torch.compare(prepared, 120).equal


def test_accelerate_is_neither_imported_nor_needed():
    code = """
        import sys, stoker.torch
        stoker.torch.install(everywhere=True)
        print(any(name.startswith(("accelerate", "lightning")) for name in sys.modules))
    """
    assert run_python(code) == "False"
