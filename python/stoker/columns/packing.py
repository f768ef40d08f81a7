"""The column whose samples are rows of one length, packed with documents."""

from typing import Any, Literal, Self, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from stoker import _core
from stoker._util.checks import one_of, size_at_least
from stoker._util.exact import exact_array
from stoker._util.tensors import AnyArray, AnyDtype
from stoker.columns.base import Column, NativeField, NativeFields, array_field
from stoker.columns.context import ReadContext
from stoker.columns.sequences import Ragged
from stoker.samplers.chunk_layout import ChunkLayout


class PackedSequences(Column):
    """Packs documents into rows of one length. Every token comes exactly once.

    A sample is a dict of three arrays. `input_ids` has the documents' dtype. `position_ids` counts
    from 0 in each piece of a document, and `segment_ids` numbers a row's pieces from 1. Those two
    are int64, and 0 on padding, which ends a row.

    Args:
        ragged: The documents: a `Ragged`, or a table's column of lists.
        length: How many tokens a row has.
        strategy: `"concat"` joins the documents and cuts them anywhere, so only the last row is
            padded. `"best_fit"` cuts only those longer than a row, and plans all rows now.
        pad_value: What `input_ids` holds on padding.

    Raises:
        TypeError: `ragged` is no such column.
        ValueError: `length` is not a positive integer, `strategy` is unknown, or the dtype cannot
            hold `pad_value`.

    Example:
        >>> documents = stoker.Ragged.from_sequences([[5, 6, 7], [8, 9]])
        >>> for name, values in stoker.PackedSequences(documents, 6)[0].items():
        ...     print(name, values)
        input_ids [5 6 7 8 9 0]
        position_ids [0 1 2 0 1 0]
        segment_ids [1 1 1 2 2 0]
    """

    def __init__(
        self,
        ragged: Ragged,
        length: int,
        strategy: Literal["concat", "best_fit"] = "concat",
        pad_value: float = 0,
    ) -> None:
        if not isinstance(ragged, Ragged):
            raise TypeError(
                "PackedSequences takes a Ragged or a table's column of lists, not a "
                f"{type(ragged).__name__}. Ragged.from_sequences makes one"
            )
        one_of(("concat", "best_fit"), "strategy", strategy)
        self._values, self._offsets = ragged.values, ragged.offsets
        self._length = size_at_least(1, "length", length)
        self._strategy = strategy
        self._pad_value = _checked_padding(pad_value, ragged.dtype).item()
        self._packing = self._pack(ReadContext())

    def astype(self, dtype: DTypeLike) -> Self:
        """The same rows, with `input_ids` converted while it is copied into each batch.

        Args:
            dtype: A dtype of real numbers that holds `pad_value`.
        """
        # `copy.copy` would plan the rows again.
        converted = object.__new__(type(self))
        vars(converted).update(vars(self), _values=self._values.astype(dtype))
        _checked_padding(self._pad_value, converted._values.dtype)
        return converted

    def __len__(self) -> int:
        return len(self._packing)

    def __getitem__(self, index: SupportsIndex) -> dict[str, AnyArray]:
        row, fields = self._row(index), self._fields(self._packing, ReadContext())
        return {name: field.read(row) for name, field in fields.items()}

    def __repr__(self) -> str:
        return f"<PackedSequences of {len(self)} rows of {self._length} over {self._values!r}>"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_packing"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._packing = self._pack(ReadContext())

    def _chunk_layout(self) -> ChunkLayout | None:
        # The rows of "best_fit" take their documents from anywhere.
        if self._strategy != "concat" or (layout := self._values._chunk_layout()) is None:
            return None
        return layout.of_runs(-(-layout.edges // self._length), len(self), self._length)

    def _pack(self, context: ReadContext) -> _core.Packing:
        pack = _core.Packing.concat if self._strategy == "concat" else _core.Packing.best_fit
        return pack(self._offsets._table_for(context), self._length)

    def _split(self, context: ReadContext) -> tuple[NativeFields, None]:
        # "concat" reads the offsets for each batch, so it needs this epoch's.
        packing = self._pack(context) if self._strategy == "concat" else self._packing
        return dict(self._fields(packing, context).items()), None

    def _fields(self, packing: _core.Packing, context: ReadContext) -> dict[str, NativeField]:
        values, tensors, int64 = self._values, context.tensors, np.dtype(np.int64)
        padding = np.array(self._pad_value, values.dtype).tobytes()
        tokens, positions, segments = packing.columns(values._table_for(context), padding)
        label = f"sequences in {values._place}, packed by {self._strategy}"
        return {
            "input_ids": array_field(tokens, values.dtype, values.ndim, label, tensors),
            "position_ids": array_field(positions, int64, 1, "positions in each piece", tensors),
            "segment_ids": array_field(segments, int64, 1, "pieces of each row", tensors),
        }


def _checked_padding(value: float, dtype: AnyDtype) -> AnyArray:
    if dtype.kind not in "biuf":
        raise TypeError(f"PackedSequences packs real numbers, not {dtype}")
    try:
        return exact_array(value, dtype).reshape(())
    except (TypeError, ValueError):
        raise ValueError(
            f"pad_value must be one number that {dtype} holds, not {value!r}. The documents' "
            "astype gives them another dtype"
        ) from None
