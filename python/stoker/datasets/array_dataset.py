"""Datasets that are records of columns."""

from collections.abc import Mapping
from typing import Any

from stoker._util.exact import exact_array
from stoker._util.types import Index, MapDataset, Sample
from stoker.columns.array import by_path
from stoker.columns.array_files import ArraySource, as_array_column
from stoker.columns.base import Column
from stoker.columns.context import ReadContext
from stoker.columns.records import is_joint, plan_record
from stoker.columns.table import as_columns
from stoker.datasets.base import Dataset
from stoker.datasets.stack import Record, map_record, record_values
from stoker.datasets.vision import Transform
from stoker.samplers.chunk_layout import ChunkLayout, joint_layout


class ArrayDataset(Dataset[Sample]):
    """A dataset of columns: sample `i` holds row `i` of each. Batches are made natively.

    Args:
        *columns: Columns of one length, which give tuples, or one dict of them, which gives
            dicts. A column is an array, a tensor, an `np.memmap`, a list, a column of pandas or
            Arrow, the path of an array file, or the result of `open_array`, `Ragged`, `Windows`,
            `Patches`, `Images`, `Masks`, `Boxes` or `KeyPoints`. Arrays are not copied. A lone
            table that no one array can hold goes through `open_table`, and gives dicts.
        transform: A recipe of stoker's or v2's classes moves a sample's pictures, masks, boxes and
            key points together, natively. Any other function is called with each whole sample, as
            arrays or under `stoker.torch` as tensors, and moves the work to worker processes.

    Raises:
        TypeError: A column has no rows, or mixes values that no one dtype holds.
        ValueError: There is no column, the lengths differ, or a column has missing values.

    Example:
        >>> dataset = stoker.ArrayDataset({"x": np.eye(2), "y": [5, 6]})
        >>> next(iter(stoker.DataLoader(dataset, batch_size=2)))["y"]
        array([5, 6])
    """

    def __init__(self, *columns: Any, transform: Transform = None) -> None:
        columns = (as_columns(columns[0]),) if len(columns) == 1 else columns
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

    def __getitem__(self, index: Index) -> Sample:
        if is_joint(self.columns, self.transform):
            row = record_values(self.columns)[0]._row(index)
            return plan_record(self.columns, self.transform, ReadContext(), row).read(row)
        rows = range(len(self))[index] if isinstance(index, slice) else index
        sample = map_record(lambda column: column[rows], self.columns)
        return sample if self.transform is None else self.transform(sample)

    def __len__(self) -> int:
        return len(record_values(self.columns)[0])

    def __repr__(self) -> str:
        return f"ArrayDataset of {len(self)} samples: {self.columns!r}"

    def _chunk_layout(self) -> ChunkLayout | None:
        return joint_layout(record_values(self.columns))


def _as_column(source: Column | ArraySource) -> Column:
    return source if isinstance(source, Column) else as_array_column(source)


class TensorDataset(Dataset[tuple[Sample, ...]]):
    """torch's `TensorDataset`, for arrays too: sample `i` is a tuple of row `i` of each.

    Args:
        *tensors: Tensors, arrays, or anything else with rows, such as an HDF5 dataset. They are
            not copied, and are read row by row.

    Raises:
        AssertionError: The lengths differ, as in torch.
        TypeError: A DataFrame mixes dtypes.

    Example:
        >>> stoker.TensorDataset(np.eye(2), ["a", "b"])[1]
        (array([0., 1.]), 'b')
    """

    def __init__(self, *tensors: MapDataset) -> None:
        if len(lengths := {len(tensor) for tensor in tensors}) > 1:
            # AssertionError, as in torch.
            raise AssertionError(f"the arrays differ in length: {sorted(lengths)}")
        self.tensors = tuple(map(_indexed_by_row, tensors))

    def __getitem__(self, index: Index) -> tuple[Sample, ...]:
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
