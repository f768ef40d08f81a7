"""The cache must give what decoding the file now would give."""

import os

import pytest
from PIL import Image, ImageFile

import stoker
from stoker import _core


def cached(paths):
    return stoker.DataLoader(stoker.Images(paths), cache=1 << 24)


@pytest.mark.parametrize("change", ["rename", "relink", "swap folders", "chdir"])
def test_a_path_that_comes_to_name_another_file(tmp_path, monkeypatch, change):
    for name, gray in (("first", 10), ("second", 200)):
        (tmp_path / name / "data").mkdir(parents=True)
        Image.new("L", (4, 4), gray).save(path := tmp_path / name / "data" / "a.bmp")
        os.utime(path, (0, 0))
    monkeypatch.chdir(tmp_path / "first")
    os.symlink("data", "link")
    loader = cached(_core.PathList(["data/a.bmp" if change == "chdir" else "link/a.bmp"], ""))
    assert [batch.max() for _ in range(2) for batch in loader] == [10, 10]
    assert loader.stats().cache["pixels"].hit_rate > 0
    if change == "rename":
        os.replace("../second/data/a.bmp", "data/a.bmp")
    elif change == "relink":
        os.remove("link")
        os.symlink("../second/data", "link")
    elif change == "swap folders":
        os.rename("data", "old")
        os.rename("../second/data", "data")
    else:
        os.chdir("../second")
    assert [batch.max() for batch in loader] == [200]


@pytest.mark.parametrize("format", ["JPEG", "PNG", "BMP"])
def test_a_truncated_file_raises_again_once_the_flag_is_off(tmp_path, referee, monkeypatch, format):
    (path := tmp_path / "cut").write_bytes(referee.encode(format)[:-500])
    loader = cached([path])
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    assert len(list(loader)) == 1
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", False)
    with pytest.raises(OSError, match="truncated"):
        list(loader)


def test_the_flag_is_switched_off_in_mid_epoch(tmp_path, referee, monkeypatch):
    (path := tmp_path / "cut").write_bytes(referee.encode("JPEG")[:-500])
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    batches = iter(cached([path, path]))
    next(batches)
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", False)
    with pytest.raises(OSError, match="truncated"):
        next(batches)
