"""Makes the column that gives what one column of a `datasets.Dataset` gives.

The library's dtypes depend on the format, the nesting and its version. So they are taken from a row
that it has formatted itself, which the finished column must then reproduce.
"""

import operator
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import datasets
import numpy as np
import pyarrow as pa
from datasets.features.features import require_decoding

from stoker import _core
from stoker._util.tensors import AnyArray, AnyDtype, is_plain, is_tensor, to_bits, to_tensor
from stoker._util.types import Sample, SampleFunction
from stoker.columns import arrow
from stoker.columns.arrow_storage import ArrowStorage
from stoker.columns.base import Column, NativeField, NativeFields
from stoker.columns.context import ReadContext
from stoker.columns.guards import Rows
from stoker.columns.images import Images
from stoker.columns.table_columns import Lists, Numbers, Strings
from stoker.datasets.structure import NotNativeError
from stoker.transforms import PILToTensor

# The library's description of a column, such as a `Value` or an `Image`.
Feature: TypeAlias = Any
# Without a `mode`, all files are read once to see whether they have the same.
_MAX_SCANNED_BYTES = 512 << 20
_PYTHON_DTYPES = {"b": bool, "i": np.int64, "u": np.int64, "f": np.float64}


@dataclass(frozen=True)
class _Presented(Column):
    """A column whose samples Python code gets in the library's form."""

    column: Column
    label: str
    form: str
    present: SampleFunction | None

    def _split(self, context: ReadContext) -> tuple[NativeField, None]:
        field = self.column._split(context)[0]
        assert isinstance(field, NativeField)
        return replace(field, label=self.label, form=self.form, present=self.present), None


@dataclass(frozen=True)
class _Dicts(Column):
    columns: Mapping[Hashable, Column]

    def _split(self, context: ReadContext) -> tuple[NativeFields, None]:
        return {name: column._split(context)[0] for name, column in self.columns.items()}, None


