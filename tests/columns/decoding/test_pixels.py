import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from stoker.columns.decoding import decode_image, make_decoder
from tests.versions import OLD_PILLOW

MODES = ["RGB", "L", "RGBA", "I;16"]
ORIENTATION = 0x0112

pytestmark = pytest.mark.filterwarnings("ignore:Palette images with Transparency")


def regions(width, height):
    def span(side):
        return st.lists(st.integers(0, side), min_size=2, max_size=2, unique=True).map(sorted)

    return st.builds(lambda x, y: (x[0], y[0], x[1] - x[0], y[1] - y[0]), span(width), span(height))


def png(depth, color_type, samples, *extra, filters=None):
    """A PNG of a kind that Pillow cannot write."""
    height, width = samples.shape[:2]
    numbered = zip(filters or [0] * height, samples, strict=True)
    rows = b"".join(bytes([number]) + row.tobytes() for number, row in numbered)
    header = struct.pack(">IIBBBBB", width, height, depth, color_type, 0, 0, 0)
    chunks = [b"IHDR" + header, *extra, b"IDAT" + zlib.compress(rows), b"IEND"]
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


@settings(derandomize=True, max_examples=400, deadline=None)
@given(
    data=st.data(),
    size=st.tuples(st.integers(1, 90), st.integers(1, 90)),
    stored=st.sampled_from(["RGB", "RGB", "L", "CMYK"]),
    mode=st.sampled_from(MODES),
    options=st.fixed_dictionaries(
        {
            "quality": st.sampled_from([5, 75, 95, 100]),
            "subsampling": st.integers(0, 2),
            "progressive": st.booleans(),
            "optimize": st.booleans(),
            "restart_marker_blocks": st.sampled_from([0, 0, 1, 5]),
        }
    ),
)
def test_jpeg_regions(referee, data, size, stored, mode, options):
    file = referee.encode("JPEG", referee.picture(*size, stored), **options)
    assert referee.check(file, mode, region=data.draw(regions(*size)))


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    data=st.data(),
    size=st.tuples(st.integers(1, 50), st.integers(1, 30)),
    kind=st.sampled_from([(0, 1), (4, 2), (2, 3), (6, 4)]),
    mode=st.sampled_from(MODES),
)
def test_png_regions_under_every_filter(referee, data, size, kind, mode):
    rng = np.random.default_rng(size)
    samples = rng.integers(0, 256, (size[1], size[0], kind[1]), np.uint8)
    file = png(8, kind[0], samples, filters=rng.integers(0, 5, size[1]).tolist())
    assert referee.check(file, mode, region=data.draw(regions(*size)))


def test_an_unknown_png_filter_below_the_region_raises():
    file = png(8, 0, np.zeros((20, 20), np.uint8), filters=[0] * 19 + [5])
    with pytest.raises(OSError):
        make_decoder().decode(file, (0, 0, 2, 2))


@pytest.mark.parametrize("mode", MODES)
def test_ycck(referee, mode):
    file = bytearray(referee.encode("JPEG", referee.picture(mode="CMYK")))
    file[file.index(b"Adobe") + 11] = 2
    assert referee.check(bytes(file), mode)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("format", "stored", "options"),
    [
        *[("PNG", stored, {}) for stored in ("1", "L", "LA", "P", "RGB", "RGBA")],
        ("PNG", "L", {"transparency": 120}),
        ("PNG", "RGB", {"transparency": (0, 0, 0)}),
        ("WEBP", "RGB", {}),
        ("WEBP", "RGBA", {}),
        ("WEBP", "RGB", {"lossless": True}),
        ("WEBP", "RGBA", {"lossless": True}),
    ],
)
def test_png_and_webp_are_native(referee, format, stored, options, mode):
    for size in [(1, 1), (2, 7), (64, 32), (61, 47)]:
        file = referee.encode(format, referee.picture(*size, stored), **options)
        assert referee.check(file, mode)
    assert referee.check(file, mode, region=(3, 5, 58, 42))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("color_type", "channels"), [(0, 1), (2, 3), (4, 2), (6, 4)])
