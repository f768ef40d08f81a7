"""What `Masks`, `Boxes` and `KeyPoints` read, and what they refuse."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms import v2

import stoker
from stoker import transforms as T
from tests.support import assert_same

NUMBERS = np.random.default_rng(0).integers(0, 60000, (9, 13)).astype(np.uint16)


def saved(path, image, **options):
    image.save(path, **options)
    return path


def palette(bits):
    image = Image.fromarray((NUMBERS % 2**bits).astype(np.uint8))
    image.putpalette(list(range(255, -1, -1)) * 3)
    return image


@pytest.mark.parametrize(
    ("name", "image", "options"),
    [
        *((f"p{bits}.png", palette(bits), {"bits": bits}) for bits in (1, 2, 4, 8)),
        ("clear.png", palette(8), {"transparency": 3}),
        ("gray.png", Image.fromarray(NUMBERS.astype(np.uint8)), {}),
        ("binary.png", Image.fromarray(NUMBERS % 2 == 0), {}),
        ("deep.png", Image.fromarray(NUMBERS), {}),
        ("deep.tif", Image.fromarray(NUMBERS), {}),
        ("palette.bmp", palette(8), {}),
    ],
)
def test_files_give_their_own_numbers(tmp_path, monkeypatch, name, image, options):
    path = saved(tmp_path / name, image, **options)
    expected = np.asarray(image).astype(int).clip(0, 1 if image.mode == "1" else None)
    if name.endswith("png"):
        monkeypatch.setattr("stoker.columns.decoding._pillow_classes", None)
    for source in ([path], stoker.Ragged.from_sequences([path.read_bytes()])):
        masks = stoker.Masks(source)
        assert_same(masks[0], expected.astype("u2" if "deep" in name else "u1"))
        assert_same(masks.astype(np.int64)[0], expected.astype(np.int64))


def test_a_deep_file_that_was_not_seen_is_refused_with_the_remedy(tmp_path):
    paths = [saved(tmp_path / "shallow.png", palette(8))] * 40
    paths[1] = saved(tmp_path / "deep.png", Image.fromarray(NUMBERS))
    with pytest.raises(OSError, match=r"deep\.png.*astype\(np\.uint16\)"):
        stoker.Masks(paths)[1]
    assert_same(stoker.Masks(paths).astype(np.uint16)[1], NUMBERS)


def test_colours_are_refused(tmp_path):
    with pytest.raises(OSError, match=r"rgb\.png.*mode RGB"):
        stoker.Masks([saved(tmp_path / "rgb.png", Image.new("RGB", (4, 4)))])[0]


@pytest.mark.parametrize("dtype", ["u1", "u2", "i4", "i8", "f4", "?"])
@pytest.mark.parametrize("first", [[], [T.Lambda(dict)]])
@pytest.mark.parametrize("module", [T, v2])
def test_arrays_keep_their_dtype_as_they_move(dtype, first, module):
    planes = [NUMBERS.astype(dtype), NUMBERS[:4, :5].astype(dtype)]
    recipe = T.Compose([*first, module.RandomVerticalFlip(1), module.Pad(2)])
    for source in (planes, np.stack([planes[1]] * 2)):
        dataset = stoker.ArrayDataset({"mask": stoker.Masks(source, fill=1)}, transform=recipe)
        assert_same(np.asarray(dataset[1]["mask"]), np.pad(planes[1][::-1], 2, constant_values=1))


def test_the_dtype_grows_to_hold_the_fill():
    masks = stoker.Masks(np.full((1, 1, 1), 200, np.uint8), fill=-100)
    (padded,) = stoker.ArrayDataset(masks, transform=T.Pad((1, 0)))[0]
    assert_same(padded, np.array([[-100, 200, -100]], np.int16))
    with pytest.raises(ValueError, match="cannot hold the masks' fill"):
        masks.astype(np.uint8)


@pytest.mark.parametrize(
    ("make", "error", "text"),
    [
        (lambda: stoker.Masks("mask.png"), TypeError, "single path"),
        (lambda: stoker.Masks(np.zeros((2, 4, 4, 3))), ValueError, "N x H x W"),
        (lambda: stoker.Masks([np.zeros((4, 4, 3))]), ValueError, "H x W"),
        (lambda: stoker.Masks(np.zeros((2, 4, 4)), fill=0.5), TypeError, "integer"),
        (lambda: stoker.Boxes([[[1, 2, 3]]]), ValueError, "has 4 numbers"),
        (lambda: stoker.Boxes([[[1, 2, 3, 4]]], format="YXYX"), ValueError, "format"),
        (lambda: stoker.Boxes(np.zeros((2, 1, 4), np.uint8)), TypeError, "astype"),
        (lambda: stoker.KeyPoints(np.zeros((2, 17, 3))), ValueError, "has 2 numbers"),
        (lambda: T.RandomIoUCrop()(Image.new("L", (4, 4))), TypeError, "needs boxes"),
        (lambda: T.SanitizeBoundingBoxes(min_size=0), ValueError, "at least 1"),
        (lambda: T.RandomZoomOut(side_range=(0.5, 2)), ValueError, "side_range"),
    ],
)
def test_bad_arguments(make, error, text):
    with pytest.raises(error, match=text):
        make()


def test_boxes_as_lists_arrays_and_none_at_all():
    assert stoker.Boxes([[], []])[1].shape == (0, 4)
    pictures, flip = stoker.Images(np.zeros((1, 8, 10), np.uint8)), T.RandomHorizontalFlip(1)
    for source, expected in [
        (np.array([[1.0, 2, 4, 6]]), [6, 2, 9, 6]),
        (np.array([[[1.0, 2, 4, 6]]]), [[6, 2, 9, 6]]),
        ([[(1, 2, 4, 6)]], [[6, 2, 9, 6]]),
        ([(1, 2, 4, 6)], [6, 2, 9, 6]),
        (pd.Series([[(1, 2, 4, 6)]], index=[7]), [[6, 2, 9, 6]]),
    ]:
        boxes = pickle.loads(pickle.dumps(stoker.Boxes(source)))
        for recipe in (flip, T.Compose([tuple, flip])):
            assert stoker.ArrayDataset(pictures, boxes, transform=recipe)[0][1].tolist() == expected


def test_torchvisions_boxes_and_masks_as_sources():
    boxes = [tv_tensors.BoundingBoxes([[1, 2, 4, 6]], format="XYWH", canvas_size=(9, 9))]
    with pytest.raises(ValueError, match="pass format='XYWH'"):
        stoker.Boxes(boxes)
    assert stoker.Boxes(boxes, format="XYWH")[0].tolist() == [[1, 2, 4, 6]]
    assert_same(stoker.Masks([tv_tensors.Mask(palette(8))])[0], np.asarray(palette(8)))


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
@pytest.mark.parametrize("orientation", [3, 6])
def test_a_mask_turns_upright_with_its_picture(tmp_path, orientation, suffix):
    exif, gray = Image.Exif(), Image.fromarray(NUMBERS.astype(np.uint8))
    exif[0x0112] = orientation
    paths = [saved(tmp_path / f"tagged.{suffix}", gray, exif=exif)]
    pictures = stoker.Images(paths, mode="L", exif_orientation=True)
    picture, mask = stoker.ArrayDataset(pictures, stoker.Masks(paths))[0]
    assert_same(mask, np.array(picture))


def test_a_mask_that_lies_on_its_side_points_to_exif():
    columns = stoker.Images(np.zeros((1, 3, 4), np.uint8)), stoker.Masks(np.zeros((1, 4, 3)))
    with pytest.raises(OSError, match="exif_orientation"):
        stoker.ArrayDataset(*columns)[0]


def test_encoded_masks_beside_encoded_pictures():
    def encoded(image):
        image.save(file := io.BytesIO(), "png")
        return stoker.Ragged.from_sequences([file.getvalue()])

    columns = stoker.Images(encoded(palette(8))), stoker.Masks(encoded(palette(4)))
    _, mask = stoker.ArrayDataset(*columns, transform=T.CenterCrop(5))[0]
    assert_same(mask, np.asarray(palette(4))[2:7, 4:9])
