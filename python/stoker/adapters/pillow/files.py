"""Puts off the decoding of a JPEG or PNG file, at the moment when Pillow would do it."""

import inspect
import io
import math
import os
from collections.abc import Callable
from typing import IO

from PIL import Image, ImageFile

from stoker import _core
from stoker.adapters.pillow import verification
from stoker.adapters.pillow.lazy_core import LazyCore
from stoker.adapters.pillow.pixels import ImagingCore, Pixels, core_bytes, core_from_bytes, new_core
from stoker.adapters.pillow.scope import Scope

_FILE_CLASSES = {
    ("PIL.JpegImagePlugin", "JpegImageFile"),
    # A JPEG with further pictures after it, as many cameras and phones write.
    ("PIL.MpoImagePlugin", "MpoImageFile"),
    ("PIL.PngImagePlugin", "PngImageFile"),
}
_USUAL_FILE_BYTES = 1 << 20
# Pillow reads a larger file in pieces.
_MAX_FILE_BYTES = 64 << 20

_START_OF_SCAN = 0xDA
# By marker, for the segments of JFIF, ICC profiles and Adobe. Pillow fails on shorter ones.
_LEAST_LENGTHS = {0xE0: 9, 0xE2: 16, 0xEE: 9}
# Segments with a structure of their own, over which Pillow may fail or warn.
_NESTED_METADATA = (b"MPF\0", b"Photoshop 3.0\0")

Load = Callable[[ImageFile.ImageFile], object]


def defer_decoding(image: ImageFile.ImageFile, scope: Scope, load: Load) -> None:
    """Load a file as a `LazyCore`, if it is sure to load without an error."""
    scope.was_used = True
    pixels = _lazy_pixels(image, scope, load)
    if pixels is None:
        scope.counts.note(
            f"Pillow decoded a {image.format} file of mode {image.mode} itself. Undamaged JPEG "
            "and PNG files of mode RGB, RGBA, L or P are the fastest"
        )
        return
    scope.count_picture()
    swatch = new_core("P", (1, 1)) if image.mode == "P" else None
    image.im = LazyCore(image.mode, image.size, pixels, swatch)  # type: ignore[assignment]
    # All else that Pillow's `load` does. A PNG's `load_end` reads the chunks after the pixels.
    file = image.fp
    assert file is not None
    image.map = None
    image.load_prepare()
    file.seek(*((0, os.SEEK_END) if image.format == "JPEG" else (image.tile[0].offset,)))
    image.tile, image.readonly = [], 0
    image.load_end()
    if image._exclusive_fp and image._close_exclusive_fp_after_loading:
        file.close()
    image.fp = None


def read_rgb_jpeg(path: str, scope: Scope) -> Pixels | None:
    """The pixels of a JPEG file in RGB, without its metadata. None for any other file."""
    with open(path, "rb") as file:
        data = _read(file) if file.read(2) == b"\xff\xd8" else None
    source = data and _core.PictureSource.open(data, scope.cache)
    if not data or not source or source.mode != "RGB" or not _has_plain_metadata(data):
        return None
    if source.size[0] * source.size[1] > (Image.MAX_IMAGE_PIXELS or math.inf):
        return None

    def decode() -> ImagingCore:
        image = Image.open(io.BytesIO(data))
        inspect.unwrap(ImageFile.ImageFile.load)(image)
        return image._im

    pixels = _verified(("decoding", "JPEG", "RGB"), source, decode)
    if pixels is not None:
        scope.count_picture()
    return pixels


def _has_plain_metadata(jpeg: bytes) -> bool:
    """Whether Pillow is sure to open a JPEG that the core accepts, which skips these segments."""
    at = 2
    while jpeg[at] == 0xFF and (marker := jpeg[at + 1]) != _START_OF_SCAN:
        length = jpeg[at + 2] << 8 | jpeg[at + 3]
        is_short = length < _LEAST_LENGTHS.get(marker, 2)
        if is_short or jpeg.startswith(_NESTED_METADATA, at + 4) or at + length + 6 > len(jpeg):
            return False
        at += 2 + length
    return jpeg[at] == 0xFF


def _lazy_pixels(image: ImageFile.ImageFile, scope: Scope, load: Load) -> Pixels | None:
    kind = type(image)
    is_untouched = len(image.tile) == 1 and not image.decoderconfig and image._im is None
    if (kind.__module__, kind.__name__) not in _FILE_CLASSES or not is_untouched or image.tell():
        return None
    key = "decoding", image.format, image.mode, "progressive" in image.info
    data = None if key in verification.rejected else _read(image.fp)
    source = data and _core.PictureSource.open(data, scope.cache)
    if not data or not source or (source.mode, source.size) != (image.mode, image.size):
        return None

    def decode() -> ImagingCore:
        again = kind(io.BytesIO(data))
        load(again)
        real = again._im
        return core_from_bytes("L", again.size, core_bytes(real)) if again.mode == "P" else real

    return _verified(key, source, decode)


def _verified(
    key: verification.Key, source: _core.PictureSource, decode: Callable[[], ImagingCore]
) -> Pixels | None:
    if key in verification.rejected:
        return None
    pixels = Pixels.of_file(source, decode)
    if key in verification.proven:
        return pixels
    return pixels if verification.record(key, core_bytes(decode()) == pixels.to_bytes()) else None


def _read(file: IO[bytes] | None) -> bytes | None:
    """All of the file. None if that fails, which Pillow will then find out for itself."""
    try:
        assert file is not None
        file.seek(0)
        data = file.read(_USUAL_FILE_BYTES)
        if len(data) == _USUAL_FILE_BYTES:
            data += file.read(_MAX_FILE_BYTES)
    except Exception:
        return None
    return data if type(data) is bytes and len(data) <= _MAX_FILE_BYTES else None
