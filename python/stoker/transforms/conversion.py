"""From pictures to CHW arrays, and from one range of values to another."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from stoker._util.tensors import AnyArray, is_tensor
from stoker._util.types import Sample
from stoker.transforms.arguments import Dtype, dtype_name
from stoker.transforms.arrays import values
from stoker.transforms.base import Transform
from stoker.transforms.descriptions import (
    Described,
    Description,
    Input,
    NotNativeError,
    per_channel,
)
from stoker.transforms.forms import PICTURE, Form, converted_form

if TYPE_CHECKING:
    from torch import Tensor


def _channels_first(pixels: AnyArray) -> AnyArray:
    if pixels.ndim not in (2, 3):
        raise ValueError(f"an image should have shape (H, W) or (H, W, C), not {pixels.shape}")
    planes = np.atleast_3d(pixels).transpose(2, 0, 1)
    # Pillow's true is 255, which is no valid bool.
    return (
        planes != 0
        if pixels.dtype == bool
        else planes.astype(pixels.dtype.newbyteorder("="), order="C")
    )


def _float_dtype(form: Form) -> str:
    """The dtype of the values from 0 to 1 that `ToTensor` yields in this form."""
    if not form.is_tensor:
        return "float32"
    import torch

    return dtype_name(torch.get_default_dtype())


class _Conversion(Transform):
    _converts = True

    def _describe(self, given: Input) -> Described:
        return [("to_tensor",)], given.converted


class ToTensor(_Conversion):
    """Turns a PIL image or an HWC array into CHW, with 8-bit values divided by 255.

    The result is a NumPy array. It is a tensor under `stoker.torch`, or if a step of torchvision's
    follows. Divided values are float32 in an array, and of torch's default dtype in a tensor.

    Raises:
        TypeError: When called on anything else.

    Example:
        >>> from PIL import Image
        >>> ToTensor()(Image.new("L", (2, 1), 255))
        array([[[1., 1.]]], dtype=float32)
    """

    def forward(self, img: Sample) -> Sample:
        """Converts the sample `img`."""
        if not isinstance(img, Image.Image | np.ndarray):
            raise TypeError(f"ToTensor takes a PIL image or an array, not {type(img).__name__}")
        mode = getattr(img, "mode", None)
        planes = _channels_first(np.asarray(img.convert("L") if mode == "1" else img))  # type: ignore[union-attr]
        form = converted_form()
        if planes.dtype != np.uint8:
            return form.present(planes.view(np.int16) if mode == "I;16" else planes)
        dtype = _float_dtype(form)
        if dtype == "float32":
            return form.present(values.cast(planes, dtype, "divide"))
        import torch

        return form.present(planes).to(getattr(torch, dtype)).div(255)

    def _describe(self, given: Input) -> Described:
        # As in torchvision, 16-bit values are read as signed, and not scaled.
        is_deep = given.mode == "I;16"
        cast = ("int16", "none") if is_deep else (_float_dtype(given.converted), "divide")
        return [("to_tensor",), ("cast", *cast)], given.converted


class PILToTensor(_Conversion):
    """Turns a PIL image into CHW, with the same values and dtype.

    The result is a NumPy array. It is a tensor under `stoker.torch`, or if a step of torchvision's
    follows.

    Raises:
        TypeError: When called on anything else.

    Example:
        >>> from PIL import Image
        >>> PILToTensor()(Image.new("L", (2, 1), 255))
        array([[[255, 255]]], dtype=uint8)
    """

    def forward(self, img: Sample) -> Sample:
        """Converts the sample `img`."""
        if not isinstance(img, Image.Image):
            raise TypeError(f"PILToTensor takes a PIL image, not {type(img).__name__}")
        return converted_form().present(_channels_first(np.asarray(img)))


class ToImage(_Conversion):
    """Turns a PIL image or an HWC array into CHW, with the same values. Tensors pass through.

    The result is a NumPy array. It is a tensor under `stoker.torch`, or if a step of torchvision's
    follows.

    Raises:
        TypeError: When called on anything else.
    """

    def forward(self, img: Sample) -> Sample:
        """Converts the sample `img`."""
        if is_tensor(img):
            return img
        if not isinstance(img, Image.Image | np.ndarray):
            raise TypeError(
                f"ToImage takes an image, an array or a tensor, not {type(img).__name__}"
            )
        return converted_form().present(_channels_first(np.asarray(img)))

    def _describe(self, given: Input) -> Described:
        return super()._describe(given) if given.form is PICTURE else ([], given.form)


class _OnValues(Transform):
    def _on_picture(self, picture: Image.Image) -> Image.Image:
        raise TypeError(f"{self._kind} does not take a PIL image: put ToTensor or ToImage first")


class _Cast(_OnValues):
    def __init__(self, dtype: Dtype) -> None:
        dtype_name(dtype)
        self.dtype = dtype

    def _scaling(self) -> str:
        return "divide"

    def _steps(self) -> list[Description]:
        return [("cast", dtype_name(self.dtype), self._scaling())]

    def _describe(self, given: Input) -> Described:
        if dtype_name(self.dtype) == "bfloat16" and not given.form.is_tensor:
            raise NotNativeError("needs a tensor, since NumPy has no bfloat16")
        return super()._describe(given)

    def _on_tensor(self, tensor: "Tensor") -> "Tensor":
        from stoker.transforms.tensors import through_numpy

        name = dtype_name(self.dtype)
        if name != "bfloat16":
            cast = functools.partial(values.cast, name=name, scaling=self._scaling())
            return through_numpy(cast, tensor, name)
        if tensor.is_floating_point() or self._scaling() == "none":
            return tensor.bfloat16()
        white, rounded = values.white(tensor.numpy().dtype), tensor.bfloat16()
        return rounded / white if self._scaling() == "divide" else rounded * (1 / white)

    def _on_array(self, array: AnyArray) -> AnyArray:
        return values.cast(array, dtype_name(self.dtype), self._scaling())


class ToDtype(_Cast):
    """Converts an array or tensor to another dtype. PIL images pass through, as in torchvision.

    Args:
        dtype: A dtype of NumPy or torch. `torch.bfloat16` needs tensors, as under `stoker.torch`.
        scale: Whether white stays white, so that 255 becomes 1.0.

    Raises:
        TypeError: If `dtype` is no dtype.

    Example:
        >>> import numpy as np
        >>> ToDtype("float32", scale=True)(np.full((1, 1, 1), 255, np.uint8))
        array([[[1.]]], dtype=float32)
    """

    _shown = ("scale",)

    def __init__(self, dtype: Dtype, scale: bool = False) -> None:
        super().__init__(dtype)
        self.scale = scale

    def _on_picture(self, picture: Image.Image) -> Image.Image:
        return picture

    def _scaling(self) -> str:
        return "multiply" if self.scale else "none"

    def _describe(self, given: Input) -> Described:
        return ([], PICTURE) if given.form is PICTURE else super()._describe(given)


class ConvertImageDtype(_Cast):
    """Converts an array or tensor to another dtype, so that white stays white.

    Args:
        dtype: A dtype of NumPy or torch.

    Raises:
        TypeError: If `dtype` is no dtype, or when called on a PIL image.
    """

    _shown = ()

    def __init__(self, dtype: Dtype = np.float32) -> None:
        super().__init__(dtype)


class Normalize(_OnValues):
    """Maps each channel of a float array or tensor to `(value - mean) / std`.

    Args:
        mean: One value for each channel, or one for all.
        std: Likewise.
        inplace: Accepted as in torchvision, but the input is never changed.

    Raises:
        TypeError: When called on a PIL image or on integers.
        ValueError: When called, if `std` is zero, or the number of values is not that of the
            channels.

    Example:
        >>> import numpy as np
        >>> Normalize([0.5], [0.25])(np.ones((1, 1, 1))).tolist()
        [[[2.0]]]
    """

    _shown = ("mean", "std")

    def __init__(
        self, mean: float | Sequence[float], std: float | Sequence[float], inplace: bool = False
    ) -> None:
        self.mean = mean
        self.std = std
        self.inplace = inplace

    def _on_tensor(self, tensor: "Tensor") -> "Tensor":
        if dtype_name(tensor.dtype) != "bfloat16":
            return super()._on_tensor(tensor)
        import torch

        from stoker.transforms.tensors import through_numpy

        # torch rounds the mean, the std and the difference to bfloat16, and not only the result.
        mean, std = (
            torch.as_tensor(each, dtype=torch.bfloat16).float().numpy()
            for each in (self.mean, self.std)
        )
        centre = functools.partial(values.normalize, mean=mean, std=1)
        scale = functools.partial(values.normalize, mean=0, std=std)
        return through_numpy(scale, through_numpy(centre, tensor))

    def _on_array(self, array: AnyArray) -> AnyArray:
        return values.normalize(array, self.mean, self.std)

    def _steps(self) -> list[Description]:
        return [("normalize", per_channel(self.mean), per_channel(self.std))]
