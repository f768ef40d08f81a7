"""The final pass, and the steps that stay native after it, give torchvision's very values."""

import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image
from torchvision import transforms as v1
from torchvision.transforms import v2

from stoker import transforms as T
from tests.transforms.helpers import (
    MEAN,
    MODES,
    STD,
    assert_same,
    examples,
    natively,
    picture,
    replayed,
)
from tests.versions import OLD_TORCH

FLOATS = [torch.float16, torch.float32, torch.float64]


def assert_all_ways_agree(ours, theirs, image):
    expected = v1.Compose(theirs)(image)
    assert_same(natively(T.Compose(ours), image), expected)
    assert_same(natively(v1.Compose(theirs), image), expected)
    assert_same(v1.Compose(ours)(image), expected)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", ["ToTensor", "PILToTensor", "ToImage"])
@pytest.mark.parametrize("size", [(1, 1), (7, 3), (8, 2), (53, 41), (224, 224)])
def test_layouts_with_flips(mode, name, size):
    for across, down in [(0, 0), (1, 0), (0, 1), (1, 1)]:
        ours = [T.RandomHorizontalFlip(across), T.RandomVerticalFlip(down), getattr(T, name)()]
        theirs = [
            v1.RandomHorizontalFlip(across),
            v1.RandomVerticalFlip(down),
            (getattr(v1, name, None) or v2.ToImage)(),
        ]
        assert_all_ways_agree(ours, theirs, picture(*size, mode))


@examples(150)
@given(
    st.lists(st.floats(-2, 2), min_size=3, max_size=3),
    st.lists(st.floats(0.01, 3), min_size=3, max_size=3),
    st.sampled_from(FLOATS),
    st.sampled_from([torch.float16, torch.float32]),
    st.sampled_from(["divide", "multiply", "none"]),
)
@example([0, -1.2756531935252182, 0], [1, 2.00001, 1], torch.float64, torch.float16, "divide")
def test_every_value_is_normalised_exactly(mean, std, dtype, last, scaling):
    if OLD_TORCH and (dtype, last) == (torch.float64, torch.float16):
        return  # A rare value is rounded the other way there.

    def recipe(first, second):
        cast = (
            first.ConvertImageDtype(dtype)
            if scaling == "divide"
            else second.ToDtype(dtype, scaling == "multiply")
        )
        return [first.PILToTensor(), cast, first.Normalize(mean, std), second.ToDtype(last)]

    ramp = Image.fromarray(np.arange(256, dtype=np.uint8)[None]).convert("RGB")
    assert_all_ways_agree(recipe(T, T), recipe(v1, v2), ramp)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dtype", FLOATS[1:])
def test_to_floats_and_back_to_bytes(mode, dtype):
    ours = [T.ToImage(), T.ToDtype(dtype, scale=True), T.ToDtype("uint8", scale=True)]
    theirs = [v2.ToImage(), v2.ToDtype(dtype, scale=True), v2.ToDtype(torch.uint8, scale=True)]
    assert_all_ways_agree(ours, theirs, picture(mode=mode))


@examples(200)
@given(
    st.permutations(range(6)),
    st.sampled_from(FLOATS[:2]),
    st.integers(0, 2**32),
    st.integers(1, 70),
)
def test_geometry_and_erasing_after_the_conversion(order, dtype, seed, side):
    def recipe(module):
        steps = [
            module.Pad((1, 2, 3, 0), 0.25),
            module.CenterCrop((side, 30)),
            module.RandomHorizontalFlip(1),
            module.RandomVerticalFlip(1),
            module.Normalize(MEAN, STD),
            T.RandomErasing(1, value=(0.1, 0.2, -3)),
        ]
        return [module.ToImage(), module.ToDtype(dtype, scale=True), *(steps[at] for at in order)]

    # Each flip takes one number from the stream, so erasing comes before both or draws differently.
    order = sorted(order, key=lambda at: at in (2, 3) and order.index(at) < order.index(5))
    expected = image = picture()
    for step in recipe(v2):
        expected = (
            replayed(step, expected, seed) if isinstance(step, T.RandomErasing) else step(expected)
        )
    assert_same(natively(T.Compose(recipe(T)), image, seed), expected)


@pytest.mark.parametrize("border", ["constant", "edge", "reflect", "symmetric"])
@pytest.mark.parametrize("first", ["ToTensor", "PILToTensor"])
def test_borders_of_tensors(first, border):
    ours, theirs = (
        [getattr(module, first)(), module.Pad((4, 1, 0, 3), 7, border)] for module in (T, v1)
    )
    assert_all_ways_agree(ours, theirs, picture())


@pytest.mark.parametrize(
    "run", [natively, lambda recipe, image: v1.Compose(recipe.transforms)(image)]
)
def test_noise_is_standard_normal_and_meets_later_steps(run):
    erasing = T.RandomErasing(1, (0.5, 0.5), (1, 1), "random")
    output = run(
        T.Compose([T.ToTensor(), erasing, T.Normalize(0, 0.5)]), Image.new("RGB", (200, 200))
    )
    noise = output[output != 0] / 2
    assert noise.size == pytest.approx(3 * 141**2, abs=3)
    assert (noise.mean(), noise.std(), np.mean(noise**4) / 3) == pytest.approx((0, 1, 1), abs=0.07)


@pytest.mark.parametrize("shape", [(5, 4), (5, 4, 1), (5, 4, 3), (5, 4, 7)])
@pytest.mark.parametrize("dtype", ["uint8", "int32", "float64"])
def test_hwc_arrays(shape, dtype):
    array = np.random.default_rng(0).integers(0, 256, shape).astype(dtype)
    assert_same(T.ToTensor()(array), v1.ToTensor()(array))
    assert_same(T.ToImage()(array), v2.ToImage()(array))


@pytest.mark.parametrize("source", [torch.uint8, torch.int16, torch.int32, torch.float64])
@pytest.mark.parametrize("target", [torch.uint8, torch.int16, torch.float32, torch.float64])
def test_casts_of_tensors(source, target):
    tensor = v2.ToDtype(source, scale=True)(v2.PILToTensor()(picture()))
    assert_same(T.ToDtype(target, scale=True)(tensor), v2.ToDtype(target, scale=True)(tensor))
    assert_same(T.ConvertImageDtype(target)(tensor), v1.ConvertImageDtype(target)(tensor))


def test_bfloat16_needs_tensors():
    tensor, cast = v2.PILToTensor()(picture()), T.ToDtype(torch.bfloat16, scale=True)
    assert torch.equal(cast(tensor), v2.ToDtype(torch.bfloat16, scale=True)(tensor))
    with pytest.raises(TypeError, match="bfloat16"):
        cast(tensor.numpy())
