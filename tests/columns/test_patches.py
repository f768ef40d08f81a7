import itertools
import mmap
import os
import pickle
import resource
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stoker
from tests.columns.loading import assert_loads
from tests.support import assert_same

VOLUME = np.arange(7 * 9 * 11 * 2, dtype="i2").reshape(7, 9, 11, 2)
LAYOUTS = {
    "C": VOLUME,
    "Fortran": np.asfortranarray(VOLUME),
    "big-endian": VOLUME.astype(">f8"),
    "reversed": VOLUME[::-1, :, ::-1],
    "stepping": np.tile(VOLUME, (1, 2, 1, 2))[:, ::2, :, :3],
    "broadcast": np.broadcast_to(VOLUME[:, :1], VOLUME.shape),
    "transposed": VOLUME.transpose(1, 0, 2, 3),
}


def cut(array, size, stride):
    """The origins, and the patches in native byte order."""
    axes = zip(array.shape, size, stride, strict=False)
    origins = list(itertools.product(*(range(0, n - each + 1, step) for n, each, step in axes)))
    boxes = (tuple(map(slice, origin, np.add(origin, size))) for origin in origins)
    return origins, [array[box].astype(array.dtype.newbyteorder("=")) for box in boxes]


@pytest.mark.parametrize("layout", LAYOUTS)
@settings(max_examples=12)
@given(st.lists(st.tuples(st.integers(1, 7), st.integers(2, 6)), min_size=1, max_size=3))
def test_patches_are_numpys_slices(layout, axes):
    size, stride = zip(*axes, strict=True)
    patches = stoker.Patches(LAYOUTS[layout], size, stride)
    origins, expected = cut(LAYOUTS[layout], size, stride)
    assert list(map(patches.origin, range(len(patches)))) == origins
    assert_loads(patches, expected, batch_size=16)


def test_patches_cross_shards_and_are_converted(tmp_path):
    shards = [
        VOLUME[:2],
        VOLUME[2:2],
        np.asfortranarray(VOLUME[2:3]),
        np.asfortranarray(VOLUME[3:]),
    ]
    for number, shard in enumerate(shards):
        np.save(tmp_path / f"{number}.npy", shard)
    patches = stoker.Patches(stoker.open_array(sorted(tmp_path.iterdir())), (4, 4, 4), stride=3)
    expected = cut(VOLUME, (4, 4, 4), (3, 3, 3))[1]
    assert_loads(patches, expected)
    assert_loads(patches.astype("f4"), [each.astype("f4") for each in expected])
    normalized = [((each - [1, 2]) / [2, 4]).astype("f4") for each in expected]
    assert_loads(patches.normalize([1, 2], [2, 4]), normalized)


@pytest.mark.parametrize("is_stack", [False, True])
@pytest.mark.parametrize("shape", [(7, 1, 1, 1), (3, 1), (7, 1, 3, 2)])
def test_normalize_broadcasts_against_a_patch(shape, is_stack, tmp_path):
    for number, row in enumerate(VOLUME):
        np.save(tmp_path / f"{number}.npy", row)
    volume = stoker.open_array(tmp_path / "*.npy", stack=True) if is_stack else VOLUME
    mean = np.arange(np.prod(shape), dtype="f4").reshape(shape)
    patches = stoker.Patches(volume, (7, 4, 3)).normalize(mean, mean + 1).astype("f8")
    expected = cut(VOLUME, (7, 4, 3), (7, 4, 3))[1]
    assert_loads(patches, [((each - mean) / (mean + 1)).astype("f8") for each in expected])
    with pytest.raises(ValueError, match=r"against a row of shape \(7, 4, 3, 2\)"):
        patches.normalize(np.ones((11, 1)), 1)


