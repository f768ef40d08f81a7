"""Opens arrays that are stored in files."""

import contextlib
import io
import math
import operator
import os
import pathlib
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from stoker import _core
from stoker._util.tensors import AnyArray, AnyDtype
from stoker._util.text import printable
from stoker._util.warn import warn
from stoker.columns import array_formats as formats
from stoker.columns.array import Array, array_in_memory
from stoker.columns.base import Column
from stoker.columns.chunk_source import cache_of_size
from stoker.columns.chunked_files import OpenArray, format_of, format_of_object, open_chunked_shards
from stoker.columns.locations import list_locations
from stoker.columns.npy_stack import stack_files
from stoker.columns.parts import FilePart, MappedFile, MemoryPart, RemoteFile, map_file
from stoker.columns.remote import ObjectReader, are_urls, is_url, open_objects, shown

PathLike = str | os.PathLike[str]
# What can stand for an array: its data, the path of its file, or the result of `open_array`.
ArraySource = ArrayLike | PathLike
_SAVED_AT_ONCE = 16 << 20
_TABLE_MAGICS = (b"PAR1", b"ARROW1")
_REMOTE_HEADER_BYTES = 16 << 10
_REMOTE_BUFFER_BYTES = 1 << 20


def open_array(
    path: PathLike | OpenArray | Iterable[PathLike | OpenArray],
    *,
    dtype: DTypeLike | None = None,
    shape: int | Sequence[int] | None = None,
    offset: int = 0,
    key: str | None = None,
    stack: bool = False,
    cache: int | str | None = None,
) -> Array:
    """Open an array without reading it: `.npy`, `.npz`, `.safetensors`, HDF5, zarr or raw binary.

    Args:
        path: A file or an `s3://` or `https://` URL, or a list of those that hold the array's rows
            in turn. Of a URL, each batch downloads the rows that it needs. An open array, file or
            group of h5py or zarr may stand for a file.
        dtype: The items of a raw file. Other formats state their own; convert them with `astype`.
        shape: The shape of a raw file, in which one length may be -1. By default a vector.
        offset: How many bytes of a raw file to skip.
        key: Which array of a file or a zarr group, if it has several.
        stack: Whether each file is one row, as in `np.stack`. They are local `.npy` files of one
            dtype and shape, given as a list or a pattern, and each is opened when its row is read.
        cache: Room for this array's decoded chunks, in bytes or as a size such as "8GB". By default
            all arrays and tables of a process share 1 GiB.

    Returns:
        A read-only column with `shape`, `dtype` and `astype`. Its slices and fields are columns too
        and read nothing. Any other index, the operators and `np.asarray` read into a NumPy array.

    Raises:
        OSError: A file is missing, or is no regular file, or a store cannot be reached.
        ValueError: A file is damaged, too short or holds pickled objects, the arguments do not fit
            its format, or the shards differ in dtype or row shape.
        KeyError: The file has no array named `key`.
        TypeError: `path` is an array of numbers, which needs no opening.
        ImportError: h5py or zarr is needed and not installed.

    Example:
        >>> np.save("table.npy", np.arange(6).reshape(3, 2))
        >>> last_column = stoker.open_array("table.npy")[:, -1]
        >>> list(stoker.DataLoader(last_column, batch_size=3))
        [array([1, 3, 5])]
    """
    if isinstance(path, np.ndarray) and path.dtype.kind not in "OSTU":
        raise TypeError(
            "open_array takes files, and this is an array. ArrayDataset, Windows and Patches take "
            "an array as it is"
        )
    is_single = isinstance(path, str | bytes | os.PathLike) or format_of_object(path)
    paths: list[Any] = [path] if is_single else list(path)  # type: ignore[arg-type]
    chunk_cache = cache_of_size(cache)
    if not paths:
        raise ValueError("open_array needs at least one path")
    if stack:
        if offset or any(each is not None for each in (dtype, shape, key, cache)):
            raise ValueError("stack=True takes .npy files, and none of the other arguments")
        return _stack(list_locations(paths) if is_single else paths)
    if shape is not None:
        shape = tuple(map(operator.index, shape if isinstance(shape, Iterable) else [shape]))
    raw = None if dtype is None else np.dtype(dtype)
    offset = operator.index(offset)
    if _are_chunked(paths, is_raw=raw is not None and key is None):
        if offset or raw is not None or shape is not None:
            raise ValueError("dtype=, shape= and offset= describe raw files; .astype() converts")
        sources = [each if format_of_object(each) else absolute_path(each) for each in paths]
        names, shards = list(map(str, sources)), open_chunked_shards(sources, key, chunk_cache)
    elif are_urls(paths):
        names = list(map(shown, paths))
        shards = list(_open_remote_shards(paths, raw, shape, offset, key))
    else:
        names = list(map(absolute_path, paths))
        shards = [_open_shard(name, raw, shape, offset, key) for name in names]
    first = shards[0]
    for name, shard in zip(names, shards, strict=True):
        if (shard._stored, shard._casts, shard.shape[1:]) != (
            first._stored,
            first._casts,
            first.shape[1:],
        ):
            raise ValueError(
                f"the shards do not match: {printable(names[0])} has rows of {first._stored} and "
                f"shape {first.shape[1:]}, but {printable(name)} has rows of {shard._stored} and "
                f"shape {shard.shape[1:]}"
            )
    return Array([shard._parts[0] for shard in shards], first._stored, first._casts)


