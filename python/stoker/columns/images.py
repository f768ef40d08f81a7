"""The column of pictures."""

import copy
import dataclasses
import functools
import os
import sys
from collections.abc import Iterable, Mapping
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from PIL import Image

from stoker import _core
from stoker._util.tensors import AnyDtype, is_tensor, torch_is_loaded
from stoker._util.types import Sample, SampleFunction
from stoker.columns.array import Array
from stoker.columns.array_files import as_array_column
from stoker.columns.base import Column, NativeField, NativeFields, PythonStep, array_field
from stoker.columns.context import ReadContext
from stoker.columns.conversion import Casts, add_normalization, dtype_after, extend_casts
from stoker.columns.decoding import make_decoder
from stoker.columns.encoded_files import EncodedFiles
from stoker.columns.file_identity import RootIdentity, identify_roots
from stoker.columns.members import MemberBytes
from stoker.columns.metadata import picture_with_metadata
from stoker.columns.remote import UrlList, are_urls, is_url, shown
from stoker.columns.sequences import Ragged
from stoker.columns.views import ViewFields, view_fields
from stoker.samplers.chunk_layout import ChunkLayout, layout_of
from stoker.samplers.generator import draw_seed
from stoker.transforms.lowering import Lowered, lower
from stoker.transforms.recognition import is_all_stokers
from stoker.transforms.view_lowering import LoweredViews, lower_views

Pictures = _core.PathList | EncodedFiles | Ragged | Array
_MODES_BY_CHANNELS = {(): "L", (1,): "L", (3,): "RGB", (4,): "RGBA"}


