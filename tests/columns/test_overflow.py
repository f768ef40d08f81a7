"""Numbers that do not fit: floats cast to integers, and sizes beyond 64 bits."""

import numpy as np
import pytest
from PIL import Image

import stoker
from stoker import _core
from stoker import transforms as T


def column_of(array):
    return stoker.ArrayDataset(array).columns[0]


@pytest.mark.parametrize(
    ("value", "source", "target"),
    [
        (np.nan, "float64", "int64"),
        (np.nan, "float16", "uint8"),
        (-np.inf, "float32", "int16"),
        (np.inf, ">f8", "uint64"),
        (2.0**31, "float32", "int32"),
        (2.0**31, "float64", "int8"),
        (-(2.0**31) - 1, "float64", "uint32"),
        (2.0**32, "float64", "uint32"),
        (2.0**63, "float64", "int64"),
        (2.0**64, "float64", "uint64"),
    ],
)
def test_astype_refuses_a_float_that_has_no_integer(value, source, target):
    column = column_of(np.array([[1, 2], [3, value]], source)).astype(target)
    assert column[0].tolist() == [1, 2]
    words = rf"row 1: .*{np.dtype(source).name} value \S+ to {target}.*np\.clip"
    for read in (
        lambda: column[1],
        lambda: column.astype("float32")[1],
        lambda: list(stoker.DataLoader(column, 2, on_error="skip")),
    ):
        with pytest.raises(ValueError, match=words):
            read()


@pytest.mark.parametrize(
    ("values", "target"),
    [
        ([-(2.0**31) - 0.5, 2.0**31 - 0.5], "int32"),
        ([-0.5, 2.0**32 - 0.5], "uint32"),
        ([-(2.0**63), 2.0**63 - 1024], "int64"),
        ([0, 2.0**64 - 2048], "uint64"),
        ([np.nan, np.inf], "bool"),
    ],
)
def test_astype_takes_the_ends_of_a_range(values, target):
    converted = np.asarray(column_of(np.array(values)).astype(target))
    assert converted.tolist() == np.array(values).astype(target).tolist()


def test_a_refused_value_in_a_picture_is_no_bad_sample(tmp_path):
    Image.new("L", (2, 2), 255).save(path := tmp_path / "a.png")
    recipe = T.Compose([T.ToTensor(), T.Normalize([0], [1e-20])])
    loader = stoker.DataLoader(stoker.Images([path], recipe).astype("int32"), on_error="skip")
    with pytest.raises(ValueError, match=r"a\.png.*value 1e20 to int32"):
        list(loader)


def test_arrays_whose_size_overflows(tmp_path):
    (path := tmp_path / "x.bin").write_bytes(bytes(8))
    mapping = _core.Mapping(str(path))
    for shape, strides in [((0, 2**62, 2**62), (0, 0, 0)), ((2, 2), (2**70, 1)), ((2**64,), (1,))]:
        with pytest.raises(ValueError, match=r"x\.bin.*too large"):
            _core.Table([(mapping, 0, shape, strides)], shape[1:], 1, [], [])
    with pytest.raises(OSError, match="needs"):
        _core.Table([(mapping, 2**64 - 1, (1,), (1,))], (), 1, [], [])
    with pytest.raises(ValueError, match="too large"):
        column_of(np.broadcast_to(np.uint8(1), (1, 2**61))).astype("f8")[0]


def test_counts_that_overflow():
    rows = _core.Column.rows(column_of(np.broadcast_to(np.uint8(1), 2**62))._table)
    with pytest.raises(ValueError, match="more than"):
        _core.Column.concat([rows] * 4)
    with pytest.raises(MemoryError):
        _core.Column.subsets([rows], range(2**62))


@pytest.mark.parametrize("multiple", [2**58, 2**61, 2**63 - 1])
def test_padding_that_overflows(multiple):
    samples = [np.ones((1, 8)), np.ones((2, 8))]
    collate = stoker.PadCollate(multiple_of=multiple)
    for dataset in (samples, stoker.Ragged.from_sequences(samples)):
        with pytest.raises((MemoryError, ValueError)):
            list(stoker.DataLoader(dataset, 2, collate_fn=collate))


def test_draws_that_overflow():
    twister = _core.Twister(0)
    with pytest.raises(MemoryError):
        twister.integers(5, 2**62)
    with pytest.raises(OverflowError):
        twister.integers(2**63 + 5, 1)
    with pytest.raises(ValueError, match="limit"):
        twister.skip_permutation(2**63)
    with pytest.raises(MemoryError):
        twister.weighted(np.ones(2), 2**64 - 1, True)
    with pytest.raises(RuntimeError, match="overflows"):
        twister.weighted(np.full(2, 1e308), 5, True)
