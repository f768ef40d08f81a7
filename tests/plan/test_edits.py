"""Edits in mid-epoch show at the next batch without workers, and not at all with them."""

import itertools
import multiprocessing
import pickle

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils import data
from torchvision import datasets, transforms, tv_tensors
from torchvision.transforms import v2

import stoker
from stoker.columns import context
from stoker.execution.fetch import native
from stoker.torch import DataLoader
from tests.support import run_python
from tests.torch.comparing import assert_same


def epoch_with_edit(loader, edit):
    batches = []
    for batch in loader:
        batches.append(batch)
        if len(batches) == 1:
            edit()
    return batches


def check(make, edit, **options):
    """The same epoch as under torch, where `edit(dataset)` follows the first batch."""
    epochs = []
    for kind in (DataLoader, data.DataLoader):
        dataset = make()
        loader = kind(dataset, 2, **options)
        assert kind is data.DataLoader or loader.explain().layout is not None
        epochs.append(epoch_with_edit(loader, lambda dataset=dataset: edit(dataset)))
    assert_same(*epochs)
    return epochs[0]


def recipe(module=transforms):
    mean = torch.tensor([0.5] * 3) if module is transforms else [0.5] * 3
    steps = [module.Resize((8, 8)), transforms.ToTensor(), module.Normalize(mean, [1.0] * 3)]
    return module.Compose(steps)


def in_place(values, key, value):
    values[key] = value


FOLDER_EDITS = {
    "field": lambda d: setattr(d.transform.transforms[0], "size", (4, 6)),
    "item of a field": lambda d: in_place(d.transform.transforms[2].std, 1, 2.0),
    "mean in place": lambda d: in_place(d.transform.transforms[2].mean, 0, 0.25),
    "step removed": lambda d: d.transform.transforms.pop(),
    "step added": lambda d: d.transform.transforms.append(torch.neg),
    "transform": lambda d: setattr(d, "transform", transforms.Compose(recipe().transforms[:2])),
    "hook": lambda d: d.transform.transforms[2].register_forward_hook(lambda _, __, out: -out),
    "target_transform": lambda d: setattr(d, "target_transform", float),
    "label": lambda d: in_place(d.samples, 5, (d.samples[5][0], 77)),
    "path": lambda d: in_place(d.samples, -1, d.samples[0]),
    "order": lambda d: d.samples.reverse(),
    "samples": lambda d: setattr(d, "samples", d.samples[::-1]),
}


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("edit", FOLDER_EDITS)
@pytest.mark.parametrize(
    ("folder_type", "module"), [(datasets.ImageFolder, transforms), (stoker.ImageFolder, v2)]
)
def test_edits_to_a_folder(folder, folder_type, module, edit, workers):
    check(lambda: folder_type(folder, recipe(module)), FOLDER_EDITS[edit], num_workers=workers)


def test_a_loader_set_in_mid_epoch_runs_and_can_be_taken_back(folder):
    dataset, calls = datasets.ImageFolder(folder, recipe()), []
    stock, batches = dataset.loader, iter(DataLoader(dataset, 2))
    next(batches)
    dataset.loader = lambda path: calls.append(path) or stock(path)
    next(batches)
    dataset.loader = stock
    next(batches)
    assert calls == [path for path, _ in dataset.samples[2:4]]


def test_the_default_dtype_in_mid_epoch(folder):
    loader = DataLoader(datasets.ImageFolder(folder, recipe()), 12)
    try:
        batches = epoch_with_edit(loader, lambda: torch.set_default_dtype(torch.float64))
    finally:
        torch.set_default_dtype(torch.float32)
    assert [pictures.dtype for pictures, _ in batches] == [torch.float32, torch.float64]


def numbers(start=0):
    return data.TensorDataset(torch.arange(start, start + 12))


def nested(indices):
    return data.ConcatDataset(
        [numbers(50), data.Subset(data.Subset(numbers(), indices), [3, 1, 0])]
    )


