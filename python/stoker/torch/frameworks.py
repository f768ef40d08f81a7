"""Keeps stoker's loader under frameworks that would build torch's in its place."""

import inspect

from torch.utils import data

from stoker.torch.loader import DataLoader


def install() -> None:
    """Make Accelerate, and with it the Hugging Face Trainer, build stoker's loader from now on.

    `accelerator.prepare` replaces every loader with a new one, which is otherwise torch's.
    """
    from accelerate import data_loader

    data_loader.DataLoader = DataLoader
    # The arguments that are carried over to the new loader, and their defaults.
    carried = getattr(data_loader, "_PYTORCH_DATALOADER_KWARGS", {})
    torchs = inspect.signature(data.DataLoader).parameters
    for name, parameter in inspect.signature(DataLoader).parameters.items():
        if name not in torchs:
            carried[name] = parameter.default
