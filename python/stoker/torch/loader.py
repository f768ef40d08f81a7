"""The loader that yields tensors."""

import dataclasses
import os
from collections.abc import Callable, Iterable
from multiprocessing.context import BaseContext
from typing import Any, Generic, TypeVar

from torch.utils import data

from stoker._util.tensors import to_tensor
from stoker._util.types import AnyDataset, Batch, Index
from stoker._util.warn import warn
from stoker.adapters.torch import private
from stoker.adapters.torch.collation import TensorRules, overrides_basic_types
from stoker.columns.context import ReadContext
from stoker.loader.base import LoaderBase
from stoker.loader.options import check_options, read_settings
from stoker.plan.plan import Plan
from stoker.plan.planner import batch_transform_step, check_native, collate_step
from stoker.plan.settings import Settings
from stoker.plan.tree import PythonField
from stoker.samplers.generator import AnyGenerator, Generator
from stoker.samplers.random import RandomSampler
from stoker.torch import pinning, samplers, streams
from stoker.torch.iterator import MultiProcessingIterator, SingleProcessIterator

T_co = TypeVar("T_co", covariant=True)


class _TorchLayout(Generic[T_co]):
    """Gives stoker's loader the object layout of torch's, which assigning `__class__` requires."""


class DataLoader(_TorchLayout[T_co], LoaderBase, data.DataLoader[T_co]):
    """torch's `DataLoader`, which runs natively wherever it can. `explain()` says where that is.

    It yields tensors in torch's structure and dtypes, and for the same seed in torch's order.

    Args:
        dataset: Anything with `__getitem__` and `__len__`, or an `IterableDataset`.
        batch_size, shuffle, sampler, batch_sampler, collate_fn, drop_last, generator: As in torch.
        num_workers: Rust threads for a native dataset, and processes if Python code has to run.
        pin_memory: Whether batches are in pinned memory. Large fields are written straight there.
        timeout, worker_init_fn, multiprocessing_context, prefetch_factor: As in torch.
        persistent_workers, pin_memory_device, in_order: As in torch.
        worker_mode: `"auto"`; `"process"` or `"thread"` to choose where Python code runs; or
            `"native"`, which raises if any would.
        on_error: What to do with a sample that cannot be read or decoded: `"raise"`, `"skip"` it,
            or `"replace"` it with another. `errors` lists them.
        max_errors: How many different samples may be bad before the loader gives up, or None.
        cache: A budget such as `"8GB"` for all workers together, to make the later epochs over
            pictures faster. It is memory, unless there is a `cache_dir`.
        cache_dir: A local folder for the cache, through which all ranks of a machine and later
            runs share it and its budget.
        optimize: With False, your own code runs as written: its pictures are left to Pillow, and
            its `__getitem__` is not traced.
        augmentation: `"stoker"` lets torchvision's random transforms in a native dataset draw from
            a stream of stoker's own. With `"torch"` they make torch's very draws. That is the
            default after `install(everywhere=True)`.
        batch_transform: Gets each collated batch, in the workers if there are any, and returns the
            batch to deliver. `MixUp`, `CutMix` and a `RandomChoice` of them run in the core.
        channels_last: Whether batches of pictures have the shape N x C x H x W with the strides of
            N x H x W x C, as convolutions on a GPU prefer.

    Raises:
        TypeError: `batch_transform` cannot be called.
        ValueError: An argument is out of range, or excludes another.

    Example:
        >>> import torch
        >>> from stoker.torch import DataLoader, TensorDataset
        >>> list(DataLoader(TensorDataset(torch.arange(5)), batch_size=3))
        [[tensor([0, 1, 2])], [tensor([3, 4])]]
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
        for each in (sampler, batch_sampler, getattr(batch_sampler, "sampler", None)):
            samplers.adopt(each)
        # Unbatched indices are not drawn by the core, and torch cannot draw from this generator.
        if shuffle and batch_size is None and sampler is None and isinstance(generator, Generator):
            shuffle, sampler = None, RandomSampler(dataset, generator=generator)
        super().__init__(
            streams.for_torch(dataset),
            batch_size,
            shuffle,
            sampler,
            batch_sampler,
            num_workers,
            collate_fn,
            pin_memory,
            drop_last,
            timeout,
            worker_init_fn,
            multiprocessing_context,
            generator,
            prefetch_factor=prefetch_factor,
            persistent_workers=persistent_workers,
            pin_memory_device=pin_memory_device,
            # Before 2.6 torch lacks this argument.
            **({} if in_order else {"in_order": False}),
        )
        # Lightning rebuilds a loader from the attributes that are named as its arguments.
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

    def __iter__(self) -> Any:
        self._before_epoch()
        # torch's method keeps `_iterator` for persistent workers, and calls `_get_iterator`.
        return super().__iter__()

    def _before_epoch(self) -> None:
        if reason := self._why_torch_iterates():
            if self.worker_mode == "native":
                check_native([reason])
            if self.batch_transform is not None:
                raise ValueError(f"batch_transform cannot run: {reason}. Call it in a collate_fn")
            has_options = self.worker_mode == "thread" or self.on_error != "raise" or self.cache
            if private.MISSING or has_options or self.channels_last:
                warn(f"{reason}. stoker's own options have no effect")

    def explain(self) -> Plan:
        """As `stoker.DataLoader.explain`: what will run natively, what in Python and why."""
        settings = self._settings()
        if reason := self._why_torch_iterates():
            mode = "process" if self.num_workers else "inline"
            tree, collate = PythonField(settings.spec.dataset, reason), collate_step(settings.spec)
            return Plan(
                tree, collate, None, (reason,), mode, self.num_workers or 1, ReadContext(), reason
            )
        return self._explain(self._with_pinning(settings, pinning.can_pin(self, warns=False)))

    def _get_iterator(self) -> Any:
        if self._why_torch_iterates():
            return super()._get_iterator()
        kind = MultiProcessingIterator if self.num_workers else SingleProcessIterator
        return kind(self._driver, self._prepare_epoch())

    def _prepare_epoch(self) -> Settings:
        settings, pins = self._settings(), pinning.can_pin(self, warns=True)
        # The user's code never gets a pinned buffer: torch could not track a copy from its views.
        transform = batch_transform_step(settings.spec)
        runs_python = transform is not None and transform.reason is not None
        fills_pinned = pins and collate_step(settings.spec).is_by_field and not runs_python
        self._driver.make_engine = pinning.engine_maker(fills_pinned)
        return self._with_pinning(settings, pins)

    @staticmethod
    def _with_pinning(settings: Settings, pins: bool) -> Settings:
        return dataclasses.replace(settings, pin=pinning.batch_pinner()) if pins else settings

    def _settings(self) -> Settings:
        wrap = pinning.to_lent_tensor if self.pin_memory else to_tensor
        rules = TensorRules(wrap)
        collate = None if overrides_basic_types() else data.default_collate
        settings = read_settings(self, rules, (collate, data.default_convert))
        spec = dataclasses.replace(settings.spec, dataset=streams.for_stoker(self.dataset))
        return dataclasses.replace(settings, spec=spec)

    def _why_torch_iterates(self) -> str | None:
        if private.MISSING:
            return f"this version of torch lacks {private.MISSING[0]}, so its own iterator runs"
        if isinstance(self.dataset, data.IterDataPipe | data.MapDataPipe):
            return "a DataPipe runs in torch's own iterator"
        return None
