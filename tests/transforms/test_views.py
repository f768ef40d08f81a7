"""`Views`, `FiveCrop` and `TenCrop` give several results from one decode."""

import pickle

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import datasets
from torchvision import transforms as v1
from torchvision.transforms import v2

import stoker.torch
from stoker import transforms as T
from tests import support
from tests.transforms.helpers import MEAN, MODES, STD, assert_same, picture


def batches(dataset, kind=stoker.DataLoader, **options):
    return list(kind(dataset, 5, generator=support.seeded(), **options))


def check_like_torch(folder, recipe, **options):
    """Compares batches of torchvision's folder under both loaders, and returns the explanation."""
    dataset, results = datasets.ImageFolder(folder, recipe), []
    ours = stoker.torch.DataLoader(dataset, 5, **options)
    for loader in (ours, torch.utils.data.DataLoader(dataset, 5)):
        torch.manual_seed(1)
        results.append(list(loader))
    support.assert_same(*results)
    return ours.explain()


def as_floats():
    return [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)]


def stack(crops):
    return torch.stack([v1.ToTensor()(crop) for crop in crops])


CROPS = [("FiveCrop", (24,)), ("TenCrop", ((21, 30),)), ("TenCrop", ([23], True))]


@pytest.mark.parametrize("mode", [*MODES, "P", "tensor"])
@pytest.mark.parametrize(("name", "arguments"), CROPS)
def test_crops_of_one_sample(name, arguments, mode):
    image = picture(mode=mode if mode in MODES else "RGB")
    image = image.convert("P") if mode == "P" else image
    image = v1.ToTensor()(image) if mode == "tensor" else image
    ours, theirs = (getattr(module, name)(*arguments)(image) for module in (T, v1))
    assert type(ours) is tuple
    for one, other in zip(ours, theirs, strict=True):
        assert_same(one, other)


@pytest.mark.parametrize(("name", "arguments"), CROPS)
@pytest.mark.parametrize(
    "recipe",
    [
        lambda crop: v2.Compose([crop(v2), *as_floats()]),
        lambda crop: v2.Compose([v2.Resize(40), crop(v2), v2.Resize(9), *as_floats()]),
        lambda crop: v2.Compose([v2.ToImage(), crop(v2), *as_floats()[1:]]),
        lambda crop: v1.Compose([v1.Resize(40), v1.ToTensor(), v1.Normalize(MEAN, STD), crop(v1)]),
        lambda crop: v1.Compose([v1.Grayscale(), v1.PILToTensor(), crop(T)]),
    ],
)
def test_native_crops_equal_torchs(folder, recipe, name, arguments):
    steps = recipe(lambda module: getattr(module, name)(*arguments))
    assert check_like_torch(folder, steps).native


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        ([v1.Resize(40), v1.TenCrop(24), stack], "step 3, the function stack, gets all the views"),
        ([v1.FiveCrop(24), stack], "step 2, the function stack, gets all the views"),
        # v2 makes one draw for all crops, and normalises only the first of several plain tensors.
        ([v2.FiveCrop(24), v2.ToImage(), v2.RandomHorizontalFlip()], "step 3, a RandomHorizontal"),
        ([v1.ToTensor(), v2.FiveCrop(24), v2.Normalize(MEAN, STD)], "step 3, a Normalize"),
        ([v1.RandomApply([v1.FiveCrop(24)], 1), stack], "gives several results"),
    ],
)
def test_steps_that_get_all_crops_run_as_written(folder, steps, reason):
    assert reason in str(check_like_torch(folder, v1.Compose(steps)))


def test_a_crop_that_is_too_large_names_the_file(folder):
    with pytest.raises(ValueError, match=r"larger than the image size"):
        T.FiveCrop(50)(picture())
    dataset = stoker.ImageFolder(folder, T.Compose([T.ToTensor(), T.FiveCrop(61)]))
    with pytest.raises(ValueError, match=r"(?s)(?=.*larger than the image size)(?=.*0\.jpg)"):
        batches(dataset)


def fixed_views():
    corner = T.Compose([T.Pad((0, 0, 40, 40)), T.CenterCrop(20), T.ToTensor()])
    small = v2.Compose([v2.Resize((9, 12)), v2.Grayscale(), v2.ToImage()])
    return small, v1.Compose([v1.CenterCrop(7), v1.ToTensor()]), corner


@pytest.mark.parametrize("before", [[], [T.Resize(50)], [v1.Grayscale(3), T.CenterCrop(55)]])
@pytest.mark.parametrize("options", [{}, {"num_workers": 2, "cache": "16MB"}])
def test_each_view_equals_its_recipe_alone(folder, before, options):
    dataset = stoker.ImageFolder(folder, T.Compose([*before, T.Views(*fixed_views())]))
    loader = stoker.DataLoader(dataset, 24, **options)
    assert loader.explain().native
    alone = [stoker.ImageFolder(folder, T.Compose([*before, view])) for view in fixed_views()]
    expected = [next(iter(stoker.DataLoader(each, 24)))[0] for each in alone]
    for _ in range(2):
        [(views, _)] = loader
        support.assert_same(views, expected)
    sample = dataset[3][0]
    assert type(sample) is list
    for view, each in zip(sample, alone, strict=True):
        assert type(view) is type(each[3][0])
        assert_same(view, each[3][0])


