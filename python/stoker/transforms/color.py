"""Changes of colour, and blurring."""

import math
import numbers
from collections.abc import Sequence
from typing import Any

from stoker.transforms.arguments import Size, pair
from stoker.transforms.base import Transform

Amount = float | Sequence[float] | None


class Grayscale(Transform):
    """Converts to gray, with 1 channel or 3 equal ones."""

    _shown = ("num_output_channels",)

    def __init__(self, num_output_channels: int = 1) -> None:
        self.num_output_channels = num_output_channels


class RandomGrayscale(Transform):
    """Converts to gray with probability `p`, keeping the number of channels."""

    _shown = ("p",)

    def __init__(self, p: float = 0.1) -> None:
        self.p = p


class ColorJitter(Transform):
    """Changes brightness, contrast, saturation and hue by random amounts, in a random order.

    Each argument is a range, or how far it reaches to either side of no change. The first three
    are factors, and `hue` is a share of the colour circle, at most 0.5.
    """

    _shown = ("brightness", "contrast", "saturation", "hue")

    def __init__(
        self, brightness: Amount = 0, contrast: Amount = 0, saturation: Amount = 0, hue: Amount = 0
    ) -> None:
        self.brightness = _jitter_range(brightness, "brightness")
        self.contrast = _jitter_range(contrast, "contrast")
        self.saturation = _jitter_range(saturation, "saturation")
        self.hue = _jitter_range(hue, "hue")


def _jitter_range(amount: Any, name: str) -> tuple[float, float] | None:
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


class GaussianBlur(Transform):
    """Blurs with a kernel of odd (width, height), and a `sigma` that is fixed or from a range."""

    _shown = ("kernel_size", "sigma")

    def __init__(self, kernel_size: Size, sigma: float | Sequence[float] = (0.1, 2.0)) -> None:
        self.kernel_size = pair(kernel_size, "kernel_size")
        if any(side <= 0 or side % 2 == 0 for side in self.kernel_size):
            raise ValueError(f"kernel_size should be odd and positive, not {kernel_size}")
        self.sigma = sigma if isinstance(sigma, Sequence) else (sigma, sigma)
        if len(self.sigma) != 2 or not 0 < self.sigma[0] <= self.sigma[1]:
            raise ValueError(f"sigma should be a positive number or (min, max), not {sigma}")
