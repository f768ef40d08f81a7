"""The peers of the benchmarks do the work that they are timed for."""

from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from torch.utils.data import default_collate


@pytest.fixture(autouse=True)
def benches(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benches")


@pytest.fixture
def inputs(tmp_path):
    """The smallest inputs. All photos of a class have one colour."""
    (tmp_path / "photos").mkdir()
    for label in range(10):
        Image.new("RGB", (96, 80), colour_of(label)).save(tmp_path / f"photos/{label}.jpg")
    return import_module("inputs").Inputs(tmp_path, tmp_path / "photos", 0)


def colour_of(label):
    return 20 + 22 * label, 230 - 15 * label, 60


@pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")
@pytest.mark.parametrize("name", ["tensors", "tokens", "forecast", "frame"])
def test_numpy_by_hand_makes_the_datasets_batch(inputs, name):
    dataset, _, _ = getattr(import_module("own_arrays"), name)(inputs)
    indices = [len(dataset) - 1, 0, 7]
    expected = default_collate([dataset[index] for index in indices])
    for field, other in zip(dataset.by_hand()(np.array(indices)), expected, strict=True):
        np.testing.assert_array_equal(field, other.numpy(), strict=True)


@pytest.mark.parametrize("recipe", ["train", "validation", "uint8"])
@pytest.mark.parametrize(
    "name",
    ["torch, v2", "SPDL", "SPDL, OpenCV", "DALI", "mlx-data", "Grain, OpenCV", "turboloader"],
)
def test_a_peer_yields_the_colours_of_its_labels(inputs, name, recipe):
    image_peers, peers = import_module("image_peers"), import_module("images").peers_for(recipe)
    pytest.importorskip(image_peers.NEEDS.get(name, "torch"))
    if name not in peers:
        pytest.skip("it lacks the recipe")
    count = 0
    for images, labels in peers[name](inputs, recipe)():
        colours = np.array([colour_of(label) for label in labels.tolist()])
        assert abs(image_peers.check(images, recipe) - colours[:, None, None]).max() < 5
        count += len(labels)
    assert count == 256
