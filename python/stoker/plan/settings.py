"""A loader's arguments, as they stand at one `iter()`."""

from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.context import BaseContext

from stoker._util.cache_store import CacheStore
from stoker._util.types import AnyDataset, AnySampler, Batch
from stoker.collate.rules import Rules
from stoker.samplers.generator import AnyGenerator

WORKER_MODES = ("auto", "native", "process", "thread")
ERROR_POLICIES = ("raise", "skip", "replace")
AUGMENTATIONS = ("stoker", "torch")


@dataclass(frozen=True)
class FetchSpec:
    """The arguments that turn indices into batches. A worker process gets these, so they pickle."""

    dataset: AnyDataset
    # Whether batches hold arrays or tensors, and how they are collated by default.
    rules: Rules
    # False for `batch_size=None` without a batch sampler: each sample is then a batch.
    batched: bool
    # None for the loader's default.
    collate_fn: Callable[[Batch], Batch] | None
    # For an iterable dataset; otherwise the sampler decides.
    batch_size: int | None
    drop_last: bool
    on_error: str
    cache_bytes: int
    worker_init_fn: Callable[[int], None] | None
    optimize: bool
    augmentation: str
    batch_transform: Callable[[Batch], Batch] | None
    channels_last: bool
    cache_dir: str | None = None
    # The open cache, from the start of the epoch on.
    cache_store: CacheStore | None = None


@dataclass(frozen=True)
class Settings:
    """All of a loader's arguments. Those that are not described here mean what they do there."""

    spec: FetchSpec
    # Yields a list of indices for each batch, or single indices if the spec is not batched.
    index_sampler: AnySampler
    generator: "AnyGenerator | None"
    num_workers: int
    worker_mode: str
    prefetch_factor: int
    persistent_workers: bool
    multiprocessing_context: BaseContext | None
    timeout: float
    in_order: bool
    max_errors: int | None
    # Moves a batch to pinned memory, if that is wanted and possible.
    pin: Callable[[Batch], Batch] | None = None
