"""Fixed changes of colour or sharpness, each applied with some probability."""

from stoker._util.tensors import AnyArray
from stoker.transforms import arrays
from stoker.transforms.arguments import check_probability
from stoker.transforms.arrays.values import white
from stoker.transforms.base import Transform
from stoker.transforms.descriptions import Description


class _Adjustment(Transform):
    def __init__(self, p: float = 0.5) -> None:
        check_probability(p)
        self.p = p

    def __repr__(self) -> str:
        # torchvision prints these classes without spaces.
        return super().__repr__().replace(", ", ",")


class RandomSolarize(_Adjustment):
    """Inverts the bright values of an image, at random.

    Args:
        threshold: The least value that is inverted, on the image's own scale: up to 255 for a PIL
            image, and up to 1 for floats.
        p: The probability that it is applied.

    Raises:
        ValueError: If `p` is not between 0 and 1.
        TypeError: When called on an array or tensor, if `threshold` is above its range.

    Example:
        >>> from PIL import Image
        >>> RandomSolarize(128, p=1)(Image.new("RGB", (4, 4), (9, 128, 250))).getpixel((0, 0))
        (9, 127, 5)
    """

    def __init__(self, threshold: float, p: float = 0.5) -> None:
        super().__init__(p)
        self.threshold = threshold

    def _on_drawn(self, drawn: list[Description], array: AnyArray) -> AnyArray:
        top = white(array.dtype)
        if self.threshold > top:
            raise TypeError(
                f"RandomSolarize's threshold should be at most {top} for {array.dtype}, "
                f"not {self.threshold}"
            )
        return arrays.apply([(*operation, top) for operation in drawn], array)


class RandomPosterize(_Adjustment):
    """Keeps only the highest bits of each value, at random.

    Args:
        bits: How many bits are kept, from 0 to 8.
        p: The probability that it is applied.

    Raises:
        ValueError: If `p` is not between 0 and 1. Also when called, if `bits` is out of range.

    Example:
        >>> from PIL import Image
        >>> RandomPosterize(2, p=1)(Image.new("L", (4, 4), 100)).getpixel((0, 0))
        64
    """

    def __init__(self, bits: int, p: float = 0.5) -> None:
        super().__init__(p)
        self.bits = bits


class RandomAdjustSharpness(_Adjustment):
    """Sharpens or smooths an image, at random.

    Args:
        sharpness_factor: 0 gives a smoothed image, 1 the same image, and 2 a sharper one.
        p: The probability that it is applied.

    Raises:
        ValueError: If `p` is not between 0 and 1.
    """

    def __init__(self, sharpness_factor: float, p: float = 0.5) -> None:
        super().__init__(p)
        self.sharpness_factor = sharpness_factor


class RandomAutocontrast(_Adjustment):
    """Stretches each channel to the whole range of values, at random.

    Args:
        p: The probability that it is applied.

    Raises:
        ValueError: If `p` is not between 0 and 1.
    """


class RandomEqualize(_Adjustment):
    """Flattens the histogram of each channel, at random.

    Args:
        p: The probability that it is applied.

    Raises:
        ValueError: If `p` is not between 0 and 1.
    """


class RandomInvert(_Adjustment):
    """Turns an image into its negative, at random.

    Args:
        p: The probability that it is applied.

    Raises:
        ValueError: If `p` is not between 0 and 1.
    """
