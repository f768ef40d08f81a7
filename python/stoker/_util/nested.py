"""Walks the dicts, lists, tuples and dataclasses of a finished batch."""

import copy
import dataclasses
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, MutableMapping

from stoker._util.types import Batch

# The keys and positions that lead from the top of a sample or a batch to one of its fields.
Path = tuple[Hashable, ...]


def _items(value: Batch) -> Iterable[tuple[Hashable, Batch]] | None:
    """The keys and values of a container, or None for anything else."""
    if isinstance(value, list | tuple):
        return enumerate(value)
    if isinstance(value, Mapping):
        return value.items()
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return ((field.name, getattr(value, field.name)) for field in dataclasses.fields(value))
    return None


def leaves_of(batch: Batch, path: Path = ()) -> Iterator[tuple[Path, Batch]]:
    """All that is no container, in order, each after its path."""
    if (items := _items(batch)) is None:
        yield path, batch
    for key, value in items or ():
        yield from leaves_of(value, (*path, key))


def map_leaves(function: Callable[[Path, Batch], Batch], batch: Batch, path: Path = ()) -> Batch:
    """The batch with `function(path, leaf)` for each leaf. Containers that change are copied."""
    if (items := _items(batch)) is None:
        return function(path, batch)
    changes = {
        key: new
        for key, old in items
        if (new := map_leaves(function, old, (*path, key))) is not old
    }
    return _with_changes(batch, changes) if changes else batch


def _with_changes(container: Batch, changes: dict[Hashable, Batch]) -> Batch:
    kind = type(container)
    if isinstance(container, list | tuple):
        values = [changes.get(at, value) for at, value in enumerate(container)]
        return kind(*values) if hasattr(kind, "_fields") else kind(values)
    if isinstance(container, Mapping) and not isinstance(container, MutableMapping):
        return kind({**container, **changes})
    result = copy.copy(container)
    for key, value in changes.items():
        if isinstance(result, MutableMapping):
            result[key] = value
        else:
            # The dataclass may be frozen.
            object.__setattr__(result, str(key), value)
    return result
