"""Whole training steps on small models, which show how much of a loader's speed reaches the loop.

The model runs on one thread of the processor, and so competes with the loader for the cores.
"No loader" repeats one batch, and is the most that any loader could give.
"""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

import image_peers
import images
from arrays import BY_HAND, by_workers, shuffled_batches, taking
from contest import Setup, Turn, Workload, rate_of
from image_peers import BATCH, SIDE, Epoch, Peer
from inputs import Inputs

CLASSES = 10
ROWS, FEATURES, ROW_BATCH = 200_000, 64, 256


def convolutions(nn: Any) -> Any:
    """Four layers with 64,000 weights."""
    layers = [nn.Conv2d(3, 16, 8, 8), nn.ReLU()]
    for channels in ((16, 32), (32, 64), (64, 64)):
        layers += [nn.Conv2d(*channels, 3, 2, 1), nn.BatchNorm2d(channels[1]), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, CLASSES))


def perceptron(nn: Any) -> Any:
    """Two hidden layers of 128."""
    hidden = [nn.Linear(FEATURES, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU()]
    return nn.Sequential(*hidden, nn.Linear(128, CLASSES))


def train(make_model: Callable[[Any], Any], epoch: Epoch) -> Turn:
    """Forward, backward and an update on each batch."""
    import torch

    # More would spin while they wait for a core that the loader has.
    torch.set_num_threads(1)
    torch.manual_seed(0)
    model = make_model(torch.nn)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

    def steps() -> Iterator[int]:
        for samples, labels in epoch():
            scores = model(torch.as_tensor(samples))
            loss = torch.nn.functional.cross_entropy(scores, torch.as_tensor(labels).long())
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            yield len(scores)
        if not loss.isfinite():
            raise ValueError(f"the loss is {loss.item()}")

    return rate_of(steps)


def on_photos(inputs: Inputs, peer: Peer) -> Turn:
    return train(convolutions, peer(inputs, "train"))


def one_photo_batch(inputs: Inputs, recipe: str) -> Epoch:
    pictures = np.random.default_rng(0).standard_normal((BATCH, 3, SIDE, SIDE), np.float32)
    batch = pictures, np.arange(BATCH) % CLASSES
    return lambda: itertools.repeat(batch, inputs.count(4000) // BATCH)


def table(inputs: Inputs) -> tuple[Any, Any]:
    x = np.random.default_rng(0).standard_normal((inputs.count(ROWS), FEATURES), np.float32)
    return x, x[:, :CLASSES].argmax(1)


def on_rows(inputs: Inputs, module: str, workers: int) -> Turn:
    import torch

    dataset = torch.utils.data.TensorDataset(*map(torch.from_numpy, table(inputs)))
    loader = import_module(module).DataLoader(
        dataset, ROW_BATCH, True, num_workers=workers, persistent_workers=workers > 0
    )
    return train(perceptron, loader.__iter__)


def on_rows_by_hand(inputs: Inputs) -> Turn:
    x, y = table(inputs)
    return train(perceptron, partial(shuffled_batches, len(x), ROW_BATCH, taking(x, y)))


def on_one_row_batch(inputs: Inputs) -> Turn:
    x, y = table(inputs)
    batch = x[:ROW_BATCH], y[:ROW_BATCH]
    return train(perceptron, partial(itertools.repeat, batch, len(x) // ROW_BATCH))


def photo_contestants() -> dict[str, Setup]:
    loaders = images.peers_for("train") | {
        "stoker.torch": partial(images.torch_pillow, module="stoker.torch"),
        "no loader": one_photo_batch,
    }
    return {name: partial(on_photos, peer=peer) for name, peer in loaders.items()}


WORKLOADS = {
    "training-photos": Workload(
        "Training a small convolutional network, ImageNet recipe",
        "images/s",
        photo_contestants(),
        image_peers.NEEDS,
        images.BUILDS,
    ),
    "training-rows": Workload(
        "Training a small perceptron on a TensorDataset",
        "rows/s",
        by_workers("torch", on_rows, module="torch.utils.data")
        | {BY_HAND: on_rows_by_hand}
        | by_workers("stoker.torch", on_rows, module="stoker.torch")
        | {"no loader": on_one_row_batch},
    ),
}
