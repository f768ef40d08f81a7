import signal

import pytest
from hypothesis import HealthCheck, settings

from tests.support import PREFER_FORK, make_folder

exec(PREFER_FORK)
# A shell's background job ignores Ctrl-C, and the processes of the tests would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """24 pictures of different sizes in three classes. Tests must not change it."""
    return make_folder(tmp_path_factory.mktemp("pictures"))


@pytest.fixture(autouse=True)
def unseeded_global_generator(monkeypatch):
    """`stoker.manual_seed` is for good, and would keep torch's seed from governing later tests."""
    monkeypatch.setattr("stoker.samplers.generator._Global.seeded", False)
