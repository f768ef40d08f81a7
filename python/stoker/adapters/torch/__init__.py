"""torch: its datasets, samplers, collation and workers."""

from stoker.adapters.torch import collation, datasets, samplers  # noqa: F401 (they fill the tables)
