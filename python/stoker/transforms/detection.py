"""The transforms of detection and segmentation recipes."""

from collections.abc import Callable, Sequence

from stoker._util.types import Sample
from stoker.transforms.arguments import (
    Fill,
    Interpolation,
    InterpolationMode,
    check_fill,
    check_sequence,
    filter_name,
    interpolation_mode,
)
from stoker.transforms.base import Transform
from stoker.transforms.descriptions import Described, Input, NotNativeError, Settings, per_channel

#: Picks the fields of a sample that lose rows with its boxes, as `SanitizeBoundingBoxes` describes.
LabelsGetter = Callable[[Sample], Sample] | str | None


class _RandomScale(Transform):
    def __init__(self, interpolation: Interpolation, antialias: bool | None) -> None:
        self.interpolation = interpolation_mode(interpolation)
        self.antialias = antialias

    def _settings(self) -> Settings:
        resampling = filter_name(self.interpolation), bool(self.antialias)
        return super()._settings() | dict(
            zip(("interpolation", "antialias"), resampling, strict=True)
        )


class ScaleJitter(_RandomScale):
    """Resizes an image to fit a size, times a random factor. It keeps its shape.

    Args:
        target_size: The size to fit. As in torchvision, the first number bounds the width and the
            second the height.
        scale_range: The range of the factor.
        interpolation: The filter: an `InterpolationMode`, its value, or Pillow's constant.
        antialias: Whether arrays and tensors are smoothed when they shrink. PIL images always are.

    Raises:
        TypeError: If an argument is of the wrong type.
        ValueError: If `target_size` or `scale_range` has the wrong length.

    Example:
        >>> from PIL import Image
        >>> ScaleJitter((30, 30), scale_range=(2, 2))(Image.new("RGB", (120, 80))).size
        (60, 40)
    """

    def __init__(
        self,
        target_size: Sequence[int],
        scale_range: Sequence[float] = (0.1, 2.0),
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        antialias: bool | None = True,
    ) -> None:
        super().__init__(interpolation, antialias)
        check_sequence(target_size, "target_size")
        check_sequence(scale_range, "scale_range")
        self.target_size = target_size
        self.scale_range = scale_range


class RandomShortestSize(_RandomScale):
    """Resizes an image so that its shorter side has one of some lengths. It keeps its shape.

    Args:
        min_size: The lengths to choose from, or one length.
        max_size: The limit of the longer side, which comes first.
        interpolation: The filter: an `InterpolationMode`, its value, or Pillow's constant.
        antialias: Whether arrays and tensors are smoothed when they shrink. PIL images always are.

    Raises:
        TypeError: If an argument is of the wrong type.
        ValueError: When called, if `min_size` is empty or not positive.

    Example:
        >>> from PIL import Image
        >>> RandomShortestSize([60, 70], max_size=30)(Image.new("RGB", (120, 80))).size
        (30, 20)
    """

    def __init__(
        self,
        min_size: int | Sequence[int],
        max_size: int | None = None,
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        antialias: bool | None = True,
    ) -> None:
        super().__init__(interpolation, antialias)
        self.min_size = [min_size] if isinstance(min_size, int) else list(min_size)
        self.max_size = max_size


class RandomZoomOut(Transform):
    """Puts an image at a random place on a larger canvas of the same shape.

    Args:
        fill: The colour of the canvas: one value, or one for each channel.
        side_range: The range of the canvas's sides over the image's.
        p: The probability that it is applied.

    Raises:
        TypeError: If an argument is of the wrong type.
        ValueError: If `side_range` is not a range that starts at 1 or above.

    Example:
        >>> from PIL import Image
        >>> RandomZoomOut(side_range=(2, 2), p=1)(Image.new("RGB", (60, 40))).size
        (120, 80)
    """

    _shown = ("p", "fill", "side_range")

    def __init__(
        self, fill: Fill = 0, side_range: Sequence[float] = (1.0, 4.0), p: float = 0.5
    ) -> None:
        check_fill(fill)
        check_sequence(side_range, "side_range")
        if not 1 <= side_range[0] <= side_range[1]:
            raise ValueError(f"side_range should be (min, max) and at least 1, not {side_range}")
        if not 0 <= p <= 1:
            raise ValueError(f"p should be from 0 to 1, not {p}")
        self.fill = fill
        self.side_range = side_range
        self.p = p

    def _settings(self) -> Settings:
        return super()._settings() | {"fill": per_channel(self.fill)}


