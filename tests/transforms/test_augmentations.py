"""The policies, adjustments and perspective give torchvision's pixels, and draw as it does."""

import collections
import itertools
import math
import random
from unittest import mock

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import datasets
from torchvision import transforms as v1
from torchvision.transforms import v2

import stoker.torch
from stoker import _core
from stoker import transforms as T
from stoker.transforms.descriptions import Input
from stoker.transforms.forms import ARRAY, PICTURE
from stoker.transforms.lowering import lower
from stoker.transforms.operations import pipeline, run_on_picture
from stoker.transforms.recognition import describe
from tests import support
from tests.transforms.helpers import FILTERS, assert_same, called, drawn, natively, picture
from tests.transforms.test_distributions import CALLS, DRAWS, SHAPE, assert_alike

ADJUSTMENTS = {
    "RandomSolarize": (100.5,),
    "RandomPosterize": (3,),
    "RandomAdjustSharpness": (2.5,),
    "RandomAutocontrast": (),
    "RandomEqualize": (),
    "RandomInvert": (),
}
# Elsewhere torch rounds its own sums in another order.
MIX_TOLERANCE = 0 if torch.backends.cpu.get_cpu_capability().startswith("AVX") else 1


@pytest.fixture(autouse=True)
def _seeded():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


def steps_of(transform):
    """As the core gets `transform` after another random step."""
    return describe(transform, Input(PICTURE, "RGB", ARRAY))[0]


def in_core(transform, image, seed):
    """The result, and the operations that made it."""
    steps = steps_of(transform)
    shape = tuple(v2.functional.get_dimensions(image))
    result = run_on_picture(pipeline(image.mode, steps), image, seed)
    return Image.fromarray(result), _core.draw_operations(steps, shape, seed)


def replay(operations, image, module, has_fill=True):
    """What `module`'s functions make of `image`."""
    for name, *arguments in operations:
        arguments = [v1.InterpolationMode(a) if a in FILTERS else a for a in arguments]
        arguments = [None if a == [0.0] and not has_fill else a for a in arguments]
        if name == "affine":
            assert arguments.pop() is (module is v2)
        if name == "perspective":
            arguments = [None, None, *arguments[1:], arguments[0]]
        image = getattr(module.functional, name)(image, *arguments)
    return image


def dull(mode):
    return picture(mode=mode).point(lambda value: 30 + value * value // 400)


@pytest.mark.parametrize("mode", ["L", "RGB"])
@pytest.mark.parametrize("module", [T, v1, v2])
@pytest.mark.parametrize("name", ADJUSTMENTS)
def test_adjustments(name, module, mode):
    transform = getattr(module, name)(*ADJUSTMENTS[name], p=1)
    expected = getattr(v1 if module is T else module, name)(*ADJUSTMENTS[name], p=1)(dull(mode))
    assert expected != dull(mode)
    assert_same(in_core(transform, dull(mode), 0)[0], expected)
    transform.p = 0.3
    steps = steps_of(transform)
    hits = sum(len(_core.draw_operations(steps, SHAPE, seed)) for seed in range(DRAWS))
    assert hits / DRAWS == pytest.approx(0.3, abs=0.035)


def test_sharpness_keeps_alpha():
    image = picture(mode="RGBA")
    assert_same(T.RandomAdjustSharpness(3, 1)(image), v1.RandomAdjustSharpness(3, 1)(image))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
@pytest.mark.parametrize("name", ADJUSTMENTS)
def test_adjustments_on_tensors(name, dtype):
    image = v2.ToDtype(dtype, scale=True)(v2.PILToTensor()(dull("RGB")))
    is_float = dtype.is_floating_point
    arguments = (0.4,) if is_float and name == "RandomSolarize" else ADJUSTMENTS[name]
    ours, theirs = (getattr(module, name)(*arguments, p=1)(image) for module in (T, v2))
    assert_same(ours, theirs, 1e-4 if is_float else 1)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: T.RandomSolarize(128)(np.zeros((3, 4, 4), np.float32)), TypeError, "at most 1"),
        (lambda: T.RandomPosterize(9)(picture()), ValueError, "at most 8"),
        (lambda: T.RandomInvert(2), ValueError, "between 0 and 1"),
        (lambda: T.RandomEqualize()(picture(mode="RGBA")), ValueError, "mode RGBA"),
        (lambda: T.RandomPerspective(1.5), ValueError, "distortion_scale"),
        (lambda: T.RandomPhotometricDistort(hue=(0, 1))(picture()), ValueError, "hue"),
        (lambda: T.AutoAugment("mnist"), ValueError, "mnist"),
        (lambda: T.AugMix(alpha=0)(picture()), ValueError, "alpha"),
        (lambda: T.AugMix(mixture_width=10**9)(picture()), ValueError, "mixture_width"),
        (lambda: T.AugMix(interpolation="bicubic")(picture()), ValueError, "nearest or bilinear"),
    ],
)
def test_bad_settings_are_refused(call, error, words):
    with pytest.raises(error, match=words):
        call()


