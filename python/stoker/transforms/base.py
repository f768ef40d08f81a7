"""What all transforms share: the call on one sample, the description for the core, the repr."""

import enum
import inspect
from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, ClassVar, TypeGuard

import numpy as np
from PIL import Image

from stoker._util.registry import Table
from stoker._util.tensors import AnyArray, is_tensor
from stoker._util.types import Sample, SampleFunction
from stoker.transforms import arrays, operations, pillow
from stoker.transforms.descriptions import Described, Description, Input, Settings
from stoker.transforms.forms import CORE_MODES, picture_of

if TYPE_CHECKING:
    from torch import Tensor

#: A member of a recipe: a transform of stoker's, one of another library, or any callable.
Step = SampleFunction

#: For subclasses of tensor, whether they hold an image, and not labels such as a mask or boxes.
HOLDS_PIXELS: Table[bool] = Table()

#: While a record's transform runs in Python: applies one of stoker's steps to the whole record.
RECORD_CALL: ContextVar[Callable[[Step, Sample], Sample]] = ContextVar("record_call")


class Transform:
    """A transform of one PIL image, or of an array or tensor of shape (..., C, H, W).

    A subclass keeps each argument in an attribute of the same name. The core's step of the same
    name as the class gets `_settings`, and draws the operations for every kind of input.
    """

    #: The name of stoker's class that this one is, or derives from.
    _kind: ClassVar[str]
    #: The names of that class's arguments.
    _arguments: ClassVar[tuple[str, ...]] = ()
    #: The attributes that the repr shows, if those are not the arguments.
    _shown: ClassVar[tuple[str, ...] | None] = None
    #: Whether it turns a picture into a CHW array or tensor.
    _converts: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith("stoker.transforms."):
            cls._kind = cls.__name__
            cls._arguments = tuple(inspect.signature(cls).parameters)
        elif (
            "get_params" in vars(cls)
            and cls.forward is Transform.forward
            and cls.__call__ is Transform.__call__
        ):
            raise TypeError(
                f"{cls.__name__}.get_params would never be called, as stoker draws parameters in "
                "its core: override forward, or derive from torchvision's class"
            )

    def __call__(self, img: Sample) -> Sample:
        if isinstance(img, dict | tuple) and is_stokers(self) and (call := RECORD_CALL.get(None)):
            return call(self, img)
        return self.forward(img)

    def forward(self, img: Sample) -> Sample:
        """Transforms one sample into another of the same type. Calling the transform does this.

        Args:
            img: A PIL image, or an array or tensor of shape (..., C, H, W) or (H, W).

        Raises:
            TypeError: If `img` is anything else, or is a mask, boxes or key points.
            ValueError: If the settings do not fit the image's size, mode or channels.
        """
        if isinstance(img, Image.Image):
            return self._on_picture(img)
        if is_tensor(img):
            self._check_holds_pixels(type(img))
            return self._on_tensor(img)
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

    def _settings(self) -> Settings:
        """The fields of the core's step. They are read anew each time, since users edit them."""
        return {name: getattr(self, name) for name in self._arguments}

    def _steps(self) -> list[Description]:
        return [(self._kind, self._settings())]

    def _describe(self, given: Input) -> Described:
        """The core's steps for this input, and the form of the result."""
        return self._steps(), given.form.plain

    def _operations(self, shape: tuple[int, int, int]) -> list[Description]:
        return operations.draw(self._steps(), shape)

    def _check_holds_pixels(self, kind: type) -> None:
        verdicts = (HOLDS_PIXELS.get(base) for base in kind.__mro__)
        if not next((verdict for verdict in verdicts if verdict is not None), True):
            raise TypeError(
                f"stoker's {self._kind} transforms images only, and would corrupt this "
                f"{kind.__name__}: use the transforms of the library that defines that type, "
                "such as torchvision.transforms.v2"
            )

    def _on_picture(self, picture: Image.Image) -> Image.Image:
        if picture.mode not in CORE_MODES:
            shape = len(picture.getbands()), picture.height, picture.width
            return pillow.apply(self._kind, self._operations(shape), picture)
        try:
            pipeline = operations.pipeline(picture.mode, self._steps())
        except ValueError as error:
            raise ValueError(f"{self._kind} cannot transform this image: {error}") from None
        seed = operations.seed_if(pipeline.is_random)
        return picture_of(operations.run_on_picture(pipeline, picture, seed))

    def _on_tensor(self, tensor: "Tensor") -> "Tensor":
        from stoker.transforms.tensors import through_numpy

        return through_numpy(self._on_array, tensor)

    def _on_array(self, array: AnyArray) -> AnyArray:
        if array.ndim == 2:
            result = self._on_array(array[None])
            return result[0] if len(result) == 1 else result
        if array.ndim < 2:
            raise ValueError(f"{self._kind} takes shape (..., C, H, W), not {array.shape}")
        channels, height, width = array.shape[-3:]
        return self._on_drawn(self._operations((channels, height, width)), array)

    def _on_drawn(self, drawn: list[Description], array: AnyArray) -> AnyArray:
        return arrays.apply(drawn, array)

    def _fields(self) -> Settings:
        shown = self._arguments if self._shown is None else self._shown
        return {name: getattr(self, name) for name in shown}

    def __repr__(self) -> str:
        fields = (
            f"{name}={value.value if isinstance(value, enum.Enum) else value}"
            for name, value in self._fields().items()
        )
        return f"{type(self).__name__}({', '.join(fields)})"


def is_stokers(step: object) -> TypeGuard[Transform]:
    """Whether the very class of `step` is one of stoker's transforms, and no user's subclass."""
    return isinstance(step, Transform) and type(step).__module__.startswith("stoker.transforms.")
