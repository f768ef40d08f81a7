"""Lists of operations that Python builds, and values that the core must refuse."""

import contextlib
import itertools
import math

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from torchvision import tv_tensors
from torchvision.transforms import v2

from stoker import _core
from stoker import transforms as T
from stoker.transforms.operations import pipeline, run_on_picture
from tests.transforms.helpers import assert_same, drawn, natively, picture


def run(operations, image):
    return run_on_picture(pipeline(image.mode, operations), image)


def test_a_list_written_by_hand_gives_pillows_pixels():
    operations = [("crop", 3, 5, 30, 40), ("resize", (16, 12), "bicubic"), ("hflip",)]
    expected = ImageOps.mirror(picture().crop((5, 3, 45, 33)).resize((12, 16), Image.BICUBIC))
    assert_same(run(operations, picture()), np.asarray(expected))
    assert_same(run([*operations, ("to_tensor",)], picture()), T.PILToTensor()(expected))
    assert_same(run([("solarize", 256)], picture()), np.asarray(ImageOps.solarize(picture(), 256)))


@pytest.mark.parametrize(
    "transform",
    [
        T.RandomResizedCrop(16),
        T.RandomCrop(60, (-2, 3), True, (1, 2, 3)),
        T.RandomAffine(20, (0.1, 0.2), (0.5, 2), 9, "bilinear", 7),
        T.RandomRotation(90, expand=True),
        T.RandAugment(4),
        T.ColorJitter(0.4, 0.4, 0.4, 0.2),
        T.GaussianBlur((3, 5)),
        T.RandomGrayscale(0.5),
        T.RandomVerticalFlip(),
        T.RandomErasing(value="random"),
    ],
    ids=lambda transform: type(transform).__name__,
)
def test_a_drawn_list_runs_as_the_transform_does(transform):
    for seed in range(30):
        operations = drawn(transform, (3, 41, 53), seed)
        assert not _core.is_random(operations)
        assert_same(run(operations, picture()), np.asarray(natively(transform, picture(), seed)))


def holding_itself():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("operation", "words"),
    [
        (("spin",), "no operation"),
        (("crop", 0, 0, 5), "width: expected an integer"),
        (("crop", 40, 0, 5, 5), "outside"),
        (("crop", 2**64 - 1, 0, 2, 2), "outside"),
        (("crop", 0, 0, 0, 5), "height and width"),
        (("hflip", 1), "too many"),
        (("erase", 0, 50, 5, 5, [0]), "outside"),
        (("pad", [2**63] * 4, [0], "edge"), "height and width"),
        (("pad", [1] * 4, [], "constant"), "0 values"),
        (("pad", range(10**12), [0], "edge"), "too long"),
        (("pad", holding_itself(), [0], "edge"), "nested"),
        (("posterize", 99), "at most 8"),
        (("resize", (5, 5), "sinc"), "one of nearest"),
        (("normalize", [0], [1]), "needs a tensor"),
        (("CenterCrop", {"size": (4, 4), "fill": 0}), "no setting"),
    ],
)
def test_bad_operations_are_refused(operation, words):
    with pytest.raises(ValueError, match=words):
        run([operation], picture())


HUGE = [2**24 + 1, 2**31 - 1, 2**31, 2**32 + 5, 2**63, 2**64 - 1, 2**64 + 5, 10**400]
INPUTS = [picture(), picture().convert("P"), np.zeros((3, 9, 9), np.float32)]


@pytest.mark.parametrize(
    "make",
    [
        T.Resize,
        T.CenterCrop,
        T.RandomCrop,
        T.RandomResizedCrop,
        T.Pad,
        lambda n: T.Pad((n, 0, -n, 0)),
        lambda n: T.Pad((-n, 0, n, 0), padding_mode="edge"),
        lambda n: T.Resize((n, 1)),
        lambda n: T.Resize(None, max_size=n),
        lambda n: T.RandomCrop(4, n),
        lambda n: T.RandomCrop(n, pad_if_needed=True),
        lambda n: T.GaussianBlur(n | 1),
    ],
)
def test_sizes_that_overflow_are_refused(make):
    for number, image in itertools.product(HUGE, INPUTS):
        with pytest.raises((ValueError, OverflowError)):
            T.Compose([make(number)])(image)


def test_a_resize_that_is_huge_between_its_passes_is_refused():
    operations = [("to_tensor",), ("resize", (1, 2**18), "bilinear", True)]
    with pytest.raises(ValueError, match="pixels"):
        run(operations, Image.new("L", (1, 2**18)))


@pytest.mark.parametrize("x", [math.nan, math.inf, -math.inf, 1e300, -1e19, 3e9, 1e-320, 0.0])
def test_no_number_makes_a_kernel_panic(x):
    operations = [(f"adjust_{name}", x) for name in ("brightness", "hue", "sharpness", "contrast")]
    operations += [("solarize", x), ("gaussian_blur", (3, 3), x), ("pad", [1] * 4, [x], "constant")]
    for name in ("nearest", "bilinear", "bicubic"):
        for angle, shift, scale, shear, center in np.where(np.eye(5), x, [0, 0, 1, 0, 0]):
            warp = angle, (shift, shift), scale, (shear, 0), name, [0], (center, center)
            operations += [("affine", *warp), ("affine", 30, *warp[1:])]
        operations += [("rotate", x, name, True, None, [0]), ("rotate", 9, name, True, (x, x), [0])]
    for operation, mode in itertools.product(operations, ["L", "RGB"]):
        # A panic would be a RuntimeError.
        with contextlib.suppress(ValueError):
            assert run([operation], picture(mode=mode)).size


class Depth(tv_tensors.TVTensor):
    pass


@pytest.mark.parametrize(
    "labels",
    [
        tv_tensors.Mask(torch.ones(1, 8, 8)),
        tv_tensors.BoundingBoxes([[1, 2, 5, 6]], format="XYXY", canvas_size=(8, 8)),
        tv_tensors.KeyPoints([[1, 2]], canvas_size=(8, 8)),
        torch.ones(1, 8, 8).as_subclass(Depth),
    ],
    ids=lambda labels: type(labels).__name__,
)
def test_labels_are_not_transformed_as_images(labels):
    steps = [T.Resize(4), T.Normalize(0, 2), T.ToDtype("float16"), T.RandomHorizontalFlip(0)]
    for step in steps:
        holders = T.Compose([T.ToImage(), step]), T.RandomApply([step], 1), T.RandomChoice([step])
        for transform in (step, *holders):
            with pytest.raises(TypeError, match=f"this {type(labels).__name__}: .*torchvision"):
                transform(labels)
    flip = v2.RandomHorizontalFlip(1)
    assert torch.equal(T.Compose([T.ToImage(), flip])(labels), flip(labels))


@pytest.mark.parametrize("kind", [tv_tensors.Image, tv_tensors.Video])
def test_torchvisions_images_and_videos_are_images(kind):
    assert T.CenterCrop(4)(kind(torch.ones(2, 3, 8, 8))).shape == (2, 3, 4, 4)
