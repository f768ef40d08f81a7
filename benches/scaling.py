"""How the rates grow with the number of workers, up to the cores that the machine has."""

import multiprocessing
import os
from functools import cache, partial
from importlib import import_module
from typing import Any

import arrays
import images
import python_datasets
import stoker
from contest import Turn, Workload, rate_of, sizes
from image_peers import BATCH
from inputs import Inputs

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
COUNTS = sorted({CORES, *(2**power for power in range(CORES.bit_length()))})


def photos(inputs: Inputs, module: str, workers: int, name: str = "train", **options: Any) -> Turn:
    dataset = images.torchvision_folder(inputs, name)
    loader = import_module(module).DataLoader(
        dataset, BATCH, True, num_workers=workers, persistent_workers=True, **options
    )
    return images.with_full_cache(rate_of(lambda: sizes(loader)), options.get("cache"))


@cache
def _share_loader(inputs: Inputs) -> Any:
    folder = images.stoker_loader(inputs).dataset
    sampler = stoker.RandomSampler(folder, num_samples=len(folder) // CORES)
    return stoker.DataLoader(folder, BATCH, sampler=sampler, num_workers=1)


def _load_share(inputs: Inputs) -> int:
    return sum(sizes(_share_loader(inputs)))


def apart(inputs: Inputs) -> Turn:
    """A loader with one thread on each core. They share nothing, so only the machine caps them."""
    inputs.image_folder()
    pool = multiprocessing.Pool(CORES)
    return rate_of(lambda: pool.map(_load_share, [inputs] * CORES, chunksize=1))


def by_workers(title: str, setup: Any, counts: list[int] = COUNTS, **options: Any) -> Workload:
    """torch runs on all cores only, since its epochs on few would take most of the time."""
    peer = {f"torch, {CORES} workers": partial(setup, module="torch.utils.data", workers=CORES)}
    ours = {
        f"stoker.torch, {count} workers": partial(
            setup, module="stoker.torch", workers=count, **options
        )
        for count in counts
    }
    return Workload(title, "samples/s", peer | ours)


def python_dataset(kind: type) -> Any:
    return partial(python_datasets.load, kind=kind, tensors=True)


FEWER = sorted({min(2, CORES), max(CORES // 2, 1), CORES})

WORKLOADS = {
    "workers-imagenet": by_workers("ImageNet recipe, by workers", photos),
    "workers-apart": Workload(
        "The same, in one loader or in one for each core",
        "images/s",
        {
            f"stoker, {CORES} loaders": apart,
            f"stoker, {CORES} workers": partial(images.later_epochs, workers=CORES),
        },
    ),
    "workers-cached": by_workers("The same, all pixels cached", photos, FEWER, cache="32GB"),
    "workers-lambda": by_workers(
        "The same with a Python lambda", partial(photos, name="lambda"), FEWER
    ),
    "workers-cifar": by_workers("CIFAR recipe, by workers", images.cifar, FEWER),
    "workers-tensors": by_workers("TensorDataset, by workers", arrays.tensors, [0, *FEWER]),
    "workers-large": by_workers(
        "Python dataset of 600 kB tensors, by workers",
        python_dataset(python_datasets.Large),
        FEWER,
    ),
    "workers-busy": by_workers(
        "CPU-bound Python dataset, by workers", python_dataset(python_datasets.Busy), FEWER
    ),
}
