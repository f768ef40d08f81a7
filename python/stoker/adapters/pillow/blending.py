"""Defers the blends that `ImageEnhance` makes: with one colour, or with a gray or smooth copy."""

import functools

from stoker.adapters.pillow import operations
from stoker.adapters.pillow.lazy_core import LazyCore, defer
from stoker.adapters.pillow.operations import MODES, Step, Unchecked
from stoker.adapters.pillow.pixels import ImagingCore, core_bytes, core_from_bytes, imaging

_blend = imaging.blend


def blend(base: ImagingCore, image: ImagingCore, factor: Unchecked) -> LazyCore | None:
    """None if Pillow has to do it."""
    if type(base) is not LazyCore or type(image) is not LazyCore or image.mode not in MODES:
        return None
    pixels, under = image.pixels, base.pixels
    if pixels is None or (base.mode, base.size) != (image.mode, image.size):
        return None
    if under is not None:
        step = operations.enhancement(pixels, under, factor)
        result = defer(pixels, step, lambda core: _blend(under.to_core(), core, factor))
    elif base.is_solid and operations.is_factor(factor):
        color, size = base.swatch.copy(), base.size
        step = _with_color(color, image, factor)
        result = defer(pixels, step, lambda core: _blend(color.resize(size, 0), core, factor))
    else:
        return None
    return None if result is None else LazyCore(image.mode, image.size, result)


def _with_color(color: ImagingCore, image: LazyCore, factor: float) -> Step:
    """Each result depends on one value alone, so Pillow's blend of all 256 is the table."""
    levels = core_bytes(_blend(color.resize((256, 1), 0), _ramp(image.mode), factor))
    table = b"".join(levels[band :: image.bands] for band in range(image.bands))
    return Step(("blend", image.mode), image.mode, image.size, [("point", table)])


@functools.cache
def _ramp(mode: str) -> ImagingCore:
    return core_from_bytes(mode, (256, 1), bytes(level for level in range(256) for _ in mode))
