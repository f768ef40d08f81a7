"""HDF5 files, zarr stores and stacks of .npy files, against NumPy's results."""

import gc
import io
import os
import pickle
import weakref
from collections import deque

import h5py
import numpy as np
import pytest
import zarr

import stoker
from stoker.columns.chunk_parts import ChunkedPart
from stoker.columns.parts import FilePart
from tests.support import assert_same, run_python

DATA = np.arange(50 * 6 * 7, dtype=np.int32).reshape(50, 6, 7)


def write_hdf5(path, data=DATA, chunks=(8, 4, 3), **options):
    options = {"compression": "gzip", **options} if chunks else options
    with h5py.File(path, "w") as file:
        file.create_dataset("group/x", data=data, chunks=chunks, **options)
    return path


def write_zarr(path, data=DATA, chunks=(8, 4, 3), zarr_format=3, **options):
    group = zarr.open_group(path, mode="w", zarr_format=zarr_format)
    group.create_array("group/x", data=data, chunks=chunks, **options)
    return path


def write_stack(folder, data=DATA):
    for number, row in enumerate(data):
        np.save(folder / f"{number:03}.npy", row)
    return sorted(folder.glob("*.npy"))


def decoder_of(array):
    return array._parts[0].source.decoder


def everything(dataset, **options):
    loader = stoker.DataLoader(stoker.ArrayDataset(dataset), 7, **options)
    assert loader.explain().native
    return np.concatenate([batch for (batch,) in loader])


@pytest.fixture
def unjoined(monkeypatch):
    """Has small chunks that split rows decoded one by one, like large ones."""
    monkeypatch.setattr("stoker.columns.chunk_source._MAX_JOINED_ROW_BYTES", 0)
    monkeypatch.setattr("stoker.columns.chunk_source._MAX_JOINED_BYTES", 0)


SOURCES = {
    "hdf5": lambda folder: stoker.open_array(write_hdf5(folder / "a"), key="group/x"),
    "big-endian": lambda folder: stoker.open_array(write_hdf5(folder / "a", DATA.astype(">i4"))),
    "h5py": lambda folder: stoker.open_array(h5py.File(write_hdf5(folder / "a"))["group/x"]),
    "zarr": lambda folder: stoker.open_array(write_zarr(folder / "a"), key="group/x"),
    "zarr 2": lambda folder: stoker.open_array(write_zarr(folder / "a", zarr_format=2)),
    "sharded zarr": lambda folder: stoker.open_array(
        zarr.open(write_zarr(folder / "a", shards=(32, 8, 9)))["group/x"]
    ),
    "shards": lambda folder: stoker.open_array(
        [
            write_hdf5(folder / "a", DATA[:13], None),
            write_hdf5(folder / "b", DATA[:0], None),
            write_zarr(folder / "c", DATA[13:20]),
            write_hdf5(folder / "d", DATA[20:], (5, 5, 5)),
        ]
    ),
    "stack": lambda folder: stoker.open_array(write_stack(folder), stack=True),
}


@pytest.mark.parametrize("source", SOURCES)
def test_batches_hold_the_stored_rows(source, tmp_path):
    array = SOURCES[source](tmp_path)
    assert all(isinstance(part, ChunkedPart) for part in array._parts)
    assert decoder_of(array).chunks == 0
    assert_same(everything(array), DATA)
    assert_same(everything(pickle.loads(pickle.dumps(array[3:])), num_workers=2), DATA[3:])
    assert_same(everything(array.astype("f4").normalize(1, 2)), (DATA.astype("f4") - 1) / 2)


def random_index(random, shape):
    index = []
    for axis, length in enumerate(shape):
        if axis and random.random() < 0.15:
            index.append(None)
        if axis and length and random.random() < 0.25:
            index.append(int(random.integers(-length, length)))
        else:
            start, stop = sorted(random.integers(0, length + 1, 2).tolist())
            step = int(random.choice([1, 1, 2, 5, 9, -1, -3]))
            ends = (None, None) if random.random() < 0.6 else (start, stop)[:: np.sign(step)]
            index.append(slice(*ends, step))
    return tuple(index)


@pytest.mark.parametrize("source", ["hdf5", "shards", "stack"])
def test_slices_and_their_patches_equal_those_of_an_array(source, tmp_path, unjoined):
    whole, random = SOURCES[source](tmp_path), np.random.default_rng(0)
    for _ in range(120):
        array, expected = whole, DATA
        for _ in range(random.integers(1, 3)):
            index = random_index(random, expected.shape)
            array, expected = array[index], expected[index]
        assert_same(np.asarray(array), expected)
        if expected.size:
            size = [int(random.integers(1, length + 1)) for length in expected.shape]
            patches, reference = (stoker.Patches(each, size, 2) for each in (array, expected))
            chosen = int(random.integers(len(reference)))
            assert_same(patches.astype("f8")[chosen], reference.astype("f8")[chosen])
            assert_same(patches[chosen], reference[chosen])


