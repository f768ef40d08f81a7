"""Changes of colour, and blurring."""

import math
import numbers
from collections.abc import Sequence

from stoker.transforms.arguments import Size, pair
from stoker.transforms.base import Transform
from stoker.transforms.descriptions import Settings

Amount = float | Sequence[float] | None


class Grayscale(Transform):
    """Converts an image to gray.

    Args:
        num_output_channels: 1, or 3 for three equal channels.

    Raises:
        ValueError: When called, if `num_output_channels` is neither.

    Example:
        >>> from PIL import Image
        >>> Grayscale()(Image.new("RGB", (4, 4))).mode
        'L'
    """

    def __init__(self, num_output_channels: int = 1) -> None:
        self.num_output_channels = num_output_channels


class RandomGrayscale(Transform):
    """Converts an image to gray at random, keeping the number of channels.

    Args:
        p: The probability that it is applied.
    """

    def __init__(self, p: float = 0.1) -> None:
        self.p = p


class ColorJitter(Transform):
    """Changes brightness, contrast, saturation and hue by random amounts, in a random order.

    Each argument is a range, or one number for how far it reaches to either side of no change.

    Args:
        brightness: The factor by which values move away from black.
        contrast: The factor by which they move away from the image's mean gray.
        saturation: The factor by which they move away from each pixel's gray.
        hue: The turn, as a share of the colour circle from -0.5 to 0.5.

    Raises:
        TypeError: If an argument is neither a number nor a pair.
        ValueError: If a factor is negative, `hue` is out of bounds, or a range is reversed.

    Example:
        >>> ColorJitter(brightness=0.5, hue=0.1)
        ColorJitter(brightness=(0.5, 1.5), contrast=None, saturation=None, hue=(-0.1, 0.1))
    """

    def __init__(
        self, brightness: Amount = 0, contrast: Amount = 0, saturation: Amount = 0, hue: Amount = 0
    ) -> None:
        self.brightness = _jitter_range(brightness, "brightness")
        self.contrast = _jitter_range(contrast, "contrast")
        self.saturation = _jitter_range(saturation, "saturation")
        self.hue = _jitter_range(hue, "hue")


def _jitter_range(amount: Amount, name: str) -> tuple[float, float] | None:
    neutral, least, most = (0.0, -0.5, 0.5) if name == "hue" else (1.0, 0.0, math.inf)
    if amount is None:
        return None
    if isinstance(amount, numbers.Real):
        if amount < 0:
            raise ValueError(f"if {name} is a single number, it must be non negative")
        low, high = max(neutral - float(amount), least), neutral + float(amount)
    elif isinstance(amount, tuple | list) and len(amount) == 2:
        low, high = map(float, amount)
    else:
        raise TypeError(f"{name} should be a number or a pair of numbers, not {amount!r}")
    if not least <= low <= high <= most:
        raise ValueError(f"{name} should be a range between {least} and {most}, not {amount}")
    return None if low == high == neutral else (low, high)


class RandomPhotometricDistort(Transform):
    """Changes brightness, contrast, saturation, hue and the order of the channels, each at random.

    The contrast changes before the saturation and the hue as often as after them.

    Args:
        brightness: The range of the factor by which values move away from black.
        contrast: The range of the factor by which they move away from the image's mean gray.
        saturation: The range of the factor by which they move away from each pixel's gray.
        hue: The range of the turn, as a share of the colour circle from -0.5 to 0.5.
        p: The probability of each of the five changes.

    Raises:
        ValueError: When called, if a factor is negative or `hue` is out of bounds.

    Example:
        >>> from PIL import Image
        >>> RandomPhotometricDistort(p=1)(Image.new("RGB", (60, 40))).size
        (60, 40)
    """

    _shown = ("brightness", "contrast", "hue", "saturation", "p")

    def __init__(
        self,
        brightness: Sequence[float] = (0.875, 1.125),
        contrast: Sequence[float] = (0.5, 1.5),
        saturation: Sequence[float] = (0.5, 1.5),
        hue: Sequence[float] = (-0.05, 0.05),
        p: float = 0.5,
    ) -> None:
        self.brightness = brightness
        self.contrast = contrast
        self.saturation = saturation
        self.hue = hue
        self.p = p

    def _settings(self) -> Settings:
        ranges = super()._settings()
        return {"p": ranges.pop("p"), "jitter": ranges}


class GaussianBlur(Transform):
    """Blurs an image, mirroring it at the edges.

    Args:
        kernel_size: The kernel's (width, height), or one number for both. They must be odd.
        sigma: The standard deviation in pixels, or a range to draw it from.

    Raises:
        ValueError: If `kernel_size` is even, or either argument is not positive. Also when called
            on an image that is no larger than half the kernel.
    """

    def __init__(self, kernel_size: Size, sigma: float | Sequence[float] = (0.1, 2.0)) -> None:
        self.kernel_size = pair(kernel_size, "kernel_size")
        if any(side <= 0 or side % 2 == 0 for side in self.kernel_size):
            raise ValueError(f"kernel_size should be odd and positive, not {kernel_size}")
        self.sigma = sigma if isinstance(sigma, Sequence) else (sigma, sigma)
        if len(self.sigma) != 2 or not 0 < self.sigma[0] <= self.sigma[1]:
            raise ValueError(f"sigma should be a positive number or (min, max), not {sigma}")

    def _settings(self) -> Settings:
        return super()._settings() | {"kernel_size": pair(self.kernel_size)}
