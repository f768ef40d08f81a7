"""bfloat16 from the last pass, rounded at every point at which torch rounds."""

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import transforms as v1
from torchvision.transforms import v2

import stoker
from stoker import transforms as T
from stoker.torch import DataLoader
from tests.support import MEAN, STD

BF16 = torch.bfloat16


def every_value(width):
    return np.resize(np.arange(256, dtype=np.uint8).repeat(3), (2, 256, width, 3))


RECIPES = {
    "cast": lambda m: [m.ToImage(), m.ToDtype(BF16)],
    "scaled": lambda m: [m.ToImage(), m.ToDtype(BF16, scale=True)],
    "normalised in bfloat16": lambda m: [
        m.ToImage(),
        m.ToDtype(BF16, scale=True),
        m.Normalize(MEAN, STD),
    ],
    "one mean": lambda m: [m.ToImage(), m.ToDtype(BF16, scale=True), m.Normalize([0.3], [0.7])],
    "normalised in float32": lambda m: [
        m.ToImage(),
        m.ToDtype(torch.float32, scale=True),
        m.Normalize(MEAN, STD),
        m.ToDtype(BF16),
    ],
    "normalised twice": lambda m: [
        m.ToImage(),
        m.ToDtype(BF16),
        m.Normalize([99], [7]),
        m.Normalize(MEAN, STD),
        m.Pad(1, 0.3),
    ],
    "widened": lambda m: [m.ToImage(), m.ToDtype(BF16, scale=True), m.ToDtype(torch.float32)],
}


def assert_equal(ours, theirs):
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


def expected(recipe, pixels):
    return torch.stack([recipe(Image.fromarray(picture)) for picture in pixels])


@pytest.mark.parametrize("name", RECIPES)
@pytest.mark.parametrize("module", [T, v2], ids=["stoker", "v2"])
@pytest.mark.parametrize("width", [3, 13, 104])
def test_the_core_rounds_as_torch_does(name, module, width):
    pixels = every_value(width)
    loader = DataLoader(stoker.Images(pixels, module.Compose(RECIPES[name](module))), 2)
    assert loader.explain().native
    assert_equal(next(iter(loader)), expected(v2.Compose(RECIPES[name](v2)), pixels))


@pytest.mark.parametrize("name", RECIPES)
def test_stokers_steps_round_alike_after_python_code(name):
    pixels, (first, *rest) = every_value(5), RECIPES[name](T)
    loader = DataLoader(stoker.Images(pixels, T.Compose([first, torch.clone, *rest])), 2)
    assert_equal(next(iter(loader)), expected(v2.Compose(RECIPES[name](v2)), pixels))


def test_v1_divides():
    recipe = v1.Compose([v1.PILToTensor(), v1.ConvertImageDtype(BF16), v1.Normalize(MEAN, STD)])
    loader = DataLoader(stoker.Images(every_value(16), recipe), 2)
    assert loader.explain().native and "pictures, bfloat16" in str(loader.explain())
    assert_equal(next(iter(loader)), expected(recipe, every_value(16)))


@pytest.mark.parametrize("mode", ["native", "process"])
def test_padding_and_workers(mode):
    recipe, pixels = v2.Compose(RECIPES["scaled"](v2)), every_value(101)
    pad = stoker.PadCollate(-0.1, axis=2, multiple_of=8)
    options = {"collate_fn": pad, "num_workers": 1, "worker_mode": mode}
    [batch] = DataLoader(stoker.Images(pixels, recipe), 2, **options)
    assert_equal(batch, torch.nn.functional.pad(expected(recipe, pixels), (0, 3), value=-0.1))


def test_without_stoker_torch():
    pixels, recipe = every_value(8), v2.Compose(RECIPES["scaled"](v2))
    assert_equal(stoker.Images(pixels, recipe)[0].data, expected(recipe, pixels)[0])
    [widened] = stoker.DataLoader(stoker.Images(pixels, recipe), 2)
    assert_equal(torch.from_numpy(widened), expected(recipe, pixels).float())
    with pytest.raises(TypeError, match="NumPy has no bfloat16"):
        list(stoker.DataLoader(stoker.Images(pixels, T.Compose(RECIPES["scaled"](T))), 2))


def test_draws_that_follow_the_cast_stay_those_of_torch():
    steps = [v2.ToImage(), v2.ToDtype(BF16, scale=True), v2.RandomErasing(1)]
    dataset = stoker.Images(every_value(9), v2.Compose(steps))
    torch.manual_seed(0)
    [ours] = DataLoader(dataset, 2, generator=torch.Generator())
    torch.manual_seed(0)
    assert_equal(ours, expected(v2.Compose(steps), every_value(9)))
    dataset.transform = v2.Compose([v2.RandomHorizontalFlip(), *steps])
    assert DataLoader(dataset).explain().native
