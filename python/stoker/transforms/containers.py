"""Transforms made of other transforms."""

import random
from collections.abc import Sequence

from stoker._util.types import Sample
from stoker.samplers import generator
from stoker.transforms import recognition
from stoker.transforms.base import Step, Transform
from stoker.transforms.descriptions import Described, Description, Input, NotNativeError
from stoker.transforms.forms import Form
from stoker.transforms.lowering import run_steps


def _describe_member(member: Step, given: Input) -> Described:
    try:
        return recognition.describe(member, given)
    except NotNativeError as error:
        name = recognition.article_and_name(member)
        raise NotNativeError(f"holds {name}, which {error}") from error


def _describe_each(container: Transform, given: Input) -> tuple[list[list[Description]], Form]:
    """The steps of each member, when they run in order, and the form of the result."""
    groups = []
    for member in recognition.members(container):
        group, form = _describe_member(member, given)
        groups.append(group)
        given = given._replace(form=form)
    return groups, given.form


def _describe_in_order(container: Transform, given: Input) -> Described:
    groups, form = _describe_each(container, given)
    return [step for group in groups for step in group], form


def _listing(container: Transform, lines: Sequence[object]) -> str:
    body = "".join(f"    {line}\n" for line in lines)
    return f"{type(container).__name__}(\n{body})"


class Compose(Transform):
    """Applies transforms one after the other.

    On a PIL image, the leading known steps run in the core as one pass, and the others as written.

    Args:
        transforms: stoker's transforms, torchvision's, or any callables.

    Example:
        >>> from PIL import Image
        >>> from stoker import transforms as T
        >>> recipe = T.Compose([T.Resize(32), T.CenterCrop(28), T.ToTensor()])
        >>> recipe(Image.new("RGB", (60, 40))).shape
        (3, 28, 28)
    """

    def __init__(self, transforms: Sequence[Step]) -> None:
        self.transforms = transforms

    def forward(self, img: Sample) -> Sample:
        """Runs the leading known steps on `img` in one native pass, and the rest as written."""
        return run_steps(self.transforms, img)

    def __repr__(self) -> str:
        return _listing(self, self.transforms)

    def _describe(self, given: Input) -> Described:
        return _describe_in_order(self, given)


class RandomApply(Transform):
    """Applies all of some transforms, or none of them, at random.

    Args:
        transforms: stoker's transforms, torchvision's, or any callables.
        p: The probability that they are applied.

    Example:
        >>> from PIL import Image
        >>> from stoker import transforms as T
        >>> T.RandomApply([T.GaussianBlur(3)], p=0.2)(Image.new("RGB", (60, 40))).size
        (60, 40)
    """

    def __init__(self, transforms: Sequence[Step], p: float = 0.5) -> None:
        self.transforms = transforms
        self.p = p

    def forward(self, img: Sample) -> Sample:
        """Transforms the sample `img`, or returns it."""
        applies = random.Random(generator.draw_seed()).random() < self.p
        return run_steps(self.transforms, img) if applies else img

    def __repr__(self) -> str:
        return _listing(self, [f"p={self.p}", *self.transforms])

    def _describe(self, given: Input) -> Described:
        steps, form = _describe_in_order(self, given)
        return [(self._kind, {"steps": steps, "p": self.p})], form


class RandomChoice(Transform):
    """Applies one of some transforms, chosen at random.

    Args:
        transforms: stoker's transforms, torchvision's, or any callables.
        p: A weight for each. None makes them equally likely.

    Raises:
        TypeError: If `transforms` or `p` is not a sequence.
    """

    def __init__(self, transforms: Sequence[Step], p: Sequence[float] | None = None) -> None:
        if not isinstance(transforms, Sequence) or not isinstance(p, Sequence | None):
            raise TypeError("transforms and p should be sequences")
        self.transforms = transforms
        self.p = p

    def forward(self, img: Sample) -> Sample:
        """Transforms the sample `img`."""
        return run_steps(random.Random(generator.draw_seed()).choices(self.transforms, self.p), img)

    def __repr__(self) -> str:
        return f"{_listing(self, self.transforms)}(p={self.p})"

    def _describe(self, given: Input) -> Described:
        described = [_describe_member(member, given) for member in recognition.members(self)]
        choices, forms = zip(*described, strict=True)
        weights = [1.0] * len(choices) if self.p is None else self.p
        return [(self._kind, {"choices": choices, "p": weights})], forms[-1]


class RandomOrder(Transform):
    """Applies all of some transforms, in a random order.

    Args:
        transforms: stoker's transforms, torchvision's, or any callables.

    Raises:
        TypeError: If `transforms` is not a sequence.

    Example:
        >>> from PIL import Image
        >>> from stoker import transforms as T
        >>> T.RandomOrder([T.Pad(2), T.RandomRotation(30)])(Image.new("RGB", (60, 40))).size
        (64, 44)
    """

    def __init__(self, transforms: Sequence[Step]) -> None:
        if not isinstance(transforms, Sequence):
            raise TypeError("transforms should be a sequence")
        self.transforms = transforms

    def forward(self, img: Sample) -> Sample:
        """Transforms the sample `img`."""
        order = random.Random(generator.draw_seed()).sample(self.transforms, len(self.transforms))
        return run_steps(order, img)

    def __repr__(self) -> str:
        return _listing(self, self.transforms)

    def _describe(self, given: Input) -> Described:
        # The order comes from stoker's stream, so the members may draw from it too.
        groups, form = _describe_each(self, given._replace(uses_stream=lambda: True))
        return [(self._kind, {"members": groups})], form


class Lambda(Transform):
    """Applies a function. It and all later steps of a recipe run in Python.

    Args:
        lambd: A function of one sample.

    Raises:
        TypeError: If `lambd` is not callable.

    Example:
        >>> Lambda(abs)(-3)
        3
    """

    _shown = ()

    def __init__(self, lambd: Step) -> None:
        if not callable(lambd):
            raise TypeError(f"lambd should be callable, not {type(lambd).__name__}")
        self.lambd = lambd

    def forward(self, img: Sample) -> Sample:
        """Calls the function with `img`."""
        return self.lambd(img)

    def _describe(self, given: Input) -> Described:
        raise NotNativeError("is not a native transform")
