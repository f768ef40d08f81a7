import multiprocessing
import signal
import sys
import time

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


class Clock:
    """Time passes when a test or its forked workers say so, and by `tick` at each reading."""

    tick = _ticked = 0.0

    def __init__(self):
        self._seconds = multiprocessing.RawValue("d")
        self._lock = multiprocessing.get_context("fork").Lock()

    def __call__(self):
        self._ticked += self.tick
        return self._seconds.value + self._ticked

    def advance(self, seconds):
        with self._lock:
            self._seconds.value += seconds


@pytest.fixture
def clock(monkeypatch):
    """Takes the place of `perf_counter` in stoker's Python code."""
    clock = Clock()
    for name, module in list(sys.modules.items()):
        if name.startswith("stoker.") and vars(module).get("perf_counter") is time.perf_counter:
            monkeypatch.setattr(module, "perf_counter", clock)
    return clock
