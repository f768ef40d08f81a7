"""Picture datasets as people write them, whose pixel work stoker defers."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from PIL import Image

from contest import Turn, Workload, rate_of, sizes
from image_peers import BATCH, SIDE, WORKERS
from images import recipe, torchvision_folder
from inputs import Inputs


class Photos:
    def __init__(self, inputs: Inputs, transform: Callable[[Image.Image], Any]) -> None:
        self.paths, self.transform = sorted(Path(inputs.image_folder()).glob("*/*")), transform

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[int, Any]:
        return index, self.transform(Image.open(self.paths[index]).convert("RGB"))


def with_recipe(inputs: Inputs, name: str) -> Photos:
    return Photos(inputs, recipe(import_module("torchvision.transforms"), name))


def two_views(inputs: Inputs) -> Photos:
    view = recipe(import_module("torchvision.transforms"), "jitter")
    return Photos(inputs, lambda picture: [view(picture), view(picture)])


def with_timm(inputs: Inputs) -> Photos:
    create = import_module("timm.data").create_transform
    return Photos(inputs, create(SIDE, is_training=True, auto_augment="rand-m9-mstd0.5-inc1"))


def load(inputs: Inputs, dataset: Callable[[Inputs], Any], module: str, **options: Any) -> Turn:
    loader = import_module(module).DataLoader(
        dataset(inputs), BATCH, True, num_workers=WORKERS, persistent_workers=True, **options
    )
    return rate_of(lambda: sizes(loader))


def beside_torch(title: str, dataset: Callable[[Inputs], Any], **options: Any) -> Workload:
    ours = partial(load, dataset=dataset, module="stoker.torch", **options)
    contestants = {
        "torch": partial(load, dataset=dataset, module="torch.utils.data"),
        "stoker.torch": ours,
        "stoker.torch, optimize=False": partial(ours, optimize=False),
    }
    return Workload(title, "images/s", dict(contestants))


WORKLOADS = {
    "own-train": beside_torch("Own dataset, ImageNet recipe", partial(with_recipe, name="train")),
    "own-validation": beside_torch(
        "Own dataset, validation recipe", partial(with_recipe, name="validation")
    ),
    "own-two-views": beside_torch("Own dataset, two views with ColorJitter", two_views),
    "own-timm": beside_torch("Own dataset, timm's RandAugment recipe", with_timm),
    "torch-draws": beside_torch(
        "ImageFolder with augmentation='torch'",
        partial(torchvision_folder, name="train"),
        augmentation="torch",
    ),
}
