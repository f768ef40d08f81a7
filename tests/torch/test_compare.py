import dataclasses
import itertools
import math
import multiprocessing
import os
import random
import weakref

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image
from torch.utils import data
from torchvision import transforms

import stoker
from stoker.diagnostics.differences import fingerprint, first_difference
from stoker.torch import DataLoader, StatefulDataLoader, compare
from tests.support import training_recipe

# Small epochs end long before this, however busy the machine is.
AMPLE = 120


class Noisy(data.Dataset):
    """Draws from every kind of generator, among them some that a helper object holds."""

    def __init__(self):
        self.helpers = [Box(np.random.default_rng(1)), Box(random.Random(2))]

    def __len__(self):
        return 12

    def __getitem__(self, index):
        own = [helper.value.random() for helper in self.helpers]
        return index, random.random(), np.random.rand(), torch.rand(2), own


@dataclasses.dataclass
class Box:
    value: object


class ByLoader(data.Dataset):
    """From sample 5 on, calls `ours` in stoker's worker and `theirs` in torch's."""

    def __init__(self, ours, theirs):
        self.ours, self.theirs = ours, theirs

    def __len__(self):
        return 8

    def __getitem__(self, index):
        is_ours = "stoker" in multiprocessing.current_process()._target.__module__
        value = 0 if index < 5 else (self.ours if is_ours else self.theirs)()
        return {"index": index, "value": value}


class Endless(data.IterableDataset):
    position = 0
    most_alive = 0

    def __iter__(self):
        alive = weakref.WeakSet()
        for self.position in itertools.count(self.position):  # noqa: B020
            alive.add(sample := Held())
            Endless.most_alive = max(Endless.most_alive, len(alive))
            yield sample


class Held:
    pass


def fail():
    raise KeyError("no such label")


@pytest.mark.parametrize("kind", [DataLoader, StatefulDataLoader, data.DataLoader])
@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.filterwarnings("ignore:Noisy draws")
def test_equal_batches_and_an_undisturbed_run(kind, workers):
    def epochs(compares):
        torch.manual_seed(0), random.seed(0), np.random.seed(0)
        generator = torch.Generator().manual_seed(3)
        loader = kind(Noisy(), 4, True, num_workers=workers, generator=generator)
        first = list(loader)
        if compares:
            result = compare(loader, AMPLE)
            assert (result.equal, result.difference, result.batches) == (True, None, 3)
            assert result.speedup > 0
            assert "the whole epoch of 3 batches" in str(result)
        return [first, list(loader), random.random(), np.random.rand(), torch.rand(1)]

    assert first_difference(epochs(True), epochs(False)) is None


def test_a_running_loader_keeps_its_state_stats_and_workers():
    class Counting(data.Sampler):
        epoch = 0

        def __len__(self):
            return 12

        def __iter__(self):
            self.epoch += 1
            return iter(np.roll(range(12), self.epoch).tolist())

    loader = StatefulDataLoader(
        Noisy(), 4, sampler=Counting(), num_workers=1, persistent_workers=True
    )
    batches = iter(loader)
    next(batches)

    def observed():
        children = {child.pid for child in multiprocessing.active_children()}
        return (
            loader.sampler.epoch,
            fingerprint(loader.state_dict()),
            loader.stats().batches,
            children,
        )

    before = observed()
    assert compare(loader, AMPLE).equal
    assert observed() == before
    assert len(list(itertools.islice(iter(batches.__next__, None), 9))) == 2


def test_stokers_generator_serves_both_loaders():
    generator = stoker.Generator().manual_seed(1)
    state = generator.get_state()
    assert compare(DataLoader(range(20), 4, True, generator=generator), AMPLE).equal
    assert (generator.get_state() == state).all()


def test_the_first_difference_is_named():
    result = compare(DataLoader(ByLoader(lambda: 1, lambda: 2), 2, num_workers=1), AMPLE)
    assert (result.equal, result.batches) == (False, 2)
    assert result.difference == (
        "in batch 2, batch['value'] differs in 1 of 2 values. "
        "The first, at [1], is 1 in stoker and 2 in torch"
    )
    assert result.difference in str(result)


@pytest.mark.parametrize(
    ("ours", "theirs", "text"),
    [
        (
            int,
            fail,
            "torch's own loader failed at batch 2, with KeyError: 'no such label'. "
            "stoker's did not",
        ),
        (fail, fail, "stoker's failed too"),
        (fail, int, "stoker's loader failed at batch 2, with KeyError"),
    ],
)
def test_a_failure_is_put_down_to_its_loader(ours, theirs, text):
    result = compare(DataLoader(ByLoader(ours, theirs), 2, num_workers=1), AMPLE)
    assert not result.equal
    assert text in result.difference


