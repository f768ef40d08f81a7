"""torchvision: its datasets and transforms."""

from stoker.adapters.torchvision import datasets, deferring, mixing, transforms  # noqa: F401 (they fill the tables)
