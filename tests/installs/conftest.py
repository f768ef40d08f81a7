import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
LOCK = ROOT / "locks" / "current.txt"


def the_one(pattern):
    found = list((ROOT / "dist").glob(pattern))
    assert len(found) == 1, f"expected one dist/{pattern}; run `make wheel`"
    return found[0]


@pytest.fixture(scope="session")
def wheel():
    return the_one("stoker-*.whl")


@pytest.fixture(scope="session")
def sdist():
    return the_one("stoker-*.tar.gz")


class Environment:
    """A new virtual environment outside the checkout."""

    def __init__(self, folder):
        self.folder = folder
        self.bin = folder / "bin"
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)

    def run(self, program, *arguments, **variables):
        """Unless told otherwise, the PATH holds only the environment, and so no compiler."""
        dropped = ("PYTHON", "PYO3_", "VIRTUAL_ENV")
        kept = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
        result = subprocess.run(
            [self.bin / program, *arguments],
            env={**kept, "PATH": str(self.bin), **variables},
            cwd=self.folder,
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result

    def install(self, *arguments, locked=True, **variables):
        if locked:
            # Unlike options, these reach the environment in which pip builds.
            variables |= dict.fromkeys(["PIP_CONSTRAINT", "PIP_BUILD_CONSTRAINT"], LOCK.as_uri())
        self.run("pip", "install", "--no-compile", *arguments, **variables)

    def run_main_job(self):
        """What it ran on, and its warnings."""
        result = self.run("python", Path(__file__).with_name("main_job.py"))
        facts = json.loads(result.stdout)
        assert Path(facts["stoker"]).is_relative_to(self.folder)
        assert not facts["has_torch"]
        return facts, result.stderr


@pytest.fixture
def environment(tmp_path):
    return Environment(tmp_path / "environment")
