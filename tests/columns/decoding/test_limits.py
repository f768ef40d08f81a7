"""Huge files, and a machine that is short of memory or descriptors."""

import errno
import json
import os
import struct
import sys

import numpy as np
import psutil
import pytest
from PIL import Image

import stoker
from stoker import _core
from stoker.cli import main
from tests.support import run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limits and counters")

HUGE = 5 << 30
LIMITS = """
        import os, resource, sys, stoker

        def leave_memory(size):
            with open("/proc/self/statm") as file:
                used = int(file.read().split()[5]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_DATA, (used + size, resource.RLIM_INFINITY))

        def leave_no_descriptors():
            resource.setrlimit(resource.RLIMIT_NOFILE, (0, 0))
"""


def padded(path, start, size=HUGE):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(start)
    os.truncate(path, size)
    return path


def by_loader(path):
    [batch] = stoker.DataLoader(stoker.Images([path]))
    return batch[0]


def by_index(path):
    return np.asarray(stoker.Images([path])[0])


@pytest.fixture
def reads_little():
    before = psutil.Process().io_counters().read_chars
    yield
    assert psutil.Process().io_counters().read_chars - before < HUGE // 8


@pytest.mark.usefixtures("reads_little")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "start",
    [
        b"",
        b"\xff\xd8\xff",
        b"\xff\xd8\xff\xe0\0\x10JFIF\0\1\1\0\0\1\0\1\0\0",
        b"\x89PNG\r\n\x1a\n\x7f\xff\xff\xffteXt",
        b"RIFF\xf0\xff\xff\xffWEBPVP8 ",
        b"GIF89a\4\0\4\0\0\0\0",
        b"\0\0\0\x1cftypavif",
        b"Image type: RGB image\n",
    ],
)
def test_a_huge_file_that_only_begins_like_a_picture(tmp_path, start):
    path = padded(tmp_path / "film.jpg", start)
    for load in (stoker.decode_image, by_loader, by_index):
        with pytest.raises(OSError, match=r"film\.jpg") as raised:
            load(path)
        assert raised.value.errno is None


@pytest.mark.usefixtures("reads_little")
@pytest.mark.parametrize(
    ("format", "options"),
    [("JPEG", {}), ("PNG", {}), ("WEBP", {}), ("BMP", {}), ("TIFF", {"compression": "tiff_lzw"})],
)
def test_a_picture_followed_by_gigabytes(tmp_path, referee, format, options):
    data = referee.encode(format, **options)
    path = padded(tmp_path / "long", data)
    for load in (stoker.decode_image, by_loader, by_index):
        np.testing.assert_array_equal(load(path), referee.expected(data))


def test_a_large_picture_is_read_past_the_limit_and_stays_native(tmp_path):
    pixels = np.resize(np.arange(251, dtype=np.uint8), (4200, 4200, 4))
    Image.fromarray(pixels).save(path := tmp_path / "large.png", compress_level=0)
    assert path.stat().st_size > _core.READ_LIMIT
    native = _core.Decoder("RGBA", False, None, lambda *_: pytest.fail("not native"), print)
    assert np.array_equal(native.decode(str(path)), pixels)
    Image.fromarray(pixels).save(path := tmp_path / "large.tif")
    assert np.array_equal(stoker.decode_image(path, "RGBA"), pixels)


def test_a_device_without_end():
    with pytest.raises(OSError, match="no regular file"):
        stoker.decode_image("/dev/zero")


@pytest.mark.usefixtures("reads_little")
def test_the_commands_on_huge_files(tmp_path, referee, capsys):
    root = tmp_path / "folder"
    root.mkdir()
    padded(root / "a" / "film.jpg", b"\xff\xd8\xff")
    padded(root / "a" / "long.png", referee.encode("PNG"))

    def bad_files(*line):
        assert main([*map(str, line), "--json"]) == 1
        bad = json.loads(capsys.readouterr().out)["bad_files"]
        return [os.path.basename(each["path"]) for each in bad]

    assert bad_files("check", root) == ["film.jpg"]
    assert bad_files("pack", root, tmp_path / "out", "--no-check") == ["film.jpg", "long.png"]


@pytest.mark.parametrize("lenient", [False, True])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.jpg", {"progressive": True, "subsampling": 0}),
        ("a.webp", {"lossless": True, "method": 0}),
        ("a.tif", {"compression": "tiff_lzw", "strip_size": 1 << 30}),
        ("a.gif", {}),
    ],
)
def test_no_amount_of_memory_makes_a_good_picture_bad(tmp_path, name, options, lenient):
    Image.new("RGB", (2000, 2000), (255, 255, 255)).save(tmp_path / name, **options)
    code = f"""{LIMITS}
        from PIL import Image, ImageFile
        Image.init()
        ImageFile.LOAD_TRUNCATED_IMAGES = {lenient}
        os.environ["LOCAL_WORLD_SIZE"] = "9999"
        loader = stoker.DataLoader(stoker.Images(sys.argv[1:]), on_error="skip", collate_fn=list)
        for megabytes in [*range(4, 70, 4), 400]:
            batches = iter(loader)
            leave_memory(megabytes << 20)
            try:
                [[picture]] = batches
                print(picture.getpixel((1999, 1999)))
                del picture
            except MemoryError:
                print("short")
            leave_memory(1 << 30)
    """
    assert set(run_python(code, tmp_path / name).splitlines()) == {"short", "(255, 255, 255)"}


@pytest.mark.parametrize("on_error", ["skip", "replace"])
def test_no_descriptors_in_the_loader_and_the_scan(folder, on_error):
    code = f"""{LIMITS}
        batches = iter(stoker.DataLoader(stoker.ImageFolder(sys.argv[1]), on_error="{on_error}"))
        next(batches)
        classes = os.listdir(sys.argv[1])
        leave_no_descriptors()
        for work in (
            lambda: list(batches),
            lambda: stoker._core.scan_classes(sys.argv[1], classes, None, [], False, 2),
        ):
            try:
                work()
            except OSError as error:
                print(error.errno)
    """
    assert run_python(code, folder).split() == [str(errno.EMFILE)] * 2


def test_no_descriptor_for_a_plugin_of_pillow(referee):
    code = f"""{LIMITS}
        files = stoker.Ragged.from_sequences([bytes.fromhex(sys.argv[1])])
        batches = iter(stoker.DataLoader(stoker.Images(files), on_error="skip"))
        leave_no_descriptors()
        try:
            list(batches)
        except OSError as error:
            print(error.errno)
    """
    assert int(run_python(code, referee.encode("TIFF").hex())) == errno.EMFILE


@pytest.mark.parametrize("command", ["check", "pack"])
def test_a_shortage_fails_a_command_and_blames_no_file(tmp_path, folder, command):
    code = f"""{LIMITS}
        from stoker.cli import files, main

        def read(path, read=files._read):
            leave_no_descriptors()
            return read(path)

        files._read = read
        sys.stderr = sys.stdout
        print(main(sys.argv[1:]))
    """
    rest = [tmp_path / "out", "--skip-bad"] if command == "pack" else []
    output = run_python(code, command, folder, *rest)
    assert "open files" in output and "bad file" not in output and output.split()[-1] == "2"


def test_a_header_that_declares_too_many_pixels_raises_no_limit(tmp_path, referee, reads_little):
    data = bytearray(referee.encode("JPEG"))
    struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, 60_000, 60_000)
    with pytest.raises(OSError, match="MAX_IMAGE_PIXELS"):
        stoker.decode_image(padded(tmp_path / "a.jpg", data))
