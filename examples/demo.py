"""Makes a small image folder and an array, loads both, and prints the speed."""

import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import stoker
from stoker import transforms as T


def make_pictures(root: Path) -> None:
    random = np.random.default_rng(0)
    for number in range(512):
        folder = root / ("cat", "dog")[number % 2]
        folder.mkdir(parents=True, exist_ok=True)
        coarse = Image.fromarray(random.integers(0, 256, (45, 60, 3), np.uint8))
        coarse.resize((500, 375)).save(folder / f"{number}.jpg", quality=90)


def show(title: str, loader: stoker.DataLoader[Any]) -> None:
    print(f"\n{title}\n{loader.explain()}")
    for epoch in range(3):
        started = time.perf_counter()
        shapes = [inputs.shape for inputs, _labels in loader]
        rate = len(loader.dataset) / (time.perf_counter() - started)
        print(f"epoch {epoch}: {len(shapes)} batches of {shapes[0]}, {rate:,.0f} samples a second")


def show_pictures(root: Path) -> None:
    make_pictures(root)
    normalize = T.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    recipe = T.Compose(
        [T.RandomResizedCrop(224), T.RandomHorizontalFlip(), T.ToTensor(), normalize]
    )
    pictures = stoker.ImageFolder(root, recipe)
    show("512 JPEGs of 500 x 375", stoker.DataLoader(pictures, 64, shuffle=True))


def show_rows(path: Path) -> None:
    np.save(path, np.random.default_rng(0).random((500_000, 64), np.float32))
    rows = stoker.ArrayDataset(path, np.arange(500_000))
    show("A mapped array of 500,000 rows", stoker.DataLoader(rows, 256, shuffle=True))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        show_pictures(Path(temporary, "train"))
        show_rows(Path(temporary, "x.npy"))
