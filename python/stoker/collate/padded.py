"""A padded field together with its lengths."""

import functools
from typing import Any, NamedTuple

import numpy as np

from stoker._util.tensors import is_tensor
from stoker._util.types import Batch


class _Pair(NamedTuple):
    values: Batch
    lengths: Batch


class Padded(_Pair):
    """A padded field, as `PadCollate(lengths=True)` gives it. It is a named tuple.

    Attributes:
        values: The padded array or tensor, with the batch as its first axis.
        lengths: Each sample's length before padding. If several axes are padded, it has a column
            for each.

    Example:
        >>> padded = stoker.PadCollate(lengths=True)([[7], [8, 9]])
        >>> padded.lengths.tolist(), padded.mask.tolist()
        ([1, 2], [[True, False], [True, True]])
    """

    __slots__ = ()
    # On the class, because frameworks rebuild a named tuple from its type and its fields.
    _axes: tuple[int, ...] = (0,)
    _left = False

    @property
    def mask(self) -> Batch:
        """True where `values` holds data. It has the batch axis and the padded axes."""
        lengths = self.lengths.reshape(len(self.lengths), len(self._axes))
        sample_shape = self.values.shape[1:]
        axes = [axis % len(sample_shape) for axis in self._axes]
        mask: Batch = True
        for number, axis in enumerate(axes):
            width = sample_shape[axis]
            positions: Any = np.arange(width)[:: -1 if self._left else 1].copy()
            positions = lengths.new_tensor(positions) if is_tensor(lengths) else positions
            shape = [width if other == axis else 1 for other in sorted(set(axes))]
            inside = positions < lengths[:, number, None]
            mask = inside.reshape(len(lengths), *shape) & mask
        return mask

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (self._axes, self._left, *self)


@functools.cache
def padded_type(axes: tuple[int, ...], left: bool) -> type[Padded]:
    if (axes, left) == (Padded._axes, Padded._left):
        return Padded
    return type("Padded", (Padded,), {"__slots__": (), "_axes": axes, "_left": left})


def _rebuild(axes: tuple[int, ...], left: bool, values: Batch, lengths: Batch) -> Padded:
    return padded_type(axes, left)(values, lengths)
