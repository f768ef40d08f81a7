import collections
import dataclasses
import pathlib
import types

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from PIL import Image
from torch.utils import data

import stoker
from tests.support import assert_same

Point = collections.namedtuple("Point", "x y")
DTYPES = ["?", "u1", "i1", "i2", "i4", "i8", "f2", "f4", "f8", "c8", "c16"]
integers = st.integers(-(2**63), 2**63 - 1)

# Each value is a strategy for samples of one structure.
fields = st.one_of(
    st.sampled_from(
        [integers, st.floats(), st.booleans(), st.text(max_size=3), st.binary(max_size=3)]
    ),
    st.sampled_from([st.integers(-9, 9) | st.booleans() | st.floats(-9, 9)]),
    st.sampled_from(DTYPES).map(
        lambda dtype: arrays.from_dtype(np.dtype(dtype)).map(np.dtype(dtype).type)
    ),
    st.builds(
        arrays.arrays,
        st.sampled_from(DTYPES),
        arrays.array_shapes(min_dims=0, min_side=0, max_side=3),
    ),
    st.sampled_from(DTYPES).map(
        lambda dtype: arrays.arrays(dtype, (2, 3)).map(lambda a: torch.from_numpy(a).T)
    ),
    st.just(arrays.arrays(st.sampled_from(DTYPES), 2, elements=st.booleans())),
)


def containers(children):
    rows = st.lists(children, max_size=3).map(lambda parts: st.tuples(*parts))
    mappings = st.dictionaries(st.text(max_size=2) | st.integers(0, 3), children, max_size=3).map(
        lambda parts: st.tuples(*parts.values()).map(
            lambda values: dict(zip(parts, values, strict=True))
        )
    )
    return st.one_of(
        rows,
        rows.map(lambda row: row.map(list)),
        mappings,
        mappings.map(lambda mapping: mapping.map(collections.OrderedDict)),
        mappings.map(lambda mapping: mapping.map(types.MappingProxyType)),
        st.tuples(children, children).map(lambda parts: st.builds(Point, *parts)),
    )


structures = st.recursive(fields, containers, max_leaves=6)


@settings(max_examples=400)
@given(structures.flatmap(lambda sample: st.lists(sample, min_size=1, max_size=4)))
def test_collate_is_torchs(batch):
    assert_same(stoker.default_collate(batch), data.default_collate(batch))


@given(structures.flatmap(lambda sample: sample))
def test_convert_is_torchs(sample):
    assert_same(stoker.default_convert(sample), data.default_convert(sample))


@pytest.mark.parametrize(
    "function", [lambda a: stoker.default_collate([a, a])[1], stoker.default_convert]
)
@pytest.mark.parametrize(
    "array",
    [
        np.arange(6.0)[::-1],
        np.arange(6, dtype=">i4"),
        np.broadcast_to(3, (2, 3)),
        np.asfortranarray(np.eye(3)[:2]),
    ],
)
def test_awkward_arrays_come_out_plain_and_owned(function, array):
    result = function(array)
    np.testing.assert_array_equal(result, array)
    assert result.flags.c_contiguous and result.flags.writeable and result.dtype.isnative
    assert not np.shares_memory(result, array)


def test_large_arrays():
    samples = [np.full((700, 1000), number, np.float32) for number in range(9)]
    (batch,) = stoker.DataLoader(samples, 9)
    np.testing.assert_array_equal(batch, np.stack(samples))


def test_dataclasses():
    @dataclasses.dataclass(frozen=True)
    class Sample:
        size: int
        name: str

    assert_same(
        stoker.default_collate([Sample(1, "a"), Sample(2, "b")]),
        Sample(np.array([1, 2]), ["a", "b"]),
    )


@pytest.mark.parametrize(
    ("batch", "error", "words"),
    [
        ([[1, 2], [3, 4, 5]], RuntimeError, "item 0 .* length 2.* item 1 has length 3.*PadCollate"),
        (
            [{"a": (0, np.ones(2))}] * 2 + [{"a": (0, np.ones(3))}],
            RuntimeError,
            r"\['a'\]\[1\].*\(2,\).*item 2.*\(3,\).*PadCollate",
        ),
        ([{"a": 1}, {"a": 1, "b": 2}], KeyError, "item 1 has keys.*'b'"),
        ([{"a": 1}, {"b": 2}], KeyError, "item 1 has keys.*'b'"),
        ([{"a": None}], TypeError, r"\['a'\].*None"),
        ([{"a": 1}, {"a": None}], TypeError, r"\['a'\].*item 1 is None"),
        ([(1, 2), None], TypeError, "item 1 is None"),
        ([{"a": 1}, None], TypeError, "item 1 is None"),
        ([np.ones(2), None], TypeError, "item 1 is None"),
        ([1, "a"], TypeError, "item 1 is of type str"),
        ([pathlib.Path("a")], TypeError, r"str\(path\)"),
        ([Image.new("L", (1, 1))], TypeError, "ToTensor"),
        ([np.array(["a"])], TypeError, "U1"),
        ([2**70], ValueError, "item 0 does not fit in int64"),
        ([1, 2**63], ValueError, "item 1 does not fit in int64"),
        ([np.uint64(1), 2], TypeError, "both int64 and uint64"),
        ([np.datetime64("2020"), 1.5], TypeError, "both datetime64.* and float32"),
        ([np.ones((3, 4, 5)), np.ones((3, 5, 6))], RuntimeError, r"PadCollate\(axis=\(1, 2\)\)"),
        ([np.ones(3), np.ones((3, 1))], RuntimeError, "same number of axes"),
        ([], IndexError, "empty batch"),
    ],
)
def test_failures_name_the_cause(batch, error, words):
    with pytest.raises(error, match=words):
        stoker.default_collate(batch)


def test_a_sample_that_contains_itself():
    sample = []
    sample.append(sample)
    with pytest.raises(RecursionError):
        stoker.default_collate([sample])
