"""torchvision's commonest random steps make the same draws and pictures by their shortcuts."""

import io
import random

import pytest
import torch
from PIL import Image
from torchvision import transforms
from torchvision.transforms import InterpolationMode, v2

from stoker.adapters.pillow import verification
from stoker.adapters.pillow.scope import Scope
from stoker.adapters.torchvision import shortcuts
from tests.support import picture

both_versions = pytest.mark.parametrize("module", [transforms, v2])


@pytest.fixture
def uses(monkeypatch):
    steps, take = [], shortcuts._take
    monkeypatch.setattr(shortcuts, "_take", lambda *given: steps.append(given[1]) or take(*given))
    return steps


def compare(make_recipe, images):
    def results():
        torch.manual_seed(len(images))
        recipe = make_recipe()
        made = [
            recipe(Image.open(io.BytesIO(each)) if type(each) is bytes else each) for each in images
        ]
        traits = [
            (type(image), image.mode, image.size, image.info, image.tobytes()) for image in made
        ]
        return traits, torch.rand(1).item()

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
        module.RandomHorizontalFlip(draw.choice([0.01, 0.3, 1])),
        module.RandomResizedCrop(size, scale, ratio, smoothing),
    ]
    images = [
        picture(at, draw.randint(5, 90), draw.randint(5, 90)).convert(mode)
        for at, mode in enumerate(["RGB", "L", "RGBA"] * 5)
    ]
    compare(lambda: module.Compose(steps), images)
    assert uses == steps * 15


@both_versions
@pytest.mark.parametrize("seed", range(12))
def test_colour_steps_wherever_they_are_called(module, seed, uses, unverified, files):
    draw = random.Random(seed)
    strengths = [draw.choice([0, 0.4, 1.5]) for _ in range(3)]
    jitter = module.ColorJitter(*strengths, draw.choice([0.1, 0.5] if seed % 2 else [0, 0.2]))
    gray, flip = module.RandomGrayscale(0.5), module.RandomHorizontalFlip()
    steps = [flip, module.RandomApply([jitter], 0.9), gray]
    # torchvision refuses the other modes.
    images = [data for data in files.values() if Image.open(io.BytesIO(data)).mode in ("L", "RGB")]
    compare(lambda: module.Compose(steps), images)
    assert gray in uses
    assert (jitter in uses) == any([jitter.brightness, jitter.contrast, jitter.hue])


@both_versions
def test_a_damaged_file_raises_after_the_draws(module, unverified, files):
    def outcome():
        torch.manual_seed(0)
        with pytest.raises(OSError, match="truncated"):
            module.RandomResizedCrop(8)(Image.open(io.BytesIO(files["jpeg"][:-200])))
        return torch.rand(1).item()

    assert Scope().run(outcome) == outcome()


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
def test_hooks_run_and_a_patched_step_runs_as_written(module, uses, monkeypatch):
    crop, flip = module.RandomResizedCrop(8), module.RandomHorizontalFlip()
    other = module.RandomResizedCrop(6)
    other.get_params = lambda *_: (1, 1, 3, 3)
    other.make_params = lambda *_: {"top": 1, "left": 1, "height": 3, "width": 3}
    flip.register_forward_hook(lambda step, inputs, image: image.rotate(90))
    images = [picture(at, 40, 30) for at in range(4)]
    compare(lambda: module.Compose([crop, other, flip]), images)
    assert other not in uses
    uses.clear()
    monkeypatch.setattr(Image.Image, "resize", lambda self, *_, **__: self.rotate(180))
    compare(lambda: crop, images)
    assert not uses


def test_other_draws_than_the_librarys_are_found_out(monkeypatch):
    monkeypatch.setattr(verification, "proven", set())
    monkeypatch.setattr(verification, "rejected", set())
    monkeypatch.setattr(shortcuts.Draws, "up_to", lambda self, most: 0)
    recipe = transforms.Compose(
        [transforms.RandomResizedCrop(8), transforms.RandomHorizontalFlip()]
    )
    compare(lambda: recipe, [picture(at, 40, 30) for at in range(16)])
    crop = transforms.RandomResizedCrop, "RGB", InterpolationMode.BILINEAR
    assert verification.rejected == {crop}
    assert (transforms.RandomHorizontalFlip, "RGB", None) in verification.proven


@pytest.mark.parametrize(
    "given", [{}, {"interpolation": Image.Resampling.BICUBIC}, {"interpolation": 0}], ids=str
)
@both_versions
def test_each_way_to_name_a_filter(module, given, uses, unverified):
    compare(lambda: module.RandomResizedCrop(8, **given), [picture(1, 40, 30)])
    assert uses


@both_versions
@pytest.mark.parametrize("ratio", [(0.2, 0.3), (3, 4), (0.002, 0.004)])
def test_a_crop_that_rounds_to_nothing(module, ratio, unverified):
    images = [picture(1, *size) for size in [(9, 1), (1, 9), (1, 1), (8, 8)]]
    compare(lambda: module.RandomResizedCrop(8, (0.9, 1), ratio), images)


@both_versions
def test_a_bad_setting_raises_after_the_same_draws(module, unverified):
    def outcome():
        torch.manual_seed(0)
        jitter = module.ColorJitter(0.4)
        jitter(picture(1, 40, 30))
        jitter.brightness = 0.5
        with pytest.raises(TypeError):
            jitter(picture(1, 40, 30))
        return torch.rand(1).item()

    assert Scope().run(outcome) == outcome()


@both_versions
def test_steps_that_a_property_draws_are_drawn_once(module):
    class Shuffled(module.Compose):
        @property
        def transforms(self):
            return tuple(self.steps[at] for at in torch.randperm(2))

        @transforms.setter
        def transforms(self, steps):
            self.steps = steps

    compare(lambda: Shuffled([module.Resize(9), module.CenterCrop(7)]), [picture(1, 40, 30)])


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_a_dataset_can_script_the_steps():
    def outcome(prepare):
        steps = torch.nn.Sequential(
            transforms.RandomResizedCrop(8),
            transforms.RandomHorizontalFlip(),
            transforms.ColorJitter(0.4, hue=0.1),
            transforms.RandomGrayscale(),
        )
        prepared = prepare(steps)
        torch.manual_seed(0)
        return prepared(torch.rand(3, 20, 20))

    # The latest torch has the function under this name alone.
    scripted = Scope().run(outcome, torch.jit._script.script)
    torch.testing.assert_close(scripted, outcome(lambda steps: steps))


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("size", [(32, 32), (1, 1), (1, 5)])
def test_a_small_picture_becomes_a_tensor_in_one_pass(mode, size, unverified, monkeypatch):
    image = picture(1, *size).convert(mode)
    recipe = transforms.Compose([transforms.ToTensor(), transforms.Normalize([0.4], [0.3])])
    expected = recipe(image)
    # Normalize would fail without this.
    monkeypatch.setattr(torch.Tensor, "sub_", None)
    assert torch.equal(Scope().run(recipe, image), expected)
