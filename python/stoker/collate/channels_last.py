"""Batches of pictures with the shape N x C x H x W, and the strides of N x H x W x C."""

from collections.abc import Callable, Sequence

import numpy as np

from stoker import _core
from stoker._util.nested import Path, map_leaves
from stoker._util.tensors import BFLOAT16_BITS, AnyArray, AnyDtype, is_plain, is_tensor, to_bits
from stoker._util.types import Batch
from stoker.collate.context import current_engine
from stoker.transforms.base import HOLDS_PIXELS

# Other integers, and bool, are what masks and labels are made of.
PICTURE_DTYPES: frozenset[AnyDtype] = frozenset(
    [*map(np.dtype, ("uint8", "uint16", "float16", "float32", "float64")), BFLOAT16_BITS]
)


def are_pictures(arrays: Sequence[AnyArray]) -> bool:
    """Whether the arrays look like pictures of C x H x W, and agree in shape and dtype."""
    shape, dtype = arrays[0].shape, arrays[0].dtype
    return (
        _core.is_picture_shape(shape)
        and dtype in PICTURE_DTYPES
        and all(array.shape == shape and array.dtype == dtype for array in arrays)
    )


def stack_pictures(pictures: Sequence[AnyArray]) -> AnyArray:
    """Stacks arrays for which `are_pictures` holds into a channels-last batch, in one pass."""
    engine, turned = current_engine(), [picture.transpose(1, 2, 0) for picture in pictures]
    # Such are the tensors that torchvision's ToImage and PILToTensor make.
    if all(picture.flags.c_contiguous for picture in turned):
        stacked: AnyArray = _core.join_arrays(turned, None, "the pictures", engine)
        return stacked.transpose(0, 3, 1, 2)
    return _core.stack_channels_last(list(map(np.ascontiguousarray, pictures)), engine)


def with_channels_last(batch: Batch, wrap: Callable[[AnyArray], Batch]) -> Batch:
    """The batch, with a copy of each field of pictures that is not channels-last yet.

    `wrap` turns an array into a tensor.
    """

    def convert(_: Path, field: Batch) -> Batch:
        kind = type(field)
        if kind is np.ndarray and field.ndim == 4:
            return _converted(field)
        if not (is_tensor(field) and field.ndim == 4 and is_plain(field)):
            return field
        is_subclass = kind.__name__ != "Tensor"
        if is_subclass and not HOLDS_PIXELS.get(kind):
            return field
        if (converted := _converted(array := to_bits(field))) is array:
            return field
        return wrap(converted).as_subclass(kind) if is_subclass else wrap(converted)

    return map_leaves(convert, batch)


def _converted(array: AnyArray) -> AnyArray:
    if not len(array) or not are_pictures([array[0]]):
        return array
    if not (turned := array.transpose(0, 2, 3, 1)).flags.c_contiguous:
        return stack_pictures(list(array))
    if array.strides[1] == array.itemsize:
        return array
    # With one channel both layouts have the same bytes, but torch tells them by their strides.
    return turned.reshape(-1).reshape(turned.shape).transpose(0, 3, 1, 2)