def test_without_a_batch_of_torchs_there_is_no_speed():
    result = compare(DataLoader([Box(1), Box(2)], 2), AMPLE)
    assert result.difference.startswith("torch's own loader failed at batch 0, with TypeError")
    assert math.isnan(result.speedup)
    assert "not measured" in str(result)


def test_an_epoch_that_ends_early_is_a_difference():
    loader = DataLoader(ByLoader(int, iter(()).__next__), 2, num_workers=1)
    assert not compare(loader, AMPLE).equal


def test_a_dataset_that_never_repeats_is_blamed():
    loader = DataLoader(range(4), 2, collate_fn=lambda _: os.urandom(16))
    assert "torch's own batches differ from run to run" in compare(loader, AMPLE).difference


def test_native_augmentation_differs_by_design(folder):
    pictures = torchvision.datasets.ImageFolder(folder, training_recipe(module=transforms))
    difference = compare(DataLoader(pictures, 8), AMPLE).difference
    assert difference.startswith("in batch 0, batch[0] differs")
    assert "by design" in difference
    assert 'augmentation="torch"' in difference
    assert compare(DataLoader(pictures, 8, augmentation="torch"), AMPLE).equal


def test_stokers_own_random_transforms_differ_by_design(folder):
    loader = DataLoader(stoker.ImageFolder(folder, training_recipe()), 8)
    assert "by design" in compare(loader, AMPLE).difference


def test_an_endless_stream_is_neither_used_up_nor_kept():
    loader = DataLoader(Endless(), batch_size=None)
    assert compare(loader, 0.3).equal
    result = compare(loader, AMPLE, batches=200)
    assert "the first 200 batches" in str(result)
    assert loader.dataset.position == 0
    assert Endless.most_alive < 10


def test_wrong_arguments():
    with pytest.raises(TypeError, match=r"stoker\.torch or torch"):
        compare(stoker.DataLoader(range(4)))
    with pytest.raises(TypeError, match="copy of the generator"):
        compare(DataLoader(range(4), sampler=(index for index in range(4))))
    with pytest.raises(ValueError, match="no batches"):
        compare(DataLoader([]))
    with pytest.raises(ValueError, match="seconds"):
        compare(DataLoader(range(4)), math.nan)
    with pytest.raises(ValueError, match="batches"):
        compare(DataLoader(range(4)), batches=0)


def cycle():
    items = [1]
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("make", "other", "text"),
    [
        (lambda: [1], (1,), "batch has the type list in stoker and tuple in torch"),
        (lambda: [1], [1, 2], "length 1"),
        (lambda: {"a": 1}, {"b": 1}, "keys ['a']"),
        (lambda: {"a": ["x" * 99 + "y"]}, {"a": ["x" * 100]}, "xy' in stoker"),
        (lambda: torch.zeros(2), torch.zeros(2).double(), "dtype torch.float32"),
        (lambda: torch.zeros(0, 2), torch.zeros(2, 0), "shape (0, 2)"),
        (lambda: torch.tensor(0.0), torch.tensor(-0.0), "is 0.0 in stoker and -0.0 in torch"),
        (lambda: torch.ones(2).bfloat16(), torch.zeros(2).bfloat16(), "2 of 2 values"),
        (lambda: torch.eye(2).to_sparse(), torch.ones(2, 2).to_sparse(), "at [0, 1]"),
        (lambda: np.array([np.nan, 1]), np.array([-np.nan, 2]), "1 of 2 values"),
        (lambda: np.array(["a", None]), np.array(["b", None]), "batch[0] has the value 'a'"),
        (lambda: math.nan, 1.0, "value nan"),
        (lambda: Box({3}), Box({4}), "batch.value has the items"),
        (lambda: Image.new("L", (2, 1)), Image.new("L", (2, 1), 9), "0 in stoker and 9"),
        (lambda: Image.new("L", (2, 1)), Image.new("P", (2, 1)), "mode L"),
        (lambda: range(2), range(3), "pickled form"),
        (cycle, [1, [1]], "batch[1] has the type reference"),
    ],
)
def test_what_counts_as_a_difference(make, other, text):
    assert first_difference(make(), make()) is None
    assert fingerprint(make()) == fingerprint(make()) != fingerprint(other)
    assert text in first_difference(make(), other)
