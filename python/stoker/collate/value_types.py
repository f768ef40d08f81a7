"""The type of one field of a sample, as far as another library's collator can tell."""

from typing import NamedTuple

import numpy as np

from stoker._util.tensors import AnyArray, AnyDtype, is_plain, is_tensor, to_bits, to_tensor
from stoker._util.types import Sample

_PYTHON_DTYPES = {bool: np.dtype(bool), int: np.dtype(np.int64), float: np.dtype(np.float64)}
_NO_NUMBERS = np.dtype(object)


class ValueType(NamedTuple):
    # "python" for numbers and lists of them, "scalar" for NumPy's numbers, "array", "tensor",
    # "text" or "none".
    form: str
    dtype: AnyDtype = _NO_NUMBERS
    ndim: int = 0

    def example(self, values: AnyArray) -> Sample:
        """A value of this type, which holds `values` if it holds numbers."""
        if self.form in ("text", "none"):
            return "text" if self.form == "text" else None
        array = values.astype(self.dtype)
        if self.form == "tensor":
            return to_tensor(array)
        return (
            array.tolist()
            if self.form == "python"
            else array
            if self.form == "array"
            else array[()]
        )


def value_type(value: Sample) -> ValueType | None:
    """The type of a value, or None for an unusual one. A list goes by its first item."""
    ndim, item = 0, value
    while type(item) is list and item:
        ndim, item = ndim + 1, item[0]
    if type(item) in _PYTHON_DTYPES:
        return ValueType("python", _PYTHON_DTYPES[type(item)], ndim)
    if value is None or isinstance(value, str):
        return ValueType("none" if value is None else "text")
    if type(value) in (np.ndarray, np.memmap) or isinstance(value, np.generic):
        form = "scalar" if isinstance(value, np.generic) else "array"
    elif is_tensor(value) and type(value).__module__ == "torch" and is_plain(value):
        form, value = "tensor", to_bits(value)
    else:
        return None
    is_plain_number = value.dtype.kind in "biuf" and value.dtype.isnative
    return ValueType(form, value.dtype, value.ndim) if is_plain_number else None
