import numpy as np
import pytest
from PIL import Image


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """A folder of two classes, with pictures of several sizes, modes and formats."""
    root, random = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    for number in range(12):
        folder = root / "ab"[number % 2]
        folder.mkdir(exist_ok=True)
        picture = Image.fromarray(random.integers(0, 256, (40 + number, 60 - number, 3), np.uint8))
        picture = picture.convert("L") if number % 5 == 0 else picture
        picture.save(folder / f"{number}.{('jpg', 'png', 'bmp')[number % 3]}")
    return root
