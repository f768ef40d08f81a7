"""Records under the colour steps, the automatic augmentations and the batch steps."""

from functools import partial

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as F

import stoker
import stoker.torch
from stoker import _core
from stoker import transforms as T
from stoker.samplers.generator import draw_seed
from tests.columns.annotations.scenes import assert_equal, assert_equal_but_for_ties, is_native
from tests.support import MEAN, STD, seeded

COLOUR_STEPS = {
    "GaussianBlur": {"kernel_size": 3},
    "RandomAdjustSharpness": {"sharpness_factor": 2, "p": 1},
    "RandomAutocontrast": {"p": 1},
    "RandomEqualize": {"p": 1},
    "RandomGrayscale": {"p": 1},
    "RandomInvert": {"p": 1},
    "RandomPhotometricDistort": {"p": 1},
    "RandomPosterize": {"bits": 2, "p": 1},
    "RandomSolarize": {"threshold": 99, "p": 1},
}


def after(first, step):
    """With `dict` as the first step, Python runs the other."""
    return T.Compose([*first, step])


@pytest.mark.parametrize("first", [[], [dict]])
@pytest.mark.parametrize("module", [T, v2])
@pytest.mark.parametrize("name", COLOUR_STEPS)
def test_colour_steps_touch_only_pictures(scenes, name, module, first):
    dataset = scenes.dataset(after(first, getattr(module, name)(**COLOUR_STEPS[name])))
    assert is_native(dataset) == (not first)
    stoker.manual_seed(0)
    ours, plain = dataset[2], scenes.sample(2)
    if name not in ("GaussianBlur", "RandomPhotometricDistort"):
        plain["image"] = getattr(v2, name)(**COLOUR_STEPS[name])(plain["image"])
        assert ours["image"].tobytes() == plain["image"].tobytes()
    else:
        assert ours["image"].tobytes() != plain["image"].tobytes()
    assert_equal(ours, plain | {"image": ours["image"]})


@pytest.mark.parametrize(("module", "first"), [(T, []), (v2, []), (T, [dict])])
def test_perspective_matches_v2(scenes, module, first):
    dataset = scenes.dataset(after(first, module.RandomPerspective(p=1)))
    assert is_native(dataset) == (not first)
    for seed, index in enumerate([0, 2, 3, 4, 5] * 2):
        stoker.manual_seed(seed)
        ours, sample = dataset[index], scenes.sample(index)
        stoker.manual_seed(seed)
        steps, shape = T.RandomPerspective(p=1)._steps(), (3, *sample["mask"].shape)
        ((_, coefficients, *_),) = _core.draw_operations(steps, shape, draw_seed())
        warp = partial(F.perspective, startpoints=None, endpoints=None, coefficients=coefficients)
        assert_equal_but_for_ties(ours.pop("mask"), partial(warp, sample.pop("mask")))
        theirs = sample | {key: warp(sample[key]) for key in ("image", "boxes", "points")}
        assert_equal(ours, theirs, tolerance=1e-3)


@pytest.mark.parametrize("module", [T, v2])
def test_random_order_is_one_order_for_the_record(scenes, module):
    def steps(module):
        return [module.Pad([9, 0, 0, 0]), module.RandomHorizontalFlip(1)]

    dataset = scenes.dataset(module.RandomOrder(steps(module)))
    assert is_native(dataset)
    stoker.manual_seed(0)
    samples = [dataset[0] for _ in range(12)]
    directions = [-1 if sample["mask"][0, 0] == 0 else 1 for sample in samples]
    assert set(directions) == {-1, 1}
    for sample, direction in zip(samples, directions, strict=True):
        assert_equal(sample, v2.Compose(steps(v2)[::direction])(scenes.sample(0)))


@pytest.mark.parametrize(("module", "first"), [(T, []), (v2, []), (T, [dict])])
@pytest.mark.parametrize("name", ["AutoAugment", "RandAugment", "TrivialAugmentWide"])
def test_annotations_follow_the_automatic_augmentations(name, module, first):
    mask = np.zeros((1, 64, 64), np.uint8)
    mask[0, 20:44, 24:36] = 1
    picture = np.repeat(mask[..., None] * 255, 3, axis=3)
    columns = stoker.Images(picture), stoker.Masks(mask), stoker.Boxes([[[24.0, 20, 36, 44]]])
    columns = dict(zip(("image", "mask", "boxes"), columns, strict=True))
    dataset = stoker.ArrayDataset(columns, transform=after(first, getattr(module, name)()))
    assert is_native(dataset) == (not first)
    stoker.manual_seed(0)
    moved = 0
    for _ in range(60):
        sample = dataset[0]
        grays, classes = np.asarray(sample["image"])[..., 0], np.asarray(sample["mask"])
        if np.array_equal(classes, mask[0]) or classes.sum() < 250:
            continue
        moved += 1
        # Colour operations may have changed both shades, and blurred the edge.
        inside, outside = (np.median(grays[classes == value]) for value in (1, 0))
        if inside != outside:
            looks_inside = abs(grays - inside) < abs(grays - outside)
            assert looks_inside[classes == 1].mean() > 0.9
        np.testing.assert_allclose(sample["boxes"][0], Image.fromarray(classes).getbbox(), atol=3)
    assert moved >= 3


