"""Columns of masks, boxes and key points, which a record's transform moves with its pictures."""

import contextlib
import copy
import dataclasses
import operator
import os
from collections.abc import Sequence
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from stoker import _core
from stoker._util.checks import one_of
from stoker._util.tensors import AnyArray, AnyDtype, is_tensor
from stoker.columns.array import Array
from stoker.columns.array_files import ArraySource, PathLike, as_array_column
from stoker.columns.base import Column, NativeField, array_field
from stoker.columns.context import ReadContext
from stoker.columns.conversion import extend_casts
from stoker.columns.decoding import DEEP_GRAY_MODES, make_decoder
from stoker.columns.encoded_files import EncodedFiles
from stoker.columns.images import Images, Pictures
from stoker.columns.pillow_files import PictureFile, open_picture
from stoker.columns.sequences import Ragged
from stoker.transforms.operations import pipeline
from stoker.transforms.roles import BOX_FORMATS, Role, holds, precision

# One field as `_core.annotated_column` takes it. See `MemberRule` in src/bindings/annotations.rs.
Member: TypeAlias = tuple[object, ...]
Coordinates: TypeAlias = "Ragged | ArraySource | Sequence[ArrayLike]"

# How many files' headers decide whether a column of masks has 8 or 16 bits.
_PROBED_FILES = 16


class Annotation(Column):
    """The base of columns that follow the geometry of a record's pictures."""

    @property
    def _role(self) -> Role:
        raise NotImplementedError

    def __getitem__(self, index: int) -> AnyArray:
        return self._native_field(ReadContext()).read(self._row(index))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self)} samples>"


class Masks(Annotation):
    """A column of segmentation masks. Each sample is H x W, with a class number for each pixel.

    The transform of an `ArrayDataset` moves masks with their pictures, and never mixes two classes.
    Files give uint8, or uint16 if one of 16 evenly spaced files has 16 bits. Arrays keep their
    dtype. Either is widened if it cannot hold `fill`, and `astype` sets another.

    Args:
        source: A list of paths, a column of `open_archive` or a `Ragged` of encoded files, which
            are palette, gray or 16-bit pictures.
            Or an array of N x H x W, or a list of H x W arrays.
        fill: The class of the pixels that padding or a rotation adds, such as the ignored one.

    Raises:
        TypeError: `source` is none of these, or `fill` is no integer.
        ValueError: An array has the wrong shape, or `astype` is given a dtype without `fill`.
        OSError: When a sample is loaded, if its file is missing or damaged, holds colours or
            numbers too large for the dtype, or differs in size from its picture.

    Example:
        >>> masks = stoker.Masks(np.ones((1, 1, 2), np.uint8), fill=255)
        >>> stoker.ArrayDataset(masks, transform=stoker.transforms.Pad((1, 0)))[0]
        (array([[255,   1,   1, 255]], dtype=uint8),)
    """

    def __init__(
        self,
        source: "Sequence[PathLike] | Ragged | ArraySource | Sequence[ArrayLike]",
        fill: int = 0,
    ) -> None:
        self.fill = operator.index(fill)
        # Arrays of several sizes lie end to end, so they need their widths.
        self._source, self._widths = _mask_source(source)
        stored = _depth(self._source) if isinstance(self._source, Images) else self._source.dtype
        if stored.kind not in "biuf":
            raise TypeError(f"masks hold numbers, unlike {self._source!r}")
        self._stored = stored
        self._wanted: AnyDtype | None = None

    @property
    def dtype(self) -> AnyDtype:
        """The dtype of the samples."""
        if self._wanted is not None:
            return self._wanted
        if holds(self._stored, self.fill):
            return self._stored
        return np.result_type(self._stored, np.min_scalar_type(self.fill))

    def __len__(self) -> int:
        return len(self._source)

    def astype(self, dtype: DTypeLike) -> Self:
        extend_casts((), self.dtype, dtype)
        converted = copy.copy(self)
        converted._wanted = np.dtype(dtype).newbyteorder("=")
        if not holds(converted._wanted, self.fill):
            raise ValueError(f"{converted._wanted} cannot hold the masks' fill, {self.fill}")
        return converted

    @property
    def _role(self) -> Role:
        return Role("mask", (self.dtype,), fill=operator.index(self.fill))

    def _check_roots(self, row: int | None = None) -> None:
        if isinstance(self._source, Images):
            self._source._check_roots(row)

    def __getitem__(self, index: int) -> AnyArray:
        self._check_roots(self._row(index))
        return super().__getitem__(index)

    def _split(self, context: ReadContext) -> tuple[NativeField, None]:
        self._check_roots()
        return self._native_field(context), None

    def _member(self, context: ReadContext, role: Role, exif_orientation: bool = False) -> Member:
        source, later = self._source, [dtype.name for dtype in role.dtypes]
        if not isinstance(source, Images):
            arrays = source._native_field(context).column
            widths = None if self._widths is None else self._widths._native_field(context).column
            return arrays, widths, [source.dtype.name, *later], role.fill
        is_deep = max(self._stored.itemsize, self.dtype.itemsize) > 1
        mode, stored = ("I;16", "uint16") if is_deep else ("L", "uint8")
        source._watch(context)
        decoder = make_decoder(mode, exif_orientation, class_numbers=True)
        return source._core_source(context), decoder, [stored, *later], role.fill

    def _native_field(self, context: ReadContext) -> NativeField:
        column = _core.annotated_column([self._member(context, self._role)], pipeline("L", []))
        field = array_field(column, self.dtype, 2, "masks", context.tensors)
        return dataclasses.replace(field, origin=self)


