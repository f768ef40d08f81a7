"""Records against torchvision's v2 at the same parameters."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode, v2
from torchvision.transforms.v2 import functional as F

import stoker
from stoker import _core
from stoker import transforms as T
from stoker.samplers.generator import draw_seed
from tests.columns.annotations.scenes import assert_equal, assert_equal_but_for_ties, is_native
from tests.support import MEAN, STD

FORMATS = st.sampled_from(["XYXY", "XYWH", "CXCYWH"])
DTYPES = st.sampled_from([np.float32, np.float64, np.int64, np.int16])
SIDES = st.integers(8, 90)
FILTERS = st.sampled_from(["nearest", "nearest-exact", "bilinear", "bicubic"]).map(
    InterpolationMode
)
FILLS = st.sampled_from([0, {tv_tensors.Mask: 255, "others": 9}, {tv_tensors.Mask: 7}])


def certain(value):
    return value, value


# Steps whose draws can only come out one way.
EXACT_STEPS = st.one_of(
    st.builds(v2.Resize, st.tuples(SIDES, SIDES) | SIDES, FILTERS),
    st.builds(v2.Pad, st.lists(st.integers(0, 9), min_size=4, max_size=4), FILLS),
    st.builds(v2.CenterCrop, st.just((7, 8))),
    st.builds(v2.RandomHorizontalFlip, st.just(1)),
    st.builds(v2.RandomVerticalFlip, st.just(1)),
    st.builds(v2.ConvertBoundingBoxFormat, FORMATS),
    st.builds(v2.SanitizeBoundingBoxes, st.integers(1, 9), st.integers(1, 60)),
    st.builds(v2.ClampBoundingBoxes),
    st.builds(v2.ClampKeyPoints),
    st.builds(v2.ColorJitter, st.floats(0.5, 1.5).map(certain)),
)


def by_v2(recipe, sample):
    """v2 would drop rows of a mask that has one for each box, so the mask skips that step."""
    for step in recipe.transforms:
        mask, sample = sample["mask"], step(sample)
        if isinstance(step, v2.SanitizeBoundingBoxes):
            sample["mask"] = mask
    return sample


@settings(max_examples=150)
@given(st.lists(EXACT_STEPS, min_size=1, max_size=5), st.integers(0, 5), FORMATS, DTYPES)
def test_chains_of_steps_give_v2s_bits(scenes, steps, index, format, dtype):
    recipe = v2.Compose(steps)
    dataset = scenes.dataset(recipe, format=format, dtype=dtype)
    ours, theirs = dataset[index], by_v2(recipe, scenes.sample(index, format, dtype))
    assert is_native(dataset)
    assert_equal(ours, theirs)
    for key in ("mask", "boxes", "points", "labels"):
        assert type(ours[key]) is type(theirs[key])
        assert vars(ours[key]) == vars(theirs[key])


def test_boxes_stay_on_their_pixels_when_center_crop_pads():
    """v2 pads the picture by 1 here, and shifts the boxes by 2."""
    columns = stoker.Images(np.full((1, 4, 4), 9, np.uint8)), stoker.Boxes([[[0, 0, 4, 4]]])
    picture, boxes = stoker.ArrayDataset(*columns, transform=v2.CenterCrop(7))[0]
    assert tuple(boxes[0].tolist()) == picture.getbbox() == (1, 1, 5, 5)


ANGLES = (st.floats(-180, 180, width=32) | st.sampled_from([0.0, 90.0, 180.0, -90.0])).map(certain)
WARPS = st.builds(v2.RandomRotation, ANGLES, expand=st.booleans(), fill=FILLS) | st.builds(
    v2.RandomAffine,
    ANGLES,
    scale=st.floats(0.5, 2, width=32).map(certain),
    shear=st.floats(-30, 30, width=32).map(certain),
    center=st.none() | st.tuples(st.integers(0, 24), st.integers(0, 24)),
    fill=FILLS,
)


@settings(max_examples=60)
@given(WARPS, st.sampled_from([0, 2, 3, 4, 5]), FORMATS)
def test_warps_match_v2(scenes, step, index, format):
    dataset = scenes.dataset(step, format=format)
    ours, theirs = dataset[index], step(scenes.sample(index, format))
    assert is_native(dataset)
    # v2 rounds the size of an expanded mask otherwise than that of its picture.
    assert ours["mask"].shape == ours["image"].size[::-1]
    mask, expected = ours.pop("mask"), theirs.pop("mask")
    assert_equal(ours, theirs, tolerance=1e-4)
    if mask.shape == expected.shape:
        assert_equal_but_for_ties(mask, lambda: step(scenes.sample(index)["mask"]))


RANDOM_STEPS = {
    "RandomCrop": {"size": (40, 36), "padding": 2, "pad_if_needed": True},
    "RandomResizedCrop": {"size": (20, 30)},
    "RandomHorizontalFlip": {},
    "RandomZoomOut": {"side_range": (1.0, 2.0)},
    "ScaleJitter": {"target_size": (50, 60), "scale_range": (0.5, 2.0)},
    "RandomShortestSize": {"min_size": [20, 33, 64], "max_size": 70},
}


def replay(operation, value):
    name, *arguments = operation
    if name == "resize":
        return F.resize(value, arguments[0])
    return getattr(F, name)(value, *arguments[: 1 if name == "pad" else None])


@settings(max_examples=60)
@given(
    st.lists(st.sampled_from(list(RANDOM_STEPS)), min_size=1, max_size=4),
    st.sampled_from([T, v2]),
    st.integers(0, 5),
    st.integers(0, 10**6),
)
def test_random_steps_move_every_field_by_one_draw(scenes, names, module, index, seed):
    def recipe(module):
        return [getattr(module, name)(**RANDOM_STEPS[name]) for name in names]

    dataset, theirs = scenes.dataset(module.Compose(recipe(module))), scenes.sample(index)
    assert is_native(dataset)
    stoker.manual_seed(seed)
    ours = dataset[index]
    stoker.manual_seed(seed)
    steps = [each for step in recipe(T) for each in step._steps()]
    for operation in _core.draw_operations(steps, (3, *theirs["mask"].shape), draw_seed()):
        theirs |= {key: replay(operation, theirs[key]) for key in list(theirs)[:4]}
    assert_equal(ours, theirs, tolerance=1e-5)


@pytest.mark.parametrize(
    "name", ["ScaleJitter", "RandomShortestSize", "RandomZoomOut", "RandomIoUCrop"]
)
def test_the_draws_have_v2s_distribution(scenes, name):
    """The first point shows the shift, and the mask the size."""

    def outcomes(make):
        samples = (make() for _ in range(400))
        return np.array([[*each["mask"].shape, *each["points"][0, 0]] for each in samples], float)

    step, sample = getattr(v2, name)(**RANDOM_STEPS.get(name, {})), scenes.sample(0)
    dataset = scenes.dataset(getattr(T, name)(**RANDOM_STEPS.get(name, {})))
    torch.manual_seed(0)
    ours, theirs = outcomes(lambda: dataset[0]), outcomes(lambda: step(sample))
    spread = theirs.std(0)
    assert (abs(ours.mean(0) - theirs.mean(0)) < 0.25 * spread).all()
    assert (abs(ours.std(0) - spread) < 0.2 * spread).all()


@pytest.mark.parametrize("module", [T, v2])
@pytest.mark.parametrize("format", ["XYXY", "CXCYWH"])
def test_iou_crop_empties_the_boxes_that_v2_empties(scenes, module, format):
    dataset = scenes.dataset(module.RandomIoUCrop(sampler_options=[0.1]), format=format)
    assert is_native(dataset)
    stoker.manual_seed(0)
    for index in [0, 2, 3, 4, 5] * 6:
        ours, sample = dataset[index], scenes.sample(index, format)
        shift = (np.asarray(sample["points"]) - np.asarray(ours["points"]))[0, 0]
        (left, top), (width, height) = shift.round().astype(int).tolist(), ours["image"].size
        corners = scenes.corners[index]
        middles = (corners[:, :2] + corners[:, 2:]) / 2 - (left, top)
        inside = torch.from_numpy(((middles > 0) & (middles < (width, height))).all(1))
        theirs, params = v2.RandomIoUCrop(), {"top": top, "left": left, "height": height}
        params |= {"width": width, "is_within_crop_area": inside}
        theirs.make_params = lambda _, params=params: params
        if ours["image"].size != sample["image"].size:
            assert inside.any()
            assert_equal(ours, theirs(sample))
    # v2 would look for a crop for ever.
    assert_equal(dataset[1], scenes.sample(1, format))


@pytest.mark.parametrize("mode", ["edge", "reflect", "symmetric"])
def test_masks_get_copied_borders_and_boxes_refuse_them(scenes, mode):
    step, columns = v2.Pad([3, 1, 20, 7], padding_mode=mode), scenes.columns()
    dataset = stoker.ArrayDataset({key: columns[key] for key in ("image", "mask")}, transform=step)
    assert_equal(dataset[0], step({key: scenes.sample(0)[key] for key in ("image", "mask")}))
    with pytest.raises(ValueError, match=f'padding_mode "{mode}"'):
        scenes.dataset(step)[0]


def test_a_whole_recipe_with_dictionaries_by_type(scenes):
    kinds = {tv_tensors.Image: torch.float32, tv_tensors.Mask: torch.int64}
    kinds |= {tv_tensors.BoundingBoxes: torch.int32, "others": None}
    recipe = v2.Compose(
        [
            v2.ToImage(),
            v2.Pad(3, fill={tv_tensors.Image: (1, 2, 3), "others": 200}),
            v2.Resize((31, 45)),
            v2.Pad(2, fill={tv_tensors.Mask: 100}),
            v2.RandomApply([v2.RandomHorizontalFlip(1)], p=1),
            v2.SetClampingMode(None),
            v2.CenterCrop((33, 19)),
            v2.ToDtype(kinds, scale=True),
            v2.Normalize(MEAN, STD),
            v2.SanitizeBoundingBoxes(labels_getter=lambda s: (s["labels"], s["points"])),
            v2.ToPureTensor(),
        ]
    )
    dataset = scenes.dataset(recipe)
    assert is_native(dataset)
    for index in range(len(scenes)):
        ours = dataset[index]
        assert_equal(ours, by_v2(recipe, scenes.sample(index)))
        assert {type(value) for value in ours.values()} == {torch.Tensor}


def test_points_are_sanitized_with_their_labels(scenes):
    recipe = v2.Compose([v2.CenterCrop(30), v2.SanitizeKeyPoints(lambda sample: sample["labels"])])
    dataset = scenes.dataset(recipe)
    assert is_native(dataset)
    for index in (2, 3, 4):
        ours, theirs = dataset[index], recipe(scenes.sample(index))
        assert ours["labels"].tolist() == theirs["labels"].tolist()


def identity(sample):
    return sample


def recipes(module):
    return [
        module.Resize((30, 41)),
        module.RandomRotation((25, 25), fill=3),
        module.RandomApply([module.Pad(4, fill=50)], p=1),
        module.RandomHorizontalFlip(1),
        module.ColorJitter((0.5, 0.5)),
        module.CenterCrop((44, 20)),
        module.SanitizeBoundingBoxes(),
        module.ToImage(),
        module.ConvertImageDtype(torch.float32),
        module.Normalize(MEAN, STD),
    ]


@pytest.mark.parametrize("module", [T, v2])
@pytest.mark.parametrize("place", [0, 2, 8])
def test_python_goes_on_where_the_core_stops(scenes, module, place):
    steps = recipes(module)
    native = scenes.dataset(module.Compose(steps), fill=255, format="XYWH")
    mixed = copy.copy(native)
    mixed.transform = module.Compose([*steps[:place], identity, *steps[place:]])
    assert is_native(native)
    (reason,) = stoker.DataLoader(mixed).explain().reasons
    assert f"step {place + 1}, the function identity" in reason
    for index in range(len(scenes)):
        ours = mixed[index]
        assert_equal(ours, native[index], tolerance=1e-4)
        assert (ours["mask"][0] == 255).all()
        assert set(np.unique(ours["mask"])) <= {*range(1, 21), 255}


def test_each_librarys_steps_go_on_from_the_others(scenes):
    steps = [T.Resize((30, 41)), v2.ConvertBoundingBoxFormat("CXCYWH"), T.RandomHorizontalFlip(1)]
    steps += [v2.Pad(3), T.CenterCrop(20), v2.SanitizeBoundingBoxes(), T.ToTensor()]
    native, mixed = (scenes.dataset(T.Compose(first + steps), fill=9) for first in ([], [identity]))
    assert_equal(mixed[0], native[0])
    assert mixed[0]["boxes"].format.value == "CXCYWH"


class Preset:
    def __init__(self, module):
        self.inner = module.Compose([module.RandomHorizontalFlip(1), module.Resize((20, 20))])

    def __call__(self, sample):
        return self.inner(sample)


@pytest.mark.parametrize("module", [T, v2])
def test_a_recipe_inside_the_users_code_moves_the_record(scenes, module):
    preset, expected = Preset(module), Preset(v2)(scenes.sample(0))
    for transform in (preset, lambda sample: preset(sample)):
        assert_equal(scenes.dataset(transform)[0], expected)
