"""Workloads on photos."""

import os
import time
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import PIL

import builds
import image_peers
import stoker
from contest import Setup, Turn, Workload, rate_of, sizes
from image_peers import BATCH, MEAN, SHORTER, SIDE, STD, WORKERS, Epoch, Peer
from inputs import Inputs

PILLOW_SIMD = "torch, Pillow-SIMD"
BUILDS = {PILLOW_SIMD: builds.pillow_simd}


def recipe(module: Any, name: str) -> Any:
    crop = [module.RandomResizedCrop(SIDE), module.RandomHorizontalFlip()]
    finish = [module.ToTensor(), module.Normalize(MEAN, STD)]
    steps = {
        "train": [*crop, *finish],
        "uint8": [*crop, module.PILToTensor()],
        "validation": [module.Resize(SHORTER), module.CenterCrop(SIDE), *finish],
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


def torch_loader(dataset: Any, module: str = "torch.utils.data") -> Any:
    return import_module(module).DataLoader(
        dataset, BATCH, True, num_workers=WORKERS, persistent_workers=True
    )


def with_torch(inputs: Inputs, name: str = "train", module: str = "torch.utils.data") -> Turn:
    loader = torch_loader(torchvision_folder(inputs, name), module)
    return rate_of(lambda: sizes(loader))


def torch_pillow(inputs: Inputs, name: str, module: str = "torch.utils.data") -> Epoch:
    """torchvision's `ImageFolder` and transforms as people write them, with persistent workers."""
    return torch_loader(torchvision_folder(inputs, name), module).__iter__


def torch_pillow_simd(inputs: Inputs, name: str) -> Epoch:
    """The same code, with Pillow-SIMD built for AVX2 in the place of Pillow."""
    if ".post" not in PIL.__version__:
        raise RuntimeError(f"Pillow {PIL.__version__} is not Pillow-SIMD")
    return torch_pillow(inputs, name)


def torch_v2(inputs: Inputs, name: str) -> Epoch:
    """`decode_image`, v2's transforms on uint8 tensors, then one cast and `Normalize` in place."""
    import torch
    from torchvision import datasets, io
    from torchvision.transforms import v2

    if name == "validation":
        steps = [v2.Resize(SHORTER), v2.CenterCrop(SIDE)]
    else:
        steps = [v2.RandomResizedCrop(SIDE), v2.RandomHorizontalFlip()]
    if name != "uint8":
        mean, std = np.multiply([MEAN, STD], 255).tolist()
        cast = partial(torch.Tensor.to, dtype=torch.float32, memory_format=torch.contiguous_format)
        steps += [cast, v2.Normalize(mean, std, inplace=True)]
    decode = partial(io.decode_image, mode="RGB")
    folder = datasets.ImageFolder(inputs.image_folder(), v2.Compose(steps), loader=decode)
    return torch_loader(folder).__iter__


def peers_for(name: str) -> dict[str, Peer]:
    torches = {"torch": torch_pillow, "torch, v2": torch_v2, PILLOW_SIMD: torch_pillow_simd}
    return torches | image_peers.peers_for(name)


def first_epoch(inputs: Inputs, **options: Any) -> Turn:
    """A new dataset and a new loader in each turn."""
    inputs.image_folder()

    def turn() -> float:
        loader = stoker_loader(inputs, **options)
        return rate_of(lambda: sizes(loader))()

    return turn


def with_full_cache(turn: Turn, cache: Any) -> Turn:
    """A cache takes three epochs to fill, and the turn that warms up is the last of them."""
    for _ in range(2 if cache else 0):
        turn()
    return turn


def later_epochs(inputs: Inputs, **options: Any) -> Turn:
    loader = stoker_loader(inputs, **options)
    return with_full_cache(rate_of(lambda: sizes(loader)), options.get("cache"))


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


def beside_peers(title: str, name: str, more: dict[str, Setup]) -> Workload:
    contestants: dict[str, Setup] = {
        label: partial(image_peers.measure, peer=peer, recipe=name)
        for label, peer in peers_for(name).items()
    }
    contestants["stoker"] = partial(first_epoch, name=name)
    return Workload(title, "images/s", contestants | more, image_peers.NEEDS, BUILDS)


def two_faces(setup: Any) -> dict[str, Any]:
    return {
        "torch": partial(setup, module="torch.utils.data"),
        "stoker.torch": partial(setup, module="stoker.torch"),
    }


WORKLOADS = {
    "imagenet": beside_peers(
        "ImageNet recipe",
        "train",
        {
            "stoker.torch": partial(with_torch, module="stoker.torch"),
            "stoker, worker_init_fn": partial(later_epochs, worker_init_fn=abs),
            "stoker, one thread": partial(first_epoch, workers=1),
            "stoker, 5% cache, first epoch": partial(first_epoch, cache=0.05),
            "stoker, 5% cache": partial(later_epochs, cache=0.05),
            "stoker, all cached, first epoch": partial(first_epoch, cache="4GB"),
            "stoker, all cached": partial(later_epochs, cache="4GB"),
        },
    ),
    "uint8": beside_peers(
        "ImageNet recipe to uint8, not normalised",
        "uint8",
        {"stoker.torch": partial(with_torch, name="uint8", module="stoker.torch")},
    ),
    "validation": beside_peers(
        "Validation recipe",
        "validation",
        {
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
