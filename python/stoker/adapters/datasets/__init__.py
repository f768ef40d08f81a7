"""Hugging Face Datasets: a `Dataset` is read straight from its Arrow buffers."""

from stoker.adapters.datasets import dataset  # noqa: F401 (it fills the table)