ROW_EDITS = {
    "values": (numbers, lambda d: d.tensors[0].neg_()),
    "tensors": (numbers, lambda d: setattr(d, "tensors", numbers(7).tensors)),
    "data": (numbers, lambda d: setattr(d.tensors[0], "data", torch.arange(12) * 2)),
    "array": (lambda: data.StackDataset(np.arange(12.0)), lambda d: d.datasets[0].fill(3)),
    "part": (lambda: numbers() + numbers(), lambda d: in_place(d.datasets, 1, numbers(30))),
    "entry": (lambda: data.StackDataset(a=numbers()), lambda d: d.datasets.update(b=numbers(3))),
    **{
        f"indices in {kind.__name__}": (
            lambda kind=kind: nested(kind([4, 5, 6, 7])),
            lambda d: in_place(d.datasets[1].dataset.indices, 1, 11),
        )
        for kind in (list, np.array, torch.tensor)
    },
}


@pytest.mark.parametrize("options", [{}, {"num_workers": 1}, {"collate_fn": lambda rows: rows}])
@pytest.mark.parametrize("name", ROW_EDITS)
def test_edits_to_rows(name, options):
    if "collate_fn" in options:
        # Under torch these would be views, which the edit reaches later.
        options = {"collate_fn": lambda rows: data.default_collate(rows)}
    check(*ROW_EDITS[name], **options)


@pytest.mark.parametrize("grows", ["samples", "indices"])
def test_samples_that_are_added_in_mid_epoch(folder, grows):
    whole = datasets.ImageFolder(folder, recipe())
    del whole.samples[4:]
    dataset = whole if grows == "samples" else data.Subset(whole, [0, 1, 2, 3])
    sampler = itertools.takewhile(lambda index: index < len(dataset), itertools.count())

    def grow():
        whole.samples.append((whole.samples[0][0], 9))
        getattr(dataset, "indices", []).append(-1)

    batches = epoch_with_edit(DataLoader(dataset, 2, sampler=sampler, worker_mode="native"), grow)
    assert [labels.tolist() for _, labels in batches] == [[0, 0], [0, 0], [9]]


def test_a_plan_is_made_again_only_after_an_edit(folder, monkeypatch):
    class Counting:
        calls = 0

        def __call__(self, picture):
            self.calls += 1
            return picture

    plans, plan = [], native.inline_plan
    monkeypatch.setattr(native, "inline_plan", lambda *a, **k: plans.append(1) or plan(*a, **k))
    whole = datasets.ImageFolder(folder, transforms.Compose([recipe(), Counting()]))
    loader = DataLoader(data.Subset(whole, list(range(-12, 12))), 2, shuffle=True)
    list(loader)
    assert not plans
    epoch_with_edit(loader, lambda: setattr(whole, "epoch", 2))
    assert len(plans) == 1


def test_an_edit_that_needs_python_is_refused_in_native_mode(folder):
    dataset = datasets.ImageFolder(folder, recipe())
    with pytest.raises(ValueError, match="allows no Python, but target_transform"):
        epoch_with_edit(
            DataLoader(dataset, 2, worker_mode="native"),
            lambda: setattr(dataset, "target_transform", float),
        )


def test_an_edit_to_the_padding():
    pad, rows = stoker.PadCollate(0), stoker.Ragged.from_sequences([[1], [1, 2]] * 2)
    loader = stoker.DataLoader(rows, 2, collate_fn=pad, worker_mode="native")
    batches = epoch_with_edit(loader, lambda: setattr(pad, "value", -1))
    assert [batch[0, 1] for batch in batches] == [0, -1]


@pytest.mark.parametrize("workers", [0, 1])
def test_edits_to_samplers_show_as_soon_as_under_torch(workers):
    def epoch(kind):
        sampler = data.SubsetRandomSampler(list(range(12)), torch.Generator().manual_seed(0))
        loader = kind(numbers(), sampler=sampler, batch_size=1, num_workers=workers)

        def edit():
            loader.batch_sampler.batch_size = 4
            sampler.indices.reverse()

        return epoch_with_edit(loader, edit)

    assert_same(epoch(DataLoader), epoch(data.DataLoader))


def test_a_dataset_that_outgrew_its_distributed_sampler():
    dataset = data.Subset(numbers(), [0, 1, 2, 3])
    loader = DataLoader(dataset, 2, sampler=data.DistributedSampler(dataset, 2, 0))
    dataset.indices += [4, 5, 6]
    with pytest.raises(AssertionError, match="make a new sampler"):
        list(loader)


