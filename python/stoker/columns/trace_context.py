"""What the traced datasets of one plan share, and what they ask of whoever runs it."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from stoker._util.types import Sample

# What a traced column raises for a sample that the dataset's own code has to make.
IRREGULAR = (LookupError, ValueError, TypeError, OverflowError, RuntimeError)


class Attempt(Protocol):
    """The outcome of a trace. While anyone holds it, its dataset need not be traced again."""

    seconds: float


@dataclass
class TraceContext:
    # False if the collator treats lists and named tuples in a way of its own.
    collates_by_default: bool = True
    # Why even a dataset that can be traced has to run as written, if so.
    objection: str | None = None
    attempts: list[Attempt] = field(default_factory=list)

    # Whether the plan has a traced field.
    is_used: bool = False
    # The types of index for which the traces hold. None for all that hold an integer.
    index_types: frozenset[type] | None = None
    # Why threads could give other batches than torch's worker processes, if so.
    why_processes: str | None = None
    # For each field of strings, the function that gives a row's.
    texts: list[Callable[[int], Sample]] = field(default_factory=list)
    # By id: the objects through which the data was reached, the arrays and lists that are small
    # enough to copy, and this epoch's copies of those.
    holders: dict[int, object] = field(default_factory=dict)
    reserved: set[int] = field(default_factory=set)
    copies: dict[int, Sample] = field(default_factory=dict)
    copied_lists: dict[int, Sequence[Sample]] = field(default_factory=dict)

    @functools.cached_property
    def has_mixed_list(self) -> bool:
        """The code for an item such as None may draw at random. Asked only if there are workers."""
        return any(len({*map(type, items)}) > 1 for items in self.copied_lists.values())
