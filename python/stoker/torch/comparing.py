"""`compare`, which runs torch's own loader beside stoker's."""

import contextlib
import functools
import math
import warnings
from collections.abc import Generator, Iterator

import torch

from stoker import _core
from stoker._util.checks import integer_at_least
from stoker._util.tensors import AnyDtype
from stoker._util.types import Batch, SampleFunction
from stoker.columns.annotations import Annotation
from stoker.columns.base import NativeField
from stoker.datasets.base import is_iterable
from stoker.diagnostics.comparison import Comparison, begins_with, compare_epochs
from stoker.diagnostics.differences import fingerprint
from stoker.diagnostics.trials import copy_samplers, deep_copy, state_restored
from stoker.plan.plan import Plan
from stoker.plan.tree import native_fields
from stoker.samplers import generator as generators
from stoker.torch.loader import DataLoader
from stoker.torch.subclasses import TORCH_LOADER, TorchLoader, options_of, torch_attributes

_OWN_STREAM = "This is by design: native augmentation draws from a random stream of its own"


def compare(loader: TorchLoader, seconds: float = 5.0, *, batches: int | None = None) -> Comparison:
    """Run torch's loader and stoker's with this loader's arguments, and compare batches and speed.

    Both run the start of the next epoch, from the same state of every generator. The loader, its
    samplers and the generators are left as they were. A subclass's own `__iter__` is not run.

    Args:
        loader: A `DataLoader` of `stoker.torch` or of torch.
        seconds: About how long to take. Starting workers, and finding the cause of a difference,
            come on top.
        batches: The most batches to compare. By default as many as there is time for.

    Returns:
        The result, which has `equal`, `speedup` and `difference`, and prints as a report. If either
        loader fails, `difference` says so.

    Raises:
        TypeError: `loader` is no such loader, or its sampler or iterable dataset cannot be copied.
        ValueError: The loader yields no batches, or `seconds` or `batches` is not positive.

    Example:
        >>> from stoker.torch import DataLoader, compare
        >>> result = compare(DataLoader(range(100), batch_size=10, shuffle=True))
        >>> result.equal, result.difference
        (True, None)
    """
    if not isinstance(loader, TORCH_LOADER) or not hasattr(loader, "_dataset_kind"):
        kind = f"{type(loader).__module__}.{type(loader).__qualname__}"
        raise TypeError(
            f"compare needs an initialized DataLoader of stoker.torch or torch, not a {kind}"
        )
    if not 0 < seconds < math.inf:
        raise ValueError(f"seconds must be a positive number, not {seconds!r}")
    limit = None if batches is None else integer_at_least(1, "batches", batches)
    options = options_of(DataLoader(())) | options_of(loader)
    with warnings.catch_warnings():
        # They would speak of epochs that are not the user's.
        warnings.simplefilter("ignore")
        return compare_epochs(
            ours=functools.partial(_epoch, loader, options),
            theirs=functools.partial(_epoch, loader, None),
            cause=functools.partial(_cause, loader, options),
            workers=loader.num_workers,
            seconds=seconds,
            limit=limit,
        )


def _cause(loader: TorchLoader, options: dict[str, object], expected: list[bytes]) -> str | None:
    """Why stoker's batches do not have the fingerprints `expected`, if that is by design."""
    exact = options | {"augmentation": "torch"}
    if exact != options and begins_with(functools.partial(_epoch, loader, exact), expected):
        return f'{_OWN_STREAM}. With augmentation="torch" this batch equals torch\'s'
    plan = _plan_with(loader, exact)
    if plan.batch_transform and plan.batch_transform.mixer:
        return f"{_OWN_STREAM}, and so do the MixUp and CutMix of stoker"
    if _draws_natively(native_fields(plan.tree)):
        return (
            f'{_OWN_STREAM}. augmentation="torch" changes that for the transforms of '
            "torchvision, but not for those of stoker"
        )
    fields = native_fields(_plan_with(loader, options | {"augmentation": "stoker"}).tree)
    if any(isinstance(field.origin, Annotation) for field in fields) and _draws_natively(fields):
        return f"{_OWN_STREAM}, as does dataset[i] of an annotated record in torch's loader"
    return None


def _plan_with(loader: TorchLoader, options: dict[str, object]) -> Plan:
    clone = _empty_loader(options)
    vars(clone).update(torch_attributes(loader))
    return clone.explain()


def _draws_natively(fields: list[NativeField]) -> bool:
    dtypes: dict[_core.Column, dict[int, AnyDtype]] = {}
    for field in fields:
        dtypes.setdefault(field.column, {})[field.number] = field.dtype
    # The first sample may be a bad one.
    with contextlib.suppress(OSError, ValueError, IndexError):
        for column, own in dtypes.items():
            samples = (column.sample_fields(0, [*own.values()], seed) for seed in range(16))
            if len(set(map(fingerprint, samples))) > 1:
                return True
    return False


@contextlib.contextmanager
def _epoch(loader: TorchLoader, options: dict[str, object] | None) -> Iterator[Iterator[Batch]]:
    """The next epoch of a copy of the loader: stoker's with these options, or torch's for None."""
    dataset = loader.dataset
    with state_restored(
        dataset, loader.generator, loader.sampler, loader.batch_sampler, loader.collate_fn
    ) as found:
        # torch cannot draw from stoker's generators, but has one that makes the same draws.
        memo = {id(each): each if options else _for_torch(each) for each in found}
        sampler, batch_sampler = copy_samplers(
            [loader.sampler, loader.batch_sampler], dataset, memo
        )
        clone = _empty_loader(options) if options else object.__new__(TORCH_LOADER)
        vars(clone).update(
            torch_attributes(loader),
            dataset=deep_copy(dataset, {}) if is_iterable(dataset) else dataset,
            sampler=sampler,
            batch_sampler=batch_sampler,
            generator=memo.get(id(loader.generator)),
            persistent_workers=False,
            in_order=True,
        )
        if not options and callable(transform := options_of(loader).get("batch_transform")):
            clone.collate_fn = functools.partial(_in_turn, loader.collate_fn, transform)
        with contextlib.closing(_batches(clone)) as batches:
            yield batches


def _in_turn(collate: SampleFunction, transform: SampleFunction, samples: Batch) -> Batch:
    """What stands for `batch_transform` in torch's loader."""
    return transform(collate(samples))


def _empty_loader(options: dict[str, object]) -> DataLoader[Batch]:
    return DataLoader((), **options)  # type: ignore[arg-type]


def _batches(loader: TorchLoader) -> Generator[Batch, None, None]:
    """Starts the workers only when the first batch is asked for, and stops them when closed."""
    iterator = iter(loader)
    try:
        yield from iterator
    finally:
        getattr(iterator, "_shutdown_workers", lambda: None)()


def _for_torch(generator: object) -> object:
    if not isinstance(generator, generators.Generator):
        return generator
    return torch.Generator().set_state(torch.from_numpy(generator.get_state()))
