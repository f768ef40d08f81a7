"""Workloads on compressed HDF5 and Parquet files, and on one `.npy` file for each sample."""

import functools
import itertools
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import stoker
from arrays import BY_HAND, gathered, shuffled_batches, taking
from contest import Setup, Turn, Workload, rate_of, sizes
from inputs import Inputs, making

ROWS = 2_000_000
FEATURES = 32
BATCH = 256
HDF5_CHUNK = 1024
ROW_GROUP = 4096
# Smaller than the data, so that every pass has to decode it.
CACHE_BYTES = 32 << 20
# torch gets a part of an epoch. With a full shuffle it decodes a chunk for most rows.
FULL_SHUFFLE_ROWS = 8 * BATCH
TORCH_WORKERS = (0, 2, 4)


def _columns(rows: int) -> dict[str, np.ndarray]:
    """Measurements with two decimals, which compress to about half."""
    random = np.random.default_rng(0)
    features = random.standard_normal((rows, FEATURES), np.float32).round(2)
    return {"x": features, "y": random.integers(0, 1000, rows)}


def hdf5_file(inputs: Inputs, rows: int) -> Path:
    import h5py

    with making(path := inputs.scratch / f"rows-{inputs.count(rows)}.h5") as partial_path:
        if partial_path:
            with h5py.File(partial_path, "w") as file:
                for name, data in _columns(inputs.count(rows)).items():
                    chunks = (HDF5_CHUNK, *data.shape[1:])
                    file.create_dataset(name, data=data, chunks=chunks, compression="gzip")
    return path


def parquet_file(inputs: Inputs, rows: int) -> Path:
    import pyarrow as pa
    from pyarrow import parquet

    with making(path := inputs.scratch / f"rows-{inputs.count(rows)}.parquet") as partial_path:
        if partial_path:
            x, y = _columns(inputs.count(rows)).values()
            table = pa.table({"x": pa.FixedSizeListArray.from_arrays(x.ravel(), FEATURES), "y": y})
            parquet.write_table(table, partial_path, ROW_GROUP, compression="zstd")
    return path


def npy_files(inputs: Inputs) -> list[str]:
    count = inputs.count(200_000)
    with making(root := inputs.scratch / f"samples-{count}") as partial_root:
        if partial_root:
            partial_root.mkdir()
            for number in range(count):
                np.save(partial_root / f"{number}.npy", np.full((32, 32), number, np.float32))
    return [f"{root}/{number}.npy" for number in range(count)]


