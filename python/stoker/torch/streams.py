"""stoker's iterable datasets, as torch and the frameworks need to see them."""

from collections.abc import Iterator
from typing import Any

from torch.utils import data

from stoker.datasets.base import IterableDataset


class TorchStream(data.IterableDataset[Any]):
    """A torch `IterableDataset` with the samples and the attributes of one of stoker's."""

    def __init__(self, stream: IterableDataset[Any]) -> None:
        vars(self)["_stream"] = stream

    def __iter__(self) -> Iterator[Any]:
        samples: Iterator[Any] = iter(self._stream)
        return samples

    def __len__(self) -> int:
        return len(self._stream)

    def __bool__(self) -> bool:
        # Otherwise `__len__` would answer, which raises for a stream of unknown length.
        return bool(self._stream)

    def __getattr__(self, name: str) -> Any:
        # Unpickling asks for attributes before there is a stream.
        if name == "_stream" or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._stream, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._stream, name, value)


def for_torch(dataset: Any) -> Any:
    is_stokers = isinstance(dataset, IterableDataset)
    return (
        TorchStream(dataset)
        if is_stokers and not isinstance(dataset, data.IterableDataset)
        else dataset
    )


def for_stoker(dataset: Any) -> Any:
    return dataset._stream if type(dataset) is TorchStream else dataset
