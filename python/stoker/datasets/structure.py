"""Says what a dataset of a known class is made of, so that the planner need not call it.

`DESCRIBERS` has a function for each such class, stoker's own and those of adapters. It gives a
column, or one of the five structures below, whose parts are datasets or further structures.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from stoker import _core
from stoker._util.registry import Table
from stoker._util.types import Index, MapDataset, Sample, SampleFunction
from stoker.columns.base import Column, PythonStep
from stoker.columns.context import ReadContext
from stoker.columns.guards import Rows
from stoker.columns.labels import Labels
from stoker.datasets.mix import Mix


class NotNativeError(Exception):
    """Says why a dataset's own `__getitem__` has to run."""


class RecordOf(NamedTuple):
    """Sample `i` of each part: a dict if `parts` is a mapping, and otherwise a tuple."""

    parts: "Sequence[Part] | Mapping[Any, Part]"
    # Sets the types of a sample's fields for Python code, where those depend on each other.
    present: SampleFunction | None = None


class SubsetOf(NamedTuple):
    """Sample `indices[i]` of the part."""

    part: "Part"
    indices: Sequence[Index]


class ConcatOf(NamedTuple):
    """The parts one after the other. `ends` has the running total of their lengths."""

    parts: "Sequence[Part]"
    ends: Sequence[int]


class MixOf(NamedTuple):
    """The samples of the parts that a `Mix` of them would choose."""

    parts: "Sequence[Part]"
    mix: Mix[Sample]


class MapOf(NamedTuple):
    """Each sample of the part, passed through Python code."""

    part: "Part"
    step: PythonStep


Structure: TypeAlias = Column | RecordOf | SubsetOf | ConcatOf | MixOf | MapOf
Part: TypeAlias = Structure | MapDataset

# A describer gets a dataset of its class. Unless the result is sure to give what `dataset[i]`
# would, it raises NotNativeError.
DESCRIBERS: Table[Callable[[Any, ReadContext], Structure]] = Table()


P = TypeVar("P", bound=Part)


def mapped(part: P, function: SampleFunction | None, name: str) -> P | MapOf:
    """`part`, through the function that the user has given as `name`, if any."""
    return part if function is None else MapOf(part, PythonStep(function, f"{name} is Python code"))


def split_samples(
    samples: Sequence[Sample], context: ReadContext, base: str | None = None
) -> tuple[_core.PathList, Labels]:
    """The paths and the labels of a folder's `samples`. Relative paths start from `base`."""
    is_list = type(samples) in (list, tuple)
    split = is_list and context.converted(samples, lambda _: _core.split_samples(samples, base))
    if not split:
        raise NotNativeError("the folder's samples are not a list of (path, int) pairs")
    paths, labels = split

    def is_stale(rows: Rows) -> bool:
        for row, label in zip(rows.tolist(), labels[rows].tolist(), strict=True):
            path, current = samples[row]
            if (os.fsdecode(path), type(current), current) != (paths[row % len(paths)], int, label):
                return True
        return False

    return paths, Labels.from_copy(np.asarray(labels), is_stale)
