"""What all transforms share: the call on one sample, and the repr."""

import enum
from typing import Any, ClassVar

import numpy as np
from PIL import Image

from stoker import _core
from stoker._util.tensors import is_tensor
from stoker.transforms import arrays, pillow
from stoker.transforms.descriptions import DESCRIBERS, Description, is_random
from stoker.transforms.forms import CORE_MODES, Array, picture_of
from stoker.transforms.lowering import leading, run_on_picture, seed_if


class Transform:
    """A transform of one PIL image, or of an array or tensor of shape (..., C, H, W)."""

    #: The attributes that the repr shows.
    _shown: ClassVar[tuple[str, ...]] = ()
    #: The name of stoker's class that this one is, or derives from.
    _kind: ClassVar[str]

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith("stoker.transforms."):
            cls._kind = cls.__name__
        elif (
            "get_params" in vars(cls)
            and cls.forward is Transform.forward
            and cls.__call__ is Transform.__call__
        ):
            raise TypeError(
                f"{cls.__name__}.get_params would never be called, as stoker draws parameters in "
                "its core: override forward, or derive from torchvision's class"
            )

    def __call__(self, img: Any) -> Any:
        return self.forward(img)

    def forward(self, img: Any) -> Any:
        """Transforms one sample into another of the same type."""
        if isinstance(img, Image.Image):
            return self._on_picture(img)
        if is_tensor(img):
            from stoker.transforms import tensors as vision_tensors

            return vision_tensors.through_numpy(self._on_array, img)
        if not isinstance(img, np.ndarray):
            raise TypeError(
                f"{self._kind} takes a PIL image, an array or a tensor, not {type(img).__name__}"
            )
        if img.ndim == 3 and img.shape[2] == 3 and img.shape[0] > 4:
            raise ValueError(
                f"{self._kind} takes CHW arrays, but shape {img.shape} looks like HWC: "
                "put ToImage or ToTensor first"
            )
        return self._on_array(img)

    def _operations(self, shape: tuple[int, int, int]) -> list[Description]:
        steps = [DESCRIBERS[self._kind](self)]
        return _core.draw_operations(steps, shape, seed_if(is_random(steps)))

    def _on_picture(self, picture: Image.Image) -> Image.Image:
        if picture.mode not in CORE_MODES:
            shape = len(picture.getbands()), picture.height, picture.width
            return pillow.apply(self._kind, self._operations(shape), picture)
        steps = [DESCRIBERS[self._kind](self)]
        pipeline, refusal = leading(picture.mode, [steps])
        if refusal is not None:
            raise ValueError(f"{self._kind} cannot transform this image: {refusal[1]}")
        pixels = run_on_picture(pipeline, picture, seed_if(is_random(steps)))
        return picture_of(pixels)

    def _on_array(self, array: Array) -> Array:
        if array.ndim == 2:
            result = self._on_array(array[None])
            return result[0] if len(result) == 1 else result
        if array.ndim < 2:
            raise ValueError(f"{self._kind} takes shape (..., C, H, W), not {array.shape}")
        channels, height, width = array.shape[-3:]
        return arrays.apply(self._operations((channels, height, width)), array)

    def _fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._shown}

    def __repr__(self) -> str:
        fields = (
            f"{name}={value.value if isinstance(value, enum.Enum) else value}"
            for name, value in self._fields().items()
        )
        return f"{type(self).__name__}({', '.join(fields)})"
