"""Notices a framework that splits data over ranks. It imports none, nor torch."""

import sys
from types import FrameType

_PREPARE = "Leave the split to Accelerate, or keep this loader out of accelerator.prepare"
_LIGHTNING = "Leave the split to Lightning, or pass it use_distributed_sampler=False"

# By package and class. These wrap a sampler or a stream without telling it, and may well have
# replaced the loader too, so only the call stack shows them.
_SPLITTERS = {
    ("accelerate", "BatchSamplerShard"): _PREPARE,
    ("accelerate", "DataLoaderDispatcher"): _PREPARE,
    ("accelerate", "IterableDatasetShard"): _PREPARE,
    ("lightning", "_DatasetSamplerWrapper"): _LIGHTNING,
    ("lightning_fabric", "_DatasetSamplerWrapper"): _LIGHTNING,
}


def calling_splitter() -> tuple[str, str] | None:
    """The package and the class that will keep only one rank's part of what the caller yields."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        caller = (package, frame.f_code.co_qualname.partition(".")[0])
        if caller in _SPLITTERS:
            return caller
        frame = frame.f_back
    return None


def refuse_second_split(name: str, num_replicas: int) -> None:
    """For whatever yields one rank's share, as it starts on an epoch."""
    if num_replicas > 1 and (splitter := calling_splitter()):
        raise ValueError(
            f"{name} yields one rank's share, and {splitter[0]} would split that again, so that "
            f"samples are lost. {_SPLITTERS[splitter]}"
        )
