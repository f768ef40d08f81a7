import contextlib
import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import textwrap

import pytest

from stoker.execution.processes import channels as links
from tests.support import PREFER_FORK

MODES = {
    "fork": {},
    "portable": {},
    "thread": {"worker_mode": "thread"},
    "spawn": {"multiprocessing_context": "spawn"},
    "forkserver": {"multiprocessing_context": "forkserver"},
}
PRELUDE = """
import os, signal, sys, threading, time
import numpy as np
import stoker
from tests.execution.kit import *
"""


def options_of(request, monkeypatch):
    if request.param == "portable":
        monkeypatch.setattr(links, "PORTABLE", True)
    return MODES[request.param]


@pytest.fixture(params=["fork", "portable", "thread"])
def mode(request, monkeypatch):
    """Loader options for each kind of worker that can run a closure."""
    return options_of(request, monkeypatch)


@pytest.fixture(params=["fork", "portable"])
def process_mode(request, monkeypatch):
    return options_of(request, monkeypatch)


@pytest.fixture(autouse=True)
def no_worker_is_left():
    before = set(multiprocessing.active_children())
    yield
    if set(multiprocessing.active_children()) - before:
        gc.collect()
    assert set(multiprocessing.active_children()) <= before


@pytest.fixture
def script(tmp_path):
    """Starts a script in a process group of its own, which ends with the test."""
    started = []

    def start(source, *arguments):
        path = tmp_path / "script.py"
        path.write_text(PREFER_FORK + PRELUDE + textwrap.dedent(source))
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
        environment.pop("PYTHONUNBUFFERED", None)
        started.append(
            subprocess.Popen(
                [sys.executable, "-W", "ignore::DeprecationWarning", path, *arguments],
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                env=environment,
                start_new_session=True,
            )
        )
        return started[-1]

    yield start
    for process in started:
        with contextlib.suppress(ProcessLookupError), process:
            os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture
def output_of(script):
    """Runs a script that must succeed with nothing on stderr."""

    def run(source, *arguments):
        process = script(source, *arguments)
        out, err = process.communicate(timeout=150)
        assert (process.returncode, err) == (0, "")
        return out

    return run
