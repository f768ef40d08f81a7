"""Keeps stoker's loader under frameworks that would build torch's in its place."""

import inspect

from torch.utils import data

from stoker.adapters.accelerate_state import replace_torchdata
from stoker.torch.loader import DataLoader
from stoker.torch.stateful import StatefulDataLoader


def install() -> None:
    """Make Accelerate, and with it the Hugging Face Trainer, build stoker's loader from now on.

    `accelerator.prepare` replaces every loader with a new one, which is otherwise torch's. After
    this call it is `stoker.torch.DataLoader`, with the options of the loader that it replaces. With
    `use_stateful_dataloader=True` it is `stoker.torch.StatefulDataLoader`, and not torchdata's.
    Calling this again changes nothing.

    Raises:
        ImportError: If Accelerate is not installed.
    """
    from accelerate import data_loader

    data_loader.DataLoader = DataLoader
    # The arguments that are carried over to the new loader, and their defaults.
    carried = getattr(data_loader, "_PYTORCH_DATALOADER_KWARGS", {})
    torchs = inspect.signature(data.DataLoader).parameters
    for name, parameter in inspect.signature(DataLoader).parameters.items():
        if name not in torchs:
            carried[name] = parameter.default
    replace_torchdata(StatefulDataLoader)
