"""Random parameters have torchvision's distributions."""

import collections
import math
from unittest import mock

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import transforms as v1
from torchvision.transforms import v2

from stoker import _core
from stoker import transforms as T
from stoker.transforms.descriptions import Input
from stoker.transforms.forms import ARRAY, PICTURE
from stoker.transforms.recognition import describe
from tests.transforms.helpers import called, drawn, natively

DRAWS = 3000
# Two samples of one distribution are further apart than this once in 100,000 times.
KS_LIMIT = math.sqrt(math.log(2 / 1e-5) / DRAWS)
SHAPE = (3, 60, 90)
BLANK = torch.zeros(SHAPE)


@pytest.fixture(autouse=True)
def _seeded():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


def assert_alike(ours, theirs):
    """A Kolmogorov-Smirnov test of each column of the rows that the two functions draw."""
    left = np.array([ours(seed) for seed in range(DRAWS)], float)
    right = np.array([theirs() for _ in range(DRAWS)], float)
    assert left.shape == right.shape
    for a, b in zip(np.sort(left.T), np.sort(right.T), strict=True):
        points = np.concatenate([a, b])
        gap = np.abs(a.searchsorted(points, "right") - b.searchsorted(points, "right")).max()
        assert gap / DRAWS < KS_LIMIT


def box(top, left, height, width, *_):
    return top, left, height, width, height * width, height / max(width, 1)


@pytest.mark.parametrize(
    ("scale", "ratio"), [((0.08, 1), (3 / 4, 4 / 3)), ((0.8, 1), (0.5, 1.3)), ((0.9, 1), (3, 4))]
)
def test_random_resized_crop(scale, ratio):
    transform = T.RandomResizedCrop(8, scale, ratio)
    assert_alike(
        lambda seed: box(*drawn(transform, SHAPE, seed)[0][1:]),
        lambda: box(*v1.RandomResizedCrop.get_params(BLANK, scale, ratio)),
    )


def test_random_crop():
    assert_alike(
        lambda seed: drawn(T.RandomCrop((57, 82)), SHAPE, seed)[0][1:],
        lambda: v1.RandomCrop.get_params(BLANK, (57, 82)),
    )


def test_random_erasing():
    assert_alike(
        lambda seed: box(*drawn(T.RandomErasing(1), SHAPE, seed)[0][1:]),
        lambda: box(*v1.RandomErasing.get_params(BLANK, (0.02, 0.33), (0.3, 3.3), [0.0])),
    )


def test_rotation_and_blur():
    assert_alike(
        lambda seed: [
            drawn(T.RandomRotation((-10, 70)), SHAPE, seed)[0][1],
            drawn(T.GaussianBlur(3), SHAPE, seed)[0][2],
        ],
        lambda: [v1.RandomRotation.get_params((-10, 70)), v1.GaussianBlur.get_params(0.1, 2)],
    )


@pytest.mark.parametrize("shear", [(-5, 9), (-5, 9, 20, 30)])
def test_affine(shear):
    ranges = (-20, 40), (0.05, 0.3), (0.5, 2), shear
    assert_alike(
        lambda seed: np.hstack(drawn(T.RandomAffine(*ranges), SHAPE, seed)[0][1:5]),
        lambda: np.hstack(v1.RandomAffine.get_params(*ranges, (90, 60))),
    )


def test_color_jitter_and_its_order():
    names = ["adjust_brightness", "adjust_contrast", "adjust_saturation", "adjust_hue"]
    amounts = 0.4, 1.5, (0.2, 0.9), 0.1
    reference = v1.ColorJitter(*amounts)

    def ours(seed):
        factors = dict(drawn(T.ColorJitter(*amounts), SHAPE, seed))
        return [*map(names.index, factors), *map(factors.get, names)]

    def theirs():
        order, *factors = reference.get_params(
            reference.brightness, reference.contrast, reference.saturation, reference.hue
        )
        return [*order.tolist(), *factors]

    assert_alike(ours, theirs)
    assert len({tuple(ours(seed)[:4]) for seed in range(500)}) == 24


@pytest.mark.parametrize(
    "name", ["RandomHorizontalFlip", "RandomVerticalFlip", "RandomGrayscale", "RandomErasing"]
)
def test_chances(name):
    transform = getattr(T, name)(0.3)
    hits = sum(len(drawn(transform, SHAPE, seed)) for seed in range(DRAWS))
    assert hits / DRAWS == pytest.approx(0.3, abs=0.035)


@pytest.mark.parametrize("run", [natively, called])
@pytest.mark.parametrize(
    ("transform", "shares"),
    [
        (T.RandomApply([T.Pad(1), T.Pad(1)], 0.2), {1: 0.8, 5: 0.2}),
        (T.RandomChoice([T.Pad(1), T.Pad(2)]), {3: 0.5, 5: 0.5}),
        (
            T.RandomChoice([T.Pad(1), T.Pad(2), T.Pad(3), T.Pad(4)], [3, 0, 1, 0]),
            {3: 0.75, 7: 0.25},
        ),
    ],
)
def test_containers(run, transform, shares):
    dot = Image.new("L", (1, 1))
    widths = collections.Counter(run(transform, dot, seed).width for seed in range(1000))
    assert {width: count / 1000 for width, count in widths.items()} == pytest.approx(
        shares, abs=0.06
    )


CALLS = {
    "affine": ("angle", "translate", "scale", "shear"),
    "rotate": ("angle",),
    "adjust_brightness": ("brightness_factor",),
    "adjust_saturation": ("saturation_factor",),
    "adjust_contrast": ("contrast_factor",),
    "adjust_sharpness": ("sharpness_factor",),
    "posterize": ("bits",),
    "solarize": ("threshold",),
    "autocontrast": (),
    "equalize": (),
}


@pytest.mark.parametrize("module", [v1, v2])
@pytest.mark.parametrize(
    ("name", "arguments"),
    [("RandAugment", (2, 9)), ("RandAugment", (2, 22)), ("TrivialAugmentWide", (7,))],
)
def test_automatic_augmentation_draws_the_very_same_operations(module, name, arguments):
    transform, image = getattr(module, name)(*arguments), Image.new("RGB", (90, 60))
    theirs = collections.Counter()

    def recorder(function):
        def record(image, *values, **named):
            theirs[
                function,
                *np.hstack([0, *values, *(named[key] for key in CALLS[function] if key in named)]),
            ] += 1
            return image

        return record

    with mock.patch.multiple(
        module.functional, **{function: recorder(function) for function in CALLS}
    ):
        for _ in range(DRAWS):
            transform(image)
    steps, _ = describe(transform, Input(PICTURE, "RGB", ARRAY))
    ours = collections.Counter(
        (function, *np.hstack([0, *values[: len(CALLS[function])]]))
        for seed in range(DRAWS)
        for function, *values in _core.draw_operations(steps, SHAPE, seed)
    )
    assert ours.keys() == theirs.keys()
    assert all(
        abs(ours[key] - theirs[key]) < 4.5 * math.sqrt(ours[key] + theirs[key]) for key in ours
    )
