"""What the commands print, and how they end."""

import enum
import json
import sys
import threading
from collections.abc import Iterable, Mapping
from typing import Any, NoReturn

from tqdm import tqdm

from stoker._util.text import printable

# A command's results, as `--json` prints them.
Facts = dict[str, Any]

# tqdm's own lock is a named semaphore where processes are not forked, which a kill leaves behind.
tqdm.set_lock(threading.RLock())


class Exit(enum.IntEnum):
    DONE = 0
    BAD_DATA = 1
    FAILED = 2
    # What a shell reports for a process that the signal ended.
    INTERRUPTED = 130
    CLOSED_PIPE = 141
    TERMINATED = 143


def in_flags(warning: Warning | str) -> str:
    """A warning's text, with the library's arguments spelled as the command's flags."""
    return str(warning).replace("skip_hidden=True", "--skip-hidden")


def report(facts: Mapping[str, object], lines: Iterable[str], as_json: bool) -> None:
    print(json.dumps(facts, indent=2) if as_json else "\n".join(map(printable, lines)))


def tell(message: str) -> None:
    """Writes to stderr, around any progress bar."""
    tqdm.write(f"stoker: {printable(message)}", file=sys.stderr)


def progress(total: int, unit: str) -> "tqdm[NoReturn]":
    return tqdm(total=total, unit=f" {unit}", leave=False, disable=not sys.stderr.isatty())


def counted(count: int, noun: str) -> str:
    ending = "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{ending * (count != 1)}"


def byte_size(count: int) -> str:
    return tqdm.format_sizeof(count, "B") if count >= 1000 else f"{count}B"