def last_value(column, edit, **options):
    loader = stoker.DataLoader(stoker.ArrayDataset(column), 1, num_workers=1, **options)
    first = epoch_with_edit(loader, edit)[-1][0].max()
    return first, list(loader)[-1][0].max()


@pytest.mark.parametrize(
    "options",
    [{}, {"worker_mode": "thread"}, {"worker_mode": "thread", "persistent_workers": True}],
)
@pytest.mark.parametrize(
    "column",
    [
        lambda values: values,
        lambda values: np.lib.stride_tricks.sliding_window_view(values, 2),
        lambda values: stoker.Windows(values, 2).astype("f4"),
        lambda values: stoker.Ragged(values, np.arange(41)),
        lambda values: stoker.Images(values.reshape(-1, 2, 1)),
        torch.from_numpy,
    ],
)
def test_threads_read_a_copy_that_each_epoch_renews(column, options):
    values = np.zeros(40, np.uint8)
    assert last_value(column(values), lambda: values.fill(1), **options) == (0, 1)


def test_what_torchs_workers_share_is_not_copied(tmp_path):
    for values in (
        np.memmap(tmp_path / "rows", np.uint8, "w+", shape=40),
        np.frombuffer(multiprocessing.RawArray("B", 40), np.uint8),
        torch.zeros(40).share_memory_(),
        torch.zeros(40).share_memory_().numpy(),
    ):
        assert last_value(values, lambda values=values: in_place(values, ..., 1)) == (1, 1)


@pytest.mark.parametrize("limit", ["MAX_COLUMN_COPY_BYTES", "MAX_TOTAL_COPY_BYTES"])
def test_a_column_past_a_limit_is_read_in_place(monkeypatch, limit):
    for size, seen in ((40, 0), (39, 1)):
        monkeypatch.setattr(context, limit, size)
        values = np.zeros(40, np.uint8)
        assert last_value(values, lambda values=values: values.fill(1))[0] == seen


def test_an_older_torch_never_has_its_memory_read_ahead():
    code = """
        import torch
        from stoker.columns import context, tensor_storage
        from stoker.torch import DataLoader, TensorDataset

        tensor_storage.CAN_OUTLAST_SHARING = False
        for limit in (64 << 20, 1 << 20):
            context.MAX_COLUMN_COPY_BYTES = limit
            rows = torch.full((32, 300_000), 7.0)
            options = dict(sampler=list(range(32)) * 8, num_workers=1, prefetch_factor=8)
            loader = DataLoader(TensorDataset(rows), 32, **options)
            print(loader.explain().worker_mode, DataLoader(loader.dataset).explain().worker_mode)
            batches = iter(loader)
            rows.share_memory_()
            assert all((batch == 7).all() for (batch,) in batches)
    """
    assert run_python(code).split() == ["native", "native", "process", "native"]


def test_a_loader_pickles_with_its_persistent_iterator():
    loader = DataLoader(numbers(), 6, num_workers=1, persistent_workers=True)
    assert_same(list(loader), list(pickle.loads(pickle.dumps(loader))))


VIEW_EDITS = {
    "transposed": lambda tensor: tensor.transpose_(1, 2),
    "narrowed": lambda tensor: setattr(tensor, "data", tensor[:, :2]),
    "replaced": lambda tensor: tensor.set_(tensor.flip(0)),
}


def digits():
    dataset = object.__new__(datasets.MNIST)
    dataset.data = torch.arange(96, dtype=torch.uint8).view(6, 4, 4)
    dataset.targets = torch.arange(6)
    dataset.transform, dataset.target_transform = transforms.ToTensor(), None
    return dataset


@pytest.mark.parametrize("edit", VIEW_EDITS.values(), ids=VIEW_EDITS)
def test_a_tensor_that_becomes_another_view(edit):
    check(digits, lambda d: edit(d.data))


def test_a_tensor_of_labels_that_gets_other_memory():
    check(digits, lambda d: d.targets.set_(d.targets + 1))


