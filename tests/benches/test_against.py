"""`benches/run.py --against`, with a build that lies in the scratch folder already."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import stoker

PROJECT = Path(__file__).parents[2]


def run(scratch, revision):
    options = ["--rounds=1", f"--scratch={scratch}", f"--json={scratch}/medians.json"]
    command = [sys.executable, PROJECT / "benches/run.py", "lazy", "--against", revision, *options]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture
def commit():
    if not (PROJECT / ".git").exists():
        pytest.skip("needs the repository")
    command = ["git", "rev-parse", "--short=7", "HEAD"]
    return subprocess.check_output(command, cwd=PROJECT, text=True).strip()


def test_both_builds_get_a_figure(tmp_path, commit):
    (tmp_path / f"stoker-{commit}").symlink_to(Path(stoker.__file__).parents[1])
    assert f"at {commit}" in run(tmp_path, "HEAD").stdout
    medians = json.loads((tmp_path / "medians.json").read_text())
    assert list(medians["lazy"]) == ["stoker", f"stoker at {commit}"]


def test_a_build_that_lacks_a_class_is_shown_as_such(tmp_path, commit):
    (tmp_path / f"stoker-{commit}").mkdir()
    (tmp_path / f"stoker-{commit}/stoker.py").touch()
    finished = run(tmp_path, "HEAD")
    assert (finished.returncode, finished.stderr) == (0, "")
    assert "cannot run  AttributeError: module 'stoker' has no attribute" in finished.stdout
    assert list(json.loads((tmp_path / "medians.json").read_text())["lazy"]) == ["stoker"]


def test_an_unknown_revision_is_named(tmp_path, commit):
    assert "'no-such-commit' is not a commit" in run(tmp_path, "no-such-commit").stderr