@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA"])
def test_photometric_distortion(mode):
    image = picture(mode=mode)
    for seed in range(30):
        result, operations = in_core(v2.RandomPhotometricDistort(p=0.7), image, seed)
        assert_same(result, replay(operations, image, v2))


def test_photometric_distortion_draws():
    names = ["brightness", "contrast", "saturation", "hue"]
    reference = v2.RandomPhotometricDistort(saturation=(0.1, 0.4), p=0.7)
    steps = steps_of(reference)

    def ours(seed):
        found = dict(_core.draw_operations(steps, SHAPE, seed))
        order = [name for name in found if name in ("adjust_contrast", "adjust_hue")]
        factors = [found.get(f"adjust_{name}", -1) for name in names]
        is_late = order == ["adjust_hue", "adjust_contrast"]
        return [*factors, is_late, *found.get("permute_channels", [-1] * 3)]

    def theirs():
        found = reference.make_params([torch.zeros(SHAPE)])
        factors = [found[f"{name}_factor"] or -1 for name in names]
        is_late = -1 not in factors[1::2] and not found["contrast_before"]
        order = found["channel_permutation"]
        return [*factors, is_late, *([-1] * 3 if order is None else order.tolist())]

    assert_alike(ours, theirs)


@pytest.mark.parametrize(
    ("mode", "interpolation"),
    [
        *itertools.product(["L", "RGB", "RGBA"], ["nearest", "bilinear", "bicubic"]),
        ("I;16", "nearest"),
    ],
)
def test_perspective(mode, interpolation):
    for seed in range(20):
        transform = v2.RandomPerspective(seed / 19, 1, v1.InterpolationMode(interpolation), 9)
        image = picture(20 + 3 * seed, 41, mode)
        result, operations = in_core(transform, image, seed)
        assert len(operations) == 1
        assert_same(result, replay(operations, image, v2))


def corners_of(coefficients, width, height):
    """Where the image's corners end up."""
    inverse = np.linalg.inv(np.reshape([*coefficients, 1], (3, 3)))
    points = inverse @ [[0, width - 1, width - 1, 0], [0, 0, height - 1, height - 1], [1] * 4]
    return np.rint(points[:2] / points[2]).T.astype(int).tolist()


def test_perspective_draws():
    transform, (_, height, width) = T.RandomPerspective(0.7, 1), SHAPE
    start = v1.RandomPerspective.get_params(width, height, 0)[0]
    for seed in range(50):
        coefficients = drawn(transform, SHAPE, seed)[0][1]
        end = corners_of(coefficients, width, height)
        expected = v1.functional._get_perspective_coeffs(start, end)
        assert coefficients == pytest.approx(expected, rel=2e-7, abs=1e-9)
    assert_alike(
        lambda seed: np.ravel(corners_of(drawn(transform, SHAPE, seed)[0][1], width, height)),
        lambda: np.ravel(v1.RandomPerspective.get_params(width, height, 0.7)[1]),
    )
    assert sum(len(drawn(T.RandomPerspective(p=0.3), SHAPE, seed)) for seed in range(DRAWS)) == (
        pytest.approx(0.3 * DRAWS, rel=0.12)
    )


def test_perspective_leaves_a_single_row():
    assert_same(T.RandomPerspective(p=1)(picture(9, 1)), picture(9, 1))


@pytest.mark.parametrize(
    "transform", [T.RandomPerspective(0.6, 1, fill=1), T.RandomPhotometricDistort(p=0.9)], ids=repr
)
def test_on_float_tensors(transform):
    image = v1.ToTensor()(picture())
    for seed in range(8):
        expected = replay(drawn(transform, image.shape, seed), image, v2)
        assert_same(called(transform, image, seed), expected, 1e-4)


