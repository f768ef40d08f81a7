"""One shard of an array whose items lie in chunks."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np

from stoker import _core
from stoker._util.tensors import AnyDtype
from stoker.columns.chunk_source import ChunkSource, Grid
from stoker.columns.parts import BasicIndex, Location, MemoryPart
from stoker.samplers.chunk_layout import ChunkLayout, places_in

# An axis as the core takes it: the stored length and cuts, the view's first position, step and
# count, and the axis's place in the view.
CoreAxis = tuple[int, int | list[int], int, int, int, int | None]


@dataclasses.dataclass(frozen=True)
class ChunkedPart:
    """A view of one of the arrays that a source's chunks consist of."""

    source: ChunkSource
    buffer: int
    grid: Grid
    # The positions that the view has along each stored axis.
    positions: tuple[range, ...]
    # The stored axis behind each of the view's axes, or None for one that an index has added.
    axes: tuple[int | None, ...]

    is_editable = False

    @classmethod
    def whole(cls, source: ChunkSource, grid: Grid, buffer: int = 0) -> Self:
        positions = tuple(map(range, grid.shape))
        return cls(source, buffer, grid, positions, tuple(range(len(positions))))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(1 if axis is None else len(self.positions[axis]) for axis in self.axes)

    @property
    def path(self) -> str:
        return self.source.reader.place

    @property
    def location(self) -> Location:
        ends = (end for each in self.positions for end in (each.start, each.stop, each.step))
        return self.path, id(self.source), self.shape, (self.buffer, *ends)

    def for_core(self) -> tuple[_core.Chunks, int, list[CoreAxis]]:
        axes: list[CoreAxis] = []
        for axis, chosen in enumerate(self.positions):
            # A step that is never taken may be huge.
            first, step = chosen.start if chosen else 0, chosen.step if len(chosen) > 1 else 1
            shown_as = self.axes.index(axis) if axis in self.axes else None
            stored = self.grid.shape[axis], self.grid.cuts[axis]
            axes.append((*stored, first, step, len(chosen), shown_as))
        return self.source.core, self.buffer, axes

    def view(self, index: BasicIndex) -> "Self | MemoryPart":
        shape = np.broadcast_to(False, self.shape)[index].shape
        if 0 in shape[1:]:
            return MemoryPart(np.empty(shape, self.grid.dtype))
        positions, remaining = list(self.positions), iter(self.axes)
        axes: list[int | None] = []
        for item in index:
            axis = None if item is None else next(remaining)
            if item is None or isinstance(item, slice):
                axes.append(axis)
            if axis is not None:
                chosen = positions[axis][item]
                positions[axis] = chosen if isinstance(chosen, range) else range(chosen, chosen + 1)
        return dataclasses.replace(self, positions=tuple(positions), axes=(*axes, *remaining))

    def field(self, name: str, record: AnyDtype) -> Self:
        (shape, _, cuts), added = self.grid, record[name].shape
        grid = Grid(shape + added, record[name].base, cuts + tuple(max(1, n) for n in added))
        return dataclasses.replace(
            self,
            source=self.source.field(name),
            grid=grid,
            positions=(*self.positions, *map(range, added)),
            axes=(*self.axes, *range(len(shape), len(grid.shape))),
        )


def layout_of_parts(parts: Sequence[ChunkedPart]) -> ChunkLayout | None:
    """The rows of an array that come from the same chunks."""
    edges, start, share = [np.zeros(1, np.int64)], 0, 0.0
    for part in parts:
        if part.source.cache is None:
            return None
        edges.append(start + places_in(part.positions[0], part.grid.row_edges))
        start += part.shape[0]
        share = max(share, part.source.band_bytes / max(1, part.source.cache.limit))
    return ChunkLayout(np.unique(np.concatenate(edges)), share)
