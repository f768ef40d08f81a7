import io

import numpy as np
import pytest
from PIL import Image

from stoker.adapters.pillow import scope, verification
from tests.support import picture


@pytest.fixture(autouse=True)
def supported_pillow():
    if reason := scope.why_unsupported():
        pytest.skip(f"no deferring, since {reason}")


def encoded(image, file_format, **options):
    file = io.BytesIO()
    image.save(file, file_format, **options)
    return file.getvalue()


@pytest.fixture(scope="session")
def files():
    """Encoded pictures of each format and mode, by name."""
    color = picture(1, 83, 61)
    clear = color.convert("RGBA")
    clear.putalpha(picture(2, 83, 61).convert("L"))
    turned = Image.Exif()
    turned[0x0112] = 6
    return {
        "jpeg": encoded(color, "JPEG"),
        "jpeg 4:4:4": encoded(color, "JPEG", subsampling=0, dpi=(96, 96)),
        "jpeg gray": encoded(color.convert("L"), "JPEG"),
        "jpeg progressive": encoded(color, "JPEG", progressive=True),
        "jpeg turned": encoded(color, "JPEG", exif=turned),
        "jpeg cmyk": encoded(color.convert("CMYK"), "JPEG"),
        "png": encoded(color, "PNG"),
        "png key": encoded(color, "PNG", transparency=color.getpixel((3, 3))),
        "png gray": encoded(color.convert("L"), "PNG"),
        "png alpha": encoded(clear, "PNG"),
        "png palette": encoded(color.quantize(200), "PNG"),
        "png palette key": encoded(color.quantize(11), "PNG", transparency=2, bits=4),
        "png deep": encoded(Image.fromarray(np.asarray(color.convert("L"), np.uint16) * 9), "PNG"),
        "webp": encoded(color, "WEBP"),
        "webp alpha": encoded(clear, "WEBP", lossless=True),
        "bmp": encoded(color, "BMP"),
    }


class Everything(set):
    def __contains__(self, key):
        return True


@pytest.fixture
def unverified(monkeypatch):
    """Without the comparison of first uses, which would cover up a wrong result."""
    monkeypatch.setattr(verification, "proven", Everything())
    monkeypatch.setattr(verification, "rejected", set())
