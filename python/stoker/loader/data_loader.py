"""The loader that yields NumPy arrays."""

import itertools
import multiprocessing
import os
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.context import BaseContext
from typing import Generic, TypeVar

from stoker._util.checks import integer_at_least, one_of
from stoker._util.types import AnyDataset, Batch, Index
from stoker._util.warn import warn
from stoker.collate.default import default_collate, default_convert
from stoker.collate.rules import NUMPY_RULES
from stoker.datasets.base import is_iterable
from stoker.loader.base import LoaderBase
from stoker.loader.iterator import LoaderIterator, count_loader_batches
from stoker.loader.options import check_options, index_sampler_of, read_settings
from stoker.plan.settings import Settings
from stoker.samplers.basic import BatchSampler, SequentialSampler
from stoker.samplers.generator import AnyGenerator
from stoker.samplers.random import RandomSampler

T_co = TypeVar("T_co", covariant=True)

# The others are built from these, so changing one later would be silently ignored.
_FIXED = frozenset(
    {"batch_size", "batch_sampler", "sampler", "drop_last", "dataset", "persistent_workers"}
)


class DataLoader(LoaderBase, Generic[T_co]):
    """Batches of a dataset, as NumPy arrays. It takes the arguments of torch's `DataLoader`.

    Iterate over it once for each epoch. `explain()` says what will run natively, and `stats()`
    whether the training loop has had to wait.

    Args:
        dataset: Anything with `__getitem__` and `__len__`, or an `IterableDataset`.
        batch_size: The samples in a batch. With None, each sample is delivered by itself.
        shuffle: Whether each epoch has a new random order.
        sampler: An iterable of the indices to load, in place of `shuffle`.
        batch_sampler: An iterable of lists of indices, one for each batch. It takes the place of
            `batch_size`, `shuffle`, `sampler` and `drop_last`.
        num_workers: Rust threads for a native dataset, and processes if Python code has to run.
            With 0, each batch is made when it is asked for.
        collate_fn: Makes a batch of a list of samples. By default `default_collate`.
        pin_memory: Has an effect only in `stoker.torch.DataLoader`.
        drop_last: Whether to leave out a last batch that is short of `batch_size`.
        timeout: The seconds to wait for a batch from the workers. With 0 there is no limit.
        worker_init_fn: Is called in each worker, with its id, before it loads anything.
        multiprocessing_context: How processes start: `"fork"`, `"spawn"`, `"forkserver"` or a
            context of `multiprocessing`.
        generator: A `stoker.Generator` or `torch.Generator` for the order and the workers' seeds.
            By default the global one.
        prefetch_factor: The batches that each worker makes ahead. By default 2.
        persistent_workers: Whether Python workers, and their copies of the dataset, last from one
            epoch to the next.
        pin_memory_device: Is ignored, as in torch.
        in_order: With False, Python workers' batches come as soon as they are ready.
        worker_mode: `"auto"`; `"process"` or `"thread"` to choose where Python code runs; or
            `"native"`, which raises if any would.
        on_error: What to do with a sample that cannot be read or decoded: `"raise"`, `"skip"` it,
            or `"replace"` it with another. `errors` lists them.
        max_errors: How many different samples may be bad before the loader gives up, or None.
        cache: A budget such as `"8GB"` for all workers together, to make the later epochs over
            pictures faster. It is memory, unless there is a `cache_dir`.
        cache_dir: A local folder for the cache, through which all ranks of a machine and later
            runs share it and its budget.
        optimize: With False, your own code runs as written. Otherwise the core does its work on
            pictures, and runs a `__getitem__` that only picks rows, with the same result.
        augmentation: Where torchvision's random transforms draw from in a dataset that could be
            native: `"stoker"` for a stream of stoker's own, which is fastest, or `"torch"` for
            the very draws that torch's loader would make.
        batch_transform: Gets each collated batch, in the workers if there are any, and returns the
            batch to deliver. `MixUp`, `CutMix` and a `RandomChoice` of them run in the core.
        channels_last: Whether batches of pictures have the shape N x C x H x W with the strides of
            N x H x W x C, as convolutions on a GPU prefer.

    Raises:
        TypeError: `batch_transform` cannot be called.
        ValueError: An argument is out of range, or excludes another.

    Example:
        >>> import numpy as np, stoker
        >>> rows = stoker.ArrayDataset(np.eye(6), np.arange(6))
        >>> for x, y in stoker.DataLoader(rows, batch_size=4, num_workers=2):
        ...     print(x.shape, y)
        (4, 6) [0 1 2 3]
        (2, 6) [4 5]
    """

    def __init__(
        self,
        dataset: AnyDataset,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Index] | None = None,
        batch_sampler: Iterable[Index] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Batch], Batch] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: str | BaseContext | None = None,
        generator: "AnyGenerator | None" = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
        worker_mode: str = "auto",
        on_error: str = "raise",
        max_errors: int | None = 100,
        cache: int | str | None = None,
        optimize: bool = True,
        augmentation: str = "stoker",
        batch_transform: Callable[[Batch], Batch] | None = None,
        channels_last: bool = False,
        cache_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        _check_workers(num_workers, timeout, prefetch_factor, persistent_workers)
        _check_sampling(dataset, batch_size, shuffle, sampler, batch_sampler, drop_last)
        if sampler is None and is_iterable(dataset):
            sampler = _Endless()
        elif sampler is None:
            sampler = (
                RandomSampler(dataset, generator=generator)
                if shuffle
                else SequentialSampler(dataset)
            )
        if batch_sampler is not None:
            batch_size = None
        elif batch_size is not None:
            batch_sampler = BatchSampler(sampler, batch_size, drop_last)
        if collate_fn is None:
            collate_fn = default_convert if batch_sampler is None else default_collate

        self.dataset = dataset
        self.batch_size = batch_size
        self.sampler = sampler
        self.batch_sampler = batch_sampler
        self.num_workers = num_workers
        self.collate_fn = collate_fn
        self.pin_memory = pin_memory
        self.drop_last = drop_last
        self.timeout = timeout
        self.worker_init_fn = worker_init_fn
        self.multiprocessing_context = multiprocessing_context
        self.generator = generator
        self.prefetch_factor = 2 if num_workers and prefetch_factor is None else prefetch_factor
        self.persistent_workers = persistent_workers
        self.pin_memory_device = pin_memory_device
        self.in_order = in_order
        self.worker_mode = worker_mode
        self.on_error = on_error
        self.max_errors = max_errors
        self.cache = cache
        self.cache_dir = cache_dir
        self.optimize = optimize
        self.augmentation = augmentation
        self.batch_transform = batch_transform
        self.channels_last = channels_last
        check_options(self)
        self._driver = self._new_driver()
        if pin_memory:
            warn("pin_memory=True has no effect on NumPy arrays: it needs stoker.torch.DataLoader")

    def __setattr__(self, name: str, value: object) -> None:
        if name in _FIXED and "_driver" in vars(self):
            raise ValueError(f"{name} cannot be changed once the loader is built: make a new one")
        if name == "multiprocessing_context":
            value = _start_context(value, self.num_workers)
        super().__setattr__(name, value)

    def __iter__(self) -> LoaderIterator:
        if not (self.persistent_workers and self.num_workers):
            return LoaderIterator(self._driver, self._settings())
        if self._iterator is None:
            self._iterator = LoaderIterator(self._driver, self._settings())
        else:
            self._iterator.restart(self._settings())
        iterator: LoaderIterator = self._iterator
        return iterator

    def __len__(self) -> int:
        return count_loader_batches(
            self.dataset, self.batch_size, self.drop_last, index_sampler_of(self)
        )

    def _settings(self) -> Settings:
        return read_settings(self, NUMPY_RULES)