def _mask_source(source: Any) -> tuple[Images | Array | Ragged, Array | None]:
    if isinstance(source, str | bytes | os.PathLike):
        raise TypeError(
            f"Masks takes a list of paths, not the single path {source!r}. For an array file use "
            "open_array"
        )
    if isinstance(source, list | tuple) and source and np.ndim(source[0]) > 0:
        # torchvision's masks are 1 x H x W.
        planes = [each[0] if each.shape[:-2] == (1,) else each for each in map(np.asarray, source)]
        if shapes := [plane.shape for plane in planes if plane.ndim != 2 or not plane.size]:
            raise ValueError(f"a mask is H x W, not {shapes[0]}")
        widths = as_array_column(np.array([plane.shape[1] for plane in planes], np.int64))
        return Ragged.from_sequences(plane.ravel() for plane in planes), widths
    kind = getattr(getattr(source, "dtype", None), "kind", "O")
    if isinstance(source, Ragged) or (kind in "OSUT" and not is_tensor(source)):
        return Images(source, mode="L"), None
    array = as_array_column(source)
    if array.ndim != 3 or 0 in array.shape[1:]:
        raise ValueError(f"an array of masks is N x H x W, unlike {array!r}")
    return array, None


def _file(source: Pictures, row: int) -> PictureFile:
    if isinstance(source, _core.PathList):
        return os.path.join(source.base, source[row])
    return source.read(row) if isinstance(source, EncodedFiles) else source[row].tobytes()


