"""Options that several commands take."""

import argparse
import math
from collections.abc import Callable

from stoker._util.ranks import rank_cores


def integer(least: int, most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and least <= int(text) <= most):
            raise argparse.ArgumentTypeError(f"{text!r} is not an integer from {least} to {most}")
        return int(text)

    return parse


def duration(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive number of seconds")
    return float(text)


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the report as JSON")


def add_workers(parser: argparse.ArgumentParser, least: int = 1) -> None:
    parser.add_argument(
        "-j",
        "--workers",
        type=integer(least, 1024),
        default=rank_cores(),
        metavar="N",
        help="how many workers to use (default: the usable cores, %(default)s)",
    )


def add_skip_hidden(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--skip-hidden",
        action="store_true",
        help="leave out names that start with a dot, as ImageFolder's skip_hidden does",
    )
