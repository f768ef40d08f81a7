"""Samples, columns and loading, against WebDataset and against loose files."""

import io
import json
import os
import pickle
import shutil
import tarfile

import numpy as np
import pytest
from PIL import Image

import stoker
from stoker import ArrayDataset, DataLoader, Images, open_archive
from tests.archives.writers import encoded, labelled, npy, write_folder, write_tar, write_zip
from tests.support import assert_same, run_python, seeded, training_recipe, validation_recipe


@pytest.fixture
def pattern(tmp_path):
    """Shards of unequal length, in which each sample's label is its number."""
    for shard, numbers in enumerate([range(9), range(9, 11), (), range(11, 23)]):
        write_tar(tmp_path / f"train-{shard:03}.tar", labelled(numbers))
    return str(tmp_path / "train-{000..003}.tar")


def pictures(source, recipe=None, **options):
    shards = open_archive(source, **options)
    return ArrayDataset(Images(shards["jpg"], recipe or validation_recipe()), shards["cls"])


def test_samples_and_batches_are_webdatasets(tmp_path):
    wds, torch = pytest.importorskip("webdataset"), pytest.importorskip("torch")
    import stoker.torch

    with wds.ShardWriter(str(tmp_path / "%02d.tar"), maxcount=5, verbose=0) as writer:
        for n in range(12):
            sample = {"cls": n - 3, "txt": "né\n" * n, "npy": np.full((2, 3), n, np.float32)}
            sample |= {"json": {"n": n, "x": [0.5, n]}, "left.Jpg": encoded(n), "raw": b"\0" * n}
            writer.write({"__key__": f"v1.0/Key{n % 7}", **sample})
    pattern = str(tmp_path / "{00..02}.tar")
    shards = open_archive(pattern)
    theirs = wds.WebDataset(pattern, shardshuffle=False).decode()
    expected = [{name: sample[name] for name in shards} for sample in theirs]
    assert sorted(shards) == ["__key__", "cls", "json", "left.jpg", "npy", "raw", "txt"]
    assert_same(list(ArrayDataset(shards)), expected)
    loader = stoker.torch.DataLoader(ArrayDataset(shards), 5, num_workers=2)
    assert loader.explain().native
    assert_same(list(loader), list(torch.utils.data.DataLoader(expected, 5)))


def test_the_forms_of_a_source(pattern, tmp_path):
    paths = sorted(tmp_path.iterdir())
    braces = tmp_path / "train-{000,001,003}.tar"
    for source in (pattern, paths, iter(paths), set(paths), tmp_path / "train-*.tar", braces):
        assert list(open_archive(source)["cls"]) == list(range(23))
    odd = write_zip(tmp_path / "[a]{1..2}.zip", labelled([7]))
    assert list(open_archive([paths[1], odd])["cls"]) == [9, 10, 7]


def test_bad_sources(pattern, tmp_path):
    (tmp_path / "page.html").write_text("<html>Not found</html>")
    for source, error, text in [
        (tmp_path / "train-{003..004}.tar", FileNotFoundError, "train-004.tar"),
        (tmp_path / "val-*.tar", FileNotFoundError, "No file matches"),
        (tmp_path, ValueError, r"is a folder.*\*\.tar"),
        (os.devnull, ValueError, "no regular file"),
        (tmp_path / "page.html", ValueError, "neither a tar nor a zip"),
        (tmp_path / "train-002.tar", ValueError, "no sample was found"),
        ([], ValueError, "at least one"),
        (5, TypeError, "not int"),
    ]:
        with pytest.raises(error, match=text):
            open_archive(source)


