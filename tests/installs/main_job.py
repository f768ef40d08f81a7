"""Loads an image folder and a .npy file with an installed stoker, and checks every value.

It needs only stoker's own dependencies. It prints what it ran on, as JSON.
"""

import importlib.util
import itertools
import json
import sys
import sysconfig
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import stoker
from stoker import transforms as T

MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def check_pictures(root):
    random = np.random.default_rng(0)
    expected = []
    for number, (label, suffix) in enumerate(itertools.product(range(3), ["jpg", "png", "webp"])):
        path = root / f"class{label}" / f"{number}.{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        coarse = Image.fromarray(random.integers(0, 256, (12, 16, 3), np.uint8))
        coarse.resize((90 + 7 * number, 120 - 5 * number)).save(path)
        with Image.open(path) as picture:
            resized = picture.resize((48, 40), Image.Resampling.BILINEAR)
        pixels = np.asarray(resized.crop((8, 4, 40, 36)), np.float32) / np.float32(255)
        expected.append(((pixels - MEAN) / STD).transpose(2, 0, 1))

    steps = [T.Resize((40, 48)), T.CenterCrop(32), T.ToTensor()]
    recipe = T.Compose([*steps, T.Normalize(MEAN.tolist(), STD.tolist())])
    for workers in (0, 2):
        loader = stoker.DataLoader(stoker.ImageFolder(root, recipe), 4, num_workers=workers)
        assert loader.explain().native, loader.explain()
        pictures, labels = map(np.concatenate, zip(*loader, strict=True))
        np.testing.assert_array_equal(pictures, np.stack(expected), strict=True)
        assert labels.tolist() == [0, 0, 0, 1, 1, 1, 2, 2, 2]


def check_rows(path):
    values = np.random.default_rng(0).random((1000, 64), np.float32)
    np.save(path, values)
    dataset = stoker.ArrayDataset(path, np.arange(1000))
    generator = stoker.Generator().manual_seed(0)
    loader = stoker.DataLoader(dataset, 64, shuffle=True, num_workers=2, generator=generator)
    assert loader.explain().native, loader.explain()
    rows, indices = map(np.concatenate, zip(*loader, strict=True))
    assert indices.tolist() != sorted(indices) == list(range(1000))
    np.testing.assert_array_equal(rows, values[indices], strict=True)


class Ramps:
    """Samples large enough for their batches to travel through shared memory."""

    thread_safe = False

    def __init__(self):
        self.values = np.arange(10_016)

    def __len__(self):
        return 16

    def __getitem__(self, index):
        return self.values[index : index + 10_000]


class ThreadSafeRamps(Ramps):
    thread_safe = True


def check_workers(dataset, mode):
    """The dataset is traced, unless the mode is one of those that run Python."""
    loader = stoker.DataLoader(dataset, 4, num_workers=2, optimize=mode == "native")
    assert loader.explain().worker_mode == mode, loader.explain()
    expected = np.stack([dataset[index] for index in range(16)])
    np.testing.assert_array_equal(np.concatenate(list(loader)), expected, strict=True)


def main():
    # Windows cannot delete a file that is still mapped.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary:
        check_pictures(Path(temporary) / "train")
        check_rows(Path(temporary) / "x.npy")
    check_workers(Ramps(), "native")
    check_workers(Ramps(), "process")
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        assert not sys._is_gil_enabled()
        check_workers(ThreadSafeRamps(), "thread")
    facts = {
        "python": sys.version.split()[0],
        "numpy": np.__version__,
        "pillow": Image.__version__,
        "stoker": stoker.__file__,
        "has_torch": importlib.util.find_spec("torch") is not None,
    }
    print(json.dumps(facts))


if __name__ == "__main__":
    main()
