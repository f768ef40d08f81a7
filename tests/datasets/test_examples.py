"""The examples in the docstrings of datasets, columns, samplers and collation are right."""

import doctest
import sys

import numpy as np
import pytest

import stoker
from tests.support import make_folder

PACKAGES = ("stoker.collate.", "stoker.columns.", "stoker.datasets.", "stoker.samplers.")
EXAMPLES = [
    example
    for name in sorted(sys.modules)
    if name.startswith(PACKAGES)
    for example in doctest.DocTestFinder().find(
        sys.modules[name], extraglobs={"np": np, "stoker": stoker}
    )
    if example.examples
]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_example(example, tmp_path, monkeypatch):
    make_folder(tmp_path / "train", 3)
    monkeypatch.chdir(tmp_path)
    assert doctest.DocTestRunner().run(example).failed == 0