def _are_chunked(paths: Sequence[Any], is_raw: bool) -> bool:
    """Given a dtype, any file can be read as raw bytes."""
    if any(map(format_of_object, paths)):
        return True
    return not (is_raw or is_url(paths[0])) and format_of(absolute_path(paths[0])) is not None


def _stack(paths: Sequence[PathLike]) -> Array:
    listed = _core.PathList(paths)
    if is_url(listed[0]):
        raise ValueError("stack=True takes local files. open_archive reads many from a store")
    return stack_files(listed)


def absolute_path(path: PathLike | bytes) -> str:
    """Unlike `os.path.abspath`, this keeps `..`, whose meaning depends on the links before it."""
    if is_url(path):
        raise ValueError(f"{shown(path)}: a local file is needed here, not a URL")
    return str(pathlib.Path(os.path.expanduser(os.fsdecode(path))).absolute())


def as_array_column(source: ArraySource) -> Array:
    if isinstance(source, Array):
        return source
    if isinstance(source, Column):
        raise TypeError(f"an array is needed here, not {source!r}")
    return open_array(source) if isinstance(source, str | os.PathLike) else array_in_memory(source)


def _open_shard(
    path: str,
    dtype: AnyDtype | None,
    shape: tuple[int, ...] | None,
    offset: int,
    key: str | None,
) -> Array:
    # Mapped before the header is read, so that a change in between is noticed.
    mapped = map_file(path)
    with open(path, "rb") as file:
        return _array_in(mapped, file, os.fstat(file.fileno()).st_size, dtype, shape, offset, key)


def _open_remote_shards(
    urls: Sequence[str],
    dtype: AnyDtype | None,
    shape: tuple[int, ...] | None,
    offset: int,
    key: str | None,
) -> Iterator[Array]:
    objects = open_objects(urls)
    starts = _core.RemoteObject.read_all(objects, 0, _REMOTE_HEADER_BYTES)
    for remote, start in zip(objects, starts, strict=True):
        reader = ObjectReader(remote, start)
        file = io.BufferedReader(reader, _REMOTE_BUFFER_BYTES)
        try:
            shard = _array_in(RemoteFile(remote), file, remote.size, dtype, shape, offset, key)
        except ValueError:
            if reader.failure is None:
                raise
            raise reader.failure from None
        part = shard._parts[0]
        if isinstance(part, FilePart) and _has_scattered_rows(part):
            warn(
                f"{shown(remote.url)} is in Fortran order, so all of it is downloaded into memory. "
                "Save np.ascontiguousarray(array) to have its rows read one by one."
            )
            # The transpose is in C order, so each byte is requested once.
            flipped = FilePart(part.file, part.offset, part.shape[::-1], part.strides[::-1])
            values = Array([flipped], shard._stored)._read()
            shard = Array([MemoryPart(values.astype(shard._stored).T)], shard._stored)
        yield shard


