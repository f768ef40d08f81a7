"""What `astype` and `normalize` ask the core to do with a column's items as it copies them."""

from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from stoker._util.tensors import AnyArray, AnyDtype, is_tensor, to_array
from stoker._util.types import Index

Shape: TypeAlias = tuple[int, ...]
# The bytes of a mean and of a std in the dtype that is named before them, and their shape.
Normalization: TypeAlias = tuple[bytes, bytes, Shape]
# The name of the stored dtype, and then each step. Empty if there is no step.
Casts: TypeAlias = tuple[str | Normalization, ...]


def dtype_after(casts: Casts, stored: AnyDtype) -> AnyDtype:
    names = [step for step in casts if isinstance(step, str)]
    return np.dtype(names[-1]) if names else stored.newbyteorder("=")


def extend_casts(casts: Casts, current: AnyDtype, dtype: DTypeLike) -> Casts:
    """The steps, and after them a conversion from `current` to `dtype`."""
    target = np.dtype(dtype)
    if target.newbyteorder("=") == current:
        return casts
    if not (_is_real(current) and _is_real(target)):
        raise TypeError(
            f"astype converts between real numbers and bool, not from {current} to {target}"
        )
    return (*(casts or (current.name,)), target.name)


def add_normalization(
    casts: Casts, current: AnyDtype, mean: ArrayLike, std: ArrayLike, row: Shape | None
) -> Casts:
    """The steps, and after them `(x - mean) / std`. `row` is the shape of x, if that is known."""
    if not _is_real(current):
        raise TypeError(f"normalize needs real numbers, not {current}")
    dtype = np.promote_types(current, np.float32)
    means, stds = _constant("mean", mean, dtype), _constant("std", std, dtype)
    if not stds.all():
        raise ValueError(f"normalize would divide by zero: std is {std!r:.200}")
    try:
        shape = np.broadcast_shapes(means.shape, stds.shape)
        np.broadcast_to(np.broadcast_to(0, shape), shape if row is None else row)
    except ValueError:
        raise ValueError(
            f"normalize cannot broadcast a mean of shape {means.shape} and a std of shape "
            f"{stds.shape} against {'each other' if row is None else f'a row of shape {row}'}"
        ) from None
    step = _packed(*(np.broadcast_to(each, row or shape) for each in (means, stds)))
    return (*(extend_casts(casts, current, dtype) or (dtype.name,)), step)


def casts_of_view(casts: Casts, row: Shape, index: tuple[Index, ...]) -> Casts:
    """The steps for `x[index]`, given those for an x of the shape `row`."""

    def view(values: bytes, shape: Shape, at: int) -> AnyArray:
        constant = np.frombuffer(values, dtype_after(casts[:at], np.dtype(float))).reshape(shape)
        return np.broadcast_to(constant, row)[(*index, ...)]

    steps = list(casts)
    for at, step in enumerate(casts):
        if index and not isinstance(step, str):
            steps[at] = _packed(view(step[0], step[2], at), view(step[1], step[2], at))
    return tuple(steps)


def _is_real(dtype: AnyDtype) -> bool:
    return dtype.kind in "biuf" and dtype.itemsize <= 8


def _constant(name: str, value: ArrayLike, dtype: AnyDtype) -> AnyArray:
    array = to_array(value) if is_tensor(value) else np.asarray(value)
    if array.dtype.kind not in "iuf" or not array.size:
        raise TypeError(f"{name} must be one or more real numbers, not {value!r:.200}")
    with np.errstate(over="ignore"):
        array = array.astype(dtype)
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite in {dtype}, but is {value!r:.200}")
    return array


def _packed(mean: AnyArray, std: AnyArray) -> Normalization:
    """Leaves out the axes at either end along which both repeat. The core restores those."""
    if not mean.size:
        return _packed(np.zeros((), mean.dtype), np.ones((), mean.dtype))
    varying = [
        axis
        for axis, length in enumerate(mean.shape)
        if length > 1 and (mean.strides[axis] or std.strides[axis])
    ]
    first, last = (varying[0], varying[-1]) if varying else (mean.ndim, mean.ndim - 1)
    kept = [slice(None) if axis <= last else slice(1) for axis in range(first, mean.ndim)]
    index: Index = (*[0] * first, *kept)
    return mean[index].tobytes(), std[index].tobytes(), mean[index].shape
