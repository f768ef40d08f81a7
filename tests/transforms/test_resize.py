"""Resizing equals Pillow's on pictures and torch's on uint8 tensors, bit for bit."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from torchvision import transforms as v1
from torchvision.transforms import v2

from stoker import transforms as T
from tests.transforms.helpers import (
    FILTERS,
    MODES,
    assert_same,
    examples,
    natively,
    picture,
    replayed,
)

sides = st.integers(1, 90)
sizes = st.tuples(sides, sides)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", FILTERS)
@examples(25)
@given(sizes, sizes)
def test_every_filter_and_mode_equals_pillow(mode, name, before, after):
    image = picture(*before, mode)
    expected = v1.Resize(after, v1.InterpolationMode(name))(image)
    assert_same(natively(T.Resize(after, name), image), expected)


@examples(300)
@given(
    sizes, sizes, sizes, st.sampled_from(FILTERS), st.sampled_from(MODES), st.permutations(range(5))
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
    image = picture(*before, mode)
    steps = [T.ToImage(), T.Resize(after, name), T.CenterCrop(crop)]
    expected = v2.Compose([v2.ToImage(), v2.Resize(after, name), v2.CenterCrop(crop)])(image)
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
