"""`stoker preview`: draws one augmented batch as a sheet of captioned pictures."""

import argparse
import math
import os
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from stoker import transforms
from stoker._util.text import printable
from stoker._util.types import Sample
from stoker.cli import arguments as options
from stoker.cli.named_dataset import is_name, open_named, some_samples
from stoker.cli.output import Exit, counted
from stoker.cli.overlay import Font, annotated_tile, summary
from stoker.cli.recipes import PictureDataset, add_recipe, flat_paths, open_pictures, picture_steps
from stoker.cli.sample_parts import known_roles, parts_of, records_of
from stoker.datasets.array_dataset import ArrayDataset
from stoker.datasets.folder import ImageFolder
from stoker.datasets.stack import StackDataset
from stoker.loader.data_loader import DataLoader
from stoker.samplers.generator import Generator

SUMMARY = "Draw a labelled sheet of an augmented batch."
EXAMPLES = """\
  stoker preview train/ -o sheet.png
  stoker preview train.pack -o sheet.jpg --recipe augment --count 48 --seed 1
  stoker preview my_data:training_set

The last draws the dataset that the function returns, under its own transform, with its
masks, boxes and key points.
"""

_GAP = 8
_LINE = 18
# Small pictures are enlarged to leave room for their captions.
_MIN_TILE = 128
_MAX_SHEET_PIXELS = 1 << 28
_PAPER, _INKS = "#f4f4f4", ("#111111", "#666666")


class _Tile(NamedTuple):
    picture: Image.Image
    caption: tuple[str, str]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder",
        metavar="SOURCE",
        help="a folder of pictures, a pack, or module:function for a dataset",
    )
    parser.add_argument(
        "-o", "--output", default="sheet.png", help="the picture to write (default: %(default)s)"
    )
    parser.add_argument(
        "--count",
        type=options.integer(1, 1024),
        default=24,
        metavar="N",
        help="how many pictures to draw (default: %(default)s)",
    )
    parser.add_argument(
        "--seed",
        type=options.integer(0, 2**32 - 1),
        default=0,
        metavar="N",
        help="chooses the pictures and their augmentation (default: %(default)s)",
    )
    add_recipe(parser)
    options.add_skip_hidden(parser)


def run(arguments: argparse.Namespace) -> Exit:
    output = arguments.output
    if Image.registered_extensions().get(os.path.splitext(output)[1].lower()) not in Image.SAVE:
        raise ValueError(f"{output} must end in the extension of a picture format, such as .png")
    if arguments.count * arguments.size**2 > _MAX_SHEET_PIXELS:
        raise ValueError("the sheet would be too large: lower --count or --size")
    font = _font()
    tiles = (
        _dataset_tiles(arguments, font) if is_name(arguments.folder) else _folder_tiles(arguments)
    )
    _draw_sheet(tiles, font).save(output)
    print(printable(f"wrote {output}: {counted(len(tiles), 'picture')}"))
    return Exit.DONE


def _folder_tiles(arguments: argparse.Namespace) -> list[_Tile]:
    steps = picture_steps(transforms, arguments.recipe, arguments.size)
    transform = transforms.Compose([*steps, transforms.PILToTensor()])
    dataset = open_pictures(arguments.folder, transform, arguments.skip_hidden)
    loader: DataLoader[Sample] = DataLoader(
        StackDataset(dataset, np.arange(len(dataset))),
        batch_size=arguments.count,
        shuffle=True,
        generator=Generator().manual_seed(arguments.seed),
        on_error="skip",
        max_errors=None,
    )
    batch = next(iter(loader), None)
    if batch is None:
        raise ValueError(f"no picture of {arguments.folder} can be read: see `stoker check`")
    (pictures, *_), rows = batch
    side = arguments.size * math.ceil(_MIN_TILE / arguments.size)
    return [
        _Tile(
            Image.fromarray(picture).resize((side, side), Image.Resampling.NEAREST),
            _caption(dataset, row),
        )
        for picture, row in zip(pictures.transpose(0, 2, 3, 1), rows, strict=True)
    ]


def _caption(dataset: PictureDataset, row: int) -> tuple[str, str]:
    if isinstance(dataset, ArrayDataset):
        return os.path.basename(flat_paths(dataset)[row]), f"sample {row}"
    if isinstance(dataset, ImageFolder):
        path, label = dataset.samples[row]
        source = os.path.basename(path)
    else:
        source, label = f"sample {row}", dataset.targets[row]
    return f"{label}: {dataset.classes[label]}", source


def _dataset_tiles(arguments: argparse.Namespace, font: Font) -> list[_Tile]:
    """One for each picture of a sample, since it may have several views."""
    name, side = arguments.folder, max(arguments.size, _MIN_TILE)
    dataset = open_named(name, arguments.seed)
    samples = some_samples(dataset, name, arguments.count, arguments.seed)
    if not samples:
        raise ValueError(f"{name} has no sample that can be read")
    roles = known_roles(dataset)
    tiles: list[_Tile] = []
    for row, sample in samples:
        for record in records_of(sample):
            parts = parts_of(record, roles)
            for picture in parts.pictures[: arguments.count - len(tiles)]:
                title = f"sample {row}, {picture.width} x {picture.height}"
                tile = annotated_tile(picture, parts, side, font)
                tiles.append(_Tile(tile, (title, summary(picture, parts))))
    if not tiles:
        raise ValueError(
            f"the samples of {name} have no picture: a PIL image, or an array or tensor of "
            "C x H x W, H x W x C or H x W"
        )
    return tiles


def _draw_sheet(tiles: list[_Tile], font: Font) -> Image.Image:
    across = max(_MIN_TILE, *(tile.picture.width for tile in tiles))
    down = max(tile.picture.height for tile in tiles)
    columns = min(len(tiles), math.ceil(math.sqrt(1.5 * len(tiles))))
    rows = math.ceil(len(tiles) / columns)
    width, height = across + _GAP, down + 2 * _LINE + _GAP
    sheet = Image.new("RGB", (_GAP + columns * width, _GAP + rows * height), _PAPER)
    pen = ImageDraw.Draw(sheet)
    for number, (picture, caption) in enumerate(tiles):
        x, foot = _GAP + number % columns * width, _GAP + number // columns * height + down
        sheet.paste(picture, (x, foot - picture.height))
        for line, (text, ink) in enumerate(zip(caption, _INKS, strict=True)):
            pen.text((x, foot + 2 + line * _LINE), _fit(printable(text), font, across), ink, font)
    return sheet


def _font() -> Font:
    # Pillow's own font has Latin letters only.
    for name in ("DejaVuSans.ttf", "Arial Unicode.ttf", "arial.ttf"):
        try:
            return ImageFont.truetype(name, 13)
        except (OSError, ImportError):
            continue
    return ImageFont.load_default(13)


def _fit(text: str, font: Font, width: int) -> str:
    """Cuts out the middle, since names often differ only at their end."""
    fitted, kept = text, min(len(text), width) // 2
    while font.getlength(fitted) > width and kept > 1:
        kept -= 1
        fitted = f"{text[:kept]}...{text[-kept:]}"
    return fitted
