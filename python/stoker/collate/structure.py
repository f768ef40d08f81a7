"""Walks the containers of samples, as torch does, and names the places where they disagree."""

import copy
import dataclasses
from collections.abc import (
    Callable,
    Hashable,
    Iterable,
    Mapping,
    MutableMapping,
    MutableSequence,
    Sequence,
)

from stoker._util.nested import Path as Path
from stoker._util.types import Batch, Sample

# Makes one field of the batch from that field of each sample.
CollateField = Callable[[Sequence[Sample], Path], Batch]


def field_name(path: Path) -> str:
    return "field sample" + "".join(f"[{key!r}]" for key in path) if path else "the samples"


def mismatch(path: Path, first: str, position: int, other: str) -> str:
    return (
        f"cannot collate {field_name(path)}: item 0 of the batch {first}, "
        f"but item {position} {other}"
    )


def type_mismatch(samples: Sequence[Sample], position: int, path: Path) -> TypeError:
    first, other = (describe_type(samples[at]) for at in (0, position))
    return TypeError(mismatch(path, f"is {first}", position, f"is {other}"))


def describe_type(value: Sample) -> str:
    return "None" if value is None else f"of type {type(value).__name__}"


def is_container(value: Sample) -> bool:
    if isinstance(value, str | bytes | type):
        return False
    return isinstance(value, Mapping | Sequence) or dataclasses.is_dataclass(value)


def field_values(container: Sample) -> Iterable[Sample]:
    if isinstance(container, Mapping):
        return container.values()
    if isinstance(container, Sequence):
        return container
    return (getattr(container, field.name) for field in dataclasses.fields(container))


def map_fields(
    samples: Sequence[Sample],
    path: Path,
    visit: CollateField,
    remedy: str = "collate_fn=stoker.PadCollate() pads arrays and lists of numbers",
) -> Batch:
    """A container like the first sample, holding `visit(values, path)` for each of its fields.

    `remedy` is the advice for sequences of different lengths.
    """
    first = samples[0]
    if isinstance(first, Mapping):
        _check_keys(samples, path)
        fields = {key: visit([sample[key] for sample in samples], (*path, key)) for key in first}
        return _like_mapping(first, fields)
    if not isinstance(first, Sequence):
        return _map_dataclass(samples, path, visit)
    _check_lengths(samples, path, remedy)
    keys = getattr(first, "_fields", range(len(first)))
    columns = zip(keys, zip(*samples, strict=True), strict=True)
    return _like_sequence(first, [visit(values, (*path, key)) for key, values in columns])


def _check_keys(samples: Sequence[Sample], path: Path) -> None:
    keys = set(samples[0])
    for position, sample in enumerate(samples):
        if not isinstance(sample, Mapping):
            raise type_mismatch(samples, position, path)
        if set(sample) != keys:
            first, other = (f"has keys {list(mapping)}" for mapping in (samples[0], sample))
            raise KeyError(mismatch(path, first, position, other))


def _check_lengths(samples: Sequence[Sample], path: Path, remedy: str) -> None:
    for position, sample in enumerate(samples):
        if isinstance(sample, Mapping) or not hasattr(sample, "__len__"):
            raise type_mismatch(samples, position, path)
        if len(sample) != len(samples[0]):
            first, other = (f"has length {len(sequence)}" for sequence in (samples[0], sample))
            raise RuntimeError(f"{mismatch(path, first, position, other)}. {remedy}")


def _map_dataclass(samples: Sequence[Sample], path: Path, visit: CollateField) -> Batch:
    for position, sample in enumerate(samples):
        if type(sample) is not type(samples[0]):
            raise type_mismatch(samples, position, path)
    # A copy, since `__post_init__` was written for one sample and the class may be frozen.
    batch = copy.copy(samples[0])
    for field in dataclasses.fields(batch):
        values = [getattr(sample, field.name) for sample in samples]
        object.__setattr__(batch, field.name, visit(values, (*path, field.name)))
    return batch


def _like_mapping(model: Sample, fields: dict[Hashable, Batch]) -> Batch:
    try:
        if not isinstance(model, MutableMapping):
            return type(model)(fields)
        result = copy.copy(model)
        result.update(fields)
    except TypeError:
        return fields
    return result


def _like_sequence(model: Sample, fields: list[Batch]) -> Batch:
    kind: Callable[..., Batch] = type(model)
    if isinstance(model, tuple):
        return kind(*fields) if hasattr(model, "_fields") else fields
    try:
        if not isinstance(model, MutableSequence):
            return kind(fields)
        result = copy.copy(model)
        for position, field in enumerate(fields):
            result[position] = field
    except TypeError:
        return fields
    return result
