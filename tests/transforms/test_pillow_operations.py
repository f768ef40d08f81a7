"""The operations that stand for Pillow's own calls, against Pillow."""

import contextlib
import math
import random

import numpy as np
import pytest
import torch
from PIL import Image, ImageEnhance, ImageFilter, ImageOps
from torchvision.transforms import functional

from stoker.transforms.operations import pipeline, run_on_picture
from tests.transforms.helpers import MEAN, STD, picture

MODES = ["L", "RGB", "RGBA"]
FILTERS = ["nearest", "bilinear", "bicubic", "box", "hamming", "lanczos"]
KERNELS = [
    "SMOOTH",
    "SHARPEN",
    "DETAIL",
    "EDGE_ENHANCE",
    "EDGE_ENHANCE_MORE",
    "EMBOSS",
    "FIND_EDGES",
    "CONTOUR",
]


def run(operations, image):
    return run_on_picture(pipeline(image.mode, operations), image)


def side(rng):
    return rng.choice([rng.randint(1, 4), rng.randint(1, 20), rng.randint(20, 90)])


def any_picture(rng):
    image = picture(side(rng), side(rng), rng.choice(MODES), rng.getrandbits(32))
    # Flat areas and plain slopes put results on the very edge between two levels.
    return (
        image.resize((3, 2)).resize(image.size, rng.choice([0, 2])) if rng.random() < 0.3 else image
    )


def any_color(rng, image):
    return tuple(rng.randrange(256) for _ in image.getbands())


def resampling(name):
    return Image.Resampling[name.upper()]


# Each of these draws an operation, and returns it with Pillow's result.


def convert(rng, image):
    mode = rng.choice(MODES)
    return ("convert", mode), image.convert(mode)


def crop(rng, image):
    (left, right), (top, bottom) = (sorted(rng.sample(range(n + 1), 2)) for n in image.size)
    return ("crop", top, left, bottom - top, right - left), image.crop((left, top, right, bottom))


def resize(rng, image):
    size, name = [rng.choice([n, side(rng), side(rng)]) for n in image.size], rng.choice(FILTERS)
    return ("resize", size[::-1], name), image.resize(size, resampling(name))


def resize_box(rng, image):
    def axis(length):
        start, end = sorted(rng.sample(range(length + 1), 2))
        if rng.random() < 0.3:
            shift = rng.choice([0, 0, 0.25, 1e-9]) if end < length else 0
            return start + shift, end + shift, end - start
        fractions = start + rng.random() * 0.4, end - rng.random() * 0.4
        return *rng.choice([(0, length), (start, end), fractions]), rng.choice([length, side(rng)])

    (left, right, width), (top, bottom, height) = map(axis, image.size)
    name, box = rng.choice(FILTERS), (left, top, right, bottom)
    resized = image.resize((width, height), resampling(name), box)
    return ("resize_box", (height, width), name, box), resized


def point(rng, image):
    table = rng.randbytes(256 * len(image.getbands()))
    if rng.random() < 0.5:
        table = table[:256] * len(image.getbands())
    return ("point", table), image.point(list(table))


def transpose(rng, image):
    methods = {"transpose": "TRANSPOSE", "hflip": "FLIP_LEFT_RIGHT", "vflip": "FLIP_TOP_BOTTOM"}
    name = rng.choice(list(methods))
    return (name,), image.transpose(Image.Transpose[methods[name]])


def pad(rng, image):
    margins, fill = tuple(rng.choice([0, 1, 3, 20]) for _ in range(4)), any_color(rng, image)
    return ("pad", margins, fill, "constant"), ImageOps.expand(image, margins, fill)


def transform_affine(rng, image):
    a, b, d, e = (rng.choice([0, 1, -1, 0.5, rng.uniform(-2, 2)]) for _ in range(4))
    c, f = (rng.choice([0, rng.randint(-n, n), rng.uniform(-n, n)]) for n in image.size)
    shapes = [
        (a, b, c, d, e, f),
        (a, 0, c, 0, e, f),
        (1, 0, c, 0, 1, f),
        (1, b, 0, 0, 1, 0),
        (1, 0, 0, d, 1, 0),
        # Too far for fixed point.
        (a, b, c, d, 40000.3, -20000),
    ]
    data, name, fill = rng.choice(shapes), rng.choice(FILTERS[:3]), any_color(rng, image)
    size = rng.choice([image.size, (side(rng), side(rng))])
    result = image.transform(size, Image.Transform.AFFINE, data, resampling(name), fillcolor=fill)
    return ("transform_affine", size[::-1], data, name, fill), result


