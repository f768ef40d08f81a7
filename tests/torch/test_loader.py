import copy
import gc
import inspect
import itertools
import pickle
import subprocess
import sys
import weakref

import numpy as np
import pytest
import torch
from torch.utils import data

import stoker
import stoker.torch
from stoker.torch import DataLoader
from tests.support import run_python
from tests.torch.comparing import assert_same, check_against_torch, run

ROWS = data.TensorDataset(torch.arange(46.0).view(23, 2), torch.arange(23))


class Noisy(data.Dataset):
    def __len__(self):
        return 11

    def __getitem__(self, index):
        worker = data.get_worker_info()
        return {
            "x": torch.rand(3),
            "big": torch.rand(90, 90),
            "worker": worker.id if worker else -1,
        }


class Counting(stoker.IterableDataset):
    stop = 10

    def __len__(self):
        return self.stop

    def __iter__(self):
        return stoker.shard(range(self.stop))


class TorchCounting(data.IterableDataset):
    def __iter__(self):
        worker = data.get_worker_info()
        return iter(range(worker.id, 11, worker.num_workers) if worker else range(11))


def test_it_takes_torchs_arguments_and_offers_torchs_names():
    theirs = inspect.signature(data.DataLoader).parameters.values()
    ours = inspect.signature(DataLoader).parameters.values()
    assert [(each.name, each.kind, each.default) for each in ours][: len(theirs)] == [
        (each.name, each.kind, each.default) for each in theirs
    ]
    assert set(data.__all__) < set(stoker.torch.__all__)
    for name in data.__all__:
        mine, torchs = getattr(stoker.torch, name), getattr(data, name)
        assert mine is torchs or issubclass(mine, torchs)
    assert not hasattr(stoker.torch, "no_such_name")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"shuffle": True, "batch_size": 4, "drop_last": True},
        {"shuffle": True, "batch_size": None},
        {"shuffle": True, "batch_size": 4, "num_workers": 2},
        {"shuffle": True, "batch_size": 4, "num_workers": 2, "persistent_workers": True},
    ],
    ids=str,
)
def test_batches_are_torchs(options):
    check_against_torch(ROWS, native=True, **options)
    check_against_torch(Noisy(), native=False, **options)


@pytest.mark.parametrize("workers", [0, 2])
def test_torchs_iterable_datasets(workers):
    check_against_torch(TorchCounting(), native=False, batch_size=2, num_workers=workers)


@pytest.mark.parametrize(("workers", "mode"), [(0, "auto"), (2, "process"), (2, "thread")])
def test_stokers_iterable_datasets(workers, mode):
    stream = Counting()
    loader = DataLoader(stream, 3, num_workers=workers, worker_mode=mode)
    assert isinstance(loader.dataset, data.IterableDataset)
    loader.dataset.stop = 12
    assert stream.stop == 12
    assert len(loader) == 4
    assert sorted(torch.cat(list(loader)).tolist()) == list(range(12))
    assert list(pickle.loads(pickle.dumps(loader.dataset))) == list(range(12))
    with pytest.raises(ValueError, match="shuffle"):
        DataLoader(stream, shuffle=True)


def test_persistent_workers_serve_one_iterator():
    loader = DataLoader(ROWS, 4, num_workers=1, persistent_workers=True)
    first = iter(loader)
    next(first)
    assert iter(loader) is first
    assert len(list(first)) == len(first) == len(loader) == 6


def test_a_used_loader_can_be_copied_and_is_collected():
    loader = DataLoader(ROWS, 4, shuffle=True, num_workers=2, on_error="replace")
    expected = run(loader)
    for twin in (pickle.loads(pickle.dumps(loader)), copy.deepcopy(loader)):
        assert twin.on_error == "replace"
        assert_same(run(twin), expected)
    reference = weakref.ref(loader)
    del loader
    gc.collect()
    assert reference() is None


def test_a_shallow_copy_has_persistent_workers_of_its_own():
    loader = DataLoader(range(4), 2, num_workers=1, persistent_workers=True, collate_fn=list)
    # Until it has been used, a loader has no workers that a copy could share.
    list(loader)
    twin = copy.copy(loader)
    twin.collate_fn = sum
    assert list(zip(loader, twin, strict=True)) == [([0, 1], 1), ([2, 3], 5)]


def test_a_stream_of_unknown_length_has_none_but_is_true():
    class Endless(stoker.IterableDataset):
        def __iter__(self):
            return itertools.count()

    loader = DataLoader(Endless())
    assert loader.dataset
    with pytest.raises(TypeError):
        len(loader)