class Images(Column):
    """Pictures as a column of an `ArrayDataset`, or as a dataset without labels.

    Args:
        source: A list of paths or of `s3://` or `https://` URLs, a uint8 array of N x H x W or
            N x H x W x C, or a `Ragged` of encoded files. Or a column of `open_archive`.
        transform: Gets each picture as a PIL image would be given. Known steps run natively.
        mode: `"RGB"`, `"L"`, `"RGBA"` or `"I;16"`. By default RGB, or what an array's channels say.
        exif_orientation: Turn each picture upright as its EXIF tag says.
        draft: Decode a JPEG at 1/2, 1/4 or 1/8 scale where a native resize is about to shrink it
            at least that much. Faster on large photos, but the pixels differ slightly.

    Raises:
        TypeError: `source` is a single path, or holds something other than paths.
        ValueError: `mode` is unknown, or an array has the wrong dtype or shape.
        OSError: When a sample is loaded, if its file is missing or cannot be decoded, or if a
            rename or a link has put other files in the place of its directory.

    Example:
        >>> pixels = np.zeros((10, 8, 8, 3), np.uint8)
        >>> pictures = stoker.Images(pixels, stoker.transforms.ToTensor())
        >>> next(iter(stoker.DataLoader(pictures, batch_size=4))).shape
        (4, 3, 8, 8)
    """

    # The value for older pickles, which lack it.
    draft = False
    # False leaves random steps to Python, where they draw from their own library's generator.
    _native_draws = True
    # For a list of paths, what some of its directories held. A folder dataset checks its own root.
    _roots: Mapping[str, RootIdentity] = {}

    def __init__(
        self,
        source: Any,
        transform: SampleFunction | None = None,
        *,
        mode: str | None = None,
        exif_orientation: bool = False,
        draft: bool = False,
    ) -> None:
        self.source = _pictures(source)
        if isinstance(self.source, _core.PathList) and self.source is not source:
            self._roots = identify_roots(self.source)
        self.transform = transform
        if mode is None:
            mode = (
                _MODES_BY_CHANNELS[self.source.shape[3:]]
                if isinstance(self.source, Array)
                else "RGB"
            )
        self.mode = mode
        self.exif_orientation = exif_orientation
        self.draft = draft
        # The dtype of each `astype`, and the mean and std of each `normalize`.
        self._dtypes: tuple[AnyDtype | tuple[ArrayLike, ArrayLike], ...] = ()
        make_decoder(mode, exif_orientation)

    def __len__(self) -> int:
        return len(self.source)

    def astype(self, dtype: DTypeLike) -> Self:
        extend_casts((), np.dtype(np.uint8), dtype)
        return self._converted(np.dtype(dtype))

    def normalize(self, mean: ArrayLike, std: ArrayLike) -> Self:
        return self._converted(copy.deepcopy((mean, std)))

    def _converted(self, step: AnyDtype | tuple[ArrayLike, ArrayLike]) -> Self:
        converted = copy.copy(self)
        converted._dtypes = (*self._dtypes, step)
        converted._lower(ReadContext())
        return converted

    def __getitem__(self, index: int) -> Sample:
        row = self._row(index)
        self._check_roots(row)
        fields, lowered = self._lower(ReadContext(), alone=True)
        group = [fields] if isinstance(fields, NativeField) else fields
        seed = draw_seed() if lowered.is_random else 0
        try:
            arrays = group[0].column.sample_fields(row, [field.dtype for field in group], seed)
        except OSError as error:
            if isinstance(self.source, _core.PathList | EncodedFiles):
                error.path = self.source[row]  # type: ignore[attr-defined]
            raise
        values: list[Sample] = [
            array if field.present is None else field.present(array)
            for field, array in zip(group, arrays, strict=True)
        ]
        sample: Sample = values[0] if isinstance(fields, NativeField) else type(fields)(values)
        return sample if lowered.rest is None else lowered.rest(sample)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if isinstance(self.source, _core.PathList):
            self.source = relocated(self.source)

    def __repr__(self) -> str:
        return f"<Images of {len(self)} pictures>"

    @property
    def _has_metadata(self) -> bool:
        # A picture that is upright already must not be turned again.
        return (
            isinstance(self.source, _core.PathList | EncodedFiles)
            and self.mode != "I;16"
            and not self.exif_orientation
        )

    def _chunk_layout(self) -> ChunkLayout | None:
        return layout_of(self.source)

    def _check_roots(self, row: int | None = None) -> None:
        """Raise OSError if a directory holds other files now: that of `row`, or any."""
        if self._roots and isinstance(paths := self.source, _core.PathList):
            names = self._roots if row is None else (paths[row], os.path.dirname(paths[row]))
            for root in filter(None, map(self._roots.get, names)):
                root.check(paths.base)

    def _core_source(
        self, context: ReadContext
    ) -> _core.PathList | _core.Members | _core.UrlList | _core.Column:
        source = self.source.core if isinstance(self.source, EncodedFiles) else self.source
        return source._native_field(context).column if isinstance(source, Column) else source

    def _decoder(self) -> _core.Decoder:
        return make_decoder(self.mode, self.exif_orientation, draft=self.draft)

    @property
    def _label(self) -> str:
        """What `explain()` calls the column."""
        return "draft pictures" if self.draft else "pictures"

    def _watch(self, context: ReadContext) -> None:
        """Guard all that `_lower` reads, other than this column's attributes."""
        context.guards.watch_settings(self.transform)
        context.guards.watch_value(lambda: Image.MAX_IMAGE_PIXELS)
        if torch_is_loaded():
            context.guards.watch_value(sys.modules["torch"].get_default_dtype)

    def _split(self, context: ReadContext) -> tuple[NativeFields, PythonStep | None]:
        self._check_roots()
        self._watch(context)
        fields, lowered = self._lower(context)
        step = None if lowered.rest is None else PythonStep(lowered.rest, str(lowered.reason))
        if isinstance(fields, NativeField):
            return dataclasses.replace(fields, origin=self), step
        return cast(NativeFields, fields), step

    def _lower(
        self, context: ReadContext, alone: bool = False
    ) -> tuple[NativeField | ViewFields, Lowered | LoweredViews]:
        """The native steps as fields, and the transform's split. `alone` is for `dataset[i]`."""
        tensors = context.tensors
        draws = self._native_draws and (
            not context.exact_draws_in_columns or is_all_stokers(self.transform)
        )
        lowered = lower(self.transform, self.mode, tensors=tensors, draws=draws)
        dtype = lowered.dtype
        casts: Casts = ()
        for step in self._dtypes:
            if isinstance(step, tuple):
                casts = add_normalization(casts, dtype, *step, row=None)
            else:
                casts = extend_casts(casts, dtype, step)
            dtype = dtype_after(casts, dtype)
        pictures = self._core_source(context)
        decoder = self._decoder()
        if not self._dtypes:
            split = lower_views(self.transform, lowered, self.mode, draws=draws)
            if isinstance(split, LoweredViews):
                return view_fields(pictures, decoder, split, self._label), split
            lowered = split
        column, ndim = _core.Column.images(pictures, decoder, lowered.pipeline, casts)
        if not self._dtypes:
            present: SampleFunction = lowered.present
            goes_straight_to_python = lowered.pipeline.is_empty and (alone or lowered.rest)
            if goes_straight_to_python and self._has_metadata:
                files = pictures if isinstance(self.source, EncodedFiles) else None
                column, ndim = _core.with_paths(column, files), 1
                present = functools.partial(picture_with_metadata, holds_file=files is not None)
            field = NativeField(column, dtype, ndim, self._label, lowered.form_name, present)
        elif lowered.rest is None:
            field = array_field(column, dtype, ndim, self._label, tensors or lowered.is_tensor)
        else:
            raise TypeError(f"astype and normalize need a native transform, but {lowered.reason}")
        return field, lowered