def test_a_source_in_the_home_folder(pattern, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert list(open_archive("~/train-*.tar", require="__key__")["cls"]) == list(range(23))


def test_the_columns_are_no_dataset(pattern):
    with pytest.raises(KeyError, match=r"stoker\.ArrayDataset"):
        next(iter(DataLoader(open_archive(pattern))))


def test_missing_fields(tmp_path):
    members = {**labelled([0, 1]), "0002.png": encoded(2, "PNG"), "0002.cls": b"2", "x.txt": b""}
    path = write_tar(tmp_path / "a.tar", members)
    shards = open_archive(path)
    with pytest.raises(ValueError, match=r"a\.tar: the sample 'x' .* 1 of the 4 .*require=\['cls'"):
        shards["cls"]
    with pytest.raises(KeyError, match=r"no sample has the field 'jpeg'.*'jpg'"):
        shards["jpeg"]
    assert ("cls" in shards, "jpeg" in shards, shards.get("jpeg")) == (True, False, None)
    kept = pickle.loads(pickle.dumps(open_archive(path, require=["jpg;png", "cls"])))
    assert list(kept) == ["__key__", "jpg", "cls", "png"]
    assert list(kept["jpg;png"]) == [encoded(0), encoded(1), encoded(2, "PNG")]
    with pytest.raises(ValueError, match="no sample has all of"):
        open_archive(path, require=["jpg", "png"])
    with pytest.raises(ValueError, match="different kinds"):
        shards["jpg;cls"]
    with pytest.raises(TypeError, match="encoded files"):
        Images(kept["cls"])


def test_a_key_that_comes_back(tmp_path):
    names = ["a.cls", "b.txt", "a.txt", "b.cls", "a.cls", "a.txt"]
    shards = open_archive(write_tar(tmp_path / "a", [(x, b"%d" % n) for n, x in enumerate(names)]))
    rows = ArrayDataset(shards["__key__"], shards["cls"], shards["txt"])
    assert list(rows) == [("a", 0, "2"), ("b", 3, "1"), ("a", 4, "5")]
    with pytest.raises(ValueError, match=r"the sample 'a' has a field twice.*'a\.TXT'"):
        open_archive(write_tar(tmp_path / "b", {"a.txt": b"", "a.TXT": b""}))


def column_of(tmp_path, field, files):
    members = {f"{n}.{field}": data for n, data in enumerate(files)}
    return open_archive(write_tar(tmp_path / f"{field}.tar", members))[field]


@pytest.mark.parametrize(
    "arrays",
    [
        [np.arange(24, dtype=np.int16).reshape(2, 3, 4).T, np.zeros((0, 1, 2), np.int16)],
        [np.array(True), np.array(False)],
        [np.array(["a", "bc"]), np.array(["def"])],
        [np.zeros(2, [("x", "f4"), ("y", "u1")])],
    ],
)
def test_arrays(tmp_path, arrays):
    assert_same(list(column_of(tmp_path, "npy", map(npy, arrays))), arrays)


def test_arrays_are_converted_and_padded_natively(tmp_path):
    tokens = column_of(tmp_path, "npy", [npy(np.arange(n, dtype=np.uint16)) for n in (1, 3)])
    labels = column_of(tmp_path, "cls", [b" -7\r\n", b"123456789012"])
    dataset = ArrayDataset({"x": tokens.astype("int64"), "y": labels.astype("float64")})
    loader = DataLoader(dataset, 2, num_workers=1, collate_fn=stoker.PadCollate())
    assert loader.explain().native
    (batch,) = loader
    assert_same(batch["x"], np.array([[0, 0, 0], [0, 1, 2]]))
    assert_same(batch["y"], np.array([-7.0, 123456789012.0]))


def test_json_is_what_python_reads(tmp_path):
    files = [b'\xef\xbb\xbf{"a": [-Infinity, "NaN"]}', b"1" * 30, b'"\\ud800"', b"null"]
    assert list(column_of(tmp_path, "json", files)) == list(map(json.loads, files))


@pytest.mark.parametrize(
    ("field", "good", "bad", "cause"),
    [
        ("cls", b"1", b"cat", "integer"),
        ("txt", b"a", b"\xff", "not UTF-8"),
        ("json", b"1", b"{", "JSON is not valid"),
        ("npy", npy([1.0]), npy([1]), "dtype <i8"),
        ("npy", npy([1.0]), npy([1.0])[:-1], "shorter"),
        ("npy", npy([1.0]), npy([{}]), "dtype"),
    ],
    ids=range(6),
)
def test_a_bad_value_is_a_bad_sample(tmp_path, field, good, bad, cause):
    dataset = ArrayDataset(column_of(tmp_path, field, [good, bad, good]))
    with pytest.raises(OSError, match=f"sample 1: .*tar/1.{field}: .*{cause}"):
        list(DataLoader(dataset, 3))
    with pytest.warns(UserWarning, match=f"1.{field}"):
        ((batch,),) = DataLoader(dataset, 3, on_error="skip")
    assert len(batch) == 2


def test_pickled_arrays_are_never_loaded(tmp_path):
    with pytest.raises(OSError, match="pickled"):
        column_of(tmp_path, "npy", [npy([{}])])[0]


@pytest.mark.parametrize("cache", [None, "50MB"])
def test_shuffled_batches_are_those_of_loose_files(pattern, tmp_path, cache):
    paths = sorted(write_folder(tmp_path / "loose", labelled(range(23))).glob("*.jpg"))
    loose = ArrayDataset(Images(paths, training_recipe()), np.arange(23))
    ours, theirs = (
        DataLoader(dataset, 4, True, num_workers=2, generator=seeded(), cache=cache)
        for dataset in (pictures(pattern, training_recipe()), loose)
    )
    assert ours.explain().native
    assert_same([list(ours), list(ours)], [list(theirs), list(theirs)])


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_masks_move_with_their_pictures(tmp_path, dtype):
    members = {}
    for number in range(4):
        classes = np.random.default_rng(number).integers(0, 300, (36, 40 + number)).astype(dtype)
        Image.fromarray(classes).save(file := io.BytesIO(), "PNG")
        members |= {f"{number}.jpg": encoded(number), f"{number}.seg.png": file.getvalue()}
    shards = open_archive(write_zip(tmp_path / "a.zip", members))
    folder = write_folder(tmp_path / "loose", members)

    def load(pictures, masks):
        record = {"image": Images(pictures), "mask": stoker.Masks(masks)}
        loader = DataLoader(
            ArrayDataset(record, transform=training_recipe()), 2, generator=seeded()
        )
        assert loader.explain().native
        return list(loader)

    loose = load(sorted(folder.glob("*.jpg")), sorted(folder.glob("*.png")))
    assert_same(load(shards["jpg"], shards["seg.png"]), loose)


def test_the_cache_serves_members_without_reading_them(pattern, tmp_path):
    loader = DataLoader(pictures(pattern), 8, num_workers=1, cache="50MB")
    first = list(loader)
    for path in tmp_path.glob("*.tar"):
        path.unlink()
    assert_same(list(loader), first)


@pytest.mark.parametrize("sampler", [stoker.DistributedSampler, stoker.BlockShuffleSampler])
def test_any_number_of_ranks_get_equally_many_batches(pattern, sampler):
    dataset = pictures(pattern)
    shares = [
        [y for _, y in DataLoader(dataset, 2, sampler=sampler(dataset, num_replicas=5, rank=rank))]
        for rank in range(5)
    ]
    assert list(map(len, shares)) == [3] * 5
    assert {int(n) for share in shares for batch in share for n in batch} == set(range(23))


def test_blocks_are_runs_of_the_file(pattern):
    dataset = pictures(pattern)
    sampler = stoker.BlockShuffleSampler(20, block_size=4, window=1)
    batches = [sorted(labels) for _, labels in DataLoader(dataset, 4, sampler=sampler)]
    assert sorted(batches) == np.arange(20).reshape(5, 4).tolist()


def test_resuming_in_mid_epoch(pattern):
    def make():
        dataset = pictures(pattern, training_recipe())
        return stoker.StatefulDataLoader(dataset, 4, True, num_workers=2, generator=seeded())

    first, second = make(), make()
    batches = iter(first)
    next(batches), next(batches)
    second.load_state_dict(first.state_dict())
    assert_same(list(second), list(batches))


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_worker_processes(pattern, method):
    dataset = pictures(pattern)
    loader = DataLoader(dataset, 4, num_workers=2, collate_fn=list, multiprocessing_context=method)
    assert loader.explain().worker_mode == "process"
    assert_same([sample for batch in loader for sample in batch], list(dataset))


def test_pickles_follow_a_move_and_notice_a_change(tmp_path, monkeypatch):
    (tmp_path / "old").mkdir()
    monkeypatch.chdir(tmp_path / "old")
    labels = open_archive(write_zip("a.zip", labelled([4, 5])))["cls"]
    saved = pickle.dumps(labels)
    monkeypatch.chdir(shutil.copytree(tmp_path / "old", tmp_path / "new"))
    os.rename("a.zip", "elsewhere")
    assert list(labels) == [4, 5]
    os.rename("elsewhere", "a.zip")
    shutil.rmtree(tmp_path / "old")
    assert list(pickle.loads(saved)) == [4, 5]
    write_zip("a.zip", labelled([4, 6]))
    with pytest.raises(OSError, match=r"a\.zip has changed"):
        pickle.loads(saved)


def test_a_shard_that_changes_is_no_bad_sample(tmp_path):
    dataset = pictures(write_tar(tmp_path / "a.tar", labelled(range(3))))
    write_tar(tmp_path / "a.tar", labelled(range(1, 9)))
    with pytest.raises(OSError, match=r"a\.tar.*rewritten"):
        list(DataLoader(dataset, 3, on_error="skip"))


def test_cache_dir_keeps_each_index(pattern, tmp_path):
    def reopen():
        shards = open_archive(pattern, cache_dir=tmp_path / "cache")
        return shards._archives.core.newly_indexed, list(shards["cls"])

    assert reopen() == ([0, 1, 2, 3], list(range(23)))
    assert reopen() == ([], list(range(23)))
    write_tar(tmp_path / "train-003.tar", labelled([11]))
    assert reopen() == ([3], list(range(12)))
    for damage in (lambda data: data[:-1], lambda data: data[:9] + b"??" + data[11:], bytes.upper):
        largest = max((tmp_path / "cache").glob("*/archive-*"), key=os.path.getsize)
        largest.write_bytes(damage(largest.read_bytes()))
        assert reopen() == ([0], list(range(12)))


def test_the_index_is_small(tmp_path):
    names = (f"train/n01440764_{n:07}.{field}" for n in range(1000) for field in ("jpg", "cls"))
    path = write_tar(tmp_path / "a.tar", dict.fromkeys(names, b"1"), tarfile.USTAR_FORMAT)
    assert len(pickle.dumps(pictures(path))) < 2000 * 60


def test_more_shards_than_descriptors(tmp_path):
    pytest.importorskip("resource")
    for number in range(200):
        write_zip(tmp_path / f"{number}.zip", {"a.cls": b"%d" % number})
    code = """
        import resource, stoker
        resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40))
        labels = stoker.open_archive("{0..199}.zip")["cls"]
        print(sum(batch.sum() for batch in stoker.DataLoader(labels, 50, True, num_workers=2)))
    """
    assert run_python(code, cwd=tmp_path) == str(sum(range(200)))
