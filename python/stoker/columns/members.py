"""The columns of an archive. The last extension of a field's name says which class reads it."""

import copy
import dataclasses
import functools
import io
import json
from collections.abc import Iterator
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from stoker._util.shortage import is_shortage
from stoker._util.tensors import AnyArray, AnyDtype, to_tensor
from stoker._util.types import Sample
from stoker.columns.archive_index import MemberList
from stoker.columns.array_formats import Placement, place_npy
from stoker.columns.base import Column, NativeField, PythonStep, array_field
from stoker.columns.context import ReadContext
from stoker.columns.conversion import Casts, add_normalization, dtype_after, extend_casts

# How many members are tried for a header that tells the dtype of a column of arrays.
_PROBED_ARRAYS = 16


class MemberBytes(Column):
    """One field of an archive's samples, as `bytes`. `Images` and `Masks` decode it."""

    _holds = "files"

    def __init__(self, members: MemberList) -> None:
        self._members = members

    def __len__(self) -> int:
        return len(self._members)

    def __getitem__(self, index: int) -> Sample:
        row = self._row(index)
        field, step = self._split(ReadContext())
        assert isinstance(field, NativeField)
        try:
            sample = field.read(row)
        except OSError as error:
            error.path = self._members[row]  # type: ignore[attr-defined]
            raise
        sample = sample if field.present is None else field.present(sample)
        return sample if step is None else step.function(sample)

    def __iter__(self) -> Iterator[Sample]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        return f"<{len(self)} {self._label}>"

    def astype(self, dtype: DTypeLike) -> Self:
        raise TypeError(f"astype converts between real numbers and bool, and not {self!r}")

    @property
    def _label(self) -> str:
        return f"{self._holds} in {self._members.archives}"

    def _native_field(self, context: ReadContext) -> NativeField:
        column = self._members.core.column("bytes", ())
        return NativeField(column, np.dtype(np.uint8), 1, self._label, "bytes", np.ndarray.tobytes)


class _Texts(MemberBytes):
    _holds, _format = "strings", "text"

    def _native_field(self, context: ReadContext) -> NativeField:
        # The core makes a `str` of each sample whose dtype is `object`.
        column = self._members.core.column(self._format, ())
        return NativeField(column, np.dtype(object), 0, self._label, "text")


class Keys(_Texts):
    """Each sample's key: its members' name without the field."""

    _holds, _format = "keys", "key"


class _Json(_Texts):
    _holds, _format = "JSON values", "json"

    def _native_field(self, context: ReadContext) -> NativeField:
        # The core checks the text, so that `on_error` applies to it without worker processes.
        return dataclasses.replace(super()._native_field(context), form="json", present=json.loads)


class _Numbers(MemberBytes):
    """The base of columns that `astype` can convert."""

    _casts: Casts = ()

    @property
    def _stored(self) -> AnyDtype:
        raise NotImplementedError

    @property
    def dtype(self) -> AnyDtype:
        """The dtype of the samples."""
        return dtype_after(self._casts, self._stored) if self._casts else self._stored

    def astype(self, dtype: DTypeLike) -> Self:
        converted = copy.copy(self)
        converted._casts = extend_casts(self._casts, self.dtype, dtype)
        return converted

    def normalize(self, mean: ArrayLike, std: ArrayLike) -> Self:
        converted = copy.copy(self)
        converted._casts = add_normalization(self._casts, self.dtype, mean, std, row=None)
        return converted


class _Integers(_Numbers):
    _holds = "integers"

    @property
    def _stored(self) -> AnyDtype:
        return np.dtype(np.int64)

    def _native_field(self, context: ReadContext) -> NativeField:
        column = self._members.core.column("integer", self._casts)
        if not self._casts:
            return NativeField(column, self.dtype, 0, self._label, "int", int)
        return array_field(column, self.dtype, 0, self._label, context.tensors)


class _Arrays(_Numbers):
    _holds = "arrays"

    @functools.cached_property
    def _first(self) -> Placement | None:
        """The header of the first sound array. Bad ones are reported when they are loaded."""
        for row in range(min(len(self), _PROBED_ARRAYS)):
            try:
                return place_npy(io.BytesIO(self._members.read(row)))
            except (OSError, ValueError) as error:
                if is_shortage(error):
                    raise
        return None

    @property
    def _stored(self) -> AnyDtype:
        return np.dtype(object) if self._first is None else self._first.dtype

    @property
    def _is_native(self) -> bool:
        return self._stored.kind in "biufc" and self._stored.isnative

    def astype(self, dtype: DTypeLike) -> Self:
        return super().astype(dtype) if self._is_native else MemberBytes.astype(self, dtype)

    def normalize(self, mean: ArrayLike, std: ArrayLike) -> Self:
        owner = _Numbers if self._is_native else Column
        return owner.normalize(self, mean, std)

    def _split(self, context: ReadContext) -> tuple[NativeField, PythonStep | None]:
        if self._first is None or not self._is_native:
            load = functools.partial(_load_array, tensors=context.tensors)
            reason = "the .npy members hold no plain numbers, so NumPy reads them"
            return super()._native_field(context), PythonStep(load, reason)
        ndim = len(self._first.shape)
        column = self._members.core.column(
            "npy", self._casts, (self._stored.str, self._stored.itemsize, ndim)
        )
        return array_field(column, self.dtype, ndim, self._label, context.tensors), None


def _load_array(file: bytes, tensors: bool) -> Sample:
    try:
        place = place_npy(io.BytesIO(file))
        order = "F" if place.fortran else "C"
        view: AnyArray = np.ndarray(place.shape, place.dtype, file, place.offset, order=order)  # type: ignore[arg-type]
    except (TypeError, ValueError) as error:
        # `on_error` passes over an OSError.
        raise OSError(f"the member is no readable .npy file: {error}") from error
    array = view.astype(place.dtype.newbyteorder("="), order="C")
    return to_tensor(array) if tensors and array.dtype.kind in "biufc" else array


# WebDataset's extensions.
_CLASSES: dict[str, type[MemberBytes]] = {
    **dict.fromkeys(("cls", "cls2", "index", "inx", "id"), _Integers),
    **dict.fromkeys(("txt", "text", "transcript"), _Texts),
    **dict.fromkeys(("json", "jsn"), _Json),
    "npy": _Arrays,
}
MEMBER_COLUMNS: set[type[MemberBytes]] = {MemberBytes, Keys, *_CLASSES.values()}


def column_class(field: str) -> type[MemberBytes]:
    return _CLASSES.get(field.rpartition(".")[2], MemberBytes)
