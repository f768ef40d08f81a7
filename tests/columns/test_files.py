import mmap
import os
import pickle
import re
import signal
import subprocess

import numpy as np
import pytest
import safetensors.torch
import torch
from numpy.lib.stride_tricks import sliding_window_view

import stoker
from tests.support import assert_same, python_command, run_python

ARRAY = np.arange(6000, dtype="f4").reshape(500, 4, 3)


def contents(column):
    loader = stoker.DataLoader(stoker.ArrayDataset(column), 64, num_workers=2, worker_mode="native")
    return np.concatenate([batch for (batch,) in loader])


@pytest.fixture
def path(tmp_path):
    np.save(tmp_path / "x.npy", ARRAY)
    return tmp_path / "x.npy"


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("array", [ARRAY, np.asfortranarray(ARRAY), ARRAY.astype(">f4")])
def test_npy(path, version, array):
    with open(path, "wb") as file:
        np.lib.format.write_array(file, array, version)
    assert_same(contents(path), ARRAY)


@pytest.mark.filterwarnings("ignore:Stored array in format")
def test_field_names_beyond_latin_1(path):
    array = np.array([(1, (2.0, 3.0))] * 3, [("名", ">i2"), ("b", ">f4", 2)])
    np.save(path, array)
    assert_same(contents(path), array.astype(array.dtype.newbyteorder("=")))


def test_raw(tmp_path):
    (path := tmp_path / "x.bin").write_bytes(b"odd" + ARRAY.tobytes())
    assert_same(contents(stoker.open_array(path, dtype="f4", offset=3)), ARRAY.ravel())
    assert_same(contents(stoker.open_array(path, dtype="f4", offset=3, shape=(-1, 4, 3))), ARRAY)
    assert_same(contents(stoker.open_array(path, dtype="f4", offset=3, shape=5)), ARRAY.ravel()[:5])


def test_npz(tmp_path):
    np.savez(path := tmp_path / "x.npz", x=ARRAY, y=np.asfortranarray(ARRAY + 1))
    assert_same(contents(stoker.open_array(path, key="y")), ARRAY + 1)
    assert len(pickle.dumps(stoker.open_array(path, key="y"))) < 1000
    with pytest.raises(ValueError, match=r"x\.npz.*\['x', 'y'\].*key="):
        stoker.open_array(path)
    with pytest.raises(KeyError, match=r"x\.npz.*'z'"):
        stoker.open_array(path, key="z")
    np.savez_compressed(path, ARRAY)
    with pytest.warns(UserWarning, match="compressed"):
        assert_same(contents(path), ARRAY)


def test_safetensors(tmp_path):
    tensors = {
        "x": torch.from_numpy(ARRAY),
        "half": torch.from_numpy(ARRAY).bfloat16(),
        "flag": torch.tensor([True, False]),
    }
    safetensors.torch.save_file(tensors, path := tmp_path / "x.safetensors", {"note": "text"})
    assert_same(contents(stoker.open_array(path, key="x")), ARRAY)
    assert_same(contents(stoker.open_array(path, key="flag")), tensors["flag"])
    assert_same(contents(stoker.open_array(path, key="half")), tensors["half"].float())


def test_ten_thousand_shards_with_few_descriptors(tmp_path):
    code = """
        import pickle, resource, sys, numpy as np, stoker
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        paths = [f"{sys.argv[1]}/{number}.npy" for number in range(10_000)]
        for number, path in enumerate(paths):
            np.save(path, np.full(2, number))
        dataset = pickle.loads(pickle.dumps(stoker.ArrayDataset(stoker.open_array(paths))))
        loader = stoker.DataLoader(dataset, 256, True, num_workers=2)
        print(sum(int(batch.sum()) for (batch,) in loader))
    """
    assert run_python(code, tmp_path) == str(2 * sum(range(10_000)))


@pytest.mark.parametrize(
    ("name", "damage", "options", "cause"),
    [
        ("x.npy", lambda data: data[:-1], {}, "too short"),
        ("x.npy", lambda data: data[:20], {}, "header"),
        ("x.npy", lambda data: b"", {}, "header"),
        ("x.npy", lambda data: data[128:], {}, "np.memmap.*dtype="),
        ("x.npy", bytes, {"offset": 4}, "offset= is for raw"),
        ("x.npy", lambda data: data.replace(b"shape", b"shope"), {}, "header"),
        ("x.npy", lambda data: data.replace(b"(500,", b"(-50,"), {}, "header"),
        ("x.npy", lambda data: data.replace(b"'<f4'", b"'|O' "), {}, "pickled"),
        ("x.npy", bytes, {"dtype": "i8"}, "astype"),
        ("x.npy", bytes, {"key": "x"}, "key="),
        ("x.npz", lambda data: b"PK\x03\x04" + data, {}, "damaged"),
        ("x.safetensors", lambda data: data[200:], {}, "header"),
        ("x.bin", lambda data: b"abcde", {}, "dtype="),
        ("x.bin", lambda data: b"abcde", {"dtype": "u2"}, "5 bytes do not divide"),
        ("x.bin", lambda data: b"abcde", {"dtype": "u2", "shape": 3}, "too short"),
        ("x.bin", lambda data: b"abcde", {"dtype": "u2", "offset": 6}, "offset"),
    ],
)
def test_bad_files_name_the_file_and_the_cause(path, name, damage, options, cause):
    path.with_name(name).write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=f"{re.escape(name)}: .*{cause}"):
        stoker.open_array(path.with_name(name), **options)


