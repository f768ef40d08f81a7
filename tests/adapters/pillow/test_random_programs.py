"""Random sequences of Pillow calls show the same with deferred pictures as with plain ones."""

import copy
import io
import pickle
import random
import warnings

import numpy as np
import pytest
from PIL import Image, ImageChops, ImageDraw, ImageEnhance, ImageFilter, ImageOps, ImageStat
from torchvision.transforms import functional as F
from torchvision.transforms.v2 import functional as F2

from stoker.adapters.pillow.scope import Scope

PROGRAMS = 600
KERNELS = [
    *(ImageFilter.SMOOTH, ImageFilter.SHARPEN, ImageFilter.EMBOSS, ImageFilter.CONTOUR()),
    *(ImageFilter.BLUR, ImageFilter.MedianFilter(3), ImageFilter.UnsharpMask()),
]
ENHANCERS = (
    ImageEnhance.Color,
    ImageEnhance.Contrast,
    ImageEnhance.Brightness,
    ImageEnhance.Sharpness,
)


class Halving(ImageFilter.MultibandFilter):
    """Hands the C object on to C code."""

    def filter(self, image):
        return Image.core.merge("L", image.getband(0)).reduce((2, 2), (0, 0, *image.size))


def size(r):
    return r.choice([1, 7, 40, 64, 90, r.randint(0, 120)]), r.randint(1, 120)


def box(r, im, slack=0):
    xs, ys = (sorted(r.randint(-slack, side + slack) for _ in "ab") for side in im.size)
    return xs[0], ys[0], xs[1], ys[1]


def float_box(r, im):
    xs, ys = (sorted(r.uniform(0, side + 0.01) for _ in "ab") for side in im.size)
    return xs[0], ys[0], xs[1], ys[1]


def color(r, im):
    values = tuple(r.randrange(256) for _ in im.getbands())
    return r.choice([None, values[0], values if len(values) > 1 else values[0], "teal"])


def matrix(r):
    near_identity = [1, r.uniform(-0.4, 0.4), r.uniform(-9, 9), 0, 1, r.choice([0, 3, 2.5])]
    return r.choice([near_identity, [r.uniform(-1.5, 1.5) for _ in range(6)], (2, 0, 1, 0, 0.5, 0)])


def write_through_access(r, im, other):
    access = im.load()
    access[0, 0] = access[im.width - 1, im.height - 1]


def refilled_arguments(r, im, other):
    sides, numbers = list(size(r)), [1, 0.1, 0, 0, 1, 0]
    result = im.resize(sides).transform((30, 20), Image.Transform.AFFINE, numbers)
    sides[0], numbers[2] = 5, 9
    return result


def from_an_array_that_changes(r, im, other):
    array = np.array(im)
    result = Image.fromarray(array)
    array[:] = 1
    return result


def saved(r, im, other):
    im.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


