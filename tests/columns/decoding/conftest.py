import io

import numpy as np
import pytest
from PIL import Image, ImageOps

from stoker import _core
from stoker.columns.decoding import pillow_decode


class Referee:
    """Makes pictures, and compares the decoder with Pillow on them."""

    @staticmethod
    def picture(width=61, height=47, mode="RGB", seed=0):
        rng = np.random.default_rng(seed)
        coarse = Image.fromarray(rng.integers(0, 256, (5, 5, 4), np.uint8)).resize((width, height))
        noisy = np.asarray(coarse) + rng.normal(0, 12, (height, width, 4))
        pixels = noisy.clip(0, 255).astype(np.uint8)
        if mode == "CMYK":
            return Image.frombytes(mode, (width, height), pixels.tobytes())
        return Image.fromarray(pixels).convert(mode)

    def encode(self, format, image=None, **options):
        file = io.BytesIO()
        (self.picture() if image is None else image).save(file, format, **options)
        return file.getvalue()

    @staticmethod
    def expected(data, mode="RGB", exif_orientation=False):
        image = Image.open(io.BytesIO(data))
        image = ImageOps.exif_transpose(image) if exif_orientation else image
        if mode != "I;16":
            return np.asarray(image.convert(mode))
        deep = image.mode.startswith("I")
        return np.asarray(image if deep else image.convert("L")).clip(0).astype(np.uint16)

    def check(self, data, mode="RGB", exif_orientation=False, region=None):
        """Assert that the pixels are Pillow's, and return whether they were decoded natively."""
        fell_back = []

        def fallback(*arguments):
            fell_back.append(True)
            return pillow_decode(*arguments)

        decoder = _core.Decoder(mode, exif_orientation, None, fallback, lambda: None)
        actual = decoder.decode(data, region)
        expected = self.expected(data, mode, exif_orientation)
        if region is not None:
            x, y, width, height = region
            expected = expected[y : y + height, x : x + width]
        np.testing.assert_array_equal(actual, expected, strict=True)
        return not fell_back


@pytest.fixture(scope="session")
def referee():
    return Referee()