def test_pickled_objects_are_never_loaded(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "unpickled"),)

    for name, save in [("x.npy", np.save), ("x.npz", np.savez), ("y.npz", np.savez_compressed)]:
        save(tmp_path / name, np.array([Trap()]))
        with pytest.raises(ValueError, match=f"{name}: .*pickled"):
            stoker.open_array(tmp_path / name)
    assert not (tmp_path / "unpickled").exists()


def test_other_mistakes_name_the_file(path):
    np.save(other := path.with_name("y.npy"), ARRAY[:7, 0])
    with pytest.raises(ValueError, match=r"x\.npy.*\(4, 3\).*y\.npy.*\(3,\)"):
        stoker.open_array([path, other])
    with pytest.raises(ValueError, match=r"x\.npy.*500.*y\.npy.*7"):
        stoker.ArrayDataset(path, other)
    with pytest.raises(IndexError, match=r"x\.npy.*500 is out of range"):
        list(stoker.DataLoader(stoker.ArrayDataset(path), sampler=[500]))
    with pytest.raises(IndexError, match=r"500 is out of range.*x\.npy"):
        stoker.ArrayDataset(path)[500]
    with pytest.raises(FileNotFoundError, match=r"z\.npy"):
        stoker.ArrayDataset(path.with_name("z.npy"))


@pytest.mark.parametrize("wrap", [stoker.ArrayDataset, stoker.TensorDataset])
@pytest.mark.parametrize(
    "view",
    [
        lambda a: a,
        lambda a: a[300:],
        lambda a: np.asarray(a)[::-7, 1:, ::2],
        lambda a: sliding_window_view(a, 9, axis=0),
        lambda a: np.asarray(memoryview(a))[5:],
    ],
)
@pytest.mark.parametrize("mode", ["r", "r+"])
def test_memmaps_pickle_as_paths(path, wrap, view, mode):
    pickled = pickle.dumps(wrap(view(np.load(path, mmap_mode=mode))))
    assert len(pickled) < 1000
    loader = stoker.DataLoader(pickle.loads(pickled), 999)
    assert loader.explain().native
    assert_same(next(iter(loader)), [view(ARRAY).copy()])


@pytest.mark.parametrize(
    "wrap",
    [
        lambda mapped: stoker.Subset(mapped, [3, 1]),
        lambda mapped: stoker.StackDataset(x=mapped),
        lambda mapped: stoker.ConcatDataset([mapped, mapped[7:]]),
        lambda mapped: stoker.Windows(mapped, 5),
        lambda mapped: stoker.Ragged(mapped, [0, 250, 500]),
    ],
)
def test_wrappers_of_a_memmap_pickle_it_as_a_path(path, wrap):
    pickled = pickle.dumps(wrap(np.load(path, mmap_mode="r")))
    assert len(pickled) < 1000
    loader = stoker.DataLoader(pickle.loads(pickled), 999, worker_mode="native")
    assert_same(list(loader), list(stoker.DataLoader(wrap(ARRAY), 999)))


def bytes_from_disk():
    with open("/proc/self/io") as counters:
        return int(re.search(r"^read_bytes: (\d+)", counters.read(), re.MULTILINE)[1])


@pytest.mark.skipif(not os.path.exists("/proc/self/io"), reason="needs Linux's I/O counters")
@pytest.mark.parametrize("workers", [0, 2])
def test_random_rows_of_a_cold_file_read_only_their_pages(tmp_path, workers):
    rows = np.random.default_rng(0).integers(0, 256, (20_000, mmap.PAGESIZE), np.uint8)
    with open(path := tmp_path / "x.bin", "wb") as file:
        rows.tofile(file)
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    order = len(rows) - 1 - np.random.default_rng(0).permutation(4096)[:512]
    array = stoker.open_array(path, dtype="u1", shape=rows.shape)
    # A pass in order turns on a wide read-ahead, which must not outlast it.
    in_order = stoker.DataLoader(array, 32, sampler=range(6000), num_workers=workers)
    assert_same(np.concatenate(list(in_order)), rows[:6000])
    loader = stoker.DataLoader(array, 32, sampler=order, num_workers=workers, worker_mode="native")
    before = bytes_from_disk()
    loaded = np.concatenate(list(loader))
    read = bytes_from_disk() - before
    assert_same(loaded, rows[order])
    if read < loaded.nbytes / 2:
        pytest.skip("the file system keeps its files in memory")
    assert read < 2 * loaded.nbytes


