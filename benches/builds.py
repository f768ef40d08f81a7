"""Packages that would replace installed ones, each built once into a folder of its own."""

import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from inputs import Inputs, making

PROJECT = Path(__file__).resolve().parents[1]


def commit_of(revision: str) -> str:
    """The short hash of `revision`, so that a branch that has moved is built again."""
    command = ["git", "rev-parse", "--verify", "--quiet", "--short=7", "--end-of-options"]
    found = subprocess.run(
        [*command, f"{revision}^{{commit}}"], cwd=PROJECT, capture_output=True, text=True
    )
    if found.returncode:
        raise ValueError(f"{revision!r} is not a commit of this repository")
    return found.stdout.strip()


def stoker_at(inputs: Inputs, commit: str) -> Path:
    """stoker as of `commit`, in the release profile and with the tools that `make build` uses."""
    folder = inputs.scratch / f"stoker-{commit}"
    with making(folder) as partial:
        if partial:
            print(f"Building {commit}, which takes some minutes", flush=True)
            with tempfile.TemporaryDirectory(dir=inputs.scratch) as temporary:
                shutil.unpack_archive(_wheel_of(commit, Path(temporary).resolve()), partial, "zip")
    return folder


def pillow_simd(inputs: Inputs) -> Path:
    """Pillow-SIMD, with AVX2. It needs a C compiler and the headers of libjpeg-turbo and zlib."""
    if platform.machine() != "x86_64":
        raise RuntimeError("Pillow-SIMD is for x86-64")
    folder = inputs.scratch / "pillow-simd"
    with making(folder) as partial:
        if partial:
            print("  Building Pillow-SIMD", flush=True)
            # uv's cache would hand out a wheel that was built without the flag.
            _run(
                ["uv", "pip", "install", "--quiet", "--no-cache", "--target", partial.resolve()],
                ["--group", "bench-pillow-simd", "--constraints", "locks/current.txt"],
                ["--python", sys.executable],
                cwd=PROJECT,
                CC=f"{os.environ.get('CC', 'cc')} -mavx2",
            )
    return folder


def _wheel_of(commit: str, work: Path) -> Path:
    _run(["git", "archive", "--output", work / "source.tar", commit], cwd=PROJECT)
    _run(["tar", "-xf", "source.tar"], cwd=work)
    # In a shared target folder, Cargo could take one commit's files for the other's.
    _run(
        ["maturin", "build", "--release", "--locked", "--quiet", "--out", "wheels"],
        ["--interpreter", sys.executable, "--auditwheel", "skip"],
        cwd=work,
        CARGO_TARGET_DIR=str(work / "target"),
    )
    return next((work / "wheels").glob("*.whl"))


def _run(*parts: list[str | Path], cwd: Path, **variables: str) -> None:
    command = [word for part in parts for word in part]
    # The Makefile puts nasm, CMake, maturin and uv beside the interpreter.
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    if subprocess.run(command, cwd=cwd, env=os.environ | variables | {"PATH": path}).returncode:
        raise RuntimeError(f"{command[0]} failed")