def any_radii(rng):
    radii = [0, 1, rng.uniform(0, 2), rng.uniform(0, 7), rng.uniform(0, 200), rng.uniform(0, 9e5)]
    return tuple(rng.choices(radii, k=2))


def box_blur(rng, image):
    radii, passes = any_radii(rng), rng.randint(1, 4)
    return ("box_blur", radii, passes), image._new(image.im.box_blur(radii, passes))


def gaussian_blur(rng, image):
    radii = any_radii(rng)
    return ("pillow_gaussian_blur", radii), image.filter(ImageFilter.GaussianBlur(radii))


def filter_3x3(rng, image):
    weights = [rng.choice([rng.randint(-3, 5), rng.uniform(-1, 2)]) for _ in range(9)]
    own = ImageFilter.Kernel((3, 3), weights, rng.choice([6, 10, -2.7]), rng.choice([0, 0.5, 99.9]))
    kernel = rng.choice([own, getattr(ImageFilter, rng.choice(KERNELS))])
    _, divisor, offset, weights = kernel.filterargs
    return ("filter_3x3", weights, divisor, offset), image.filter(kernel)


def enhance(rng, image):
    enhancers = {
        "brightness": ImageEnhance.Brightness,
        "contrast": ImageEnhance.Contrast,
        "saturation": ImageEnhance.Color,
        "sharpness": ImageEnhance.Sharpness,
    }
    name = rng.choice(list(enhancers)[: 3 if image.mode == "RGBA" else 4])
    factor = rng.choice([0, 1, 0.1, rng.random(), rng.uniform(-3, 4), -3e9, 3e9, 3e38, -3e38])
    return (f"adjust_{name}", factor), enhancers[name](image).enhance(factor)


def hue(rng, image):
    turn = rng.choice([0, -0.5, 0.5, rng.uniform(-0.5, 0.5), rng.uniform(-0.01, 0.01)])
    return ("adjust_hue", turn), functional.adjust_hue(image, turn)


LAZY = [convert, crop, resize, resize_box, point, transpose, pad, enhance, hue]
CALLS = [*LAZY, transform_affine, box_blur, gaussian_blur, filter_3x3]


def chain(rng, calls):
    """A picture, one operation for each of `calls`, and what Pillow makes of them."""
    image = result = any_picture(rng)
    operations = []
    for call in calls:
        operation, result = call(rng, result)
        operations.append(operation)
    return image, operations, np.asarray(result)


@pytest.mark.parametrize("call", CALLS)
def test_each_operation_gives_pillows_pixels(call):
    for seed in range(600):
        image, operations, expected = chain(random.Random(seed), [call])
        assert np.array_equal(run(operations, image), expected), (seed, image, operations)


@pytest.mark.parametrize("calls", [CALLS, LAZY, [crop, pad, transpose, transpose, resize, convert]])
def test_work_that_is_put_off_changes_no_pixel(calls):
    for seed in range(1000):
        rng = random.Random(seed)
        image, operations, expected = chain(rng, rng.choices(calls, k=rng.randint(2, 7)))
        assert np.array_equal(run(operations, image), expected), (seed, image, operations)


def test_a_box_in_a_very_tall_picture_has_pillows_order_of_passes():
    image, box = picture(4, 500), (0.5, 20.2, 3.7, 480)
    for size in [(3, 90), (9, 499), (2, 600)]:
        resized = run([("resize_box", size[::-1], "bicubic", box)], image)
        assert np.array_equal(resized, image.resize(size, Image.Resampling.BICUBIC, box))


def test_a_bicubic_rotation_rounds_as_pillows_at_every_pixel():
    for mode, source in [("L", 500), ("RGB", 500), ("RGB", 30), ("RGBA", 200)]:
        image, data = picture(source, source, mode).resize((500, 500)), (0.9, 0.41, -9, -0.4, 1, 70)
        warped = run([("transform_affine", (500, 500), data, "bicubic", [0])], image)
        expected = image.transform((500, 500), Image.Transform.AFFINE, data, resampling("bicubic"))
        assert np.array_equal(warped, expected)


