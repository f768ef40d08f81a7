"""Notices a framework that is about to split data which is already one rank's share."""

import sys
from types import FrameType

from stoker._util.registry import Table

# The frameworks' classes that split data over ranks, as "package.Class", each with advice to users.
# They wrap a sampler or a stream without telling it, and may well have replaced the loader too, so
# only the call stack shows them.
SPLITTERS: Table[str] = Table()


def calling_splitter() -> str | None:
    """The key in `SPLITTERS` of a class that is among the callers."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        caller = f"{package}.{frame.f_code.co_qualname.partition('.')[0]}"
        if SPLITTERS.get(caller):
            return caller
        frame = frame.f_back
    return None


def refuse_second_split(name: str, num_replicas: int) -> None:
    """Raise ValueError if `name`, which yields one rank's share, is called by a splitter."""
    if num_replicas > 1 and (splitter := calling_splitter()):
        raise ValueError(
            f"{name} yields one rank's share, and {splitter.partition('.')[0]} would split that "
            f"again, so that samples are lost. {SPLITTERS.get(splitter)}"
        )
