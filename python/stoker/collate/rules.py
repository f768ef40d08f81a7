"""The rules of default collation. The core applies the common ones itself."""

import copy
import os
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np

from stoker import _core
from stoker._util.registry import Table
from stoker._util.tensors import BFLOAT16_BITS, AnyArray, AnyDtype, is_tensor
from stoker._util.types import Batch, Sample
from stoker._util.warn import warn
from stoker.collate.channels_last import are_pictures, stack_pictures
from stoker.collate.context import current_engine
from stoker.collate.numbers import NUMBERS, as_array, is_array, rounding_of, uniform_arrays
from stoker.collate.structure import Path, describe_type, field_name, is_container, map_fields


class Rules:
    """Makes batches of NumPy arrays. `stoker.torch` has a subclass that makes tensors."""

    tensors = False
    # What each array of a batch is turned into, if anything.
    wrap: Callable[[AnyArray], Batch] | None = None
    # Whether pictures are stacked channels-last, which spares converting the batch afterwards.
    channels_last = False

    def with_channels_last(self) -> Self:
        rules = copy.copy(self)
        rules.channels_last = True
        return rules

    def collate(self, samples: Sequence[Sample], path: Path = ()) -> Batch:
        return _core.collate(samples, path, self, current_engine())

    def irregular(self, samples: Sequence[Sample], path: Path) -> Batch:
        """Called by the core for a field that it cannot collate itself. Raises for bad input."""
        first = samples[0]
        if isinstance(first, str | bytes):
            return samples
        if isinstance(first, (np.generic, *NUMBERS)) or is_array(first):
            return self.finish(self._stack(samples, path))
        if is_container(first):
            return map_fields(samples, path, self.collate)
        raise TypeError(
            f"cannot collate {field_name(path)}: item 0 of the batch is {describe_type(first)}. "
            + _remedy(first)
        )

    def convert(self, sample: Sample, path: Path = ()) -> Sample:
        if is_container(sample):
            return map_fields([sample], path, lambda values, path: self.convert(values[0], path))
        if isinstance(sample, np.ndarray | np.generic) or is_tensor(sample):
            array = as_array(sample)
            if not (array.dtype.hasobject or array.dtype.kind in "SU"):
                return self.finish(self._stack([array], path).reshape(array.shape))
        return sample

    def stacks(self, dtype: AnyDtype) -> bool:
        """Whether the core may stack a native field of this dtype into a batch."""
        if dtype == BFLOAT16_BITS:
            return self.tensors
        return not self.tensors or dtype.kind in "biufc"

    def finish(self, array: AnyArray) -> Batch:
        return array if self.wrap is None else self.wrap(array)

    def _stack(self, samples: Sequence[Sample], path: Path) -> AnyArray:
        keeps_doubles = isinstance(samples[0], float) and not isinstance(samples[0], np.generic)
        arrays = [
            np.asarray(sample) if keeps_doubles and isinstance(sample, float) else as_array(sample)
            for sample in samples
        ]
        if self.channels_last and are_pictures(arrays):
            return stack_pictures(arrays)
        uniform = uniform_arrays(arrays, samples, path)
        # Only a warning, since torch gives this very batch.
        if rounding := rounding_of(arrays, uniform[0].dtype, path):
            warn(rounding)
        stacked: AnyArray = _core.join_arrays(uniform, None, field_name(path), current_engine())
        return stacked


def _remedy(sample: Sample) -> str:
    if isinstance(sample, os.PathLike):
        return "Return str(path) instead"
    if type(sample).__module__.startswith("PIL."):
        return "End the transform with ToTensor() or PILToTensor()"
    return (
        "Samples may hold arrays, tensors, numbers and strings, in dicts, lists, tuples and "
        "dataclasses; anything else needs a collate_fn"
    )


NUMPY_RULES = Rules()
# The rules that make another library's arrays, by the name of their class.
RULES: Table[Rules] = Table()
