"""Workloads on mixtures, packed sequences and patches. All contestants yield tensors."""

import itertools
import random
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import stoker
from arrays import by_workers
from contest import Turn, Workload
from inputs import Inputs, making

WEIGHTS, WINDOW, ROW, PATCH, STRIDE = (0.6, 0.3, 0.1), 1024, 2048, 64, 32
# torch would need minutes for a whole epoch, so each contestant runs for about this long.
SECONDS = 0.5


def cached(path: Path) -> Path:
    """Reads a file once, since a turn is too short to bring it into the page cache."""
    with path.open("rb", buffering=0) as file:
        buffer = bytearray(1 << 20)
        while file.readinto(buffer):
            pass
    return path


def token_file(inputs: Inputs, tokens: int) -> Path:
    path = inputs.scratch / f"tokens-{tokens}.bin"
    with making(path) as unfinished:
        if unfinished:
            with unfinished.open("wb") as file:
                draws = np.random.default_rng(tokens)
                for start in range(0, tokens, 1 << 24):
                    file.write(draws.integers(0, 50_000, min(1 << 24, tokens - start), "u2").data)
    return cached(path)


def token_files(inputs: Inputs, growth: int = 1) -> list[Path]:
    return [token_file(inputs, inputs.count(n * growth * 10**6)) for n in (200, 100, 50)]


def lognormal_offsets(documents: int) -> NDArray[np.int64]:
    lengths = np.random.default_rng(0).lognormal(np.log(300), 1, documents).astype(np.int64) + 1
    return np.concatenate([[0], np.cumsum(lengths)])


def document_files(inputs: Inputs, growth: int = 1) -> tuple[Path, Path]:
    """The tokens and the offsets."""
    documents = inputs.count(400_000 * growth)
    path = inputs.scratch / f"offsets-{documents}.npy"
    with making(path) as unfinished:
        if unfinished:
            with unfinished.open("wb") as file:
                np.save(file, lognormal_offsets(documents))
    return token_file(inputs, int(np.load(path, "r")[-1])), path


def volume_file(inputs: Inputs, growth: int = 1) -> tuple[Path, tuple[int, int, int]]:
    shape = (inputs.count(512 * growth), 512, 512)
    return cached(inputs.rows(512 * growth, 512 * 512 * 4)), shape


def steady_rate(loader: Any) -> Turn:
    def turn() -> float:
        batches = itertools.chain.from_iterable(itertools.repeat(loader))
        next(batches)
        started, count = time.perf_counter(), 0
        while (seconds := time.perf_counter() - started) < SECONDS:
            batch = next(batches)
            count += len(batch["input_ids"] if isinstance(batch, dict) else batch)
        return count / seconds

    return turn


