import pytest

from tests.support import picture


@pytest.fixture(scope="session")
def paths(tmp_path_factory):
    """Sixteen JPEG files whose pixels take 360 kB each."""
    root = tmp_path_factory.mktemp("photos")
    for number in range(16):
        picture(number, 400, 300).save(root / f"{number}.jpg", quality=95, subsampling=number % 3)
    return sorted(root.iterdir())
