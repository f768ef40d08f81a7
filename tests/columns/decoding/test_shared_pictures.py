import random

import pytest
from PIL import Image

from tests.support import SHARED

FILES = sorted(SHARED.glob("formats/*/*"))
PHOTOS = sorted(SHARED.glob("photos/*/*"))

NATIVE_SUFFIXES = {".jpg", ".jpeg", ".mpo", ".png", ".webp"}
ANIMATED = {"apng_delay.png", "apng_single_frame_default.png", "webp_extended_images_anim.webp"}
KEYED_IN_ANOTHER_DEPTH = {"i_trns.png", "tbbn0g04.png", "tbbn2c16.png", "tbwn0g16.png"}
IRREGULAR_EXIF = {"exif-72dpi-int.jpg"}

pytestmark = [
    pytest.mark.skipif(not FILES, reason="the shared pictures are absent"),
    pytest.mark.filterwarnings("ignore::UserWarning"),
]


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_format_files_equal_pillow(referee, path):
    data = path.read_bytes()
    native = path.suffix in NATIVE_SUFFIXES and path.name not in ANIMATED
    assert referee.check(data) == native
    if Image.open(path).mode == "LAB":
        return  # Pillow converts it to colour modes only.
    assert referee.check(data, "L") == native
    assert referee.check(data, "I;16") == native
    assert referee.check(data, "RGBA") == (native and path.name not in KEYED_IN_ANOTHER_DEPTH)
    upright_natively = referee.check(data, exif_orientation=True)
    if path.suffix != ".png":
        assert upright_natively == (native and path.name not in IRREGULAR_EXIF)


def test_regions_equal_pillow(referee):
    rng = random.Random(0)
    for path in PHOTOS + [path for path in FILES if path.suffix in (".jpg", ".jpeg")] * 3:
        width, height = Image.open(path).size
        x, y = rng.randrange(width), rng.randrange(height)
        region = (x, y, rng.randint(1, width - x), rng.randint(1, height - y))
        assert referee.check(path.read_bytes(), region=region), path
