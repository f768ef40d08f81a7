"""`stoker preview`: draws one augmented batch as a sheet of captioned pictures."""

import argparse
import math
import os

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from stoker import transforms
from stoker._util.tensors import AnyArray
from stoker._util.text import printable
from stoker._util.types import Sample
from stoker.cli import arguments as options
from stoker.cli.output import Exit, counted
from stoker.cli.recipes import PictureDataset, add_recipe, open_pictures, picture_steps
from stoker.datasets.folder import ImageFolder
from stoker.datasets.stack import StackDataset
from stoker.loader.data_loader import DataLoader
from stoker.samplers.generator import Generator

SUMMARY = "Draw a labelled sheet of an augmented batch."
EXAMPLES = """\
  stoker preview train/ -o sheet.png
  stoker preview train.pack -o sheet.jpg --recipe augment --count 48 --seed 1
"""

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont

_GAP = 8
_LINE = 18
# Small pictures are enlarged to leave room for their captions.
_MIN_TILE = 128
_MAX_SHEET_PIXELS = 1 << 28
_PAPER, _INKS = "#f4f4f4", ("#111111", "#666666")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FOLDER", help="an image folder or a pack")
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
    (pictures, labels), rows = batch
    captions = [
        (f"{label}: {dataset.classes[label]}", _source(dataset, row))
        for label, row in zip(labels, rows, strict=True)
    ]
    _draw_sheet(pictures, captions).save(output)
    print(printable(f"wrote {output}: {counted(len(pictures), 'picture')}"))
    return Exit.DONE


def _source(dataset: PictureDataset, row: int) -> str:
    if isinstance(dataset, ImageFolder):
        return os.path.basename(dataset.samples[row][0])
    return f"sample {row}"


def _draw_sheet(pictures: AnyArray, captions: list[tuple[str, str]]) -> Image.Image:
    side = pictures.shape[-1] * math.ceil(_MIN_TILE / pictures.shape[-1])
    columns = min(len(pictures), math.ceil(math.sqrt(1.5 * len(pictures))))
    rows = math.ceil(len(pictures) / columns)
    width, height = side + _GAP, side + 2 * _LINE + _GAP
    sheet = Image.new("RGB", (_GAP + columns * width, _GAP + rows * height), _PAPER)
    pen, font = ImageDraw.Draw(sheet), _font()
    for number, (picture, caption) in enumerate(zip(pictures, captions, strict=True)):
        x, y = _GAP + number % columns * width, _GAP + number // columns * height
        tile = Image.fromarray(picture.transpose(1, 2, 0))
        sheet.paste(tile.resize((side, side), Image.Resampling.NEAREST), (x, y))
        for line, (text, ink) in enumerate(zip(caption, _INKS, strict=True)):
            pen.text((x, y + side + 2 + line * _LINE), _fit(printable(text), font, side), ink, font)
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
