"""A column keeps the values that it was given, or says why it cannot."""

import warnings

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import zarr

import stoker
from stoker import Ragged
from tests.support import assert_same

BIG = 2**53 + 1
NAMES = ["ant", "", "heron"]
ENTRANCES = {
    "ArrayDataset": stoker.ArrayDataset,
    "Windows": lambda data: stoker.Windows(data, 1),
    "Ragged": lambda data: Ragged(data, [0, len(data)]),
    "from_sequences": lambda data: Ragged.from_sequences([data]),
}


def loaded(column):
    [(batch,)] = stoker.DataLoader(stoker.ArrayDataset(column), 100)
    return batch


@pytest.mark.parametrize("entrance", ENTRANCES)
@pytest.mark.parametrize(
    ("data", "words"),
    [
        (pd.DataFrame({"a": [1, 2], "b": [0.5, 1]}), "differ in dtype.*dict"),
        (pd.DataFrame({"a": [1, 2], "b": ["x", "y"]}), "differ in dtype.*dict"),
        (pa.table({"a": [1, 2], "b": [0.5, 1]}), "differ in dtype.*dict"),
        (pa.table({"a": [1, None]}), "missing values"),
        (pd.Series([1, None], dtype="Int64"), "missing values"),
        (pd.Series([1, None], dtype="Int64").astype("category"), "missing values"),
        (pd.Series([True, None], dtype="boolean"), "missing values"),
        (pd.Series(["a", None], dtype="string"), "missing values"),
        (pa.array([1, None]), "missing values"),
        (pa.chunked_array([pa.array([1, None, 5]).dictionary_encode()]), "missing values"),
        ([pa.array([1, None]), pa.array([1, 2])], "missing values"),
        ([1, None], "missing values"),
        ([BIG, 0.5], f"{BIG} would become"),
        ([[np.int64(BIG)], [0.5]], f"{BIG} would become"),
        ([np.array([BIG]), np.array([0.5])], f"{BIG} would become"),
        ([-1, 2**63 + 1], "would become"),
        ([1, "a"], "1 would become '1'"),
        (["a", float("nan")], "nan would become 'nan'"),
        (["a", b"b"], "would become"),
        (["a\0", "b"], "ends in NUL"),
        ([b"a\0", b"b"], "ends in NUL"),
        (np.ma.array([1, 2], mask=[0, 1]), "mask"),
    ],
)
def test_values_that_would_change_are_refused(entrance, data, words):
    if entrance == "ArrayDataset" and "differ in dtype" in words:
        # One table alone becomes a dict of its columns.
        with pytest.raises(TypeError, match=words):
            stoker.ArrayDataset(data, [0, 1])
        return
    with pytest.raises((TypeError, ValueError), match=words):
        ENTRANCES[entrance](data)


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (pd.DataFrame({"a": [BIG], "b": np.uint8([2])}), [[BIG, 2]]),
        (pd.DataFrame({"a": [0.1], "b": np.float32([np.nan])}), [[0.1, np.nan]]),
        (pd.Series([BIG, 2], [1, 0], "Int64"), [BIG, 2]),
        (pd.Series([BIG, 2], dtype="category"), [BIG, 2]),
        (pd.Series([0.5, None], dtype="category"), [0.5, np.nan]),
        (pa.array([0.5, None]), [0.5, np.nan]),
        (pa.chunked_array([[BIG], [2]]), [BIG, 2]),
        *((pd.Series(NAMES, dtype=dtype), NAMES) for dtype in ("object", "string", "category")),
        (pa.array(NAMES), NAMES),
        ([1, 0.5, 2**60, np.inf, np.nan], [1, 0.5, 2.0**60, np.inf, np.nan]),
    ],
)
def test_values_that_fit_are_kept(data, expected):
    assert_same(loaded(data), np.array(expected))


def test_tensor_dataset_takes_pandas_rows_by_position():
    frame = pd.DataFrame([[1, 2], [3, 4]], index=[1, 0])
    [batch] = stoker.DataLoader(stoker.TensorDataset(frame, frame[0]), 2)
    assert_same(batch, [np.array([[1, 2], [3, 4]]), np.array([1, 3])])


def test_a_table_is_no_list_of_pictures():
    with pytest.raises(ValueError, match="array of pictures"):
        stoker.Images(pd.DataFrame({"path": ["a.png"]}))