@pytest.mark.parametrize("module", [T, v2])
def test_augmix_is_refused(scenes, module):
    dataset = scenes.dataset(module.RandomApply([module.AugMix()], p=1))
    assert "no mask or box can follow" in stoker.DataLoader(dataset).explain().reasons[0]
    with pytest.raises(TypeError, match="AugMix"):
        dataset[0]


@pytest.mark.parametrize("recipe", [None, T.Compose([T.CenterCrop(20), T.ToTensor()])])
@pytest.mark.parametrize("module", [T, v2])
def test_mixing_is_refused(scenes, module, recipe):
    columns = scenes.columns() | {"labels": np.arange(6)}
    dataset = stoker.Subset(stoker.ArrayDataset(columns, transform=recipe), [0, 2])
    with pytest.raises(TypeError, match=r"CutMix mixes pictures.*Masks of 6 samples"):
        iter(stoker.DataLoader(dataset, 2, batch_transform=module.CutMix(num_classes=6)))


def test_a_record_of_pictures_and_classes_is_mixed(scenes):
    recipe = T.Compose([T.CenterCrop(20), T.ToTensor()])
    joint = stoker.ArrayDataset(stoker.Images(scenes.pictures), np.arange(6), transform=recipe)
    apart = stoker.ArrayDataset(stoker.Images(scenes.pictures, recipe), np.arange(6))
    mixing = T.MixUp(num_classes=6)
    ((ours, weights),), ((theirs, expected),) = (
        stoker.DataLoader(dataset, 6, batch_transform=mixing, generator=seeded())
        for dataset in (joint, apart)
    )
    assert np.array_equal(ours, theirs) and np.array_equal(weights, expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("size", [(33, 40), 30])
def test_detection_batches_in_each_layout(scenes, size, channels_last, dtype):
    steps = [v2.Resize(size), v2.RandomHorizontalFlip(1), v2.ToImage()]
    recipe = v2.Compose([*steps, v2.ToDtype(dtype, scale=True), v2.Normalize(MEAN, STD)])
    axes = {"image": (1, 2), "mask": (0, 1)}
    values = {"mask": 255, "labels": -1}
    pad = stoker.PadCollate(values, axis=axes, multiple_of=dict.fromkeys(axes, 8))
    loader = stoker.torch.DataLoader(
        scenes.dataset(recipe), 6, collate_fn=pad, channels_last=channels_last, num_workers=2
    )
    assert loader.explain().native
    (batch,) = loader
    assert batch["image"].is_contiguous(memory_format=torch.channels_last) == channels_last
    assert batch["image"].shape[2:] == batch["mask"].shape[1:]
    assert all(batch[key].is_contiguous() for key in list(batch)[1:])
    for index in range(6):
        for key, value in recipe(scenes.sample(index)).items():
            expected = torch.full_like(batch[key][index], values.get(key, 0))
            expected[tuple(map(slice, value.shape))] = value
            assert value.dtype == expected.dtype and torch.equal(batch[key][index], expected), key


def test_a_batch_transform_gets_the_padded_record(scenes):
    def count_objects(batch):
        return (batch["labels"] >= 0).sum(1).tolist()

    dataset, pad = scenes.dataset(T.Resize((8, 8))), stoker.PadCollate({"labels": -1})
    (counts,) = stoker.DataLoader(dataset, 6, collate_fn=pad, batch_transform=count_objects)
    assert counts == list(map(len, scenes.labels))


def test_one_file_is_cached_apart_as_a_picture_and_as_a_mask(scenes):
    dataset = stoker.ArrayDataset(stoker.Images(scenes.masks, mode="L"), stoker.Masks(scenes.masks))
    loader = stoker.DataLoader(dataset, cache=1 << 24)
    for _ in range(2):
        for (grays, classes), path in zip(loader, scenes.masks, strict=True):
            assert np.array_equal(grays[0], Image.open(path).convert("L"))
            assert np.array_equal(classes[0], Image.open(path))