def _depth(files: Images) -> AnyDtype:
    source = files.source
    for row in range(0, len(source), -(-len(source) // _PROBED_FILES) or 1):
        # A bad file is reported when it is loaded, where `on_error` applies.
        with contextlib.suppress(OSError, Warning), open_picture(_file(source, row)) as image:
            if image.mode in DEEP_GRAY_MODES:
                return np.dtype(np.uint16)
    return np.dtype(np.uint8)


def first_size(column: Images | Masks) -> tuple[int, int] | None:
    """The height and width with which the first sample is stored, if it can be read."""
    source = column._source if isinstance(column, Masks) else column
    stored = source.source if isinstance(source, Images) else source
    if isinstance(stored, Array):
        return stored.shape[1], stored.shape[2]
    with contextlib.suppress(OSError, IndexError, Warning):
        if not isinstance(source, Images):
            height, width = column[0].shape
            return height, width
        with open_picture(_file(stored, 0)) as image:
            return image.height, image.width
    return None


class _Coordinates(Annotation):
    """The base of columns whose samples are rows of x and y."""

    def __init__(self, source: Any, width: int, name: str) -> None:
        # A DataFrame's column of lists has the dtype object.
        if isinstance(source, list | tuple) or getattr(source, "dtype", None) == np.dtype(object):
            source = Ragged.from_sequences(source)
            if source.values.ndim == 1 and len(source) and (source.lengths == width).all():
                # Each sample is a single box or point.
                source = source.values._read().reshape(-1, width)
        rows = source if isinstance(source, Ragged) else as_array_column(source)
        if isinstance(rows, Ragged) and rows.values.shape == (0,):
            # No sample has any, so nothing has told the width.
            rows = Ragged(np.empty((0, width), np.float32), rows.offsets)
        values = rows.values if isinstance(rows, Ragged) else rows
        if values.ndim < 2 or values.shape[-1] != width:
            raise ValueError(f"the last axis of {name} has {width} numbers, unlike {values!r}")
        precision(values.dtype)
        self._rows = rows

    @property
    def dtype(self) -> AnyDtype:
        """The dtype of the samples."""
        return self._rows.dtype

    def __len__(self) -> int:
        return len(self._rows)

    def astype(self, dtype: DTypeLike) -> Self:
        precision(np.dtype(dtype))
        converted = copy.copy(self)
        converted._rows = self._rows.astype(dtype)
        return converted

    @property
    def _ndim(self) -> int:
        """The number of a sample's axes."""
        return self._rows.values.ndim if isinstance(self._rows, Ragged) else self._rows.ndim - 1

    def _native_field(self, context: ReadContext) -> NativeField:
        return dataclasses.replace(self._rows._native_field(context), origin=self)


class Boxes(_Coordinates):
    """A column of bounding boxes. Each sample is K x 4, in pixels, and K may be 0.

    The transform of an `ArrayDataset` moves boxes with their pictures, and keeps them inside.
    Integers are truncated as they move, so floats are more exact.

    Args:
        ragged: A `Ragged` whose values are M x 4, or a list with each sample's boxes. An array of
            N x K x 4 or N x 4 will do too.
        format: `"XYXY"` for left, top, right and bottom, `"XYWH"` for left, top, width and height,
            or `"CXCYWH"` for the middle, width and height.

    Raises:
        TypeError: The dtype is not float32, float64 or a signed integer.
        ValueError: The shape is wrong, or `format` is unknown or not what the boxes state.

    Example:
        >>> pictures = stoker.Images(np.zeros((1, 8, 10, 3), np.uint8))
        >>> boxes, flip = stoker.Boxes([[[1, 2, 4, 6]]]), stoker.transforms.RandomHorizontalFlip(1)
        >>> stoker.ArrayDataset(pictures, boxes, transform=flip)[0][1]
        array([[6, 2, 9, 6]])
    """

    def __init__(self, ragged: Coordinates, format: str = "XYXY") -> None:
        super().__init__(ragged, 4, "boxes")
        if self._ndim > 2:
            raise ValueError(f"a sample's boxes are K x 4, unlike those of {self._rows!r}")
        # torchvision's BoundingBoxFormat will do too.
        self.format = str(getattr(format, "value", format)).upper()
        one_of(BOX_FORMATS, "format", self.format)
        for boxes in ragged if isinstance(ragged, list | tuple) else ():
            stated = getattr(getattr(boxes, "format", None), "value", self.format)
            if stated != self.format:
                raise ValueError(f"the boxes say that they are {stated}: pass format={stated!r}")

    @property
    def _role(self) -> Role:
        return Role("boxes", (self.dtype,), self._ndim > 1, format=self.format)


class KeyPoints(_Coordinates):
    """A column of points, such as joints. Each sample is K x 2 or K x J x 2: x and y in pixels.

    The transform of an `ArrayDataset` moves points with their pictures. They may end up outside,
    and a flip does not exchange left and right joints.

    Args:
        ragged: A `Ragged` whose values end in an axis of 2, a list with each sample's points, or an
            array with a row for each sample. Keep visibility flags in a column of their own.

    Raises:
        TypeError: The dtype is not float32, float64 or a signed integer.
        ValueError: The shape is wrong.

    Example:
        >>> pictures = stoker.Images(np.zeros((1, 8, 10, 3), np.uint8))
        >>> points, flip = stoker.KeyPoints([[[1, 2]]]), stoker.transforms.RandomHorizontalFlip(1)
        >>> stoker.ArrayDataset(pictures, points, transform=flip)[0][1]
        array([[8, 2]])
    """

    def __init__(self, ragged: Coordinates) -> None:
        super().__init__(ragged, 2, "key points")

    @property
    def _role(self) -> Role:
        return Role("points", (self.dtype,), self._ndim > 1)
