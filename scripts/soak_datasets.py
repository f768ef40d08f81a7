"""The datasets of the soak. Every value of a sample equals its index, so any batch can be checked.

A name with "native" runs without Python, and one with "files" has the bad files.
"""

import contextlib
import os
import sys
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

import stoker
from stoker import transforms as T

Datasets = dict[str, Any]

# An index has to fit in a pixel.
SAMPLES = 90
INDICES = np.arange(SAMPLES)
BAD_FILES = {7: "empty", 30: "truncated", 31: "garbage", 88: "missing"}
RECIPE = T.Compose([T.RandomResizedCrop(64), T.PILToTensor()])


def filled(*shape: int, dtype: str = "float32") -> NDArray[Any]:
    return INDICES.astype(dtype).repeat(np.prod(shape)).reshape(SAMPLES, *shape)


def write_files(root: Path) -> list[Path]:
    paths = [root / f"{index}.{'jpg' if index % 3 else 'png'}" for index in range(SAMPLES)]
    for index, path in enumerate(paths):
        Image.new("RGB", (40 + index, 130 - index), (index,) * 3).save(path, quality=100)
    for index, damage in BAD_FILES.items():
        whole = paths[index].read_bytes()
        paths[index].unlink()
        contents = {"empty": b"", "truncated": whole[: len(whole) // 2], "garbage": whole[::-1]}
        if damage in contents:
            paths[index].write_bytes(contents[damage])
    return paths


class Filled:
    """Samples of one size, made in Python."""

    def __init__(self, size: int) -> None:
        self.size = size

    def __len__(self) -> int:
        return SAMPLES

    def __getitem__(self, index: int) -> tuple[NDArray[Any], int]:
        return np.full(self.size, index, np.float32), index


class Stream(stoker.IterableDataset):
    def __iter__(self) -> Iterator[tuple[NDArray[Any], int]]:
        return map(Filled(5000).__getitem__, stoker.shard(range(SAMPLES)))


class PillowPictures:
    def __init__(self, paths: list[Path]) -> None:
        self.paths = paths

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[NDArray[Any], int]:
        with Image.open(self.paths[index]) as picture:
            return np.array(picture.resize((64, 64))), index


class Traced:
    def __init__(self) -> None:
        self.rows, self.labels = filled(500, dtype="uint8"), INDICES.tolist()

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> tuple[NDArray[Any], int]:
        return self.rows[index].astype(np.float32), self.labels[index]


def with_indices(column: Any) -> Any:
    return stoker.ArrayDataset(column, INDICES)


@contextlib.contextmanager
def routes(root: Path) -> Iterator[Datasets]:
    """Native, traced, deferred and plain Python datasets, on local files."""
    paths = write_files(root)
    np.save(root / "rows.npy", filled(4000))
    yield {
        "native rows": with_indices(root / "rows.npy"),
        "native files": with_indices(stoker.Images(paths, RECIPE)),
        "native traced rows": Traced(),
        "deferred files": PillowPictures(paths),
        "small": Filled(3),
        "large": Filled(10_000),
        "stream": Stream(),
    }


@contextlib.contextmanager
def pictures(root: Path) -> Iterator[Datasets]:
    """Archives, views, masks, and photos that are long enough for the parallel JPEG reader."""
    paths, random = write_files(root), np.random.default_rng(0)
    photos, masks = ([root / f"{name}{index}" for index in INDICES] for name in ("photo", "mask"))
    for index, (photo, mask) in enumerate(zip(photos, masks, strict=True)):
        pixels = random.integers(0, 64, (384, 384), np.uint8)
        pixels[96:288, 96:288] = index
        Image.fromarray(pixels).convert("RGB").save(photo, "JPEG", quality=90)
        Image.fromarray(pixels).save(mask, "PNG")
    middle = T.Compose([T.CenterCrop(128), T.RandomResizedCrop(32), T.PILToTensor()])
    yield {
        "native files in a tar": _archived(_write_tar(root, paths)),
        "native files in a zip": _archived(_write_zip(root, paths)),
        "native views": with_indices(stoker.Images(photos, T.Views(middle, middle))),
        "native drafts": with_indices(stoker.Images(photos, middle, draft=True)),
        "native masks": stoker.ArrayDataset(
            stoker.Images(photos), stoker.Masks(masks), INDICES, transform=middle
        ),
    }


def _members(paths: list[Path]) -> Iterator[tuple[str, bytes]]:
    for index, path in enumerate(paths):
        yield f"{index:03}.picture", path.read_bytes() if path.exists() else b""


def _write_tar(root: Path, paths: list[Path]) -> Path:
    with tarfile.open(root / "shard.tar", "w") as archive:
        for name, contents in _members(paths):
            (root / name).write_bytes(contents)
            archive.add(root / name, name)
    return root / "shard.tar"


def _write_zip(root: Path, paths: list[Path]) -> Path:
    with zipfile.ZipFile(root / "shard.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, contents in _members(paths):
            archive.writestr(name, contents)
    return root / "shard.zip"


def _archived(source: Path | str) -> Any:
    return with_indices(stoker.Images(stoker.open_archive(source)["picture"], RECIPE))


@contextlib.contextmanager
def arrays(root: Path) -> Iterator[Datasets]:
    """Mixtures, packing, patches, chunked files and Arrow."""
    import datasets
    import h5py
    import pyarrow.parquet
    import zarr

    rows = filled(1000)
    with h5py.File(root / "rows.h5", "w") as file:
        file.create_dataset("x", data=rows, chunks=(8, 1000), compression="gzip")
    zarr.create_array(root / "rows.zarr", data=rows, chunks=(8, 500))
    hub = datasets.Dataset.from_dict({"x": rows[:, :50].tolist(), "y": INDICES})
    pyarrow.parquet.write_table(hub.data.table, root / "rows.parquet", row_group_size=16)
    table = stoker.open_table(root / "rows.parquet")
    files = [root / f"{index}.npy" for index in INDICES]
    for path, row in zip(files, rows, strict=True):
        np.save(path, row)
    parts = [stoker.Subset(with_indices(rows), part) for part in (range(30), range(30, SAMPLES))]
    yield {
        "native mixture": stoker.Mix(parts, [1, 2]),
        "native packing": stoker.PackedSequences(
            stoker.Ragged.from_sequences(filled(2, 32).reshape(-1, 32).tolist(), "int64"), 64
        ),
        "native patches": with_indices(stoker.Patches(filled(8, 8).reshape(-1, 8), (8, 8))),
        # These caches hold a few chunks, so that they evict.
        "native HDF5": with_indices(stoker.open_array(root / "rows.h5", key="x", cache="100kB")),
        "native zarr": with_indices(stoker.open_array(root / "rows.zarr", cache="100kB")),
        "native Parquet": with_indices(table["y"]),
        "native stack": with_indices(stoker.open_array(files, stack=True)),
        "native Hugging Face": hub.with_format("numpy"),
    }


@contextlib.contextmanager
def s3(root: Path) -> Iterator[Datasets]:
    """A tar and an array, behind the tests' S3 server on the loopback address."""
    sys.path.append(str(Path(__file__).parents[1]))
    from tests.remote import conftest, servers

    for name in filter(conftest.concerns_stores, list(os.environ)):
        del os.environ[name]
    with servers.running_moto(os.environ | conftest.variables_for("http://127.0.0.1")) as port:
        os.environ |= conftest.variables_for(f"http://127.0.0.1:{port}")
        uploader = servers.uploader_for(port)
        bucket = conftest.Bucket(uploader)
        shard = bucket.put("shard.tar", _write_tar(root, write_files(root)).read_bytes())
        rows = bucket.put("rows.npy", filled(4000))
        uploader.close()
        yield {
            "native files in S3": _archived(shard),
            "native rows in S3": with_indices(stoker.open_array(rows)),
        }


GROUPS = {group.__name__: group for group in (routes, pictures, arrays, s3)}
