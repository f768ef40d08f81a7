"""Pickles batches so that each array's bytes are one buffer, which may travel apart."""

import io
import pickle
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stoker._util.tensors import is_tensor

# Returns true to leave the buffer inside the pickle.
BufferCallback = Callable[[pickle.PickleBuffer], Any]
Allocate = Callable[[int], NDArray[np.uint8]]


def on_heap(size: int) -> NDArray[np.uint8]:
    return np.empty(size, np.uint8)


# NumPy's stubs admit that arrays are buffers only from Python 3.12.
_buffer: Callable[[Any], pickle.PickleBuffer] = pickle.PickleBuffer


class _Pickler(pickle.Pickler):
    allocate: Allocate

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind is np.ndarray or kind is np.memmap:
            return _reduce_array(value, self.allocate)
        if is_tensor(value):
            from stoker.adapters.torch.workers import reduce_tensor

            return reduce_tensor(value)
        return NotImplemented


def _reduce_array(array: NDArray[Any], allocate: Allocate) -> Any:
    """Unlike NumPy's own way, this gives a writable array, and copies at most once."""
    dtype, flags = array.dtype, array.flags
    if not array.nbytes or dtype.kind not in "biufcmMSUV" or dtype.hasobject:
        return NotImplemented
    if not flags.c_contiguous:
        # A layout such as channels-last was chosen on purpose.
        axes = sorted(range(array.ndim), key=lambda axis: -array.strides[axis])
        if (dense := array.transpose(axes)).flags.c_contiguous:
            return np.ndarray.transpose, (dense, np.argsort(axes).tolist())
    if not (flags.c_contiguous and flags.writeable):
        source, array = array, np.ndarray(array.shape, dtype, allocate(array.nbytes))
        array[...] = source
    if dtype.kind in "biufc" and dtype.isnative and dtype.metadata is None:
        return np.ndarray, (array.shape, dtype.char, _buffer(array))
    return np.ndarray, (array.shape, dtype, _buffer(array.reshape(-1).view(np.uint8)))


def dumps(
    value: Any, buffer_callback: BufferCallback | None = None, allocate: Allocate = on_heap
) -> bytes:
    """`allocate` supplies the memory for arrays that have to be copied first."""
    file = io.BytesIO()
    pickler = _Pickler(file, 5, buffer_callback=buffer_callback)
    pickler.allocate = allocate
    pickler.dump(value)
    return file.getvalue()
