"""Trains a small network to tell two classes of pictures apart.

    python examples/classifier.py [FOLDER]

FOLDER has one subfolder for each class. Without it, pictures of discs and bars are drawn.
Only the import of DataLoader differs from a plain torch script.
"""

import copy
import random
import sys
import tempfile
from pathlib import Path

import torch
from PIL import Image, ImageDraw
from torch import nn
from torch.utils.data import random_split
from torchvision import datasets
from torchvision.transforms import v2

from stoker.torch import DataLoader

EPOCHS = 6
SIZE = 32


def draw_pictures(root, count=400):
    """Discs and bars of random colour, size and place."""
    draws = random.Random(0)
    for number in range(count):
        name = ("bar", "disc")[number % 2]
        picture = Image.new("RGB", (48, 48), tuple(draws.choices(range(80), k=3)))
        colour = tuple(draws.choices(range(140, 256), k=3))
        x, y, radius = draws.randint(18, 30), draws.randint(18, 30), draws.randint(9, 14)
        pen = ImageDraw.Draw(picture)
        if name == "disc":
            pen.ellipse((x - radius, y - radius, x + radius, y + radius), colour)
        else:
            pen.rectangle((x - radius, y - 2, x + radius, y + 2), colour)
        Path(root, name).mkdir(exist_ok=True)
        picture.save(Path(root, name, f"{number}.jpg"))
    return root


def split_folder(root):
    """An augmented training set and a plain validation set."""
    finish = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.5], [0.25])]
    augment = [v2.RandomResizedCrop(SIZE, scale=(0.6, 1)), v2.RandomHorizontalFlip()]
    folder = datasets.ImageFolder(root, v2.Compose(augment + finish))
    train, validation = random_split(folder, [0.8, 0.2], torch.Generator().manual_seed(0))
    # Both subsets point at one folder object, and so at one transform.
    validation.dataset = copy.copy(folder)
    validation.dataset.transform = v2.Compose([v2.Resize(SIZE), v2.CenterCrop(SIZE), *finish])
    return train, validation


def make_model():
    return nn.Sequential(
        nn.Conv2d(3, 8, 5, stride=2),
        nn.ReLU(),
        nn.Conv2d(8, 16, 5, stride=2),
        nn.ReLU(),
        nn.AdaptiveMaxPool2d(1),
        nn.Flatten(),
        nn.Linear(16, 2),
    )


def train_epoch(model, optimizer, loader):
    for images, labels in loader:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()


@torch.no_grad()
def count_correct(model, loader):
    return sum(int((model(images).argmax(1) == labels).sum()) for images, labels in loader)


def main(root):
    torch.manual_seed(0)
    train, validation = split_folder(root)
    train_loader = DataLoader(train, batch_size=16, shuffle=True, num_workers=2)
    validation_loader = DataLoader(validation, batch_size=64, num_workers=2)
    print(train_loader.explain())

    model = make_model()
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    for epoch in range(EPOCHS):
        train_epoch(model, optimizer, train_loader)
        accuracy = count_correct(model, validation_loader) / len(validation)
        print(f"epoch {epoch}: accuracy {accuracy:.3f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1] if len(sys.argv) > 1 else draw_pictures(scratch))
