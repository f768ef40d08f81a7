"""The loader that can be resumed."""

from typing import Any, TypeVar

from stoker.loader.data_loader import DataLoader
from stoker.loader.resume.driver import StatefulDriver, check_resumable
from stoker.plan.settings import Settings

T_co = TypeVar("T_co", covariant=True)


class Resumable:
    """What makes a loader of either face stateful."""

    in_order: bool
    _driver: Any

    def state_dict(self) -> dict[str, Any]:
        """Where the loader stands after the last batch that it delivered.

        With built-in samplers this is plain JSON data of under 16 kB.
        """
        state: dict[str, Any] = self._driver.save(self._settings())
        return state

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Make the next `iter()` go on from a saved state, and set the generators back to it."""
        self._driver.load(state_dict, self._settings())

    def _new_driver(self) -> StatefulDriver:
        check_resumable(self.in_order)
        return StatefulDriver()

    def _settings(self) -> Settings:
        settings: Settings = super()._settings()  # type: ignore[misc]
        return settings


class StatefulDataLoader(Resumable, DataLoader[T_co]):
    """A `DataLoader` with `state_dict()` and `load_state_dict()`, to resume in mid-epoch."""
