"""The loader that yields tensors and can be resumed."""

from typing import Any, NamedTuple, TypeVar

from stoker._util.warn import warn
from stoker.adapters.lightning.fit import Fit, calling_fit
from stoker.loader.resume.driver import StatefulDriver
from stoker.loader.resume.loader import Resumable
from stoker.loader.resume.sampling import Sampling
from stoker.torch.loader import DataLoader

T_co = TypeVar("T_co", covariant=True)


class _EpochEnd(NamedTuple):
    """A checkpoint after which Lightning begins a new epoch."""

    state: dict[str, Any]
    steps: int
    next_epoch: int


class StatefulDataLoader(Resumable, DataLoader[T_co]):
    """A `DataLoader` with `state_dict()` and `load_state_dict()`, to resume in mid-epoch.

    Lightning's checkpoints hold its state.
    """

    _is_newly_loaded = False
    _epoch_end: _EpochEnd | None = None

    def state_dict(self) -> dict[str, Any]:
        """Where the loader stands after the last batch that the loop got."""
        fit = calling_fit(self)
        is_ahead = fit is not None and fit.holds_a_batch
        state: dict[str, Any] = self._driver.save(self._settings(), before_last_batch=is_ahead)
        return state

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Make the next `iter()` go on from a saved state, and set the generators back to it."""
        super().load_state_dict(state_dict)
        self._is_newly_loaded, self._epoch_end = True, None

    def __iter__(self) -> Any:
        is_newly_loaded, self._is_newly_loaded = self._is_newly_loaded, False
        if (fit := calling_fit(self)) is None:
            return super().__iter__()
        if self._load_withheld_state(fit):
            self._note_epoch_end(fit)
        elif is_newly_loaded and fit.is_at_last_batch:
            self._note_epoch_end(fit)
            # With `max_steps` it goes into the closed epoch once more, and then begins the next.
            if fit.has_closed_epoch:
                return iter(())
        # Lightning may call iter() again before it has trained on a batch.
        if self._epoch_end is not None and self._epoch_end.steps == fit.steps:
            self._go_past(self._epoch_end)
        return super().__iter__()

    def _new_driver(self) -> StatefulDriver:
        if reason := self._why_torch_iterates():
            raise ValueError(f"this loader cannot be resumed: {reason}")
        return super()._new_driver()

    def _load_withheld_state(self, fit: Fit) -> bool:
        if (state := fit.take_withheld_state()) is None:
            return False
        try:
            self._driver.load(state, self._settings())
        except ValueError as error:
            # Lightning lets a run go on with other data from an epoch's end.
            warn(f"the loader starts afresh, since {error}")
            return False
        return True

    def _note_epoch_end(self, fit: Fit) -> None:
        state = self._driver.save(self._settings())
        self._epoch_end = _EpochEnd(state, fit.steps, fit.epochs_begun)

    def _go_past(self, end: _EpochEnd) -> None:
        settings = self._settings()
        self._driver.load(end.state, settings)
        self._driver.leave_saved_epoch(settings)
        if hasattr(sampler := Sampling(settings).sampler, "set_epoch"):
            sampler.set_epoch(end.next_epoch)
