"""`stoker bench`: measures a loader over the given data, in turns with torch's."""

import argparse
import importlib.util
import os
import statistics
from collections.abc import Iterable, Iterator
from time import perf_counter
from typing import Any

import numpy as np

from stoker import transforms
from stoker._util.types import Batch, Sample
from stoker.cli import arguments as options
from stoker.cli.output import Exit, Facts, counted, progress, report
from stoker.cli.recipes import PictureDataset, add_recipe, open_pictures, training_transform
from stoker.columns.array_files import open_array
from stoker.columns.zarr_stores import is_zarr
from stoker.datasets.array_dataset import ArrayDataset
from stoker.diagnostics.timing import steady_rate
from stoker.loader.data_loader import DataLoader
from stoker.samplers.random import RandomSampler

SUMMARY = "Measure how fast a folder, a pack or an array loads, beside torch if it is installed."
EXAMPLES = """\
  stoker bench train/
  stoker bench train.pack --recipe val --workers 8 --json
  stoker bench features.npy --batch-size 256
  stoker bench tokens.bin --dtype uint16 --row-length 1024
"""

_TURNS = 3
# One epoch that never ends, so that neither loader restarts its workers over a small dataset.
_ENDLESS = 1 << 50


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "path", metavar="PATH", help="a folder of pictures, a pack, an array file or a zarr store"
    )
    parser.add_argument(
        "--batch-size",
        type=options.integer(1, 1 << 24),
        default=64,
        metavar="N",
        help="samples in a batch (default: %(default)s)",
    )
    options.add_workers(parser, least=0)
    parser.add_argument(
        "--seconds",
        type=options.duration,
        default=6.0,
        metavar="S",
        help="how long to run each loader (default: %(default)s)",
    )
    parser.add_argument("--no-torch", action="store_true", help="measure stoker alone")
    add_recipe(parser)
    options.add_skip_hidden(parser)
    parser.add_argument("--key", help="which array of an .npz, .safetensors, HDF5 or zarr source")
    parser.add_argument("--dtype", type=np.dtype, help="the items of a raw file")
    parser.add_argument(
        "--row-length",
        type=options.integer(1, 1 << 40),
        metavar="N",
        help="how many items of a raw file make a sample",
    )
    options.add_json(parser)


def run(arguments: argparse.Namespace) -> Exit:
    path = os.path.expanduser(arguments.path)
    has_pictures = os.path.isdir(path) and not is_zarr(path)
    dataset = _open(arguments, has_pictures)
    sampler = RandomSampler(dataset, replacement=True, num_samples=_ENDLESS)
    ours: DataLoader[Sample] = DataLoader(
        dataset, arguments.batch_size, sampler=sampler, num_workers=arguments.workers
    )
    turns, no_torch = _measure_in_turns(ours, arguments, has_pictures)
    rates = {name: statistics.median(each) for name, each in turns.items()}
    facts = {
        "path": arguments.path,
        "samples": len(dataset),
        "recipe": f"{arguments.recipe} {arguments.size}" if has_pictures else None,
        "batch_size": arguments.batch_size,
        "workers": arguments.workers,
        "native": ours.explain().native,
        "stage_seconds": ours.stats().stages,
        "turns": turns,
        "samples_per_second": rates,
        "speedup": None if no_torch else rates["stoker"] / rates["torch"],
        "torch_not_measured": no_torch,
    }
    report(facts, _describe(facts), arguments.json)
    return Exit.DONE


def _open(arguments: argparse.Namespace, has_pictures: bool) -> PictureDataset:
    if has_pictures:
        transform = training_transform(transforms, arguments.recipe, arguments.size)
        return open_pictures(arguments.path, transform, arguments.skip_hidden)
    shape = arguments.row_length and (-1, arguments.row_length)
    array = open_array(arguments.path, dtype=arguments.dtype, shape=shape, key=arguments.key)
    if not len(array):
        raise ValueError(f"{arguments.path} has no rows")
    return ArrayDataset(array)


def _measure_in_turns(
    ours: DataLoader[Sample], arguments: argparse.Namespace, has_pictures: bool
) -> tuple[dict[str, list[float]], str | None]:
    """Each loader's rate in each turn, and why torch has none if that is so."""
    no_torch = "--no-torch was given" if arguments.no_torch else None
    if not no_torch and importlib.util.find_spec("torch") is None:
        no_torch = "it is not installed"
    turns: dict[str, list[float]] = {"stoker": [], "torch": []}
    theirs = None
    with progress(_TURNS, "turns") as bar:
        for _ in range(_TURNS):
            turns["stoker"].append(_measure(ours, arguments))
            if not no_torch:
                try:
                    theirs = theirs or _torch_loader(ours.dataset, arguments, has_pictures)
                    turns["torch"].append(_measure(theirs, arguments))
                except Exception as error:  # stoker's figure is of use without torch's.
                    cause = str(error).strip().rpartition("\n")[2]
                    no_torch = f"it failed with {type(error).__name__}: {cause}"
            bar.update()
    if no_torch:
        del turns["torch"]
    return turns, no_torch


def _torch_loader(
    dataset: Any, arguments: argparse.Namespace, has_pictures: bool
) -> Iterable[Batch]:
    from stoker.cli import peer

    if has_pictures:
        transform = training_transform(peer.picture_transforms(), arguments.recipe, arguments.size)
        reference = peer.pictures(dataset, transform)
    else:
        reference = peer.Rows(dataset.columns[0])
    return peer.loader(reference, _ENDLESS, arguments.batch_size, arguments.workers)


def _measure(loader: Iterable[Batch], arguments: argparse.Namespace) -> float:
    # The iterator ends with the turn, so nothing works ahead during the other loader's.
    sizes = (len(batch[0]) for batch in loader)
    return steady_rate(sizes, arguments.workers, perf_counter() + arguments.seconds / _TURNS)


def _describe(facts: Facts) -> Iterator[str]:
    recipe = f"recipe {facts['recipe']}, " if facts["recipe"] else ""
    yield (
        f"{facts['path']}: {counted(facts['samples'], 'sample')}, {recipe}"
        f"batches of {facts['batch_size']}, {counted(facts['workers'], 'worker')}"
    )
    for name, turns in facts["turns"].items():
        rate = facts["samples_per_second"][name]
        yield f"{name:<7}{rate:>12,.0f} samples a second ({min(turns):,.0f} to {max(turns):,.0f})"
    if facts["speedup"] is None:
        yield f"torch was not measured: {facts['torch_not_measured']}"
    else:
        yield f"stoker runs at {facts['speedup']:.1f} times torch's rate"
    if work := sum(facts["stage_seconds"].values()):
        shares = (
            f"{name} {spent / work:.0%}" for name, spent in facts["stage_seconds"].items() if spent
        )
        yield f"stoker's work: {', '.join(shares)}"
