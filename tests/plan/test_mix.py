import pickle
import sys

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import stoker
from tests.columns.loading import assert_loads
from tests.support import assert_same, validation_recipe


def numbered(*sizes):
    """Sample `i` of source `n` is `1000 * n + i`."""
    return [1000 * number + np.arange(size) for number, size in enumerate(sizes)]


def all_of(dataset):
    loader = stoker.DataLoader(dataset, len(dataset))
    assert loader.explain().native
    return next(iter(loader))


@settings(max_examples=60)
@given(st.lists(st.floats(0, 1) | st.floats(0, 1000), min_size=1, max_size=40).filter(any))
@example([1.0] * 200)
@example([1.618**-n for n in range(25)])
@example([100.0] + [1.0] * 100)
def test_every_prefix_is_within_two_samples_of_each_share(weights):
    sources = all_of(stoker.Mix(numbered(*[3] * len(weights)), weights, 3000)) // 1000
    counts = np.cumsum(sources[:, None] == np.arange(len(weights)), axis=0)
    shares = np.arange(1, 3001)[:, None] * (np.array(weights) / sum(weights))
    assert np.abs(counts - shares).max() < 1.7


def test_each_pass_over_a_source_is_a_fresh_shuffle():
    def passes(seed):
        samples = all_of(stoker.Mix(numbered(50, 50), [1, 3], 1000, seed))
        return [
            row.tolist()
            for n in (0, 1)
            for row in samples[samples // 1000 == n].reshape(-1, 50) % 1000
        ]

    assert all(sorted(order) == list(range(50)) for order in passes(0))
    assert len({tuple(order) for order in passes(0) + passes(1) + passes(-1)}) == 60
    assert passes(1) == passes(1)


def test_the_order_never_changes():
    """Saved loader states count positions in it."""
    mix = stoker.Mix(numbered(4, 5, 3), [0.5, 0.3, 0.2], seed=7)
    assert all_of(mix).tolist() == [3, 1004, 1, 2000, 2, 1000, 0, 2001, 2, 1003, 1, 1001]


@pytest.mark.parametrize("length", [10**10, sys.maxsize])
def test_a_huge_mixture_holds_nothing_for_each_sample(length):
    mix = stoker.Mix(numbered(7, 9, 11), [0.6, 0.3, 0.1], length)
    assert len(mix) == length and len(pickle.dumps(mix)) < 1500
    last = range(length - 1000, length)
    (batch,) = stoker.DataLoader(mix, 1000, sampler=last)
    assert batch.tolist() == [mix[index] for index in range(-1000, 0)]
    assert np.abs(np.bincount(batch // 1000) - [600, 300, 100]).max() < 4


def test_sources_without_weight_are_left_out_and_may_be_empty():
    mix = stoker.Mix(numbered(0, 4, 2), np.array([0, 2, 0]))
    assert len(mix) == 6 and set(all_of(mix)) == {1000, 1001, 1002, 1003}


def nested():
    """Every new kind of dataset, inside the wrappers and inside each other."""
    tokens = np.arange(300, dtype="u2")
    documents = stoker.Ragged(tokens, [0, 5, 40, 43, 50, 300])
    packed = [stoker.PackedSequences(documents, 8, each) for each in ("concat", "best_fit")]
    inner = stoker.Mix([stoker.Subset(packed[0], [3, -1, 0]), packed[1]], [1, 1], 9)
    rows = stoker.Mix([inner, stoker.ConcatDataset([inner, *packed])], [1, 2], 12, seed=1)
    windows = stoker.Windows(tokens, 8, 3, groups=documents.offsets)
    blocks = [windows[:, :6], stoker.Windows(tokens, 12)[:, ::2]]
    patches = stoker.Subset(stoker.Patches([tokens.reshape(10, 30)] * 2, (2, 3)), range(0, 96, 8))
    return stoker.StackDataset(rows, stoker.Mix(blocks, [2, 1], 12), patches)


def test_they_nest():
    assert_loads(nested(), list(nested()))


def test_they_run_in_spawned_workers():
    options = {"num_workers": 1, "worker_mode": "process", "multiprocessing_context": "spawn"}
    loader = stoker.DataLoader(nested(), 5, **options)
    assert_same(list(loader), list(stoker.DataLoader(nested(), 5)))


def test_both_loaders_of_tensors_agree():
    torch = pytest.importorskip("torch")
    import stoker.torch

    dataset = torch.utils.data.Subset(nested(), range(1, 12))
    loader = stoker.torch.DataLoader(dataset, 5, num_workers=2)
    assert loader.explain().native
    assert_same(list(loader), list(torch.utils.data.DataLoader(dataset, 5)))


class Words:
    def __len__(self):
        return 5

    def __getitem__(self, index):
        assert type(index) is int
        return np.int64(len(f"{index:b}") - 10)


class Doubles:
    def __init__(self):
        self.values = np.arange(6)

    def __len__(self):
        return len(self.values)

    def __getitem__(self, index):
        return 2 * self.values[index]


@pytest.mark.parametrize("workers", [0, 2])
def test_sources_may_be_python_datasets(workers):
    mix = stoker.Mix([Words(), np.arange(4)], [1, 1], 20)
    loader = stoker.DataLoader(mix, 20, num_workers=workers)
    assert not loader.explain().native
    (batch,) = loader
    assert batch.tolist() == list(mix) and (batch < 0).sum() == 10


def test_sources_may_be_traced():
    mix = stoker.Mix([Doubles(), -np.arange(1, 4)], [1, 1], 20)
    assert_loads(mix, list(mix))


def test_native_fields_stay_native_beside_python_ones():
    sources = [stoker.StackDataset(rows, Words()) for rows in numbered(5, 5)]
    mix = stoker.Mix(sources, [1, 2], 15)
    loader = stoker.DataLoader(mix, 15)
    assert str(loader.explain()).startswith("Partly native")
    assert_same(list(loader), [stoker.default_collate(list(mix))])


def test_sources_that_differ_run_in_python():
    mix = stoker.Mix([np.arange(3, dtype="u2"), np.arange(3, dtype="u4")], [1, 1])
    assert "the parts of a Mix differ" in str(stoker.DataLoader(mix, 1).explain())


def test_pictures_can_be_mixed(folder):
    pictures = stoker.ImageFolder(folder, validation_recipe())
    mix = stoker.Mix([stoker.Subset(pictures, [0, 1]), pictures], [1, 1], 6)
    assert_loads(mix, list(mix))


def test_edits_show_in_mid_epoch():
    chosen = [0, 0]
    mix = stoker.Mix([stoker.Subset(np.arange(9), chosen), np.full(3, 20)], [1, 1], 16)
    batches = iter(stoker.DataLoader(mix, 4))
    assert set(next(batches)) == {0, 20}
    chosen[:] = 5, 6
    assert set(next(batches)) == {5, 6, 20}
    mix.datasets[1] = np.full(3, 30)
    assert set(next(batches)) == {5, 6, 30}


def test_mistakes():
    for arguments, cause in [
        (([], []), "at least one dataset"),
        ((numbered(1, 1), [1]), "2 datasets and 1 weights"),
        ((numbered(1, 1), [1, -1]), "weight 1 must be"),
        ((numbered(1, 1), [np.nan, 1]), "weight 0 must be"),
        ((numbered(1, 1), [0, 0]), "must be positive"),
        ((numbered(1, 0), [1, 1]), "dataset 1 is empty"),
        ((numbered(1), [1], 1e9), "length must be an integer"),
    ]:
        with pytest.raises(ValueError, match=cause):
            stoker.Mix(*arguments)
    with pytest.raises(TypeError, match="dataset 0, a ChainDataset"):
        stoker.Mix([stoker.ChainDataset([])], [1])
    with pytest.raises(TypeError, match=r"not a path such as 'web\.npy'"):
        stoker.Mix(["web.npy", "code.npy"], [1, 1])
    mix = stoker.Mix(numbered(3), [1])
    with pytest.raises(IndexError, match="index -4 is out of range"):
        mix[-4]
    with pytest.raises(IndexError, match="index 3 is out of range"):
        list(stoker.DataLoader(mix, sampler=[3]))
