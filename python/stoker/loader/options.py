"""Checks stoker's own loader options, and reads a loader's attributes into settings."""

import os
from typing import Any, TypeAlias

from stoker._util.checks import integer_at_least, one_of
from stoker._util.ranks import detect_rank
from stoker._util.sizes import parse_size
from stoker._util.types import AnySampler
from stoker.collate.default import default_collate, default_convert
from stoker.collate.rules import Rules
from stoker.datasets.base import is_iterable
from stoker.plan.settings import AUGMENTATIONS, ERROR_POLICIES, WORKER_MODES, FetchSpec, Settings

# stoker's or torch's. They have the same attributes, and no base class that declares them.
AnyLoader: TypeAlias = Any


def parse_folder(folder: object) -> str | None:
    if folder is None:
        return None
    if not isinstance(folder, str | os.PathLike):
        raise TypeError(f"cache_dir must be the path of a folder, not {folder!r:.100}")
    path = os.fsdecode(folder)
    if not path or "://" in path:
        raise ValueError(f"cache_dir must be the path of a local folder, not {path!r}")
    return path


def check_options(loader: AnyLoader) -> None:
    one_of(WORKER_MODES, "worker_mode", loader.worker_mode)
    one_of(ERROR_POLICIES, "on_error", loader.on_error)
    one_of(AUGMENTATIONS, "augmentation", loader.augmentation)
    for name in ("optimize", "channels_last"):
        if getattr(loader, name) not in (True, False):
            raise ValueError(f"{name} must be True or False, not {getattr(loader, name)!r}")
    transform = loader.batch_transform
    if transform is not None and not callable(transform):
        raise TypeError(f"batch_transform must be a function of one batch, not {transform!r:.100}")
    if loader.max_errors is not None:
        integer_at_least(0, "max_errors", loader.max_errors)
    parse_size(loader.cache)
    if parse_folder(loader.cache_dir) is not None and loader.cache is None:
        raise ValueError("cache_dir needs a budget as well, such as cache='50GB'")
    if loader.on_error != "raise" and is_iterable(loader.dataset):
        raise ValueError("on_error needs a map-style dataset: a stream cannot go on after an error")
    if loader.on_error == "skip" and _rank_count(loader) > 1:
        raise ValueError(
            "on_error='skip' can leave one rank with fewer batches, and the others waiting for "
            "ever. Use on_error='replace'"
        )


def _rank_count(loader: AnyLoader) -> int:
    samplers = (
        loader.sampler,
        loader.batch_sampler,
        getattr(loader.batch_sampler, "sampler", None),
    )
    counts = [getattr(sampler, "num_replicas", 1) for sampler in samplers]
    return max((detect_rank() or (0, 1))[1], *(count for count in counts if isinstance(count, int)))


def index_sampler_of(loader: AnyLoader) -> AnySampler:
    return loader.sampler if loader.batch_sampler is None else loader.batch_sampler


def read_settings(
    loader: AnyLoader, rules: Rules, defaults: tuple[object, object] = (None, None)
) -> Settings:
    """`defaults` are the loader's default collate and convert functions, if not stoker's."""
    check_options(loader)
    batched = loader.batch_sampler is not None
    collate_fn = loader.collate_fn
    own = defaults[not batched] or (default_collate if batched else default_convert)
    if loader.num_workers and loader.prefetch_factor == 0:
        raise AssertionError("prefetch_factor must be positive when there are workers")
    if loader.timeout and not loader.num_workers:
        raise AssertionError("timeout needs num_workers > 0")
    spec = FetchSpec(
        dataset=loader.dataset,
        rules=rules.with_channels_last() if loader.channels_last and batched else rules,
        batched=batched,
        collate_fn=None if collate_fn is own else collate_fn,
        batch_size=loader.batch_size,
        drop_last=loader.drop_last,
        on_error=loader.on_error,
        cache_bytes=parse_size(loader.cache),
        cache_dir=parse_folder(loader.cache_dir),
        worker_init_fn=loader.worker_init_fn,
        optimize=bool(loader.optimize),
        augmentation=loader.augmentation,
        batch_transform=loader.batch_transform,
        channels_last=bool(loader.channels_last),
    )
    return Settings(
        spec=spec,
        index_sampler=index_sampler_of(loader),
        generator=loader.generator,
        num_workers=loader.num_workers,
        worker_mode=loader.worker_mode,
        prefetch_factor=loader.prefetch_factor or 2,
        persistent_workers=bool(loader.persistent_workers and loader.num_workers),
        multiprocessing_context=loader.multiprocessing_context,
        timeout=loader.timeout,
        in_order=loader.in_order,
        max_errors=loader.max_errors,
    )
