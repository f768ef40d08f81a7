"""On arrays and tensors the transforms follow torchvision's tensor arithmetic."""

import numpy as np
import pytest
import torch
from torchvision.transforms import v2

from stoker import transforms as T
from tests.transforms.helpers import MEAN, STD, assert_same, called, picture, replayed
from tests.versions import OLD_TORCH

EXACT = [
    T.CenterCrop((30, 70)),
    T.RandomCrop(40, (3, 1), fill=1),
    T.Pad((1, -2, 3, 4), padding_mode="symmetric"),
    T.Pad(5, padding_mode="reflect"),
    T.RandomHorizontalFlip(),
    T.RandomVerticalFlip(),
    T.RandomErasing(0.8, value=1),
    T.Resize((17, 80), "nearest"),
    T.Resize((17, 80), "nearest-exact"),
]
CLOSE = [
    T.Resize(20),
    T.Resize((90, 31), "bicubic"),
    *([] if OLD_TORCH else [T.Resize((90, 31), "lanczos")]),
    T.Resize((20, 77), antialias=False),
    T.RandomResizedCrop(24),
    T.Grayscale(1),
    T.Grayscale(3),
    T.RandomGrayscale(0.5),
    T.ColorJitter(brightness=0.8),
    T.ColorJitter(contrast=0.8),
    T.ColorJitter(saturation=0.8),
    T.ColorJitter(hue=0.5),
    T.GaussianBlur((7, 3)),
    T.RandomRotation(180, "bilinear", expand=True, fill=1),
    T.RandomRotation(180, "bilinear", expand=True, center=(3, 30)),
    T.RandomAffine(40, (0.2, 0.2), (0.7, 1.3), (-20, 20, -9, 9), "bilinear", center=(9, 8)),
]
DTYPES = [torch.uint8, torch.float32]


def tensor(dtype, mode="RGB"):
    return v2.ToDtype(dtype, scale=True)(v2.PILToTensor()(picture(mode=mode))).contiguous()


def check(transform, image, tolerance, seeds=range(6)):
    before = image.clone()
    for seed in seeds:
        ours = called(transform, image, seed)
        assert type(ours) is torch.Tensor
        assert_same(ours, replayed(transform, image, seed), tolerance)
        array = called(transform, image.numpy(), seed)
        assert array.flags.c_contiguous
        assert_same(array, ours)
    assert torch.equal(image, before)


@pytest.mark.parametrize("dtype", [*DTYPES, torch.float64])
@pytest.mark.parametrize("transform", EXACT, ids=repr)
def test_moving_values_is_exact(transform, dtype):
    check(transform, tensor(dtype), 0)


@pytest.mark.parametrize("mode", ["L", "RGB"])
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("transform", CLOSE, ids=repr)
def test_arithmetic_is_within_a_level(transform, dtype, mode):
    check(transform, tensor(dtype, mode), 1 if dtype == torch.uint8 else 1e-4)


def test_bicubic_without_antialias():
    check(T.Resize((20, 77), "bicubic", antialias=False), tensor(torch.float32), 1e-4)


@pytest.mark.parametrize("dtype", DTYPES)
def test_automatic_augmentation(dtype):
    transform = T.TrivialAugmentWide(interpolation="bilinear")
    check(transform, tensor(dtype), 1 if dtype == torch.uint8 else 1e-4, range(150))


@pytest.mark.parametrize("transform", [T.RandomRotation(180, fill=9), T.RandomAffine(30, shear=20)])
def test_nearest_warps_differ_only_at_ties(transform):
    image = tensor(torch.uint8)
    for seed in range(10):
        differs = called(transform, image, seed) != replayed(transform, image, seed)
        assert differs.float().mean() < 0.002


@pytest.mark.parametrize("transform", EXACT + CLOSE, ids=repr)
def test_leading_axes_share_the_parameters(transform):
    image = tensor(torch.float32)
    check(transform, torch.stack([image, 1 - image]), 1e-4, [1])


def test_masks_of_two_axes_keep_their_dtype():
    mask = np.arange(12).reshape(3, 4) + 2**60
    np.testing.assert_array_equal(T.Resize((6, 8), "nearest")(mask), mask.repeat(2, 0).repeat(2, 1))


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64])
def test_normalize(dtype):
    image = tensor(dtype)
    assert_same(
        T.Normalize(torch.tensor(MEAN, dtype=torch.float64), STD)(image),
        v2.Normalize(MEAN, STD)(image),
    )


@pytest.mark.parametrize(
    ("transform", "sample", "error", "words"),
    [
        (T.Resize(8), np.zeros((20, 30, 3), np.uint8), ValueError, "looks like HWC"),
        (T.Resize(8), "cat.jpg", TypeError, "not str"),
        (T.Resize(8), np.zeros(4), ValueError, "C, H, W"),
        (T.Resize(8), np.zeros((3, 0, 4)), ValueError, "height and width"),
        (T.Resize(8, "box"), np.zeros((3, 9, 9)), ValueError, "PIL images only"),
        (T.Normalize(MEAN, STD), picture(), TypeError, "put ToTensor"),
        (T.Normalize(MEAN, STD), np.zeros((3, 4, 4), np.uint8), TypeError, "floats"),
        (T.Normalize(MEAN, STD), np.zeros((1, 4, 4)), ValueError, "3 values"),
        (T.Normalize(0, 0), np.zeros((1, 4, 4)), ValueError, "std is zero"),
        (T.ToTensor(), torch.zeros(3, 4, 4), TypeError, "not Tensor"),
        (T.GaussianBlur(99), picture(), ValueError, "too large"),
        (T.Pad(1, fill=(1, 2)), picture(), ValueError, "2 values"),
    ],
)
def test_bad_samples_are_refused(transform, sample, error, words):
    with pytest.raises(error, match=words):
        transform(sample)
