"""What Lightning's Trainer knows of a resumed run, and does not tell a loader.

It calls `iter()` before `set_epoch`, and never asks for the batch after an epoch's last. It hands
no state to a loader after a checkpoint from an epoch's end, or to one that was set up before the
checkpoint was read. Only the call stack leads to its loop.
"""

import functools
import sys
from collections.abc import Mapping
from types import FrameType
from typing import Any, TypeAlias

# Lightning's `_FitLoop`. It is private, and two packages ship it.
FitLoop: TypeAlias = Any

# The modules whose objects call a loader, and have the `trainer`.
_CALLERS = tuple(
    f"{package}.{module}"
    for package in ("lightning.pytorch", "pytorch_lightning")
    for module in ("loops.", "trainer.connectors.checkpoint_connector")
)
_WITHHELD = "_combined_loader_states_to_load"


class Fit:
    """A run of `Trainer.fit`, as one of its training loaders sees it."""

    def __init__(self, loop: FitLoop, slot: int) -> None:
        self._loop = loop
        # The loader's place among the states of a checkpoint.
        self._slot = slot

    @property
    def steps(self) -> int:
        return int(self._loop.epoch_loop.batch_progress.total.ready)

    @property
    def epochs_begun(self) -> int:
        return int(self._loop.epoch_progress.current.started)

    @property
    def is_at_last_batch(self) -> bool:
        return bool(self._loop.epoch_loop.batch_progress.is_last_batch)

    @property
    def has_closed_epoch(self) -> bool:
        progress = self._loop.epoch_progress.current
        return bool(progress.ready == progress.processed)

    @property
    def prefetches(self) -> bool:
        """Lightning stays one batch ahead of loaders without a length, to see the end coming."""
        try:
            sum(map(len, self._loop._combined_loader.flattened))
        except (TypeError, NotImplementedError):
            return True
        return False

    @property
    def holds_a_batch(self) -> bool:
        """Whether a prefetched batch is waiting for its training step."""
        return bool(getattr(getattr(self._loop, "_data_fetcher", None), "batches", None))

    def take_withheld_state(self) -> object:
        """The loader's state in the checkpoint, if Lightning has not handed it over."""
        states = dict(enumerate(getattr(self._loop, _WITHHELD, ())))
        state = states.get(self._slot)
        if state is not None:
            setattr(self._loop, _WITHHELD, list((states | {self._slot: None}).values()))
        return state

    def await_checkpoint(self) -> None:
        """Have the loaders restarted if a checkpoint is loaded after this `iter()`.

        `trainer.estimated_stepping_batches`, for one, sets them up before the loop is restored.
        """
        if not any(_is_running_loop(frame, self._loop) for frame in _stack()):
            self._loop.load_state_dict = functools.partial(_load_and_restart, self._loop)


def _load_and_restart(loop: FitLoop, state: Mapping[str, object], prefix: str = "") -> None:
    """Stands in for the loop's `load_state_dict` once, and repeats the end of its `setup_data`."""
    del loop.load_state_dict
    loop.load_state_dict(state, prefix)
    is_set_up = loop._combined_loader is not None and loop._data_fetcher is not None
    if is_set_up and not loop._should_reload_train_dl:
        loop._load_combined_loader_states()
        iter(loop._data_fetcher)


def calling_fit(loader: object) -> Fit | None:
    """The run that is calling, if it trains on `loader`."""
    for frame in _stack():
        loop = getattr(getattr(frame.f_locals.get("self"), "trainer", None), "fit_loop", None)
        loaders = getattr(getattr(loop, "_combined_loader", None), "flattened", ())
        stateful = [id(each) for each in loaders if hasattr(each, "load_state_dict")]
        if id(loader) in stateful:
            return Fit(loop, stateful.index(id(loader)))
    return None


def _is_running_loop(frame: FrameType, loop: FitLoop) -> bool:
    return frame.f_code.co_name == "run" and frame.f_locals.get("self") is loop


def _stack() -> list[FrameType]:
    """Lightning's frames among the callers, the innermost first."""
    frames = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if str(frame.f_globals.get("__name__")).startswith(_CALLERS):
            frames.append(frame)
        frame = frame.f_back
    return frames
