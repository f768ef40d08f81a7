import io
import random
import struct
import warnings
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from stoker._core import PictureSource
from stoker.transforms.operations import pipeline, run_on_picture
from stoker.transforms.pillow import INSTALLED_PILLOW as PILLOW
from tests.support import MEAN, SHARED, STD, picture

END_OF_IMAGE = b"\xff\xd9"
JPEG_KINDS = [
    ("RGB", {}),
    ("RGB", {"subsampling": 0, "quality": 100}),
    ("RGB", {"subsampling": 1, "optimize": True}),
    ("RGB", {"restart_marker_blocks": 2}),
    ("RGB", {"progressive": True}),
    ("L", {}),
    ("L", {"restart_marker_blocks": 3, "quality": 10}),
    ("L", {"progressive": True}),
]
CHANNELS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
# The depth and the colour type.
PNG_KINDS = [(2, 0), (4, 0), (8, 0), (8, 2), (16, 2), (8, 6), (16, 6)]
PNG_KINDS += [(depth, 3) for depth in (1, 2, 4, 8)]


def encode(image, format, **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def jpeg(mode="RGB", size=(75, 58), **options):
    return encode(picture(1, *size).convert(mode), "JPEG", **options)


def png_chunks(depth=8, color_type=2, size=(21, 13)):
    length = -(-size[0] * CHANNELS[color_type] * depth // 8)
    rng = random.Random(depth)
    rows = [bytes([y % 5, *rng.choices(range(0, 256, 37), k=length)]) for y in range(size[1])]
    header = b"IHDR" + struct.pack(">IIBBBBB", *size, depth, color_type, 0, 0, 0)
    palette = [b"PLTE" + rng.randbytes(3 << depth)] if color_type == 3 else []
    return [header, *palette, b"IDAT" + zlib.compress(b"".join(rows)), b"IEND"]


def png(chunks):
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def pillow_open(data):
    """The picture before it is loaded, or None if Pillow refuses even its header."""
    with warnings.catch_warnings(action="ignore"):
        try:
            return Image.open(io.BytesIO(data))
        except Exception:
            return None


def crop(top, left, height, width):
    return [("crop", top, left, height, width)]


def compare(source, image, rng):
    """Assert that Pillow loads the picture, and that crops of the source have its pixels."""
    info = dict(image.info)
    image.load()
    assert (source.mode, source.size, info) == (image.mode, image.size, image.info)
    pixels = np.asarray(image)
    for _ in range(3):
        top, bottom = sorted(rng.sample(range(image.height + 1), 2))
        left, right = sorted(rng.sample(range(image.width + 1), 2))
        actual = source.run(crop(top, left, bottom - top, right - left), PILLOW)
        assert np.array_equal(actual, pixels[top:bottom, left:right])
    assert source.run_to_bytes([], PILLOW) == image.tobytes()
    assert source.histogram() == image.histogram()


def outcome(data, rng, max_pixels=1 << 17):
    """Assert that the source keeps its promises, and tell how far it went."""
    image = pillow_open(data)
    if image is None or image.width * image.height > max_pixels:
        return "skipped"
    source = PictureSource.open(data)
    if source is None:
        return "refused"
    image.load()
    try:
        compare(source, pillow_open(data), rng)
    except OSError:
        assert image.format != "PNG"
        return "damaged"
    return "equal"


@pytest.mark.parametrize("size", [(1, 1), (5, 17), (75, 58), (160, 96)])
@pytest.mark.parametrize(("mode", "options"), JPEG_KINDS)
def test_jpeg(mode, options, size):
    data = jpeg(mode, size, **options)
    for seed in range(5):
        assert outcome(data, random.Random(seed)) == "equal"
    assert outcome(data + b"\xff\xd8 trailing", random.Random(0)) == "equal"


@pytest.mark.parametrize(("depth", "color_type"), PNG_KINDS)
def test_png(depth, color_type):
    *start, pixels, end = png_chunks(depth, color_type)
    assert outcome(png([*start, pixels, end]), random.Random(0)) == "equal"
    split = [pixels[:20], b"IDAT", b"IDAT" + pixels[20:]]
    key = [] if color_type == 6 else [b"tRNS" + b"\0\1" * CHANNELS[color_type]]
    assert outcome(png([*start, *key, b"tEXta\0b", *split, end]), random.Random(0)) == "equal"


@pytest.mark.parametrize("height", [256, 257, 258, 514])
def test_png_whose_rows_fill_a_deflate_block(height):
    assert outcome(png(png_chunks(8, 0, (254, height))), random.Random(0)) == "equal"


def with_chunk(at, chunk):
    chunks = png_chunks()
    chunks.insert(at, chunk)
    return png(chunks)


LEFT_TO_PILLOW = {
    "empty": b"",
    "bmp": encode(picture(0, 9, 9), "BMP"),
    "cmyk": jpeg("CMYK"),
    "no end marker": jpeg()[:-2],
    "half a jpeg": jpeg()[:1000],
    "half a progressive jpeg": jpeg(progressive=True)[:1000],
    "second frame": jpeg()[:-2] + jpeg(),
    "bilevel": png(png_chunks(1, 0)),
    "deep gray": png(png_chunks(16, 0)),
    "gray with alpha": png(png_chunks(8, 4)),
    "more pixels than the data can hold": png(
        [b"IHDR" + struct.pack(">IIBBBBB", 1 << 30, 1 << 30, 8, 0, 0, 0, 0), *png_chunks()[1:]]
    ),
    "late text": with_chunk(2, b"tEXta\0b"),
    "text that sets the decoder": with_chunk(1, b"tEXtinterlace\0yes"),
    "animation": encode(picture(0, 9, 9), "PNG", save_all=True, append_images=[picture(1, 9, 9)]),
}


@pytest.mark.parametrize("name", LEFT_TO_PILLOW)
def test_left_to_pillow(name):
    assert PictureSource.open(LEFT_TO_PILLOW[name]) is None


@pytest.mark.parametrize(("folder", "least"), [("formats", 40), ("photos", 240)])
def test_real_files(folder, least):
    if not (SHARED / folder).is_dir():
        pytest.skip("the sample pictures are missing")
    paths = sorted(path for path in (SHARED / folder).rglob("*") if path.is_file())
    outcomes = [outcome(path.read_bytes(), random.Random(0), 1 << 25) for path in paths]
    assert outcomes.count("equal") >= least


def damage(data, rng):
    data = bytearray(data)
    markers = [at for at in range(len(data) - 1) if data[at] == 0xFF and data[at + 1]] or [0]
    near_marker = rng.choice(markers) + rng.randrange(rng.choice([5, 24]))
    near_end = len(data) - 1 - rng.randrange(12)
    at = rng.choice([rng.randrange(len(data)), near_marker, near_marker, near_end]) % len(data)
    match rng.randrange(8):
        case 0:
            data[at + 1 :] = rng.choice([b"", END_OF_IMAGE])
        case 1:
            marker = bytes([0xFF, rng.choice([0, 1, 0xFF, *range(0xC0, 0xE2), 0xEE, 0xFE])])
            data[at:at] = marker + rng.choice([b"", b"\0", b"\0\0", b"\0\2", b"\0\4\0\1"])
        case 2:
            del data[at + 1 : at + rng.choice([2, 3, 40])]
        case 3:
            data += rng.randbytes(rng.randrange(20))
        case 4:
            data[at] = rng.choice([0, 1, 2, 4, 0x11, 0x31, 0x44, 0xFF, rng.randrange(256)])
        case _:
            data[at] ^= 1 << rng.randrange(8)
    return bytes(data)


def damage_png(chunks, rng):
    """Mostly with checksums that fit, since the others hide everything else."""
    if rng.random() < 0.1:
        return damage(png(chunks), rng)
    chunks = list(chunks)
    at = rng.choice([-2, -2, rng.randrange(len(chunks) - 1)])
    name, body = chunks[at][:4], chunks[at][4:]
    if name == b"IDAT" and rng.random() < 0.4:
        # A stream that holds too much or too little, or goes on after its last row.
        rows, packer = zlib.decompress(body), zlib.compressobj(rng.choice([0, 1, 9]))
        body = packer.compress(rng.choice([rows, rows, rows + b"\0", rows[:-1]]))
        body += packer.flush(rng.choice([zlib.Z_SYNC_FLUSH, zlib.Z_NO_FLUSH])) + packer.flush()
    body = damage(body, rng)
    cut = rng.choice([len(body), rng.randrange(len(body)), max(len(body) - rng.randrange(9), 0)])
    parts = [body[:cut], body[cut:]] if name == b"IDAT" else [body]
    chunks[at : at + 1] = [name + part for part in parts]
    return png(chunks)


def test_damaged_jpegs():
    rng = random.Random(0)
    files = [jpeg(mode, **options) for mode, options in JPEG_KINDS]
    outcomes = {outcome(damage(rng.choice(files), rng), rng) for _ in range(1500)}
    assert outcomes >= {"refused", "damaged", "equal"}


def test_damaged_pngs():
    rng = random.Random(0)
    files = [png_chunks(*kind) for kind in PNG_KINDS]
    outcomes = {outcome(damage_png(rng.choice(files), rng), rng) for _ in range(3000)}
    assert outcomes >= {"refused", "equal"}


def test_only_the_region_is_decoded():
    data = jpeg(size=(160, 160))
    data = data[: len(data) * 3 // 4].rstrip(b"\xff") + END_OF_IMAGE
    source = PictureSource.open(data)
    expected = np.asarray(pillow_open(data))
    assert np.array_equal(source.run(crop(3, 5, 20, 30), PILLOW), expected[3:23, 5:35])
    # A second region asks for the whole picture, whose last rows are missing.
    for needs_all in [
        source.decode_whole,
        source.histogram,
        lambda: source.run(crop(0, 0, 9, 9), PILLOW),
    ]:
        with pytest.raises(OSError, match="damaged"):
            needs_all()
    assert np.array_equal(source.run(crop(4, 6, 9, 9), PILLOW), expected[4:13, 6:15])


@pytest.mark.parametrize("decode_first", [False, True])
@pytest.mark.parametrize("data", [jpeg(), png(png_chunks(size=(75, 58)))], ids=["jpeg", "png"])
def test_is_read_apart(data, decode_first):
    source = PictureSource.open(data)
    if decode_first:
        source.decode_whole()
    for region in [(10, 10, 20, 20), (10, 10, 20, 20), (12, 15, 18, 15)]:
        source.run(crop(*region), PILLOW)
    source.histogram()
    assert not source.is_read_apart
    source.run_to_bytes(crop(10, 10, 20, 21), PILLOW)
    assert source.is_read_apart


def test_a_recipe_gives_what_a_pipeline_gives():
    operations = [*crop(3, 4, 40, 50), ("resize", (24, 32), "bilinear"), ("hflip",), ("to_tensor",)]
    operations += [("cast", "float32", "divide"), ("normalize", MEAN, STD)]
    source = PictureSource.open(jpeg())
    expected = run_on_picture(pipeline("RGB", operations), pillow_open(jpeg()))
    actual = source.run(operations, PILLOW)
    np.testing.assert_array_equal(actual, expected, strict=True)
    assert actual.flags.owndata
    assert actual.flags.writeable
    with pytest.raises(ValueError, match="8-bit"):
        source.run_to_bytes(operations, PILLOW)


@pytest.mark.parametrize(
    ("operations", "cause"),
    [
        ([("unheard_of",)], "no operation"),
        ([("normalize", MEAN, STD)], "needs a tensor"),
        ([*crop(0, 0, 59, 1), ("resize", (4, 4), "bilinear")], "outside"),
        ([("RandomHorizontalFlip", {"p": 0.5})], "random"),
    ],
)
def test_refused_operations(operations, cause):
    with pytest.raises(ValueError, match=cause):
        PictureSource.open(jpeg()).run(operations, PILLOW)


@pytest.mark.parametrize("mode", ["L", "P", "RGB", "RGBA"])
def test_of_pixels(mode):
    image = picture(0, 31, 22).convert(mode)
    for pixels in [image.tobytes(), np.asarray(image)]:
        source = PictureSource.of_pixels(pixels, 31, 22, mode)
        compare(source, image, random.Random(0))
        source.run([], PILLOW).fill(0)
        assert source.run_to_bytes([], PILLOW) == image.tobytes()


def test_of_pixels_refuses_what_does_not_fit():
    pixels = np.zeros((4, 6), np.uint8)
    for arguments in [(6, 5, "L"), (0, 0, "L"), (1 << 62, 4, "RGBA"), (3, 4, "LA")]:
        with pytest.raises(ValueError, match=r"size|mode|height"):
            PictureSource.of_pixels(pixels, *arguments)
    for unfit in [pixels.T, pixels.view(np.int8), bytearray(24)]:
        with pytest.raises(TypeError, match="C-contiguous"):
            PictureSource.of_pixels(unfit, 6, 4, "L")


def test_threads_share_a_source():
    data = jpeg(size=(300, 200))
    with ThreadPoolExecutor(4) as pool:
        for _ in range(20):
            source = PictureSource.open(data)
            jobs = [
                pool.submit(compare, source, pillow_open(data), random.Random(n)) for n in range(4)
            ]
            for job in jobs:
                job.result()
