"""Describes the real numbers, arrays and tensors that turn up in a trace."""

import math
import sys
from typing import TypeAlias

import numpy as np

from stoker._util.tensors import AnyArray, is_plain, to_bits
from stoker._util.types import Sample
from stoker.adapters.tracing.recorder import TraceEnd

Shape: TypeAlias = tuple[int, ...]

PYTHON_DTYPES: dict[type, str] = {bool: "bool", int: "int64", float: "float64"}
_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
# The smallest and the largest value of each integer dtype.
LIMITS = {name: (int(np.iinfo(name).min), int(np.iinfo(name).max)) for name in _INTEGERS}
FLOATS = ("float16", "bfloat16", "float32", "float64")
# NumPy takes microseconds to work out a dtype's name.
_NAMES = {np.dtype(name): name for name in ("bool", *LIMITS, "float16", "float32", "float64")}
NUMPY_SCALARS: frozenset[type] = frozenset(
    {np.longlong, np.ulonglong, *(dtype.type for dtype in _NAMES)}
)


def is_exact_tensor(value: object) -> bool:
    """Unlike `isinstance`, this runs none of an object's attribute hooks."""
    return type(value) is getattr(sys.modules.get("torch"), "Tensor", None)


def is_array(value: object) -> bool:
    """Whether this is an array or a tensor, and of no subclass that could run other code."""
    return type(value) is np.ndarray or type(value) is np.memmap or is_exact_tensor(value)


def is_pandas(kind: type) -> bool:
    pandas = vars(sys.modules["pandas"]) if "pandas" in sys.modules else {}
    return kind is pandas.get("DataFrame") or kind is pandas.get("Series")


def find_dtype(value: Sample) -> str | None:
    """The dtype's name, if the value is real numbers. A list is judged by its first number."""
    while type(value) is list and value:
        value = value[0]
    if is_exact_tensor(value):
        name = str(value.dtype).removeprefix("torch.")
        return name if is_plain(value) and not value.is_complex() else None
    if is_array(value) or type(value) in NUMPY_SCALARS:
        return _NAMES.get(value.dtype if value.dtype.isnative else value.dtype.newbyteorder("="))
    return PYTHON_DTYPES.get(type(value))


def dtype_of(value: Sample) -> str:
    """As `find_dtype`, but ends the trace for anything else."""
    if (dtype := find_dtype(value)) is None:
        kind = getattr(value, "dtype", "") if is_array(value) else type(value).__name__
        raise TraceEnd(f"it handles {kind} values that are not plain real numbers on the CPU")
    return dtype


def shape_of(value: Sample) -> Shape:
    if type(value) in (list, tuple):
        return (len(value), *shape_of(value[0])) if value else (0,)
    return tuple(getattr(value, "shape", ()))


def size_of(value: Sample) -> int:
    return math.prod(shape_of(value))


def as_numpy(value: Sample) -> AnyArray:
    """The value as an array, on the same memory if it has any."""
    return to_bits(value) if is_exact_tensor(value) else np.asarray(value)


def overlaps(first: Sample, second: Sample) -> bool:
    """Whether two values may share memory."""
    if not (is_array(first) and is_array(second)):
        return False
    if is_exact_tensor(first) and is_exact_tensor(second):
        # Viewing a tensor as an array would forbid resizing it from then on.
        one, other = sorted(
            (each.untyped_storage().data_ptr(), each.untyped_storage().nbytes())
            for each in (first, second)
        )
        return bool(one[0] + one[1] > other[0])
    return np.may_share_memory(as_numpy(first), as_numpy(second))


def in_form_of(model: Sample, array: AnyArray) -> Sample:
    """The array as the kind of object that `model` is, so that the same library handles it."""
    if is_exact_tensor(model):
        return sys.modules["torch"].from_numpy(array)
    if type(model) in NUMPY_SCALARS:
        return array[()]
    return array.tolist() if type(model) in (list, *PYTHON_DTYPES) else array
