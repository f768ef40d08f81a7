"""Datasets that are records of columns."""

from collections.abc import Callable, Mapping
from typing import Any

from stoker._util.exact import exact_array
from stoker.columns.array import by_path
from stoker.columns.array_files import as_array_column
from stoker.columns.base import Column
from stoker.datasets.base import Dataset
from stoker.datasets.paired_pictures import warn_of_separate_draws
from stoker.datasets.stack import Record, map_record, record_values


class ArrayDataset(Dataset[Any]):
    """Row `i` of each column: a tuple, or a dict if the one argument is a dict of columns.

    A column is an array, an `np.memmap`, a list, the path of an array file, or the result of
    `open_array`, `Ragged`, `Windows` or `Images`. Arrays are not copied. `transform` is called with
    each whole sample, as arrays or under `stoker.torch` as tensors; being Python, it moves the work
    from threads to worker processes.
    """

    def __init__(self, *columns: Any, transform: Callable[[Any], Any] | None = None) -> None:
        is_dict = len(columns) == 1 and isinstance(columns[0], Mapping)
        self.columns: Record = map_record(_as_column, columns[0] if is_dict else columns)
        self.transform = transform
        if not self.columns:
            raise ValueError("ArrayDataset needs at least one column")
        first, *others = record_values(self.columns)
        for other in others:
            if len(other) != len(first):
                raise ValueError(
                    f"the columns differ in length: {first!r} has {len(first)} rows, but "
                    f"{other!r} has {len(other)}"
                )
        warn_of_separate_draws([first, *others])

    def __getitem__(self, index: Any) -> Any:
        rows = range(len(self))[index] if isinstance(index, slice) else index
        sample = map_record(lambda column: column[rows], self.columns)
        return sample if self.transform is None else self.transform(sample)

    def __len__(self) -> int:
        return len(record_values(self.columns)[0])

    def __repr__(self) -> str:
        return f"ArrayDataset of {len(self)} samples: {self.columns!r}"


def _as_column(source: Any) -> Column:
    return source if isinstance(source, Column) else as_array_column(source)


class TensorDataset(Dataset[tuple[Any, ...]]):
    """Row `i` of each array or tensor, as a tuple."""

    def __init__(self, *tensors: Any) -> None:
        if len(lengths := {len(tensor) for tensor in tensors}) > 1:
            # AssertionError, as in torch.
            raise AssertionError(f"the arrays differ in length: {sorted(lengths)}")
        self.tensors = tuple(map(_indexed_by_row, tensors))

    def __getitem__(self, index: Any) -> tuple[Any, ...]:
        return tuple(tensor[index] for tensor in self.tensors)

    def __len__(self) -> int:
        return len(self.tensors[0])

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "tensors": tuple(map(by_path, self.tensors))}


def _indexed_by_row(data: Any) -> Any:
    """pandas takes `data[i]` for a label, which after a shuffle or a split is another row."""
    if hasattr(data, "iloc"):
        return data.reset_index(drop=True) if data.ndim == 1 else exact_array(data)
    return data
