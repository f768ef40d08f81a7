"""Workloads on arrays and sequences."""

import itertools
import os
import resource
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

import stoker
from contest import Turn, Workload, rate_of, sizes
from inputs import Inputs

# torch would need minutes for some whole epochs. Its rate is taken after its first batch.
TORCH_BATCHES = 600
COLD_ROWS, COLD_ROW_BYTES = 1 << 20, 4096
BY_HAND = "NumPy by hand"
# Makes the fields of a batch from an array of indices.
Gather = Callable[[Any], tuple[Any, ...]]


def mapped(inputs: Inputs, count: int, row_bytes: int) -> tuple[Any, Any]:
    x = np.memmap(inputs.rows(count, row_bytes), np.float32, "r").reshape(-1, row_bytes // 4)
    return x, np.arange(len(x))


def steady_rate(loader: Any) -> Turn:
    def turn() -> float:
        batches = iter(loader)
        next(batches)
        return rate_of(lambda: sizes(itertools.islice(batches, TORCH_BATCHES)))()

    return turn


class Rows:
    def __init__(self, x: Any, y: Any) -> None:
        self.x, self.y = x, y

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        return np.array(self.x[index]), self.y[index]


def shuffled_batches(length: int, batch: int, gather: Gather) -> Iterator[tuple[Any, ...]]:
    """An epoch without any loader: `gather` on each slice of a permutation."""
    order = np.random.default_rng().permutation(length)
    return (gather(order[start : start + batch]) for start in range(0, length, batch))


def gathered(length: int, batch: int, gather: Gather) -> Turn:
    return rate_of(lambda: sizes(shuffled_batches(length, batch, gather)))


def taking(*columns: Any) -> Gather:
    """`take` is the fastest way that NumPy has to gather rows."""
    plain = [np.asarray(column) for column in columns]
    return lambda indices: tuple([column.take(indices, 0) for column in plain])


def by_hand(inputs: Inputs, count: int, row_bytes: int, batch: int) -> Turn:
    x, y = mapped(inputs, count, row_bytes)
    return gathered(len(x), batch, taking(x, y))


def tensors_by_hand(inputs: Inputs) -> Turn:
    import torch

    x, y = mapped(inputs, 4_000_000, 256)
    take = taking(np.array(x), y)
    return gathered(len(x), 256, lambda indices: tuple(map(torch.from_numpy, take(indices))))


def padded_by_hand(inputs: Inputs) -> Turn:
    lengths = inputs.sequence_lengths()
    values, ends = np.arange(lengths.sum()), lengths.cumsum()
    starts = ends - lengths

    def pad(indices: Any) -> tuple[Any]:
        batch = np.zeros((len(indices), lengths[indices].max()), values.dtype)
        for row, (start, end) in enumerate(
            zip(starts[indices].tolist(), ends[indices].tolist(), strict=True)
        ):
            batch[row, : end - start] = values[start:end]
        return (batch,)

    return gathered(len(lengths), 64, pad)


def with_torch(inputs: Inputs, count: int, row_bytes: int, batch: int, workers: int) -> Turn:
    from torch.utils.data import DataLoader

    return steady_rate(
        DataLoader(Rows(*mapped(inputs, count, row_bytes)), batch, True, num_workers=workers)
    )


def with_stoker(inputs: Inputs, count: int, row_bytes: int, batch: int, workers: int) -> Turn:
    x = stoker.open_array(inputs.rows(count, row_bytes), dtype="f4", shape=(-1, row_bytes // 4))
    loader = stoker.DataLoader(
        stoker.ArrayDataset(x, np.arange(len(x))), batch, True, num_workers=workers
    )
    return rate_of(lambda: sizes(loader))


def tensors(inputs: Inputs, module: str, workers: int) -> Turn:
    import torch

    x, y = mapped(inputs, 4_000_000, 256)
    dataset = torch.utils.data.TensorDataset(torch.from_numpy(np.array(x)), torch.from_numpy(y))
    loader = import_module(module).DataLoader(dataset, 256, True, num_workers=workers)
    return rate_of(lambda: sizes(loader)) if "stoker" in module else steady_rate(loader)


def padded(inputs: Inputs, with_ragged: bool, workers: int) -> Turn:
    lengths = inputs.sequence_lengths()
    values = np.arange(lengths.sum())
    if with_ragged:
        dataset = stoker.ArrayDataset(stoker.Ragged.from_lengths(values, lengths))
        loader = stoker.DataLoader(
            dataset, 64, True, num_workers=workers, collate_fn=stoker.PadCollate()
        )
        return rate_of(lambda: sizes(loader))
    import torch

    def pad(samples: Any) -> Any:
        return [torch.nn.utils.rnn.pad_sequence(samples, batch_first=True)]

    sequences = torch.from_numpy(values).split(lengths.tolist())
    return steady_rate(
        torch.utils.data.DataLoader(sequences, 64, True, num_workers=workers, collate_fn=pad)
    )


def padding_share(inputs: Inputs, **limits: Any) -> Turn:
    lengths = inputs.sequence_lengths()
    shuffled = stoker.BatchSampler(stoker.RandomSampler(lengths), 64, False)
    sampler = stoker.BucketBatchSampler(lengths, **limits) if limits else shuffled
    return lambda: 100 - 100 * lengths.sum() / sum(len(b) * lengths[b].max() for b in sampler)


def cold(
    inputs: Inputs, read: Callable[[Path], Iterator[int]], amplification: bool = False
) -> Turn:
    """Rows a second from a file that is not cached, or else the bytes read for each byte used."""
    path = inputs.rows(COLD_ROWS, COLD_ROW_BYTES)

    def turn() -> float:
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        blocks, started = resource.getrusage(resource.RUSAGE_SELF).ru_inblock, time.perf_counter()
        rows = sum(read(path))
        seconds = time.perf_counter() - started
        read_bytes = 512 * (resource.getrusage(resource.RUSAGE_SELF).ru_inblock - blocks)
        return read_bytes / (rows * COLD_ROW_BYTES) if amplification else rows / seconds

    return turn


def memmap_rows(path: Path) -> Iterator[int]:
    x = np.memmap(path, np.uint8, "r").reshape(-1, COLD_ROW_BYTES)
    for indices in np.random.default_rng().integers(0, len(x), (16, 256)):
        yield len(x[indices])


def stoker_rows(path: Path, shuffle: bool, workers: int = 2, offset: int = 0) -> Iterator[int]:
    rows = path.stat().st_size // COLD_ROW_BYTES - 1
    x = stoker.open_array(path, dtype="u1", shape=(rows, COLD_ROW_BYTES), offset=offset)
    sampler = stoker.RandomSampler(x, num_samples=rows // 16) if shuffle else None
    yield from sizes(
        stoker.DataLoader(stoker.ArrayDataset(x), 256, sampler=sampler, num_workers=workers)
    )


def straight_through(path: Path) -> Iterator[int]:
    buffer = bytearray(1 << 20)
    with path.open("rb", buffering=0) as file:
        while size := file.readinto(buffer):
            yield size // COLD_ROW_BYTES


def first_index(inputs: Inputs, module: str) -> Turn:
    sampler = import_module(module).RandomSampler(range(inputs.count(100_000_000)))

    def turn() -> float:
        started, indices = time.perf_counter(), iter(sampler)
        next(indices)
        return 1000 * (time.perf_counter() - started)

    return turn


def first_lazy_batch(inputs: Inputs) -> Turn:
    def turn() -> float:
        started = time.perf_counter()
        next(iter(stoker.BatchSampler(stoker.LazyShuffleSampler(10**10), 256, False)))
        return 1000 * (time.perf_counter() - started)

    return turn


def by_workers(name: str, setup: Any, **options: Any) -> dict[str, Any]:
    return {
        f"{name}, {count} workers": partial(setup, workers=count, **options) for count in (0, 2)
    }


def rows_workload(title: str, **shape: int) -> Workload:
    contestants = by_workers("torch", with_torch, **shape) | by_workers(
        "stoker", with_stoker, **shape
    )
    return Workload(title, "rows/s", {BY_HAND: partial(by_hand, **shape), **contestants})


SMALL = {"count": 4_000_000, "row_bytes": 256, "batch": 256}
RANDOM, STRADDLING = (
    partial(stoker_rows, shuffle=True),
    partial(stoker_rows, shuffle=True, offset=128),
)

WORKLOADS = {
    "rows-256B": rows_workload("4M rows of 256 B", **SMALL),
    "rows-12kB": rows_workload("100k rows of 12 kB", count=100_000, row_bytes=12_288, batch=256),
    "rows-150kB": rows_workload("8k rows of 150 kB", count=8000, row_bytes=150_528, batch=64),
    "rows-scaling": Workload(
        "Rows of 256 B, by their number",
        "rows/s",
        {
            f"stoker, {count:,} rows": partial(with_stoker, **SMALL | {"count": count}, workers=2)
            for count in (400_000, 4_000_000, 40_000_000)
        },
    ),
    "tensors": Workload(
        "TensorDataset, 4M rows of 256 B",
        "rows/s",
        {BY_HAND: tensors_by_hand}
        | by_workers("torch", tensors, module="torch.utils.data")
        | by_workers("stoker.torch", tensors, module="stoker.torch")
        | by_workers("stoker", tensors, module="stoker"),
    ),
    "padded": Workload(
        "500k padded sequences",
        "rows/s",
        {BY_HAND: padded_by_hand}
        | by_workers("torch", padded, with_ragged=False)
        | by_workers("stoker", padded, with_ragged=True),
    ),
    "buckets": Workload(
        "Padding of the same sequences",
        "%",
        {
            "shuffled": padding_share,
            "buckets of 64": partial(padding_share, batch_size=64),
            "buckets of 8,192 tokens": partial(padding_share, max_tokens=8192),
        },
    ),
    "cold-random": Workload(
        "Random 4 kB rows of a 4 GiB file, cold cache",
        "rows/s",
        {
            "np.memmap": partial(cold, read=memmap_rows),
            "stoker, 0 workers": partial(cold, read=partial(RANDOM, workers=0)),
            "stoker, 2 workers": partial(cold, read=RANDOM),
        },
    ),
    "cold-bytes": Workload(
        "The same: bytes read for each byte used",
        "bytes",
        {
            name: partial(cold, read=read, amplification=True)
            for name, read in [
                ("np.memmap", memmap_rows),
                ("stoker", RANDOM),
                ("stoker, rows across pages", STRADDLING),
            ]
        },
    ),
    "cold-sequential": Workload(
        "The same file in order, cold cache",
        "rows/s",
        {"read()": partial(cold, read=straight_through)}
        | {
            f"stoker, {count} workers": partial(
                cold, read=partial(stoker_rows, shuffle=False, workers=count)
            )
            for count in (0, 2)
        },
    ),
    "first-index": Workload(
        "RandomSampler over 100M: first index",
        "ms",
        {
            "torch": partial(first_index, module="torch.utils.data"),
            "stoker": partial(first_index, module="stoker"),
        },
    ),
    "lazy": Workload(
        "LazyShuffleSampler over 10^10: first batch", "ms", {"stoker": first_lazy_batch}
    ),
}
