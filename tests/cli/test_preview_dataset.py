"""`stoker preview module:function`."""

import random
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

from stoker.samplers import generator

# A gray picture of 128 x 64 with one object, whose corners are (16, 8) and (48, 40), and a point.
SCENE = """
import numpy as np
from PIL import Image
import stoker
from stoker import transforms as T

pixels, mask = np.full((1, 64, 128, 3), 100, np.uint8), np.zeros((1, 64, 128), np.uint8)
mask[0, 8:40, 16:48] = 1
corners, point = np.float32([[16, 8, 48, 40]]), np.float32([[80, 50]])
"""
GRAY, TINTED, RED = (100, 100, 100), (169, 66, 66), (255, 25, 25)


@pytest.fixture
def preview(command, tmp_path, monkeypatch):
    """Draws a dataset of the module with this code. Gives the result, the sheet and its texts."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(generator._Global, "seeded", generator._Global.seeded)
    texts, draw, state = [], ImageDraw.ImageDraw.text, random.getstate()

    def note(pen, place, text, *rest):
        texts.append(text)
        draw(pen, place, text, *rest)

    monkeypatch.setattr(ImageDraw.ImageDraw, "text", note)

    def run(code, *options, name="own_scenes:make"):
        Path("own_scenes.py").write_text(SCENE + textwrap.dedent(code))
        texts.clear()
        result = command("preview", name, "--size", 256, *options)
        sys.modules.pop("own_scenes", None)
        return result, None if result.code else Image.open("sheet.png").convert("RGB"), texts

    yield run
    random.setstate(state)


def colour_at(sheet, x, y, is_flipped=False):
    """Of a pixel of the first picture, which is drawn at twice its size."""
    return sheet.getpixel((8 + 2 * (127 - x if is_flipped else x), 8 + 2 * y))


COLUMNS = """
    columns = {"image": stoker.Images(pixels), "a": stoker.Masks(mask), "labels": [[1]]}
    columns |= {"b": stoker.Boxes([[[60.0, 8, 40, 20]]], "XYWH"), "c": stoker.KeyPoints([point])}