class _Endless:
    """The `sampler` of an iterable dataset."""

    def __iter__(self) -> Iterator[Index]:
        return itertools.repeat(None)


def _check_workers(
    num_workers: int, timeout: float, prefetch_factor: int | None, persistent: bool
) -> None:
    # A bool passes, as in torch. `os.cpu_count() / 2` would fail only once the epoch starts.
    for name, count in (("num_workers", num_workers), ("prefetch_factor", prefetch_factor or 0)):
        integer_at_least(0, name, int(count) if isinstance(count, bool) else count)
    if timeout < 0:
        raise ValueError(f"timeout must not be negative, but is {timeout}")
    if num_workers == 0 and (persistent or prefetch_factor is not None):
        raise ValueError(
            f"{'persistent_workers' if persistent else 'prefetch_factor'} needs num_workers > 0"
        )


def _check_sampling(
    dataset: AnyDataset,
    batch_size: int | None,
    shuffle: bool | None,
    sampler: Iterable[Index] | None,
    batch_sampler: Iterable[Index] | None,
    drop_last: bool,
) -> None:
    if is_iterable(dataset) and (shuffle or sampler is not None or batch_sampler is not None):
        raise ValueError(
            "an IterableDataset has its own order: it takes no shuffle, sampler or batch_sampler"
        )
    if sampler is not None and shuffle:
        raise ValueError("pass either sampler or shuffle")
    if batch_sampler is not None and (
        batch_size != 1 or shuffle or sampler is not None or drop_last
    ):
        raise ValueError("batch_sampler excludes batch_size, shuffle, sampler and drop_last")
    if batch_size is None and drop_last:
        raise ValueError("batch_size=None makes no batches, so it excludes drop_last")


def _start_context(context: object, num_workers: int) -> BaseContext | None:
    if context is None:
        return None
    if num_workers == 0:
        raise ValueError("multiprocessing_context needs num_workers > 0")
    if isinstance(context, str):
        one_of(tuple(multiprocessing.get_all_start_methods()), "multiprocessing_context", context)
        return multiprocessing.get_context(context)
    if not isinstance(context, BaseContext):
        raise TypeError(
            f"multiprocessing_context must be a start method or a context, not {context!r}"
        )
    return context
