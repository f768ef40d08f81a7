import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.utils.rnn import pad_sequence

import stoker
from stoker import PadCollate
from tests.support import assert_same


def test_lists_of_numbers_are_sequences():
    assert_same(PadCollate()([[1, 2], [3, 4, 5]]), np.array([[1, 2, 0], [3, 4, 5]]))
    assert_same(PadCollate()([[1, 2], [3, 4]]), np.array([[1, 2], [3, 4]]))
    assert_same(PadCollate(7)([[], [1]]), np.array([[7], [1]]))
    assert_same(PadCollate()([[0.5], [1, 2]]), np.array([[0.5, 0], [1, 2]]))
    assert PadCollate()([[], []]).shape == (2, 0)


@given(
    st.lists(st.integers(0, 12), min_size=1, max_size=6),
    st.sampled_from([(), (3,), (2, 2)]),
    st.sampled_from(["u1", "i2", "f4", "i8", "c16"]),
    st.sampled_from(["left", "right"]),
    st.integers(1, 5),
    st.none() | st.integers(1, 10),
    st.sampled_from([0, 2]),
)
def test_native_and_python_datasets_pad_as_pad_sequence(
    lengths, inner, dtype, side, multiple, limit, workers
):
    rows = [
        np.arange(1, 1 + n * np.prod(inner, dtype=int)).reshape(n, *inner).astype(dtype)
        for n in lengths
    ]
    kept = [torch.from_numpy(row[:limit]) for row in rows]
    width = min(-(-max(map(len, kept)) // multiple) * multiple, limit or 99)
    widest = kept[0].new_zeros(width, *inner)
    values = pad_sequence([*kept, widest], True, 99, side)[:-1]
    mask = pad_sequence(
        [torch.ones(len(row), dtype=bool) for row in [*kept, widest]], True, 0, side
    )[:-1]

    pad = PadCollate(
        99, side=side, multiple_of=multiple, max_length=limit, truncate=bool(limit), lengths=True
    )
    loader = stoker.DataLoader(
        stoker.ArrayDataset(
            stoker.Ragged.from_sequences(rows, dtype)
            if sum(lengths)
            else stoker.Ragged.from_lengths(rows[0], lengths)
        ),
        6,
        collate_fn=pad,
        num_workers=workers,
    )
    assert loader.explain().native
    for padded in (
        pad(rows),
        next(iter(loader))[0],
        pickle.loads(pickle.dumps(pad(rows))),
        pad(list(map(torch.from_numpy, rows))),
    ):
        assert isinstance(padded, stoker.Padded)
        assert_same(padded.values, values)
        assert_same(padded.lengths, torch.tensor(list(map(len, kept))))
        assert_same(type(padded)(*padded).mask, mask)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("axis", [(1, 2), (-2, -1), (2, 1)])
def test_several_axes(side, axis):
    images = [np.ones((3, 2, 5), "f4"), np.full((3, 4, 1), 2, "f4")]
    padded, labels = PadCollate(-1, axis=axis, side=side, lengths=True)(
        list(zip(images, [0, 1], strict=True))
    )
    for image, values, mask in zip(images, padded.values, padded.mask, strict=True):
        missing = [(0, 0), (0, 4 - image.shape[1]), (0, 5 - image.shape[2])]
        np.testing.assert_array_equal(
            values,
            np.pad(
                image,
                [pair[:: -1 if side == "left" else 1] for pair in missing],
                constant_values=-1,
            ),
        )
        np.testing.assert_array_equal(mask, values[0] != -1)
    assert padded.lengths.tolist() == [[image.shape[each] for each in axis] for image in images]
    assert_same(labels, np.array([0, 1]))


def test_pictures_of_several_sizes_stay_native(folder):
    dataset = stoker.ImageFolder(folder, stoker.transforms.PILToTensor())
    pad = PadCollate(axis=(1, 2), multiple_of=32)
    loader = stoker.DataLoader(dataset, 5, collate_fn=pad, num_workers=2)
    assert loader.explain().native
    assert_same(next(iter(loader)), pad([dataset[index] for index in range(5)]))


def test_values_by_field_in_any_nesting():
    samples = [
        {
            "text": {"ids": [1], "labels": [1]},
            "pair": ([1], [1, 2]),
            "words": ["a"],
            "id": "x",
            "weight": 0.5,
        },
        {
            "text": {"ids": [2, 3], "labels": [2, 3]},
            "pair": ([1, 2], [1]),
            "words": ["b", "c"],
            "id": "y",
            "weight": 1.0,
        },
    ]
    expected = {
        "text": {"ids": np.array([[1, 0], [2, 3]]), "labels": np.array([[1, -100], [2, 3]])},
        "pair": [np.array([[1, 9], [1, 2]]), np.array([[1, 2], [1, 9]])],
        "words": [["a"], ["b", "c"]],
        "id": ["x", "y"],
        "weight": np.array([0.5, 1.0]),
    }
    assert_same(PadCollate({"labels": -100, "pair": 9})(samples), expected)


def test_tensors_keep_their_dtype_unless_the_loader_yields_numpy():
    samples = [torch.ones(1, dtype=torch.bfloat16), torch.ones(2, dtype=torch.bfloat16)]
    assert torch.equal(PadCollate(-1)(samples), pad_sequence(samples, True, -1))
    assert PadCollate(-1)(samples).dtype == torch.bfloat16
    assert_same(
        next(iter(stoker.DataLoader(samples, 2, collate_fn=PadCollate()))),
        np.array([[1, 0], [1, 1]], "f4"),
    )


@pytest.mark.parametrize("native", [True, False])
@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"value": -100}, r"\['ids'\] with -100: uint16 cannot"),
        ({"value": 0.5}, "cannot hold"),
        ({"value": float("nan")}, "cannot hold"),
        ({"value": {"lables": 1}}, "lables.*ids"),
        ({"max_length": 2}, "1 .*has length 3, over max_length=2.*truncate"),
    ],
)
def test_mistakes(native, options, words):
    dataset = stoker.ArrayDataset({"ids": stoker.Ragged.from_sequences([[1], [1, 2, 3]], "u2")})
    with pytest.raises(ValueError, match=words):
        list(
            stoker.DataLoader(
                dataset if native else [dataset[0], dataset[1]], 2, collate_fn=PadCollate(**options)
            )
        )