class PlainMixture:
    """Draws a source and a window for each sample, which is less than `Mix` promises."""

    def __init__(self, inputs: Inputs) -> None:
        self.files = [np.memmap(path, np.uint16, "r") for path in token_files(inputs)]

    def __len__(self) -> int:
        return sum(len(tokens) // WINDOW for tokens in self.files)

    def __getitem__(self, index: int) -> Any:
        (tokens,) = random.choices(self.files, WEIGHTS)
        start = WINDOW * random.randrange(len(tokens) // WINDOW)
        return tokens[start : start + WINDOW].astype(np.int64)


class PlainPacking:
    def __init__(self, inputs: Inputs) -> None:
        tokens, offsets = document_files(inputs)
        self.tokens, self.offsets = np.memmap(tokens, np.uint16, "r"), np.load(offsets)

    def __len__(self) -> int:
        return len(self.tokens) // ROW

    def __getitem__(self, index: int) -> Any:
        start, end = index * ROW, (index + 1) * ROW
        first, last = np.searchsorted(self.offsets, [start + 1, end])
        bounds = np.concatenate([[0], self.offsets[first:last] - start, [ROW]])
        lengths = np.diff(bounds)
        return {
            "input_ids": np.asarray(self.tokens[start:end], np.int64),
            "position_ids": np.arange(ROW) - np.repeat(bounds[:-1], lengths),
            "segment_ids": np.repeat(np.arange(1, len(bounds)), lengths),
        }


class PlainPatches:
    def __init__(self, inputs: Inputs) -> None:
        path, shape = volume_file(inputs)
        self.volume = np.memmap(path, np.float32, "r", shape=shape)
        self.origins = list(itertools.product(*(range(0, n - PATCH + 1, STRIDE) for n in shape)))

    def __len__(self) -> int:
        return len(self.origins)

    def __getitem__(self, index: int) -> Any:
        z, y, x = self.origins[index]
        return np.array(self.volume[z : z + PATCH, y : y + PATCH, x : x + PATCH])


def mixture(inputs: Inputs, growth: int = 1) -> Any:
    files = (stoker.open_array(path, dtype="uint16") for path in token_files(inputs, growth))
    return stoker.Mix([stoker.Windows(tokens, WINDOW).astype("int64") for tokens in files], WEIGHTS)


def packing(inputs: Inputs, growth: int = 1, strategy: Any = "concat") -> Any:
    tokens, offsets = document_files(inputs, growth)
    documents = stoker.Ragged(stoker.open_array(tokens, dtype="uint16"), offsets)
    return stoker.PackedSequences(documents.astype("int64"), ROW, strategy)


def patches(inputs: Inputs, growth: int = 1) -> Any:
    path, shape = volume_file(inputs, growth)
    return stoker.Patches(stoker.open_array(path, dtype="float32", shape=shape), PATCH, STRIDE)


def with_torch(inputs: Inputs, make: Callable[[Inputs], Any], batch: int, workers: int) -> Turn:
    from torch.utils.data import DataLoader

    options = {"num_workers": workers, "persistent_workers": workers > 0}
    return steady_rate(DataLoader(make(inputs), batch, make is not PlainMixture, **options))


def with_stoker(inputs: Inputs, make: Callable[[Inputs], Any], batch: int, workers: int) -> Turn:
    from stoker.torch import DataLoader

    return steady_rate(DataLoader(make(inputs), batch, make is not mixture, num_workers=workers))


def contestants(plain: Any, native: Any, batch: int) -> dict[str, Any]:
    peers = by_workers("torch", with_torch, make=plain, batch=batch)
    return peers | by_workers("stoker", with_stoker, make=native, batch=batch)


def grown(inputs: Inputs, make: Callable[[Inputs, int], Any], batch: int, growth: int) -> Turn:
    """Without torch, whose own memory would hide the loader's."""
    dataset = make(inputs, growth)
    sampler = stoker.LazyShuffleSampler(dataset)
    return steady_rate(stoker.DataLoader(dataset, batch, sampler=sampler, num_workers=2))


def planning(inputs: Inputs, strategy: Any) -> Turn:
    offsets = lognormal_offsets(inputs.count(10_000_000))
    # Planning reads no token.
    documents = stoker.Ragged(np.broadcast_to(np.uint16(0), offsets[-1]), offsets)

    def turn() -> float:
        started = time.perf_counter()
        stoker.PackedSequences(documents, ROW, strategy)[0]
        return time.perf_counter() - started

    return turn


WORKLOADS = {
    "mixture": Workload(
        "A mixture of three token files, in windows of 1,024",
        "rows/s",
        contestants(PlainMixture, mixture, 32),
    ),
    "packing": Workload(
        "400k documents packed into rows of 2,048",
        "rows/s",
        contestants(PlainPacking, packing, 32)
        | by_workers(
            "stoker best_fit", with_stoker, make=partial(packing, strategy="best_fit"), batch=32
        ),
    ),
    "packing-plan": Workload(
        "Ten million documents: the first packed row",
        "s",
        {strategy: partial(planning, strategy=strategy) for strategy in ("best_fit", "concat")},
    ),
    "patches": Workload(
        "64 x 64 x 64 patches of a mapped volume",
        "patches/s",
        contestants(PlainPatches, patches, 8),
    ),
    "large-memory": Workload(
        "The same three on ten times the data: see the memory",
        "samples/s",
        {
            f"{make.__name__}, {growth}x": partial(grown, make=make, batch=batch, growth=growth)
            for make, batch in [(mixture, 32), (packing, 32), (patches, 8)]
            for growth in (1, 10)
        },
    ),
}
