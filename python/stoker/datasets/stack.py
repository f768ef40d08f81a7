"""Datasets side by side."""

from collections.abc import Callable, Mapping
from typing import Any

from stoker.columns.array import by_path
from stoker.datasets.base import Dataset
from stoker.datasets.paired_pictures import warn_of_separate_draws

Record = tuple[Any, ...] | dict[Any, Any]


def map_record(function: Callable[[Any], Any], record: Any) -> Record:
    """A dict for a mapping, and a tuple for anything else."""
    if isinstance(record, Mapping):
        return {key: function(value) for key, value in record.items()}
    return tuple(map(function, record))


def record_values(record: Any) -> list[Any]:
    return list(record.values() if isinstance(record, Mapping) else record)


class StackDataset(Dataset[Any]):
    """Sample `i` of each dataset: a tuple for positional arguments, a dict for keywords."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if bool(args) == bool(kwargs):
            raise ValueError("StackDataset takes datasets either by position or by keyword")
        self.datasets: Record = args or kwargs
        lengths = map_record(len, self.datasets)
        self._length, *others = set(record_values(lengths))
        if others:
            raise ValueError(f"the datasets differ in length: {lengths}")
        warn_of_separate_draws(record_values(self.datasets))

    def __getitem__(self, index: Any) -> Record:
        return map_record(lambda dataset: dataset[index], self.datasets)

    def __len__(self) -> int:
        length: int = self._length
        return length

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "datasets": map_record(by_path, self.datasets)}
