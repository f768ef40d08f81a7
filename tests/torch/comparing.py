"""Compares stoker's batches with torch's, in types, structure and bits."""

from collections.abc import Mapping

import numpy as np
import torch
from torch.utils import data

import stoker.torch


def assert_same(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(theirs, torch.Tensor):
        for trait in ("dtype", "shape", "device", "layout", "requires_grad"):
            assert getattr(ours, trait) == getattr(theirs, trait), trait
        assert ours.is_meta or ours.to_dense().tolist() == theirs.to_dense().tolist()
    elif isinstance(theirs, np.ndarray):
        np.testing.assert_array_equal(ours, theirs, strict=True)
    elif isinstance(theirs, Mapping):
        assert_same(list(ours.items()), list(theirs.items()))
    elif isinstance(theirs, list | tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    else:
        assert ours == theirs


def run(loader, epochs=2):
    """The batches of some epochs, and where they leave the global generator."""
    torch.manual_seed(7)
    return [list(loader) for _ in range(epochs)], torch.rand(1)


def check_against_torch(dataset, *, native, **options):
    ours = stoker.torch.DataLoader(dataset, **options)
    assert ours.explain().native is native, ours.explain()
    assert_same(run(ours), run(data.DataLoader(dataset, **options)))
    return ours
