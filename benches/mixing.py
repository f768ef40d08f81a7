"""The ImageNet recipe with MixUp or CutMix, and with the layouts and dtypes that a GPU prefers."""

from functools import partial
from importlib import import_module
from typing import Any

from contest import Turn, Workload, rate_of, sizes
from image_peers import BATCH, MEAN, SIDE, STD, WORKERS
from inputs import Inputs
from own_datasets import Photos

CLASSES = 1000


def v2_recipe(dtype: str) -> Any:
    import torch
    from torchvision.transforms import v2

    crop = [v2.RandomResizedCrop(SIDE), v2.RandomHorizontalFlip(), v2.ToImage()]
    finish = [v2.ToDtype(getattr(torch, dtype), scale=True), v2.Normalize(MEAN, STD)]
    return v2.Compose(crop + finish)


def v2_mixing(names: tuple[str, ...]) -> Any:
    from torchvision.transforms import v2

    return v2.RandomChoice([getattr(v2, name)(num_classes=CLASSES) for name in names])


def collate_and_mix(mixing: Any, samples: list[Any]) -> Any:
    return mixing(*import_module("torch.utils.data").default_collate(samples))


def load(
    inputs: Inputs,
    module: str = "stoker.torch",
    mixes: tuple[str, ...] = (),
    dtype: str = "float32",
    is_own: bool = False,
    **options: Any,
) -> Turn:
    from torchvision.datasets import ImageFolder

    recipe = v2_recipe(dtype)
    dataset = Photos(inputs, recipe) if is_own else ImageFolder(inputs.image_folder(), recipe)
    if mixes and module == "stoker.torch":
        options["batch_transform"] = v2_mixing(mixes)
    elif mixes:
        options["collate_fn"] = partial(collate_and_mix, v2_mixing(mixes))
    loader = import_module(module).DataLoader(
        dataset, BATCH, True, num_workers=WORKERS, persistent_workers=True, **options
    )
    return rate_of(lambda: sizes(loader))


def beside_torch(*mixes: str) -> Workload:
    contestants = {
        "torch": partial(load, module="torch.utils.data", mixes=mixes),
        "stoker.torch": partial(load, mixes=mixes),
        "stoker.torch, without mixing": partial(load),
    }
    return Workload(f"ImageNet recipe with {' or '.join(mixes)}", "images/s", dict(contestants))


def layouts(title: str, **options: Any) -> Workload:
    ours = partial(load, **options)
    contestants = {
        "float32": ours,
        "float32, channels_last": partial(ours, channels_last=True),
        "bfloat16": partial(ours, dtype="bfloat16"),
        "bfloat16, channels_last": partial(ours, dtype="bfloat16", channels_last=True),
    }
    return Workload(title, "images/s", dict(contestants))


WORKLOADS = {
    "mixing": beside_torch("MixUp", "CutMix"),
    "mixup": beside_torch("MixUp"),
    "cutmix": beside_torch("CutMix"),
    "layouts": layouts("ImageNet recipe in each layout and dtype"),
    "own-layouts": layouts("Own dataset in each layout and dtype", is_own=True),
}
