import json
import os
import subprocess
import sys
from typing import NamedTuple

import pytest

from stoker.cli import main
from tests.support import make_folder, picture


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def command(capsys):
    """Runs a command line in this process."""

    def run(*arguments):
        code = main(list(map(str, arguments)))
        return Result(code, *capsys.readouterr())

    return run


@pytest.fixture
def start():
    """Starts a command line as a process of its own."""
    processes = []

    def run(*arguments, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        line = [sys.executable, "-m", "stoker", *map(str, arguments)]
        processes.append(subprocess.Popen(line, **pipes | options))
        return processes[-1]

    yield run
    for process in processes:
        process.kill()
        process.wait()


@pytest.fixture
def damaged(tmp_path):
    """Six good pictures and five bad files, all five in the class `ant`."""
    root = make_folder(tmp_path / "damaged", 6)
    ant = root / "ant"
    (ant / "cut.jpg").write_bytes((ant / "0.jpg").read_bytes()[:-400])
    (ant / "empty.png").touch()
    (ant / "gone.jpg").symlink_to("nowhere")
    (ant / "page.jpg").write_text("<html>404</html>")
    os.mkfifo(ant / "pipe.jpg")
    return root


@pytest.fixture
def odd_names(tmp_path):
    """Classes and files whose names are not UTF-8, or would steer a terminal."""
    root = tmp_path / "odd"
    for number, name in enumerate([os.fsdecode(b"caf\xe9"), "two\nlines\x1b[2J", "猫"]):
        (root / name).mkdir(parents=True)
        picture(number, 40, 30).save(root / name / f"{name}.png")
    return root


@pytest.fixture(scope="session")
def slow_folder(tmp_path_factory):
    """Takes minutes to go through, so that a command can be stopped on the way."""
    root = tmp_path_factory.mktemp("slow")
    (root / "a").mkdir()
    picture(0, 1500, 1500).save(root / "a" / "0.jpg")
    for number in range(1, 5000):
        os.link(root / "a" / "0.jpg", root / "a" / f"{number}.jpg")
    return root
