"""Picks the fetcher for some work."""

from stoker import _core
from stoker.datasets.base import is_iterable
from stoker.execution.fetch.dataset_state import StatefulMapFetcher, WorkerStart
from stoker.execution.fetch.native import NativeFetcher
from stoker.execution.fetch.python import MapFetcher
from stoker.execution.fetch.result import Fetcher
from stoker.execution.fetch.streams import StatefulStreamFetcher, StreamFetcher
from stoker.plan.layout import Node
from stoker.plan.settings import FetchSpec


def make_fetcher(
    spec: FetchSpec,
    layout: Node | None,
    engine: _core.Engine,
    key: tuple[int, int],
    start: WorkerStart | None = None,
) -> Fetcher:
    """`key` is the seed and the epoch of native augmentation. `start` resumes the dataset."""
    dataset = spec.dataset
    if is_iterable(dataset):
        return StatefulStreamFetcher(spec, engine, start) if start else StreamFetcher(spec, engine)
    fetcher: Fetcher = (
        MapFetcher(spec, engine) if layout is None else NativeFetcher(spec, layout, engine, key)
    )
    return StatefulMapFetcher(fetcher, dataset, start) if start else fetcher
