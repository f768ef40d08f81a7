"""Resizing equals Pillow's on pictures and torch's on uint8 tensors, bit for bit."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torchvision import transforms as v1
from torchvision.transforms import v2

from stoker import transforms as T
from stoker.transforms.pillow import INSTALLED_PILLOW
from tests.transforms.helpers import (
    FILTERS,
    MODES,
    assert_same,
    examples,
    natively,
    picture,
    replayed,
)
from tests.versions import OLD_PILLOW, OLD_TORCH

sides = st.integers(1, 90)
sizes = st.tuples(sides, sides)
RESIZABLE = MODES[:3] if OLD_PILLOW else MODES


@pytest.mark.parametrize("mode", RESIZABLE)
@pytest.mark.parametrize("name", FILTERS)
@examples(25)
@given(sizes, sizes)
def test_every_filter_and_mode_equals_pillow(mode, name, before, after):
    image = picture(*before, mode)
    expected = v1.Resize(after, v1.InterpolationMode(name))(image)
    assert_same(natively(T.Resize(after, name), image), expected)


@examples(300)
@given(
    sizes,
    sizes,
    sizes,
    st.sampled_from(FILTERS),
    st.sampled_from(RESIZABLE),
    st.permutations(range(5)),
)
def test_any_order_of_lazy_steps_equals_torchvision(before, after, crop, name, mode, order):
    def recipe(module):
        steps = [
            module.Resize(after, module.InterpolationMode(name)),
            module.CenterCrop(crop),
            module.RandomHorizontalFlip(1),
            module.RandomVerticalFlip(1),
            module.Resize(37),
        ]
        return module.Compose([steps[at] for at in order])

    image = picture(*before, mode)
    assert_same(natively(recipe(T), image), recipe(v1)(image))


@examples(60)
@given(sizes, st.integers(20, 60), st.none() | st.integers(90, 120))
def test_the_smaller_edge_and_max_size(before, size, max_size):
    image = picture(*before)
    assert_same(
        natively(T.Resize(size, max_size=max_size), image),
        v1.Resize(size, max_size=max_size)(image),
    )


def test_max_size_alone_sets_the_longer_edge():
    assert_same(
        natively(T.Resize(None, max_size=30), picture()), v2.Resize(None, max_size=30)(picture())
    )


@pytest.mark.parametrize("name", ["bilinear", "bicubic", "lanczos"])
@pytest.mark.parametrize("before", [(500, 375), (333, 500), (1600, 40), (9, 2000)])
def test_photo_sizes_and_extreme_shapes(name, before):
    image = picture(*before)
    for seed in range(4):
        transform = T.RandomResizedCrop(224, interpolation=name)
        assert_same(natively(transform, image, seed), replayed(transform, image, seed))


@pytest.mark.parametrize("name", ["nearest", "nearest-exact", "bilinear", "bicubic", "lanczos"])
@examples(40)
@given(sizes, sizes, sizes, st.sampled_from(MODES[:3]))
def test_uint8_tensors_equal_torch(name, before, after, crop, mode):
    if OLD_TORCH and name == "lanczos":
        pytest.skip("this torch lacks the filter")
    if OLD_TORCH and name == "bilinear" and torch.backends.cpu.get_cpu_capability() != "AVX2":
        pytest.skip("this torchvision resizes in floats on this processor")
    image = picture(*before, mode)
    steps = [T.ToImage(), T.Resize(after, name), T.CenterCrop(crop)]
    expected = v2.Compose(
        [v2.ToImage(), v2.Resize(after, v2.InterpolationMode(name)), v2.CenterCrop(crop)]
    )(image)
    assert_same(natively(T.Compose(steps), image), expected)
    assert_same(T.Compose(steps[1:])(steps[0](image)), expected)


@pytest.mark.parametrize(
    "transform",
    [
        T.Resize(0),
        T.Resize((5, -1)),
        T.Resize(10**6),
        T.CenterCrop(10**9),
        T.Pad(-30),
        T.Pad(2**30),
    ],
)
def test_impossible_sizes_are_refused(transform):
    with pytest.raises(ValueError, match=r"positive|height and width"):
        transform(picture())


@pytest.mark.parametrize(
    ("order", "before", "vertical_first"),
    [
        ("never", (3, 301), False),
        ("tall", (3, 300), False),
        ("tall", (3, 301), True),
        ("shrinking", (3, 22), False),
        ("shrinking", (3, 23), True),
    ],
)
def test_the_passes_take_the_order_of_each_version_of_pillow(
    monkeypatch, order, before, vertical_first
):
    monkeypatch.setitem(INSTALLED_PILLOW, "vertical_first", order)
    image, bilinear = picture(*before), Image.Resampling.BILINEAR
    between = (3, 20) if vertical_first else (2, before[1])
    expected = image.resize(between, bilinear).resize((2, 20), bilinear)
    assert_same(natively(T.Resize((20, 2)), image), expected)


def test_16_bit_overshoot_is_as_in_each_version_of_pillow(monkeypatch):
    edge = Image.fromarray(np.array([[0, 0, 65535, 65535]], np.uint16))
    results = []
    for wraps in (False, True):
        monkeypatch.setitem(INSTALLED_PILLOW, "wraps_low_byte", wraps)
        results.append(np.asarray(natively(T.Resize((1, 8), "bicubic"), edge))[0, 5:].tolist())
    # From Pillow 12.3 and 12.2.
    assert results == [[65535] * 3, [65429, 65434, 65535]]
