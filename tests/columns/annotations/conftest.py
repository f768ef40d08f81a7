import pytest

from tests.columns.annotations.scenes import Scenes


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    return Scenes(tmp_path_factory.mktemp("scenes"))
