"""The default `collate_fn`s."""

from collections.abc import Sequence
from typing import Any

from stoker.collate.rules import NUMPY_RULES


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack a list of samples into NumPy arrays, in the structure and dtypes that torch gives.

    Dicts, namedtuples and dataclasses keep their type, other tuples become lists, and strings are
    left as they are.
    """
    return NUMPY_RULES.collate(batch)


def default_convert(data: Any) -> Any:
    """Copy each array, NumPy scalar and tensor in one sample into a NumPy array of its own."""
    return NUMPY_RULES.convert(data)
