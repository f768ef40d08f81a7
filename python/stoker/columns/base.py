"""The base class of columns, and the form in which a column enters a plan."""

import operator
from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple, Self, SupportsIndex, TypeAlias

from numpy.typing import ArrayLike, DTypeLike

from stoker import _core
from stoker._util.tensors import AnyArray, AnyDtype, to_tensor
from stoker._util.types import SampleFunction
from stoker.columns.context import ReadContext
from stoker.columns.guards import RowCheck


@dataclass(frozen=True)
class NativeField:
    """One field of a dataset's samples, which the core makes without Python."""

    column: _core.Column
    dtype: AnyDtype
    # The number of axes of one sample.
    ndim: int
    # What `explain()` calls it.
    label: str
    # What a sample is to Python code, such as "array", "tensor" or "picture".
    form: str = "array"
    # Turns the core's array for one sample into that form.
    present: SampleFunction | None = None
    # Set if the column was made from a copy of a list that the user may edit.
    is_stale: RowCheck | None = None
    # For pictures, annotations and their labels, the column that the field comes from.
    origin: "Column | None" = None
    # Which of its column's fields this is. A tree holds all of them, in this order.
    number: int = 0

    @property
    def is_text(self) -> bool:
        """Whether its samples are strings or bytes, of which a batch is a list."""
        return self.dtype.hasobject or self.form in ("bytes", "text")

    def read(self, row: int, seed: int = 0) -> AnyArray:
        return self.column.sample(row, self.dtype, seed)


# A sample of one field, or of several. Those that share a `column` come from one read and one draw.
NativeFields: TypeAlias = (
    "NativeField | list[NativeFields] | tuple[NativeFields, ...] | dict[Hashable, NativeFields]"
)


class PythonStep(NamedTuple):
    """Python code that runs on each sample, and why it is not native."""

    function: SampleFunction
    reason: str


class Column:
    """A sequence of samples that the core can fetch."""

    def __len__(self) -> int:
        raise NotImplementedError

    def astype(self, dtype: DTypeLike) -> Self:
        """The same column, converted while it is copied into each batch.

        Args:
            dtype: A dtype of real numbers, or bool.

        Raises:
            TypeError: The column or `dtype` holds anything else, such as text.
        """
        raise NotImplementedError

    def normalize(self, mean: ArrayLike, std: ArrayLike) -> Self:
        """The column as `(x - mean) / std`, computed while it is copied into each batch.

        float64 and integers of over 16 bits are computed in float64, and all else in float32.

        Args:
            mean: A number, or an array that NumPy can broadcast against one row, patch or
                picture.
            std: The same, without zeros.

        Raises:
            TypeError: The column does not hold real numbers.
            ValueError: A constant is not finite or has the wrong shape, or `std` has a zero.

        Example:
            >>> stoker.Windows(np.array([2, 4, 6, 8], "uint8"), 2).normalize(4, 2)[0]
            array([-1.,  0.], dtype=float32)
        """
        raise TypeError(f"normalize takes arrays, sequences and pictures, and not {self!r}")

    def _native_field(self, context: ReadContext) -> NativeField:
        """Return the field that makes this column's samples, usually through `array_field`.

        Its `column` is the core's, built from the attributes as they are now. Its `dtype` and
        `ndim` are those of one sample. Each plan calls this anew.
        """
        raise NotImplementedError

    def _split(self, context: ReadContext) -> tuple[NativeFields, PythonStep | None]:
        """The native part, and the rest. Only a column that holds user code overrides this."""
        return self._native_field(context), None

    def _row(self, index: SupportsIndex) -> int:
        """The row that `column[index]` stands for."""
        if not hasattr(index, "__index__"):
            raise TypeError(
                f"{self!r} takes one integer as its index, not a {type(index).__name__}. "
                "stoker.Subset chooses several samples"
            )
        row = operator.index(index)
        if not -len(self) <= row < len(self):
            raise IndexError(f"index {row} is out of range for the {len(self)} samples of {self!r}")
        return row % len(self)


def array_field(
    column: _core.Column, dtype: AnyDtype, ndim: int, label: str, tensors: bool
) -> NativeField:
    """A field whose samples are arrays or, with `tensors` and if they hold numbers, tensors."""
    if tensors and dtype.kind in "biufc":
        return NativeField(column, dtype, ndim, label, "tensor", to_tensor)
    return NativeField(column, dtype, ndim, label)
