"""What runs natively, what runs as written, and that the two together equal the whole."""

import pickle
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import models, tv_tensors
from torchvision import transforms as v1
from torchvision.transforms import v2

from stoker import transforms as T
from stoker.transforms.lowering import lower, run_on_picture
from tests.transforms.helpers import MEAN, STD, assert_same, natively, picture
from tests.versions import OLD_TORCH

#: Arguments with which each transform has only one result.
FIXED = {
    "Resize": (30,),
    "CenterCrop": (20,),
    "RandomResizedCrop": (16, (2, 2)),
    "RandomCrop": ((45, 57), (1, 4, 3, 0), False, 9),
    "Pad": ((1, 2, 3, 4), 5),
    "RandomHorizontalFlip": (1,),
    "RandomVerticalFlip": (1,),
    "RandomRotation": ((25, 25),),
    "RandomAffine": ((25, 25), None, (1.5, 1.5), (5, 5, 8, 8)),
    "Grayscale": (3,),
    "RandomGrayscale": (1,),
    "ColorJitter": (0, (0.5, 0.5)),
    "GaussianBlur": ((1, 1),),
    "RandAugment": (0,),
}


def whole(lowered, image):
    sample = lowered.present(run_on_picture(lowered.pipeline, image, 0))
    return sample if lowered.rest is None else lowered.rest(sample)


@pytest.mark.parametrize("module", [v1, v2])
@pytest.mark.parametrize("name", FIXED)
def test_torchvisions_steps_are_native_on_pictures(module, name):
    transform = getattr(module, name)(*FIXED[name])
    assert_same(natively(transform, picture()), transform(picture()))
    assert_same(getattr(T, name)(*FIXED[name])(picture()), transform(picture()))


@pytest.mark.parametrize("module", [v1, v2])
@pytest.mark.parametrize("first", [v1.ToTensor(), v1.PILToTensor(), v2.ToImage()], ids=repr)
@pytest.mark.parametrize("name", FIXED)
def test_torchvisions_steps_on_tensors_give_torchvisions_result(module, first, name):
    recipe = v2.Compose([first, getattr(module, name)(*FIXED[name])])
    lowered = lower(recipe, "RGB")
    assert_same(whole(lowered, picture()), recipe(picture()))
    if name in ("CenterCrop", "RandomCrop", "Pad", "RandomHorizontalFlip", "RandomVerticalFlip"):
        assert lowered.rest is None


@pytest.mark.parametrize(
    ("steps", "kind"),
    [
        ([], Image.Image),
        ([v2.ToDtype(torch.float32), v2.Identity(), v2.RandomErasing(0)], Image.Image),
        (
            [v2.ToImage(), v2.Resize(9), v2.ToDtype(torch.float32, True), v2.Normalize(MEAN, STD)],
            tv_tensors.Image,
        ),
        (
            [
                v2.ToImage(),
                v2.ToDtype({tv_tensors.Image: torch.half, "others": None}),
                v2.ToPureTensor(),
            ],
            torch.Tensor,
        ),
        (
            [v2.PILToTensor(), v2.ConvertImageDtype(), v1.RandomErasing(0), v2.ToImage()],
            tv_tensors.Image,
        ),
        ([v2.ToImage(), v2.Pad(2, {tv_tensors.Image: 7, "others": 0})], tv_tensors.Image),
        (
            [v1.RandomApply(torch.nn.ModuleList([v1.Pad(1)]), 1), v2.RandomChoice([v2.Pad(2)])],
            Image.Image,
        ),
        ([models.ResNet50_Weights.IMAGENET1K_V2.transforms()], torch.Tensor),
        ([models.EfficientNet_B0_Weights.IMAGENET1K_V1.transforms()], torch.Tensor),
    ],
)
def test_results_have_torchvisions_type(steps, kind):
    if OLD_TORCH and v2.Resize in map(type, steps):
        pytest.skip("this torchvision's resizing of tensors runs as written")
    ours, expected = natively(v1.Compose(steps), picture()), v1.Compose(steps)(picture())
    assert type(ours) is type(expected) is kind
    assert_same(ours, expected)


def test_no_transform_is_an_empty_pipeline():
    lowered = lower(None, "I;16")
    assert (lowered.is_picture, lowered.dtype, lowered.rest, lowered.reason) == (
        True,
        np.uint16,
        None,
        None,
    )


@pytest.mark.parametrize("tensors", [False, True])
def test_an_unknown_step_splits_the_recipe(tensors):
    recipe = T.Compose(
        [T.Resize(30), T.Compose([T.CenterCrop(20), T.Lambda(Image.Image.copy)]), T.ToTensor()]
    )
    lowered = lower(recipe, "RGB", tensors=tensors)
    assert lowered.reason == "step 3, a Lambda, is not a native transform"
    assert (lowered.pipeline.fixed_shape, lowered.is_picture) == ([20, 20, 3], True)
    result = pickle.loads(pickle.dumps(lowered.rest))(
        natively(T.Compose([T.Resize(30), T.CenterCrop(20)]), picture())
    )
    assert type(result) is (torch.Tensor if tensors else np.ndarray)
    assert_same(result, v1.Compose([v1.Resize(30), v1.CenterCrop(20), v1.ToTensor()])(picture()))


@pytest.mark.parametrize("first", [T.Pad(0), T.Lambda(Image.Image.copy)], ids=repr)
def test_torchvision_gets_tensors_from_stokers_conversions(first):
    recipe = T.Compose([first, T.ToTensor(), v2.RandomInvert(1)])
    expected = v2.RandomInvert(1)(v1.ToTensor()(picture()))
    assert torch.equal(whole(lower(recipe, "RGB"), picture()), expected)
    assert torch.equal(recipe(picture()), expected)


