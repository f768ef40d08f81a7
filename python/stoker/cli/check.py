"""`stoker check`."""

import argparse
import contextlib
import os
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TypedDict

import numpy as np

from stoker.cli import arguments as options
from stoker.cli.files import BadFile, Folder, describe_bad_files, process_files, scan, scan_flat
from stoker.cli.output import Exit, byte_size, counted, report
from stoker.columns.decoding import make_decoder
from stoker.columns.pillow_files import PictureFile, open_picture

SUMMARY = "Decode every picture of a folder, and list bad files, classes, formats and sizes."
EXAMPLES = """\
  stoker check train/
  stoker check train/ --json | jq -r '.bad_files[].path'

It changes nothing. The exit code is 1 if a file is bad or a class is empty.
"""

_FILES_PER_GROUP = 32
_CLASSES_SHOWN = 30


class _Report(TypedDict):
    """What `--json` prints."""

    folder: str
    files: int
    classes: dict[str, int]
    empty_classes: list[str]
    formats: dict[str, int]
    sizes: dict[str, dict[str, int]]
    bad_files: list[dict[str, str]]
    warnings: list[str]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", metavar="FOLDER", help="a folder of pictures, or of one folder for each class"
    )
    options.add_skip_hidden(parser)
    options.add_workers(parser)
    options.add_json(parser)


def run(arguments: argparse.Namespace) -> Exit:
    place = arguments.folder, arguments.skip_hidden
    facts = _examine(scan_flat(*place) or scan(*place), arguments.workers)
    report(facts, _describe(facts), arguments.json)
    return Exit.BAD_DATA if facts["bad_files"] or facts["empty_classes"] else Exit.DONE


def _examine(folder: Folder, workers: int) -> _Report:
    decoder = make_decoder()

    def measure(file: PictureFile) -> tuple[str, int, int, int]:
        height, width, _ = decoder.decode(file).shape
        size = len(file) if isinstance(file, bytes) else os.path.getsize(file)
        return _format(file), width, height, size

    bad: list[BadFile] = []
    formats: Counter[str] = Counter()
    sizes = array("q")
    with contextlib.closing(process_files(folder, measure, workers, _FILES_PER_GROUP)) as results:
        for result in results:
            if isinstance(result, BadFile):
                bad.append(result)
            else:
                formats[result[0]] += 1
                sizes.extend(result[1:])
    classes = dict(zip(folder.classes, folder.listing.counts, strict=True))
    return {
        "folder": folder.root,
        "files": len(folder.listing.paths),
        "classes": classes,
        "empty_classes": [name for name, count in classes.items() if not count],
        "formats": dict(formats.most_common()),
        "sizes": {
            name: _spread(sizes[column::3])
            for column, name in enumerate(("width", "height", "bytes") if sizes else ())
        },
        "bad_files": [each._asdict() for each in bad],
        "warnings": folder.warnings,
    }


def _format(file: PictureFile) -> str:
    if isinstance(file, bytes):
        start = file
    else:
        with open(file, "rb") as opened:
            start = opened.read(12)
    # Pillow holds the GIL while it reads a header, so the common formats are told without it.
    if start.startswith(b"\xff\xd8"):
        return "JPEG"
    if start.startswith(b"\x89PNG"):
        return "PNG"
    if start.startswith(b"WEBP", 8):
        return "WEBP"
    with open_picture(file) as image:
        return str(image.format)


def _spread(values: Sequence[int]) -> dict[str, int]:
    ordered = np.sort(values)
    return {
        "min": int(ordered[0]),
        "median": int(ordered[len(ordered) // 2]),
        "max": int(ordered[-1]),
    }


def _describe(facts: _Report) -> Iterator[str]:
    classes = facts["classes"]
    files = counted(facts["files"], "file")
    if classes:
        yield f"{facts['folder']}: {files} in {counted(len(classes), 'class')}"
        yield ""
        yield from _describe_classes(classes)
    else:
        yield f"{facts['folder']}: {files} without class folders"
    if facts["formats"]:
        yield ""
        yield "formats  " + ", ".join(f"{name} {n:,}" for name, n in facts["formats"].items())
    for name, spread in facts["sizes"].items():
        least, median, most = map(byte_size if name == "bytes" else str, spread.values())
        yield f"{name:<9}{least} to {most}, median {median}"
    yield ""
    yield from (f"warning: {message}" for message in facts["warnings"])
    if empty := facts["empty_classes"]:
        yield f"empty classes, which ImageFolder refuses: {', '.join(empty)}"
    yield from describe_bad_files([BadFile(**each) for each in facts["bad_files"]])


def _describe_classes(classes: dict[str, int]) -> Iterator[str]:
    rows = [f"{count:>9,}  {name}" for name, count in classes.items()]
    if len(rows) > _CLASSES_SHOWN:
        rows = [row for _, row in sorted(zip(classes.values(), rows, strict=True), reverse=True)]
        rows[5:-5] = [f"{'...':>9}  {len(rows) - 10:,} more, which --json lists"]
    yield f"{'files':>9}  class"
    yield from rows