def test_random_views_are_crops_of_the_picture_with_their_own_draws(folder):
    crop = T.Compose([T.RandomCrop(12), T.PILToTensor()])
    dataset = stoker.ImageFolder(folder, T.Views(crop, crop, crop))
    [(views, _)] = stoker.DataLoader(dataset, 24, generator=support.seeded())
    for row, (path, _) in enumerate(dataset.samples):
        whole = np.asarray(Image.open(path).convert("RGB")).transpose(2, 0, 1)
        windows = np.lib.stride_tricks.sliding_window_view(whole, (3, 12, 12))[0]
        assert all((windows == view[row]).all((2, 3, 4)).any() for view in views)
        assert len({view[row].tobytes() for view in views}) == 3


def test_views_depend_on_the_seed_alone(folder):
    view = v2.Compose([v2.RandomSolarize(99), v2.RandomResizedCrop(16), *as_floats()])
    whole = datasets.ImageFolder(folder, T.Views(view, view))
    dataset = stoker.Subset(whole, range(3, 20)) + whole
    assert stoker.DataLoader(dataset, 5).explain().native
    expected = batches(dataset)
    support.assert_same(batches(dataset, num_workers=3, cache="16MB"), expected)
    support.assert_same(batches(dataset, num_workers=1, worker_mode="process"), expected)


def test_a_random_step_before_the_views_is_drawn_once(folder):
    mirrored = T.Compose([T.RandomHorizontalFlip(1), T.ToTensor()])
    recipe = T.Compose([T.RandomResizedCrop(16), T.Views(T.ToTensor(), mirrored)])
    loader = stoker.DataLoader(stoker.ImageFolder(folder, recipe), 24)
    [((plain, flipped), _)] = loader
    assert loader.explain().native
    assert_same(flipped, plain[..., ::-1])


def test_a_file_is_decoded_once(tmp_path, monkeypatch):
    # Pillow decodes this format, so its calls can be counted.
    picture().save(path := tmp_path / "picture.tiff")
    opened, original = [], Image.Image.convert
    monkeypatch.setattr(Image.Image, "convert", lambda *given: opened.append(1) or original(*given))
    counts = []
    for recipe in (T.ToTensor(), T.Views(T.ToTensor(), T.PILToTensor())):
        opened.clear()
        batches(stoker.Images([path], recipe))
        counts.append(len(opened))
    assert counts[0] == counts[1] > 0


@pytest.mark.parametrize(
    ("last", "reason"),
    [
        (v1.Compose([v1.CenterCrop(9), np.array]), "in view 2, the function array, is not"),
        (lambda image: np.array(image.resize((4, 4))), "in view 2, a lambda, is not"),
    ],
)
def test_a_view_may_hold_python_code(folder, last, reason):
    recipe = T.Views(v1.Compose([v1.CenterCrop(7), v1.ToTensor()]), last)
    assert reason in str(check_like_torch(folder, recipe))


def test_views_can_make_torchs_draws(folder):
    view = v1.Compose([v1.RandomResizedCrop(16), v1.ColorJitter(0.5), v1.ToTensor()])
    assert not check_like_torch(folder, T.Views(view, view), augmentation="torch").native


def test_views_of_arrays_in_channels_last():
    pixels = np.stack([picture(seed=seed) for seed in range(4)])
    dataset = stoker.Images(pixels, T.Views(T.ToTensor(), *fixed_views()))
    [views] = stoker.torch.DataLoader(dataset, 4, channels_last=True)
    support.assert_same(views, next(iter(stoker.torch.DataLoader(dataset, 4))))
    assert all(view.is_contiguous(memory_format=torch.channels_last) for view in views)


def test_a_bad_file_is_skipped_in_all_views(folder, tmp_path):
    (bad := tmp_path / "bad.jpg").write_bytes(b"no picture")
    good = [path for path, _ in stoker.ImageFolder(folder).samples[:3]]
    recipe = T.Views(*fixed_views())
    with pytest.warns(UserWarning, match="bad.jpg"):
        kept = batches(stoker.Images([good[0], bad, *good[1:]], recipe), on_error="skip")
    support.assert_same(kept, batches(stoker.Images(good, recipe)))


def test_views_of_a_record_move_its_mask():
    pixels = np.stack([picture(mode="L", seed=seed) for seed in range(4)])
    columns = {"image": stoker.Images(pixels), "mask": stoker.Masks(pixels)}
    crop = T.Compose([T.RandomCrop(9), T.PILToTensor()])
    [views] = batches(stoker.ArrayDataset(columns, transform=T.Views(crop, crop)))
    assert all(np.array_equal(view["image"][:, 0], view["mask"]) for view in views)
    assert not np.array_equal(views[0]["mask"], views[1]["mask"])
    with pytest.raises(TypeError, match="FiveCrop takes one picture"):
        stoker.ArrayDataset(columns, transform=T.FiveCrop(9))[0]


def test_a_view_does_not_see_what_another_does_in_place():
    image = picture()
    _, second = T.Views(lambda image: image.paste(0, (0, 0, 9, 9)), lambda image: image)(image)
    assert second.tobytes() == image.tobytes() == picture().tobytes()


def test_arguments():
    views = T.Views(T.ToTensor(), abs)
    assert repr(pickle.loads(pickle.dumps(views))) == f"Views(ToTensor(), {abs})"
    with pytest.raises(ValueError, match="at least one"):
        T.Views()
    with pytest.raises(TypeError, match="unpack a list"):
        T.Views([abs, abs])
    with pytest.raises(TypeError, match="gives several results"):
        stoker.Images(np.zeros((1, 4, 4), np.uint8), T.Views(T.ToTensor())).astype("f4")
