"""Pictures to test with, and torchvision's answer for the parameters that stoker drew."""

from unittest import mock

import numpy as np
import torch
from hypothesis import Phase, settings
from PIL import Image
from torchvision.transforms import InterpolationMode
from torchvision.transforms.functional import affine
from torchvision.transforms.v2 import functional

from stoker import _core
from stoker.transforms.lowering import lower, run_on_picture

MODES = ["L", "RGB", "RGBA", "I;16"]
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def examples(count):
    return settings(
        derandomize=True, max_examples=count, deadline=None, database=None, phases=[Phase.generate]
    )


def picture(width=53, height=41, mode="RGB", seed=0):
    """Noise that reaches both ends of the range often."""
    top, dtype = (65535, np.uint16) if mode == "I;16" else (255, np.uint8)
    shape = (height, width, len(mode)) if mode.startswith("RGB") else (height, width)
    values = np.random.default_rng(seed).integers(-top // 8, top + top // 8, shape)
    return Image.fromarray(values.clip(0, top).astype(dtype))


def natively(transform, image, seed=0, **options):
    lowered = lower(transform, image.mode, **options)
    assert lowered.rest is None, lowered.reason
    output = run_on_picture(lowered.pipeline, image, seed)
    assert output.dtype == lowered.dtype
    assert lowered.pipeline.fixed_shape in (None, list(output.shape))
    return lowered.present(output)


def called(transform, image, seed):
    with mock.patch("stoker.samplers.generator.draw_seed", return_value=seed):
        return transform(image)


def drawn(transform, shape, seed):
    return _core.draw_operations(transform._steps(), shape, seed)


def replayed(transform, image, seed):
    """What torchvision makes of `image` with the parameters that `transform` draws from `seed`."""
    for name, *arguments in drawn(transform, tuple(functional.get_dimensions(image)), seed):
        arguments = [InterpolationMode(a) if a in FILTERS else a for a in arguments]
        if name == "resize":
            arguments.insert(2, None)
        if name == "affine":
            assert arguments.pop() is False
        if name == "erase":
            arguments[-1] = torch.tensor(arguments[-1])[:, None, None]
        if name == "solarize" and torch.is_tensor(image) and image.is_floating_point():
            arguments[0] /= 255
        if getattr(transform, "fill", 0) is None:
            arguments = [None if a == [0.0] else a for a in arguments]
        # stoker's own affine maps round as v1's do.
        image = (affine if name == "affine" else getattr(functional, name))(image, *arguments)
    return image


FILTERS = [mode.value for mode in InterpolationMode]


def assert_same(actual, expected, tolerance=0):
    assert isinstance(actual, Image.Image) == isinstance(expected, Image.Image)
    if isinstance(expected, Image.Image):
        assert actual.mode == expected.mode
    actual, expected = (
        x.numpy() if torch.is_tensor(x) else np.asarray(x) for x in (actual, expected)
    )
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(actual.astype(float), expected.astype(float), rtol=0, atol=tolerance)