def test_a_patch_decodes_only_the_chunks_that_it_touches(tmp_path, unjoined):
    array = SOURCES["hdf5"](tmp_path)
    assert_same(stoker.Patches(array, (8, 3, 3))[1], DATA[:8, :3, 3:6])
    assert decoder_of(array).chunks == 1


TOKENS = np.arange(3000, dtype=np.int32)
ARRANGEMENTS = {
    "rows": lambda tokens: tokens,
    "a slice": lambda tokens: tokens[2990:7:-3],
    "a subset": lambda tokens: stoker.Subset(tokens, range(30, 2950)),
    "windows": lambda tokens: stoker.Windows(tokens, 10),
    "groups": lambda tokens: stoker.Windows(tokens, 10, 10, [0, 500, 500, 3000])[:, ::2],
    "patches": lambda tokens: stoker.Patches(tokens, 25),
    "ragged": lambda tokens: stoker.Ragged(tokens, np.arange(0, 3001, 20)),
    "packed": lambda tokens: stoker.PackedSequences(stoker.Ragged(tokens, [0, 77, 3000]), 25),
}


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("arrangement", ARRANGEMENTS)
def test_a_block_shuffle_decodes_each_chunk_once(arrangement, workers, tmp_path):
    files = [
        write_hdf5(
            tmp_path / "a", TOKENS[:1050] if arrangement == "rows" else TOKENS[:1000], (100,)
        ),
        write_hdf5(
            tmp_path / "b", TOKENS[1050:] if arrangement == "rows" else TOKENS[1000:], (100,)
        ),
    ]
    tokens = stoker.open_array(files, cache=8000)
    dataset, reference = (ARRANGEMENTS[arrangement](each) for each in (tokens, TOKENS))
    order = list(stoker.BlockShuffleSampler(dataset, window=3))
    assert sorted(order) == list(range(len(dataset))) != order
    loader = stoker.DataLoader(dataset, 2, sampler=order, num_workers=workers)
    assert loader.explain().native
    assert_same(list(loader), list(stoker.DataLoader(reference, 2, sampler=order)))
    decoded = sum(part.source.decoder.chunks for part in tokens._parts)
    assert decoded == (31 if arrangement == "rows" else 30)
    assert 0 < tokens._parts[0].source.cache.core.bytes <= 8000


def test_the_default_window_fits_the_cache(tmp_path):
    wide = write_hdf5(tmp_path / "a", np.zeros((4000, 250), "f4"), (50, 250))
    x, y = stoker.open_array(wide, cache="1MB"), np.arange(4000)
    sampler = stoker.BlockShuffleSampler(dataset := stoker.ArrayDataset(y, x))
    assert (sampler.block_size, sampler.window) == (50, 10)
    assert sum(len(y) for y, _ in stoker.DataLoader(dataset, 16, sampler=sampler)) == 4000
    assert decoder_of(x).chunks == 80
    assert stoker.BlockShuffleSampler(dataset, 100).window == 5
    plain = stoker.BlockShuffleSampler(stoker.ArrayDataset(y))
    assert (plain.block_size, plain.window) == (1024, 64)
    given = stoker.BlockShuffleSampler(dataset, 1000, 32)
    assert (given.block_size, given.window) == (1000, 32)
    with pytest.warns(UserWarning, match="BlockShuffleSampler"):
        list(stoker.DataLoader(x, 8, sampler=np.random.default_rng(0).permutation(4000)[:500]))


@pytest.mark.parametrize("user_block", [0, 1024])
def test_a_contiguous_dataset_is_mapped(user_block, tmp_path):
    with h5py.File(tmp_path / "a", "w", userblock_size=user_block) as file:
        file["x"], file["flags"] = DATA, DATA % 3 == 0
        file.create_dataset("unwritten", (4, 2), "f4", fillvalue=7)
    for key, expected in {"x": DATA, "flags": DATA % 3 == 0}.items():
        array = stoker.open_array(tmp_path / "a", key=key)
        assert isinstance(array._parts[0], FilePart)
        assert_same(everything(array), expected)
    assert_same(
        everything(stoker.open_array(tmp_path / "a", key="unwritten")), np.full((4, 2), 7, "f4")
    )
    raw = stoker.open_array(tmp_path / "a", dtype="u1")
    assert np.asarray(raw).tobytes() == (tmp_path / "a").read_bytes()


