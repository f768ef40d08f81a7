"""Brings a field's numbers, arrays and tensors to one dtype, the one that torch would choose."""

from collections.abc import Sequence

import numpy as np

from stoker._util.exact import exact_array, exact_cast
from stoker._util.tensors import AnyArray, AnyDtype, is_tensor, to_array
from stoker._util.types import Sample
from stoker.collate.structure import Path, field_name, is_container, type_mismatch

NUMBERS = (int, float, complex, np.number, np.bool_)
_RANKS = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 2}


def promote(dtypes: set[AnyDtype]) -> AnyDtype | None:
    """The common dtype, if any. Unlike in NumPy, an integer does not widen a float.

    Nor do signed and unsigned integers together become floats.
    """
    if all(dtype.kind in _RANKS for dtype in dtypes):
        top = max(_RANKS[dtype.kind] for dtype in dtypes)
        dtypes = {dtype for dtype in dtypes if _RANKS[dtype.kind] == top}
    try:
        common = np.result_type(*dtypes).newbyteorder("=")
    except TypeError:
        return None
    return common if any(dtype.kind == common.kind for dtype in dtypes) else None


def is_array(value: Sample) -> bool:
    """Whether `value` is an array, a tensor or anything else with `__array__`, but no scalar."""
    return (
        hasattr(type(value), "__array__")
        and not isinstance(value, np.generic)
        and not is_container(value)
    )


def as_array(value: Sample) -> AnyArray:
    """One sample's field as an array. Python's floats become float32, as in `torch.as_tensor`."""
    if is_tensor(value):
        return to_array(value)
    if isinstance(value, np.ndarray | np.generic):
        return np.asarray(value)
    if hasattr(value, "__array__"):
        return exact_array(value)
    array = np.asarray(value)
    if array.dtype.kind not in "fc":
        return array
    return array.astype(np.float32 if array.dtype.kind == "f" else np.complex64)


def uniform_arrays(
    arrays: Sequence[AnyArray], samples: Sequence[Sample], path: Path
) -> list[AnyArray]:
    """The arrays that were made of `samples`, contiguous and with one native dtype."""
    for position, (array, sample) in enumerate(zip(arrays, samples, strict=True)):
        if array.dtype.kind in "uO" and isinstance(sample, int):
            raise ValueError(
                f"cannot collate {field_name(path)}: item {position} does not fit in int64"
            )
        if array.dtype.hasobject or array.dtype.kind in "SU":
            if position > 0 and array.ndim == 0 and not is_array(sample):
                raise type_mismatch(samples, position, path)
            raise TypeError(
                f"cannot collate {field_name(path)}: item {position} of the batch holds "
                f"{array.dtype}, not numbers"
            )
    dtypes = {array.dtype for array in arrays}
    dtype = promote(dtypes)
    if dtype is None:
        names = " and ".join(sorted(map(str, dtypes)))
        raise TypeError(f"cannot collate {field_name(path)}: no dtype holds both {names}")
    return [np.asarray(array, dtype, order="C") for array in arrays]


def rounding_of(arrays: Sequence[AnyArray], dtype: AnyDtype, path: Path) -> str | None:
    """A message about the first integer that `dtype` would round, if there is one."""
    for position, array in enumerate(arrays if dtype.kind in "fc" else ()):
        if array.dtype.kind in "iu":
            try:
                exact_cast(array, np.finfo(dtype).dtype)
            except ValueError:
                return (
                    f"{field_name(path)} mixes integers with floats, and {dtype} cannot hold the "
                    f"integers of item {position} exactly. Give all samples one dtype"
                )
    return None
