"""Makes an encoded picture smaller, and changes nothing else that a loader sees."""

import io
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from stoker.columns.pillow_files import open_picture

_FILTER = Image.Resampling.LANCZOS
_ORIENTATION = ExifTags.Base.Orientation


def shrink(data: bytes, max_side: int, quality: int) -> bytes | None:
    """The file with its longer side at `max_side`, or None if it is no longer than that."""
    with open_picture(data, "shrink") as image:
        return _reencode(image, data, max_side, quality) if max(image.size) > max_side else None


def _reencode(image: Image.Image, data: bytes, max_side: int, quality: int) -> bytes:
    encoding: dict[str, Any] = {"format": "PNG"}
    if image.format in ("JPEG", "MPO"):
        encoding = {"format": "JPEG", "quality": quality}
    elif image.format == "WEBP" and b"VP8L" not in data:
        encoding = {"format": "WEBP", "quality": quality, "exact": True}
    # A JPEG decodes faster at a fraction of its size. Twice the target leaves the filter enough.
    width, height = _fit(*image.size, max_side)
    scaled = image.draft(None, (2 * width, 2 * height))
    # Loading turns a TIFF upright and drops its tag, so the size and the tag are read after it.
    image.load()
    box = scaled[1] if scaled else (0, 0, *image.size)
    if (orientation := image.getexif().get(_ORIENTATION, 1)) in range(2, 9):
        encoding["exif"] = Image.Exif()
        encoding["exif"][_ORIENTATION] = int(orientation)
    encoded = io.BytesIO()
    _resize(image, _fit(box[2], box[3], max_side), box).save(encoded, **encoding)
    return encoded.getvalue()


def _fit(width: float, height: float, max_side: int) -> tuple[int, int]:
    scale = max_side / max(width, height)
    return max(1, round(width * scale)), max(1, round(height * scale))


def _resize(
    image: Image.Image, size: tuple[int, int], box: tuple[float, float, float, float]
) -> Image.Image:
    if image.mode.startswith("I"):
        deep = Image.fromarray(np.asarray(image, np.float32)).resize(size, _FILTER, box)
        return Image.fromarray(np.asarray(deep).round().clip(0, 65535).astype(np.uint16))
    if image.has_transparency_data:
        # Band by band: Pillow would blacken the colours under transparent pixels, which RGB shows.
        bands = image.convert("RGBA").split()
        return Image.merge("RGBA", [band.resize(size, _FILTER, box) for band in bands])
    mode = "L" if image.mode in ("1", "L", "F") else "RGB"
    resized = (image if image.mode == mode else image.convert(mode)).resize(size, _FILTER, box)
    resized.info.clear()
    return resized
