import numpy as np
import pytest
from PIL import Image, ImageDraw


def test_each_picture_has_its_own_caption(command, tmp_path, monkeypatch):
    colours = {"blue": (0, 0, 255), "green": (0, 255, 0), "red": (255, 0, 0)}
    for name, colour in colours.items():
        (tmp_path / name).mkdir()
        Image.new("RGB", (50, 40), colour).save(tmp_path / name / f"{name}.png")
        (tmp_path / name / "bad.png").touch()
    places, draw = {}, ImageDraw.ImageDraw.text

    def note(pen, place, text, *rest):
        places[text] = place
        draw(pen, place, text, *rest)

    monkeypatch.setattr(ImageDraw.ImageDraw, "text", note)
    result = command("preview", tmp_path, "-o", tmp_path / "sheet.png", "--size", 32)
    assert (result.code, "3 pictures" in result.out, result.err.count("bad.png")) == (0, True, 3)
    sheet = Image.open(tmp_path / "sheet.png")
    for label, (name, colour) in enumerate(colours.items()):
        for x, y in (places[f"{label}: {name}"], places[f"{name}.png"]):
            assert sheet.getpixel((x + 60, y - 60)) == colour
            assert np.asarray(sheet.crop((x, y, x + 100, y + 16))).min() < 150


@pytest.mark.parametrize("recipe", ["train", "augment", "val"])
def test_the_seed_decides_and_a_pack_shows_the_same(command, folder, tmp_path, recipe):
    def first_picture(source, seed):
        sheet = tmp_path / "sheet.png"
        command("preview", source, "-o", sheet, "--seed", seed, "--recipe", recipe, "--count", 1)
        return Image.open(sheet).crop((0, 0, 230, 230)).tobytes()

    command("pack", folder, tmp_path / "pack")
    assert (
        first_picture(folder, 1) == first_picture(tmp_path / "pack", 1) != first_picture(folder, 2)
    )


def test_odd_names(command, odd_names, tmp_path):
    assert command("preview", odd_names, "-o", tmp_path / "sheet.jpg").code == 0
    assert Image.open(tmp_path / "sheet.jpg").format == "JPEG"


def test_an_unknown_format(command, folder, tmp_path):
    result = command("preview", folder, "-o", tmp_path / "sheet")
    assert (result.code, "such as .png" in result.err) == (2, True)
