"""Finds the dataset that the user names as `module:function`, and draws some of its samples."""

import contextlib
import itertools
import os
import pkgutil
import random
import re
import sys
import traceback
from collections.abc import Iterator
from typing import Any

import numpy as np

from stoker._util.tensors import torch_is_loaded
from stoker._util.types import Sample
from stoker.cli.output import tell
from stoker.datasets.base import is_iterable
from stoker.samplers.generator import manual_seed

_NAME = re.compile(r"(?P<module>.+\.py|[\w.]+):(?P<attribute>\w+(\.\w+)*)")
# How many bad samples are passed over before the search ends.
_MAX_BAD_SAMPLES = 100


def is_name(text: str) -> bool:
    """Whether `text` names Python code. A folder of that name comes first."""
    return bool(_NAME.fullmatch(text)) and not os.path.exists(os.path.expanduser(text))


def open_named(name: str, seed: int) -> Any:
    """The dataset that a function returns or a variable holds, or that of such a loader."""
    module, _, attribute = name.rpartition(":")
    folder = os.getcwd()
    if module.endswith(".py"):
        os.stat(path := os.path.expanduser(module))
        folder, module = os.path.split(os.path.abspath(path).removesuffix(".py"))
    # It stays there, as for a script, since the dataset may import its neighbours later.
    sys.path.insert(0, folder)
    with _users_code(name):
        found = pkgutil.resolve_name(f"{module}:{attribute}")
        _seed_generators(seed)
        if isinstance(found, type) or (callable(found) and not hasattr(found, "__getitem__")):
            found = found()
    dataset = found.dataset if hasattr(found, "collate_fn") else found
    if not (is_iterable(dataset) or hasattr(dataset, "__getitem__")) or isinstance(dataset, dict):
        raise ValueError(f"{name} gives a {type(dataset).__name__}, which is no dataset")
    return dataset


def some_samples(dataset: Any, name: str, count: int, seed: int) -> list[tuple[int, Sample]]:
    """Random samples with their indices, or the first ones of a stream."""
    _seed_generators(seed)
    with _users_code(name):
        if is_iterable(dataset):
            return list(enumerate(itertools.islice(dataset, count)))
        tries = min(len(dataset), count + _MAX_BAD_SAMPLES)
        rows = random.Random(seed).sample(range(len(dataset)), tries)
        return list(itertools.islice(_readable(dataset, rows), count))


def _readable(dataset: Any, rows: list[int]) -> Iterator[tuple[int, Sample]]:
    for row in rows:
        try:
            yield row, dataset[row]
        except OSError as error:
            tell(f"warning: skipped sample {row}: {error}")


def _seed_generators(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    manual_seed(seed)
    if torch_is_loaded():
        sys.modules["torch"].manual_seed(seed)


@contextlib.contextmanager
def _users_code(name: str) -> Iterator[None]:
    """Turns any error into one that the command reports, after the user's part of its traceback."""
    try:
        yield
    except Exception as error:
        own = (__file__, contextlib.__file__, pkgutil.__file__)
        frames = [
            frame
            for frame in traceback.extract_tb(error.__traceback__)
            if frame.filename not in own and "importlib" not in frame.filename
        ]
        sys.stderr.writelines(traceback.format_list(frames))
        raise ValueError(f"{name} failed with {type(error).__name__}: {error}") from error