class BoxTransform(Transform):
    """The base of transforms that need a sample's boxes, and so take no single image."""

    def forward(self, img: Sample) -> Sample:
        """Raises `TypeError`, since `img` comes without the roles of its fields."""
        raise TypeError(
            f"{self._kind} needs boxes: put it in the transform of an ArrayDataset that has a "
            "stoker.Boxes column"
        )

    def _describe(self, given: Input) -> Described:
        raise NotNativeError("needs boxes")


class RandomIoUCrop(BoxTransform):
    """Crops a random part that overlaps one of the sample's boxes well enough, as SSD does.

    Boxes whose middle is cut off become empty, so follow it with `SanitizeBoundingBoxes`. A sample
    without boxes is left as it is.

    Args:
        min_scale: The least share of each side that is kept.
        max_scale: The largest share.
        min_aspect_ratio: The part's least width over its height.
        max_aspect_ratio: Its largest.
        sampler_options: Values of the intersection over the union. One is chosen, and a box has to
            reach it. 1 leaves the sample as it is. By default 0, 0.1, 0.3, 0.5, 0.7, 0.9 and 1.
        trials: How many parts are tried before another option is chosen.

    Raises:
        TypeError: When called other than by an `ArrayDataset` with a `Boxes` column.
    """

    _shown = ("min_scale", "max_scale", "min_aspect_ratio", "max_aspect_ratio", "options", "trials")

    def __init__(
        self,
        min_scale: float = 0.3,
        max_scale: float = 1.0,
        min_aspect_ratio: float = 0.5,
        max_aspect_ratio: float = 2.0,
        sampler_options: Sequence[float] | None = None,
        trials: int = 40,
    ) -> None:
        self.min_scale, self.max_scale = min_scale, max_scale
        self.min_aspect_ratio, self.max_aspect_ratio = min_aspect_ratio, max_aspect_ratio
        default = [0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0]
        self.options = default if sampler_options is None else sampler_options
        self.trials = trials

    def _settings(self) -> Settings:
        return {
            "scale": (self.min_scale, self.max_scale),
            "ratio": (self.min_aspect_ratio, self.max_aspect_ratio),
            "options": self.options,
            "trials": self.trials,
        }


class SanitizeBoundingBoxes(BoxTransform):
    """Drops the boxes that are too small or reach outside the picture, with their labels.

    Args:
        min_size: The least width and height.
        min_area: The least area.
        labels_getter: Which fields lose the same rows. `"default"` is the field named `labels`, or
            else the first with `label` in its name. A function gets the sample and returns one
            field or a tuple of them. None is no field.

    Raises:
        ValueError: If `min_size` or `min_area` is under 1, or `labels_getter` is none of those.
        TypeError: When called other than by an `ArrayDataset` with one `Boxes` column.

    Example:
        >>> columns = {
        ...     "image": stoker.Images(np.zeros((1, 8, 8, 3), np.uint8)),
        ...     "boxes": stoker.Boxes([[[0, 0, 4, 4], [2, 2, 2, 6]]]),
        ...     "labels": stoker.Ragged.from_sequences([[7, 9]]),
        ... }
        >>> stoker.ArrayDataset(columns, transform=SanitizeBoundingBoxes())[0]["labels"]
        array([7])
    """

    def __init__(
        self, min_size: float = 1.0, min_area: float = 1.0, labels_getter: LabelsGetter = "default"
    ) -> None:
        if min(min_size, min_area) < 1:
            raise ValueError(f"min_size and min_area must be at least 1, not {min_size, min_area}")
        if not (callable(labels_getter) or labels_getter in ("default", None)):
            raise ValueError(
                f"labels_getter should be 'default', a function or None, not {labels_getter!r}"
            )
        self.min_size = min_size
        self.min_area = min_area
        self.labels_getter = labels_getter
