"""The functions of Pillow that are replaced while pictures are deferred.

Only those of Pillow's own methods that are listed here ever see a `LazyCore`. To anyone else, and
so to all C code, `image.im` gives real pixels.
"""

import dis
import functools
import sys
from collections.abc import Callable, Mapping, Sequence
from types import CodeType, FrameType
from typing import TypeGuard

import numpy as np
from PIL import Image, ImageFile, ImageOps

from stoker.adapters.pillow import blending, files, patches
from stoker.adapters.pillow.lazy_core import MIN_ADOPTED_PIXELS, LazyCore, adopted, forced
from stoker.adapters.pillow.operations import MAX_SIDE, MODES, Unchecked, checked_size
from stoker.adapters.pillow.patches import Attribute
from stoker.adapters.pillow.pixels import ImagingCore, Pixels, Size, imaging, new_core
from stoker.adapters.pillow.scope import current_scope
from stoker.transforms.descriptions import Description

Locals = Mapping[str, Unchecked]

_CORE_CLASS = type(new_core("L", (1, 1)))


def _draws_on_one_color(names: Locals) -> bool:
    canvas = names["self"]
    # Pillow swaps a read-only canvas for a real copy, after it has taken what it will draw.
    return type(canvas._im) is LazyCore and canvas._im.is_solid and not canvas.readonly


def _has_builtin_filter(names: Locals) -> bool:
    return type(names["filter"]).__module__ == "PIL.ImageFilter"


# By qualified name, the functions of Pillow that only call methods of the C object. A condition is
# for those that may also hand it to C code, or to the user's.
_LAZY_CALLERS: dict[str, Callable[[Locals], bool] | None] = {
    **dict.fromkeys(f"Image.{name}" for name in ("load", "copy", "convert", "crop", "transpose")),
    **dict.fromkeys(f"Image.{name}" for name in ("resize", "thumbnail", "point", "getpalette")),
    **dict.fromkeys(("blend", "exif_transpose", "ImageFile.load")),
    "Image.filter": _has_builtin_filter,
    "Image.histogram": lambda names: names["mask"] is None,
    "Image.paste": _draws_on_one_color,
    "Image.__transformer": _draws_on_one_color,
}
_PILLOW_GLOBALS = {id(vars(module)) for module in (Image, ImageFile, ImageOps)}


def _pillow_caller(frame: FrameType) -> str | None:
    return frame.f_code.co_qualname if id(frame.f_globals) in _PILLOW_GLOBALS else None


def _wrap_im(original: property) -> property:
    get_real, set_real = original.fget, original.fset
    assert get_real is not None and set_real is not None

    @functools.wraps(get_real)
    def get_core(image: Image.Image) -> ImagingCore:
        core: ImagingCore = get_real(image)
        frame = sys._getframe(1)
        name = _pillow_caller(frame)
        if type(core) is not LazyCore:
            return _Adopting(core) if name and _would_adopt(name, frame) else core
        if core.real is None and name in _LAZY_CALLERS and current_scope():
            condition = _LAZY_CALLERS[name]
            if name == "Image.load":
                return _Loading(core)
            if (condition is None or condition(frame.f_locals)) and _is_safe(name):
                return core
        image._im = real = core.force()
        return real

    def set_core(image: Image.Image, core: ImagingCore) -> None:
        if type(core) is LazyCore and (scope := current_scope()):
            scope.track(image)
            set_real(image, core)
        else:
            set_real(image, core.make_real() if type(core) is LazyCore else core)

    return property(get_core, set_core)


def _is_safe(caller: str) -> bool:
    """`Image.blend` hands its pictures straight to a function, which has to be the replacement."""
    return caller != "blend" or imaging.blend.__module__ == __name__


def _would_adopt(caller: str, frame: FrameType) -> bool:
    if caller not in ("Image.resize", "Image.filter") or current_scope() is None:
        return False
    names = frame.f_locals
    if caller == "Image.resize":
        return bool(names["resample"] != Image.Resampling.NEAREST)
    return _has_builtin_filter(names)


class _Adopting:
    """Real pixels in front of a costly call, for which they are copied to the core."""

    __slots__ = ("_core",)

    def __init__(self, core: ImagingCore) -> None:
        self._core = core

    def __getattr__(self, name: str) -> Unchecked:
        core = self._core
        if name in ("resize", "filter", "gaussian_blur", "box_blur") and (pixels := adopted(core)):
            core = LazyCore(core.mode, core.size, pixels)
        return getattr(core, name)


class _Loading:
    """What `Image.load` sees. Nearly every method calls that, and drops its result."""

    __slots__ = ("_core",)

    def __init__(self, core: LazyCore) -> None:
        self._core = core

    def __getattr__(self, name: str) -> Unchecked:
        return getattr(self._core, name)

    def pixel_access(self, readonly: int) -> object:
        frame: FrameType | None = sys._getframe(1)
        while frame is not None and frame.f_code.co_name == "load" and _passes_result_on(frame):
            frame = frame.f_back
        if frame is not None and (
            _pillow_caller(frame) in _LAZY_CALLERS or _drops_result(frame.f_code, frame.f_lasti)
        ):
            return None
        return self._core.force().pixel_access(readonly)


def _passes_result_on(frame: FrameType) -> bool:
    return frame.f_globals is globals() or _pillow_caller(frame) is not None


@functools.lru_cache(maxsize=256)
def _drops_result(code: CodeType, offset: int) -> bool:
    """Whether the call at this place is a statement of its own."""
    later = (step.opname for step in dis.get_instructions(code) if step.offset > offset)
    return next(later, None) == "POP_TOP"


