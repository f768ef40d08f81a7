"""Workloads on photos."""

import os
import time
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

import image_peers
import stoker
from contest import Turn, Workload, rate_of, sizes
from image_peers import BATCH, MEAN, SIDE, STD, WORKERS
from inputs import Inputs


def recipe(module: Any, name: str) -> Any:
    crop = [module.RandomResizedCrop(SIDE), module.RandomHorizontalFlip()]
    finish = [module.ToTensor(), module.Normalize(MEAN, STD)]
    steps = {
        "train": [*crop, *finish],
        "validation": [module.Resize(256), module.CenterCrop(SIDE), *finish],
        "trivial": [*crop, module.TrivialAugmentWide(), *finish, module.RandomErasing()],
        "jitter": [*crop, module.ColorJitter(0.4, 0.4, 0.4, 0.1), *finish],
        "lambda": [*crop, lambda picture: picture, *finish],
        "cifar": [module.RandomCrop(32, padding=4), module.RandomHorizontalFlip(), *finish],
    }
    return module.Compose(steps[name])


def torchvision_folder(inputs: Inputs, name: str) -> Any:
    import torchvision

    return torchvision.datasets.ImageFolder(
        inputs.image_folder(), recipe(torchvision.transforms, name)
    )


def stoker_loader(
    inputs: Inputs, name: str = "train", workers: int = WORKERS, cache: Any = None, **options: Any
) -> Any:
    dataset = stoker.ImageFolder(inputs.image_folder(), recipe(stoker.transforms, name))
    if isinstance(cache, float):
        cache = int(cache * sum(os.path.getsize(path) for path, _ in dataset.samples))
    return stoker.DataLoader(dataset, BATCH, True, num_workers=workers, cache=cache, **options)


def with_torch(inputs: Inputs, name: str = "train", module: str = "torch.utils.data") -> Turn:
    dataset = torchvision_folder(inputs, name)
    loader = import_module(module).DataLoader(
        dataset, BATCH, True, num_workers=WORKERS, persistent_workers=True
    )
    return rate_of(lambda: sizes(loader))


def with_torch_v2(inputs: Inputs) -> Turn:
    import torch
    from torchvision import datasets, io
    from torchvision.transforms import v2

    steps = [v2.RandomResizedCrop(SIDE), v2.RandomHorizontalFlip(), v2.ToDtype(torch.float32, True)]
    transform = v2.Compose([*steps, v2.Normalize(MEAN, STD)])
    dataset = datasets.ImageFolder(
        inputs.image_folder(), transform, loader=partial(io.decode_image, mode="RGB")
    )
    loader = torch.utils.data.DataLoader(
        dataset, BATCH, True, num_workers=WORKERS, persistent_workers=True
    )
    return rate_of(lambda: sizes(loader))


def first_epoch(inputs: Inputs, **options: Any) -> Turn:
    """A new dataset and a new loader in each turn."""
    inputs.image_folder()

    def turn() -> float:
        loader = stoker_loader(inputs, **options)
        return rate_of(lambda: sizes(loader))()

    return turn


def later_epochs(inputs: Inputs, **options: Any) -> Turn:
    loader = stoker_loader(inputs, **options)
    return rate_of(lambda: sizes(loader))


def cifar(inputs: Inputs, module: str, workers: int = WORKERS) -> Turn:
    import torchvision

    random, count = np.random.default_rng(0), inputs.count(50_000)
    # The class itself, filled without the download.
    dataset = object.__new__(torchvision.datasets.CIFAR10)
    dataset.data = random.integers(0, 256, (count, 3, 32, 32), np.uint8).transpose(0, 2, 3, 1)
    dataset.targets = random.integers(0, 10, count).tolist()
    dataset.transform, dataset.target_transform = recipe(torchvision.transforms, "cifar"), None
    loader = import_module(module).DataLoader(
        dataset, 128, True, num_workers=workers, persistent_workers=True
    )
    return rate_of(lambda: sizes(loader))


def scan(inputs: Inputs, module: str) -> Turn:
    root, folder = inputs.empty_files(), import_module(module).ImageFolder
    return rate_of(lambda: [len(folder(root))])


def first_batch(inputs: Inputs, module: str) -> Turn:
    dataset = torchvision_folder(inputs, "train")
    count, samples = inputs.count(1_280_000), dataset.samples
    # Joined anew, since a real folder's paths are all different objects.
    dataset.samples = [
        ("".join(path.rpartition("/")), label)
        for path, label in (samples * (count // len(samples) + 1))[:count]
    ]
    loader = import_module(module).DataLoader(dataset, BATCH, True, num_workers=WORKERS)

    def turn() -> float:
        started, batches = time.perf_counter(), iter(loader)
        next(batches)
        return 1000 * (time.perf_counter() - started)

    return turn


def beside_torch(title: str, name: str, **more: Any) -> Workload:
    contestants = {
        "torch": partial(with_torch, name=name),
        "stoker": partial(first_epoch, name=name),
    }
    return Workload(title, "images/s", contestants | more)


def two_faces(setup: Any) -> dict[str, Any]:
    return {
        "torch": partial(setup, module="torch.utils.data"),
        "stoker.torch": partial(setup, module="stoker.torch"),
    }


WORKLOADS = {
    "imagenet": Workload(
        "ImageNet recipe",
        "images/s",
        {
            "torch": with_torch,
            "torch, v2": with_torch_v2,
            "SPDL": image_peers.spdl,
            "DALI": image_peers.dali,
            "mlx-data": image_peers.mlx,
            "stoker": first_epoch,
            "stoker.torch": partial(with_torch, module="stoker.torch"),
            "stoker, worker_init_fn": partial(later_epochs, worker_init_fn=abs),
            "stoker, one thread": partial(first_epoch, workers=1),
            "stoker, 5% cache, first epoch": partial(first_epoch, cache=0.05),
            "stoker, 5% cache": partial(later_epochs, cache=0.05),
            "stoker, all cached, first epoch": partial(first_epoch, cache="4GB"),
            "stoker, all cached": partial(later_epochs, cache="4GB"),
        },
        {"SPDL": "spdl", "DALI": "nvidia.dali", "mlx-data": "mlx.data"},
    ),
    "validation": beside_torch(
        "Validation recipe",
        "validation",
        **{
            "stoker, all cached, first epoch": partial(first_epoch, name="validation", cache="4GB"),
            "stoker, all cached": partial(later_epochs, name="validation", cache="4GB"),
        },
    ),
    "trivial": beside_torch("With TrivialAugmentWide and RandomErasing", "trivial"),
    "jitter": beside_torch("With ColorJitter", "jitter"),
    "lambda": beside_torch("With a Python lambda after the flip", "lambda"),
    "cifar": Workload("CIFAR recipe", "images/s", two_faces(cifar)),
    "scan": Workload(
        "Scan of 1M files",
        "files/s",
        {
            "torchvision": partial(scan, module="torchvision.datasets"),
            "stoker": partial(scan, module="stoker"),
        },
    ),
    "first-batch": Workload("First batch of 1.28M samples", "ms", two_faces(first_batch)),
}