@pytest.mark.parametrize("chunks", [None, (3,)])
def test_records_strings_and_array_dtypes(chunks, tmp_path):
    records = np.zeros(10, [("id", ">i2"), ("point", "f4", (2, 3)), ("name", "S3")])
    records["id"], records["point"], records["name"] = range(10), DATA[:10, :2, :3], "ab"
    array = stoker.open_array(write_hdf5(tmp_path / "a", records, chunks))
    assert array[4]["id"] == 4
    assert_same(everything(array[1:]["point"][:, 1, ::2]), records["point"][1:, 1, ::2])
    assert np.asarray(array["name"]).tolist() == [b"ab"] * 10
    with h5py.File(tmp_path / "b", "w") as file:
        file.create_dataset("x", (10,), np.dtype(("i4", (7,))), chunks=chunks)[...] = DATA[:10, 0]
    assert_same(everything(stoker.open_array(tmp_path / "b")), DATA[:10, 0])


def test_an_open_file_may_be_closed_unless_it_cannot_be_reopened(tmp_path):
    with h5py.File(write_hdf5(tmp_path / "a"), locking=False) as file:
        array = stoker.open_array(file, key="group/x")
        assert_same(array[0], DATA[0])
    assert_same(everything(array), DATA)
    for target in (tmp_path / "b", io.BytesIO()):
        with h5py.File(target, "w") as file:
            array = stoker.open_array(file.create_dataset("x", data=DATA, chunks=(8, 6, 7)))
            assert_same(everything(array[:20], num_workers=2), DATA[:20])
            with pytest.raises(TypeError, match="pass open_array its path"):
                pickle.dumps(array)
        with pytest.raises(ValueError, match="has been closed"):
            array[49]


def test_the_path_of_a_file_that_is_being_written_is_refused(tmp_path):
    with h5py.File(write_hdf5(path := tmp_path / "a"), "a") as file:
        with pytest.raises(ValueError, match="has it open for writing"):
            stoker.open_array(path)
        file["y"] = DATA
    assert_same(everything(stoker.open_array(path, key="y")), DATA)


