"""What columns need to know, and have to report, while a plan reads them."""

from collections.abc import Callable, Sized
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

from stoker.columns.guards import Guards
from stoker.columns.trace_context import TraceContext

S = TypeVar("S", bound=Sized)
T = TypeVar("T")
Conversions: TypeAlias = dict[tuple[int, int], tuple[Sized, Any]]

# torch's workers see the dataset as it was at `iter()`. Threads get that from a copy, which has to
# stay cheap: these are the limits for one column and for all of a dataset's.
MAX_COLUMN_COPY_BYTES = 64 << 20
MAX_TOTAL_COPY_BYTES = 1 << 30


@dataclass
class ReadContext:
    """One reading of a dataset into a plan."""

    # Whether Python code gets tensors from stoker's own columns, as under `stoker.torch`.
    tensors: bool = False
    # Whether all Python code has to run in the order, and make the draws, that it would under
    # torch. Other libraries' datasets then keep their random transforms in Python.
    exact_draws: bool = False
    # Whether stoker's own columns do so too, for another library's transforms.
    exact_draws_in_columns: bool = False
    # Whether Python code may open files in the core's place: it defers, and no cache is lost.
    may_defer_files: bool = False
    # False leaves out tracing and the adapters that `optimize=False` turns off.
    optimize: bool = True
    # Whether torch would call `__getitems__` of the dataset that is being read.
    asks_for_batches: bool = False
    # Whether to read copies of the columns that the training loop could edit.
    copies: bool = False
    # None if datasets of unknown classes are not to be traced.
    tracing: TraceContext | None = None
    guards: Guards = field(default_factory=Guards)
    # What `converted` has made, by the id and length of the source, which the entry keeps alive.
    conversions: Conversions = field(default_factory=dict)

    # The size of the columns that are copied, or would be.
    copied_bytes: int = 0
    # Why the columns must not be read while the training loop runs, if so.
    unsafe_to_read_ahead: str | None = None

    def reserve_copy(self, size: int) -> bool:
        """Whether a column of `size` bytes is small enough to copy. If so, it is counted."""
        fits = size <= min(MAX_COLUMN_COPY_BYTES, MAX_TOTAL_COPY_BYTES - self.copied_bytes)
        self.copied_bytes += size * fits
        return fits

    def converted(self, source: S, convert: Callable[[S], T]) -> T:
        """`convert(source)`, made once for a long list, however many datasets share that."""
        key = id(source), len(source)
        if key not in self.conversions:
            self.conversions[key] = source, convert(source)
        result: T = self.conversions[key][1]
        return result
