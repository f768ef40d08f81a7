"""A folder dataset on an archive equals the one on the unpacked folder."""

import os
import pickle
import tarfile
import warnings
import zipfile

import numpy as np
import pytest
from PIL import Image, ImageOps

import stoker
from stoker import DataLoader, ImageFolder
from tests.archives.writers import encoded, npy, run, write_folder, write_tar, write_zip
from tests.support import assert_same, seeded, training_recipe, validation_recipe

NAMES = ["cat/2.jpg", "cat/10.JPG", "cat/z/1.jpg", "cat/z-a/1.jpg", "cat/z/y/a.b.jpg"]
NAMES += ["cat-2/.hidden.jpg", "Dog/1.jpg", "émeu/猫.jpg", "émeu/a b.jpeg"]
PICTURES = {name: encoded(number) for number, name in enumerate(NAMES)}
FILES = {**PICTURES, "cat/._2.jpg": b"\0\5\26\7", "cat/notes.txt": b"", "README.md": b""}


def batches(dataset):
    loader = DataLoader(dataset, 4, True, num_workers=2, generator=seeded())
    assert loader.explain().native
    return list(loader)


def assert_equal_datasets(ours, loose):
    assert (ours.classes, ours.targets) == (loose.classes, loose.targets)
    assert_same(batches(ours), batches(loose))


@pytest.fixture
def folder(tmp_path):
    return write_folder(tmp_path / "data" / "train", FILES)


@pytest.fixture
def archive(tmp_path):
    return write_zip(tmp_path / "train.zip", FILES, zipfile.ZIP_DEFLATED)


@pytest.mark.parametrize(
    "command",
    ["tar -cf out -C data/train .", "tar -cf out data", "zip -qr - data > out"],
)
def test_like_the_unpacked_folder(folder, tmp_path, command):
    run(command, tmp_path)
    ours, loose = (ImageFolder(root, training_recipe()) for root in (tmp_path / "out", folder))
    assert_equal_datasets(ours, loose)
    assert_equal_datasets(pickle.loads(pickle.dumps(ours)), loose)


def test_like_torchvision(tmp_path):
    torchvision = pytest.importorskip("torchvision")
    theirs = torchvision.datasets.ImageFolder(write_folder(tmp_path / "a", PICTURES), np.array)
    members = {f"train/{name}": data for name, data in reversed(FILES.items())}
    members |= {"__MACOSX/train/cat/._2.jpg": b"x", "train/.DS_Store": b"x"}
    ours = ImageFolder(write_zip(tmp_path / "a.zip", members), np.array)
    assert ours.class_to_idx == theirs.class_to_idx
    assert ours.samples == [(x.replace("/a/", "/a.zip/train/"), y) for x, y in theirs.samples]
    assert_same(list(ours), list(theirs))


@pytest.mark.parametrize(
    ("names", "inner", "classes"),
    [
        (["cat/1.jpg", "cat/2.jpg"], "", ["cat"]),
        (["all/cat/1.jpg"], "", ["cat"]),
        (["cat/1.jpg", "cat/more/2.jpg"], "", ["cat"]),
        (["cat/more/2.jpg"], "/.", ["cat"]),
        (["d/train/a/1.jpg", "d/val/b/1.jpg"], "", ["train", "val"]),
        (["d/train/a/1.jpg", "d/val/b/1.jpg"], "/d/val/", ["b"]),
    ],
)
def test_where_the_root_is(tmp_path, names, inner, classes):
    path = write_tar(tmp_path / "a.tar", dict.fromkeys(names, b""))
    assert ImageFolder(f"{path}{inner}").classes == classes


