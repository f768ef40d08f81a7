"""A padded field together with its lengths."""

import functools
from typing import Any, NamedTuple

import numpy as np

from stoker._util.tensors import is_tensor


class _Pair(NamedTuple):
    values: Any
    lengths: Any


class Padded(_Pair):
    """`values`, and each sample's length before padding: one column for each axis, if several."""

    __slots__ = ()
    # On the class, because frameworks rebuild a named tuple from its type and its fields.
    _axes: tuple[int, ...] = (0,)
    _left = False

    @property
    def mask(self) -> Any:
        """True where `values` holds data. It has the batch axis and the padded axes."""
        lengths = self.lengths.reshape(len(self.lengths), len(self._axes))
        sample_shape = self.values.shape[1:]
        axes = [axis % len(sample_shape) for axis in self._axes]
        mask: Any = True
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


def _rebuild(axes: tuple[int, ...], left: bool, values: Any, lengths: Any) -> Padded:
    return padded_type(axes, left)(values, lengths)