@pytest.mark.parametrize(
    ("sequences", "dtype", "words"),
    [
        ([[BIG], [0.5]], None, "float64 cannot hold"),
        ([np.uint64([1]), [2]], None, "mix int64 and uint64"),
        ([[1], ["a"]], None, "mix"),
        ([np.array([70_000])], "u2", "uint16 cannot hold"),
        ([[70_000]], "u2", "uint16 cannot hold"),
        ([np.array([-1])], "u8", "uint64 cannot hold"),
        ([[1.5]], "i8", "int64 cannot hold"),
        ([[np.nan]], "i8", "int64 cannot hold"),
        ([[None]], "f8", "float64 cannot hold"),
        ([[1e6]], "f2", "float16 cannot hold"),
        ([["long"]], "U2", "U2 cannot hold"),
    ],
)
def test_sequences_that_do_not_fit_their_dtype(sequences, dtype, words):
    with pytest.raises((TypeError, ValueError), match=words):
        Ragged.from_sequences(sequences, dtype)


@pytest.mark.parametrize(
    ("sequences", "dtype", "expected"),
    [
        ([[1, 2**63 + 1]], "u8", np.array([1, 2**63 + 1], "u8")),
        ([[0.1], []], "f4", np.float32([0.1])),
        ([["1", "2"]], "i2", np.int16([1, 2])),
        ([np.array([]), [1], [0.5]], None, np.array([1, 0.5])),
        ([np.array([]), [1]], None, np.array([1])),
        ([np.empty(0), []], None, np.empty(0)),
        ([[], b""], None, np.empty(0, "u1")),
    ],
)
def test_sequences_that_fit(sequences, dtype, expected):
    assert_same(np.asarray(Ragged.from_sequences(sequences, dtype).values), expected)


@pytest.fixture(params=["h5py", "zarr"])
def on_disk(request, tmp_path):
    """Makes an array of zeros that takes no room until it is read."""
    with h5py.File(tmp_path / "x.h5", "w") as file:
        if request.param == "h5py":
            yield lambda shape: file.create_dataset("x", shape, "u1", chunks=True)
        else:
            yield lambda shape: zarr.open(tmp_path / "x.zarr", mode="w", shape=shape, dtype="u1")


@pytest.mark.parametrize("entrance", [stoker.ArrayDataset, stoker.Images, ENTRANCES["Windows"]])
@pytest.mark.filterwarnings("error")
def test_the_warning_comes_before_a_lazy_array_is_read(on_disk, entrance):
    # Reading a petabyte would raise MemoryError.
    with pytest.raises(UserWarning, match=r"into memory whole.*TensorDataset"):
        entrance(on_disk((2**30, 1024, 1024)))


@pytest.mark.filterwarnings("error")
def test_a_small_lazy_array_is_read_without_a_word(on_disk):
    assert_same(loaded(on_disk((3, 2))), np.zeros((3, 2), "u1"))


@pytest.mark.parametrize("read", [np.asarray, np.mean, lambda a: a * 2, lambda a: a[:, [0, 1]]])
def test_the_warning_comes_before_a_mapped_file_is_read(tmp_path, read):
    with open(path := tmp_path / "x.bin", "wb") as file:
        file.truncate(2**40)
    array = stoker.open_array(path, dtype="u1", shape=(-1, 64))
    with warnings.catch_warnings(action="error"):
        read(array[:100])
        with pytest.raises(UserWarning, match=r"x\.bin.*into memory whole"):
            read(array)


@pytest.mark.parametrize("shape", [(0, 2**40, 2**40), (2, 2**60, 0, 16), (1,) * 65])
@pytest.mark.parametrize("is_raw", [True, False])
def test_a_shape_that_no_array_can_have(tmp_path, shape, is_raw):
    with open(path := tmp_path / "x.bin", "wb") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": shape}
        file.write(b"x") if is_raw else np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(ValueError, match=r"x\.bin: the shape .* is too large"):
        stoker.open_array(path, **({"dtype": "u1", "shape": shape} if is_raw else {}))


@pytest.mark.parametrize(
    "make",
    [
        lambda: stoker.ArrayDataset(np.broadcast_to(np.uint8(0), 2**62)).columns[0].astype("f8"),
        lambda: stoker.Windows(np.arange(4), 2, stride=2**64),
        lambda: stoker.PadCollate(multiple_of=2**64),
        lambda: stoker.LazyShuffleSampler(2**63),
        lambda: len(stoker.LazyShuffleSampler(2**63 - 1, num_replicas=2, rank=1)),
        lambda: stoker.BlockShuffleSampler(10, block_size=2**63),
        lambda: list(stoker.WeightedRandomSampler([1], 2**62)),
    ],
)
def test_sizes_that_overflow(make):
    with pytest.raises(ValueError, match="too large"):
        make()


def test_a_step_far_past_the_end(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(6).reshape(3, 2))
    assert loaded(stoker.open_array(tmp_path / "x.npy")[1 :: 2**62, :: -(2**62)]).tolist() == [[3]]
