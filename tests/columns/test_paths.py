"""A dataset keeps reading the files that it was given, whatever happens to their paths."""

import os
import pathlib
import pickle
import shutil

import numpy as np
import pytest
from PIL import Image

import stoker
from stoker import cli
from stoker.columns import parts


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    (tmp_path / "home").mkdir()
    monkeypatch.chdir(tmp_path / "home")
    return tmp_path / "home"


@pytest.fixture(params=["open_array", "memmap", "memmap without /proc"])
def opener(request, monkeypatch):
    readlink = os.readlink
    if request.param == "memmap without /proc":
        monkeypatch.setattr(os, "readlink", lambda path: readlink(path.replace("/proc", "/none")))
    if request.param == "open_array":
        return lambda path: stoker.ArrayDataset(stoker.open_array(path))
    return lambda path: stoker.ArrayDataset(np.load(path, mmap_mode="r"))


def save(path, value):
    """All these files have the same size and date."""
    pathlib.Path(path).parent.mkdir(parents=True, exist_ok=True)
    np.save(path, np.full(100_000, value))
    os.utime(path, (5, 5))


def first(dataset):
    return np.ravel(next(iter(stoker.DataLoader(dataset)))[0])[0]


def copied(dataset):
    return pickle.loads(pickle.dumps(dataset))


def relink(link, target):
    os.remove(link)
    os.symlink(target, link)


def test_a_file_that_is_replaced_after_pickling(opener):
    save("a.npy", 1), save("b.npy", 2)
    pickled = pickle.dumps(opener("a.npy"))
    os.replace("b.npy", "a.npy")
    with pytest.raises(OSError, match=r"a\.npy.*replaced"):
        pickle.loads(pickled)


def test_a_file_that_is_renamed_before_pickling(opener):
    save("a.npy", 1), save("b.npy", 2)
    dataset = opener("a.npy")
    os.rename("a.npy", "old.npy"), os.rename("b.npy", "a.npy")
    if isinstance(dataset.columns[0]._parts[0], parts.FilePart):
        with pytest.raises(OSError, match=r"a\.npy.*replaced"):
            copied(dataset)
    else:
        assert first(copied(dataset)) == 1


def test_a_link_that_is_redirected(opener):
    save("a.npy", 1), save("b.npy", 2)
    os.symlink("a.npy", "now.npy")
    dataset = opener("now.npy")
    pickled = pickle.dumps(dataset)
    relink("now.npy", "b.npy")
    assert first(pickle.loads(pickled)) == first(copied(dataset)) == 1


def test_the_parent_of_a_link(opener):
    save("far/deep/a.npy", 0), save("far/a.npy", 1), save("a.npy", 2)
    os.symlink("far/deep", "near")
    assert first(copied(opener("near/../a.npy"))) == 1


def test_a_copy_on_another_disk_serves_a_pickle(opener):
    save("disk1/a.npy", 1)
    os.symlink("disk1", "data")
    pickled = pickle.dumps(opener("data/a.npy"))
    assert len(pickled) < 2000
    shutil.copytree("disk1", "disk2"), shutil.rmtree("disk1"), relink("data", "disk2")
    assert first(pickle.loads(pickled)) == 1


def test_a_spawned_worker_reads_the_file_that_was_opened():
    save("a.npy", 1), save("b.npy", 2)
    os.symlink("a.npy", "now.npy")
    dataset = stoker.ArrayDataset("now.npy", np.load("now.npy", mmap_mode="r"))
    relink("now.npy", "b.npy")
    options = {"num_workers": 1, "worker_mode": "process", "multiprocessing_context": "spawn"}
    assert np.ravel(list(stoker.DataLoader(dataset, sampler=[0], **options))).tolist() == [1, 1]


def test_ragged_saves_through_links():
    ragged = stoker.Ragged.from_sequences([[7], [8, 9]])
    os.symlink(".", "here"), os.symlink("values.npy", "link.npy")
    with pytest.raises(ValueError, match="a file each"):
        ragged.save("x.npy", "here/x.npy")
    ragged.save("link.npy", "offsets.npy")
    assert np.load("values.npy").tolist() == [7, 8, 9]