@pytest.mark.parametrize("module", [v1, v2])
@pytest.mark.parametrize("policy", v1.AutoAugmentPolicy)
def test_auto_augment(policy, module):
    assert T.AutoAugment(policy).policies == v1.AutoAugment(policy).policies
    transform = module.AutoAugment(policy, v1.InterpolationMode.BILINEAR, [9, 99, 199])
    for seed in range(60):
        result, operations = in_core(transform, picture(), seed)
        assert_same(result, replay(operations, picture(), module))


def test_auto_augment_follows_an_edited_table():
    transform = v1.AutoAugment()
    transform.policies = [(("Invert", 1.0, None), ("Posterize", 1.0, 9))]
    assert_same(in_core(transform, picture(), 0)[0], transform(picture()))
    transform.policies = [(("Blur", 1.0, None),)]
    assert "one of ShearX" in lower(v1.Compose([v1.RandomCrop(9), transform]), "RGB").reason


def mixed_by_torchvision(transform, image, weights, chains, module):
    """`transform`'s own `forward`, with these shares and chains in place of its draws."""
    shares = [torch.tensor([[weights[0], 1.0]]), torch.tensor([weights[1:]])]
    pending = iter(chains)

    def run_chain(*arguments, **_):
        batch = next(item for item in arguments if torch.is_tensor(item))
        return replay(next(pending), batch[0], module, transform.fill is not None)[None]

    place = (
        (v1.autoaugment, "_apply_op")
        if module is v1
        else (transform, "_apply_image_or_video_transform")
    )
    with (
        mock.patch.multiple(
            transform, chain_depth=1, _sample_dirichlet=mock.Mock(side_effect=shares)
        ),
        mock.patch.object(*place, run_chain),
    ):
        return transform(image)


@pytest.mark.parametrize("module", [v1, v2])
@pytest.mark.parametrize(
    ("mode", "interpolation", "fill"),
    [
        ("RGB", "bilinear", None),
        ("RGB", "bilinear", [9, 99.5, 255]),
        ("RGB", "nearest", [9, 99, 255]),
        ("L", "bilinear", [70]),
        ("L", "nearest", None),
    ],
)
def test_aug_mix(module, mode, interpolation, fill):
    transform = module.AugMix(10, 2, 3, 0.7, True, v1.InterpolationMode(interpolation), fill)
    for seed in range(40):
        image = dull(mode).crop((0, 0, 53 - seed, 41 - seed))
        result, [(_, weights, chains)] = in_core(transform, image, seed)
        expected = mixed_by_torchvision(transform, image, weights, chains, module)
        assert_same(result, expected, MIX_TOLERANCE)


def test_aug_mix_on_tensors():
    image, reference = v2.PILToTensor()(dull("RGB")), v1.AugMix(chain_depth=1)
    for seed in range(20):
        [(_, weights, chains)] = drawn(T.AugMix(chain_depth=1), image.shape, seed)
        expected = mixed_by_torchvision(reference, image, weights, chains, v1)
        assert_same(called(T.AugMix(chain_depth=1), image, seed), expected, 1)


@pytest.mark.parametrize("alpha", [0.2, 1.0, 7.0])
def test_aug_mix_shares(alpha):
    def theirs():
        own, rest = torch._sample_dirichlet(torch.full((2,), alpha))
        return [own, *(rest * torch._sample_dirichlet(torch.full((3,), alpha)))]

    assert_alike(lambda seed: drawn(T.AugMix(alpha=alpha), SHAPE, seed)[0][1], theirs)


