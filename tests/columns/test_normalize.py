"""`normalize` gives NumPy's `(x - mean) / std`."""

import pickle
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import stoker
from stoker import transforms

VALUES = np.random.default_rng(0).integers(0, 200, (700, 3, 4, 5))


def column_of(tmp_path, values):
    np.save(tmp_path / "values.npy", values)
    return stoker.open_array(tmp_path / "values.npy")


def loaded(column, **options):
    loader = stoker.DataLoader(stoker.ArrayDataset(column), 300, worker_mode="native", **options)
    return np.concatenate([batch for (batch,) in loader])


@pytest.mark.parametrize("shape", [(), (5,), (3, 1, 1), (4, 1), (3, 1, 5), (1, 1, 5), (3, 4, 5)])
@pytest.mark.parametrize(
    ("stored", "result"),
    [("u1", "f4"), (">i2", "f4"), ("f2", "f4"), ("f4", "f4"), ("i8", "f8"), ("f8", "f8")],
)
def test_it_broadcasts_against_a_row(tmp_path, shape, stored, result):
    mean = np.random.default_rng(1).random(shape) * 100
    column = column_of(tmp_path, VALUES.astype(stored)).normalize(mean, 0.3)
    expected = (VALUES.astype(result) - np.asarray(mean, result)) / np.asarray(0.3, result)
    assert_array_equal(loaded(column, num_workers=2), expected, strict=True)
    assert_array_equal(column[5], expected[5], strict=True)
    assert_array_equal(loaded(pickle.loads(pickle.dumps(column))), expected, strict=True)
    for index in (np.s_[::2, 1:], np.s_[:, 2, None, ::-1], np.s_[..., 3], np.s_[:, 0, 0, 0]):
        assert_array_equal(loaded(column[index]), expected[index], strict=True)


def test_steps_run_in_the_order_in_which_they_were_asked_for(tmp_path):
    column = column_of(tmp_path, VALUES).astype("f4").normalize(3, 7).normalize(0.1, 3).astype("f2")
    expected = ((VALUES.astype("f4") - 3) / 7 - np.float32(0.1)) / 3
    assert_array_equal(loaded(column), expected.astype("f2"), strict=True)


def test_windows_and_sequences_normalize_each_step():
    series, mean, std = VALUES[:, 0, 0].astype("f4"), np.arange(5, dtype="f4"), np.float32(3)
    expected = (series - mean) / std
    windows = stoker.Windows(series, 7).normalize(mean, std)
    assert_array_equal(loaded(windows), expected.reshape(100, 7, 5), strict=True)
    ragged = stoker.Ragged(series, [0, 3, 700]).normalize(mean, std)
    assert_array_equal(ragged[1], expected[3:], strict=True)


def test_pictures(folder):
    recipe = transforms.Compose([transforms.Resize((6, 5)), transforms.PILToTensor()])
    pictures = stoker.Images(sorted(folder.glob("*/*")), recipe)
    mean = np.array([120, 110, 100], "f4")[:, None, None]
    expected = (loaded(pictures).astype("f4") - mean) / np.float32(60)
    assert_array_equal(loaded(pictures.normalize(mean, 60)), expected, strict=True)
    with pytest.raises(ValueError, match=r"shape \[3\] against a sample of shape \[3, 6, 5\]"):
        loaded(pictures.normalize(mean.ravel(), 60))


def test_arrays_in_an_archive(tmp_path):
    with zipfile.ZipFile(tmp_path / "rows.zip", "w") as archive:
        for number, row in enumerate(VALUES[:9]):
            with archive.open(f"{number}.npy", "w") as member:
                np.save(member, row)
    column = stoker.open_archive(tmp_path / "rows.zip")["npy"].normalize(np.arange(5), 3)
    assert_array_equal(loaded(column), (VALUES[:9] - np.arange(5)) / 3, strict=True)


@pytest.mark.parametrize(
    ("mean", "std", "error", "message"),
    [
        ([1, 2], 1, ValueError, r"against a row of shape \(3, 4, 5\)"),
        (np.zeros((2, 3, 4, 5)), 1, ValueError, "cannot broadcast"),
        (0, [1, 1, 0, 1, 1], ValueError, "divide by zero"),
        (np.nan, 1, ValueError, "mean must be finite"),
        (0, "1", TypeError, "std must be one or more real numbers"),
    ],
)
def test_bad_constants_are_refused(tmp_path, mean, std, error, message):
    with pytest.raises(error, match=message):
        column_of(tmp_path, VALUES).normalize(mean, std)


def test_text_is_refused(tmp_path):
    with pytest.raises(TypeError, match="normalize needs real numbers"):
        column_of(tmp_path, np.array(["a"])).normalize(0, 1)
