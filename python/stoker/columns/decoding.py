"""Encoded files to pixels: natively where that matches Pillow, and through Pillow otherwise."""

import functools
import os
import sys
import warnings

import numpy as np
import numpy.typing as npt
from PIL import Image, ImageOps

from stoker import _core
from stoker._util.tensors import AnyArray
from stoker._util.text import printable
from stoker.columns.pillow_files import PictureFile, open_picture

_Buffer = bytes | bytearray | memoryview | npt.NDArray[np.uint8]
DEEP_GRAY_MODES = ("I", "I;16", "I;16B", "I;16L", "I;16N")


def make_decoder(
    mode: str = "RGB",
    exif_orientation: bool = False,
    *,
    class_numbers: bool = False,
    draft: bool = False,
) -> _core.Decoder:
    """Return a native decoder that refuses the sizes that Pillow refuses at this moment.

    With `class_numbers` it reads masks, in mode L or I;16.
    """
    limit = Image.MAX_IMAGE_PIXELS
    # Pillow only warns at its limit, and refuses at twice that.
    max_pixels = None if limit is None else int(min(2 * limit, sys.maxsize))
    fallback = _pillow_classes if class_numbers else pillow_decode
    return _core.Decoder(
        mode,
        bool(exif_orientation),
        max_pixels,
        fallback,
        _warn_of_clipping,
        class_numbers,
        bool(draft),
    )


def pillow_decode(file: PictureFile, mode: str, exif_orientation: bool) -> Image.Image:
    """The core's fallback. Whatever is wrong with the file is raised as an `OSError`."""
    with open_picture(file) as image:
        image.load()
        if exif_orientation:
            ImageOps.exif_transpose(image, in_place=True)
        return _convert(image, mode)


def _pillow_classes(file: PictureFile, mode: str, exif_orientation: bool) -> Image.Image:
    """The core's fallback for a mask: the file's own numbers, in a picture of `mode`."""
    with open_picture(file) as image:
        if exif_orientation:
            ImageOps.exif_transpose(image, in_place=True)
        stored, numbers = image.mode, np.asarray(image)
    if stored not in ("1", "L", "P", *DEEP_GRAY_MODES):
        raise OSError(
            f"a mask holds class numbers, as a palette, gray or 16-bit picture does, but this one "
            f"has mode {stored}. Convert its colours to numbers"
        )
    converted = (numbers != 0 if stored == "1" else numbers).astype("u1" if mode == "L" else "<u2")
    if stored != "1" and not np.array_equal(converted, numbers):
        remedy = "use Masks(...).astype(np.uint16)" if mode == "L" else "store the masks as arrays"
        raise OSError(
            f"the mask's numbers run from {numbers.min()} to {numbers.max()}, which "
            f"{converted.dtype} cannot hold: {remedy}"
        )
    return Image.fromarray(converted)


def decode_image(
    source: str | os.PathLike[str] | _Buffer,
    mode: str = "RGB",
    exif_orientation: bool = False,
) -> AnyArray:
    """Decode one picture to the array that Pillow's `convert(mode)` would give.

    Args:
        source: A path, or an encoded file as bytes or as a one-dimensional uint8 array.
        mode: "RGB" or "RGBA" for height x width x channels, "L" for height x width, all uint8.
            "I;16" gives height x width in uint16, and keeps the depth of 16-bit gray.
        exif_orientation: Whether to turn the picture upright, as `ImageOps.exif_transpose` does.

    Raises:
        OSError: The file is missing, damaged, too large or no picture.
        TypeError: `source` is neither a path nor bytes.
        ValueError: `mode` is unknown, or the array is not a vector of bytes.

    Example:
        >>> stoker.decode_image(b"P5 3 1 255 abc", mode="L")
        array([[97, 98, 99]], dtype=uint8)
    """
    decoder = make_decoder(mode, exif_orientation)
    if not isinstance(source, str | os.PathLike):
        return decoder.decode(_encoded_bytes(source))
    path = os.fsdecode(source)
    if "\0" in path:
        raise ValueError(f"the path {path!r} has a null character")
    try:
        return decoder.decode(path)
    except OSError as error:
        if error.errno:
            raise OSError(error.errno, error.strerror, os.fspath(source)) from None
        raise OSError(f"{printable(path)}: {error}") from error.__cause__


def _encoded_bytes(source: _Buffer) -> bytes:
    if isinstance(source, bytes):
        return source
    expected = "source must be a path, bytes or a one-dimensional uint8 array of an encoded file"
    try:
        view = memoryview(source)  # type: ignore[arg-type]  # NumPy declares it from Python 3.12.
    except TypeError:
        raise TypeError(f"{expected}, not {type(source).__name__}") from None
    if view.ndim != 1 or view.itemsize != 1:
        raise ValueError(f"{expected}, not {view.itemsize}-byte items of shape {view.shape}")
    return view.tobytes()


def _convert(image: Image.Image, mode: str) -> Image.Image:
    if image.mode in DEEP_GRAY_MODES:
        values = np.asarray(image)
        if mode == "I;16":
            return Image.fromarray(values.clip(0, 65535).astype("<u2"))
        if values.max() > 255:
            _warn_of_clipping()
    elif mode == "I;16":
        return Image.fromarray(np.asarray(image.convert("L")).astype("<u2"))
    return image.convert(mode)


@functools.cache
def _warn_of_clipping() -> None:
    warnings.warn(
        "a 16-bit gray picture has values above 255, which were clipped as Pillow clips them; "
        'pass mode="I;16" to keep the depth',
        stacklevel=1,
    )
