"""The kinds of object that pass from one transform to the next."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass

from PIL import Image

from stoker._util.tensors import AnyArray, to_tensor
from stoker._util.types import Sample

#: The modes of the pictures that the core works on.
CORE_MODES = ("L", "RGB", "RGBA", "I;16")


def is_core_picture(sample: object) -> bool:
    return isinstance(sample, Image.Image) and sample.mode in CORE_MODES


def picture_of(pixels: AnyArray) -> Image.Image:
    """A PIL image that owns its pixels."""
    picture = Image.fromarray(pixels)
    # In some modes Pillow borrows the memory, and then refuses `load()[x, y] = value`.
    return picture.copy() if picture.readonly else picture


@dataclass(frozen=True, eq=False)
class Form:
    """A kind of object that a step hands on. Adapters add their library's kinds of tensor."""

    #: Turns the core's output into an object of this kind.
    present: Callable[[AnyArray], Sample]
    is_tensor: bool = False

    @property
    def plain(self) -> "Form":
        """The form after a step that does not keep subclasses of tensor."""
        return TENSOR if self.is_tensor else self


PICTURE = Form(picture_of)
ARRAY = Form(lambda array: array)
TENSOR = Form(to_tensor, is_tensor=True)

_converted = ContextVar("converted", default=ARRAY)


def converted_form() -> Form:
    """What `ToTensor` and its like yield at present."""
    return _converted.get()


@contextlib.contextmanager
def yielding_tensors() -> Iterator[None]:
    """Makes stoker's conversions yield tensors, however deep in other code they are called."""
    token = _converted.set(TENSOR)
    try:
        yield
    finally:
        _converted.reset(token)
