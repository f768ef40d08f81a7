"""The column of class numbers, which Python code gets as plain ints."""

import dataclasses

import numpy as np

from stoker.columns.array import Array, array_in_memory
from stoker.columns.base import Column, NativeField
from stoker.columns.context import ReadContext
from stoker.columns.guards import RowCheck, Rows


class Labels(Column):
    def __init__(self, values: Array, is_stale: RowCheck | None = None) -> None:
        self._values = values.astype(np.int64)
        self._is_stale = is_stale

    @classmethod
    def from_copy(cls, values: Rows, is_stale: RowCheck | None = None) -> "Labels":
        """From an array that only stoker holds. `is_stale` checks the list that it came from."""
        # Read-only arrays need no copy for each epoch.
        values.flags.writeable = False
        return cls(array_in_memory(values), is_stale)

    def __len__(self) -> int:
        return len(self._values)

    def _native_field(self, context: ReadContext) -> NativeField:
        rows = self._values._native_field(context)
        return dataclasses.replace(
            rows, label="labels", form="int", present=int, is_stale=self._is_stale
        )
