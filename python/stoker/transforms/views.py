"""Transforms that make several results of one image."""

import copy
from collections.abc import Sequence

from PIL import Image

from stoker._util.types import Sample
from stoker.transforms import pillow
from stoker.transforms.arguments import Size, pair
from stoker.transforms.base import Step, Transform
from stoker.transforms.descriptions import Described, Description, Input, NotNativeError

# Down and across, in torchvision's order: the four corners, and then the middle.
_PLACES = ((0, 0), (0, 1), (1, 0), (1, 1), (0.5, 0.5))


class SeveralResultsError(NotNativeError):
    """No single pipeline can hold the step. A column can run one for each of its views."""

    def __init__(self, views: Sequence[Step], *, is_list: bool) -> None:
        super().__init__("gives several results")
        self.views = views
        #: Whether the results come as a list. If not, they come as a tuple.
        self.is_list = is_list


class Views(Transform):
    """Makes a list of results from one image, with one recipe and its own random draws for each.

    In a loader the file is read and decoded once, as far as the views' crops need it, and a batch
    has one array for each view. Steps that come before it in a `Compose` are shared by all views.

    Args:
        *recipes: stoker's transforms, torchvision's, or any callables. One may be given several
            times. They are kept in the list `transforms`.

    Raises:
        TypeError: If a recipe is not callable.
        ValueError: If there is no recipe.

    Example:
        >>> from PIL import Image
        >>> large, small = RandomResizedCrop(32), RandomResizedCrop(16)
        >>> [view.size for view in Views(large, large, small)(Image.new("RGB", (60, 40)))]
        [(32, 32), (32, 32), (16, 16)]
    """

    def __init__(self, *recipes: Step) -> None:
        if not recipes:
            raise ValueError("Views needs at least one recipe")
        for recipe in recipes:
            if not callable(recipe):
                raise TypeError(
                    f"Views takes each recipe as an argument of its own, and {recipe!r:.60} is not "
                    "callable. Put a list of steps in a Compose, or unpack a list of recipes with *"
                )
        self.transforms = list(recipes)

    def forward(self, img: Sample) -> list[Sample]:
        """Calls each recipe with a copy of `img`, so that none sees what another does in place."""
        duplicate = Image.Image.copy if isinstance(img, Image.Image) else copy.deepcopy
        return [recipe(duplicate(img)) for recipe in self.transforms]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.transforms))})"

    def _describe(self, given: Input) -> Described:
        raise SeveralResultsError(list(self.transforms), is_list=True)


class FiveCrop(Transform):
    """Makes a tuple of five crops: top left, top right, bottom left, bottom right and middle.

    Args:
        size: Each crop's (height, width), or one number for a square.

    Raises:
        ValueError: If `size` has more than two values. Also when called on a smaller image.

    Example:
        >>> from PIL import Image
        >>> stack = Lambda(lambda crops: np.stack([ToTensor()(crop) for crop in crops]))
        >>> Compose([FiveCrop(24), stack])(Image.new("RGB", (60, 40))).shape
        (5, 3, 24, 24)
    """

    # Whether the crops of a subclass of tensor have that class too.
    _keeps_type = False

    def __init__(self, size: Size) -> None:
        self.size = pair(size)

    def forward(self, img: Sample) -> tuple[Sample, ...]:
        """Crops the sample `img`."""
        return tuple(crop(img) for crop in self._crops())

    def _steps(self) -> list[Description]:
        raise NotNativeError("takes one picture, not a record: give it to the Images column")

    def _crops(self) -> list[Transform]:
        return [_PlacedCrop(self, place, []) for place in _PLACES]

    def _describe(self, given: Input) -> Described:
        raise SeveralResultsError(self._crops(), is_list=False)


class TenCrop(FiveCrop):
    """Makes a tuple of the five crops of `FiveCrop`, and then those of the flipped image.

    Args:
        size: Each crop's (height, width), or one number for a square.
        vertical_flip: Whether the image is flipped top to bottom, and not left to right.

    Raises:
        ValueError: If `size` has more than two values. Also when called on a smaller image.

    Example:
        >>> from PIL import Image
        >>> len(TenCrop(24)(Image.new("RGB", (60, 40))))
        10
    """

    def __init__(self, size: Size, vertical_flip: bool = False) -> None:
        super().__init__(size)
        self.vertical_flip = vertical_flip

    def _crops(self) -> list[Transform]:
        flip = ("vflip" if self.vertical_flip else "hflip",)
        return [*super()._crops(), *(_PlacedCrop(self, place, [flip]) for place in _PLACES)]


class _PlacedCrop(Transform):
    """One of the crops of a `FiveCrop`, under whose name it reports errors."""

    def __init__(self, owner: FiveCrop, place: Sequence[float], flips: list[Description]) -> None:
        self._kind = owner._kind  # type: ignore[misc]
        self._keeps_type = owner._keeps_type
        self._described = [*flips, ("PlacedCrop", {"size": pair(owner.size), "place": place})]

    def _steps(self) -> list[Description]:
        return self._described

    def _describe(self, given: Input) -> Described:
        return self._steps(), given.form if self._keeps_type else given.form.plain

    def _on_picture(self, picture: Image.Image) -> Image.Image:
        # The core would first need a copy of the whole picture.
        shape = len(picture.getbands()), picture.height, picture.width
        return pillow.apply(self._kind, self._operations(shape), picture)
