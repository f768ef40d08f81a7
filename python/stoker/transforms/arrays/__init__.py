"""Operations on arrays of shape (..., C, H, W), as torchvision defines them for tensors.

The core draws the parameters. It also does the work where a pipeline starts from a picture and
the step is native on tensors; all other arrays come here.
"""

from collections.abc import Callable, Sequence

import numpy as np

from stoker._util.tensors import AnyArray
from stoker.transforms.arrays import color, geometry, resizing, warps
from stoker.transforms.arrays.values import as_float
from stoker.transforms.descriptions import Description


def _mix(
    image: AnyArray, weights: Sequence[float], chains: Sequence[Sequence[Description]]
) -> AnyArray:
    """The weighted sum of the image and of each chain's result."""
    total = weights[0] * as_float(image)
    for weight, chain in zip(weights[1:], chains, strict=True):
        total += weight * as_float(apply(chain, image))
    return total.astype(image.dtype)


_OPERATIONS: dict[str, Callable[..., AnyArray]] = {
    "crop": geometry.crop,
    "pad": geometry.pad,
    "erase": geometry.erase,
    "hflip": lambda image: image[..., ::-1],
    "vflip": lambda image: image[..., ::-1, :],
    "resize": resizing.resize,
    "affine": warps.affine,
    "rotate": warps.rotate,
    "perspective": warps.perspective,
    "rgb_to_grayscale": color.grayscale,
    "adjust_brightness": color.brightness,
    "adjust_contrast": color.contrast,
    "adjust_saturation": color.saturation,
    "adjust_hue": color.hue,
    "adjust_sharpness": color.sharpness,
    "posterize": color.posterize,
    "solarize": color.solarize,
    "invert": color.invert,
    "permute_channels": lambda image, order: image[..., order, :, :],
    "autocontrast": color.autocontrast,
    "equalize": color.equalize,
    "gaussian_blur": color.blur,
    "mix": _mix,
}


def apply(operations: Sequence[Description], image: AnyArray) -> AnyArray:
    """The contiguous result of `operations`. `image` is left as it is."""
    for name, *arguments in operations:
        image = _OPERATIONS[name](image, *arguments)
    # A reversed axis of length 1 counts as contiguous, but torch refuses its stride.
    return image.copy() if min(image.strides) < 0 else np.ascontiguousarray(image)
