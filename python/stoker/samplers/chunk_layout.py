"""Which of a dataset's samples are stored together in compressed chunks."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class ChunkLayout(NamedTuple):
    """Blocks of samples. A dataset or column that has them returns this from `_chunk_layout()`."""

    # Each block's first sample, and then the number of all. They rise strictly.
    edges: NDArray[np.int64]
    # The share of the cache that the chunks of one block take, at most.
    cache_share: float

    @property
    def block_size(self) -> int:
        return int(np.diff(self.edges).max())

    def window(self, block_size: int, most: int) -> int:
        """How many blocks of that size fit in half the cache. Look-ahead needs the other half."""
        share = self.cache_share * math.ceil(block_size / self.block_size)
        return most if share * most <= 0.5 else max(1, int(0.5 / share))

    def of_runs(self, edges: NDArray[np.int64], count: int, rows: int) -> "ChunkLayout":
        """The layout of `count` samples of up to `rows` rows, given the first in each block."""
        edges = np.unique(np.concatenate([[0, count], edges.clip(0, count)]))
        further_blocks = math.ceil((rows - 1) / self.block_size)
        return ChunkLayout(edges, self.cache_share * (1 + further_blocks))


def layout_of(source: object) -> ChunkLayout | None:
    # Looked up on the type, since a wrapper's `__getattr__` would answer for other samples.
    method = getattr(type(source), "_chunk_layout", _layout_of_subset)
    layout: ChunkLayout | None = method(source)
    return layout if layout is not None and len(layout.edges) > 1 else None


def _layout_of_subset(source: object) -> ChunkLayout | None:
    """That of a `Subset` over a range. It reads the attributes, and so serves torch's class too."""
    attributes = getattr(source, "__dict__", {})
    indices = attributes.get("indices")
    if not isinstance(indices, range) or (layout := layout_of(attributes.get("dataset"))) is None:
        return None
    return layout.of_runs(places_in(indices, layout.edges), len(indices), 1)


def joint_layout(columns: Iterable[object]) -> ChunkLayout | None:
    """The blocks of the column with the most bytes, and the room that all need for one of those."""
    layouts = list(filter(None, map(layout_of, columns)))
    if not layouts:
        return None
    edges = max(layouts, key=lambda layout: layout.cache_share / layout.block_size).edges

    def blocks_touched(own: NDArray[np.int64]) -> int:
        first = np.searchsorted(own, edges[:-1], "right") - 1
        return int((np.searchsorted(own, edges[1:]) - first).max())

    shares = (layout.cache_share * blocks_touched(layout.edges) for layout in layouts)
    return ChunkLayout(edges, sum(shares))


def places_in(chosen: range, edges: NDArray[np.int64]) -> NDArray[np.int64]:
    """Where edges among the integers lie among those that a slice has chosen."""
    rising = chosen if chosen.step > 0 else chosen[::-1]
    step = rising.step if len(chosen) > 1 else 1
    below = (-((rising.start - edges) // step)).clip(0, len(chosen))
    return below if chosen.step > 0 else len(chosen) - below
