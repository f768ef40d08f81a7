"""torchvision's random crop and flip make the same draws and pictures by their shortcuts."""

import random

import pytest
import torch
from torchvision import transforms
from torchvision.transforms import InterpolationMode, v2

from stoker.adapters.pillow import verification
from stoker.adapters.pillow.scope import Scope
from stoker.adapters.torchvision import shortcuts
from tests.support import picture

both_versions = pytest.mark.parametrize("module", [transforms, v2])


@pytest.fixture
def uses(monkeypatch):
    steps, run = [], shortcuts.Shortcut.run
    monkeypatch.setattr(
        shortcuts.Shortcut, "run", lambda self, *given: steps.append(self.step) or run(self, *given)
    )
    return steps


def compare(make_recipe, images):
    def results():
        torch.manual_seed(len(images))
        recipe = make_recipe()
        made = [recipe(image) for image in images]
        return [(image.mode, image.size, image.tobytes()) for image in made], torch.rand(1).item()

    assert Scope().run(results) == results()


@both_versions
@pytest.mark.parametrize("seed", range(30))
def test_random_settings_and_shapes(module, seed, uses, unverified):
    draw = random.Random(seed)
    size = draw.randint(1, 20), draw.randint(1, 20)
    # Large scales and narrow pictures lead to the crop of the middle.
    scale = sorted(draw.uniform(0.01, 1.6) for _ in range(2))
    ratio = draw.choice([(1, 1), (3 / 4, 4 / 3), (0.2, 0.3), [2, 3.5]])
    smoothing = InterpolationMode(draw.choice(["nearest", "bilinear", "bicubic", "lanczos"]))
    steps = [
        module.RandomHorizontalFlip(draw.choice([0, 0.3, 1])),
        module.RandomResizedCrop(size, scale, ratio, smoothing),
    ]
    images = [
        picture(at, draw.randint(5, 90), draw.randint(5, 90)).convert(mode)
        for at, mode in enumerate(["RGB", "L", "RGBA"] * 5)
    ]
    compare(lambda: module.Compose(steps), images)
    assert uses == steps * 14


@both_versions
def test_edits_between_and_within_calls_show(module, uses, unverified):
    def make_recipe():
        crop, flip = module.RandomResizedCrop(8), module.RandomHorizontalFlip()
        calls = iter(range(99))

        def edit(image):
            if (call := next(calls)) % 4 == 3:
                crop.size, flip.p = (call, 5), call % 3 / 2
            return image

        return module.Compose([flip, edit, crop])

    compare(make_recipe, [picture(at, 40, 30) for at in range(20)])
    assert len(uses) > 10


@both_versions
def test_a_patched_or_hooked_step_runs_as_written(module, uses, monkeypatch):
    crop, flip = module.RandomResizedCrop(8), module.RandomHorizontalFlip()
    flip.register_forward_hook(lambda step, inputs, image: image.rotate(90))
    monkeypatch.setattr(type(crop), "forward", lambda self, image: image.crop((0, 0, 9, 9)))
    compare(lambda: module.Compose([crop, flip]), [picture(at, 40, 30) for at in range(4)])
    assert not uses


def test_other_draws_than_the_librarys_are_found_out(monkeypatch):
    monkeypatch.setattr(verification, "proven", set())
    monkeypatch.setattr(verification, "rejected", set())
    monkeypatch.setattr(shortcuts.Draws, "up_to", lambda self, most: 0)
    recipe = transforms.Compose(
        [transforms.RandomResizedCrop(8), transforms.RandomHorizontalFlip()]
    )
    compare(lambda: recipe, [picture(at, 40, 30) for at in range(8)])
    assert verification.rejected == {(transforms.RandomResizedCrop,)}
    assert (transforms.RandomHorizontalFlip,) in verification.proven
