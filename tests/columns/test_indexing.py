import pickle

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import stoker
from tests.support import assert_same

WHOLE = np.arange(9 * 4 * 3).reshape(9, 4, 3)
SOURCES = ["shards", "memmap", "array", "tensor"]


@pytest.fixture(scope="module")
def columns(tmp_path_factory):
    root = tmp_path_factory.mktemp("shards")
    shards = [WHOLE[:2], WHOLE[:0], np.asfortranarray(WHOLE[2:7]), WHOLE[7:], WHOLE]
    *paths, whole = (root / f"{number}.npy" for number in range(len(shards)))
    for path, shard in zip([*paths, whole], shards, strict=True):
        np.save(path, shard)
    sources = [stoker.open_array(paths), np.load(whole, mmap_mode="r"), WHOLE, torch.tensor(WHOLE)]
    return stoker.ArrayDataset(dict(zip(SOURCES, sources, strict=True))).columns


def assert_equal(ours, expected):
    assert np.isscalar(ours) == np.isscalar(expected)
    assert_same(np.asarray(ours), np.asarray(expected))


@settings(max_examples=300)
@given(st.sampled_from(SOURCES), st.data())
def test_slices_of_slices_are_numpys(columns, source, more):
    ours, expected = columns[source], WHOLE
    for _ in range(2):
        index = more.draw(arrays.basic_indices(expected.shape, min_dims=1, allow_newaxis=True))
        ours, expected = ours[index], expected[index]
        assert_equal(ours, expected)
        assert_equal(pickle.loads(pickle.dumps(ours)), expected)


@pytest.mark.parametrize(
    "index",
    [
        -1,
        (),
        (2, 1, 0),
        (2, [1, 0]),
        [1, 1, 0],
        [],
        ([8, 0], 1),
        ([8, 0], [1, 2]),
        ([[8], [0]], slice(None), [1, 2]),
        (slice(1, 4), [0, 2]),
        (..., [0, 2]),
        np.arange(9) > 2,
        (np.arange(9) > 2, 0),
        WHOLE % 2 == 0,
        True,
        np.array(3),
        np.array([[0, 1], [4, 2]]),
    ],
)
def test_other_indices_are_numpys(columns, index):
    assert_equal(columns["shards"][index], WHOLE[index])


@pytest.mark.parametrize("index", [9, [9], (slice(None), 4), (0, 0, 0, 0), (..., ...), 1.0])
def test_bad_indices(columns, index):
    with pytest.raises(IndexError):
        columns["shards"][index]


def test_parts_of_a_file_far_larger_than_memory_are_not_read(tmp_path):
    with open(path := tmp_path / "sparse.bin", "wb") as file:
        file.seek(2**40 - 32)
        file.write(np.arange(4).tobytes())
    table = stoker.open_array(path, dtype="i8", shape=(-1, 4))
    dataset = stoker.ArrayDataset(table[:, :-1], table[..., -1])
    loader = stoker.DataLoader(dataset, 2, sampler=[0, -1], worker_mode="native")
    assert_same(list(loader), [[np.array([[0, 0, 0], [0, 1, 2]]), np.array([0, 3])]])
    assert table[[0, -1], 1].tolist() == [0, 1]


@pytest.mark.parametrize("open_file", [stoker.open_array, np.load])
def test_fields_are_columns(tmp_path, open_file):
    records = np.zeros(
        (3, 2), [("y", "i1"), ("x", ">f4", (2, 3)), ("z", [("a", "u1"), ("b", "i2")])]
    )
    records["x"], records["z"]["b"] = np.arange(36).reshape(3, 2, 2, 3), [[1], [2], [3]]
    np.save(tmp_path / "x.npy", records)
    (array,) = stoker.ArrayDataset(open_file(tmp_path / "x.npy")).columns
    dataset = stoker.ArrayDataset(array["x"], array["z"]["b"].astype("i8"))
    expected = [records["x"].astype("f4"), records["z"]["b"].astype("i8")]
    assert_same(list(stoker.DataLoader(dataset, 3, worker_mode="native")), [expected])
    with pytest.raises(ValueError, match="no field 'w'"):
        array["w"]


def test_a_slice_serves_as_an_array(columns):
    array = columns["shards"]
    assert_same(array == 5, WHOLE == 5)
    assert_same(array[1:3] / 2, WHOLE[1:3] / 2)
    with pytest.raises(TypeError, match="read-only"):
        array += 1
    assert_same(stoker.default_collate([array[:2], array[3:5]]), np.stack([WHOLE[:2], WHOLE[3:5]]))
    halves = array.astype("f8")[:, 0, 1]
    assert_same(stoker.PadCollate()([halves[:1], halves[:2]]), np.array([[1.0, 0], [1, 13]]))