def test_a_memmap_far_into_its_file(path):
    mapped = np.memmap(path, "f4", "r", offset=128 + 4 * 5000)[10:]
    for dataset in (
        stoker.ArrayDataset(mapped),
        pickle.loads(pickle.dumps(stoker.ArrayDataset(mapped))),
    ):
        assert_same(contents(dataset.columns[0]), ARRAY.ravel()[5010:])


def test_maps_that_differ_from_their_path_pickle_their_contents(path):
    edited, replaced = np.load(path, mmap_mode="c"), np.load(path, mmap_mode="r")
    edited[3] = -1
    assert (pickle.loads(pickle.dumps(stoker.ArrayDataset(edited)))[3][0] == -1).all()
    assert (contents(edited)[3] == -1).all()
    os.remove(path)
    np.save(path, ARRAY + 1)
    assert_same(pickle.loads(pickle.dumps(stoker.ArrayDataset(replaced)))[3][0], ARRAY[3])


def test_a_pickle_notices_another_file_and_an_open_array_outlives_its_name(path):
    array = stoker.open_array(path)
    pickled = pickle.dumps(array)
    os.remove(path)
    np.save(path, ARRAY[:100])
    assert_same(contents(array), ARRAY)
    with pytest.raises(OSError, match=r"x\.npy.*changed"):
        pickle.loads(pickled)


@pytest.mark.parametrize("options", ["", "num_workers=2", "num_workers=2, worker_mode='process'"])
@pytest.mark.parametrize(
    ("source", "change"),
    [
        ("path", "os.truncate(path, 0)"),
        ("path", "np.save(path, np.zeros((4000, 1024)))"),
        ("np.load(path, mmap_mode='r')", "os.truncate(path, 0)"),
        ("np.lib.stride_tricks.as_strided(np.load(path, mmap_mode='r'))", "os.truncate(path, 0)"),
    ],
)
def test_a_file_that_changes_during_an_epoch(tmp_path, options, source, change):
    code = f"""
        import faulthandler, os, sys, numpy as np, stoker
        path = sys.argv[1]
        np.save(path, np.ones((4000, 1024)))
        batches = iter(stoker.DataLoader(stoker.ArrayDataset({source}), 50, True, {options}))
        next(batches)
        faulthandler.enable()
        next(batches)
        {change}
        try:
            for (batch,) in batches:
                assert (batch == 1).all()
        except OSError as error:
            print(error)
    """
    assert "x.npy: the file was truncated or rewritten" in run_python(code, tmp_path / "x.npy")


@pytest.mark.parametrize(
    "handler",
    ["pass", "faulthandler.enable()", "faulthandler.enable(); array[0]; faulthandler.disable()"],
)
def test_a_bus_error_elsewhere_is_not_swallowed(path, handler):
    code = f"""
        import faulthandler, os, sys, numpy as np, stoker
        array, mapped = stoker.open_array(sys.argv[1]), np.load(sys.argv[1], mmap_mode="r")
        array[0]
        {handler}
        array[0]
        os.truncate(sys.argv[1], 0)
        mapped.sum()
    """
    result = subprocess.run(python_command(code, path), capture_output=True, text=True, timeout=60)
    assert result.returncode == -signal.SIGBUS
    assert ("Bus error" in result.stderr) == (handler == "faulthandler.enable()")


@pytest.mark.parametrize("on_error", ["skip", "replace"])
def test_a_rewritten_file_is_no_bad_sample(path, on_error):
    np.save(path, np.ones((20, 8, 8), np.uint8))
    loader = stoker.DataLoader(stoker.Images(stoker.open_array(path)), 4, on_error=on_error)
    np.save(path, np.ones((21, 8, 8), np.uint8))
    with pytest.raises(OSError, match="truncated or rewritten"):
        list(loader)
    assert not loader.errors


@pytest.mark.parametrize("protocol", [2, 4, 5])
@pytest.mark.parametrize(
    "dtype", [">i4", ">f8", ">U3", ">M8[s]", "<i2,>f4", [("pair", ">i2", 2)], "<i4"]
)
def test_an_array_in_memory_keeps_its_values_in_a_pickle(protocol, dtype):
    array = np.arange(24).reshape(8, 3).astype(dtype)[::-2]
    dataset = pickle.loads(pickle.dumps(stoker.ArrayDataset(array), protocol))
    [(batch,)] = stoker.DataLoader(dataset, 4)
    assert (batch == array).all()


def test_an_array_in_place_of_a_path_is_named(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(3))
    with pytest.raises(TypeError, match="this is an array"):
        stoker.open_array(np.load(tmp_path / "x.npy", mmap_mode="r"))
    assert len(stoker.open_array(np.array([str(tmp_path / "x.npy")] * 2))) == 6
