"""People's own array datasets, unchanged, beside the same data in stoker's classes."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import stoker
from arrays import BY_HAND, Gather, gathered, taking
from contest import Turn, Workload, rate_of, sizes
from inputs import Inputs

# torch needs about a second for an epoch of this many.
ROWS = 200_000
BLOCK = 1024
# Gives the user's dataset, its twin in stoker's classes if there is one, and the batch size.
Maker = Callable[[Inputs], tuple[Any, Any, int]]


class Rows:
    def __init__(self, x: Any, y: Any = None) -> None:
        self.x, self.y = x, y

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, index: int) -> Any:
        return self.x[index], self.y[index]

    def by_hand(self) -> Gather:
        """The same samples, a batch at a time, as someone who knows NumPy would write it."""
        return taking(self.x, self.y)


class Blocks(Rows):
    def __len__(self) -> int:
        return (len(self.x) - 1) // BLOCK

    def __getitem__(self, index: int) -> Any:
        chunk = self.x[index * BLOCK : (index + 1) * BLOCK + 1].astype(np.int64)
        return chunk[:-1], chunk[1:]

    def by_hand(self) -> Gather:
        blocks = sliding_window_view(self.x, BLOCK + 1)[::BLOCK]

        def gather(indices: Any) -> tuple[Any, Any]:
            chunks = blocks[indices]
            return chunks[:, :-1].astype(np.int64), chunks[:, 1:].astype(np.int64)

        return gather


class Forecast(Rows):
    def __len__(self) -> int:
        return len(self.x) - 119

    def __getitem__(self, index: int) -> Any:
        mean, std = self.y
        return (self.x[index : index + 96] - mean) / std, self.x[index + 96 : index + 120, -1:]

    def by_hand(self) -> Gather:
        width = self.x.shape[1]
        # On flat windows, since NumPy is slow to broadcast over short rows.
        mean, std = (np.tile(each, 96) for each in self.y)
        past = sliding_window_view(self.x.ravel(), 96 * width)[::width]
        future = sliding_window_view(self.x[96:, -1], 24)[..., None]

        def gather(indices: Any) -> tuple[Any, Any]:
            windows = past[indices]
            windows -= mean
            windows /= std
            return windows.reshape(-1, 96, width), future[indices]

        return gather


class Framed(Rows):
    def __getitem__(self, index: int) -> Any:
        return self.x.iloc[index, :-1].to_numpy(np.float32), int(self.x.iloc[index, -1])

    def by_hand(self) -> Gather:
        features = np.ascontiguousarray(self.x.iloc[:, :-1], np.float32)
        return taking(features, self.x.iloc[:, -1])


class Noisy(Rows):
    def __getitem__(self, index: int) -> Any:
        return self.x[index] + np.random.normal(0, 0.1, 64), index

    def by_hand(self) -> Gather:
        take, noise = taking(self.x), np.random.default_rng().normal
        return lambda indices: (take(indices)[0] + noise(0, 0.1, (len(indices), 64)), indices)


def numbers(*shape: int) -> Any:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def tensors(inputs: Inputs) -> tuple[Any, Any, int]:
    torch, count = import_module("torch"), inputs.count(ROWS)
    x, y = torch.from_numpy(numbers(count, 64)), torch.arange(count)
    return Rows(x, y), stoker.TensorDataset(x, y), 256


def tokens(inputs: Inputs) -> tuple[Any, Any, int]:
    # The bytes of any file will do for tokens.
    path = inputs.rows(ROWS // 4, 2 * BLOCK)
    column = stoker.open_array(path, dtype="uint16").astype("int64")
    twin = stoker.ArrayDataset(*(stoker.Windows(run, BLOCK) for run in (column[:-1], column[1:])))
    return Blocks(np.memmap(path, np.uint16, "r")), twin, 32


def forecast(inputs: Inputs) -> tuple[Any, Any, int]:
    series = numbers(inputs.count(ROWS // 2), 7)
    mean, std = series.mean(0), series.std(0)
    past = stoker.Windows(series[:-24], 96, 1).normalize(mean, std)
    twin = stoker.ArrayDataset(past, stoker.Windows(series[96:, -1:], 24, 1))
    return Forecast(series, (mean, std)), twin, 64


def frame(inputs: Inputs) -> tuple[Any, Any, int]:
    count = inputs.count(ROWS // 20)
    table = import_module("pandas").DataFrame(numbers(count, 20)).assign(label=np.arange(count))
    return Framed(table), None, 256


def noisy(inputs: Inputs) -> tuple[Any, Any, int]:
    return Noisy(numbers(inputs.count(ROWS // 2), 64)), None, 256


def load(inputs: Inputs, make: Maker, module: str, is_twin: bool = False, **options: Any) -> Turn:
    own, twin, batch_size = make(inputs)
    loader = import_module(module).DataLoader(twin if is_twin else own, batch_size, True, **options)
    return rate_of(lambda: sizes(loader))


def by_hand(inputs: Inputs, make: Maker) -> Turn:
    own, _, batch_size = make(inputs)
    gather, as_tensor = own.by_hand(), import_module("torch").from_numpy
    return gathered(len(own), batch_size, lambda indices: tuple(map(as_tensor, gather(indices))))


def workload(title: str, make: Maker, has_twin: bool = True) -> Workload:
    ours = partial(load, make=make, module="stoker.torch")
    contestants = {
        "torch": partial(load, make=make, module="torch.utils.data"),
        BY_HAND: partial(by_hand, make=make),
        "stoker.torch, optimize=False": partial(ours, optimize=False),
        "stoker.torch": ours,
    }
    if has_twin:
        contestants["stoker.torch, own classes"] = partial(ours, is_twin=True)
    return Workload(title, "samples/s", contestants)


WORKLOADS = {
    "own-rows": workload("A Dataset of two tensors", tensors),
    "own-tokens": workload("A Dataset of blocks in a mapped token file", tokens),
    "own-forecast": workload("A Dataset of normalised windows", forecast),
    "own-frame": workload("A Dataset of a DataFrame's rows", frame, has_twin=False),
    "own-noisy": workload("A Dataset that draws noise, and so is not traced", noisy, False),
}
