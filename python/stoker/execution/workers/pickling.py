"""Pickles batches so that each array's bytes are one buffer, which may travel apart."""

import io
import pickle
from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stoker._util.tensors import AnyArray, is_tensor

# Returns true to leave the buffer inside the pickle.
BufferCallback = Callable[[pickle.PickleBuffer], object]
Allocate = Callable[[int], NDArray[np.uint8]]

# What `ForkingPickler.register` was given. torch's entries are not used: they need /dev/shm.
_REGISTERED: dict[type, Callable[[Any], object]] = vars(ForkingPickler)["_extra_reducers"]


def on_heap(size: int) -> NDArray[np.uint8]:
    return np.empty(size, np.uint8)


# NumPy's stubs admit that arrays are buffers only from Python 3.12.
_buffer: Callable[[Any], pickle.PickleBuffer] = pickle.PickleBuffer


class _Pickler(pickle.Pickler):
    allocate: Allocate
    uses_reducers: bool

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind is np.ndarray or kind is np.memmap:
            return _reduce_array(value, self.allocate)
        if self.uses_reducers and kind in _REGISTERED and not _is_torchs(_REGISTERED[kind]):
            return _REGISTERED[kind](value)
        if is_tensor(value):
            from stoker.adapters.torch.workers import reduce_tensor

            return reduce_tensor(value)
        return NotImplemented


def _reduce_array(array: AnyArray, allocate: Allocate) -> object:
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


def _is_torchs(value: object) -> bool:
    return str(getattr(value, "__module__", "")).partition(".")[0] == "torch"


def dumps(
    value: object,
    buffer_callback: BufferCallback | None = None,
    allocate: Allocate = on_heap,
    *,
    use_reducers: bool = True,
) -> bytes:
    """`allocate` supplies the memory for arrays that have to be copied first.

    The reducers of `ForkingPickler.register` may hand over resources, so a pickle that will never
    be loaded must not use them.
    """
    file = io.BytesIO()
    pickler = _Pickler(file, 5, buffer_callback=buffer_callback)
    pickler.allocate, pickler.uses_reducers = allocate, use_reducers
    pickler.dump(value)
    return file.getvalue()