def test_a_list_gives_the_patches_of_each_array_with_their_labels(tmp_path):
    scans = [VOLUME, VOLUME[:4, :5] + 1, VOLUME[:, 3:] + 2]
    np.save(tmp_path / "scan.npy", scans[1])
    patches = stoker.Patches([scans[0], tmp_path / "scan.npy", scans[2]], (4, 4, 4))
    labels = stoker.Patches([scan[..., 0] % 3 == 0 for scan in scans], 4)
    expected = []
    for index in range(len(patches)):
        number, z, y, x = patches.origin(index)
        patch = scans[number][z : z + 4, y : y + 4, x : x + 4]
        expected.append((patch, patch[..., 0] % 3 == 0))
    assert [patches.origin(index)[0] for index in range(-8, 0)] == [0, 0, 0, 0, 1, 1, 2, 2]
    assert_loads(stoker.ArrayDataset(patches, labels), expected)


def test_nested_lists_are_one_array_and_further_axes_may_be_empty():
    assert_same(stoker.Patches([[1, 2], [3, 4]], 1)[2], np.array([[3]]))
    assert_loads(stoker.Patches(np.ones((2, 2, 0)), (2, 1)), [np.ones((2, 1, 0))] * 2)


def test_arrows_bits_can_be_cut():
    flags = np.arange(20) % 3 == 0
    column = stoker.open_table(pytest.importorskip("pyarrow").table({"flag": flags}))["flag"]
    assert_loads(stoker.Patches(column, 5), list(flags.reshape(4, 5)))


@pytest.mark.skipif(sys.platform != "linux", reason="counts Linux's disk reads")
def test_only_the_pages_of_a_patch_are_read(tmp_path):
    shape = (32, 16, 4 * mmap.PAGESIZE)
    with open(tmp_path / "volume.bin", "wb") as file:
        file.write(np.ones(shape, "u1").data)
        file.flush()
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    volume = stoker.open_array(tmp_path / "volume.bin", dtype="u1", shape=shape)
    patches = stoker.Patches(volume, (8, 8, 64))
    before = resource.getrusage(resource.RUSAGE_THREAD).ru_inblock
    assert patches[-100].all()
    read = 512 * (resource.getrusage(resource.RUSAGE_THREAD).ru_inblock - before)
    if not read:
        pytest.skip("the file system has no disk")
    assert 64 <= read / mmap.PAGESIZE < 80


def test_a_mapped_volume_pickles_as_its_path_and_is_watched(tmp_path):
    np.save(tmp_path / "volume.npy", np.ones((64, 64, 64), "u1"))
    patches = stoker.Patches(tmp_path / "volume.npy", 2)
    assert len(pickle.dumps(patches)) < 2000
    os.truncate(tmp_path / "volume.npy", 4096)
    for index in 0, -1:
        with pytest.raises(OSError, match=r"volume\.npy"):
            patches[index]


@pytest.mark.parametrize("width", [64, 67])
def test_batches_too_large_for_the_processors_cache(width):
    volume = np.random.default_rng(0).random((66, 66, 70), np.float32)
    patches = stoker.Patches(volume, (64, 64, width), 1)
    batch = next(iter(stoker.DataLoader(patches, 9)))
    assert np.array_equal(batch, [patches[index] for index in range(9)])


def test_mistakes():
    for arguments, cause in [
        ((VOLUME, (8, 2)), "does not hold one patch"),
        ((VOLUME, (1,) * 5), "does not hold one patch"),
        (([VOLUME, VOLUME[:1]], (2, 2)), r"\(1, 9, 11, 2\).* does not hold"),
        ((VOLUME, (2, 0)), "size must be an integer"),
        ((VOLUME, 1, 1.5), "stride must be an integer"),
        ((VOLUME, (2, 2), (1, 1, 1)), "a number for each axis"),
        ((VOLUME, ()), "a number for each axis"),
        (([], 2), "at least one array"),
        (([VOLUME, VOLUME.astype("f4")], (2,)), "must agree"),
        (([VOLUME, VOLUME[:, 1:]], (2,)), "must agree"),
    ]:
        with pytest.raises(ValueError, match=cause):
            stoker.Patches(*arguments)
    with pytest.raises(IndexError, match="index 3 is out of range"):
        stoker.Patches(VOLUME, (2,)).origin(3)
