"""What the tests of several areas share."""

import dataclasses
import subprocess
import sys
import textwrap
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import Image

import stoker
from stoker import transforms as T

SHARED = Path(__file__).resolve().parents[2] / "shared"
# Many tests hand closures to workers, which needs fork. Python 3.14 no longer defaults to it.
PREFER_FORK = (
    'import multiprocessing; multiprocessing.set_start_method("fork", force=True)\n'
    if sys.platform == "linux" and sys.version_info >= (3, 14)
    else ""
)
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def picture(seed, width, height):
    coarse = np.random.default_rng(seed).integers(
        0, 256, (height // 6 + 2, width // 6 + 2, 3), np.uint8
    )
    return Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)


def make_folder(root, count=24, classes=("ant", "bee", "cat")):
    for number in range(count):
        path = (
            root
            / classes[number % len(classes)]
            / f"{number}.{'png' if number % 5 == 4 else 'jpg'}"
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        picture(number, 60 + 7 * number, 150 - 3 * (number % 24)).save(path, subsampling=number % 3)
    return root


def training_recipe(size=32, module=T):
    steps = [module.RandomResizedCrop(size), module.RandomHorizontalFlip(), module.ToTensor()]
    return module.Compose([*steps, module.Normalize(MEAN, STD)])


def validation_recipe(size=32, module=T):
    steps = [module.Resize(size + size // 7), module.CenterCrop(size), module.ToTensor()]
    return module.Compose([*steps, module.Normalize(MEAN, STD)])


def seeded(seed=0):
    return stoker.Generator().manual_seed(seed)


def assert_same(ours, expected):
    """Equal in structure, dtype and value. `expected` may hold tensors where `ours` has arrays."""
    if hasattr(expected, "numpy") and not hasattr(ours, "numpy"):
        expected = expected.numpy()
    assert type(ours) is type(expected)
    if isinstance(ours, np.ndarray) or hasattr(ours, "numpy"):
        assert (ours.dtype, ours.shape) == (expected.dtype, expected.shape)
        np.testing.assert_array_equal(ours, expected)
    elif isinstance(ours, Mapping):
        assert list(ours) == list(expected)
        assert_same(list(ours.values()), list(expected.values()))
    elif dataclasses.is_dataclass(ours):
        assert_same(vars(ours), vars(expected))
    elif isinstance(ours, list | tuple):
        for each, other in zip(ours, expected, strict=True):
            assert_same(each, other)
    else:
        assert ours == expected


def python_command(code, *arguments):
    return [sys.executable, "-c", PREFER_FORK + textwrap.dedent(code), *map(str, arguments)]


def run_python(code, *arguments, **options):
    """The output of a script that must succeed, in a process of its own."""
    result = subprocess.run(
        python_command(code, *arguments), capture_output=True, text=True, timeout=120, **options
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()
