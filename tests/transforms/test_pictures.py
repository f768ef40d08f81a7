"""On PIL images each transform equals torchvision at the same parameters."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torchvision import transforms as v1
from torchvision.transforms import v2

from stoker import transforms as T
from tests.transforms.helpers import (
    MODES,
    assert_same,
    called,
    examples,
    natively,
    picture,
    replayed,
)
from tests.versions import OLD_NUMPY, OLD_TORCH

BORDERS = ["constant", "edge", "reflect", "symmetric"]
WARP_FILTERS = ["nearest", "bilinear", "bicubic"]
sizes = st.tuples(st.integers(1, 70), st.integers(1, 70))
seeds = st.integers(0, 2**63 - 1)


@pytest.mark.parametrize("border", BORDERS)
@examples(50)
@given(st.tuples(*[st.integers(-3, 25)] * 4), st.sampled_from(MODES), st.integers(0, 300))
def test_pad(border, padding, mode, fill):
    image = picture(*((31, 33) if OLD_NUMPY and border == "symmetric" else (7, 9)), mode)
    assert_same(natively(T.Pad(padding, fill, border), image), v1.Pad(padding, fill, border)(image))


@pytest.mark.parametrize("padding", [3, (2,), (1, 4)])
def test_short_forms_of_padding_and_a_colour(padding):
    assert_same(T.Pad(padding, (9, 8, 7))(picture()), v1.Pad(padding, (9, 8, 7))(picture()))


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("module", [v1, v2])
def test_random_crop_reaches_the_same_crops(module, border):
    image, transform = picture(4, 5), module.RandomCrop((7, 8), (1, 0, 2, 1), True, 5, border)
    ours = {natively(transform, image, seed).tobytes() for seed in range(150)}
    assert ours == {transform(image).tobytes() for _ in range(150)}


def test_random_crop_names_both_sizes():
    with pytest.raises(ValueError, match=r"\(60, 60\) is larger .* \(41, 53\)"):
        T.RandomCrop(60)(picture())


@pytest.mark.parametrize("name", WARP_FILTERS)
@examples(120)
@given(
    sizes,
    st.sampled_from(MODES[:3]),
    st.integers(-8, 8).map(lambda eighths: 45.0 * eighths) | st.floats(-400, 400, width=32),
    st.booleans(),
    st.none() | sizes,
)
def test_rotation(name, size, mode, angle, expand, center):
    if OLD_TORCH and angle % 360 == 360:
        return  # The old libraries resample for a tiny negative angle, where stoker copies.
    image = picture(*size, mode)
    expected = v2.RandomRotation((angle, angle), v2.InterpolationMode(name), expand, center, 77)(
        image
    )
    assert_same(
        natively(T.RandomRotation((angle, angle), name, expand, center, 77), image), expected
    )


@pytest.mark.parametrize(
    ("name", "modes"), [("nearest", MODES), ("bilinear", MODES[:3]), ("bicubic", MODES[:3])]
)
@examples(120)
@given(
    sizes,
    seeds,
    st.sampled_from([0, 180]),
    st.none() | st.just((0.5, 2)),
    st.none() | st.just((-30, 30, -20, 20)),
    st.none() | sizes,
)
def test_affine(name, modes, size, seed, degrees, scale, shear, center):
    image = picture(*size, modes[seed % len(modes)])
    transform = T.RandomAffine(degrees, (0.6, 0.3), scale, shear, name, 200, center)
    assert_same(natively(transform, image, seed), replayed(transform, image, seed))


@pytest.mark.parametrize("module", [v1, v2])
@examples(200)
@given(st.integers(-180, 180), st.sampled_from([0, 15]), st.sampled_from([1, 0.75]))
def test_each_version_of_affine_rounds_its_own_way(module, angle, shear, scale):
    transform = module.RandomAffine(
        (angle, angle), None, (scale, scale), [shear] * 4, Image.BICUBIC
    )
    assert_same(natively(transform, picture(21, 15)), transform(picture(21, 15)))


@examples(150)
@given(sizes, seeds, st.sampled_from(MODES[:3]))
def test_color_jitter(size, seed, mode):
    image, transform = picture(*size, mode), T.ColorJitter(0.9, 0.9, 1.5, 0.5)
    assert_same(natively(transform, image, seed), replayed(transform, image, seed))


def test_hue_of_every_colour():
    colours = np.arange(2**24, dtype="<u4").view(np.uint8).reshape(4096, 4096, 4)[..., :3]
    image = Image.fromarray(colours)
    expected = v1.ColorJitter(hue=(0.25, 0.25))(image)
    assert natively(T.ColorJitter(hue=(0.25, 0.25)), image).tobytes() == expected.tobytes()


@pytest.mark.parametrize("mode", MODES[:3])
@pytest.mark.parametrize("channels", [1, 3])
def test_grayscale(mode, channels):
    image = picture(mode=mode)
    assert_same(natively(T.Grayscale(channels), image), v1.Grayscale(channels)(image))


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_random_grayscale_keeps_the_channels(mode):
    image = picture(mode=mode)
    assert_same(natively(T.RandomGrayscale(1), image), v1.RandomGrayscale(1)(image))


@pytest.mark.parametrize("mode", MODES[:3])
@pytest.mark.parametrize(
    ("kernel", "sigma"), [(1, 1.0), (3, 0.1), ((9, 5), 1.3), (23, 0.4), (23, 5.0)]
)
def test_blur_is_within_one_level_and_nearly_always_equal(mode, kernel, sigma):
    image = picture(mode=mode)
    ours = natively(T.GaussianBlur(kernel, sigma), image)
    for module in (v1, v2):
        expected = module.GaussianBlur(kernel, sigma)(image)
        assert_same(ours, expected, tolerance=1)
        assert np.mean(np.asarray(ours) != np.asarray(expected)) < 0.002


@pytest.mark.parametrize("name", WARP_FILTERS)
@pytest.mark.parametrize("kind", [T.RandAugment, T.TrivialAugmentWide])
@examples(150)
@given(sizes, seeds, st.sampled_from(["L", "RGB"]), st.sampled_from([None, 128]))
def test_automatic_augmentation(kind, name, size, seed, mode, fill):
    # A narrow range of values gives autocontrast something to do.
    image = picture(*size, mode).point(lambda value: 20 + value * 0.7)
    transform = kind(interpolation=name, fill=fill)
    assert_same(natively(transform, image, seed), replayed(transform, image, seed))


@pytest.mark.parametrize("seed", range(5))
def test_erasing_a_picture(seed):
    transform = T.RandomErasing(1, value=(1, 2, 3))
    assert_same(natively(transform, picture(), seed), replayed(transform, picture(), seed))


@pytest.mark.parametrize("mode", ["P", "1", "I", "F", "LA", "CMYK"])
@pytest.mark.parametrize(
    "transform",
    [
        T.RandomResizedCrop(20),
        T.RandomHorizontalFlip(1),
        T.RandomVerticalFlip(1),
        T.RandomCrop(50, 6, fill=1),
    ],
    ids=repr,
)
def test_other_modes_go_through_pillow(mode, transform):
    if OLD_TORCH and mode == "P" and isinstance(transform, T.RandomCrop):
        pytest.skip("the old libraries fill with another entry of the palette")
    image = picture().convert(mode)
    ours, expected = called(transform, image, 3), replayed(transform, image, 3)
    assert_same(ours, expected)
    assert ours.getpalette() == expected.getpalette()
    assert_same(T.ToTensor()(image), v1.ToTensor()(image))


@pytest.mark.parametrize("mode", ["P", "1", "F", "LA"])
def test_other_modes_are_mirrored_at_the_border(mode):
    image, transform = picture().convert(mode), T.Pad((1, 2), padding_mode="reflect")
    assert_same(transform(image), replayed(transform, image, 0))


@pytest.mark.parametrize("mode", ["P", "I;16"])
def test_colours_of_other_modes_are_refused(mode):
    with pytest.raises(ValueError, match=f"ColorJitter .*does not take mode {mode}"):
        T.ColorJitter(0.5)(Image.new(mode, (5, 5)))
