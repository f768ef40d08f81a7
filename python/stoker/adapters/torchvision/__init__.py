"""torchvision: its datasets and transforms."""

from stoker.adapters.torchvision import datasets, transforms  # noqa: F401 (they fill the tables)