# Each gets a random generator, a picture and another one. The first are listed more often.
DEFERRED = [
    lambda r, im, _: im.convert(r.choice(["RGB", "RGB", "L", "RGBA", None])),
    lambda r, im, _: im.crop(box(r, im, r.choice([0, 0, 20]))),
    lambda r, im, _: im.crop(float_box(r, im)),
    lambda r, im, _: im.resize(size(r), r.choice([None, *range(6)])),
    lambda r, im, _: im.resize(size(r), r.randrange(6), r.choice([box, float_box])(r, im)),
    lambda r, im, _: im.transpose(r.randrange(7)),
    lambda r, im, _: im.rotate(
        r.choice([90, 180, 270, r.uniform(-40, 40)]),
        r.choice([0, 2, 3]),
        r.random() < 0.4,
        fillcolor=color(r, im),
    ),
    lambda r, im, _: im.transform(size(r), 0, matrix(r), r.choice([0, 2, 3]), 1, color(r, im)),
    lambda r, im, _: im.point(r.choice([lambda v: v * 1.7 - 40, lambda v: 255 - v])),
    lambda r, im, _: im.point([r.randrange(256) for _ in range(256 * len(im.getbands()))]),
    lambda r, im, _: im.filter(ImageFilter.GaussianBlur(r.choice([r.uniform(0, 3), (0, 2), 40]))),
    lambda r, im, _: im.filter(ImageFilter.BoxBlur(r.uniform(0, 3))),
    lambda r, im, _: im.filter(r.choice(KERNELS)),
    lambda r, im, _: r.choice(ENHANCERS)(im).enhance(r.choice([0, 1, r.uniform(-0.5, 2.5)])),
    lambda r, im, _: r.choice([ImageOps.autocontrast, ImageOps.equalize, ImageOps.invert])(im),
    lambda r, im, _: r.choice([ImageOps.solarize, ImageOps.posterize])(im, r.randint(1, 8)),
    lambda r, im, _: ImageOps.expand(im, r.choice([3, (0, 5, 2, 1), -1]), color(r, im) or 0),
    lambda r, im, _: r.choice([ImageOps.fit, ImageOps.pad, ImageOps.contain])(im, size(r)),
    lambda r, im, _: ImageOps.exif_transpose(im, in_place=r.random() < 0.5),
    lambda r, im, _: r.choice([Image.Image.copy, copy.copy])(im),
    lambda r, im, _: im.thumbnail(size(r), r.randrange(6), r.choice([None, 2.0])),
    lambda r, im, _: r.choice([F, F2]).adjust_hue(im, r.uniform(-0.55, 0.55)),
    lambda r, im, _: r.choice([F.to_tensor, F.pil_to_tensor, np.asarray, np.array])(im),
    lambda r, im, _: im.histogram(),
    lambda r, im, _: Image.new(im.mode, size(r), color(r, im)),
    refilled_arguments,
    from_an_array_that_changes,
]
OTHERS = [
    lambda r, im, _: im.convert(r.choice(["1", "P", "HSV", "LA", "RGBa", "F", "nonsense"])),
    lambda r, im, _: im.resize(size(r), 3, None, 1.5),
    lambda r, im, _: im.resize(r.choice([(2.5, 3), (-1, 4), (5,), np.array([9, 8])]), 2),
    lambda r, im, _: im.resize((9, 9), 2, r.choice([(-1, 0, 4, 4), (0, 0, 999, 4), (3, 3, 3, 9)])),
    lambda r, im, _: im.transform(size(r), 2, [*matrix(r), 0.001, 0], r.choice([0, 2])),
    lambda r, im, _: im.transpose(9),
    lambda r, im, _: im.point([1, 2, 3]),
    lambda r, im, _: im.filter(Halving()),
    lambda r, im, other: im.paste(other, (r.randint(-5, 20), r.randint(-5, 20))),
    lambda r, im, other: im.paste(other, (0, 0), other.convert("L")),
    lambda r, im, _: im.paste(color(r, im) or 0, box(r, im)),
    lambda r, im, _: im.putpixel((0, 0), color(r, im) or 0),
    lambda r, im, _: im.putalpha(77),
    lambda r, im, _: im.putpalette([r.randrange(256) for _ in range(768)]),
    lambda r, im, _: ImageDraw.Draw(im).line((0, 0, *im.size), color(r, im), 3),
    lambda r, im, _: im.info.update(note=r.random()),
    lambda r, im, _: im.draft("RGB", (20, 20)),
    lambda r, im, _: im.close(),
    lambda r, im, _: im.load() and None,
    lambda r, im, _: (im.getpixel((0, 0)), im.getbbox(), im.getextrema(), im.getpalette()),
    lambda r, im, _: ImageStat.Stat(im, im.convert("1")).mean,
    lambda r, im, _: im.split()[-1],
    lambda r, im, _: (type(im.im).__name__, im.im.size, im.readonly),
    lambda r, im, _: pickle.loads(pickle.dumps(im)),
    lambda r, im, _: copy.deepcopy(im),
    lambda r, im, other: (im == other, im == im.copy()),
    lambda r, im, other: Image.blend(im, other.resize(im.size).convert(im.mode), 0.3),
    lambda r, im, _: ImageChops.add(im, im),
    write_through_access,
    saved,
]


def outcome(function, *arguments):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = function(*arguments)
        except Exception as error:
            result = type(error), str(error)
    return result, [str(warning.message) for warning in caught]


def header(im):
    """What can be seen without the pixels."""
    file = [getattr(im, name, None) for name in ("format", "filename")]
    is_open = getattr(im, "fp", None) is not None, bool(getattr(im, "tile", None))
    palette = im.palette and (im.palette.mode, bytes(im.palette.palette))
    return type(im), im.mode, im.size, copy.deepcopy(im.info), palette, file, is_open


def everything(im):
    return outcome(lambda: (im.tobytes(), im.getpalette("RGBA"), im.readonly, header(im)))


def run_program(seed, files, pictures):
    r, seen = random.Random(seed), []
    for name in r.sample(sorted(files), 2):
        pictures.append(Image.open(io.BytesIO(files[name])))
    for _ in range(r.randint(2, 9)):
        call = r.choice(DEFERRED if r.random() < 0.8 else OTHERS)
        picture = pictures[-1] if r.random() < 0.7 else r.choice(pictures)
        result, warned = outcome(call, r, picture, r.choice(pictures))
        if isinstance(result, Image.Image):
            pictures.append(result)
            result = header(result)
        elif hasattr(result, "shape"):
            array = np.asarray(result)
            layout = array.flags.writeable, array.flags.c_contiguous
            result = type(result), array.dtype, array.shape, layout, array.tobytes()
        seen.append((call.__code__.co_firstlineno, result, warned, header(picture)))
    # Some are looked at during the loader's call, and all of them afterwards.
    return seen + [everything(picture) for picture in pictures if r.random() < 0.5]


@pytest.mark.usefixtures("unverified")
@pytest.mark.parametrize("start", range(0, PROGRAMS, 200))
def test_random_programs(files, start):
    scope = Scope()
    for seed in range(start, start + 200):
        plain, deferred = [], []
        expected = run_program(seed, files, plain) + list(map(everything, plain))
        found = scope.run(run_program, seed, files, deferred) + list(map(everything, deferred))
        for step, pair in enumerate(zip(found, expected, strict=True)):
            # Not an `assert` of the pair, whose report would list every byte.
            if pair[0] != pair[1]:
                pytest.fail(f"seed {seed}, step {step}: {pair[0]!r:.600} is not {pair[1]!r:.600}")
    assert scope.counts.deferred > 100
