import os

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import stoker
from tests.support import assert_same, run_python, seeded

NUMBERS = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]
dtypes = arrays.nested_dtypes(
    arrays.scalar_dtypes() | arrays.byte_string_dtypes() | arrays.unicode_string_dtypes(),
    max_leaves=3,
)
shapes = st.tuples(st.integers(1, 30), arrays.array_shapes(min_dims=0, min_side=0, max_side=4)).map(
    lambda s: (s[0], *s[1])
)


def assert_same_bytes(ours, expected):
    expected = np.asarray(expected).astype(expected.dtype.newbyteorder("="))
    assert (ours.dtype, ours.shape) == (expected.dtype, expected.shape)
    assert ours.tobytes() == expected.tobytes()


def load_all(column, **options):
    loader = stoker.DataLoader(stoker.ArrayDataset(column), **options)
    assert loader.explain().native
    return [batch for (batch,) in loader]


@settings(max_examples=300)
@given(dtypes, shapes, st.integers(1, 40), st.integers(0, 3), st.data())
def test_any_view_of_any_dtype_gives_numpys_rows(dtype, shape, batch_size, workers, more):
    size = int(np.prod(shape)) * dtype.itemsize
    array = np.frombuffer(
        np.random.default_rng(0).integers(0, 2, size, np.uint8).tobytes(), dtype
    ).reshape(shape)
    array = array.copy(order=more.draw(st.sampled_from("CF")))
    array = array[
        tuple(slice(None, None, more.draw(st.sampled_from([1, 1, -1, 2, -3]))) for _ in shape)
    ]
    order = more.draw(st.lists(st.integers(-len(array), len(array) - 1), min_size=1, max_size=60))
    batches = load_all(array, batch_size=batch_size, sampler=order, num_workers=workers)
    for start, batch in zip(range(0, len(order), batch_size), batches, strict=True):
        assert_same_bytes(batch, array[order[start : start + batch_size]])
        assert batch.flags.c_contiguous and batch.flags.writeable and batch.flags.aligned


@pytest.mark.parametrize("workers", [0, 3])
@pytest.mark.parametrize("row", [3001, 40_003])
def test_batches_large_enough_for_several_threads(workers, row):
    parts = [np.random.default_rng(seed).random((150, row), np.float32) for seed in range(2)]
    order = list(stoker.RandomSampler(range(300), generator=seeded()))
    whole = np.concatenate(parts)
    for dataset in (
        stoker.ArrayDataset(whole),
        stoker.ArrayDataset(parts[0]) + stoker.ArrayDataset(parts[1]),
    ):
        batches = [
            batch
            for (batch,) in stoker.DataLoader(dataset, 128, sampler=order, num_workers=workers)
        ]
        assert np.array_equal(np.concatenate(batches), whole[order])


@pytest.mark.parametrize("batch_size", [2, 97, 1000])
def test_stripes_of_a_quick_loop_follow_edits_and_leave_kept_batches_alone(monkeypatch, batch_size):
    monkeypatch.setattr("stoker._core.usable_cores", lambda: 3)
    x, y = np.random.default_rng(0).random((5000, 400), np.float32), np.arange(5000)
    original, kept = x.copy(), []
    loader = stoker.DataLoader(stoker.ArrayDataset(x, y, x[:, :0]), batch_size, shuffle=True)
    assert loader.explain().native
    for batch in loader:
        kept.append(batch)
        if len(kept) == 3:
            x += 1
    del loader
    assert sorted(np.concatenate([rows for _, rows, _ in kept])) == list(y)
    for number, (values, rows, nothing) in enumerate(kept):
        assert np.array_equal(values, (original if number < 3 else x)[rows])
        assert nothing.shape == (len(rows), 0)


@pytest.mark.parametrize("source", NUMBERS)
@pytest.mark.parametrize("order", "<>")
def test_astype_is_numpys(source, order):
    values = np.array(
        [0, 1, 2.5, 100, 127, -1, -100.75, 300, 65519, 2049.0000001, 2**24 + 1, 2**31 - 200, 1e-7]
    )
    with np.errstate(all="ignore"):
        array = values.astype(np.int64 if source[0] in "iu" else np.float64).astype(order + source)
        array = array[np.isfinite(array)]
        column = stoker.ArrayDataset(array).columns[0]
        for target in NUMBERS:
            assert_same_bytes(
                load_all(column.astype(target), batch_size=99)[0], array.astype(target)
            )
        assert_same_bytes(
            np.asarray(column.astype("i1").astype("f4")), array.astype("i1").astype("f4")
        )


def test_astype_refuses_what_is_not_a_number():
    with pytest.raises(TypeError, match="real numbers"):
        stoker.Windows(np.ones(3), 2).astype("U3")


