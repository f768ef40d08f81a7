"""Ranges of values, and changes of dtype."""

import numpy as np
from numpy.typing import ArrayLike

from stoker._util.tensors import AnyArray


def white(dtype: np.dtype[np.generic]) -> int:
    """The value that stands for full intensity."""
    return int(np.iinfo(dtype.name).max) if dtype.kind in "iu" else 1


def as_float(image: AnyArray) -> AnyArray:
    """The same values in the precision that torch would compute in."""
    return image.astype(np.float64 if image.dtype == np.float64 else np.float32, copy=False)


def rounded(result: AnyArray, dtype: np.dtype[np.generic]) -> AnyArray:
    """Floats back in `dtype`, at the nearest value that it has."""
    if dtype.kind in "iu":
        result = np.rint(result).clip(np.iinfo(dtype.name).min, white(dtype))
    return result.astype(dtype, copy=False)


def per_channel(values: ArrayLike, image: AnyArray, name: str) -> AnyArray:
    """One value, or one for each channel, shaped to broadcast over `image`."""
    column = np.asarray(values.tolist() if hasattr(values, "tolist") else values)
    if column.ndim == 1 and len(column) not in (1, image.shape[-3]):
        raise ValueError(
            f"{name} has {len(column)} values, but the number of channels is {image.shape[-3]}"
        )
    return column.reshape(-1, 1, 1) if column.ndim == 1 else column


def cast(image: AnyArray, name: str, scaling: str) -> AnyArray:
    """Converts to the dtype of this name. `scaling` is "none", "divide" or "multiply"."""
    if name == "bfloat16":
        raise TypeError("NumPy has no bfloat16: use stoker.torch.DataLoader, which yields tensors")
    source, target = image.dtype, np.dtype(name)
    if scaling == "none" or source == target or source.kind == target.kind == "f":
        return image.astype(target, copy=False)
    if target.kind == "f":
        floats = as_float(image.astype(target))
        scaled = floats / white(source) if scaling == "divide" else floats * (1 / white(source))
        return scaled.astype(target, copy=False)
    if source.kind == "f":
        if target.itemsize >= max(source.itemsize, 4):
            raise RuntimeError(f"{source} cannot be scaled to {target} without overflow")
        return (as_float(image) * (white(target) + 1 - 1e-3)).astype(source).astype(target)
    gained = white(target).bit_length() - white(source).bit_length()
    return image.astype(target) << gained if gained > 0 else (image >> -gained).astype(target)


def normalize(image: AnyArray, mean: ArrayLike, std: ArrayLike) -> AnyArray:
    """`(image - mean) / std`, in the image's dtype."""
    if image.dtype.kind != "f":
        raise TypeError(f"Normalize takes floats, not {image.dtype}: put ToTensor or ToDtype first")
    if image.ndim < 3:
        raise ValueError(f"Normalize takes shape (..., C, H, W), not {image.shape}")
    divisor = per_channel(std, image, "std").astype(image.dtype)
    if not divisor.all():
        raise ValueError(f"std is zero as {image.dtype}")
    result: AnyArray = image - per_channel(mean, image, "mean").astype(image.dtype)
    result /= divisor
    return result
