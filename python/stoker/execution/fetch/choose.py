"""Picks the fetcher for some work."""

from typing import Any

from stoker import _core
from stoker.datasets.base import is_iterable
from stoker.execution.fetch.native import NativeFetcher
from stoker.execution.fetch.python import MapFetcher
from stoker.execution.fetch.result import Fetcher
from stoker.execution.fetch.streams import StreamFetcher
from stoker.plan.layout import Node
from stoker.plan.settings import FetchSpec


def make_fetcher(
    spec: FetchSpec,
    layout: Node | None,
    engine: _core.Engine,
    key: tuple[int, int],
    start: Any = None,
) -> Fetcher:
    """`key` is the seed and the epoch of native augmentation. `start` resumes a stream."""
    if layout is not None:
        return NativeFetcher(spec, layout, engine, key)
    return (
        StreamFetcher(spec, engine, start)
        if is_iterable(spec.dataset)
        else MapFetcher(spec, engine)
    )
