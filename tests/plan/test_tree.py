"""The plan is one tree, in which each field takes its own route."""

import functools
import operator

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils import data
from torchvision import datasets, transforms

import stoker
from stoker import _core
from stoker.plan.tree import native_fields
from stoker.torch import DataLoader
from tests.support import seeded, training_recipe, validation_recipe
from tests.torch.comparing import assert_same, check_against_torch


class Noise(data.Dataset):
    def __len__(self):
        return 24

    def __getitem__(self, index):
        return {"noise": torch.rand(2), "name": f"sample {index}", "type": type(index).__name__}


class NoiseInBatches(Noise):
    def __getitems__(self, indices):
        return list(torch.rand(len(indices)))


def noisy_label(label):
    return label + torch.rand(())


MIXTURES = {
    "tuple": lambda pictures: data.StackDataset(pictures, Noise()),
    "dict": lambda pictures: data.StackDataset(extra=Noise(), pair=pictures),
    "batches": lambda pictures: data.StackDataset(NoiseInBatches(), pictures, Noise()),
    "subset": lambda pictures: data.Subset(data.StackDataset(pictures, Noise()), range(3, 20)),
    "concat": lambda pictures: data.ConcatDataset([data.StackDataset(pictures, Noise())] * 2),
    "stoker's": lambda pictures: stoker.StackDataset(pictures, Noise()),
}


@pytest.mark.parametrize("options", [{}, {"num_workers": 2}, {"on_error": "skip"}])
@pytest.mark.parametrize("mixture", MIXTURES)
def test_a_python_field_leaves_its_neighbours_native_and_their_draws_torchs(
    folder, mixture, options
):
    steps = transforms.Compose([transforms.Resize(40), training_recipe(module=transforms)])
    dataset = MIXTURES[mixture](datasets.ImageFolder(folder, steps, noisy_label))
    if "on_error" in options:
        loader = DataLoader(dataset, 5, **options)
        assert sum(1 for _ in loader) == len(loader)
    else:
        loader = check_against_torch(dataset, native=False, batch_size=5, shuffle=True, **options)
    assert [field.label for field in native_fields(loader.explain().tree)] == ["pictures", "labels"]
    assert loader.stats().stages["decode"] > 0


def test_stokers_pictures_keep_their_stream_beside_a_python_field(folder):
    pictures = stoker.ImageFolder(folder, training_recipe())
    alone = DataLoader(pictures, 5, generator=seeded())
    beside = DataLoader(data.StackDataset(pictures, Noise()), 5, generator=seeded())
    assert_same([pair for pair, _ in beside], list(alone))


def test_a_python_field_gets_the_samplers_own_indices(folder):
    dataset = data.StackDataset(torch.arange(24), Noise())
    check_against_torch(dataset, native=False, batch_size=5, sampler=np.arange(24))


@pytest.mark.parametrize("on_error", ["skip", "replace"])
def test_fields_stay_together_when_a_sample_is_bad(tmp_path, on_error):
    class Indices(Noise):
        def __getitem__(self, index):
            if index == 4:
                raise OSError("unreadable")
            return index

    for index in range(24):
        Image.new("L", (2, 2), index).save(tmp_path / f"{index}.png")
    (tmp_path / "2.png").write_bytes(b"")
    pictures = stoker.Images([tmp_path / f"{index}.png" for index in range(24)], np.array)
    loader = stoker.DataLoader(stoker.StackDataset(pictures, Indices()), 6, on_error=on_error)
    with pytest.warns(UserWarning, match="sample [24]"):
        batches = list(loader)
    assert all(gray[:, 0, 0, 0].tolist() == indices.tolist() for gray, indices in batches)
    assert len(batches[0][1]) == (4 if on_error == "skip" else 6)
    assert sorted(bad.index for bad in loader.errors) == [2, 4]


def test_explain_prints_the_tree(folder):
    pictures = stoker.ImageFolder(folder, validation_recipe(), float)
    loader = stoker.DataLoader(stoker.StackDataset(a=pictures, b=Noise()), 4, collate_fn=list)
    *tree, last = str(loader.explain()).splitlines()
    assert last.startswith("  pictures: ")
    assert tree == [
        "Partly native, in the calling thread",
        "  dict",
        "    tuple",
        "      native: field sample['a'][0]: pictures, float32",
        "      Python: target_transform is Python code",
        "        native: field sample['a'][1]: labels, int64",
        "    Python: field sample['b']: Noise is not one of the native datasets, so its own "
        "__getitem__ runs",
        "  then: collate_fn",
        "  Python: collate_fn is Python code (list)",
    ]


def test_subsets_of_one_folder_read_its_samples_once(folder, monkeypatch):
    calls, split = [], _core.split_samples
    monkeypatch.setattr(_core, "split_samples", lambda *given: calls.append(1) or split(*given))
    whole = datasets.ImageFolder(folder, validation_recipe(module=transforms))
    twin = datasets.ImageFolder(folder, whole.transform)
    twin.samples = whole.samples
    parts = [data.Subset(each, [index]) for each in (whole, twin) for index in range(24)]
    batches = list(DataLoader(data.ConcatDataset(parts), 24, worker_mode="native"))
    assert len(calls) == 1
    assert_same(batches, list(data.DataLoader(whole, 24)) * 2)


def one(value):
    return data.TensorDataset(torch.tensor([value]))


@pytest.mark.parametrize("add", [operator.add, lambda total, part: part + total])
def test_a_long_sum_stays_native(add):
    check_against_torch(functools.reduce(add, map(one, range(700))), native=True, batch_size=350)


def test_subsets_nested_deeper_than_the_planner_goes():
    dataset = functools.reduce(lambda inner, _: data.Subset(inner, [0]), range(500), one(3))
    check_against_torch(dataset, native=False)


@pytest.mark.parametrize(
    "mask", [[True, False], torch.tensor([True, False]), torch.tensor([1, 0], dtype=torch.uint8)]
)
@pytest.mark.parametrize("place", ["subset", "sampler"])
@pytest.mark.filterwarnings("ignore:indexing with dtype")
def test_masks_are_not_taken_for_rows(place, mask):
    rows = data.TensorDataset(torch.arange(2) + 5)
    dataset, sampler = (data.Subset(rows, mask), None) if place == "subset" else (rows, mask)
    ours, theirs = (kind(dataset, sampler=sampler) for kind in (DataLoader, data.DataLoader))
    assert_same(list(ours), list(theirs))


def test_a_replaced_image_open_is_called(folder, monkeypatch):
    monkeypatch.setattr(Image, "open", lambda file: Image.new("RGB", (40, 40), "red"))
    dataset = datasets.ImageFolder(folder, transforms.ToTensor())
    check_against_torch(dataset, native=False, batch_size=12)
