"""Runs other libraries' padding collators in the core.

An adapter says which fields such a collator pads, and with what. The order of the batch's keys,
their dtypes and the container are learnt by giving the collator two made-up samples, and the result
is only used if it reproduces that batch. An irregular batch goes to the collator.
"""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from stoker._util.registry import Table
from stoker._util.types import Batch


class NotNativeError(Exception):
    """Says why a collator has to run itself, as the rest of a sentence about it."""


class Padding(NamedTuple):
    """How a collator pads one field."""

    value: int
    left: bool
    multiple_of: int
    # The width of every batch, if it is not that of the longest sample.
    width: int | None


@dataclass(frozen=True)
class CollatorSettings:
    """What an adapter has read from a collator."""

    # By the samples' keys. Other fields are stacked.
    paddings: Mapping[Hashable, Padding] = field(default_factory=dict)
    # The key of the token ids, and the keys of the fields that must be as long.
    ids: str | None = None
    as_long_as_ids: tuple[str, ...] = ()
    # The key under which the ids of samples that are bare sequences appear, if those are allowed.
    bare_key: str | None = None
    # For a key of the batch, the samples' keys that it may come from. The first that exists wins.
    sources: Mapping[Hashable, tuple[str, ...]] = field(default_factory=dict)
    # The key of the mask of the ids, which is made unless the samples have it.
    mask: str | None = None
    # The key of a copy of the ids, with the id to replace in it and the value to put there.
    masked_ids: tuple[str, int, int] | None = None
    # Fields that the library computes from the rest of the batch.
    computed: Mapping[Hashable, Callable[[Mapping[Hashable, Batch]], Batch]] = field(
        default_factory=dict
    )
    # The keys that are kept of samples that are dicts, if not all.
    kept_keys: frozenset[Hashable] | None = None
    # The mappings, other than dict, that samples and batches may be. They are `UserDict`s.
    containers: tuple[type, ...] = ()
    # The lists and dicts that these settings were read from.
    watched: tuple[object, ...] = ()


# By the dotted name of a function or a class. Each reads a collator, or raises NotNativeError.
COLLATORS: Table[Callable[[Any], CollatorSettings]] = Table()


def settings_reader(collator: object) -> Callable[[Any], CollatorSettings] | None:
    """The function that reads this collator, if an adapter knows it."""
    if (code := getattr(collator, "__code__", None)) is not None:
        # Unlike `__module__`, the globals are not copied by a decorator.
        module = getattr(collator, "__globals__", {}).get("__name__")
        return COLLATORS.get(f"{module}.{code.co_qualname}")
    return COLLATORS.get(f"{type(collator).__module__}.{type(collator).__qualname__}")
