"""Workloads on datasets that are Python code."""

from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from contest import Turn, Workload, rate_of, sizes
from inputs import Inputs


class Large:
    """Returns an array that exists already, so that only the loader is measured."""

    full_length = 8192

    def __init__(self, length: int, convert: Any) -> None:
        self.length = length
        self.array = convert(np.ones((3, 224, 224), np.float32))

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> Any:
        return {"x": self.array, "label": index % 10}


class Small(Large):
    full_length = 100_000

    def __init__(self, length: int, convert: Any) -> None:
        self.length = length
        self.array = convert(np.ones(32, np.float32))

    def __getitem__(self, index: int) -> Any:
        return {"x": self.array, "label": index % 10, "weight": 0.5}


class Busy(Small):
    full_length = 8192

    def __getitem__(self, index: int) -> Any:
        return {"x": self.array, "label": sum(number * number for number in range(5000))}


def load(inputs: Inputs, kind: type[Large], module: str, workers: int, tensors: bool) -> Turn:
    convert = import_module("torch").from_numpy if tensors else np.asarray
    dataset = kind(inputs.count(kind.full_length), convert)
    make = import_module(module).DataLoader
    # These datasets stand for Python code, and would otherwise be traced by the builds that can.
    options = {"optimize": False} if hasattr(make(dataset), "optimize") else {}
    loader = make(dataset, 64, num_workers=workers, **options)
    return rate_of(lambda: sizes(loader, "x"))


def workload(title: str, kind: type[Large], tensors: bool = False) -> Workload:
    ours = "stoker.torch" if tensors else "stoker"
    contestants = {
        f"{name}, {workers} workers": partial(
            load, kind=kind, module=module, workers=workers, tensors=tensors
        )
        for name, module in (("torch", "torch.utils.data"), (ours, ours))
        for workers in (0, 2)
    }
    return Workload(title, "samples/s", contestants)


WORKLOADS = {
    "python-large": workload("Python dataset of 600 kB arrays", Large),
    "python-small": workload("Python dataset of small dicts", Small),
    "python-busy": workload("CPU-bound Python dataset", Busy),
    "python-large-tensors": workload("Python dataset of 600 kB tensors", Large, tensors=True),
    "python-small-tensors": workload(
        "Python dataset of small dicts of tensors", Small, tensors=True
    ),
}
