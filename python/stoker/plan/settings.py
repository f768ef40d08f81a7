"""A loader's arguments, as they stand at one `iter()`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from stoker.collate.rules import Rules

WORKER_MODES = ("auto", "native", "process", "thread")
ERROR_POLICIES = ("raise", "skip", "replace")


@dataclass(frozen=True)
class FetchSpec:
    """What it takes to make batches from indices. A worker process gets this, so it pickles."""

    dataset: Any
    rules: Rules
    # False for `batch_size=None` without a batch sampler: each sample is then a batch.
    batched: bool
    # None for the face's own default.
    collate_fn: Callable[[Any], Any] | None
    # For an iterable dataset; otherwise the sampler decides.
    batch_size: int | None
    drop_last: bool
    on_error: str
    cache_bytes: int
    worker_init_fn: Callable[[int], None] | None


@dataclass(frozen=True)
class Settings:
    spec: FetchSpec
    # Yields a list of indices for each batch, or single indices if the work is not batched.
    index_sampler: Any
    generator: Any
    num_workers: int
    worker_mode: str
    prefetch_factor: int
    persistent_workers: bool
    multiprocessing_context: Any
    timeout: float
    in_order: bool
    max_errors: int | None
    # Each batch goes through this on its way to the loop, in the loader's process on any thread.
    finish: Callable[[Any], Any] | None = None
