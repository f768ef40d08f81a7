"""The locks hold every dependency that pyproject.toml names."""

import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).resolve().parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
GROUPS = PROJECT["dependency-groups"]


def expand(entries):
    for entry in entries:
        yield from [entry] if isinstance(entry, str) else expand(GROUPS[entry["include-group"]])


@pytest.mark.parametrize("group", GROUPS)
def test_a_group_is_locked(group):
    lock = ROOT / "locks" / ("oldest.txt" if group == "oldest" else "current.txt")
    # A line that names a registry, or a range of versions, fails here.
    pins = [line.split(" ;")[0].split("==") for line in lock.read_text("utf-8").splitlines()]
    for wanted in map(Requirement, expand(GROUPS[group] + PROJECT["project"]["dependencies"])):
        versions = [version for name, version in pins if name == canonicalize_name(wanted.name)]
        assert list(wanted.specifier.filter(versions)), f"{wanted} is not locked: run `make lock`"
