"""The loader that yields tensors and can be resumed."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple, TypeVar

from stoker._util.types import Batch
from stoker._util.warn import warn
from stoker.adapters.accelerate_state import batch_sampler_for_caller
from stoker.adapters.lightning.fit import Fit, calling_fit
from stoker.execution.fetch.dataset_state import UserState
from stoker.loader.resume.driver import StatefulDriver
from stoker.loader.resume.loader import Argument, Resumable, with_arguments_of
from stoker.loader.resume.sampling import Sampling
from stoker.loader.resume.validation import DAMAGED
from stoker.torch.loader import DataLoader

T_co = TypeVar("T_co", covariant=True)


class _EpochEnd(NamedTuple):
    """A checkpoint after which Lightning begins a new epoch."""

    state: object
    steps: int
    next_epoch: int


class StatefulDataLoader(Resumable, DataLoader[T_co]):
    """A `DataLoader` with `state_dict()` and `load_state_dict()`, to resume in mid-epoch.

    It can replace torchdata's loader of this name. A dataset, a sampler or the iterator of either
    may have those two methods as well, and is then saved and loaded with the loader. Lightning's
    checkpoints hold the state, and so do Accelerate's after `stoker.torch.install()`.

    Args:
        *args: As for `stoker.torch.DataLoader`.
        snapshot_every_n_steps: How many batches pass between calls of a dataset's `state_dict`.
            Resuming is exact with any value, since it fetches the batches after the last snapshot
            again. With None or 0, each worker takes a snapshot only at its first batch of an epoch.
        **kwargs: As for `stoker.torch.DataLoader`.

    Raises:
        ValueError: If `in_order` is False, if the dataset is a DataPipe, if
            `snapshot_every_n_steps` is negative or no integer, or for arguments that
            `stoker.torch.DataLoader` refuses.

    Example:
        >>> from stoker.torch import StatefulDataLoader
        >>> loader = StatefulDataLoader(range(6), batch_size=2)
        >>> next(iter(loader))
        tensor([0, 1])
        >>> resumed = StatefulDataLoader(range(6), batch_size=2)
        >>> resumed.load_state_dict(loader.state_dict())
        >>> list(resumed)
        [tensor([2, 3]), tensor([4, 5])]
    """

    # The state that was loaded since the last `iter()`.
    _newly_loaded: Mapping[str, UserState] | None = None
    _epoch_end: _EpochEnd | None = None

    @with_arguments_of(DataLoader)
    def __init__(
        self, *args: Argument, snapshot_every_n_steps: int | None = 1, **kwargs: Argument
    ) -> None:
        self.snapshot_every_n_steps = snapshot_every_n_steps
        super().__init__(*args, **kwargs)

    @property  # type: ignore[override]
    def batch_sampler(self) -> object:
        """The batch sampler, as in torch."""
        return batch_sampler_for_caller(vars(self)["batch_sampler"])

    @batch_sampler.setter
    def batch_sampler(self, batch_sampler: object) -> None:
        # Under its own name, since Lightning rebuilds a loader from `vars()`.
        vars(self)["batch_sampler"] = batch_sampler

    def load_state_dict(self, state_dict: Mapping[str, UserState]) -> None:
        super().load_state_dict(state_dict)
        self._newly_loaded, self._epoch_end = state_dict, None

    load_state_dict.__doc__ = Resumable.load_state_dict.__doc__

    def __iter__(self) -> Iterator[Batch]:  # type: ignore[override]
        loaded, self._newly_loaded = self._newly_loaded, None
        fit = calling_fit(self)
        self._driver.may_save_before_last = fit is not None and fit.prefetches
        if fit is not None:
            fit.await_checkpoint()
            if (withheld := self._load_withheld_state(fit)) is not None:
                self._epoch_end = _EpochEnd(withheld, fit.steps, fit.epochs_begun)
            elif loaded is not None and fit.is_at_last_batch:
                self._epoch_end = _EpochEnd(loaded, fit.steps, fit.epochs_begun)
                # With `max_steps` it enters the closed epoch once more, and then begins the next.
                if fit.has_closed_epoch:
                    return iter(())
            # Lightning may call iter() again before it has trained on a batch.
            if self._epoch_end is not None and self._epoch_end.steps == fit.steps:
                self._begin_epoch_after(self._epoch_end)
        batches: Iterator[Batch] = super().__iter__()
        return batches

    def _is_batch_held(self) -> bool:
        return (fit := calling_fit(self)) is not None and fit.holds_a_batch

    def _new_driver(self) -> StatefulDriver:
        if reason := self._why_torch_iterates():
            raise ValueError(f"this loader cannot be resumed: {reason}")
        return super()._new_driver()

    def _load_withheld_state(self, fit: Fit) -> object:
        """The state that Lightning did not hand over, if there is one and it fits."""
        if (state := fit.take_withheld_state()) is None:
            return None
        try:
            self._driver.load(state, self._settings())
        except ValueError as error:
            if str(error).startswith(DAMAGED):
                raise
            # Lightning lets a run go on with other data from an epoch's end.
            warn(f"the loader starts afresh, since {error}")
            return None
        return state

    def _begin_epoch_after(self, end: _EpochEnd) -> None:
        settings = self._settings()
        self._driver.load(end.state, settings)
        self._driver.leave_saved_epoch()
        if hasattr(sampler := Sampling(settings).sampler, "set_epoch"):
            sampler.set_epoch(end.next_epoch)
