"""Names for the values whose type is up to the user."""

from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

# What a dataset gives for one index: an array, a number, a picture, or a container of those.
Sample: TypeAlias = Any
# What collation makes of a list of samples.
Batch: TypeAlias = Any
# What a sampler yields. Usually an integer, but a dataset may take strings, lists or tensors.
Index: TypeAlias = Any
# A map-style or an iterable dataset. As in torch, it need not derive from any class.
AnyDataset: TypeAlias = Any
# An iterable of indices or of lists of them. What else it has depends on its class.
AnySampler: TypeAlias = Any

SampleFunction: TypeAlias = Callable[[Sample], Sample]


class MapDataset(Protocol):
    """Anything with a sample for each index, such as a `Dataset`, a list or an array."""

    def __getitem__(self, index: Index, /) -> Sample: ...

    def __len__(self) -> int: ...
