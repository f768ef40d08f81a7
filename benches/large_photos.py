"""Photos that are costly to decode: those of a phone's camera, and PNG files."""

import itertools
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from PIL import ExifTags, Image

import stoker
from contest import Turn, Workload, rate_of, sizes
from image_peers import SIDE, WORKERS
from images import recipe
from inputs import Inputs, making

CAMERA_SIZE = (4000, 3000)
# Small enough that a short epoch keeps both workers busy to its end.
BATCH = 16
UPRIGHT, QUARTER_TURN, HALF_TURN = 1, 6, 3


def _photos(inputs: Inputs) -> Iterator[Image.Image]:
    paths = sorted(Path(inputs.image_folder()).glob("*/*"), key=lambda path: int(path.stem))
    for path in itertools.cycle(paths):
        with Image.open(path) as photo:
            yield photo.convert("RGB")


def _folder(
    inputs: Inputs, name: str, count: int, distinct: int, save: Callable[[Path], None]
) -> str:
    """`count` files named like `name`, of which the first `distinct` are saved and then copied."""
    source = Path(inputs.image_folder())
    root = source.with_name(f"{name.replace('.', '-')}-of-{source.name}")
    with making(root) as unfinished:
        if unfinished:
            (folder := unfinished / "class").mkdir(parents=True)
            for number in range(inputs.count(count)):
                if number < distinct:
                    save(folder / f"{number}-{name}")
                else:
                    shutil.copyfile(
                        folder / f"{number % distinct}-{name}", folder / f"{number}-{name}"
                    )
    return str(root)


def camera_folder(inputs: Inputs, orientation: int = UPRIGHT) -> str:
    """Mosaics of photos, since enlarged ones would be smoother and cheaper than a camera's."""
    photos, exif = _photos(inputs), Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation

    def save(path: Path) -> None:
        mosaic = Image.new("RGB", CAMERA_SIZE)
        for corner in itertools.product(range(0, mosaic.width, 500), range(0, mosaic.height, 375)):
            mosaic.paste(next(photos).resize((500, 375)), corner)
        mosaic.save(path, quality=90, exif=exif)

    return _folder(inputs, f"camera{orientation}.jpg", 256, 8, save)


def png_folder(inputs: Inputs) -> str:
    photos = _photos(inputs)
    return _folder(inputs, "photo.png", 2000, 250, lambda path: next(photos).save(path))


def crop_in_draft(picture: Image.Image) -> Image.Image:
    """`RandomResizedCrop` of an unloaded JPEG, at the least scale that has pixels enough."""
    from torchvision.transforms import RandomResizedCrop

    top, left, height, width = RandomResizedCrop.get_params(picture, (0.08, 1), (3 / 4, 4 / 3))
    whole = picture.width
    drafted = picture.draft("RGB", (whole * SIDE // width, picture.height * SIDE // height))
    scale = drafted[1][2] / whole if drafted else 1
    box = (left * scale, top * scale, (left + width) * scale, (top + height) * scale)
    return picture.resize((SIDE, SIDE), Image.Resampling.BILINEAR, box)


def open_in_draft(path: str) -> Image.Image:
    picture = Image.open(path)
    picture.draft("RGB", (256, 256))
    return picture


def _rate(dataset: Any, module: str, **options: Any) -> Turn:
    loader = import_module(module).DataLoader(
        dataset, BATCH, True, num_workers=WORKERS, persistent_workers=True, **options
    )
    return rate_of(lambda: sizes(loader))


def with_torch(inputs: Inputs, folder: Callable[[Inputs], str], name: str = "train") -> Turn:
    from torchvision import datasets, transforms

    return _rate(datasets.ImageFolder(folder(inputs), recipe(transforms, name)), "torch.utils.data")


def with_pillow_draft(inputs: Inputs, name: str = "train") -> Turn:
    from torchvision import datasets, transforms

    transform, load = recipe(transforms, name), open_in_draft
    if name == "train":
        transform.transforms[0], load = crop_in_draft, Image.open
    dataset = datasets.ImageFolder(camera_folder(inputs), transform, loader=load)
    return _rate(dataset, "torch.utils.data")


def with_stoker(
    inputs: Inputs,
    folder: Callable[[Inputs], str] = camera_folder,
    name: str = "train",
    cache: str | None = None,
    **options: Any,
) -> Turn:
    dataset = stoker.ImageFolder(folder(inputs), recipe(stoker.transforms, name), **options)
    return _rate(dataset, "stoker", cache=cache)


def turned(orientation: int, **options: Any) -> Callable[[Inputs], Turn]:
    folder = partial(camera_folder, orientation=orientation)
    return partial(with_stoker, folder=folder, exif_orientation=True, **options)


WORKLOADS = {
    "camera": Workload(
        "12-megapixel JPEGs, ImageNet recipe",
        "images/s",
        {
            "torch, Pillow's draft()": with_pillow_draft,
            "stoker": with_stoker,
            "stoker, draft": partial(with_stoker, draft=True),
            "stoker, draft, seek indexes": partial(with_stoker, draft=True, cache="100MB"),
        },
    ),
    "camera-validation": Workload(
        "12-megapixel JPEGs, validation recipe",
        "images/s",
        {
            "torch, Pillow's draft()": partial(with_pillow_draft, name="validation"),
            "stoker": partial(with_stoker, name="validation"),
            "stoker, draft": partial(with_stoker, name="validation", draft=True),
        },
    ),
    "camera-turned": Workload(
        "12-megapixel JPEGs with an EXIF rotation, ImageNet recipe",
        "images/s",
        {
            "stoker, upright": turned(UPRIGHT),
            "stoker, a quarter turn": turned(QUARTER_TURN),
            "stoker, a half turn": turned(HALF_TURN),
        },
    ),
    "png": Workload(
        "PNG photos, ImageNet recipe",
        "images/s",
        {
            "torch": partial(with_torch, folder=png_folder),
            "stoker": partial(with_stoker, folder=png_folder),
        },
    ),
}
