"""Keeps old pickles loading: a pickle names each class and function by the module that held it."""

import functools
import importlib
import sys
from types import ModuleType

# For each module of an earlier release, where its contents are now. An entry with a colon is for
# one name alone, and may give it a new name.
_MOVED = {
    "datasets.array": "columns.array",
    "datasets.column": "columns.base",
    "datasets.decoding": "columns.decoding",
    "datasets.images": "columns.images",
    "datasets.parts": "columns.parts",
    "datasets.sequences": "columns.sequences",
    "driver": "loader.driver",
    "fetch.outcome": "execution.fetch.result",
    "fetch.streams:StreamProgress": "execution.fetch.dataset_state:WorkerProgress",
    "generator": "samplers.generator",
    "loader": "loader.data_loader",
    "resume.driver": "loader.resume.driver",
    "resume.loader": "loader.resume.loader",
    "stats": "loader.stats",
    "tuning": "diagnostics.tuning",
    "worker_info": "_util.worker_info",
}


def _find(module: str, name: str) -> object:
    place = _MOVED.get(f"{module}:{name}") or _MOVED.get(module)
    if place is None or name.startswith("__"):
        raise AttributeError(f"module 'stoker.{module}' has no attribute {name!r}")
    target, _, new_name = place.partition(":")
    return getattr(importlib.import_module(f"stoker.{target}"), new_name or name)


def install_aliases() -> None:
    """Make each old module importable, and let it forward what it lacks to the new place."""
    for module in {entry.partition(":")[0] for entry in _MOVED}:
        for name in (module.partition(".")[0], module):
            try:
                alias = importlib.import_module(f"stoker.{name}")
            except ModuleNotFoundError:
                alias = sys.modules[f"stoker.{name}"] = ModuleType(f"stoker.{name}")
                alias.__path__ = []
        vars(alias)["__getattr__"] = functools.partial(_find, module)
