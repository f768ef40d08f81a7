"""Makes datasets from the text of a `__getitem__`, and compares their batches with torch's."""

import collections
import linecache
import math
import random
import textwrap
from collections.abc import Mapping

import numpy as np
import torch
from torch.utils import data

import stoker.torch

COUNT = 12
Pair = collections.namedtuple("Pair", "x y")


def numbers(*shape, dtype="float64"):
    values = np.random.default_rng(shape).standard_normal(shape) * 40
    return (np.abs(values) if np.dtype(dtype).kind == "u" else values).astype(dtype)


def dataset_of(body, count=COUNT, **attributes):
    """`body` is that of `__getitem__(self, i)`. Its lines are numbered from 5."""
    source = (
        "class Own(torch.utils.data.Dataset):\n"
        "    def __len__(self):\n"
        f"        return {count}\n"
        "    def __getitem__(self, i):\n"
    ) + textwrap.indent(textwrap.dedent(body).strip() + "\n", " " * 8)
    name = f"<own {len(linecache.cache)}>"
    linecache.cache[name] = len(source), None, source.splitlines(True), name
    names = {"np": np, "torch": torch, "collections": collections, "math": math, "random": random}
    names |= {"Pair": Pair, "CALLS": 0, "LOG": [], "__name__": "own"}
    exec(compile(source, name, "exec"), names)
    dataset = names["Own"]()
    vars(dataset).update(attributes)
    return dataset


def globals_of(dataset):
    return type(dataset).__getitem__.__globals__


def bits(value):
    """Equal for values of the same types, shapes and bytes. All NaNs count as one."""
    if isinstance(value, Mapping):
        return type(value).__name__, [(key, bits(item)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return type(value).__name__, [bits(item) for item in value]
    if isinstance(value, torch.Tensor):
        plain = value.float() if value.dtype is torch.bfloat16 else value
        return str(value.dtype), bits(plain.numpy())
    if isinstance(value, np.ndarray):
        value = np.where(np.isnan(value), np.nan, value) if value.dtype.kind == "f" else value
        return str(value.dtype), value.shape, value.tobytes()
    return type(value).__name__, repr(value)


def outcome(loader, step=None, epochs=1):
    """Each batch, or the type of its error, and then a draw from each global generator."""
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(3)
    found = []
    for _ in range(epochs):
        batches = iter(loader)
        for _ in range(len(loader)):
            try:
                found.append(bits(next(batches)))
            except Exception as error:
                found.append(type(error))
            if step is not None:
                step(loader.dataset)
    return found, random.random(), np.random.rand(), torch.rand(1).item()


def check(make, *, native=True, step=None, epochs=1, **options):
    """Runs each loader on a dataset of its own, and returns stoker's plan and both datasets."""
    options = {"batch_size": 5, "shuffle": "sampler" not in options, **options}
    ours, theirs = stoker.torch.DataLoader(make(), **options), data.DataLoader(make(), **options)
    plan = ours.explain()
    assert native is None or plan.native is native, plan
    assert outcome(ours, step, epochs) == outcome(theirs, step, epochs)
    return plan, ours.dataset, theirs.dataset
