"""PIL images with their file's EXIF data and colour profile, as torchvision's loader gives them."""

import os
import struct

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from stoker._util.shortage import is_shortage
from stoker.columns.pillow_files import open_picture
from stoker.transforms.forms import picture_of

_SHAPE = struct.Struct("=3I")
# Pillow turns a TIFF upright as it loads, after which the header would mislead.
_FORMATS = ("JPEG", "PNG", "WEBP")


def picture_with_metadata(record: NDArray[np.uint8], holds_file: bool) -> Image.Image:
    """The picture in a sample of `_core.with_paths`, which holds its path or the file itself."""
    height, width, channels = _SHAPE.unpack(record[-_SHAPE.size :].tobytes())
    length = height * width * channels
    pixels = record[:length].reshape(height, width, channels)
    picture = picture_of(pixels[..., 0] if channels == 1 else pixels)
    appendix = record[length : -_SHAPE.size].tobytes()
    try:
        source = appendix if holds_file else os.fsdecode(appendix)
        with open_picture(source, formats=_FORMATS) as file:
            # The colour key is in terms of the stored pixels.
            picture.info = {key: value for key, value in file.info.items() if key != "transparency"}
    except Exception as error:
        # Broken metadata is no reason to refuse sound pixels.
        if is_shortage(error):
            raise
    return picture