@pytest.mark.parametrize("module", [v1, v2])
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        *(("AutoAugment", (policy,)) for policy in v1.AutoAugmentPolicy),
        ("AugMix", (7, 2)),
        ("AugMix", (3, 1, 2, 1.0, False)),
    ],
)
def test_the_policies_draw_the_very_same_operations(module, name, arguments):
    transform, calls = getattr(module, name)(*arguments), CALLS | {"invert": ()}
    steps, theirs, count = steps_of(transform), collections.Counter(), 1200

    def recorder(function):
        def record(image, *values, **named):
            given = (named[key] for key in calls[function] if key in named)
            theirs[function, *np.hstack([0, *values, *given])] += 1
            return image

        return record

    with mock.patch.multiple(module.functional, **{each: recorder(each) for each in calls}):
        for _ in range(count):
            transform(Image.new("L", (30, 20)))
    lists = [_core.draw_operations(steps, (1, 20, 30), seed) for seed in range(count)]
    if name == "AugMix":
        lists = [chain for [(_, _, chains)] in lists for chain in chains]
    ours = collections.Counter(
        (function, *np.hstack([0, *values[: len(calls[function])]]))
        for function, *values in itertools.chain(*lists)
    )
    assert ours.total() == pytest.approx(theirs.total(), rel=0.08)
    for key in ours | theirs:
        assert abs(ours[key] - theirs[key]) < 4 * math.sqrt(ours[key] + theirs[key]), key


@pytest.mark.parametrize("module", [T, v1, v2])
def test_random_order(module):
    transform = module.RandomOrder([module.Pad(1, fill) for fill in (1, 2, 3)])
    dot = Image.new("L", (1, 1))
    runs = [lambda seed: in_core(transform, dot, seed)[0]]
    runs += [lambda seed: called(transform, dot, seed)] * (module is T)
    for run in runs:
        orders = collections.Counter(tuple(np.asarray(run(seed))[3, :3]) for seed in range(600))
        assert orders.keys() == set(itertools.permutations((1, 2, 3)))
        assert min(orders.values()) > 60


@pytest.mark.parametrize(
    ("members", "shape"),
    [
        ([T.RandomInvert(), T.RandomCrop(8)], [8, 8, 3]),
        ([T.Pad(1), T.RandomCrop(8)], None),
        ([T.CenterCrop(9), T.CenterCrop(8)], None),
    ],
)
def test_random_order_knows_its_size_only_if_the_order_does_not_matter(members, shape):
    assert lower(T.RandomOrder(members), "RGB").pipeline.fixed_shape == shape
    natively(T.RandomOrder(members), picture())


def random_steps(module):
    steps = [getattr(module, name)(*arguments) for name, arguments in ADJUSTMENTS.items()]
    steps += [module.AutoAugment(), module.AugMix(), module.RandomPerspective()]
    steps += [module.RandomOrder([module.RandomHorizontalFlip(), module.ColorJitter(0.5)])]
    steps += [module.RandomApply([module.RandomCrop(24), module.RandomInvert()])]
    return [*steps, v2.RandomPhotometricDistort()]


def name_of(step):
    return f"{type(step).__module__.split('.')[2]}.{type(step).__name__}"


@pytest.mark.parametrize("step", [*random_steps(v1), *random_steps(v2)], ids=name_of)
def test_a_recipe_that_draws_first_in_these_steps_equals_torchs(folder, step):
    recipe = v1.Compose([v1.Resize((24, 24)), step, v1.RandomHorizontalFlip(), v1.ToTensor()])
    dataset, results = datasets.ImageFolder(folder, recipe), []
    for kind in (torch.utils.data.DataLoader, stoker.torch.DataLoader):
        torch.manual_seed(1)
        random.seed(1)
        results.append(list(loader := kind(dataset, 8, shuffle=True)))
    support.assert_same(*results)
    assert "keeps torch's very draws" in str(loader.explain())


@pytest.mark.parametrize("step", [*random_steps(v1), *random_steps(v2)], ids=name_of)
def test_a_recipe_that_uses_stokers_stream_is_native_throughout(folder, step):
    recipe = v1.Compose([v1.RandomResizedCrop(24), step, v1.ToTensor()])
    dataset = datasets.ImageFolder(folder, recipe)
    loaders = [
        stoker.DataLoader(dataset, 8, num_workers=workers, generator=support.seeded())
        for workers in (0, 2)
    ]
    assert loaders[0].explain().native
    support.assert_same(*map(list, loaders))
    assert not stoker.DataLoader(dataset, 8, augmentation="torch").explain().native


def test_stokers_own_classes_are_native_anywhere():
    assert lower(T.Compose([T.AutoAugment(), v2.RandomInvert()]), "RGB").rest is None
    assert lower(T.RandomOrder([v1.AugMix()]), "RGB").rest is None
