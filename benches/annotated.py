"""Segmentation and detection: one v2 recipe on torch's usual dataset, and on stoker's columns."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from contest import Turn, Workload, rate_of, sizes
from image_peers import MEAN, STD, WORKERS
from inputs import Inputs

BATCH = 16
IGNORED = 255


def finishing_steps() -> list[Any]:
    import torch
    from torchvision.transforms import v2

    return [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)]


def segmentation_recipe() -> Any:
    from torchvision import tv_tensors
    from torchvision.transforms import v2

    crop = v2.RandomCrop(320, pad_if_needed=True, fill={tv_tensors.Mask: IGNORED, "others": 0})
    steps = [v2.ScaleJitter((512, 512), scale_range=(0.5, 2.0)), crop, v2.RandomHorizontalFlip()]
    return v2.Compose(steps + finishing_steps())


def multiscale_recipe() -> Any:
    """As for Faster R-CNN and DETR. The pictures of a batch differ in size."""
    from torchvision.transforms import v2

    steps = [v2.RandomShortestSize(list(range(480, 801, 32)), 1333), v2.RandomHorizontalFlip()]
    return v2.Compose([*steps, v2.SanitizeBoundingBoxes(), *finishing_steps()])


def ssd_recipe() -> Any:
    from torchvision.transforms import v2

    steps = [v2.RandomPhotometricDistort(), v2.RandomZoomOut(), v2.RandomIoUCrop()]
    steps += [v2.RandomHorizontalFlip(), v2.Resize((300, 300)), v2.SanitizeBoundingBoxes()]
    return v2.Compose(steps + finishing_steps())


def on_tensors(recipe: Callable[[], Any]) -> Any:
    """The same with `ToImage` first, so that torch resizes the pictures and not Pillow."""
    steps = recipe().transforms
    return import_module("torchvision.transforms.v2").Compose([steps.pop(-3), *steps])


def photos(inputs: Inputs) -> list[Path]:
    return sorted(Path(inputs.image_folder()).glob("*/*"))


def objects(paths: list[Path]) -> tuple[list[NDArray[np.float32]], list[NDArray[np.int64]]]:
    """For each photo, the corners and the classes of 1 to 14 boxes."""
    random, corners, labels = np.random.default_rng(0), [], []
    for path in paths:
        with Image.open(path) as photo:
            size, count = np.array(photo.size), random.integers(1, 15)
        sides = random.uniform(0.1, 0.7, (count, 2)) * size
        start = random.random((count, 2)) * (size - sides)
        corners.append(np.hstack([start, start + sides]).astype(np.float32))
        labels.append(random.integers(0, 80, count))
    return corners, labels


class Segmented:
    def __init__(self, inputs: Inputs, transform: Callable[[Any], Any]) -> None:
        self.photos, self.masks, self.transform = photos(inputs), inputs.masks(), transform

    def __len__(self) -> int:
        return len(self.photos)

    def __getitem__(self, index: int) -> Any:
        from torchvision import tv_tensors

        image = Image.open(self.photos[index]).convert("RGB")
        mask = tv_tensors.Mask(Image.open(self.masks[index]))
        return self.transform({"image": image, "mask": mask})

    def as_columns(self) -> dict[str, Any]:
        import stoker

        return {"image": stoker.Images(self.photos), "mask": stoker.Masks(self.masks, IGNORED)}


class Boxed:
    def __init__(self, inputs: Inputs, transform: Callable[[Any], Any]) -> None:
        self.photos, self.transform = photos(inputs), transform
        self.corners, self.labels = objects(self.photos)

    def __len__(self) -> int:
        return len(self.photos)

    def __getitem__(self, index: int) -> Any:
        import torch
        from torchvision import tv_tensors

        image = Image.open(self.photos[index]).convert("RGB")
        size = image.height, image.width
        boxes = tv_tensors.BoundingBoxes(self.corners[index], format="XYXY", canvas_size=size)
        labels = torch.from_numpy(self.labels[index])
        return self.transform({"image": image, "boxes": boxes, "labels": labels})

    def as_columns(self) -> dict[str, Any]:
        import stoker

        return {
            "image": stoker.Images(self.photos),
            "boxes": stoker.Boxes(self.corners),
            "labels": stoker.Ragged.from_sequences(self.labels),
        }


def pad_in_torch(samples: list[Any]) -> Any:
    """The batch that `PadCollate` makes below, in shared memory as torch's own collation has it."""
    import torch
    from torch.nn.utils.rnn import pad_sequence

    images = [sample["image"] for sample in samples]
    height, width = (max(image.shape[axis] for image in images) for axis in (1, 2))
    # New shared memory holds zeros.
    storage = torch.UntypedStorage._new_shared(len(images) * 3 * height * width * 4)
    padded = torch.empty(0).set_(storage).view(len(images), 3, height, width)
    for slot, image in zip(padded, images, strict=True):
        slot[:, : image.shape[1], : image.shape[2]] = image
    boxes, labels = ([sample[key] for sample in samples] for key in ("boxes", "labels"))
    return {
        "image": padded,
        "boxes": pad_sequence(boxes, batch_first=True),
        "labels": pad_sequence(labels, batch_first=True, padding_value=-1),
    }


def load(inputs: Inputs, kind: Any, recipe: Callable[[], Any], module: str) -> Turn:
    dataset, collate = kind(inputs, recipe()), pad_in_torch
    if module == "stoker.torch":
        import stoker

        dataset = stoker.ArrayDataset(dataset.as_columns(), transform=dataset.transform)
        collate = stoker.PadCollate({"labels": -1}, axis={"image": (1, 2)})
    loader = import_module(module).DataLoader(
        dataset,
        BATCH,
        True,
        num_workers=WORKERS,
        collate_fn=collate if kind is Boxed else None,
        persistent_workers=True,
    )
    return rate_of(lambda: sizes(loader, "image"))


def beside_torch(title: str, kind: type, recipe: Callable[[], Any]) -> Workload:
    with_module = partial(load, kind=kind, recipe=recipe)
    contestants = {
        "torch": partial(with_module, module="torch.utils.data"),
        "stoker.torch": partial(with_module, module="stoker.torch"),
    }
    return Workload(title, "images/s", dict(contestants))


WORKLOADS = {
    "segmentation": beside_torch(
        "Segmentation: scale jitter, crop 320, flip", Segmented, segmentation_recipe
    ),
    "detection": beside_torch(
        "Detection: shorter side 480 to 800, flip, padded", Boxed, multiscale_recipe
    ),
    "segmentation-tensors": beside_torch(
        "Segmentation with ToImage first", Segmented, partial(on_tensors, segmentation_recipe)
    ),
    "detection-tensors": beside_torch(
        "Detection with ToImage first", Boxed, partial(on_tensors, multiscale_recipe)
    ),
    "detection-ssd": beside_torch(
        "Detection: SSD's colour changes, zoom and crop, at 300", Boxed, ssd_recipe
    ),
}
