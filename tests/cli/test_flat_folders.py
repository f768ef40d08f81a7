"""Folders of pictures without class folders."""

import pytest
import torchvision
from PIL import Image

import stoker
from stoker.cli import peer
from stoker.cli.recipes import open_pictures, training_transform
from tests.support import assert_same, picture


@pytest.fixture
def flat(tmp_path):
    (root := tmp_path / "flat").mkdir()
    for number, ending in enumerate(["jpg", "JPG", "png", "gif"]):
        picture(number, 40, 30).save(root / f"{number}.{ending}")
    (root / "notes.txt").touch()
    return root


@pytest.mark.parametrize("has_subfolder", [False, True])
def test_check(command, flat, has_subfolder):
    if has_subfolder:
        (flat / "labels").mkdir()
        (flat / "labels" / "0.txt").touch()
    result = command("check", flat)
    assert (result.code, result.err) == (0, "")
    assert result.out.startswith(f"{flat}: 4 files without class folders\n\nformats  JPEG 2")
    (flat / "._0.jpg").write_text("no picture")
    result = command("check", flat, "--json")
    assert (result.code, result.json["classes"]) == (1, {})
    assert [bad["path"] for bad in result.json["bad_files"]] == [str(flat / "._0.jpg")]
    assert command("check", flat, "--skip-hidden").code == 0


def test_class_folders_come_first(command, flat):
    (flat / "ant").mkdir()
    picture(0, 9, 9).save(flat / "ant" / "0.png")
    facts = command("check", flat, "--json").json
    assert facts["classes"] == {"ant": 1}
    assert "4 for lying in the root" in facts["warnings"][0]


def test_bench(command, flat):
    quick = "--seconds", 0.05, "--size", 16, "--batch-size", 4, "-j", 0
    facts = command("bench", flat, *quick, "--json").json
    assert (facts["samples"], facts["native"], facts["torch_not_measured"]) == (4, True, None)
    ours = open_pictures(str(flat), training_transform(stoker.transforms, "val", 16), False)
    theirs = peer.pictures(ours, training_transform(torchvision.transforms, "val", 16))
    assert_same([ours[row][0] for row in range(4)], [theirs[row][0].numpy() for row in range(4)])


def test_preview(command, tmp_path):
    (root := tmp_path / "flat").mkdir()
    Image.new("RGB", (50, 40), (0, 0, 255)).save(root / "blue.png")
    (root / "bad.png").touch()
    result = command("preview", root, "-o", tmp_path / "sheet.png")
    assert (result.code, "1 picture" in result.out, "bad.png" in result.err) == (0, True, True)
    assert Image.open(tmp_path / "sheet.png").getpixel((100, 100)) == (0, 0, 255)


def test_a_pack_needs_classes(command, flat, tmp_path):
    result = command("pack", flat, tmp_path / "pack")
    assert (result.code, "has no class folders" in result.err) == (2, True)
