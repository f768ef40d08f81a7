import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stoker
from tests.columns.loading import assert_loads
from tests.support import assert_same

SERIES = np.arange(120, dtype="i2").reshape(40, 3)


def all_windows(array, length, stride, offsets):
    bounds = itertools.pairwise(offsets)
    starts = [at for start, end in bounds for at in range(start, end - length + 1, stride)]
    return np.array([array[start : start + length] for start in starts])


@settings(max_examples=40)
@given(st.lists(st.integers(0, 9), max_size=6), st.integers(1, 5), st.integers(1, 4))
def test_no_window_crosses_into_the_next_series(lengths, length, stride):
    offsets = np.cumsum([0, *lengths, 5, 0])
    array = np.arange(2.0 * offsets[-1]).reshape(-1, 2)
    windows = stoker.Windows(array, length, stride, groups=offsets)
    assert_loads(windows, list(all_windows(array, length, stride, offsets)))


@pytest.mark.parametrize(
    "indices",
    [
        [np.s_[:, :4]],
        [np.s_[:, 4:, 0]],
        [np.s_[:, -1]],
        [np.s_[:, -1, 2]],
        [np.s_[:, ::2, 1:]],
        [np.s_[:, ::-1]],
        [np.s_[:, 3:3]],
        [np.s_[..., 1]],
        [np.s_[:, :, None]],
        [np.s_[2:9]],
        [np.s_[5:5]],
        [np.s_[::-3, 1:], np.s_[1:, 3::-2], np.s_[:, 0], np.s_[:, :2]],
        [np.s_[:: 2**70, :: 2**70]],
    ],
    ids=str,
)
def test_slices_are_those_of_an_array_of_all_windows(indices, tmp_path):
    paths = [tmp_path / "first.npy", tmp_path / "second.npy"]
    np.save(paths[0], SERIES[:20])
    np.save(paths[1], SERIES[20:])
    windows = stoker.Windows(stoker.open_array(paths), 6, 2, groups=[0, 11, 13, 40])
    expected = all_windows(SERIES, 6, 2, [0, 11, 13, 40])
    for index in indices:
        windows, expected = windows[index], expected[index]
    assert_loads(windows, list(expected))
    assert_loads(windows.astype("f4"), list(expected.astype("f4")))
    assert_loads(stoker.ConcatDataset([windows] * 2), [*expected] * 2)


def test_inputs_and_targets_are_two_fields():
    mean, std = SERIES.mean(0), SERIES.std(0)
    windows = stoker.Windows(SERIES, 6, stride=1).normalize(mean, std)
    dataset = stoker.ArrayDataset({"x": windows[:, :4], "y": windows[:, 4:, 1]})
    whole = np.array(list(windows))
    np.testing.assert_allclose(whole, (all_windows(SERIES, 6, 1, [0, 40]) - mean) / std, atol=1e-6)
    assert_loads(dataset, [{"x": each[:4], "y": each[4:, 1]} for each in whole])
    assert_same(windows[3, :2, 1], whole[3, :2, 1])


def test_padding_may_truncate_a_window_with_a_step():
    windows = stoker.Windows(SERIES, 8)[:, ::-2]
    pad = stoker.PadCollate(max_length=3, truncate=True)
    (batch,) = stoker.DataLoader(windows, 5, collate_fn=pad)
    assert_same(batch, SERIES.reshape(5, 8, 3)[:, :1:-2])


def test_groups_may_lie_in_a_file(tmp_path):
    np.save(tmp_path / "offsets.npy", np.array([0, 10, 40], ">u4"))
    windows = stoker.Windows(SERIES, 8, groups=tmp_path / "offsets.npy")
    assert [window[0, 0] // 3 for window in pickle.loads(pickle.dumps(windows))] == [0, 10, 18, 26]


def test_mistakes():
    for groups, cause in [
        ([0, 30], "must run from 0 to .* 40"),
        ([0, 30, 20, 40], "must not decrease"),
        ([0.0, 40.0], "groups must be a vector"),
        ([0, 20, 40], "the longest has 20 rows"),
    ]:
        with pytest.raises(ValueError, match=cause):
            stoker.Windows(SERIES, 21, groups=groups)
    windows = stoker.Windows(SERIES, 6)
    for index in np.s_[:, 6], np.s_[:, :, 3], np.s_[:, 0, 0, 0], 6:
        with pytest.raises(IndexError):
            windows[index]
    for index in np.s_[:, [0, 1]], np.s_[None, :], np.s_[:, None], [0, 1]:
        with pytest.raises(TypeError, match="Subset"):
            windows[index]