def test_deep_png(referee, color_type, channels, mode):
    samples = np.random.default_rng(0).integers(0, 700, (9, 13, channels)).astype(">u2")
    assert referee.check(png(16, color_type, samples), mode)


@pytest.mark.parametrize("mode", MODES)
def test_png_with_a_short_palette(referee, mode):
    samples = np.arange(12, dtype=np.uint8).reshape(3, 4)
    assert referee.check(png(8, 3, samples, b"PLTE" + bytes(range(9, 24)), b"tRNS\1\2"), mode)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("format", ["BMP", "GIF", "TIFF", "PPM"])
def test_other_formats_go_to_pillow(referee, format, mode):
    assert not referee.check(referee.encode(format), mode, region=(1, 2, 30, 40))


@pytest.mark.parametrize("format", ["PNG", "WEBP"])
def test_animations_go_to_pillow(referee, format):
    file = referee.encode(format, save_all=True, append_images=[referee.picture(seed=1)])
    assert not referee.check(file)


@pytest.mark.parametrize("code", range(10))
@pytest.mark.parametrize("format", ["JPEG", "WEBP", "PNG"])
def test_exif_orientation(referee, format, code):
    exif = Image.Exif()
    exif.endian = "<>"[code % 2]
    exif.update({0x010F: "a maker", ORIENTATION: code})
    file = referee.encode(format, referee.picture(150, 70), exif=exif)
    assert referee.check(file)
    for mode in MODES:
        assert referee.check(file, mode, True) == (format != "PNG")
        referee.check(file, mode, True, region=(3, 9, 20, 31))


@pytest.mark.parametrize(
    "xmp", [b'tiff:Orientation="6"', b"<tiff:Orientation>3</tiff:Orientation>"]
)
@pytest.mark.parametrize("format", ["JPEG", "WEBP"])
def test_xmp_orientation(referee, format, xmp):
    if OLD_PILLOW and format == "WEBP":
        pytest.skip("this Pillow ignores the orientation in a WebP file's XMP data")
    assert referee.check(referee.encode(format, xmp=xmp), exif_orientation=True)


@pytest.mark.parametrize("format", ["PNG", "TIFF"])
def test_clipping_warns_once(tmp_path, format):
    for name, value in [("dark", 255), ("bright", 256)]:
        Image.fromarray(np.full((4, 4), value, np.uint16)).save(tmp_path / name, format)
    script = """if True:
        import warnings
        from stoker.columns.decoding import decode_image
        with warnings.catch_warnings(record=True) as heard:
            warnings.simplefilter("always")
            decode_image("dark")
            assert decode_image("bright", "I;16").max() == 256
            assert not heard
            decode_image("bright")
            decode_image("bright", "L")
        (warning,) = heard
        assert 'mode="I;16"' in str(warning.message)
    """
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_sources(referee, tmp_path):
    file = referee.encode("PNG")
    path = tmp_path / "really a png.JPEG"
    path.write_bytes(file)
    strided = np.frombuffer(file, np.uint8).repeat(2)[::2]
    for source in (path, str(path), file, bytearray(file), memoryview(file), strided):
        pixels = decode_image(source)
        np.testing.assert_array_equal(pixels, referee.expected(file), strict=True)
        assert pixels.flags.writeable


def test_bad_arguments(referee):
    file = referee.encode("JPEG")
    with pytest.raises(ValueError, match="mode must be"):
        decode_image(file, "CMYK")
    with pytest.raises(TypeError, match="not int"):
        decode_image(3)
    with pytest.raises(ValueError, match="encoded file"):
        decode_image(np.zeros((4, 4, 3), np.uint8))
    for region in [(0, 0, 0, 1), (60, 0, 2, 1), (0, 2**63, 1, 2**63)]:
        with pytest.raises(ValueError, match="61 x 47"):
            make_decoder().decode(file, region)