def _wrap_load(original: Attribute) -> Attribute:
    @functools.wraps(original)
    def load(image: ImageFile.ImageFile) -> object:
        if image.tile and image._im is not None:
            # After `seek`, Pillow's decoder writes the next frame over the last one.
            image._im = forced(image._im)
        if image.tile and (scope := current_scope()) and is_patched():
            files.defer_decoding(image, scope, original)
        return original(image)

    return load


def is_patched() -> bool:
    """False if somebody else has replaced `Image.im`, which would then give out a `LazyCore`."""
    return getattr(vars(Image.Image)["im"].fset, "__module__", None) == __name__


def is_pillows_own(image: object) -> TypeGuard[Image.Image]:
    """False for a subclass from elsewhere, which may have its own idea of its pixels."""
    return isinstance(image, Image.Image) and type(image).__module__.startswith("PIL.")


def lazy_pixels(image: object) -> Pixels | None:
    """A picture's pixels, if they are still to be computed. A file is loaded first."""
    if not is_pillows_own(image):
        return None
    if type(image) is not Image.Image:
        image.load()
    core: ImagingCore = image._im
    is_lazy = type(core) is LazyCore and core.mode == image.mode and core.mode != "RGBa"
    return core.pixels if is_lazy else None


def lazy_image(pixels: Pixels) -> Image.Image:
    core: ImagingCore = LazyCore(pixels.mode, pixels.size, pixels)
    return Image.Image()._new(core)


def holds_lazy_pixels(image: Image.Image) -> bool:
    """Unlike `lazy_pixels`, this loads no file."""
    core: ImagingCore = image._im
    return type(core) is LazyCore and core.pixels is not None


def can_derive(image: object) -> TypeGuard[Image.Image]:
    """Whether `derive` takes this picture, and loading it would keep its mode and size."""
    if not is_pillows_own(image) or image.mode not in MODES:
        return False
    width, height = image.size
    if not 0 < min(width, height) <= max(width, height) <= MAX_SIDE:
        return False
    if getattr(image, "tile", None):
        return image.format in ("JPEG", "MPO", "PNG")
    # Real pixels are copied to the core, all of them. Pillow is quicker to crop a large picture.
    is_real = type(image._im) is _CORE_CLASS
    return width * height <= 1 << 20 if is_real else holds_lazy_pixels(image)


def derive(
    image: Image.Image, size: Size, operations: Sequence[Description], keeps_info: bool
) -> Image.Image:
    """A lazy picture of this size: `image` after operations that the core is sure to accept."""
    mode = image.mode

    def replay(core: ImagingCore) -> ImagingCore:
        return Pixels(mode, size, Pixels.of_core(core), operations, None).to_core()

    pixels = lazy_pixels(image) or Pixels.of_core(image.im)
    core: ImagingCore = LazyCore(mode, size, pixels.then(mode, size, operations, replay))
    return (image if keeps_info else Image.Image())._new(core)


def _wrap_tobytes(original: Attribute) -> Attribute:
    @functools.wraps(original)
    def tobytes(image: Image.Image, *arguments: Unchecked, **keywords: Unchecked) -> object:
        if not (arguments or keywords) and current_scope() and (pixels := lazy_pixels(image)):
            return pixels.to_bytes()
        return original(image, *arguments, **keywords)

    return tobytes


def _wrap_canvas(original: Attribute) -> Attribute:
    """For the two functions with which `Image.new` makes a picture of one colour."""

    def make(mode: Unchecked, size: Unchecked, *color: Unchecked) -> ImagingCore:
        if current_scope() and _pillow_caller(sys._getframe(1)) == "new" and is_patched():
            sides = checked_size(size)
            if sides and mode in (*MODES, "P"):
                return LazyCore(mode, sides, None, original(mode, (1, 1), *color))
        return original(mode, size, *color)

    return make


def _wrap_blend(original: Attribute) -> Attribute:
    def blend(base: ImagingCore, image: ImagingCore, factor: Unchecked) -> ImagingCore:
        lazy = blending.blend(base, image, factor)
        return original(forced(base), forced(image), factor) if lazy is None else lazy

    return blend


def _wrap_frombuffer(original: Attribute) -> Attribute:
    """`Image.fromarray` calls this. Of RGB it makes a copy, and other modes share the memory."""

    @functools.wraps(original)
    def frombuffer(*arguments: Unchecked, **keywords: Unchecked) -> object:
        scope = current_scope()
        if scope and _pillow_caller(sys._getframe(1)) == "fromarray" and is_patched():
            mode, size, data, *layout = arguments
            is_packed = mode == "RGB" and layout == ["raw", "RGB", 0, 1] and checked_size(size)
            if is_packed and size[0] * size[1] >= MIN_ADOPTED_PIXELS and type(data) in _BUFFERS:
                copy = data if type(data) is bytes else data.tobytes()
                if len(copy) == size[0] * size[1] * 3:
                    scope.count_picture()
                    return lazy_image(Pixels.of_bytes(mode, size, copy))
        return original(*arguments, **keywords)

    return frombuffer


_BUFFERS = (bytes, np.ndarray, np.memmap)

patches.declare("PIL.Image", "Image.im", _wrap_im)
patches.declare("PIL.Image", "Image.tobytes", _wrap_tobytes)
patches.declare("PIL.Image", "core.blend", _wrap_blend)
patches.declare("PIL.Image", "core.fill", _wrap_canvas)
patches.declare("PIL.Image", "core.new", _wrap_canvas)
patches.declare("PIL.Image", "frombuffer", _wrap_frombuffer)
patches.declare("PIL.ImageFile", "ImageFile.load", _wrap_load)