def test_the_gaussian_is_exact_over_the_radii_of_self_supervised_recipes():
    image = picture(70, 9)
    for radius in np.linspace(0.1, 2, 500).tolist():
        blurred = run([("pillow_gaussian_blur", (radius, radius))], image)
        assert np.array_equal(blurred, image.filter(ImageFilter.GaussianBlur(radius))), radius


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "float64"])
def test_an_interleaved_tensor_has_the_values_of_a_planar_one(dtype):
    for seed in range(200):
        rng = random.Random(seed)
        image, operations, pixels = chain(rng, rng.choices([transpose, crop, pad], k=2))
        channels = len(image.getbands())
        tones = [
            ("cast", dtype, rng.choice(["divide", "multiply"])),
            ("normalize", [*MEAN, 0.3][:channels], [*STD, 0.6][:channels]),
            ("hflip",),
        ][: 0 if dtype == "uint8" else rng.randint(1, 3)]
        planar = run([*operations, ("to_tensor",), *tones], image)
        interleaved = run([*operations, ("to_tensor_interleaved",), *tones], image)
        assert interleaved.flags.c_contiguous
        assert interleaved.shape == np.atleast_3d(pixels).shape
        assert np.array_equal(interleaved, planar.transpose(1, 2, 0)), seed


def test_a_large_interleaved_tensor_has_torchvisions_values():
    image = picture(224, 96)
    tones = [("cast", "float32", "divide"), ("normalize", MEAN, STD)]
    expected = functional.normalize(functional.to_tensor(ImageOps.mirror(image)), MEAN, STD)
    actual = run([("hflip",), ("to_tensor_interleaved",), *tones], image)
    assert torch.equal(torch.from_numpy(actual), expected.permute(1, 2, 0))


@pytest.mark.parametrize(
    ("operations", "words"),
    [
        ([("convert", "CMYK")], "mode must be"),
        ([("convert", "I;16")], "does not take mode"),
        ([("point", bytes(256))], "needs 768"),
        ([("point", [0] * 768)], "expected bytes"),
        ([("resize_box", (5, 5), "box", (0, 0, 54, 9))], "outside"),
        ([("resize_box", (5, 5), "box", (-1, 0, 9, 9))], "below zero"),
        ([("resize_box", (5, 5), "box", (9, 0, 9, 9))], "empty"),
        ([("resize_box", (2**40, 5), "box", (0, 0, 9, 9))], "height and width"),
        ([("transform_affine", (2**20, 2**20), [1] * 6, "nearest", [0])], "pixels"),
        ([("transform_affine", (5, 5), [1] * 6, "lanczos", [0])], "interpolation"),
        ([("transform_affine", (5, 5), [math.nan] * 6, "nearest", [0])], "coefficients"),
        ([("box_blur", (-1, 1), 1)], "radius"),
        ([("box_blur", (1, 1), 0)], "passes"),
        ([("box_blur", (1, 1), 10**9)], "passes"),
        ([("pillow_gaussian_blur", (math.nan, 1))], "radius"),
        ([("pillow_gaussian_blur", (1e12, 1))], "radius"),
        ([("filter_3x3", [1] * 9, 0, 0)], "weights"),
        ([("adjust_sharpness", 1e39)], "finite"),
        ([("adjust_hue", 0.6)], "hue factor"),
        ([("to_tensor",), ("transpose",)], "pictures only"),
        (
            [("to_tensor_interleaved",), ("cast", "float32", "none"), ("erase", 0, 0, 1, 1, [0])],
            "interleaved",
        ),
    ],
)
def test_bad_arguments_are_refused(operations, words):
    with pytest.raises(ValueError, match=words):
        run(operations, picture())


@pytest.mark.parametrize("x", [math.nan, math.inf, 1e99, -1e19, 3e9, 9e5, 52.999997, 1e-44, 0.0])
def test_no_number_makes_a_kernel_panic(x):
    operations = [("box_blur", (x, x), 2), ("pillow_gaussian_blur", (x, x))]
    operations += [("filter_3x3", [x] * 9, 1, x), ("filter_3x3", [1] * 9, x, 0)]
    for name in FILTERS:
        operations += [
            ("resize_box", (2, 9999), name, box) for box in [(x, 0, 53, 9), (0, 0, x, x)]
        ]
        for data in np.where(np.eye(6), x, [1, 0, 0, 0, 1, 0]):
            operations += [("transform_affine", (9, 20), data, name, [x])]
    for operation in operations:
        # A panic would be a RuntimeError.
        with contextlib.suppress(ValueError):
            assert run([operation], picture()).size
