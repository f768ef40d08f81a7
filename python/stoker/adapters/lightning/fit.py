"""What Lightning's Trainer knows of a resumed run, and does not tell a loader.

It calls `iter()` before `set_epoch`, never asks for the batch after an epoch's last, and hands no
state to a loader after a checkpoint from an epoch's end. Only the call stack leads to its loop.
"""

import sys
from types import FrameType
from typing import Any

_LOOP_MODULES = ("lightning.pytorch.loops.", "pytorch_lightning.loops.")
_WITHHELD = "_combined_loader_states_to_load"


class Fit:
    """A run of `Trainer.fit`, as one of its training loaders sees it."""

    def __init__(self, loop: Any, slot: int) -> None:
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
    def holds_a_batch(self) -> bool:
        """It stays one batch ahead of a loader without a length, to see the end coming."""
        return bool(getattr(getattr(self._loop, "_data_fetcher", None), "batches", None))

    def take_withheld_state(self) -> Any:
        states = dict(enumerate(getattr(self._loop, _WITHHELD, ())))
        state = states.get(self._slot)
        if state is not None:
            setattr(self._loop, _WITHHELD, list((states | {self._slot: None}).values()))
        return state


def calling_fit(loader: Any) -> Fit | None:
    """The run that is calling, if it trains on `loader`."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if str(frame.f_globals.get("__name__")).startswith(_LOOP_MODULES):
            loop = getattr(getattr(frame.f_locals.get("self"), "trainer", None), "fit_loop", None)
            loaders = getattr(getattr(loop, "_combined_loader", None), "flattened", ())
            stateful = [id(each) for each in loaders if hasattr(each, "load_state_dict")]
            if id(loader) in stateful:
                return Fit(loop, stateful.index(id(loader)))
        frame = frame.f_back
    return None
