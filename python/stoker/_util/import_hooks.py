"""Runs code once a module has been imported, without importing it.

`stoker run` loads this file before stoker and NumPy, so it may use the standard library alone.
"""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType


def after_import(name: str, action: Callable[[], None], *, outside: str = "") -> None:
    """Call `action` when the module `name` has been imported, or now if it already has.

    Args:
        name: The module's full name.
        action: Is called once.
        outside: A package that `action` imports. If that is what imports `name`, the call waits
            until the package's own import is over.
    """
    if sys.modules.get(name) is not None:
        action()
    else:
        sys.meta_path.insert(0, _Finder(name, action, outside))


class _Finder:
    """Leaves the search to the other finders, and wraps the loader that they return."""

    def __init__(self, name: str, action: Callable[[], None], outside: str) -> None:
        self._name, self._outside = name, outside
        self._action: Callable[[], None] | None = action
        self._imports_in_progress = 0

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        # It stays in `sys.meta_path` when done, since another thread may be going through that.
        if self._action is None or (name != self._name and name.split(".")[0] != self._outside):
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                if spec.loader is not None:
                    spec.loader = _Loader(spec.loader, self._execute)  # type: ignore[assignment]
                return spec
        return None

    def _execute(self, module: ModuleType) -> None:
        self._imports_in_progress += 1
        try:
            module.__loader__.exec_module(module)  # type: ignore[union-attr]
        finally:
            self._imports_in_progress -= 1
        if self._action and not self._imports_in_progress and self._name in sys.modules:
            action, self._action = self._action, None
            action()


class _Loader:
    """Stands in for a module's loader until the module is executed."""

    def __init__(self, loader: object, execute: Callable[[ModuleType], None]) -> None:
        self._loader, self._execute = loader, execute

    def __getattr__(self, name: str) -> object:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__loader__"] = vars(module)["__spec__"].loader = self._loader
        self._execute(module)
