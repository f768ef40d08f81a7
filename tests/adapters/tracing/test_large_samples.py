"""Samples of a kilobyte and more are converted one by one, as they are read."""

import sys

import numpy as np
import pytest
import torch

from stoker.columns.parts import MemoryPart
from stoker.execution.fetch.native import NativeFetcher
from tests.adapters.tracing.kit import COUNT, check, dataset_of, numbers

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

BODIES = """
torch.from_numpy(self.pixels[i].copy()).permute(2, 0, 1).float() / 255
(torch.from_numpy(self.pixels[i].copy()).permute(2, 0, 1).float() / 255 - self.mean) / 0.3
self.pixels[i].astype(np.float32) * np.float32(1 / 127.5) - 1
self.pixels[i].astype(np.float32) - 128
255 - self.pixels[i].astype(np.float32)
self.pixels[i].astype(np.float32) / self.mean.numpy().ravel()
self.pixels[i].astype(np.float32) + 0.5
self.pixels[i] / 255
self.pixels[i, ::-1] * 3
self.pixels[i - 3].astype(np.int64)
self.pixels.reshape(-1)[7 * i : 7 * i + 300].astype(np.int64)
(self.swapped[i] - 0.25).astype(np.float32)
self.swapped[i].astype(np.float32) / 3
""".strip().splitlines()


@pytest.fixture(params=["memory", "mapped"])
def pixels(request, tmp_path):
    values = numbers(COUNT, 21, 19, 3, dtype="uint8")
    if request.param == "memory":
        return values
    np.save(tmp_path / "pixels.npy", values)
    return np.load(tmp_path / "pixels.npy", mmap_mode="r")


@pytest.mark.parametrize("body", BODIES)
def test_equal_to_torch(body, pixels, monkeypatch):
    monkeypatch.delattr(NativeFetcher, "fetch_in_python")
    mean = torch.tensor([0.4, 0.5, 0.6]).view(3, 1, 1)
    swapped = numbers(COUNT, 300).astype(">f8")
    check(lambda: dataset_of(f"return {body}", pixels=pixels, mean=mean, swapped=swapped))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can alias a mapping")
def test_views_of_a_memmap_share_one_mapping(tmp_path):
    tokens = np.memmap(tmp_path / "tokens", np.uint16, "w+", shape=100)
    first, second = (MemoryPart(view).for_core()[0] for view in (tokens[:-1], tokens[1:]))
    assert first is second


@pytest.mark.parametrize(
    "edit",
    [
        lambda self: self.x.t_(),
        lambda self: self.x.set_(self.x + 1),
        lambda self: self.x.share_memory_().add_(1),
        lambda self: setattr(type(self).__getitem__, "__code__", (lambda s, i: s.x[0]).__code__),
    ],
)
def test_edits_that_replace_no_attribute(edit):
    def make():
        return dataset_of("return self.x[i]", x=torch.from_numpy(numbers(COUNT, COUNT)).clone())

    check(make, step=edit)
