"""Datasets: records of columns, folders of pictures, and the wrappers of `torch.utils.data`."""
