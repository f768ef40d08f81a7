"""Annotations follow their picture in whatever form it comes, or the user is told."""

import pickle

import numpy as np
import pytest
from PIL import Image
from torchvision.transforms import v2

import stoker
import stoker.torch
from stoker import transforms as T

# Each pixel has a number of its own, in the masks and in every channel of the pictures.
MASKS = np.arange(2 * 9 * 12, dtype=np.uint8).reshape(2, 9, 12)
PICTURES = np.stack([MASKS] * 3, axis=-1)
BOXES = [[[2.0, 2, 8, 7]]] * 2


def moving(module):
    return module.Compose([module.RandomCrop(6), module.RandomHorizontalFlip()])


def as_array(sample):
    """What a function around albumentations returns."""
    return {key: np.array(np.asarray(value)) for key, value in sample.items()}


def assert_together(picture, mask):
    assert picture.shape[-2:] == (6, 6)
    assert np.array_equal(np.asarray(picture)[..., 0, :, :], np.asarray(mask))


@pytest.mark.parametrize("loader", [stoker.DataLoader, stoker.torch.DataLoader])
@pytest.mark.parametrize("module", [T, v2])
@pytest.mark.parametrize("is_plain", [False, True])
def test_pictures_that_are_arrays_already(is_plain, module, loader):
    scans = np.stack([MASKS.astype(np.float32)] * 5, axis=1)
    pictures = scans if is_plain else stoker.Images(PICTURES, T.PILToTensor())
    dataset = stoker.ArrayDataset(pictures, stoker.Masks(MASKS), transform=moving(module))
    assert_together(*dataset[1])
    assert_together(*next(iter(loader(dataset, 2))))


@pytest.mark.parametrize("module", [T, v2])
@pytest.mark.parametrize("label_first", [False, True])
def test_a_function_that_makes_an_array_of_the_picture(module, label_first):
    columns = {"image": stoker.Images(PICTURES), "mask": stoker.Masks(MASKS)}
    columns = {"label": [0, 1]} | columns if label_first else columns

    def sample_after(*steps):
        return stoker.ArrayDataset(columns, transform=T.Compose([as_array, *steps]))[0]

    sample = sample_after(module.ToImage(), moving(module))
    assert_together(sample["image"], sample["mask"])
    with pytest.raises((TypeError, ValueError), match="put ToImage"):
        sample_after(module.RandomHorizontalFlip(1))


@pytest.mark.parametrize("module", [T, v2])
def test_boxes_beside_such_an_array_know_its_size(module):
    columns = {"image": stoker.Images(PICTURES), "boxes": stoker.Boxes(BOXES)}
    steps = [module.ToImage(), module.RandomHorizontalFlip(1)]
    steps = [as_array, module.SanitizeBoundingBoxes(labels_getter=None), *steps]
    sample = stoker.ArrayDataset(columns, transform=T.Compose(steps))[0]
    assert sample["boxes"].tolist() == [[4, 2, 10, 7]]


@pytest.mark.parametrize("module", [T, v2])
def test_a_plain_array_of_the_pictures_size_warns(scenes, module):
    in_files = np.zeros((1, *scenes.sample(0)["mask"].shape))
    for columns in [
        (stoker.Images(scenes.pictures[:1]), in_files, stoker.Boxes(BOXES[:1])),
        (PICTURES, stoker.Masks(MASKS)),
        (MASKS, stoker.Masks(list(MASKS))),
    ]:
        with pytest.warns(UserWarning, match="will not follow RandomCrop"):
            iter(stoker.DataLoader(stoker.ArrayDataset(*columns, transform=moving(module))))


@pytest.mark.filterwarnings("error")
def test_other_arrays_and_masks_of_the_full_size_do_not_warn():
    columns = stoker.Images(PICTURES), np.zeros((2, 77, 64)), stoker.Masks(MASKS)
    iter(stoker.DataLoader(stoker.ArrayDataset(*columns, transform=moving(T))))
    resized = stoker.Images(PICTURES, T.Resize(4))
    iter(stoker.DataLoader(stoker.ArrayDataset(resized, stoker.Masks(MASKS))))


@pytest.mark.parametrize("step", [T.Resize(4), T.RandomApply([T.RandomCrop(4)]), T.RandAugment()])
def test_moving_a_picture_apart_from_its_boxes_warns(step):
    dataset = stoker.ArrayDataset(stoker.Images(PICTURES, step), stoker.Boxes(BOXES))
    with pytest.warns(UserWarning, match="Boxes of 2 samples> will not follow"):
        iter(stoker.DataLoader(dataset))


@pytest.mark.parametrize("module", [T, v2])
def test_each_view_of_a_record_has_its_own_draws(module):
    view = module.Compose([moving(module), module.PILToTensor()])
    columns = stoker.Images(PICTURES), stoker.Masks(MASKS)
    dataset = pickle.loads(
        pickle.dumps(stoker.ArrayDataset(*columns, transform=T.Views(view, view)))
    )
    stoker.manual_seed(0)
    first, second = next(iter(stoker.DataLoader(stoker.Subset(dataset, [0] * 8), 8)))
    assert_together(*first)
    assert_together(*second)
    assert not np.array_equal(first[1], second[1])


def test_one_views_format_of_boxes_does_not_reach_the_next():
    views = T.Views(v2.ConvertBoundingBoxFormat("XYWH"), T.RandomHorizontalFlip(1))
    dataset = stoker.ArrayDataset(stoker.Images(PICTURES), stoker.Boxes(BOXES), transform=views)
    assert [boxes.tolist() for _, boxes in dataset[0]] == [[[2, 2, 6, 5]], [[4, 2, 10, 7]]]


@pytest.mark.parametrize(
    ("step", "text"),
    [
        (T.FiveCrop(4), "give it to the Images column"),
        (T.TenCrop(4), "give it to the Images column"),
        (v2.FiveCrop(4), "not supported by FiveCrop"),
        (T.MixUp(num_classes=2), "belongs in batch_transform"),
        (T.Compose([T.Views(moving(T)), T.ToTensor()]), "make Views the last step"),
    ],
)
def test_steps_that_have_no_place_in_a_records_recipe(step, text):
    with pytest.raises(TypeError, match=text):
        stoker.ArrayDataset(stoker.Images(PICTURES), stoker.Masks(MASKS), transform=step)[0]


@pytest.mark.parametrize("steps", [[], [tuple], [T.PILToTensor()]])
def test_an_expanding_rotation_about_another_point(steps):
    picture = np.zeros((1, 48, 56), np.uint8)
    picture[0, 16:24, 24:32] = 255
    columns = stoker.Images(picture), stoker.Boxes([[[24.0, 16, 32, 24]]])
    recipe = T.Compose([*steps, T.RandomRotation((30, 30), expand=True, center=(5, 9))])
    turned, boxes = stoker.ArrayDataset(*columns, transform=recipe)[0]
    expected = Image.fromarray(np.asarray(turned).squeeze()).getbbox()
    np.testing.assert_allclose(boxes[0], expected, atol=1.5)
