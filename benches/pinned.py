"""Batches on their way to a CUDA device, through pinned memory."""

import shutil
import time
from functools import partial
from importlib import import_module
from typing import Any

import images
import python_datasets
from contest import Turn, Workload, rate_of
from inputs import Inputs
from scaling import CORES

BATCH, WORKERS = 128, max(CORES * 3 // 4, 1)
# Long enough for either loader to keep up.
STEP_SECONDS = 0.06


def pinning_loader(inputs: Inputs, module: str, native: bool) -> tuple[Any, Any]:
    """The loader, and the key of its batches' pictures."""
    import torch

    dataset = (
        images.torchvision_folder(inputs, "train")
        if native
        else python_datasets.Large(inputs.count(4000), torch.from_numpy)
    )
    loader = import_module(module).DataLoader(
        dataset, BATCH, True, num_workers=WORKERS, persistent_workers=True, pin_memory=True
    )
    return loader, 0 if native else "x"


def to_device(inputs: Inputs, **options: Any) -> Turn:
    import torch

    loader, key = pinning_loader(inputs, **options)

    def epoch() -> Any:
        yield from (len(batch[key].cuda(non_blocking=True)) for batch in loader)
        torch.cuda.synchronize()

    return rate_of(epoch)


def wait_in_step(inputs: Inputs, **options: Any) -> Turn:
    """The mean time in `next()`, once the look-ahead has had time to fill."""
    loader, key = pinning_loader(inputs, **options)

    def turn() -> float:
        batches, waited = iter(loader), 0.0
        steps = min(30, len(loader) - 1)
        next(batches)
        time.sleep(1)
        for _ in range(steps):
            asked = time.perf_counter()
            batch = next(batches)
            waited += time.perf_counter() - asked
            batch[key].cuda(non_blocking=True).sum().item()
            time.sleep(STEP_SECONDS)
        return 1000 * waited / steps

    return turn


def contestants(setup: Any, native: bool) -> dict[str, Any]:
    return images.two_faces(partial(setup, native=native))


_ON_GPU = {
    "pinned-imagenet": Workload(
        "ImageNet recipe, to the GPU", "images/s", contestants(to_device, True)
    ),
    "pinned-python": Workload(
        "Python dataset of 600 kB tensors, to the GPU", "samples/s", contestants(to_device, False)
    ),
    "pinned-imagenet-wait": Workload(
        "ImageNet recipe, pinned: the wait in each step", "ms", contestants(wait_in_step, True)
    ),
    "pinned-python-wait": Workload(
        "The Python dataset, pinned: the wait in each step", "ms", contestants(wait_in_step, False)
    ),
}
WORKLOADS = _ON_GPU if shutil.which("nvidia-smi") else {}