@pytest.mark.parametrize("module", [T, v1, v2])
def test_edits_in_place_are_seen(module):
    recipe = module.Compose([module.CenterCrop(20)])
    assert natively(recipe, picture()).size == (20, 20)
    recipe.transforms[0].size = (8, 9)
    assert natively(recipe, picture()).size == (9, 8)
    recipe.transforms.append(module.Pad(1))
    assert natively(recipe, picture()).size == (11, 10)


def test_edits_that_v2_ignores_are_ignored():
    transform = v2.Pad(2, fill=1)
    transform.fill = 200
    assert_same(natively(transform, picture()), transform(picture()))
    assert transform.fill == 200


@pytest.mark.parametrize("module", [T, v1, v2])
def test_subclasses_and_overridden_methods_run_as_written(module):
    class Resize(module.Resize):
        def forward(self, image):
            return super().forward(image).rotate(180)

    patched = module.Resize(9)
    patched.forward = lambda image: image.resize((2, 2))
    for step in (Resize(9), patched, module.RandomApply([patched], 1)):
        lowered = lower(module.Compose([module.Pad(1), step]), "RGB")
        assert lowered.rest.steps == (step,)
        assert_same(whole(lowered, picture()), step(v1.Pad(1)(picture())))


def test_hooks_and_patched_classes_run_as_written():
    hooked = v2.Compose([v2.Resize(9)])
    hooked.register_forward_hook(lambda *_: None)
    assert lower(hooked, "RGB").reason == "step 1, a Compose, has hooks"
    with torch.nn.modules.module.register_module_forward_pre_hook(lambda *_: None):
        assert "hooks" in lower(v1.Resize(9), "RGB").reason
    with mock.patch.object(v1.RandomCrop, "get_params", staticmethod(lambda *_: (0, 0, 1, 1))):
        assert "replaced get_params" in lower(v1.RandomCrop(9), "RGB").reason
    with mock.patch.object(T.Resize, "forward", lambda _, image: image):
        assert "replaced forward" in lower(T.Resize(9), "RGB").reason
    fewer = v2.RandAugment()
    fewer._AUGMENTATION_SPACE = {"Identity": fewer._AUGMENTATION_SPACE["Identity"]}
    assert "operations of its own" in lower(fewer, "RGB").reason


def test_a_missing_private_name_falls_back():
    transform = v2.RandomResizedCrop(8)
    del transform._log_ratio
    assert lower(transform, "RGB").rest.steps == (transform,)


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ([T.RandomApply([T.Grayscale(1)])], "only some samples"),
        ([T.ToTensor(), T.Resize(9)], "only as uint8"),
        ([T.ToTensor(), T.ColorJitter(0.1)], "pictures only"),
        ([T.ToTensor(), T.Pad(1, 0.5), T.Pad(1, padding_mode="edge")], "filled in"),
        ([T.ToImage(), T.ToDtype("int64")], "int64"),
    ],
)
def test_stokers_steps_that_are_not_native_still_work(steps, words):
    lowered = lower(T.Compose(steps), "RGB")
    assert words in lowered.reason
    assert lowered.rest.steps == (steps[-1],)
    with mock.patch("stoker.samplers.generator.draw_seed", return_value=1):
        assert_same(whole(lowered, picture()), v1.Compose(steps)(picture()))


def test_stokers_steps_after_an_unknown_one_make_one_pass():
    def recipe(module):
        ending = [module.CenterCrop(20), module.ToTensor(), module.Normalize(MEAN, STD)]
        return module.Compose([lambda image: image.rotate(90), *ending])

    image = Image.effect_mandelbrot((40, 30), (-2, -1, 1, 1), 50).convert("RGB")
    with mock.patch("stoker.transforms.lowering.run_on_picture", wraps=run_on_picture) as passes:
        np.testing.assert_array_equal(recipe(T)(image), recipe(v1)(image))
    assert [call.args[0].dtype for call in passes.call_args_list] == ["float32"]


def test_to_image_leaves_what_is_already_converted():
    recipe = T.Compose([T.ToTensor(), lambda array: array, T.ToImage()])
    assert recipe(Image.new("RGB", (6, 8))).shape == (3, 8, 6)


def test_only_random_steps_draw_a_seed():
    with mock.patch("stoker.samplers.generator.draw_seed", return_value=1) as draw_seed:
        T.Compose([T.Resize(9), T.ToTensor(), T.Resize(5), T.Normalize(MEAN, STD)])(picture())
        assert draw_seed.call_count == 0
        T.Compose([T.RandomCrop(9), T.RandomHorizontalFlip()])(picture())
        assert draw_seed.call_count == 1


def test_torch_is_not_imported():
    script = """
import sys, PIL.Image, stoker.transforms as T
T.Compose([T.RandomCrop(4), T.ToTensor(), T.Resize(2)])(PIL.Image.new("L", (9, 9)))
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_without_draws_the_pipeline_ends_before_the_first_random_step():
    steps = [v1.Resize(30), v1.RandomCrop(20), v1.ToTensor()]
    lowered = lower(v1.Compose(steps), "RGB", draws=False)
    assert lowered.reason == "step 2, a RandomCrop, makes its own random draws"
    assert (lowered.is_random, lowered.rest.steps) == (False, tuple(steps[1:]))
    torch.manual_seed(3)
    expected = v1.Compose(steps)(picture())
    torch.manual_seed(3)
    assert_same(whole(lowered, picture()), expected)
    assert lower(v1.Compose(steps[::2]), "RGB", draws=False).rest is None
