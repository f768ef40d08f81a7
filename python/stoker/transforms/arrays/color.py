"""Changes of colour and sharpness, in floats. Integer results are truncated, as in torchvision."""

from collections.abc import Sequence

import numpy as np

from stoker._util.tensors import AnyArray
from stoker.transforms.arrays.geometry import crop, pad
from stoker.transforms.arrays.values import as_float, cast, rounded, white


def _is_gray(image: AnyArray) -> bool:
    if image.shape[-3] not in (1, 3):
        raise TypeError(f"a change of colour takes 1 or 3 channels, not {image.shape[-3]}")
    return bool(image.shape[-3] == 1)


def _luma(image: AnyArray) -> AnyArray:
    if _is_gray(image):
        return image
    red, green, blue = np.split(as_float(image), 3, -3)
    luma: AnyArray = 0.2989 * red + 0.587 * green + 0.114 * blue
    return luma.astype(image.dtype)


def _clamped(result: AnyArray, like: AnyArray) -> AnyArray:
    return result.clip(0, white(like.dtype)).astype(like.dtype, copy=False)


def _blend(image: AnyArray, base: AnyArray, factor: float) -> AnyArray:
    return _clamped(factor * as_float(image) + (1 - factor) * as_float(base), image)


def grayscale(image: AnyArray, channels: int) -> AnyArray:
    """The luma, in each of `channels`."""
    return _luma(image).repeat(channels, -3)


def brightness(image: AnyArray, factor: float) -> AnyArray:
    """Moves away from black."""
    return _clamped(factor * as_float(image), image)


def contrast(image: AnyArray, factor: float) -> AnyArray:
    """Moves away from the mean gray."""
    return _blend(image, as_float(_luma(image)).mean((-2, -1), keepdims=True), factor)


def saturation(image: AnyArray, factor: float) -> AnyArray:
    """Moves away from each pixel's gray."""
    return image if _is_gray(image) else _blend(image, _luma(image), factor)


def hue(image: AnyArray, turn: float) -> AnyArray:
    """Turns the hue by a share of the circle."""
    if _is_gray(image):
        return image
    unit = cast(image, "float32", "divide")
    red, green, blue = np.split(unit, 3, -3)
    peak = unit.max(-3, keepdims=True)
    chroma = peak - unit.min(-3, keepdims=True)
    scaled = np.select(
        [red == peak, green == peak],
        [green - blue, blue - red + 2 * chroma],
        red - green + 4 * chroma,
    )
    sixths = scaled / np.where(chroma == 0, 1, chroma) + 6 * turn
    # Each channel is at its peak for a third of the circle, and at its low for the opposite third.
    phase = sixths + np.array([5, 3, 1], np.float32)[:, None, None]
    phase -= 6 * np.floor(phase / 6)
    turned = peak - chroma * np.minimum(phase, 4 - phase).clip(0, 1)
    return cast(turned.clip(0, 1), image.dtype.name, "divide")


def sharpness(image: AnyArray, factor: float) -> AnyArray:
    """Moves away from a 3x3 smoothing. The outermost pixels stay as they are."""
    height, width = (side - 2 for side in image.shape[-2:])
    if min(height, width) < 1:
        return image
    floats = as_float(image)
    around = [crop(floats, y, x, height, width) for y in range(3) for x in range(3)]
    smooth = rounded(sum(around, 4 * around[4]) / 13, image.dtype)
    result = image.copy()
    result[..., 1:-1, 1:-1] = _blend(image[..., 1:-1, 1:-1], smooth, factor)
    return result


def posterize(image: AnyArray, bits: int) -> AnyArray:
    """Keeps the highest bits."""
    if image.dtype.kind == "f":
        return np.floor(image * 2**bits).clip(0, 2**bits - 1) / 2**bits  # type: ignore[no-any-return]
    dropped = max(white(image.dtype).bit_length() - bits, 0)
    return image >> dropped << dropped


def solarize(image: AnyArray, threshold: float, scale: int = 255) -> AnyArray:
    """Inverts the values from `threshold` up, on a scale on which white is `scale`."""
    return np.where(image >= threshold * (white(image.dtype) / scale), invert(image), image)


def invert(image: AnyArray) -> AnyArray:
    """The negative."""
    return white(image.dtype) - image


def autocontrast(image: AnyArray) -> AnyArray:
    """Stretches each channel to the whole range."""
    floats, top = as_float(image), white(image.dtype)
    low = floats.min((-2, -1), keepdims=True)
    span = floats.max((-2, -1), keepdims=True) - low
    stretched = (floats - low) * (top / np.where(span == 0, 1, span))
    return _clamped(np.where(span == 0, floats, stretched), image)


def equalize(image: AnyArray) -> AnyArray:
    """Flattens each channel's histogram, at 8 bits."""
    levels = cast(image, "uint8", "multiply").copy()
    for plane in levels.reshape(-1, *levels.shape[-2:]):
        counts = np.bincount(plane.ravel())
        if step := counts[:-1].sum() // 255:
            plane[...] = np.minimum((counts.cumsum() - counts + step // 2) // step, 255)[plane]
    return cast(levels, image.dtype.name, "multiply")


def blur(image: AnyArray, kernel: Sequence[int], sigma: float) -> AnyArray:
    """A Gaussian blur with a kernel of (width, height), and mirrored edges."""
    result = pad(as_float(image), [side // 2 for side in kernel] * 2, (), "reflect")
    for axis, side in zip((-1, -2), kernel, strict=True):
        density = np.exp(-0.5 * ((np.arange(side) - side // 2) / sigma) ** 2)
        lines, length = result.swapaxes(axis, -1), image.shape[axis]
        total = np.zeros_like(lines[..., :length])
        for at, weight in enumerate((density / density.sum()).tolist()):
            total += weight * lines[..., at : at + length]
        result = total.swapaxes(axis, -1)
    return rounded(result, image.dtype)
