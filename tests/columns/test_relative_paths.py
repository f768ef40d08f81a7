import os
import pickle
import shutil

import numpy as np
import pytest
from PIL import Image

import stoker
from stoker import _core


@pytest.fixture(autouse=True)
def two_places(tmp_path, monkeypatch):
    """`here/cat/a.png` is dark and `there/cat/a.png` is bright. The test starts in `here`."""
    for place, gray in (("here", 10), ("there", 200)):
        (tmp_path / place / "cat").mkdir(parents=True)
        Image.new("L", (2, 2), gray).save(tmp_path / place / "cat" / "a.png", dpi=(gray, gray))
    monkeypatch.chdir(tmp_path / "here")


def gray_of(paths):
    [batch] = stoker.DataLoader(stoker.Images(paths))
    return batch.max()


def test_a_list_keeps_its_files_and_its_spelling_after_chdir():
    made = _core.PathList(["cat/a.png"])
    scanned = _core.scan_classes(".", ["cat"], None, [], False, 1).paths
    here = os.getcwd()
    os.chdir("../there")
    for paths, spelling in ((made, "cat/a.png"), (scanned, "./cat/a.png")):
        for each in (paths, pickle.loads(pickle.dumps(paths))):
            assert (gray_of(each), each[0], each.base) == (10, spelling, here)


def test_pixels_and_metadata_come_from_one_file():
    pictures = stoker.Images(["cat/a.png"])
    os.chdir("../there")
    assert np.max(pictures[0]) == round(pictures[0].info["dpi"][0]) == 10


def test_errors_show_the_path_as_it_was_given():
    with pytest.raises(FileNotFoundError) as raised:
        gray_of(["cat/gone.png"])
    assert raised.value.filename == "cat/gone.png"


def test_samples_follow_chdir_unless_they_have_a_base():
    following, _ = _core.split_samples([("cat/a.png", 0)])
    fixed, _ = _core.split_samples([("cat/a.png", 0)], os.getcwd())
    os.chdir("../there")
    assert (gray_of(following), gray_of(fixed)) == (200, 10)


def test_a_pickle_whose_directory_is_gone_starts_from_the_current_one():
    stored = pickle.dumps(_core.PathList(["cat/a.png"]))
    os.chdir("../there")
    shutil.rmtree("../here")
    assert gray_of(pickle.loads(stored)) == 200
