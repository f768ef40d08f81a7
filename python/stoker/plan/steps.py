"""The steps that follow the tree, each of which handles a whole batch."""

from collections.abc import Callable
from dataclasses import dataclass

from stoker._util.types import Batch
from stoker.collate.collator_recipe import Recipe
from stoker.collate.pad import PadCollate
from stoker.collate.rules import Rules
from stoker.transforms.mixer import Mixer


@dataclass(frozen=True)
class Collate:
    """Makes a batch of a list of samples or, if not `batched`, of one."""

    rules: Rules
    batched: bool
    # At most one of these two is set: padding in the core, or a `collate_fn` in Python.
    padding: PadCollate | None = None
    function: Callable[[Batch], Batch] | None = None
    # The name of the `collate_fn`, if it is another library's and the core does its work.
    known_as: str | None = None
    # Set if it does so on whole native fields. `function` then gets only irregular batches.
    recipe: Recipe | None = None

    @property
    def is_by_field(self) -> bool:
        """Whether each field is collated on its own, so that native ones need no Python."""
        return self.batched and self.function is None


@dataclass(frozen=True)
class BatchTransform:
    """The loader's `batch_transform`, which runs wherever the batch was collated."""

    function: Callable[[Batch], Batch]
    # What the core runs in the function's place, if it can.
    mixer: Mixer | None
    # Why Python code of the user's runs, if any does.
    reason: str | None


@dataclass(frozen=True)
class Pin:
    """Copies to pinned memory what was not made there. It runs in the loader's process."""

    function: Callable[[Batch], Batch]
