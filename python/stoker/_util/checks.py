"""Argument checks that several classes share."""

import operator
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stoker._util.exact import exact_array


def integer_at_least(least: int, name: str, value: Any) -> int:
    """`value` as an int. NumPy's integers pass, and bools do not."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < least:
        raise ValueError(f"{name} must be an integer of at least {least}, not {value!r}")
    return operator.index(value)


def size_at_least(least: int, name: str, value: Any) -> int:
    """As `integer_at_least`, for a length or a step, which must fit in an array's shape."""
    if (size := integer_at_least(least, name, value)) > sys.maxsize:
        raise ValueError(f"{name} is too large: no array has {size} items")
    return size


def one_of(choices: tuple[str, ...], name: str, value: Any) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def vector_of_lengths(lengths: Any) -> NDArray[Any]:
    # The first item tells a dataset that was passed by mistake, before NumPy reads all of it.
    first: Any = next(iter(lengths), 0) if hasattr(lengths, "__len__") else None
    if hasattr(first, "__index__") and np.ndim(first) == 0:
        vector = np.asarray(lengths) if isinstance(lengths, list) else exact_array(lengths)
        if vector.ndim == 1 and (
            not len(vector) or (vector.dtype.kind in "iu" and vector.min() >= 0)
        ):
            return vector
    raise ValueError(
        "lengths must be a list of integers that are not negative, one for each sample"
    )
