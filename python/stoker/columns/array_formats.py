"""Finds where an array lies in a file, for each format."""

import ast
import json
import math
import struct
import zipfile
import zlib
from collections.abc import Collection, Sequence
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy

from stoker._util.tensors import AnyArray, AnyDtype
from stoker._util.warn import warn

NPY_MAGIC = b"\x93NUMPY"
ZIP_MAGICS = (b"PK\x03\x04", b"PK\x05\x06")
_MAX_NPY_HEADER = 1 << 20
_MAX_SAFETENSORS_HEADER = 100 << 20
_SAFETENSORS_DTYPES = {
    "BOOL": "?",
    "U8": "u1",
    "I8": "i1",
    "U16": "<u2",
    "I16": "<i2",
    "U32": "<u4",
    "I32": "<i4",
    "U64": "<u8",
    "I64": "<i8",
    "F16": "<f2",
    "F32": "<f4",
    "F64": "<f8",
    "C64": "<c8",
    "BF16": "<u2",
}


class Placement(NamedTuple):
    """Where an array's bytes are in a file, and how they are laid out."""

    offset: int
    dtype: AnyDtype
    shape: tuple[int, ...]
    fortran: bool = False
    casts: tuple[str, ...] = ()

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def strides(self) -> tuple[int, ...]:
        axes = range(len(self.shape))
        faster = (self.shape[:axis] if self.fortran else self.shape[axis + 1 :] for axis in axes)
        return tuple(math.prod(lengths) * self.dtype.itemsize for lengths in faster)


def place_npy(file: IO[bytes]) -> Placement:
    """Locates the array whose `.npy` header starts at the file's position."""
    try:
        version = npy.read_magic(file)
        if version == (3, 0):
            shape, fortran, dtype = _read_utf8_header(file)
        elif version in ((1, 0), (2, 0)):
            read = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
            shape, fortran, dtype = read(file, max_header_size=_MAX_NPY_HEADER)
        else:
            raise ValueError(f"version {version} is unknown")
        shape = _checked_shape(shape)
    # NumPy's parser lets many kinds of exception out.
    except Exception as error:
        raise ValueError(f"the .npy header is not valid ({error})") from error
    if dtype.hasobject:
        raise ValueError(
            "it holds pickled Python objects, which stoker never loads. Save plain arrays, or a "
            "stoker.Ragged for sequences"
        )
    return Placement(file.tell(), dtype, shape, fortran)


def _read_utf8_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, AnyDtype]:
    """NumPy has no public reader for version 3."""
    (size,) = struct.unpack("<I", file.read(4))
    header = ast.literal_eval(file.read(min(size, _MAX_NPY_HEADER)).decode())
    return header["shape"], bool(header["fortran_order"]), npy.descr_to_dtype(header["descr"])


def check_size(shape: tuple[int, ...], dtype: AnyDtype) -> None:
    """Raises ValueError if NumPy would: the strides must not overflow, even in an empty array."""
    try:
        np.ndarray(shape, dtype, bytes(dtype.itemsize), strides=(0,) * len(shape))
    except ValueError as error:
        raise ValueError(f"the shape {shape} is too large for an array of {dtype}") from error


def _checked_shape(shape: Sequence[int]) -> tuple[int, ...]:
    if not all(type(length) is int and 0 <= length < 2**62 for length in shape):
        raise ValueError(f"{shape} is not a shape")
    return tuple(shape)


def choose_array(key: str | None, names: Collection[str]) -> str:
    if key is None and len(names) == 1:
        return next(iter(names))
    if key is None and not names:
        raise ValueError("it holds no array")
    if key is None:
        raise ValueError(f"it holds the arrays {sorted(names)!r:.1000}: choose one with key=")
    if key not in names:
        raise KeyError(f"it has no array {key!r}, only {sorted(names)!r:.1000}")
    return key


