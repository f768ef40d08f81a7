"""`draft=True` against Pillow's `draft`, and EXIF orientations through a recipe."""

import io
import pickle
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageFile, ImageOps

import stoker
from stoker import transforms as T
from tests.support import seeded

ORIENTATION = 0x0112
CROP = T.RandomResizedCrop(24, (0.02, 1))


def images(files, transform, **options):
    return stoker.Images(stoker.Ragged.from_sequences(files), transform, **options)


def pixels(file, transform, **options):
    return np.asarray(images([file], transform, **options)[0])


def oriented(code):
    exif = Image.Exif()
    exif[ORIENTATION] = code
    return exif


def drafted(file, reduction):
    picture = Image.open(io.BytesIO(file))
    width = picture.width
    picture.draft(None, (width // reduction, picture.height // reduction))
    assert picture.width == -(-width // reduction)
    return picture


def distance(first, second):
    return np.abs(np.asarray(first, float) - np.asarray(second, float)).mean()


def epochs(dataset, count=1, **options):
    loader = stoker.DataLoader(dataset, 4, generator=seeded(), **options)
    return [list(loader) for _ in range(count)], loader


@pytest.fixture(scope="module")
def files(referee):
    pictures = (referee.picture(411 - 9 * seed, 333, seed=seed) for seed in range(8))
    return [
        referee.encode("JPEG", picture, quality=92, exif=oriented(1 + number))
        for number, picture in enumerate(pictures)
    ]


@pytest.fixture
def folder(files, tmp_path):
    (tmp_path / "photos/class").mkdir(parents=True)
    for number, file in enumerate(files):
        (tmp_path / f"photos/class/{number}.jpg").write_bytes(file)
    return tmp_path / "photos"


@settings(derandomize=True, max_examples=120, deadline=None)
@given(
    size=st.tuples(st.integers(64, 200), st.integers(64, 200)),
    reduction=st.sampled_from([2, 4, 8]),
    stored=st.sampled_from(["RGB", "RGB", "L", "CMYK"]),
    mode=st.sampled_from(["RGB", "L", "RGBA"]),
    options=st.fixed_dictionaries(
        {
            "quality": st.sampled_from([20, 75, 90]),
            "subsampling": st.integers(0, 2),
            "progressive": st.booleans(),
            "restart_marker_blocks": st.sampled_from([0, 0, 5]),
        }
    ),
)
def test_pixels_are_those_of_pillows_draft(referee, size, reduction, stored, mode, options):
    file = referee.encode("JPEG", referee.picture(*size, stored), **options)
    width, height = (side // reduction - 1 for side in size)
    box = (0, 0, size[0] / reduction, size[1] / reduction)
    expected = drafted(file, reduction).convert(mode)
    expected = expected.resize((width, height), Image.Resampling.BILINEAR, box)
    actual = pixels(file, T.Resize((height, width)), mode=mode, draft=True)
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(("side", "reduction"), [(101, 1), (100, 2), (51, 2), (50, 4), (25, 8)])
def test_the_crop_stays_as_large_as_the_output(files, side, reduction):
    left, top = (411 - 250) // 2, (333 - 200) // 2
    edges = [edge / reduction for edge in (left, top, left + 250, top + 200)]
    around = (*np.floor(edges[:2]), *np.ceil(edges[2:]))
    box = tuple(np.subtract(edges, around[:2] * 2))
    expected = drafted(files[0], reduction).crop(around)
    expected = expected.resize((side, side), Image.Resampling.BILINEAR, box)
    recipe = T.Compose([T.CenterCrop((200, 250)), T.Resize((side, side))])
    np.testing.assert_array_equal(pixels(files[0], recipe, draft=True), expected)


@pytest.mark.parametrize("exif_orientation", [False, True])
def test_draws_and_geometry_are_those_of_the_exact_path(files, exif_orientation):
    recipe = T.Compose([T.RandomHorizontalFlip(), CROP, T.RandomVerticalFlip(), T.ToImage()])
    exact, draft = (
        np.concatenate(
            epochs(images(files * 8, recipe, exif_orientation=exif_orientation, draft=draft))[0][0]
        )
        for draft in (False, True)
    )
    distances = list(map(distance, exact, draft))
    assert min(distances) > 0 and max(distances) < 2.5 and np.mean(distances) < 1.2


@pytest.mark.parametrize("code", range(1, 9))
def test_an_edge_stays_in_its_place(referee, code):
    stored = np.zeros((331, 413), np.uint8)
    stored[101:230, 150:271] = 255
    file = referee.encode("JPEG", Image.fromarray(stored), quality=100, exif=oriented(code))
    recipe = T.Compose([T.CenterCrop((323, 325)), T.Resize((40, 40))])
    centres = []
    for draft in (False, True):
        mass = pixels(file, recipe, mode="L", exif_orientation=True, draft=draft).astype(float)
        centres.append([np.average(range(40), weights=mass.sum(axis)) for axis in (0, 1)])
    # One pixel of the file is an eighth of one here.
    np.testing.assert_allclose(*centres, atol=0.02)


@pytest.mark.parametrize("mode", ["RGB", "L", "RGBA"])
@pytest.mark.parametrize("size", [(37, 29), (300, 20), (20, 300), (333, 333), (500, 450)])
def test_turned_photos_are_resized_as_pillow_resizes_them(files, mode, size):
    recipe = T.Resize(size[::-1], T.InterpolationMode.BICUBIC)
    for file in files:
        upright = ImageOps.exif_transpose(Image.open(io.BytesIO(file))).convert(mode)
        actual = pixels(file, recipe, mode=mode, exif_orientation=True)
        np.testing.assert_array_equal(actual, upright.resize(size, Image.Resampling.BICUBIC))


def test_what_is_not_drafted(referee, files):
    png = referee.encode("PNG", referee.picture(200, 200))
    for file, transform in [
        (png, T.Resize(20)),
        (files[0], None),
        (files[0], T.CenterCrop(20)),
        (files[0], T.Resize(20, T.InterpolationMode.NEAREST)),
        (files[0], T.Compose([lambda picture: picture, T.Resize(20)])),
    ]:
        np.testing.assert_array_equal(pixels(file, transform, draft=True), pixels(file, transform))


def test_views_share_the_scale_that_suits_all(files):
    def views(*recipes):
        dataset = images([files[5]], T.Views(*recipes), exif_orientation=True, draft=True)
        return [np.asarray(view) for view in dataset[0]]

    def alone(recipe, draft):
        return pixels(files[5], recipe, exif_orientation=True, draft=draft)

    large, small = T.Compose([T.CenterCrop(201), T.Resize(90)]), T.Resize(20)
    first, second = views(large, small)
    np.testing.assert_array_equal(first, alone(large, True))
    assert 0 < distance(second, alone(small, False)) < 1
    assert distance(second, alone(small, True)) > 0
    np.testing.assert_array_equal(views(small, T.CenterCrop(9))[0], alone(small, False))


def test_masks_and_boxes_are_exact(files):
    sizes = [Image.open(io.BytesIO(file)).size[::-1] for file in files[:1] * 4]
    masks = np.random.default_rng(0).integers(0, 9, (4, *sizes[0]), np.uint8)
    boxes = np.tile(np.float32([[[20, 30, 300, 280]]]), (4, 1, 1))

    def batch(draft):
        columns = {
            "image": images(files[:1] * 4, None, draft=draft),
            "mask": stoker.Masks(masks),
            "boxes": stoker.Boxes(boxes, format="XYXY"),
        }
        dataset = stoker.ArrayDataset(columns, transform=T.Compose([CROP, T.ToImage()]))
        return epochs(dataset)[0][0][0]

    exact, draft = batch(False), batch(True)
    assert 0 < distance(exact["image"], draft["image"]) < 2
    np.testing.assert_equal([exact["mask"], exact["boxes"]], [draft["mask"], draft["boxes"]])


@pytest.mark.parametrize(
    ("steps", "stored"),
    [
        ([CROP], 0),
        ([T.CenterCrop(300), CROP], 0),
        ([T.Resize(333), CROP], 0),
        ([T.Resize(60), CROP], 8),
        ([T.Pad(5), T.Resize(60), CROP], 8),
    ],
)
def test_the_cache_changes_no_batch(folder, steps, stored):
    dataset = stoker.ImageFolder(folder, T.Compose([*steps, T.ToImage()]), draft=True)
    cached, loader = epochs(dataset, 3, cache="50MB")
    np.testing.assert_equal(cached, epochs(dataset, 3)[0])
    assert loader.stats().cache["pixels"].entries == stored


def test_drafts_and_exact_pixels_share_a_cache_dir(folder, tmp_path):
    for draft in (True, False, True):
        dataset = stoker.ImageFolder(
            folder, T.Compose([T.Resize((30, 30)), T.ToImage()]), draft=draft
        )
        cached = epochs(dataset, cache="50MB", cache_dir=tmp_path / "cache")[0]
        np.testing.assert_equal(cached, epochs(dataset)[0])


def test_a_truncated_file_is_left_to_pillow(files, monkeypatch):
    file, recipe = files[5][:-9000], T.Compose([T.CenterCrop(327), T.Resize(40)])
    with pytest.raises(OSError, match="truncated"):
        pixels(file, recipe, draft=True)
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    exact = pixels(file, recipe, exif_orientation=True)
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(file)))
    np.testing.assert_array_equal(exact, recipe(upright))
    assert distance(exact, pixels(file, recipe, exif_orientation=True, draft=True)) < 1


def test_folders_archives_and_pickles(folder, files, tmp_path):
    with zipfile.ZipFile(tmp_path / "photos.zip", "w") as archive:
        archive.writestr("class/0.jpg", files[0])
    recipe = T.Resize((30, 30))
    for root in (folder, tmp_path / "photos.zip"):
        dataset = pickle.loads(pickle.dumps(stoker.ImageFolder(root, recipe, draft=True)))
        np.testing.assert_array_equal(dataset[0][0], pixels(files[0], recipe, draft=True))
        dataset.transform = T.Compose([recipe, T.ToImage()])
        assert "draft pictures" in str(stoker.DataLoader(dataset, 2).explain())
    with pytest.raises(ValueError, match="draft"):
        stoker.ImageFolder(folder, loader=Image.open, draft=True)
