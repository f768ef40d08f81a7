"""`stoker pack`."""

import argparse
import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypedDict

from stoker import _core
from stoker.cli import arguments as options
from stoker.cli.files import BadFile, Folder, describe_bad_files, process_files, scan
from stoker.cli.output import Exit, byte_size, counted, report, tell
from stoker.cli.pack_writer import new_pack, new_path, refuse_existing
from stoker.cli.shrink import shrink
from stoker.columns.decoding import make_decoder
from stoker.columns.pillow_files import PictureFile

SUMMARY = "Pack a folder into a few .npy files, for file systems where small files are slow."
EXAMPLES = """\
  stoker pack train/ train.pack
  stoker pack train/ train-512.pack --max-side 512 --skip-bad

Open the result with stoker.open_packed("train.pack", transform).
If a file is bad, nothing is written and the exit code is 1, unless --skip-bad is given.
"""

# Few, since the contents of every group that is ahead wait in memory.
_FILES_PER_GROUP = 4
# As in uncompressed 16-bit RGBA.
_MAX_BYTES_PER_PIXEL = 8


class _Report(TypedDict):
    """What `--json` prints."""

    out: str
    written: bool
    samples: int
    bytes: int
    shrunk: int
    bad_files: list[dict[str, str]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FOLDER", help="a folder with one folder for each class")
    parser.add_argument("out", metavar="OUT", help="the folder to create, which must not exist")
    parser.add_argument(
        "--max-side",
        type=options.integer(1, 65500),
        metavar="N",
        help="shrink the pictures whose longer side is above N pixels",
    )
    parser.add_argument(
        "--quality",
        type=options.integer(1, 100),
        default=90,
        metavar="Q",
        help="the JPEG or WebP quality of shrunk photos (default: %(default)s)",
    )
    parser.add_argument("--skip-bad", action="store_true", help="leave out bad files")
    parser.add_argument(
        "--no-check", action="store_true", help="copy files without decoding them, which is faster"
    )
    options.add_skip_hidden(parser)
    options.add_workers(parser)
    options.add_json(parser)


def run(arguments: argparse.Namespace) -> Exit:
    destination = new_path(arguments.out)
    refuse_existing(destination)
    folder = scan(arguments.folder, arguments.skip_hidden)
    if Path(destination).resolve().is_relative_to(Path(folder.root).resolve()):
        raise ValueError(f"{arguments.out} lies inside {folder.root}: choose a place outside it")
    if not len(folder.listing.paths):
        raise ValueError(f"{folder.root} has no pictures in its class folders")
    for message in folder.warnings:
        tell(f"warning: {message}")
    facts = _pack(folder, destination, arguments)
    report(facts, _describe(facts), arguments.json)
    return Exit.DONE if facts["written"] else Exit.BAD_DATA


def _pack(folder: Folder, destination: str, arguments: argparse.Namespace) -> _Report:
    bad: list[BadFile] = []
    shrunk = 0
    root_length = len(os.path.join(folder.root, ""))
    results = process_files(folder, _preparation(arguments), arguments.workers, _FILES_PER_GROUP)
    with new_pack(destination) as writer, contextlib.closing(results):
        for row, result in enumerate(results):
            if isinstance(result, BadFile):
                bad.append(result)
            # A pack that is given up still goes through the files, to name all bad ones at once.
            elif arguments.skip_bad or not bad:
                path, label = folder.listing.sample(row)
                writer.add(path[root_length:], result[0], label)
                shrunk += result[1]
        written = writer.samples > 0 and (arguments.skip_bad or not bad)
        if written:
            writer.publish(max_side=arguments.max_side, classes=folder.classes)
    return {
        "out": arguments.out,
        "written": written,
        "samples": writer.samples if written else 0,
        "bytes": writer.picture_bytes if written else 0,
        "shrunk": shrunk if written else 0,
        "bad_files": [each._asdict() for each in bad],
    }


def _preparation(arguments: argparse.Namespace) -> Callable[[PictureFile], tuple[bytes, bool]]:
    """From a file's contents to what is stored, and whether that is a shrunk copy."""
    decoder = make_decoder()

    def prepare(file: PictureFile) -> tuple[bytes, bool]:
        data = file if isinstance(file, bytes) else _read_large(file, decoder)
        if arguments.max_side and (smaller := shrink(data, arguments.max_side, arguments.quality)):
            return smaller, True
        if not arguments.no_check:
            decoder.decode(data)
        return data, False

    return prepare


def _read_large(path: str, decoder: _core.Decoder) -> bytes:
    """Reads a file above the read limit if its picture accounts for its size."""
    height, width, _ = decoder.decode(path).shape
    if (size := os.path.getsize(path)) > _core.READ_LIMIT + _MAX_BYTES_PER_PIXEL * width * height:
        raise OSError(
            f"{byte_size(size)} is too much to pack for {width} x {height} pixels: save the "
            "picture by itself"
        )
    return Path(path).read_bytes()


def _describe(facts: _Report) -> Iterator[str]:
    bad = [BadFile(**each) for each in facts["bad_files"]]
    if bad:
        yield from describe_bad_files(bad)
    if not facts["written"]:
        yield "nothing was written: mend the bad files, or pass --skip-bad to pack any others"
        return
    parts = [counted(facts["samples"], "picture"), byte_size(facts["bytes"])]
    parts += [f"{facts['shrunk']:,} shrunk"] if facts["shrunk"] else []
    parts += [f"{len(bad):,} left out"] if bad else []
    yield f"wrote {facts['out']}: {', '.join(parts)}"