def _has_scattered_rows(part: FilePart) -> bool:
    axes = zip(part.shape[1:], part.strides[1:], strict=True)
    return any(length > 1 and stride > part.strides[0] > 0 for length, stride in axes)


def _array_in(
    stored: MappedFile | RemoteFile,
    file: IO[bytes],
    size: int,
    dtype: AnyDtype | None,
    shape: tuple[int, ...] | None,
    offset: int,
    key: str | None,
) -> Array:
    try:
        placement = _locate(file, size, dtype, shape, offset, key)
        if not placement.shape:
            raise ValueError("it holds a single value, not rows")
        if isinstance(placement, np.ndarray):
            return array_in_memory(placement)
        formats.check_size(placement.shape, placement.dtype)
        if (needed := placement.offset + placement.nbytes) > size:
            raise ValueError(
                f"the file is too short: {placement.dtype} of shape {placement.shape} needs "
                f"{needed} bytes, and it has {size}"
            )
    except (ValueError, KeyError) as error:
        error_kind = KeyError if isinstance(error, KeyError) else ValueError
        raise error_kind(printable(f"{file.name}: {error.args[0]}")) from error.__cause__
    part = FilePart(stored, placement.offset, placement.shape, placement.strides)
    return Array([part], placement.dtype, placement.casts)


def _locate(
    file: IO[bytes],
    size: int,
    dtype: AnyDtype | None,
    shape: tuple[int, ...] | None,
    offset: int,
    key: str | None,
) -> formats.Placement | AnyArray:
    """Tells the format, and finds the array in the file. A compressed one is returned whole."""
    start, suffix = file.read(9), os.path.splitext(file.name)[1].lower()
    file.seek(0)
    is_npy = start.startswith(formats.NPY_MAGIC)
    # A raw file may begin with any bytes, so given a dtype only the suffix marks these formats.
    is_npz = suffix == ".npz" or (dtype is None and start.startswith(formats.ZIP_MAGICS))
    is_safetensors = suffix == ".safetensors" or (dtype is None and start[4:] == b"\0\0\0\0{")
    if key is not None and not (is_npz or is_safetensors):
        raise ValueError(
            "key= chooses an array of an .npz, .safetensors or HDF5 file, and this is neither"
        )
    if dtype is not None and (offset or not (is_npy or is_npz or is_safetensors)):
        return formats.place_raw(size, dtype, shape, offset)
    if start.startswith(_TABLE_MAGICS) and not (offset or is_npz or is_safetensors):
        raise ValueError("it is a Parquet or Arrow file, which open_table reads")
    if offset or not (is_npy or is_npz or is_safetensors):
        cause = (
            "offset= is for raw files" if offset else "it has no .npy, .npz or .safetensors header"
        )
        raise ValueError(f"{cause}. A raw file, such as np.memmap writes, needs dtype=")
    if is_npz and not is_npy:
        placement = formats.place_npz(file, key)
    else:
        placement = formats.place_npy(file) if is_npy else formats.place_safetensors(file, key)
    if (dtype is not None and dtype != placement.dtype) or shape not in (None, placement.shape):
        raise ValueError(
            f"its header says {placement.dtype} of shape {placement.shape}. dtype= and shape= "
            "describe raw files; .astype() converts"
        )
    return placement


def save_array(array: Array, path: str) -> None:
    """Writes a `.npy` piece by piece, and renames it into place: the source may be that file."""
    row_bytes = math.prod(array.shape[1:]) * array.dtype.itemsize
    rows = max(1, _SAVED_AT_ONCE // max(1, row_bytes))
    partial = f"{path}.{os.getpid()}.partial"
    try:
        with open(partial, "wb") as file:
            formats.write_npy_header(file, array.dtype, array.shape)
            for start in range(0, len(array), rows):
                file.write(array[start : start + rows]._read().tobytes())
        os.replace(partial, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.remove(partial)
