"""The loader that can be resumed."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias, TypeVar

from stoker._util.checks import integer_at_least
from stoker.execution.fetch.dataset_state import UserState
from stoker.loader.base import LoaderBase
from stoker.loader.data_loader import DataLoader
from stoker.loader.resume.driver import StatefulDriver, check_resumable
from stoker.plan.settings import Settings

T_co = TypeVar("T_co", covariant=True)
Init = TypeVar("Init", bound=Callable[..., None])
# Any argument of `DataLoader`.
Argument: TypeAlias = Any


def with_arguments_of(base: type[LoaderBase]) -> Callable[[Init], Init]:
    """Make an `__init__` show the parameters of `base` in the place of `*args` and `**kwargs`.

    `help()` reads the signature, and so does Lightning when it rebuilds a loader.
    """

    def decorate(init: Init) -> Init:
        own = inspect.signature(init)
        added = [each for each in own.parameters.values() if each.kind is each.KEYWORD_ONLY]
        inherited = inspect.signature(base.__init__).parameters.values()
        vars(init)["__signature__"] = own.replace(parameters=[*inherited, *added])
        return init

    return decorate


class Resumable(LoaderBase):
    """The methods that `stoker.StatefulDataLoader` and `stoker.torch.StatefulDataLoader` share."""

    in_order: bool
    # The default also serves loaders that were pickled without this attribute.
    snapshot_every_n_steps: int | None = 1
    _driver: StatefulDriver

    def state_dict(self) -> dict[str, UserState]:
        """Return where the loader stands after the last batch that it delivered.

        Batches that were fetched ahead do not count. With built-in samplers, and a dataset that
        has no state of its own, the result is plain JSON data of under 16 kB, plus about 3.5 kB for
        each global generator that each worker process has drawn from. Treat it as opaque.

        Raises:
            ValueError: If `in_order` has been set to False.
        """
        return dict(self._driver.save(self._settings(), before_last_batch=self._is_batch_held()))

    def load_state_dict(self, state_dict: Mapping[str, UserState]) -> None:
        """Make the next `iter()` go on from a saved state, and set the generators back to it.

        Iterators of this loader that are still in use come to their end.

        Args:
            state_dict: What `state_dict()` returned, in this process or another.

        Raises:
            ValueError: If the state is damaged, has an unknown version, or is for a loader with
                another dataset length, sampler or batching.
        """
        self._driver.load(state_dict, self._settings())

    def _is_batch_held(self) -> bool:
        """Whether a framework has taken the last batch ahead of time, and not yet used it."""
        return False

    def _new_driver(self) -> StatefulDriver:
        check_resumable(self.in_order)
        self._snapshot_steps()
        return StatefulDriver()

    def _snapshot_steps(self) -> int:
        steps = self.snapshot_every_n_steps
        return 0 if steps is None else integer_at_least(0, "snapshot_every_n_steps", steps)

    def _settings(self) -> Settings:
        # Like the other arguments, it may be changed between epochs.
        self._driver.snapshot_every_n_steps = self._snapshot_steps()
        return super()._settings()


class StatefulDataLoader(Resumable, DataLoader[T_co]):
    """A `DataLoader` with `state_dict()` and `load_state_dict()`, to resume in mid-epoch.

    A dataset, a sampler or the iterator of either may have those two methods as well. Its state is
    then saved and loaded with the loader's, for each worker.

    Args:
        *args: As for `stoker.DataLoader`.
        snapshot_every_n_steps: How many batches pass between calls of a dataset's `state_dict`.
            Resuming is exact with any value, since it fetches the batches after the last snapshot
            again. With None or 0, each worker takes a snapshot only at its first batch of an epoch.
        **kwargs: As for `stoker.DataLoader`.

    Raises:
        ValueError: If `in_order` is False, if `snapshot_every_n_steps` is negative or no integer,
            or for arguments that `stoker.DataLoader` refuses.

    Example:
        >>> import stoker
        >>> loader = stoker.StatefulDataLoader(range(6), batch_size=2)
        >>> next(iter(loader)).tolist()
        [0, 1]
        >>> resumed = stoker.StatefulDataLoader(range(6), batch_size=2)
        >>> resumed.load_state_dict(loader.state_dict())
        >>> [batch.tolist() for batch in resumed]
        [[2, 3], [4, 5]]
    """

    @with_arguments_of(DataLoader)
    def __init__(
        self, *args: Argument, snapshot_every_n_steps: int | None = 1, **kwargs: Argument
    ) -> None:
        self.snapshot_every_n_steps = snapshot_every_n_steps
        super().__init__(*args, **kwargs)