def test_other_axes_must_agree():
    with pytest.raises(RuntimeError, match=r"\(1, 2\).*\(2, 3\).*only the axes"):
        PadCollate()([np.ones((1, 2)), np.ones((2, 3))])


@pytest.mark.parametrize(
    "options",
    [
        {"side": "top"},
        {"axis": ()},
        {"axis": (1, 1)},
        {"multiple_of": 0},
        {"truncate": True},
        {"max_length": 0},
        {"value": {"text": {"labels": -100}}},
        {"value": None},
    ],
)
def test_bad_options(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        PadCollate(**options)


def test_the_class_in_place_of_an_instance():
    with pytest.raises(ValueError, match="value must be a number"):
        list(stoker.DataLoader([[1], [2, 3]], 2, collate_fn=PadCollate))


@pytest.mark.parametrize(
    ("batch", "error", "words"),
    [
        ([{"boxes": [[1, 2]]}, {"boxes": []}], RuntimeError, r"\['boxes'\].*Return an array"),
        ([(1, 2), (1, 2, 3)], RuntimeError, "tuples.*Return an array"),
        ([[1, 2], [1, None, 3]], TypeError, "item 1 .*holds object"),
        ([[1, 2], None], TypeError, "item 1 is None"),
    ],
)
def test_samples_that_cannot_be_padded(batch, error, words):
    with pytest.raises(error, match=words):
        PadCollate()(batch)


def test_two_names_for_one_axis():
    padded = PadCollate(axis=(0, -1), lengths=True)([[1], [2, 3]])
    assert padded.mask.tolist() == [[True, False], [True, True]]


def test_samples_with_tensors_give_only_tensors_in_torchs_loader():
    samples = [(0, {"x": torch.ones(1), "ids": [1]}), (1, {"x": torch.ones(2), "ids": []})]
    ((labels, fields),) = torch.utils.data.DataLoader(samples, 2, collate_fn=PadCollate())
    assert torch.equal(labels, torch.tensor([0, 1]))
    assert torch.equal(fields["ids"], torch.tensor([[1], [0]]))


def test_bfloat16_does_not_narrow_its_neighbours():
    samples = [torch.ones(1, dtype=torch.bfloat16), torch.tensor([1.001])]
    assert_same(PadCollate()(samples), torch.stack(samples))


def test_a_single_record_in_place_of_a_batch():
    with pytest.raises(TypeError, match="batch_size=None"):
        list(stoker.DataLoader([{"ids": [1, 2]}], None, collate_fn=PadCollate()))