def test_a_zarr_store_that_is_out_of_reach_gives_no_fill_values(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    relative = stoker.open_array(zarr.open(write_zarr("z", zarr_format=2), mode="r")["group/x"])
    monkeypatch.chdir(tmp_path.parent)
    assert_same(everything(relative), DATA)
    (tmp_path / "z").rename(tmp_path / "a::b")
    array = stoker.open_array(tmp_path / "a::b")
    assert_same(array[0], DATA[0])
    (tmp_path / "a::b").rename(tmp_path / "moved")
    for use in (lambda: array[49], lambda: pickle.loads(pickle.dumps(array))):
        with pytest.raises(FileNotFoundError, match="a::b/group/x: the zarr array is no longer"):
            use()


def test_dropping_an_array_frees_its_chunks_and_its_file(tmp_path):
    array = stoker.open_array(write_hdf5(tmp_path / "a"), cache="1MB")
    everything(array)
    cache, decoder = array._parts[0].source.cache, weakref.ref(decoder_of(array))
    del array
    gc.collect()
    assert (cache.core.bytes, decoder()) == (0, None)
    write_hdf5(tmp_path / "a")


def test_many_shards_hold_few_descriptors(tmp_path, monkeypatch):
    monkeypatch.setattr("stoker.columns.hdf5_files._MAX_OPEN_FILES", 3)
    monkeypatch.setattr("stoker.columns.hdf5_files._open_readers", deque())
    files = [write_hdf5(tmp_path / str(row), DATA[row : row + 1], True) for row in range(12)]
    before = h5py.h5f.get_obj_count(types=h5py.h5f.OBJ_DATASET)
    array = stoker.open_array(files)
    assert_same(np.asarray(array), DATA[:12])
    assert h5py.h5f.get_obj_count(types=h5py.h5f.OBJ_DATASET) <= before + 3


def test_bad_sources_are_named(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file["x"], file["text"], file["one"] = DATA, ["a", "bc"], 1
    (tmp_path / "cut").write_bytes(path.read_bytes()[:900])
    np.save(tmp_path / "b.npy", DATA)
    h5py.File(tmp_path / "empty", "w").close()
    store = write_zarr(tmp_path / "z")
    for source, options, error, message in [
        (path, {}, ValueError, r"a\.h5: it holds the arrays \['one', 'text', 'x'\]"),
        (path, {"key": "y"}, KeyError, "no array 'y'"),
        (path, {"key": "text"}, ValueError, "differ in length"),
        (path, {"key": "one"}, ValueError, "single value"),
        (path, {"key": "x", "dtype": "f4"}, ValueError, "astype"),
        (path, {"key": "x", "cache": "lots"}, ValueError, "cache must be"),
        ([path, tmp_path / "b.npy"], {"key": "x"}, ValueError, r"b\.npy: it cannot be a shard"),
        (tmp_path / "cut", {}, ValueError, "cut: it is damaged"),
        (tmp_path / "empty", {}, ValueError, "empty: it holds no array"),
        (store, {"key": "group"}, KeyError, r"only \['group/x'\]"),
        (store / "group/x", {"key": "x"}, ValueError, "one already"),
        ([path], {"stack": True}, ValueError, r"a\.h5: the \.npy header"),
        ([path], {"stack": True, "key": "x"}, ValueError, "other arguments"),
    ]:
        with pytest.raises(error, match=message):
            stoker.open_array(source, **options)


@pytest.mark.parametrize("workers", [0, 2])
def test_damaged_and_changed_files_are_named(workers, tmp_path):
    with h5py.File(write_hdf5(path := tmp_path / "a.h5")) as file:
        offset = file["group/x"].id.get_chunk_info_by_coord((8, 0, 0)).byte_offset
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(bytes(20))
    (write_zarr(tmp_path / "z") / "group/x/c/1/0/0").write_bytes(b"damaged")
    for source in (tmp_path / "z", path):
        array = stoker.open_array(source)
        with pytest.raises(OSError, match=f"{source.name}.*chunk at row 8 cannot be decoded"):
            everything(array, num_workers=workers)
    os.truncate(path, 100)
    with pytest.raises(OSError, match=r"a\.h5: the file was changed"):
        array[49]


def test_a_stack_reads_plain_files_natively_and_checks_each(tmp_path):
    paths = write_stack(tmp_path)
    array = stoker.open_array(tmp_path / "*.npy", stack=True)
    assert_same(everything(array, num_workers=2), DATA)
    assert decoder_of(array).chunks == 0
    np.save(paths[1], np.asfortranarray(DATA[1].astype(">i4")))
    np.save(paths[2], DATA[2].T)
    np.save(paths[3], DATA[3].astype("f4"))
    os.truncate(paths[4], 200)
    os.remove(paths[5])
    assert_same(array[1], DATA[1])
    assert_same(everything(stoker.open_array([paths[1], paths[0]], stack=True)), DATA[[1, 0]])
    for row, error in enumerate([ValueError, ValueError, OSError, FileNotFoundError], 2):
        with pytest.raises(error, match=f"00{row}.npy"):
            array[row]


def test_a_stack_of_a_million_opens_one_file(tmp_path):
    np.save(tmp_path / "one.npy", np.float32(3))
    array = stoker.open_array([str(tmp_path / "one.npy"), *["absent"] * 999_999], stack=True)
    assert (array.shape, array[0]) == ((1_000_000,), 3)


def test_a_missing_library_is_named_with_its_command(tmp_path):
    code = """
        import sys
        sys.modules["h5py"] = sys.modules["zarr"] = None
        import stoker
        for path in sys.argv[1:]:
            try:
                stoker.open_array(path)
            except ImportError as error:
                print(error)
    """
    hdf5, store = run_python(
        code, write_hdf5(tmp_path / "a"), write_zarr(tmp_path / "z")
    ).splitlines()
    assert hdf5.endswith("pip install h5py")
    assert store.endswith("pip install zarr")


def test_workers_forks_and_exit_while_threads_decode(tmp_path):
    import pyarrow as pa
    from pyarrow import parquet

    rows = np.arange(600)
    parquet.write_table(pa.table({"x": rows}), tmp_path / "c", 20)
    files = write_hdf5(tmp_path / "a", rows, (20,)), write_zarr(tmp_path / "b", rows, (20,))
    code = """
        import sys, warnings
        import numpy as np, stoker
        warnings.simplefilter("ignore")
        columns = [stoker.open_array(path, cache=1000) for path in sys.argv[1:3]]
        columns.append(stoker.open_table(sys.argv[3], cache=1000)["x"])
        busy = [
            iter(stoker.DataLoader(column, 50, True, num_workers=2, prefetch_factor=6))
            for column in columns
        ]
        dataset = stoker.ArrayDataset(*columns, transform=sum)
        for options in [
            {"multiprocessing_context": "fork"},
            {"multiprocessing_context": "spawn"},
            {"worker_mode": "thread"},
        ]:
            workers = 1 if "spawn" in options.values() else 2
            loader = stoker.DataLoader(dataset, 100, num_workers=workers, **options)
            print(np.array_equal(np.concatenate(list(loader)), 3 * np.arange(600)))
        busy = [iter(stoker.DataLoader(column, 300, True, num_workers=2)) for column in columns]
    """
    assert run_python(code, *files, tmp_path / "c").split() == ["True"] * 3
