"""torchvision: its datasets and transforms."""

from stoker.adapters.torchvision import (  # noqa: F401 (they fill the tables)
    annotations,
    datasets,
    deferring,
    folders,
    mixing,
    shortcuts,
    transforms,
)
