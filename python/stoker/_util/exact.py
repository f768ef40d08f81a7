"""Turns users' data into NumPy arrays without changing a value.

`np.asarray` silently rounds large integers that stand beside floats, turns numbers into text and
nulls into NaN, and reads an array on disk whole. The functions here raise or warn instead.
"""

import math
import re

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from stoker._util.tensors import AnyArray, AnyDtype, is_tensor, to_array
from stoker._util.warn import warn

# Reading more than this from disk in one piece causes a warning.
MAX_SILENT_READ = 256 << 20
# Arrays of other libraries that have one of these are in memory already.
_SIGNS_OF_MEMORY = ("__array_interface__", "__dlpack__", "memory_usage")
_FLOAT_TYPE_NAME = re.compile("float|double|complex", re.IGNORECASE)


def exact_array(data: ArrayLike, dtype: DTypeLike | None = None) -> AnyArray:
    """`np.asarray(data, dtype)`, if that holds the values that were given.

    Raises:
        TypeError: No dtype holds all the values.
        ValueError: Values are missing or would change, or rows differ in length.
    """
    if is_tensor(data):
        array = to_array(data)
    elif isinstance(data, np.ndarray):
        if type(data) is not np.ndarray and np.ma.is_masked(data):
            raise TypeError("a masked array would lose its mask: pass its .filled() and its .mask")
        array = np.asarray(data)
    elif hasattr(data, "__array__"):
        array = _from_library(data)
    else:
        array = _from_sequence(data, keep_objects=dtype is not None)
    if dtype is not None:
        return exact_cast(array, np.dtype(dtype))
    if not array.dtype.hasobject or array.ndim == 0:
        return array
    if _is_text(array):
        return _from_sequence(array.tolist()) if array.size else array.astype(str)
    names = sorted({type(item).__name__ for item in array.flat})
    raise TypeError(
        f"an array cannot hold Python objects ({', '.join(names)}). "
        "Fill in missing values and convert the column with astype, or use stoker's Ragged for "
        "sequences, Images for pictures and open_array for shards"
    )


def exact_cast(array: AnyArray, dtype: AnyDtype) -> AnyArray:
    """`array.astype(dtype)`. Floats may be rounded and text parsed, but nothing else may change."""
    if array.dtype == dtype:
        return array
    try:
        with np.errstate(all="ignore"):
            cast = array.astype(dtype)
            if array.dtype.kind in "fc" and dtype.kind in "fc":
                changed = np.isfinite(array) != np.isfinite(cast)
            elif array.dtype.kind in "SU" and dtype.kind not in "SU":
                return cast
            else:
                changed = cast.astype(array.dtype) != array
                if dtype.kind in "iu":
                    # A change of sign survives the way there and back.
                    changed |= cast != array
    except OverflowError as error:
        raise ValueError(f"{dtype} cannot hold a value ({error}): choose a wider dtype") from error
    if changed.any():
        raise ValueError(f"{dtype} cannot hold {array[changed][0]!r}: choose a wider dtype")
    return cast


def may_be_rounded(array: AnyArray) -> bool:
    """Whether a float array has values so large that integers among them may have been rounded."""
    return array.dtype.kind in "fc" and bool((abs(array) >= np.float64(2**53)).any())


def warn_of_whole_read(what: str, nbytes: int, remedy: str) -> None:
    if nbytes > MAX_SILENT_READ:
        warn(f"{what} is about to be read into memory whole ({nbytes:,} bytes). {remedy}")


def _is_text(objects: AnyArray) -> bool:
    return all(isinstance(item, str | bytes) for item in objects.flat)


def _from_library(data: ArrayLike) -> AnyArray:
    """Converts a column, a table or a lazy array of pandas, Arrow, polars, h5py and the like."""
    name = type(data).__name__
    itemsize = getattr(getattr(data, "dtype", None), "itemsize", 0)
    if itemsize and not any(hasattr(data, sign) for sign in _SIGNS_OF_MEMORY):
        warn_of_whole_read(
            f"this {name} of {type(data).__module__.partition('.')[0]}",
            math.prod(getattr(data, "shape", ())) * itemsize,
            "open_array reads h5py's and zarr's arrays chunk by chunk, TensorDataset reads any row "
            "by row, and array[:] loads it without this warning.",
        )
    # Arrow's tables have no `dtypes`, and its columns call their dtype `type`.
    columns = list(data.itercolumns()) if hasattr(data, "itercolumns") else [data]
    if hasattr(type(data), "columns") and hasattr(data, "dtypes"):
        types = list(data.dtypes)
    else:
        types = [getattr(column, "dtype", getattr(column, "type", float)) for column in columns]
    inexact = [each for each in types if not _FLOAT_TYPE_NAME.search(repr(each))]
    array = np.asarray(data)
    names = sorted(set(map(str, types)))
    became_float = array.dtype.kind in "fc" and bool(inexact)
    if len(names) > 1 and (became_float or (array.dtype.hasobject and not _is_text(array))):
        raise TypeError(
            f"the columns of this {name} differ in dtype ({', '.join(names)}), and one array would "
            "convert them. Pass a dict of its columns, or bring it to one dtype first"
        )
    # Arrow fills the nulls of a dictionary column with one of its other values.
    hides_nulls = array.dtype.kind not in "fcmM" and any(
        isinstance(count := getattr(column, "null_count", 0), int) and count for column in columns
    )
    if became_float or hides_nulls:
        raise ValueError(
            f"this {name} of {names[0]} has missing values (nulls), which an integer or text "
            "column cannot hold. Fill them in or drop their rows, or convert the column to floats"
        )
    return array


def _from_sequence(data: ArrayLike, keep_objects: bool = False) -> AnyArray:
    """Converts nested lists. With `keep_objects`, values that share no dtype stay objects."""
    first = data[0] if isinstance(data, list | tuple) and data else None
    if hasattr(first, "__array__") and not (type(first) is np.ndarray or np.isscalar(first)):
        data = [exact_array(row) for row in data]  # type: ignore[union-attr]
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError("the rows differ in length: hold them in a stoker.Ragged") from error
    if array.ndim == 0 or not (array.dtype.kind in "SU" or may_be_rounded(array)):
        return array
    given = np.asarray(data, object)
    for old, new in zip(given.flat, array.astype(object).flat, strict=True):
        # As Python's own types, integers and floats are compared exactly.
        old = old.item() if hasattr(old, "item") and not isinstance(old, str | bytes) else old
        if old == new or (old != old and new != new):
            continue
        if keep_objects and array.dtype.kind in "fc":
            return given
        if isinstance(old, str if array.dtype.kind == "U" else bytes):
            raise ValueError(
                f"{old!r:.60} ends in NUL, which a NumPy column of strings drops. Strip it, or "
                "hold the bytes in a Ragged.from_sequences"
            )
        raise TypeError(
            f"the list mixes types, so {old!r:.60} would become {new!r:.60} ({array.dtype}). Give "
            "each type a column of its own, or make an array of the dtype that you want"
        )
    return array
