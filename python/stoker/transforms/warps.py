"""Rotations, other affine maps and perspective."""

from collections.abc import Sequence

from stoker.transforms.arguments import (
    Fill,
    Interpolation,
    InterpolationMode,
    angles,
    check_fill,
    check_probability,
    check_sequence,
    filter_name,
    interpolation_mode,
)
from stoker.transforms.base import Transform
from stoker.transforms.descriptions import Settings, per_channel


def _resampling(interpolation: Interpolation, fill: Fill) -> Settings:
    return {"interpolation": filter_name(interpolation), "fill": per_channel(fill)}


class _Warp(Transform):
    def __init__(
        self,
        degrees: float | Sequence[float],
        interpolation: Interpolation,
        center: Sequence[float] | None,
        fill: Fill,
    ) -> None:
        self.degrees = angles(degrees, "degrees")
        if center is not None:
            check_sequence(center, "center")
        check_fill(fill)
        self.interpolation = interpolation_mode(interpolation)
        self.center = center
        self.fill = 0 if fill is None else fill

    def _fields(self) -> Settings:
        return {name: value for name, value in super()._fields().items() if value is not None}

    def _settings(self) -> Settings:
        return super()._settings() | _resampling(self.interpolation, self.fill)


class RandomRotation(_Warp):
    """Turns an image anticlockwise by a random angle.

    Args:
        degrees: The range of the angle, or one number for as much to either side.
        interpolation: Nearest or bilinear, and for PIL images also bicubic.
        expand: Whether the result grows to hold the whole image.
        center: The point (x, y) to turn about, from the top left corner. None is the middle.
        fill: The colour of the corners: one value, or one for each channel.

    Raises:
        TypeError: If an argument is of the wrong type.
        ValueError: If `degrees` is negative, or it or `center` has the wrong length.

    Example:
        >>> from PIL import Image
        >>> RandomRotation((90, 90), expand=True)(Image.new("RGB", (60, 40))).size
        (40, 60)
    """

    def __init__(
        self,
        degrees: float | Sequence[float],
        interpolation: Interpolation = InterpolationMode.NEAREST,
        expand: bool = False,
        center: Sequence[float] | None = None,
        fill: Fill = 0,
    ) -> None:
        super().__init__(degrees, interpolation, center, fill)
        self.expand = expand

    def _settings(self) -> Settings:
        return super()._settings() | {"expand": bool(self.expand)}


class RandomAffine(_Warp):
    """Rotates, shifts, scales and shears an image at random, keeping its size.

    Args:
        degrees: The range of the angle, or one number for as much to either side.
        translate: The largest shift, as shares of the width and the height.
        scale: The range of the factor of magnification.
        shear: A range of degrees along x, optionally followed by one along y, or one number for as
            much to either side along x.
        interpolation: Nearest or bilinear, and for PIL images also bicubic.
        fill: The colour of the area outside the image: one value, or one for each channel.
        center: The point (x, y) to turn about, from the top left corner. None is the middle.

    Raises:
        TypeError: If an argument is of the wrong type.
        ValueError: If an argument has the wrong length, `translate` is not between 0 and 1, or
            `scale` is not positive.

    Example:
        >>> from PIL import Image
        >>> RandomAffine(15, translate=(0.1, 0.1))(Image.new("RGB", (60, 40))).size
        (60, 40)
    """

    def __init__(
        self,
        degrees: float | Sequence[float],
        translate: Sequence[float] | None = None,
        scale: Sequence[float] | None = None,
        shear: float | Sequence[float] | None = None,
        interpolation: Interpolation = InterpolationMode.NEAREST,
        fill: Fill = 0,
        center: Sequence[float] | None = None,
    ) -> None:
        super().__init__(degrees, interpolation, center, fill)
        if translate is not None:
            check_sequence(translate, "translate")
            if not all(0 <= share <= 1 for share in translate):
                raise ValueError(f"translate should be between 0 and 1, not {translate}")
        if scale is not None:
            check_sequence(scale, "scale")
            if min(scale) <= 0:
                raise ValueError(f"scale should be positive, not {scale}")
        self.translate = translate
        self.scale = scale
        self.shear = None if shear is None else angles(shear, "shear", (2, 4))

    def _fields(self) -> Settings:
        defaults = {"interpolation": InterpolationMode.NEAREST, "fill": 0}
        return {
            name: value for name, value in super()._fields().items() if value != defaults.get(name)
        }

    def _settings(self) -> Settings:
        shear = [*(self.shear or ()), 0.0, 0.0, 0.0, 0.0]
        return super()._settings() | {
            "translate": self.translate or (0.0, 0.0),
            "scale": self.scale or (1.0, 1.0),
            "shear": (shear[:2], shear[2:4]),
            "v2": False,
        }


class RandomPerspective(Transform):
    """Shows an image from a random point of view, by drawing each of its corners inwards.

    Args:
        distortion_scale: How far a corner may move, as a share of half the width or height.
        p: The probability that it is applied.
        interpolation: Nearest or bilinear, and for PIL images also bicubic.
        fill: The colour of the area outside the image: one value, or one for each channel.

    Raises:
        TypeError: If an argument is of the wrong type.
        ValueError: If `distortion_scale` or `p` is not between 0 and 1.

    Example:
        >>> from PIL import Image
        >>> RandomPerspective(0.3, p=1)(Image.new("RGB", (60, 40))).size
        (60, 40)
    """

    _shown = ("p",)

    def __init__(
        self,
        distortion_scale: float = 0.5,
        p: float = 0.5,
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        fill: Fill = 0,
    ) -> None:
        if not 0 <= distortion_scale <= 1:
            raise ValueError(f"distortion_scale should be between 0 and 1, not {distortion_scale}")
        check_probability(p)
        check_fill(fill)
        self.distortion_scale = distortion_scale
        self.p = p
        self.interpolation = interpolation_mode(interpolation)
        self.fill = 0 if fill is None else fill

    def _settings(self) -> Settings:
        return super()._settings() | _resampling(self.interpolation, self.fill)
