"""Arrow's buffers as the shards of arrays, without a copy."""

import bisect
import math
from typing import TYPE_CHECKING, Self

import numpy as np

from stoker._util.tensors import AnyDtype
from stoker.columns.parts import BitsPart, CoreShard, FilePart, MappedFile, MemoryPart

if TYPE_CHECKING:
    import pyarrow as pa


class _MappedPart(MemoryPart):
    """An array in a file that pyarrow has mapped, so that reading ahead may help."""

    def for_core(self) -> CoreShard:
        return self.array, True


class ArrowStorage:
    """Knows which of Arrow's buffers lie in mapped files.

    Args:
        is_mapped: Whether the buffers outside the files of `add_file` are mapped too, by pyarrow.
    """

    def __init__(self, is_mapped: bool = False) -> None:
        self._memory_part = _MappedPart if is_mapped else MemoryPart
        # By address. Holding the buffer keeps the address from being used again.
        self._files: list[tuple[int, pa.Buffer, MappedFile]] = []

    def __reduce__(self) -> tuple[type[Self], tuple[()]]:
        # The addresses mean nothing to another process.
        return type(self), ()

    def add_file(self, contents: "pa.Buffer", file: MappedFile) -> None:
        """Say that `contents` is pyarrow's own mapping of the whole of `file`."""
        bisect.insort(self._files, (contents.address, contents, file), key=lambda each: each[0])

    def part(
        self, buffer: "pa.Buffer | None", dtype: AnyDtype, first: int, shape: tuple[int, ...]
    ) -> FilePart | MemoryPart | BitsPart:
        """The C-ordered array that starts at item `first` of a buffer."""
        if buffer is None or 0 in shape:
            return MemoryPart(np.empty((0, *shape[1:]), dtype))
        if dtype.kind == "b":
            packed = self.part(buffer, np.dtype(np.uint8), 0, (buffer.size,))
            assert not isinstance(packed, BitsPart)
            if buffer.size == 1:
                # In a file, one byte has no stride, so the core does not take it for a vector.
                packed = MemoryPart(np.frombuffer(buffer.to_pybytes(), np.uint8))
            return BitsPart(packed, first, shape)
        # A read-only array needs no copy for each epoch. NumPy checks that it fits the buffer.
        items = memoryview(buffer).toreadonly()
        array = np.frombuffer(items, dtype, math.prod(shape), first * dtype.itemsize).reshape(shape)
        at = bisect.bisect(self._files, buffer.address, key=lambda each: each[0])
        for start, contents, file in self._files[at - 1 : at]:
            if buffer.address < start + contents.size:
                offset = buffer.address - start + first * dtype.itemsize
                return FilePart(file, offset, shape, array.strides)
        return self._memory_part(array)