def relocated(paths: _core.PathList) -> _core.PathList:
    """Unpickled paths, which start from the current directory if their files have moved there."""
    first = paths[0] if len(paths) else ""
    if os.path.exists(os.path.join(paths.base, first)) or not os.path.exists(first):
        return paths
    return _core.PathList(paths)  # type: ignore[arg-type]


def _pictures(source: Any) -> Pictures:
    if isinstance(source, _core.PathList | EncodedFiles):
        return source
    if isinstance(source, MemberBytes):
        if type(source) is not MemberBytes:
            raise TypeError(f"pictures are encoded files, unlike {source!r}")
        return source._members
    if isinstance(source, Ragged):
        if source.dtype != np.uint8 or source._stored_values.ndim != 1:
            raise TypeError(f"encoded files are sequences of uint8, unlike {source!r}")
        return source
    if isinstance(source, str | bytes | os.PathLike):
        source = shown(source) if is_url(source) else source
        raise TypeError(
            f"Images takes a list of paths, not the single path {source!r}. For class folders use "
            "ImageFolder, and for an array file open_array"
        )
    # h5py's and zarr's arrays count too. A table would otherwise pass its column names as paths.
    is_array = getattr(getattr(source, "dtype", None), "kind", "O") not in "OSUT" or (
        len(getattr(source, "shape", ())) > 1 and not isinstance(source, np.ndarray)
    )
    if not (is_array or isinstance(source, Array) or is_tensor(source)):
        return _paths(source)
    array = as_array_column(source)
    if (
        array.dtype != np.uint8
        or array.ndim < 3
        or array.shape[3:] not in _MODES_BY_CHANNELS
        or 0 in array.shape[1:]
    ):
        raise ValueError(
            "an array of pictures is uint8, N x H x W or N x H x W x C with 1, 3 or 4 channels, "
            f"unlike {array!r}"
        )
    return array


def _paths(source: Any) -> _core.PathList | UrlList:
    if not isinstance(source, Iterable):
        raise TypeError(f"Images takes paths, a uint8 array or a Ragged, not {source!r:.60}")
    paths = list(source)
    if paths and isinstance(paths[0], bytes) and b"\0" in paths[0]:
        raise TypeError(
            "these bytes are not paths: for encoded files, pass Ragged.from_sequences(files)"
        )
    if are_urls(paths):
        return UrlList.of(paths)
    try:
        return _core.PathList(paths)
    except TypeError:
        index, item = next(
            (index, item)
            for index, item in enumerate(paths)
            if not isinstance(item, str | bytes | os.PathLike)
        )
        raise TypeError(f"item {index} of the pictures is {item!r:.60}, not a path") from None
