"""The kinds of object that pass from one transform to the next."""

import contextlib
import enum
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import numpy.typing as npt
from PIL import Image

Array = npt.NDArray[Any]

#: The modes of the pictures that the core works on.
CORE_MODES = ("L", "RGB", "RGBA", "I;16")


def is_core_picture(sample: object) -> bool:
    return isinstance(sample, Image.Image) and sample.mode in CORE_MODES


def picture_of(pixels: Array) -> Image.Image:
    """A PIL image that owns its pixels."""
    picture = Image.fromarray(pixels)
    # In some modes Pillow borrows the memory, and then refuses `load()[x, y] = value`.
    return picture.copy() if picture.readonly else picture


class Form(enum.Enum):
    """What a step hands on."""

    PICTURE = enum.auto()
    ARRAY = enum.auto()
    TENSOR = enum.auto()
    TV_IMAGE = enum.auto()

    def present(self, array: Array) -> Any:
        """The core's output as an object of this form."""
        if self is Form.ARRAY:
            return array
        if self is Form.PICTURE:
            return picture_of(array)
        from stoker.transforms import tensors as vision_tensors

        return vision_tensors.from_array(array, tv_image=self is Form.TV_IMAGE)


class NotNativeError(Exception):
    """A step has to run as written. The message ends a sentence about that step."""


_converted = ContextVar("converted", default=Form.ARRAY)


def converted_form() -> Form:
    """What `ToTensor` and its like yield at present."""
    return _converted.get()


@contextlib.contextmanager
def yielding_tensors() -> Iterator[None]:
    """Makes stoker's conversions yield tensors, however deep in other code they are called."""
    token = _converted.set(Form.TENSOR)
    try:
        yield
    finally:
        _converted.reset(token)
