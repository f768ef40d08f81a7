"""Picks the fetcher for a plan."""

import contextlib
from typing import TypeAlias

from stoker import _core
from stoker.collate.slots import BatchSlots
from stoker.datasets.base import is_iterable
from stoker.execution.fetch.dataset_state import StatefulMapFetcher, WorkerStart
from stoker.execution.fetch.deferring import DeferringFetcher
from stoker.execution.fetch.map_style import MapFetcher
from stoker.execution.fetch.native import NativeFetcher
from stoker.execution.fetch.result import Fetcher
from stoker.execution.fetch.streams import StatefulStreamFetcher, StreamFetcher
from stoker.plan.plan import Plan
from stoker.plan.settings import FetchSpec

# Where a worker's dataset stands as an epoch begins. None unless the loader can be resumed.
Start: TypeAlias = WorkerStart | None


def make_fetcher(
    spec: FetchSpec,
    plan: Plan,
    engine: _core.Engine,
    key: tuple[int, int],
    start: Start = None,
    *,
    in_worker_process: bool = False,
) -> Fetcher:
    """`key` is the seed and the epoch of native augmentation."""
    fetcher = _plain_fetcher(spec, plan, engine, key, start)
    if not plan.defers_pictures:
        return fetcher
    # A function of the user's could see a batch beside the samples that share its memory.
    is_unseen = plan.collate.is_by_field and plan.batch_transform is None
    slots = BatchSlots(engine, plan.collate.rules) if is_unseen else None
    if engine.cache is not None and not is_iterable(spec.dataset):
        # Taken for the number of pictures, so that the first ones leave room for the others.
        with contextlib.suppress(Exception):
            engine.cache.expect(len(spec.dataset))
    return DeferringFetcher(fetcher, slots, engine.cache, in_worker_process)


def _plain_fetcher(
    spec: FetchSpec, plan: Plan, engine: _core.Engine, key: tuple[int, int], start: Start
) -> Fetcher:
    if is_iterable(spec.dataset):
        if start is None:
            return StreamFetcher(spec, plan, engine, key)
        return StatefulStreamFetcher(spec, plan, engine, key, start)
    # The edits that a thread would see are the loop's, which must not show in this epoch.
    follows_edits = plan.worker_mode != "thread"
    fetcher = (
        MapFetcher(spec, plan, engine, key)
        if plan.layout is None
        else NativeFetcher(spec, plan, engine, key, follows_edits=follows_edits)
    )
    return fetcher if start is None else StatefulMapFetcher(fetcher, spec.dataset, start)
