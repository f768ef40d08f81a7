"""From pictures to CHW arrays, and from one range of values to another."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from stoker._util.tensors import is_tensor
from stoker.transforms.arguments import dtype_name
from stoker.transforms.arrays import values
from stoker.transforms.base import Transform
from stoker.transforms.descriptions import DESCRIBERS
from stoker.transforms.forms import Array, converted_form


def _channels_first(pixels: Array) -> Array:
    if pixels.ndim not in (2, 3):
        raise ValueError(f"an image should have shape (H, W) or (H, W, C), not {pixels.shape}")
    planes = np.atleast_3d(pixels).transpose(2, 0, 1)
    # Pillow's true is 255, which is no valid bool.
    return (
        planes != 0
        if pixels.dtype == bool
        else planes.astype(pixels.dtype.newbyteorder("="), order="C")
    )


class ToTensor(Transform):
    """Turns a PIL image or an HWC array into CHW. 8-bit values become float32, divided by 255.

    The result is a NumPy array, and a tensor under `stoker.torch`.
    """

    def forward(self, img: Any) -> Any:
        """Converts one sample."""
        if not isinstance(img, Image.Image | np.ndarray):
            raise TypeError(f"ToTensor takes a PIL image or an array, not {type(img).__name__}")
        mode = getattr(img, "mode", None)
        planes = _channels_first(np.asarray(img.convert("L") if mode == "1" else img))  # type: ignore[union-attr]
        if planes.dtype == np.uint8:
            planes = values.cast(planes, "float32", "divide")
        elif mode == "I;16":
            planes = planes.view(np.int16)
        return converted_form().present(planes)


class PILToTensor(Transform):
    """Turns a PIL image into CHW, with the same values and dtype."""

    def forward(self, img: Any) -> Any:
        """Converts one sample."""
        if not isinstance(img, Image.Image):
            raise TypeError(f"PILToTensor takes a PIL image, not {type(img).__name__}")
        return converted_form().present(_channels_first(np.asarray(img)))


class ToImage(Transform):
    """Turns a PIL image or an HWC array into CHW, with the same values. Tensors pass through."""

    def forward(self, img: Any) -> Any:
        """Converts one sample."""
        if is_tensor(img):
            return img
        if not isinstance(img, Image.Image | np.ndarray):
            raise TypeError(
                f"ToImage takes an image, an array or a tensor, not {type(img).__name__}"
            )
        return converted_form().present(_channels_first(np.asarray(img)))


class _OnValues(Transform):
    def _on_picture(self, picture: Image.Image) -> Image.Image:
        raise TypeError(f"{self._kind} does not take a PIL image: put ToTensor or ToImage first")


class _Cast(_OnValues):
    def __init__(self, dtype: Any) -> None:
        dtype_name(dtype)
        self.dtype = dtype

    def forward(self, img: Any) -> Any:
        """Converts one sample."""
        if not is_tensor(img):
            return super().forward(img)
        from stoker.transforms import tensors as vision_tensors

        _, name, scaling = DESCRIBERS[self._kind](self)
        carrier = "float32" if name == "bfloat16" else name
        cast = functools.partial(values.cast, name=carrier, scaling=scaling)
        return vision_tensors.through_numpy(cast, img, name)

    def _on_array(self, array: Array) -> Array:
        return values.cast(array, *DESCRIBERS[self._kind](self)[1:])


class ToDtype(_Cast):
    """Converts to a `dtype` of NumPy or torch. With `scale`, white stays white: 255 becomes 1.0.

    PIL images pass through, as in torchvision.
    """

    _shown = ("scale",)

    def __init__(self, dtype: Any, scale: bool = False) -> None:
        super().__init__(dtype)
        self.scale = scale

    def _on_picture(self, picture: Image.Image) -> Image.Image:
        return picture


class ConvertImageDtype(_Cast):
    """Converts to a `dtype` of NumPy or torch, so that white stays white."""

    def __init__(self, dtype: Any = np.float32) -> None:
        super().__init__(dtype)


class Normalize(_OnValues):
    """Maps each channel of a float image to `(value - mean) / std`.

    The input is never changed, whatever `inplace` is.
    """

    _shown = ("mean", "std")

    def __init__(
        self, mean: float | Sequence[float], std: float | Sequence[float], inplace: bool = False
    ) -> None:
        self.mean = mean
        self.std = std
        self.inplace = inplace

    def _on_array(self, array: Array) -> Array:
        return values.normalize(array, self.mean, self.std)
