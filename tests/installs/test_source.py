"""pip builds stoker as it does for a user, with none of the tools that make fetches."""

import os
import platform
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.timeout(1800)

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def variables():
    """For a build. All share their dependencies and skip LTO, which takes minutes."""
    folders = os.environ["PATH"].split(os.pathsep)
    path = os.pathsep.join(each for each in folders if not Path(each, "../pyvenv.cfg").exists())
    # Cargo would not notice that nasm has come or gone.
    name = "installs-with-nasm" if shutil.which("nasm", path=path) else "installs"
    target = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve() / name
    # The files of an sdist all have one old date, so cargo would take an earlier build for theirs.
    for profile in ("release", "dev"):
        clean = ["cargo", "clean", "--quiet", "--package=stoker", f"--profile={profile}"]
        subprocess.run([*clean, f"--target-dir={target}"], cwd=ROOT, check=True)
    return {
        "PATH": path,
        "PIP_NO_CACHE_DIR": "1",
        "CARGO_TARGET_DIR": str(target),
        "CARGO_PROFILE_RELEASE_LTO": "off",
        "CARGO_PROFILE_RELEASE_CODEGEN_UNITS": "16",
        "CARGO_PROFILE_DEV_DEBUG": "false",
    }


def assert_warns_only_without_nasm(warnings, variables):
    if platform.machine() == "x86_64" and not shutil.which("nasm", path=variables["PATH"]):
        assert "without SIMD" in warnings
        assert "Install nasm" in warnings
        assert "debug" not in warnings
    else:
        assert warnings == ""


def test_the_sdist_holds_only_what_a_build_needs(sdist):
    with tarfile.open(sdist) as archive:
        paths = [Path(member.name) for member in archive if member.isfile()]
    manifests = {"Cargo.lock", "Cargo.toml", "PKG-INFO", "build.rs", "pyproject.toml"}
    texts = {"LICENSE", "README.md", "THIRD_PARTY_NOTICES.txt"}
    assert {path.parts[1] for path in paths} == manifests | texts | {"python", "src"}
    sources = {path.suffix for path in paths if len(path.parts) > 2}
    assert sources <= {".c", ".py", ".pyi", ".rs", ".typed"}


def test_from_the_sdist(sdist, environment, variables):
    environment.install(sdist, **variables)
    assert_warns_only_without_nasm(environment.run_main_job()[1], variables)


def test_from_a_git_url(environment, variables):
    """This builds the last commit, whatever has changed since."""
    environment.install(f"git+{ROOT.as_uri()}", **variables)
    assert_warns_only_without_nasm(environment.run_main_job()[1], variables)


def test_a_debug_build_of_the_checkout_warns(environment, variables):
    environment.install(ROOT, "--config-settings=build-args=--profile=dev", **variables)
    _, warnings = environment.run_main_job()
    assert "debug mode" in warnings
    assert "--release" in warnings
