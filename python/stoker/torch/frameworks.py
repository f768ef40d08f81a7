"""Keeps stoker's loader under frameworks that would build torch's in its place."""

import inspect

from stoker._util.import_hooks import after_import
from stoker.adapters.accelerate_state import replace_torchdata
from stoker.torch.everywhere import replace_torch_loader
from stoker.torch.loader import DataLoader
from stoker.torch.stateful import StatefulDataLoader
from stoker.torch.subclasses import OPTIONS, options_of


def install(*, everywhere: bool = False) -> None:
    """Make Accelerate, and with it the Hugging Face Trainer, build stoker's loader from now on.

    `accelerator.prepare` replaces every loader with a new one, which is otherwise torch's. After
    this call it is `stoker.torch.DataLoader`, with the options of the loader that it replaces. With
    `use_stateful_dataloader=True` it is `stoker.torch.StatefulDataLoader`, and not torchdata's.
    Calling this again changes nothing.

    Args:
        everywhere: Also make `torch.utils.data.DataLoader` and its subclasses stoker's, for the
            rest of the process. `augmentation` then defaults to `"torch"` in all loaders of
            `stoker.torch`, so that their batches stay the same. Accelerate is not needed for this.

    Raises:
        ImportError: If Accelerate is not installed, and `everywhere` is False.
    """
    if not everywhere:
        _install_in_accelerate()
    elif replace_torch_loader():
        # Not the package: under `stoker run`, its unfinished import of torch may be the caller.
        after_import("accelerate.data_loader", _install_in_accelerate)


def _install_in_accelerate() -> None:
    from accelerate import data_loader

    data_loader.DataLoader = DataLoader
    # The arguments that are carried over to the new loader, and their defaults.
    carried = getattr(data_loader, "_PYTORCH_DATALOADER_KWARGS", {})
    parameters = inspect.signature(DataLoader).parameters
    carried.update({name: parameters[name].default for name in OPTIONS})
    replace_torchdata(StatefulDataLoader, options_of)
