"""Datasets side by side."""

from collections.abc import Iterable, Mapping
from typing import Any

from stoker._util.types import Index, Sample, SampleFunction
from stoker.columns.array import by_path
from stoker.datasets.base import Dataset, Indexable

# A tuple or a dict: of datasets, of columns, or of one sample from each.
Record = tuple[Sample, ...] | dict[Any, Sample]


def map_record(function: SampleFunction, record: Iterable[Sample]) -> Record:
    """Apply `function` to each value. A mapping gives a dict, and anything else a tuple."""
    if isinstance(record, Mapping):
        return {key: function(value) for key, value in record.items()}
    return tuple(map(function, record))


def record_values(record: Iterable[Sample]) -> list[Sample]:
    return list(record.values() if isinstance(record, Mapping) else record)


class StackDataset(Dataset[Sample]):
    """Datasets side by side: sample `i` holds sample `i` of each.

    Args:
        *args: Datasets of one length. Samples are then tuples.
        **kwargs: Datasets by name, in place of `args`. Samples are then dicts.

    Raises:
        ValueError: The lengths differ, or datasets are given both ways or not at all.

    Example:
        >>> stoker.StackDataset(word=["a", "b"], count=[3, 4])[1]
        {'word': 'b', 'count': 4}
    """

    def __init__(self, *args: Indexable[Sample], **kwargs: Indexable[Sample]) -> None:
        if bool(args) == bool(kwargs):
            raise ValueError("StackDataset takes datasets either by position or by keyword")
        self.datasets: Record = args or kwargs
        lengths = map_record(len, self.datasets)
        self._length, *others = set(record_values(lengths))
        if others:
            raise ValueError(f"the datasets differ in length: {lengths}")

    def __getitem__(self, index: Index) -> Record:
        return map_record(lambda dataset: dataset[index], self.datasets)

    def __len__(self) -> int:
        length: int = self._length
        return length

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "datasets": map_record(by_path, self.datasets)}