def paint(root, gray):
    os.makedirs(f"{root}/owl")
    Image.new("L", (2, 2), gray).save(f"{root}/owl/0.png")


def edited():
    folder = stoker.ImageFolder("set")
    folder.samples = [*folder.samples, ("set/owl/0.png", 5)]
    return folder


def read_gray(path):
    with Image.open(path) as picture:
        return np.asarray(picture)


FOLDERS = {
    "listed": lambda: stoker.ImageFolder("set"),
    "edited": edited,
    "own loader": lambda: stoker.DatasetFolder("set", read_gray, ".png"),
}
PICTURES = {**FOLDERS, "Images": lambda: stoker.ArrayDataset(stoker.Images(["set/owl/0.png"]))}


@pytest.mark.parametrize("kind", PICTURES)
def test_relative_pictures_after_a_change_of_directory(kind):
    paint("set", 1), paint("away/set", 2)
    dataset = PICTURES[kind]()
    os.chdir("away")
    for each in (dataset, copied(dataset)):
        assert first(each) == np.ravel(each[0][0])[0] == 1
    assert kind == "Images" or dataset.samples[0] == ("set/owl/0.png", 0)


@pytest.mark.parametrize("kind", PICTURES)
def test_a_pickle_that_moves_with_its_pictures(kind):
    paint("set", 1)
    pickled = pickle.dumps(PICTURES[kind]())
    shutil.copytree("set", "away/set"), shutil.rmtree("set")
    os.chdir("away")
    dataset = pickle.loads(pickled)
    assert first(dataset) == np.ravel(dataset[0][0])[0] == 1


@pytest.mark.parametrize("kind", PICTURES)
def test_a_root_that_comes_to_hold_other_files(kind):
    paint("v1", 1), paint("copy", 1), paint("v2", 2)
    os.symlink("v1", "set")
    dataset = PICTURES[kind]()
    relink("set", "copy")
    assert first(dataset) == 1
    relink("set", "v2")
    for use in (first, lambda each: each[0], lambda each: first(copied(each))):
        with pytest.raises(OSError, match="no longer the directory that was listed"):
            use(dataset)


def test_a_pack_behind_the_parent_of_a_link():
    paint("set", 1), os.makedirs("far/deep"), os.symlink("far/deep", "near")
    assert cli.main(["pack", "set", "near/../out"]) == 0
    assert os.path.isdir("far/out") and not os.path.exists("out")
    assert first(copied(stoker.open_packed("near/../out"))) == 1


@pytest.mark.parametrize(
    "fail",
    [
        stoker.ImageFolder,
        lambda name: os.mkdir(f"{name}/{name}") or stoker.ImageFolder(name),
        stoker.open_packed,
        lambda name: pathlib.Path(name, "pack.json").touch() or stoker.open_packed(name),
        stoker.open_array,
        lambda name: pathlib.Path(name, "a").touch() or stoker.open_array(f"{name}/a"),
        lambda name: save(f"{name}/a.npy", 0) or stoker.open_array(f"{name}/a.npy")[10**6],
    ],
)
def test_errors_escape_names(fail):
    os.mkdir(name := "red\x1b[31m\rdir")
    with pytest.raises((OSError, ValueError, IndexError)) as raised:
        fail(name)
    assert r"red\x1b[31m\rdir" in str(raised.value) and "\x1b" not in str(raised.value)


def test_the_command_escapes_stray_arguments(capsys):
    assert cli.main(["info", "red\x1b[31m"]) == 2
    assert r"red\x1b[31m" in capsys.readouterr().err


@pytest.mark.parametrize("change", ["swap", "link"])
def test_listed_pictures_that_become_other_files(change):
    paint("a", 1), paint("b", 2), os.symlink("a/owl/0.png", "now.png")
    pictures = stoker.Images(["a/owl/0.png", "b/owl/0.png"] if change == "swap" else ["now.png"])
    pickled = pickle.dumps(pictures)
    if change == "swap":
        os.rename("a", "c"), os.rename("b", "a"), os.rename("c", "b")
    else:
        relink("now.png", "b/owl/0.png")
    for each in (pictures, pickle.loads(pickled)):
        for use in (first, lambda each: each[-1]):
            with pytest.raises(OSError, match="is another file"):
                use(each)
