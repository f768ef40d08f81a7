"""The stand-in for Pillow's C object, which records the calls that the core can do exactly."""

import sys
from collections.abc import Callable
from types import FrameType

from stoker.adapters.pillow import operations, verification
from stoker.adapters.pillow.operations import MODES, Step, Unchecked
from stoker.adapters.pillow.pixels import (
    ImagingCore,
    Pixels,
    Replay,
    Size,
    core_bytes,
    core_from_bytes,
    filled,
    new_core,
)
from stoker.adapters.pillow.scope import current_scope

# Real pixels are copied to the core for a costly call, if there are at least this many.
MIN_ADOPTED_PIXELS = 48 * 48
_NEAREST = 0
_AFFINE = 0
_PALETTE_METHODS = frozenset(
    {"getpalette", "getpalettemode", "putpalette", "putpalettealpha", "putpalettealphas"}
)
# The frames of these lie between a call of the user's and the moment that it needs pixels.
_INNER_PACKAGES = ("PIL", "stoker.adapters")


class LazyCore:
    """Is in one of three states: `pixels` still to be computed, one colour, or `real`.

    A call that it does not know makes it real. From then on it passes all calls on.
    """

    __slots__ = ("mode", "pixels", "real", "size", "swatch")
    readonly = 0

    def __init__(
        self, mode: str, size: Size, pixels: Pixels | None = None, swatch: ImagingCore = None
    ) -> None:
        self.mode, self.size, self.pixels = mode, size, pixels
        # One real pixel. It holds the palette in mode "P", and without `pixels` the colour.
        self.swatch = swatch
        self.real: ImagingCore = None

    @property
    def bands(self) -> int:
        return len(self.mode)

    @property
    def is_solid(self) -> bool:
        return self.pixels is None and self.real is None

    def make_real(self) -> ImagingCore:
        if self.real is None:
            pixels = self.pixels
            if pixels is None:
                made = self.swatch.resize(self.size, _NEAREST)
            elif self.mode == "P":
                made = filled(self.swatch.resize(self.size, _NEAREST), pixels.to_bytes())
            else:
                made = pixels.to_core()
            # Another thread may have got here first, and edited its result since.
            self.real, self.pixels = made if self.real is None else self.real, None
        return self.real

    def force(self) -> ImagingCore:
        """As `make_real`, for a call that cannot be deferred. `stats()` will name it."""
        if self.pixels is not None and (scope := current_scope()):
            scope.counts.note(_describe_call(sys._getframe(1)))
        return self.make_real()

    def __getattr__(self, name: str) -> Unchecked:
        if name in _PALETTE_METHODS and self.mode == "P" and self.real is None:
            return getattr(self.swatch, name)
        if name == "getpalettemode" and self.real is None:
            # Any picture of this mode raises Pillow's error for the missing palette.
            return new_core(self.mode, (1, 1)).getpalettemode
        return getattr(self.force(), name)

    def copy(self) -> ImagingCore:
        return self._derived(self.pixels) if self.real is None else self.real.copy()

    def convert(self, mode: Unchecked, *arguments: Unchecked) -> ImagingCore:
        if self.is_solid and mode in MODES:
            return LazyCore(mode, self.size, None, self.swatch.convert(mode, *arguments))
        if self.mode == "P" and self.pixels is not None and mode in ("L", "RGB"):
            return self._look_up_palette(mode)
        translate = operations.convert if self.mode != "P" and len(arguments) < 2 else None
        return self._call("convert", translate, mode, *arguments)

    def crop(self, box: Unchecked) -> ImagingCore:
        return self._call("crop", operations.crop, box)

    def resize(self, size: Unchecked, resample: Unchecked, box: Unchecked) -> ImagingCore:
        return self._call("resize", operations.resize, size, resample, box)

    def transpose(self, method: Unchecked) -> ImagingCore:
        return self._call("transpose", operations.transpose, method)

    def point(self, table: Unchecked, mode: Unchecked) -> ImagingCore:
        return self._call("point", operations.point if self.mode != "P" else None, table, mode)

    def filter(self, *arguments: Unchecked) -> ImagingCore:
        is_known = self.mode != "P" and len(arguments) == 4
        return self._call("filter", operations.kernel_filter if is_known else None, *arguments)

    def gaussian_blur(self, radii: Unchecked) -> ImagingCore:
        translate = operations.gaussian_blur if self.mode != "P" else None
        return self._call("gaussian_blur", translate, radii)

    def box_blur(self, radii: Unchecked) -> ImagingCore:
        return self._call("box_blur", operations.box_blur if self.mode != "P" else None, radii)

    def histogram(self) -> list[int]:
        pixels = self.pixels
        if pixels is None or pixels.mode not in MODES:
            return self.force().histogram()  # type: ignore[no-any-return]
        return pixels.histogram()

    def paste(self, source: Unchecked, box: Unchecked, *mask: Unchecked) -> None:
        if self.is_solid and not mask and (pixels := self._pixels_in_my_mode(source)):
            step = operations.paste_on_color(pixels, self.size, box, self._color())
            if self._become(pixels, step, lambda canvas, core: canvas.paste(core, box)):
                return
        self.force().paste(*map(forced, (source, box, *mask)))

    def transform(
        self, box: Unchecked, source: Unchecked, method: Unchecked, *arguments: Unchecked
    ) -> None:
        is_affine = self.is_solid and method == _AFFINE and box == (0, 0, *self.size)
        if is_affine and len(arguments) == 3 and (pixels := self._pixels_in_my_mode(source, True)):
            matrix, resample, clears = arguments
            color = [0] * self.bands if clears else self._color()
            step = operations.affine(pixels, self.size, matrix, resample, color)
            if step is not None:
                # The user may refill the list.
                kept = method, tuple(matrix), resample, clears
                if self._become(pixels, step, lambda to, core: to.transform(box, core, *kept)):
                    # Pillow hands the palette on.
                    self.swatch = source.swatch.copy() if self.mode == "P" else None
                    return
        self.force().transform(box, forced(source), method, *arguments)

    def _color(self) -> list[int]:
        return list(core_bytes(self.swatch))

    def _pixels_in_my_mode(self, source: Unchecked, adopts: bool = False) -> Pixels | None:
        if getattr(source, "mode", None) != self.mode:
            return None
        if type(source) is LazyCore:
            return source.pixels
        return adopted(source) if adopts else None

    def _become(
        self, pixels: Pixels, step: Step | None, draw: Callable[[ImagingCore, ImagingCore], None]
    ) -> bool:
        """Turn from one colour into what `draw(canvas, pixels)` makes of that, if possible."""
        swatch, size = core_from_bytes(pixels.mode, (1, 1), bytes(self._color())), self.size

        def replay(core: ImagingCore) -> ImagingCore:
            draw(canvas := swatch.resize(size, _NEAREST), core)
            return canvas

        self.pixels = defer(pixels, step, replay)
        return self.pixels is not None

    def _look_up_palette(self, mode: str) -> ImagingCore:
        indices = filled(self.swatch.resize((256, 1), _NEAREST), bytes(range(256)))
        colors = core_bytes(indices.convert(mode))
        table = [value for band in range(len(mode)) for value in colors[band :: len(mode)]]
        gray = LazyCore("L", self.size, self.pixels)
        return (gray if mode == "L" else gray.convert(mode)).point(table, None)

    def _call(
        self, name: str, translate: Callable[..., Step | None] | None, *arguments: Unchecked
    ) -> ImagingCore:
        """Record a call that gives a new picture or, failing that, let Pillow make it."""
        pixels = self.pixels
        if pixels is not None and translate is not None:
            step = translate(pixels, *arguments)
            # The user may refill a list before it is replayed.
            kept = [each.copy() if type(each) is list else each for each in arguments]
            result = defer(pixels, step, lambda core: getattr(core, name)(*kept))
            if result is not None:
                return self._derived(result)
        return getattr(self.force(), name)(*arguments)

    def _derived(self, pixels: Pixels | None) -> "LazyCore":
        swatch = self.swatch.copy() if self.mode == "P" or pixels is None else None
        if pixels is None:
            return LazyCore(self.mode, self.size, None, swatch)
        return LazyCore("P" if self.mode == "P" else pixels.mode, pixels.size, pixels, swatch)


