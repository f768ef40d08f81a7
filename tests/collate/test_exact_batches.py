"""Batches keep their values, and empty samples do not change a field's type."""

import numpy as np
import pyarrow as pa
import pytest
import torch

import stoker
from stoker import PadCollate
from tests.support import assert_same

pytestmark = pytest.mark.filterwarnings("error")
BIG = 2**53 + 1


@pytest.mark.parametrize(
    ("batch", "words"),
    [
        ([[BIG], [0.5]], "mixes integers with floats"),
        ([[BIG, 0.5]], "would become"),
        ([np.array([2**24 + 1]), np.float32([0.5])], "mixes integers with floats"),
        ([pa.array([1, None])], "missing values"),
        ([np.ma.array([1, 2], mask=[0, 1])], "mask"),
    ],
)
def test_padding_changes_no_value(batch, words):
    with pytest.raises((TypeError, ValueError), match=words):
        PadCollate()(batch)


@pytest.mark.parametrize("batch", [[BIG, 0.5], [0.5, BIG]])
def test_default_collate_warns_where_torch_rounds(batch):
    with pytest.warns(UserWarning, match="mixes integers with floats"):
        assert_same(stoker.default_collate(batch), torch.utils.data.default_collate(batch))


def test_default_collate_refuses_nulls():
    with pytest.raises(ValueError, match="missing values"):
        stoker.default_collate([pa.array([1, None])])


@pytest.mark.parametrize(
    ("full", "empty", "options"),
    [
        ([0.5], [], {}),
        ([True], [], {}),
        (range(2), range(0), {}),
        ([[0.5, 1.5]], [], {"axis": (0, 1)}),
        (np.int32([1]), np.array([]), {}),
        (np.ones((1, 4), "f4"), np.array([]), {}),
        (np.ones((1, 4), "f4"), [], {}),
        (torch.tensor([1]), torch.tensor([]), {}),
        (torch.ones(1).bfloat16(), torch.ones(0).bfloat16(), {}),
    ],
)
def test_empty_samples_take_the_type_of_their_field(full, empty, options):
    pad = PadCollate(lengths=True, **options)
    model, mixed, bare = (pad(batch).values for batch in ([full], [empty, full], [empty, empty]))
    assert model.dtype == mixed.dtype == bare.dtype
    assert model.shape[1:] == mixed.shape[1:] and bare.shape == (2, 0, *model.shape[2:])


def test_empty_lists_of_strings_stay_lists():
    pad = PadCollate()
    assert pad([{"words": ["a"]}]) == {"words": [["a"]]}
    assert pad([{"words": []}]) == {"words": [[]]}


@pytest.mark.parametrize(("value", "dtype"), [(0, "int64"), (np.nan, "float64")])
def test_a_guess_at_the_dtype_is_not_silent(value, dtype):
    with pytest.warns(UserWarning, match=f"only empty lists.*{dtype}"):
        assert_same(PadCollate(value, axis=(0, 1))([[], []]), np.empty((2, 0, 0), dtype))


@pytest.mark.parametrize("collate_fn", [None, PadCollate()])
@pytest.mark.parametrize("native", [True, False])
def test_a_batch_of_empty_sequences(collate_fn, native):
    ragged = stoker.Ragged.from_lengths(np.ones((2, 3), "f2"), [0, 0, 1, 1])
    loader = stoker.DataLoader(ragged if native else list(ragged), 2, collate_fn=collate_fn)
    assert loader.explain().native == native
    assert_same(list(loader), [np.ones((2, 0, 3), "f2"), np.ones((2, 1, 3), "f2")])
