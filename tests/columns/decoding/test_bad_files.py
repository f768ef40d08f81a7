import os
import pathlib
import random
import struct

import pytest
from PIL import Image, ImageFile

import stoker
from stoker import _core
from stoker._util.text import printable
from stoker.columns.decoding import decode_image, make_decoder

KINDS = [
    ("JPEG", {}),
    ("JPEG", {"subsampling": 0, "optimize": True}),
    ("JPEG", {"restart_marker_blocks": 2}),
    ("JPEG", {"progressive": True}),
    ("PNG", {}),
    ("WEBP", {}),
    ("WEBP", {"lossless": True}),
]


def native_only(max_pixels=None):
    def refuse(*_):
        pytest.fail("the file went to Pillow")

    return _core.Decoder("RGB", False, max_pixels, refuse, refuse)


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "empty"), (b"<html>", "not a picture"), (b"P6 4 x 255 ", "cannot decode")],
)
def test_errors_name_the_path_and_the_cause(tmp_path, content, cause):
    path = tmp_path / "bad.jpg"
    path.write_bytes(content)
    with pytest.raises(OSError, match=rf"bad\.jpg: .*{cause}") as raised:
        decode_image(path)
    assert "BytesIO" not in str(raised.value)


def test_missing_file(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"gone\.jpg"):
        decode_image(tmp_path / "gone.jpg")


@pytest.mark.parametrize(("format", "options"), KINDS)
def test_truncated_files_raise_wherever_the_crop_falls(referee, format, options):
    file = referee.encode(format, referee.picture(100, 100), **options)
    for length in (3, 20, 200, len(file) // 2, len(file) - 40):
        with pytest.raises(OSError):
            make_decoder().decode(file[:length], (0, 0, 4, 4))


@pytest.mark.parametrize(("format", "options"), KINDS[:5])
def test_load_truncated_images(referee, monkeypatch, format, options):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    file = referee.encode(format, **options)
    assert not referee.check(file[: len(file) * 3 // 4], region=(5, 5, 40, 40))


@pytest.mark.parametrize("progressive", [False, True])
def test_harmless_junk_stays_native(referee, progressive):
    file = referee.encode("JPEG", progressive=progressive)
    assert referee.check(file + b"trailing \xff bytes")
    assert referee.check(file.replace(b"\xff\xdb", b"junk\xff\xff\xdb", 1))
    assert referee.check(file[:-2] + b"\xff\xff\xd9")


def test_data_that_ends_early_is_only_a_warning(referee):
    file = referee.encode("JPEG")
    assert not referee.check(file[:-300] + b"\xff\xd9")


def test_an_unfinished_progression_goes_to_pillow(referee):
    file = referee.encode("JPEG", progressive=True)
    three_scans = b"\xff\xda".join(file.split(b"\xff\xda")[:4]) + b"\xff\xd9"
    assert not referee.check(three_scans, region=(20, 20, 9, 9))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("format", "options"), KINDS)
def test_damaged_files_give_what_pillow_gives(referee, format, options):
    rng = random.Random(0)
    file = referee.encode(format, **options)
    for _ in range(300):
        damaged = bytearray(file)
        damaged[rng.randrange(len(file))] ^= 1 << rng.randrange(8)
        try:
            referee.expected(damaged)
        except Exception:
            with pytest.raises(OSError):
                decode_image(damaged)
        else:
            referee.check(bytes(damaged))


@pytest.mark.parametrize("stored", ["RGB", "RGBA"])
@pytest.mark.parametrize("lossless", [False, True])
def test_webp_with_a_wrong_alpha_flag(referee, stored, lossless):
    picture = referee.picture(mode=stored)
    file = bytearray(referee.encode("WEBP", picture, lossless=lossless, xmp=b"<x/>"))
    file[file.index(b"VP8X") + 8] ^= 0b1_0000
    for mode in ("RGB", "RGBA"):
        referee.check(bytes(file), mode)


@pytest.mark.parametrize("options", [{}, {"lossless": True}])
def test_webp_with_wrong_lengths_is_refused(referee, options):
    file = referee.encode("WEBP", **options)
    for length_at, change in [(4, -2), (4, 2), (16, 2), (16, 1000)]:
        damaged = bytearray(file)
        (length,) = struct.unpack_from("<I", file, length_at)
        struct.pack_into("<I", damaged, length_at, length + change)
        with pytest.raises(OSError):
            referee.expected(damaged)
        with pytest.raises(OSError):
            decode_image(damaged)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "BMP"])
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_the_pixel_limit_is_pillows(referee, monkeypatch, format):
    file = referee.encode(format, referee.picture(20, 10))
    for enough in (100, None):
        monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", enough)
        assert decode_image(file).shape == (10, 20, 3)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 99)
    with pytest.raises(OSError, match=r"limit of 198.*MAX_IMAGE_PIXELS"):
        decode_image(file)


@pytest.mark.parametrize(("format", "options"), KINDS)
def test_too_many_pixels_are_refused_natively(referee, format, options):
    with pytest.raises(OSError, match="61 x 47 pixels"):
        native_only(100).decode(referee.encode(format, **options))


@pytest.mark.parametrize("ending", [b"\xff\xd9", b""])
def test_too_many_scans_are_refused_natively(referee, ending):
    file = referee.encode("JPEG", progressive=True)[:-2]
    last_scan = file[file.rindex(b"\xff\xda") :]
    with pytest.raises(OSError, match="limit of 500 scans"):
        native_only().decode(file + 500 * last_scan + ending)


@pytest.mark.filterwarnings("ignore:.*skip")
def test_names_are_escaped_in_messages_and_kept_elsewhere(tmp_path, referee):
    name = os.fsdecode(b"a\x1b[2J\n\t\xff") + "\u202e\x85\U000e0001é猫e\u0301'\\.png"
    bad, missing, small = (str(tmp_path / f"{start}{name}") for start in "bms")
    pathlib.Path(bad).write_bytes(b"text")
    pathlib.Path(small).write_bytes(referee.encode("PNG", referee.picture(3, 3)))
    (large := tmp_path / "large.png").write_bytes(referee.encode("PNG"))

    def load(*paths, **options):
        list(loader := stoker.DataLoader(stoker.Images(paths), len(paths), **options))
        return loader

    for fail in (
        lambda: load(bad),
        lambda: load(bad, bad, on_error="replace"),
        lambda: load(large, small),
        lambda: stoker.Images([bad])[0],
        lambda: decode_image(bad),
    ):
        with pytest.raises((OSError, RuntimeError)) as raised:
            fail()
        assert printable(name) in str(raised.value) and str(raised.value).isprintable()
    for fail in (load, decode_image):
        with pytest.raises(FileNotFoundError) as raised:
            fail(missing)
        assert raised.value.filename == missing and str(raised.value).isprintable()
    assert [error.path for error in load(bad, large, on_error="skip").errors] == [bad]
