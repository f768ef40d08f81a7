"""Picks the fetcher for some work."""

from typing import Any

from stoker import _core
from stoker.datasets.base import is_iterable
from stoker.fetch.native import NativeFetcher
from stoker.fetch.outcome import Fetcher
from stoker.fetch.python import MapFetcher
from stoker.fetch.streams import StreamFetcher
from stoker.plan.layout import Node
from stoker.plan.settings import Work


def make_fetcher(
    work: Work, layout: Node | None, engine: _core.Engine, key: tuple[int, int], start: Any = None
) -> Fetcher:
    """`key` is the seed and the epoch of native augmentation. `start` resumes a stream."""
    if layout is not None:
        return NativeFetcher(work, layout, engine, key)
    return (
        StreamFetcher(work, engine, start)
        if is_iterable(work.dataset)
        else MapFetcher(work, engine)
    )