def place_npz(file: IO[bytes], key: str | None) -> Placement | AnyArray:
    """Locates a member of an `.npz`. A compressed one cannot be mapped, and is returned whole."""
    try:
        with zipfile.ZipFile(file) as archive:
            members = {
                info.filename[:-4]: info
                for info in archive.infolist()
                if info.filename.endswith(".npy")
            }
            if not members:
                raise ValueError("the archive holds no .npy arrays")
            member = members[choose_array(key, members)]
            with archive.open(member) as stream:
                placement = place_npy(stream)
                check_size(placement.shape, placement.dtype)
                if placement.offset + placement.nbytes > member.file_size:
                    raise ValueError(
                        f"{member.filename} is too short for its shape {placement.shape}"
                    )
                if member.compress_type != zipfile.ZIP_STORED:
                    warn(
                        f"{file.name} is compressed, so its {placement.nbytes:,} bytes are loaded "
                        "into memory. np.savez and np.save write files that can be mapped."
                    )
                    stream.seek(0)
                    return npy.read_array(
                        stream, allow_pickle=False, max_header_size=_MAX_NPY_HEADER
                    )
    except (zipfile.BadZipFile, zlib.error, EOFError, OverflowError, RuntimeError) as error:
        raise ValueError(f"the archive is damaged or cut short ({error})") from error
    # The member's own header ends in two lengths, which may differ from the directory's.
    file.seek(member.header_offset + 26)
    start = member.header_offset + 30 + sum(struct.unpack("<HH", file.read(4)))
    return placement._replace(offset=start + placement.offset)


def place_safetensors(file: IO[bytes], key: str | None) -> Placement:
    size = int.from_bytes(file.read(8), "little")
    try:
        entries = json.loads(file.read(size)) if size <= _MAX_SAFETENSORS_HEADER else None
        names = entries.keys() - {"__metadata__"}  # type: ignore[union-attr]
    except (ValueError, AttributeError, RecursionError) as error:
        raise ValueError("the safetensors header is not valid") from error
    name = choose_array(key, names)
    try:
        entry: Any = entries[name]  # type: ignore[index]
        kind, shape = str(entry["dtype"]), _checked_shape(entry["shape"])
        start, end = _checked_shape(entry["data_offsets"])
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"the safetensors header's entry for {name!r} is not valid") from error
    if kind not in _SAFETENSORS_DTYPES:
        raise ValueError(f"{name!r} holds {kind}, which NumPy has no dtype for")
    casts = ("bfloat16", "float32") if kind == "BF16" else ()
    placement = Placement(8 + size + start, np.dtype(_SAFETENSORS_DTYPES[kind]), shape, casts=casts)
    if end - start != placement.nbytes:
        raise ValueError(
            f"{name!r} has {end - start} bytes, but its shape needs {placement.nbytes}"
        )
    return placement


def place_raw(size: int, dtype: AnyDtype, shape: tuple[int, ...] | None, offset: int) -> Placement:
    """Locates a raw array. One length of `shape` may be -1, for whatever the size makes it."""
    shape = (*((-1,) if shape is None else shape), *dtype.shape)
    dtype = dtype.base
    if dtype.hasobject or dtype.itemsize == 0:
        raise ValueError(f"raw items need a fixed size, which {dtype} lacks")
    if not 0 <= offset <= size:
        raise ValueError(f"offset {offset} lies outside its {size} bytes")
    if shape.count(-1) == 1:
        step = -math.prod(shape) * dtype.itemsize
        if step <= 0 or (size - offset) % step:
            raise ValueError(
                f"its {size - offset} bytes do not divide into rows of {step} bytes ({dtype}, "
                f"shape {shape})"
            )
        shape = tuple((size - offset) // step if length == -1 else length for length in shape)
    return Placement(offset, dtype, _checked_shape(shape))


def write_npy_header(file: IO[bytes], dtype: AnyDtype, shape: tuple[int, ...]) -> None:
    header = {"descr": npy.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    npy.write_array_header_1_0(file, header)
