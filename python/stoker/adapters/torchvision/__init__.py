"""torchvision: its datasets and transforms."""

from stoker.adapters.torchvision import datasets, deferring, transforms  # noqa: F401 (they fill the tables)