class Hdf5Rows:
    """Opens the file in each worker, and gives HDF5 as much cache as stoker has."""

    block_size = HDF5_CHUNK

    def __init__(self, inputs: Inputs) -> None:
        self.path, self.rows = hdf5_file(inputs, ROWS), inputs.count(ROWS)

    @functools.cached_property
    def columns(self) -> tuple[Any, Any]:
        import h5py

        file = h5py.File(self.path, rdcc_nbytes=CACHE_BYTES, rdcc_nslots=100_003)
        return file["x"], file["y"]

    def read(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        x, y = self.columns
        rows = slice(number * HDF5_CHUNK, (number + 1) * HDF5_CHUNK)
        return x[rows], y[rows]

    def __len__(self) -> int:
        return self.rows

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        x, y = self.columns
        return x[index], y[index]


class ParquetRows:
    """Keeps as many decoded row groups as stoker's cache holds."""

    block_size = ROW_GROUP

    def __init__(self, inputs: Inputs) -> None:
        self.path, self.rows = parquet_file(inputs, ROWS), inputs.count(ROWS)
        self.group = functools.lru_cache(CACHE_BYTES // (ROW_GROUP * (4 * FEATURES + 8)))(self.read)

    @functools.cached_property
    def file(self) -> Any:
        from pyarrow import parquet

        return parquet.ParquetFile(self.path)

    def read(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        table = self.file.read_row_group(number)
        x = table["x"].combine_chunks().flatten().to_numpy().reshape(-1, FEATURES)
        return x.copy(), table["y"].to_numpy()

    def __len__(self) -> int:
        return self.rows

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        number, row = divmod(index, ROW_GROUP)
        x, y = self.group(number)
        return x[row], y[row]


class NpyRows:
    def __init__(self, inputs: Inputs) -> None:
        self.paths = npy_files(inputs)

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[np.ndarray]:
        return (np.load(self.paths[index]),)


class Windowful:
    """One window of each epoch, so that every row of the decoded chunks is used."""

    def __init__(self, blocks: stoker.BlockShuffleSampler) -> None:
        self.blocks = blocks

    def __iter__(self) -> Iterator[int]:
        return itertools.islice(self.blocks, self.blocks.block_size * self.blocks.window)


def window_of(dataset: Any) -> int:
    return min(64, CACHE_BYTES // 2 // (dataset.block_size * (4 * FEATURES + 8)))


def with_torch(make: Callable[[Inputs], Any], order: str, workers: int, inputs: Inputs) -> Turn:
    from torch.utils import data

    dataset = make(inputs)
    if order == "blocks":
        blocks = stoker.BlockShuffleSampler(len(dataset), dataset.block_size, window_of(dataset))
        sampler = Windowful(blocks)
    else:
        count = FULL_SHUFFLE_ROWS if order == "shuffle" else None
        sampler = data.RandomSampler(dataset, num_samples=count)
    options = {"num_workers": workers, "persistent_workers": workers > 0}
    loader = data.DataLoader(dataset, BATCH, sampler=sampler, **options)
    return rate_of(lambda: sizes(loader))


def blocks_by_hand(make: Callable[[Inputs], Any], inputs: Inputs) -> Turn:
    """Reads a window of chunks whole, and shuffles within it."""
    dataset = make(inputs)
    blocks, window = -(-len(dataset) // dataset.block_size), window_of(dataset)

    def epoch() -> Iterator[tuple[Any, ...]]:
        order = np.random.default_rng().permutation(blocks).tolist()
        for start in range(0, blocks, window):
            chunks = map(dataset.read, order[start : start + window])
            x, y = map(np.concatenate, zip(*chunks, strict=True))
            yield from shuffled_batches(len(x), BATCH, taking(x, y))

    return rate_of(lambda: sizes(epoch()))


def open_hdf5(inputs: Inputs, rows: int) -> stoker.Dataset:
    path = hdf5_file(inputs, rows)
    x = stoker.open_array(path, key="x", cache=CACHE_BYTES)
    return stoker.ArrayDataset(x, stoker.open_array(path, key="y", cache=CACHE_BYTES // 8))


def open_parquet(inputs: Inputs, rows: int) -> stoker.Dataset:
    table = stoker.open_table(parquet_file(inputs, rows), cache=CACHE_BYTES)
    return stoker.ArrayDataset(table["x"], table["y"])


def with_stoker(
    make: Callable[[Inputs, int], Any], rows: int, workers: int, inputs: Inputs
) -> Turn:
    dataset = make(inputs, rows)
    sampler = stoker.BlockShuffleSampler(dataset)
    loader = stoker.DataLoader(dataset, BATCH, sampler=sampler, num_workers=workers)
    return rate_of(lambda: sizes(loader))


def files_by_hand(inputs: Inputs) -> Turn:
    paths = npy_files(inputs)
    return gathered(
        len(paths), BATCH, lambda indices: (np.stack([np.load(paths[each]) for each in indices]),)
    )


def stacked(inputs: Inputs) -> Turn:
    dataset = stoker.ArrayDataset(stoker.open_array(npy_files(inputs), stack=True))
    loader = stoker.DataLoader(dataset, BATCH, shuffle=True, num_workers=2)
    return rate_of(lambda: sizes(loader))


def _workload(title: str, needs: str, plain: type, make: Callable[[Inputs, int], Any]) -> Workload:
    contestants: dict[str, Setup] = {
        f"torch, {order}, {workers} workers": partial(with_torch, plain, order, workers)
        for order in ("shuffle", "blocks")
        for workers in TORCH_WORKERS
    }
    contestants[BY_HAND] = partial(blocks_by_hand, plain)
    contestants["stoker, 0 workers"] = partial(with_stoker, make, ROWS, 0)
    contestants["stoker, 2 workers"] = partial(with_stoker, make, ROWS, 2)
    contestants["stoker, tenfold data"] = partial(with_stoker, make, 10 * ROWS, 2)
    return Workload(title, "rows/s", contestants, dict.fromkeys(contestants, needs))


WORKLOADS = {
    "hdf5": _workload("Shuffled rows of an HDF5 file with gzip", "h5py", Hdf5Rows, open_hdf5),
    "parquet": _workload(
        "Shuffled rows of a Parquet file with zstd", "pyarrow", ParquetRows, open_parquet
    ),
    "npy-files": Workload(
        "One .npy file of 4 KB for each sample",
        "files/s",
        {
            **{
                f"torch, {workers} workers": partial(with_torch, NpyRows, "all", workers)
                for workers in TORCH_WORKERS
            },
            BY_HAND: files_by_hand,
            "stoker": stacked,
        },
    ),
}
