"""The files that the workloads read. Each is made on first use."""

import contextlib
import hashlib
import itertools
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw


@dataclass(frozen=True)
class Inputs:
    scratch: Path
    photos: Path | None
    # Shrinks every workload, for a quick look.
    scale: float

    def count(self, full: int) -> int:
        return max(256, int(full * self.scale))

    def image_folder(self) -> str:
        """4,000 real copies, so that no cache takes two of them for one file."""
        count, source = self.count(4000), hashlib.sha1(os.fsencode(self.photos or "")).hexdigest()
        root = self.scratch / f"images-{count}-{source[:8]}"
        with making(root) as partial:
            if partial:
                photos = (
                    _jpegs(self.photos) if self.photos else _draw_photos(self.scratch / "drawn")
                )
                for number, photo in zip(range(count), itertools.cycle(photos)):
                    (folder := partial / f"class{number % 10}").mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(photo, folder / f"{number}.jpg")
        return str(root)

    def masks(self) -> list[Path]:
        """A palette PNG for each file of `image_folder`, in sorted order, as Pascal VOC has."""
        folder = Path(self.image_folder())
        root, photos = folder.with_name(f"masks-of-{folder.name}"), sorted(folder.glob("*/*"))
        with making(root) as partial:
            if partial:
                partial.mkdir()
                for number, photo in enumerate(photos):
                    with Image.open(photo) as opened:
                        _draw_mask(opened.size, number).save(partial / f"{number}.png")
        return [root / f"{number}.png" for number in range(len(photos))]

    def distinct_photos(self) -> list[Path]:
        """The same copies, each with a comment of its own, for a cache that goes by contents."""
        folder = Path(self.image_folder())
        root = folder.with_name(f"distinct-{folder.name}")
        with making(root) as partial:
            if partial:
                partial.mkdir(exist_ok=True)
                for number, path in enumerate(sorted(folder.glob("*/*"))):
                    data, comment = path.read_bytes(), b"\xff\xfe\x00\x0a%08d" % number
                    (partial / path.name).write_bytes(data[:2] + comment + data[2:])
        return sorted(root.iterdir())

    def rows(self, count: int, row_bytes: int) -> Path:
        """A float32 array whose rows start on a page if their size allows it."""
        count = self.count(count)
        path = self.scratch / f"rows-{count}x{row_bytes}.bin"
        with making(path) as partial:
            if partial:
                with partial.open("wb") as file:
                    random, step = np.random.default_rng(0), max(1, (64 << 20) // row_bytes)
                    for start in range(0, count, step):
                        rows = min(step, count - start)
                        file.write(random.random((rows, row_bytes // 4), np.float32).data)
                    file.flush()
                    os.fsync(file.fileno())
        return path

    def empty_files(self) -> str:
        count = self.count(1_000_000)
        root = self.scratch / f"names-{count}"
        with making(root) as partial:
            for number in range(count if partial else 0):
                folder = f"{partial}/n{number // 1000:08}"
                if number % 1000 == 0:
                    os.makedirs(folder)
                open(f"{folder}/n{number // 1000:08}_{number * 7919 % count}.JPEG", "w").close()
        return str(root)

    def sequence_lengths(self) -> NDArray[np.int64]:
        drawn = np.random.default_rng(0).lognormal(np.log(90), 0.7, self.count(500_000))
        return drawn.clip(1, 512).astype(np.int64)


@contextlib.contextmanager
def making(path: Path) -> Iterator[Path | None]:
    """Where to make `path`, or None if it exists."""
    if path.exists():
        yield None
        return
    partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
    yield partial
    partial.rename(path)


def _jpegs(folder: Path) -> list[Path]:
    photos = sorted(path for path in folder.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
    if not photos:
        raise SystemExit(f"{folder} holds no JPEG files")
    return photos


def _draw_mask(size: tuple[int, int], seed: int) -> Image.Image:
    """Three ragged objects of 20 classes, each outlined in the ignored class."""
    random, mask = np.random.default_rng(seed), Image.new("P", size)
    mask.putpalette(random.bytes(768))
    angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    for label in random.integers(1, 21, 3).tolist():
        rays = random.uniform(0.15, 0.3, (24, 1)) * np.stack([np.cos(angles), np.sin(angles)], 1)
        outline = (random.uniform(0.2, 0.8, 2) + rays) * size
        ImageDraw.Draw(mask).polygon(outline.ravel().tolist(), label, 255, 4)
    return mask


def _draw_photos(folder: Path) -> list[Path]:
    """Noise at several scales, which compresses to about the size of an ImageNet photo."""
    folder.mkdir(exist_ok=True)
    random = np.random.default_rng(0)
    for number in range(50):
        size = (500, 375) if number % 3 else (375, 500)
        layers = (random.integers(0, 256, (side, side, 3), np.uint8) for side in (4, 24, 120, 400))
        resized = [np.asarray(Image.fromarray(layer).resize(size)) for layer in layers]
        pixels = np.average(resized, axis=0, weights=(8, 4, 2, 1)).astype(np.uint8)
        Image.fromarray(pixels).save(
            folder / f"{number}.jpg", quality=95, subsampling=0 if number % 4 else 2
        )
    return _jpegs(folder)