def test_a_subclass_may_keep_one_endless_iterator():
    class Repeating:
        def __init__(self, batches):
            self.batches = batches

        def __iter__(self):
            while True:
                yield from self.batches

    def first_batches(kind):
        torch.manual_seed(0)
        loader = kind(ROWS, 4, shuffle=True, num_workers=2)
        object.__setattr__(loader, "batch_sampler", Repeating(loader.batch_sampler))
        return list(itertools.islice(loader._get_iterator(), 15))

    assert_same(first_batches(DataLoader), first_batches(data.DataLoader))


def test_python_code_gets_tensors_from_stokers_columns():
    rows = np.arange(12.0).reshape(6, 2)
    columns = rows, rows[:, 0], stoker.Windows(rows, 1), stoker.Ragged.from_sequences(rows)
    [samples] = DataLoader(stoker.ArrayDataset(*columns), 6, collate_fn=list)
    assert {type(field) for sample in samples for field in sample} == {torch.Tensor}
    [batch] = DataLoader(stoker.ArrayDataset(rows, transform=lambda sample: sample[0].neg()), 6)
    assert batch.tolist() == (-rows).tolist()


def test_a_collate_fn_gets_the_samples_of_other_datasets_as_under_torch():
    check_against_torch(np.eye(6), native=False, batch_size=4, collate_fn=list)
    tensors = stoker.TensorDataset(*ROWS.tensors)
    check_against_torch(tensors, native=False, batch_size=4, collate_fn=list)


def test_a_collate_fn_gets_tensors_from_stokers_transforms(photos):
    folder = stoker.ImageFolder(photos, stoker.transforms.ToTensor())
    [samples] = DataLoader(folder, len(folder), collate_fn=list)
    assert {type(image) for image, _ in samples} == {torch.Tensor}


def test_stokers_options_and_reports():
    class Damaged(data.Dataset):
        def __len__(self):
            return 4

        def __getitem__(self, index):
            if index == 1:
                raise OSError("damaged")
            return index

    loader = DataLoader(Damaged(), 4, on_error="skip")
    with pytest.warns(UserWarning, match="damaged"):
        assert_same(list(loader), [torch.tensor([0, 2, 3])])
    assert [sample.index for sample in loader.errors] == [1]
    assert loader.stats().samples == 3
    with pytest.raises(ValueError, match="Damaged"):
        iter(DataLoader(Damaged(), worker_mode="native"))
    with pytest.raises(ValueError, match="worker_mode"):
        DataLoader(ROWS, worker_mode="fast")


def test_datapipes_run_in_torchs_iterator():
    pipe = data.datapipes.iter.IterableWrapper(range(9)).shuffle().sharding_filter()
    loader = check_against_torch(pipe, native=False, batch_size=2, num_workers=2)
    assert "DataPipe" in str(loader.explain())
    with pytest.raises(ValueError, match="DataPipe"):
        iter(DataLoader(pipe, worker_mode="native"))
    with pytest.warns(UserWarning, match="no effect"):
        iter(DataLoader(pipe, cache="1MB"))


@pytest.mark.parametrize(
    "name", ["utils.data._utils.collate.collate_float_fn", "accelerator.device_index"]
)
def test_without_a_name_that_it_needs_torchs_iterator_runs_with_a_warning(name):
    script = f"""if True:
        import torch
        del torch.{name}
        from stoker.torch import DataLoader, TensorDataset
        batches = iter(DataLoader(TensorDataset(torch.arange(3)), 2))
        print(type(batches).__module__, [batch.tolist() for batch, in batches])
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "torch.utils.data.dataloader [[0, 1], [2]]\n", done.stderr
    assert f"UserWarning: this version of torch lacks torch.{name}" in done.stderr


class Bulk(data.Dataset):
    def __getitem__(self, index):
        return torch.arange(50)[index]

    __getitems__ = __getitem__


@pytest.mark.parametrize("workers", [0, 1])
def test_getitems_gets_a_tensor_of_indices_as_it_is(workers):
    batches = torch.arange(5).split(2)
    loader = DataLoader(Bulk(), batch_sampler=batches, collate_fn=torch.clone, num_workers=workers)
    assert [batch.tolist() for batch in loader] == [[0, 1], [2, 3], [4]]
    loader = DataLoader(list(range(9)), batch_sampler=batches, num_workers=workers)
    assert [batch.tolist() for batch in loader] == [[0, 1], [2, 3], [4]]


def test_without_torch_the_import_says_how_to_go_on():
    code = """
        import sys

        class Absent:
            def find_spec(name, *_):
                if name == "torch":
                    raise ModuleNotFoundError(name=name)

        sys.meta_path.insert(0, Absent)
        try:
            import stoker.torch
        except ModuleNotFoundError as error:
            print(error.name, error)
    """
    assert run_python(code).startswith("torch stoker.torch needs torch: pip install torch")
