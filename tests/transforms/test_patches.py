"""A step that would not do what its library shipped runs as written."""

import collections
import copy
import functools
import itertools
from unittest import mock

import pytest
import torch
from PIL import Image, ImageOps
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import _functional_pil, autoaugment, v2
from torchvision.transforms.v2.functional._utils import _KERNEL_REGISTRY

from stoker import transforms as T
from stoker._util.patching import patched_method
from stoker.transforms.lowering import lower
from tests.transforms.helpers import assert_same, natively, picture


def reason(step):
    return lower(step, "RGB").reason


def disguised(function):
    return functools.wraps(function)(lambda *args, **named: function(*args, **named))


CODE = [
    (v1.RandAugment(), v1.RandAugment, "_augmentation_space"),
    (v1.TrivialAugmentWide(), autoaugment, "_apply_op"),
    (v1.RandAugment(), ImageOps, "equalize"),
    (v1.Resize(9), v1.functional, "resize"),
    (v1.RandomResizedCrop(9), _functional_pil, "crop"),
    (v1.Resize(9), Image.Image, "resize"),
    (v1.ToTensor(), v1.functional, "to_tensor"),
    (v1.Pad(1), torch.nn.Module, "_call_impl"),
    (v2.RandAugment(), v2.RandAugment, "_apply_image_or_video_transform"),
    (v2.RandAugment(), v2.RandAugment, "_get_random_item"),
    (v2.ColorJitter(0.1), v2.functional, "adjust_hue"),
    (v2.Resize(9), v2.Transform, "_call_kernel"),
    (v2.RandomErasing(), v2.Transform, "_call_kernel"),
    (v2.Resize(9), v2.Resize, "_needs_transform_list"),
    (v2.Resize(9), v2.Transform, "check_inputs"),
    (T.Resize(9), T.Resize, "_on_picture"),
]


@pytest.mark.parametrize(("step", "owner", "name"), CODE, ids=[row[2] for row in CODE])
def test_replaced_code_is_found_however_deep_it_is_called(step, owner, name):
    assert reason(step) is None
    original = getattr(owner, name)
    wrappers = [disguised(original), mock.Mock(), functools.partial(original)]
    for replacement in wrappers:
        with mock.patch.object(owner, name, replacement):
            assert f"replaced {name}" in reason(step)
    assert reason(step) is None
    if isinstance(owner, type) and isinstance(step, owner):
        with mock.patch.object(step, name, disguised(original)):
            assert f"replaced {name}" in reason(step)


def test_the_librarys_own_code_in_another_place_is_a_replacement():
    with mock.patch.object(v1.functional, "hflip", v1.functional.vflip):
        assert "replaced hflip" in reason(v1.RandomHorizontalFlip())
        assert reason(v1.RandomVerticalFlip()) is None
    with mock.patch.object(v1.RandomHorizontalFlip, "forward", v1.RandomVerticalFlip.forward):
        assert "replaced forward" in reason(v1.RandomHorizontalFlip())


def test_a_property_in_place_of_a_setting_is_a_replacement():
    step, sizes = v1.CenterCrop(4), itertools.count(4)
    with mock.patch.object(v1.CenterCrop, "size", property(lambda _: next(sizes)), create=True):
        assert "replaced size" in reason(step)


def test_only_kernels_for_pictures_count():
    class Depth(tv_tensors.TVTensor):
        pass

    kernels = _KERNEL_REGISTRY[v2.functional.resize]
    with mock.patch.dict(kernels):
        v2.functional.register_kernel("resize", Depth)(lambda depth, *_, **__: depth)
        assert reason(v2.Resize(9)) is None
        kernels[Image.Image] = lambda image, *_, **__: image
        assert "replaced" in reason(v2.Resize(9))
    assert reason(v2.Resize(9)) is None


EDITS = {
    "stronger": lambda space: space.update(Rotate=(lambda bins, *_: torch.ones(bins), True)),
    "unsigned": lambda space: space.update(Rotate=(space["Rotate"][0], False)),
    "borrowed": lambda space: space.update(Rotate=space["Brightness"]),
    "swapped": lambda space: space.update(Rotate=space["ShearX"], ShearX=space["Rotate"]),
    "reordered": lambda space: space.update(Rotate=space.pop("Rotate")),
    "renamed": lambda space: space.update(Invert=space.pop("Equalize")),
    "wider": lambda space: space.update(v2.TrivialAugmentWide._AUGMENTATION_SPACE),
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_table_of_augmentations_runs_as_written(edit):
    step = v2.RandAugment()
    with mock.patch.dict(v2.RandAugment._AUGMENTATION_SPACE):
        EDITS[edit](v2.RandAugment._AUGMENTATION_SPACE)
        assert "operations of its own" in reason(step)
    step._AUGMENTATION_SPACE = copy.deepcopy(step._AUGMENTATION_SPACE)
    assert reason(step) is None


def test_the_types_that_v2_transforms_are_honoured():
    step = v2.Resize(9)
    step._transformed_types = (torch.Tensor,)
    assert_same(natively(step, picture()), step(picture()))
    step._transformed_types = (lambda image: image.width > 50,)
    assert "choice of types" in reason(step)


def test_a_list_that_changes_as_it_is_read_runs_as_written():
    class Rotating(list):
        def __iter__(self):
            self.append(self.pop(0))
            return super().__iter__()

    assert "sequence" in reason(v1.Compose(Rotating([v1.Pad(1), v1.Resize(9)])))
    assert reason(v1.Compose(collections.deque([v1.Pad(1)]))) is None


@pytest.fixture(params=[torch.float64, torch.float16, torch.bfloat16], ids=str)
def default_dtype(request):
    torch.set_default_dtype(request.param)
    yield request.param
    torch.set_default_dtype(torch.float32)


def test_to_tensor_yields_the_default_dtype(default_dtype):
    expected = v1.ToTensor()(picture())
    for step in (T.ToTensor(), v1.ToTensor()):
        if default_dtype is not torch.bfloat16:
            result = natively(step, picture(), tensors=True)
            torch.testing.assert_close(result, expected, rtol=0, atol=0)
        rest = lower(T.Compose([lambda image: image, step, lambda x: x]), "RGB", tensors=True).rest
        torch.testing.assert_close(rest(picture()), expected, rtol=0, atol=0)
    assert natively(T.ToTensor(), picture()).dtype == "float32"


@pytest.mark.parametrize("step", [v1.RandAugment(), v2.TrivialAugmentWide(), v2.RandomErasing()])
def test_steps_that_compute_in_the_default_dtype_run_as_written(default_dtype, step):
    assert "default dtype" in reason(step)


def test_what_a_samplers_method_relies_on_counts():
    data = torch.utils.data
    sampler = data.RandomSampler(range(4))
    assert patched_method(sampler, "__iter__") is None
    with mock.patch.object(data.RandomSampler, "num_samples", property(lambda _: 2)):
        assert patched_method(sampler, "__iter__") == "num_samples"
    with mock.patch.object(data.RandomSampler, "__iter__", data.SequentialSampler.__iter__):
        assert patched_method(sampler, "__iter__") == "__iter__"
    assert patched_method([], "__getitem__", "__getitems__") is None