@dataclass(frozen=True)
class ColumnReader:
    """Reads one column, or raises `NotNativeError` with what holds it back."""

    name: str
    # The dataset's index map, if it has one. Other rows of the table may hold anything.
    rows: Rows | None
    # Whether the values pass through NumPy, as under the formats "numpy" and "torch".
    is_formatted: bool
    # Whether the format was given a dtype.
    has_dtype: bool
    # Whether lists of one length may be read as an array, which is quicker. The parts of a
    # concatenation may not, since their lengths could differ.
    may_fix_length: bool
    # Whether the table lies in files, so that reading ahead may help.
    is_mapped: bool
    is_in_struct: bool = False

    @staticmethod
    def check_feature(name: str, feature: Feature, is_formatted: bool) -> None:
        """Raise for a feature that the library decodes in Python, before it has decoded any."""
        if require_decoding(feature) and not (type(feature) is datasets.Image and is_formatted):
            raise NotNativeError(f"column {name!r} is decoded in Python: {feature!r:.100}")

    def read(self, data: pa.ChunkedArray, feature: Feature, example: Sample) -> Column:
        """`example` is what the library gives for the dataset's first row."""
        chunks = arrow.plain_chunks(data)
        if self._nulls_in_use(chunks):
            raise self._refusal("has nulls. Fill them with `map`, or drop them with `filter`")
        if type(feature) is datasets.Image and feature.decode:
            column = self._pictures(chunks, feature.mode, example)
        elif pa.types.is_struct(chunks[0].type):
            return self._struct(chunks, example)
        else:
            column = self._values(self._stored(chunks), example)
        field = column._split(ReadContext())[0]
        value = field.read(0 if self.rows is None else int(self.rows[0]))
        if not _is_same(value if field.present is None else field.present(value), example):
            raise self._refusal("is formatted in a way that stoker does not know")
        return column

    def _refusal(self, cause: str) -> NotNativeError:
        return NotNativeError(f"column {self.name!r} {cause}")

    def _nulls_in_use(self, chunks: arrow.Chunks) -> bool:
        nulls = arrow.null_rows(chunks)
        return len(nulls) > 0 and (self.rows is None or bool(np.isin(self.rows, nulls).any()))

    def _struct(self, chunks: arrow.Chunks, example: Sample) -> Column:
        if type(example) is not dict or not example or self.has_dtype:
            raise self._refusal("is a struct that is empty, or whose format has a dtype")
        fields = arrow.struct_fields(chunks)
        readers = {
            key: replace(self, name=f"{self.name}.{key}", is_in_struct=True) for key in example
        }
        return _Dicts({key: readers[key].read(fields[key], None, example[key]) for key in example})

    def _stored(self, chunks: arrow.Chunks) -> Numbers | Lists | Strings:
        try:
            storage = ArrowStorage(self.is_mapped)
            return arrow.stored_column(chunks, storage, fix_length=self.may_fix_length)
        except TypeError as error:
            raise self._refusal(f"is not native: {error}") from error

    def _values(self, stored: Numbers | Lists | Strings, example: Sample) -> _Presented:
        # NumPy's strings drop the zeros at their end.
        strips = self.is_formatted and not self.is_in_struct
        if isinstance(stored, Strings):
            as_text = _numpy_text if type(example) is np.str_ else _stripped if strips else None
            form = "text" if as_text is None else as_text.__name__
            return _Presented(stored, "Arrow strings", form, as_text)
        if isinstance(example, bytes):
            if self.is_formatted:
                raise self._refusal("holds bytes, and has a format")
            return _Presented(stored, "Arrow bytes", "bytes", np.ndarray.tobytes)
        if stored.dtype.kind not in _PYTHON_DTYPES:
            raise self._refusal("holds dates or times")
        if stored.dtype == np.uint64 and not _fits_int64(stored):
            raise self._refusal("holds integers that int64 cannot")
        if isinstance(stored, Lists) and _has_empty_outer_list(stored):
            raise self._refusal("holds lists of lists, of which some are empty")
        form, present, dtype = self._form(example, stored.dtype)
        if not _converts_alike(stored.dtype, dtype):
            raise self._refusal(f"is converted from {stored.dtype} to {dtype}")
        label = "Arrow lists" if isinstance(stored, Lists) else "Arrow rows"
        return _Presented(stored.astype(dtype), label, form, present)

    def _form(
        self, example: Sample, stored: AnyDtype
    ) -> tuple[str, SampleFunction | None, AnyDtype]:
        """What a sample is to Python code, how it becomes that, and its dtype."""
        if is_tensor(example) and is_plain(example):
            return "tensor", to_tensor, to_bits(example).dtype
        if isinstance(example, np.generic):
            return "scalar", _numpy_scalar, example.dtype
        if isinstance(example, np.ndarray):
            return "array", np.asarray, example.dtype
        return type(example).__name__, _python_value, np.dtype(_PYTHON_DTYPES[stored.kind])

    def _pictures(self, chunks: arrow.Chunks, mode: str | None, example: Sample) -> _Presented:
        if self.has_dtype:
            raise self._refusal("holds pictures, and its format has a dtype")
        files = self._files(arrow.struct_fields(chunks))
        try:
            source = files if isinstance(files, _core.PathList) else _core_column(files)
            mode = mode or _core.common_mode(source, _MAX_SCANNED_BYTES)
        except OSError as error:
            raise self._refusal(f"has a file that cannot be read: {error}") from error
        if mode not in ("L", "RGB", "RGBA"):
            raise self._refusal(
                "is not known to hold pictures of one mode, L, RGB or RGBA. "
                f"`cast_column({self.name!r}, Image(mode='RGB'))` makes it so"
            )
        transform = PILToTensor() if is_tensor(example) else None
        pictures = Images(files, transform, mode=mode, exif_orientation=True)
        if is_tensor(example):
            return _Presented(pictures, "pictures", "tensor", to_tensor)
        return _Presented(pictures, "pictures", "array", None)

    def _files(self, fields: Mapping[str, pa.ChunkedArray]) -> Lists | _core.PathList:
        contents, paths = fields["bytes"], fields["path"]
        if not self._nulls_in_use(chunks := arrow.plain_chunks(contents)):
            files = self._stored(chunks)
            assert isinstance(files, Lists)
            return files
        if contents.null_count == len(contents) and not paths.null_count:
            names = paths.to_pylist()
            if not any("://" in name for name in names):
                return _core.PathList(names, "")
        raise self._refusal("has pictures at URLs, or a mix of paths and bytes")


_numpy_scalar = operator.itemgetter(())
_python_value = operator.methodcaller("tolist")


def _stripped(text: str) -> str:
    return text.rstrip("\0")


def _numpy_text(text: str) -> np.str_:
    return np.str_(_stripped(text))


def _core_column(lists: Lists) -> _core.Column:
    return lists._native_field(ReadContext()).column


def _has_empty_outer_list(lists: Lists) -> bool:
    """The library gives such a row another shape and dtype than the others."""
    return lists.values.ndim > 1 and not np.diff(lists.offsets._read()).all()


def _fits_int64(stored: Numbers | Lists) -> bool:
    values = stored.values if isinstance(stored, Lists) else stored
    step = max(1, (1 << 20) // max(1, int(np.prod(values.shape[1:]))))
    blocks = (values[start : start + step]._read() for start in range(0, len(values), step))
    return all(block.max(initial=0) < 2**63 for block in blocks)


def _converts_alike(stored: AnyDtype, wanted: AnyDtype) -> bool:
    """Whether the core, NumPy and torch agree. They differ in overflows, and in rounding twice."""
    return (
        wanted in (stored, np.float32, np.float64)
        or (wanted == np.int64 and stored.kind in "biu")
        or (wanted == np.float16 and stored == np.float32)
    )


def _is_same(ours: Sample, theirs: Sample) -> bool:
    def bits(value: Sample) -> object:
        array: AnyArray = to_bits(value) if is_tensor(value) else np.asarray(value)
        return type(value), array.dtype, array.shape, array.tobytes()

    return bits(ours) == bits(theirs)
