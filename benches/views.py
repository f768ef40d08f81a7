"""Several views of each picture: self-supervised recipes, and evaluation on ten crops."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from contest import Turn, Workload, rate_of
from image_peers import BATCH, MEAN, SIDE, STD, WORKERS
from inputs import Inputs


def conversion() -> list[Any]:
    import torch
    from torchvision.transforms import v2

    return [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)]


def simclr_view(side: int = SIDE, scale: tuple[float, float] = (0.08, 1), blur: float = 0.5) -> Any:
    """SimCLR's recipe for ImageNet, whose blur spans a tenth of the picture."""
    from torchvision.transforms import v2

    steps = [
        v2.RandomResizedCrop(side, scale),
        v2.RandomHorizontalFlip(),
        v2.RandomApply([v2.ColorJitter(0.8, 0.8, 0.8, 0.2)], 0.8),
        v2.RandomGrayscale(0.2),
        v2.RandomApply([v2.GaussianBlur(side // 20 * 2 + 1)], blur),
    ]
    return v2.Compose(steps + conversion())


def two_views(**options: Any) -> list[Any]:
    return [simclr_view(**options)] * 2


def multi_crop() -> list[Any]:
    return two_views(scale=(0.4, 1)) + [simclr_view(96, (0.05, 0.4))] * 6


def apply_each(recipes: list[Any], picture: Any) -> list[Any]:
    return [recipe(picture) for recipe in recipes]


def by_hand(recipes: Callable[[], list[Any]]) -> Any:
    return partial(apply_each, recipes())


def with_views(recipes: Callable[[], list[Any]]) -> Any:
    return import_module("stoker.transforms").Views(*recipes())


def ten_crops() -> Any:
    from torchvision.transforms import v2

    return v2.Compose([v2.Resize(256), v2.TenCrop(SIDE), *conversion()])


def load(inputs: Inputs, module: str, transform: Callable[[], Any]) -> Turn:
    from torchvision.datasets import ImageFolder

    dataset = ImageFolder(inputs.image_folder(), transform())
    loader = import_module(module).DataLoader(
        dataset, BATCH, True, num_workers=WORKERS, persistent_workers=True
    )
    return rate_of(lambda: (len(views[0]) for views, _ in loader))


def beside_torch(title: str, recipes: Callable[[], list[Any]]) -> Workload:
    unchanged, native = partial(by_hand, recipes), partial(with_views, recipes)
    contestants = {
        "torch": partial(load, module="torch.utils.data", transform=unchanged),
        "stoker.torch, unchanged": partial(load, module="stoker.torch", transform=unchanged),
        "stoker.torch, Views": partial(load, module="stoker.torch", transform=native),
    }
    return Workload(title, "images/s", dict(contestants))


WORKLOADS = {
    "simclr": beside_torch("Two SimCLR views", two_views),
    "simclr-sharp": beside_torch("Two SimCLR views without blur", partial(two_views, blur=0)),
    "multi-crop": beside_torch("Two large views and six small ones", multi_crop),
    "ten-crops": Workload(
        "Ten crops",
        "images/s",
        {
            "torch": partial(load, module="torch.utils.data", transform=ten_crops),
            "stoker.torch": partial(load, module="stoker.torch", transform=ten_crops),
        },
    ),
}