def shards():
    shared = data.TensorDataset(torch.arange(4))
    parts = [data.TensorDataset(torch.full((2,), number)) for number in range(600)]
    return data.ConcatDataset([*parts, data.Subset(shared, [0, 1]), data.Subset(shared, [2, 3])])


@pytest.mark.parametrize(
    "edit",
    [
        lambda d: setattr(d.datasets[599], "tensors", (torch.tensor([-1, -2]),)),
        lambda d: d.datasets[599].tensors[0].share_memory_().neg_(),
        lambda d: setattr(d.datasets[-1].dataset, "tensors", (-torch.arange(4),)),
    ],
)
def test_an_edit_to_one_of_many_parts(edit):
    check(shards, edit, sampler=[0, 1, 1202, 1203, 1198, 1199])


def test_a_batch_does_not_check_every_part(monkeypatch):
    dataset, checked = shards(), []
    last = dataset.datasets[599].tensors[0]
    monkeypatch.setattr(last, "data_ptr", lambda: checked.append(0) or last.detach().data_ptr())
    batches = iter(DataLoader(dataset, 2, sampler=[0, 1, 1198, 1199]))
    checked.clear()
    next(batches)
    assert not checked
    next(batches)
    assert checked


class Shift:
    def __init__(self, amount):
        self.amount = amount

    def __call__(self, value):
        return value + self.amount

    def __eq__(self, other):
        return type(other) is Shift

    __hash__ = None


@pytest.mark.parametrize("where", ["transform", "target_transform"])
def test_parts_keep_their_own_steps_though_those_compare_equal(folder, where):
    parts = [datasets.ImageFolder(folder, recipe()) for _ in range(2)]
    for amount, part in enumerate(parts):
        if where == "transform":
            part.transform.transforms.append(Shift(amount))
        else:
            part.target_transform = Shift(amount)
    both = data.ConcatDataset(parts)
    assert_same(list(DataLoader(both, 2)), list(data.DataLoader(both, 2)))


def test_the_return_type_of_torchvisions_tensors(folder):
    dataset = datasets.ImageFolder(folder, v2.Compose([v2.Resize((8, 8)), v2.ToImage()]))
    assert DataLoader(dataset, 2).explain().native
    with tv_tensors.set_return_type("TVTensor"):
        for kind in (DataLoader, data.DataLoader):
            assert type(next(iter(kind(dataset, 2)))[0]) is tv_tensors.Image


@pytest.mark.parametrize(
    "sampler", [data.BatchSampler(range(12), 2, False), [0, *(slice(n, n + 2) for n in range(9))]]
)
@pytest.mark.parametrize(
    "wrap",
    [
        data.TensorDataset,
        lambda values: values,
        lambda values: data.StackDataset(x=values.numpy()),
        lambda values: data.Subset(data.TensorDataset(values), list(range(12))[::-1]),
        lambda values: stoker.ArrayDataset(values.numpy()),
    ],
)
def test_workers_hide_edits_from_lists_and_slices(wrap, sampler):
    values = torch.arange(1.0, 25.0).view(12, 2)
    loader = DataLoader(wrap(values), None, sampler=sampler, num_workers=1)
    assert loader.explain().native
    before = list(loader)
    assert_same(epoch_with_edit(loader, values.zero_), before)
    assert repr(list(loader)) != repr(before)


def test_a_dataset_that_gets_another_class():
    class Negated(data.TensorDataset):
        def __getitem__(self, index):
            return (-self.tensors[0][index],)

    check(numbers, lambda d: setattr(d, "__class__", Negated))


def colored():
    dataset = object.__new__(datasets.CIFAR10)
    dataset.data, dataset.targets = np.arange(96, dtype=np.uint8).reshape(2, 4, 4, 3), [0, 1]
    dataset.transform, dataset.target_transform = transforms.ToTensor(), None
    return dataset


@pytest.mark.parametrize("make", [colored, digits])
def test_a_replaced_fromarray_runs(make, monkeypatch):
    loader, stock = DataLoader(make(), 2), Image.fromarray
    assert loader.explain().native
    monkeypatch.setattr(Image, "fromarray", lambda pixels, *a, **k: stock(~pixels, *a, **k))
    assert_same(list(loader), list(data.DataLoader(make(), 2)))