@given(st.integers(1, 9), st.none() | st.integers(1, 12))
def test_windows_run_across_shards(tmp_path_factory, length, stride):
    tokens, root = np.arange(40, dtype="u2"), tmp_path_factory.mktemp("tokens")
    for number, part in enumerate(np.split(tokens, [7, 7, 9, 30])):
        part.tofile(root / f"{number}.bin")
    windows = stoker.Windows(
        stoker.open_array(sorted(root.iterdir()), dtype="u2"), length, stride
    ).astype("int64")
    expected = np.lib.stride_tricks.sliding_window_view(tokens, length)[:: stride or length].astype(
        "int64"
    )
    assert_same(load_all(windows, batch_size=99, num_workers=1)[0], expected)
    assert_same(windows[-1], expected[-1])


def test_ragged_round_trip(tmp_path):
    sequences = [[1, 2], [], [3, 4, 5]]
    paths = tmp_path / "values.npy", tmp_path / "offsets.npy"
    stoker.Ragged.from_sequences(sequences).save(*paths)
    stoker.Ragged(*paths).astype("i2").save(*paths)
    assert np.load(paths[0]).tolist() == [1, 2, 3, 4, 5] and np.load(paths[1]).tolist() == [
        0,
        2,
        2,
        5,
    ]
    for ragged in (stoker.Ragged(*paths), stoker.Ragged.from_lengths(paths[0], [2, 0, 3])):
        assert [row.tolist() for row in ragged] == sequences
        assert ragged.lengths.tolist() == [2, 0, 3] and ragged.dtype == "i2"
    with pytest.raises(RuntimeError, match=r"sample 0 has shape \(2,\).*sample 1.*PadCollate"):
        load_all(ragged, batch_size=3)


@pytest.mark.parametrize(
    ("offsets", "cause"),
    [
        ([1, 4], "from 0"),
        ([0, 5], "from 0"),
        ([0, 3, 2, 4], "decrease"),
        ([0.0, 4.0], "integer"),
        ([], "integer"),
    ],
)
def test_bad_offsets(offsets, cause):
    with pytest.raises(ValueError, match=cause):
        stoker.Ragged(np.ones(4), offsets)


def test_offsets_that_are_spoilt_later():
    offsets = np.array([0, 2, 4])
    ragged = stoker.Ragged(np.ones(4), offsets)
    offsets[1] = 10**9
    with pytest.raises(ValueError, match="sample 0: offsets"):
        load_all(ragged)


def test_the_source_is_not_copied():
    array = np.zeros(4)
    loader = stoker.DataLoader(stoker.ArrayDataset({"x": array, "y": [1, 2, 3, 4]}), 4)
    array[1] = 5
    assert_same(next(iter(loader)), {"x": array, "y": np.array([1, 2, 3, 4])})


@pytest.mark.parametrize(
    ("columns", "error", "cause"),
    [
        ((), ValueError, "at least one"),
        ((np.ones(2), np.ones(3)), ValueError, "2 rows.* 3"),
        (([[1], [1, 2]],), ValueError, "Ragged"),
        ((np.array([{}, {}]),), TypeError, "Python objects"),
        ((np.ma.array([1, 2], mask=[0, 1]),), TypeError, "mask"),
        ((torch.tensor(5),), TypeError, "one row for each"),
        ((5,), TypeError, "one row for each"),
    ],
)
def test_bad_columns(columns, error, cause):
    with pytest.raises(error, match=cause):
        stoker.ArrayDataset(*columns)


def test_sequences_keep_their_dtype_and_inner_shape():
    assert_same(stoker.Ragged.from_sequences([b"ab"], "i8")[0], np.array([97, 98]))
    empty = np.zeros((0, 3), "f4")
    assert_same(stoker.Ragged.from_sequences([[], empty])[1], empty)


def test_mistakes_with_sequences():
    ragged = stoker.Ragged.from_sequences([[1, 2], [3]])
    with pytest.raises(ValueError, match=r"sum to 3.*\(4,\)"):
        stoker.Ragged.from_lengths(np.ones(4), [1, 2])
    with pytest.raises(TypeError, match=r"one integer.*Subset"):
        ragged[:1]
    with pytest.raises(TypeError, match="not <Ragged"):
        stoker.Windows(ragged, 2)
    with pytest.raises(ValueError, match="shorter than one window"):
        stoker.Windows(np.ones(3), 4)


def test_a_tensor_that_moves_to_shared_memory():
    code = """
        import stoker, torch
        tensor = torch.ones(10**7)
        dataset = stoker.ArrayDataset(tensor, stoker.ArrayDataset(tensor).columns[0][::-1])
        dataset[0]
        tensor.share_memory_()
        tensor[-1] = 2
        loader = stoker.DataLoader(dataset, 2, sampler=[0, -1], worker_mode="native")
        print(dataset[-1][0], [field.tolist() for field in next(iter(loader))])
    """
    assert run_python(code) == "2.0 [[1.0, 2.0], [2.0, 1.0]]"


def shift(sample):
    return sample["x"] + 1, os.getpid()


def test_a_transform_runs_on_each_sample_in_workers():
    dataset = stoker.ArrayDataset({"x": np.arange(8)}, transform=shift)
    values, processes = map(
        np.concatenate, zip(*stoker.DataLoader(dataset, 2, num_workers=2), strict=True)
    )
    assert values.tolist() == list(range(1, 9))
    assert len(set(processes) - {os.getpid()}) == 2
