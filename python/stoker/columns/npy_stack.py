"""An array whose rows are `.npy` files, each of which is opened when its row is read."""

import math
import os
import stat
from collections.abc import Sequence
from typing import IO

import numpy as np

from stoker import _core
from stoker._util.tensors import AnyArray
from stoker._util.text import printable
from stoker.columns.array import Array
from stoker.columns.array_formats import Placement, check_size, place_npy
from stoker.columns.chunk_parts import ChunkedPart
from stoker.columns.chunk_source import ChunkSource, Grid


def stack_files(paths: _core.PathList) -> Array:
    """Reads the first file's header, and no other."""
    reader = _Reader(paths)
    row_shape, dtype = reader.first.shape, reader.first.dtype
    grid = Grid((len(paths), *row_shape), dtype, (1, *(max(1, side) for side in row_shape)))
    return Array([ChunkedPart.whole(_Files(reader, None, reader.first.nbytes), grid)], dtype)


class _Reader:
    def __init__(self, paths: _core.PathList) -> None:
        self.paths = paths
        self.place = paths[0] + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")
        with self._open(0) as file:
            self.first = _read_header(file)
            file.seek(0)
            self.header = file.read(self.first.offset)

    def decode(self, number: int) -> Sequence[AnyArray]:
        with self._open(number) as file:
            found, first = _read_header(file), self.first
            # Byte order alone changes no value.
            if found.shape != first.shape or not np.can_cast(found.dtype, first.dtype, "equiv"):
                raise ValueError(
                    f"the files do not match: {printable(self.paths[0])} has {first.dtype} of "
                    f"shape {first.shape}, but {printable(file.name)} has {found.dtype} of shape "
                    f"{found.shape}"
                )
            if len(data := file.read(found.nbytes)) < found.nbytes:
                raise OSError(f"{printable(file.name)}: the file is shorter than its header says")
        items = np.frombuffer(data, found.dtype, math.prod(found.shape))
        row = items.reshape(found.shape, order="F" if found.fortran else "C")
        return [row.astype(first.dtype, copy=False)[None]]

    def _open(self, number: int) -> IO[bytes]:
        path = os.path.join(self.paths.base, self.paths[number])
        # Opening a pipe would wait for its writer.
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise OSError(f"{printable(path)}: stack=True takes regular .npy files")
        return open(path, "rb")


class _Files(ChunkSource):
    """The core reads the files that have the first one's header, without Python."""

    reader: _Reader

    def _make_core(self) -> _core.Chunks:
        reader = self.reader
        header = None if reader.first.fortran else reader.header
        return _core.Chunks.npy_files(self.decoder, reader.paths, header, reader.first.nbytes)


def _read_header(file: IO[bytes]) -> Placement:
    try:
        placement = place_npy(file)
        check_size(placement.shape, placement.dtype)
    except ValueError as error:
        raise ValueError(printable(f"{file.name}: {error}")) from error.__cause__
    return placement