"""
MIRRORED = {
    "stoker's steps": """
    def make():
        recipe = T.Compose([T.RandomHorizontalFlip(1), T.ToTensor()])
        return stoker.Subset(stoker.ArrayDataset(columns, transform=recipe), [0])
    """,
    "another format in plain tensors, behind a loader": """
    from torchvision.transforms import v2
    steps = [v2.RandomHorizontalFlip(1), v2.ConvertBoundingBoxFormat("CXCYWH"), v2.ToPureTensor()]
    make = stoker.DataLoader(stoker.ArrayDataset(columns, transform=v2.Compose(steps)))
    """,
    "a dataset of tv_tensors": """
    from torchvision import tv_tensors as tv
    from torchvision.transforms import v2
    class make:
        def __len__(self):
            return 1
        def __getitem__(self, index):
            boxes = tv.BoundingBoxes([[80, 18, 40, 20]], format="CXCYWH", canvas_size=(64, 128))
            target = {"a": tv.Mask(mask), "b": boxes, "labels": np.array([1])}
            target["c"] = tv.KeyPoints(point, canvas_size=(64, 128))
            return v2.RandomHorizontalFlip(1)(Image.fromarray(pixels[0]), target)
    """,
}


@pytest.mark.parametrize("kind", MIRRORED)
def test_annotations_are_drawn_where_the_transform_puts_them(preview, kind):
    result, sheet, texts = preview(COLUMNS + MIRRORED[kind])
    assert (result.code, result.err) == (0, "")
    assert texts == ["1", "sample 0, 128 x 64", "mask 0 1, 1 box, 1 point"]
    places = {(30, 20): TINTED, (12, 20): GRAY, (80, 50): RED, (80, 45): GRAY}
    places |= {(60, 20): RED, (99, 20): RED, (80, 27): RED, (80, 20): GRAY, (101, 20): GRAY}
    for place, colour in places.items():
        assert np.allclose(colour_at(sheet, *place, is_flipped=True), colour, atol=1), place


@pytest.mark.parametrize(
    "sample",
    [
        "Image.fromarray(pixels[0]), Image.fromarray(mask[0]), corners, point",
        "pixels[0].transpose(2, 0, 1) / 255, mask / 255, corners, point[None]",
        "{'img': pixels[0], 'masks': np.stack([mask[0], 0 * mask[0]]), 'bbox': corners[0], "
        "'keypoints': np.float32([[[80, 50, 2]]])}",
    ],
)
def test_plain_fields_are_known_by_key_or_shape(preview, sample):
    _, sheet, texts = preview(f"make = lambda: [({sample})]")
    assert texts[1] == "mask 0 1, 1 box, 1 point"
    colours = [colour_at(sheet, *place) for place in [(30, 20), (16, 20), (80, 50), (70, 20)]]
    assert np.allclose(colours, [TINTED, RED, RED, GRAY], atol=1)


def test_views_labels_and_streams(preview):
    result, sheet, texts = preview(
        """
        class make(stoker.IterableDataset):
            def __iter__(self):
                while True:
                    yield [np.linspace(-2, 2, 3 * 8 * 8).reshape(3, 8, 8), pixels[0]], 7
        """,
        *("--count", 3),
        name="own_scenes.py:make",
    )
    assert "3 pictures" in result.out
    assert texts[::2] == ["sample 0, 8 x 8", "sample 0, 128 x 64", "sample 1, 8 x 8"]
    assert set(texts[1::2]) == {"label 7"}
    assert (sheet.getpixel((8, 8))[0], sheet.getpixel((263, 263))[2]) == (0, 255)


def test_bad_annotations_are_shown_and_bad_files_skipped(preview):
    result, _, texts = preview(
        """
        boxes = np.array([[np.nan, 0, 1, 1], [50, 50, 2, 2], [-1e30, 0, 1e30, 9], [3, 3, 3, 3]])
        class make:
            def __len__(self):
                return 2
            def __getitem__(self, index):
                if index:
                    Image.open("gone.jpg")
                return pixels[0], {"mask": mask[0, :32], "boxes": boxes, "points": boxes[:, :2]}
        """
    )
    assert (result.code, "skipped sample 1" in result.err, "gone.jpg" in result.err) == (0, 1, 1)
    assert texts[1].startswith("mask of 128 x 32")


def test_the_seed_decides(preview):
    code = "make = stoker.ArrayDataset(stoker.Masks(mask), stoker.Images(pixels), transform=crop)"
    code = f"crop = T.RandomResizedCrop(32)\n{code}"
    first, again, other = (preview(code, "--seed", seed)[1].tobytes() for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    ("name", "code", "cause"),
    [
        ("no_such_module:make", "", "No module named 'no_such_module'"),
        ("no_such_file.py:make", "", "no_such_file.py: No such file"),
        ("own_scenes:make", "", "has no attribute 'make'"),
        ("own_scenes:make", "make = lambda: None", "gives a NoneType, which is no dataset"),
        ("own_scenes:make", "make = []", "has no sample"),
        ("own_scenes:make", "make = [(np.zeros(5), 1)]", "have no picture"),
        ("own_scenes:make", "make = lambda: 1 / 0", "failed with ZeroDivisionError"),
    ],
)
def test_errors_name_the_cause(preview, name, code, cause):
    result, *_ = preview(code, name=name)
    assert (result.code, cause in result.err.splitlines()[-1]) == (2, True), result.err
    assert ('own_scenes.py", line' in result.err) == ("1 / 0" in code)


def test_each_view_of_a_record_shows_its_own_mask(preview):
    code = """
    views = T.Views(T.RandomHorizontalFlip(1), T.RandomHorizontalFlip(0))
    make = stoker.ArrayDataset(stoker.Images(pixels), stoker.Masks(mask), transform=views)
    """
    result, sheet, _ = preview(code)
    assert "2 pictures" in result.out
    assert colour_at(sheet, 30, 20, is_flipped=True) == TINTED
    assert colour_at(sheet, 30, 20) == GRAY
