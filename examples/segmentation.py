"""Trains a small network to label each pixel as background, disc or bar.

    python examples/segmentation.py

The pictures and their masks are drawn first. To see what the network is given:

    stoker preview examples/segmentation.py:training_set
"""

import random
import tempfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import nn

import stoker
from stoker import transforms as T
from stoker.torch import DataLoader

CLASSES = ("background", "disc", "bar")
EPOCHS = 4
# The class of the pixels that padding adds. The loss leaves them out.
IGNORED = 255
SIZE = 32

SCRATCH = tempfile.TemporaryDirectory()


def draw_scenes(name, count):
    """The columns of pictures with a reddish disc and a bluish bar, and of their masks."""
    draws, pictures, masks = random.Random(name), [], []
    for number in range(count):
        size = draws.randint(40, 56), draws.randint(40, 56)
        picture = Image.new("RGB", size, tuple(draws.choices(range(90), k=3)))
        mask = Image.new("L", size)
        for label, shape in ((1, "ellipse"), (2, "rectangle")):
            x, y, radius = draws.randint(10, 34), draws.randint(10, 34), draws.randint(8, 14)
            height = radius if label == 1 else 4
            box = x - radius, y - height, x + radius, y + height
            colour = [draws.randint(170, 255), draws.randint(60, 200), draws.randint(0, 120)]
            getattr(ImageDraw.Draw(picture), shape)(box, tuple(colour[:: 1 if label == 1 else -1]))
            getattr(ImageDraw.Draw(mask), shape)(box, label)
        pictures.append(Path(SCRATCH.name, f"{name}{number}.jpg"))
        masks.append(pictures[-1].with_suffix(".png"))
        picture.save(pictures[-1], quality=95, subsampling=0)
        mask.save(masks[-1])
    return stoker.Images(pictures), stoker.Masks(masks, fill=IGNORED).astype(np.int64)


def as_tensors():
    return [T.ToTensor(), T.Normalize([0.5], [0.25])]


def training_set():
    """One draw of the recipe moves a picture and its mask."""
    augment = [
        T.ScaleJitter((SIZE, SIZE), scale_range=(0.8, 2.0)),
        T.RandomCrop(SIZE, pad_if_needed=True),
        T.RandomHorizontalFlip(),
        T.ColorJitter(brightness=0.2),
    ]
    recipe = T.Compose(augment + as_tensors())
    return stoker.ArrayDataset(*draw_scenes("train", 256), transform=recipe)


def validation_set():
    recipe = T.Compose([T.CenterCrop(40), *as_tensors()])
    return stoker.ArrayDataset(*draw_scenes("validation", 64), transform=recipe)


def make_model():
    return nn.Sequential(
        nn.Conv2d(3, 8, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(8, 8, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(8, len(CLASSES), 1),
    )


@torch.no_grad()
def mean_iou(model, loader):
    """The intersection over the union of the predicted and the true pixels, averaged by class."""
    shared, either = torch.zeros(len(CLASSES)), torch.zeros(len(CLASSES))
    for images, masks in loader:
        guesses = model(images).argmax(1)
        for label in range(len(CLASSES)):
            shared[label] += ((guesses == label) & (masks == label)).sum()
            either[label] += ((guesses == label) | (masks == label)).sum()
    return float((shared / either).mean())


def main():
    torch.manual_seed(0)
    train_loader = DataLoader(training_set(), batch_size=16, shuffle=True, num_workers=2)
    validation_loader = DataLoader(validation_set(), batch_size=64, num_workers=2)
    print(train_loader.explain())

    model = make_model()
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
    print(f"untrained: mean IoU {mean_iou(model, validation_loader):.3f}")
    for epoch in range(EPOCHS):
        for images, masks in train_loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images), masks, ignore_index=IGNORED).backward()
            optimizer.step()
        print(f"epoch {epoch}: mean IoU {mean_iou(model, validation_loader):.3f}")


if __name__ == "__main__":
    with SCRATCH:
        main()
