"""The standard transforms that `bench` and `preview` apply, and the datasets they apply them to."""

import argparse
import os
from types import ModuleType
from typing import cast

from stoker._util.types import MapDataset, SampleFunction
from stoker.cli import arguments as options
from stoker.cli.files import find_classes, scan_flat
from stoker.columns.images import Images
from stoker.datasets.array_dataset import ArrayDataset
from stoker.datasets.folder import ImageFolder
from stoker.datasets.packed import PackedFolder, is_pack, open_packed

# A flat folder is one column of pictures.
PictureDataset = ImageFolder | PackedFolder | ArrayDataset

_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_STD = (0.229, 0.224, 0.225)


def add_recipe(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--recipe",
        choices=("train", "augment", "val"),
        default="train",
        help="train: RandomResizedCrop and a flip (default); augment: TrivialAugmentWide as well; "
        "val: Resize and CenterCrop",
    )
    parser.add_argument(
        "--size",
        type=options.integer(1, 4096),
        default=224,
        metavar="N",
        help="the side of the crops in pixels (default: %(default)s)",
    )


def picture_steps(transforms: ModuleType, recipe: str, size: int) -> list[SampleFunction]:
    """`transforms` is stoker's module of that name, or torchvision's."""
    if recipe == "val":
        return [transforms.Resize(size * 256 // 224), transforms.CenterCrop(size)]
    steps = [transforms.RandomResizedCrop(size), transforms.RandomHorizontalFlip()]
    return [*steps, transforms.TrivialAugmentWide()] if recipe == "augment" else steps


def training_transform(transforms: ModuleType, recipe: str, size: int) -> SampleFunction:
    ending = [transforms.ToTensor(), transforms.Normalize(_IMAGENET_MEAN, _IMAGENET_STD)]
    composed: SampleFunction = transforms.Compose(picture_steps(transforms, recipe, size) + ending)
    return composed


def open_pictures(path: str, transform: SampleFunction, skip_hidden: bool) -> PictureDataset:
    """An image folder, a flat folder or a pack. A sample starts with its picture."""
    root = os.path.expanduser(path)
    if is_pack(root):
        return open_packed(root, transform)
    if flat := scan_flat(root, skip_hidden):
        return ArrayDataset(Images(flat.listing.paths, transform))
    # Only for its error, which is worded for the command line.
    find_classes(root, skip_hidden)
    dataset = ImageFolder(root, transform, allow_empty=True, skip_hidden=skip_hidden)
    if not len(dataset):
        raise ValueError(f"{root} has no pictures in its class folders")
    return dataset


def flat_paths(dataset: ArrayDataset) -> MapDataset:
    """The files of a flat folder."""
    return cast(Images, dataset.columns[0]).source
