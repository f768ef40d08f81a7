"""Asks a dataset for a whole batch at once, where torch would."""

from collections.abc import Callable, Iterator
from typing import TypeAlias

from stoker._util.types import Batch, Index, MapDataset, Sample
from stoker.datasets.stack import StackDataset, map_record, record_values
from stoker.datasets.subset import Subset

# Usually gives a list of samples, but may give whatever the `collate_fn` takes.
BatchGetter: TypeAlias = Callable[[list[Index]], Batch]


def batch_getter(dataset: object) -> BatchGetter | None:
    """The dataset's `__getitems__`, also through stoker's wrappers.

    They define none themselves, since it would bypass the `__getitem__` of their subclasses.
    """
    if type(dataset) is Subset and (inner := batch_getter(dataset.dataset)):
        return lambda indices: inner([dataset.indices[index] for index in indices])
    if type(dataset) is StackDataset and any(map(batch_getter, record_values(dataset.datasets))):
        return lambda indices: _get_stacked(dataset, indices)
    getter = getattr(dataset, "__getitems__", None)
    return getter if callable(getter) else None


def field_samples(dataset: MapDataset, indices: list[Index]) -> Iterator[Sample]:
    """The samples of one field of a record. Without `__getitems__`, each loads when asked for."""
    if (getter := batch_getter(dataset)) is None:
        return (dataset[index] for index in indices)
    samples: list[Sample] = getter(indices)
    if len(samples) != len(indices):
        raise ValueError(f"__getitems__ gave {len(samples)} samples for {len(indices)} indices")
    return iter(samples)


def _get_stacked(dataset: StackDataset, indices: list[Index]) -> list[Sample]:
    fields = map_record(lambda part: iter(list(field_samples(part, indices))), dataset.datasets)
    return [map_record(next, fields) for _ in indices]