def defer(pixels: Pixels, step: Step | None, replay: Replay) -> Pixels | None:
    """The pixels after a step, or None if Pillow has to do it."""
    if step is None or current_scope() is None or step.key in verification.rejected:
        return None
    result = pixels.then(step.mode, step.size, step.operations, replay)
    if step.key in verification.proven or step.mode == "RGBa":
        return result
    agrees = core_bytes(result.replay()) == result.to_bytes()
    return result if verification.record(step.key, agrees) else None


def adopted(core: ImagingCore, least_pixels: int = MIN_ADOPTED_PIXELS) -> Pixels | None:
    """A copy of real pixels, if that is worth it for a costly call."""
    width, height = core.size
    is_worth_it = current_scope() and core.mode in MODES and width * height >= least_pixels
    return Pixels.of_core(core) if is_worth_it else None


def forced(value: Unchecked) -> Unchecked:
    return value.force() if type(value) is LazyCore else value


def _describe_call(frame: FrameType | None) -> str:
    call = "reading Image.im"
    while frame and (module := str(frame.f_globals.get("__name__"))).startswith(_INNER_PACKAGES):
        if module.startswith("PIL."):
            name, home = frame.f_code.co_qualname, module.removeprefix("PIL.")
            call = name if "." in name else f"{home}.{name}"
        frame = frame.f_back
    place = f" at {frame.f_code.co_filename}:{frame.f_lineno}" if frame else ""
    return (
        f"{call}{place} forced the pixels early. If it can come after the crop and the resize, "
        "move it there, so that only the small picture is made"
    )