def test_backslashes_from_windows(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        member = zipfile.ZipInfo("cat\\1.jpg")
        member.create_system = 0
        archive.writestr(member, encoded(0))
    assert ImageFolder(tmp_path / "a.zip").samples == [(f"{tmp_path}/a.zip/cat/1.jpg", 0)]


def test_links_and_members_that_replace_others(folder, tmp_path):
    os.link(folder / "cat/2.jpg", folder / "Dog/hard.jpg")
    os.symlink("../cat/10.JPG", folder / "Dog/soft.jpg")
    os.symlink("soft.jpg", folder / "Dog/again.jpg")
    run("tar -cf ../out .", folder)
    (folder / "Dog/1.jpg").write_bytes(encoded(99))
    run("tar -rf ../out Dog/1.jpg", folder)
    recipe = validation_recipe()
    assert_equal_datasets(ImageFolder(folder.parent / "out", recipe), ImageFolder(folder, recipe))
    links = {"Dog/a.jpg": (tarfile.SYMTYPE, str(folder / "cat/2.jpg"))}
    links["Dog/b.jpg"] = tarfile.SYMTYPE, "b.jpg"
    with pytest.warns(UserWarning, match=r"links .* left out: .*a\.jpg, .*b\.jpg"):
        assert len(ImageFolder(write_tar(tmp_path / "a.tar", FILES | links))) == len(PICTURES)


@pytest.mark.parametrize(
    "options",
    [{}, {"skip_hidden": True}, {"is_valid_file": lambda path: path.endswith(("1.jpg", ".gif"))}],
)
def test_options_and_warnings(tmp_path, options):
    odd = ["cat/a.gif", "cover.jpg", ".old/1.jpg", "cat/.trash/1.jpg"]
    folder = write_folder(tmp_path / "loose", FILES | dict.fromkeys(odd, encoded(1)))
    (folder / "empty").mkdir()
    run("zip -qr ../a.zip .", folder)
    found = []
    for root in (folder, tmp_path / "a.zip"):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            dataset = ImageFolder(root, allow_empty=True, **options)
            with pytest.raises(FileNotFoundError, match="empty") as error:
                ImageFolder(root, **options)
        told = [dataset.classes, dataset.samples, [str(it.message) for it in caught], error.value]
        found.append(str(told).replace(str(root), "root"))
    assert found[0] == found[1]


def test_edited_samples(folder, archive):
    ours, loose = (ImageFolder(root, validation_recipe()) for root in (archive, folder))
    for dataset in (ours, loose):
        dataset.samples = [(path, 7) for path, _ in dataset.samples[::-2]]
    assert_equal_datasets(pickle.loads(pickle.dumps(ours)), loose)
    for dataset in (ours, loose):
        dataset.samples.append((str(folder / "Dog/1.jpg"), 1))
    assert_same(list(DataLoader(ours, 2)), list(DataLoader(loose, 2)))


def test_subclasses(folder, archive):
    class Cats(ImageFolder):
        def find_classes(self, directory):
            return super().find_classes(directory)[0][1:2], {"cat/z": 5}

        def make_dataset(self, *arguments, **options):
            return super().make_dataset(*arguments, **options)[::-1]

    assert_same(list(Cats(archive, np.array)), list(Cats(folder, np.array)))
    assert Cats(archive).targets == [5, 5]


def test_a_loader_gets_a_binary_file(tmp_path):
    path = write_tar(tmp_path / "a.tar", {"a/1.npy": npy([1]), "b/1.npy": npy([2])})
    dataset = stoker.DatasetFolder(path, np.load, ".npy")
    assert_same(list(dataset), [(np.array([1]), 0), (np.array([2]), 1)])


def test_python_steps_see_exif(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    path = write_tar(tmp_path / "a.tar", {"a/0.jpg": encoded(0), "a/1.jpg": encoded(0, exif=exif)})
    dataset = ImageFolder(path, lambda picture: ImageOps.exif_transpose(picture).size)
    assert [size for size, _ in dataset] == [(40, 36), (36, 40)]
    assert [size for size, _ in DataLoader(dataset, None)] == [[40, 36], [36, 40]]


def test_errors(tmp_path, archive):
    with pytest.raises(FileNotFoundError, match=r"train\.zip/val is no folder.*'cat'"):
        ImageFolder(archive / "val")
    with pytest.raises(FileNotFoundError, match="no class folders"):
        ImageFolder(write_zip(tmp_path / "flat.zip", {"1.jpg": b""}))
    with pytest.raises(ValueError, match="gunzip"):
        ImageFolder(write_tar(tmp_path / "a.tgz", FILES, mode="w:gz"))
    with pytest.raises(NotADirectoryError):
        ImageFolder(__file__)
    with pytest.raises(OSError, match=r"bad\.zip/a/1\.jpg"):
        ImageFolder(write_zip(tmp_path / "bad.zip", {"a/1.jpg": b"no picture"}))[0]


def test_cache_dir(archive, tmp_path):
    first, second = (ImageFolder(archive, cache_dir=tmp_path / "cache") for _ in range(2))
    assert [it._archive._archives.core.newly_indexed for it in (first, second)] == [[0], []]
    assert first.samples == second.samples
