"""Transforms made of other transforms."""

import random
from collections.abc import Callable, Sequence
from typing import Any

from stoker.samplers import generator
from stoker.transforms.base import Transform
from stoker.transforms.lowering import run_steps

Step = Callable[[Any], Any]


def _listing(container: Transform, lines: Sequence[object]) -> str:
    body = "".join(f"    {line}\n" for line in lines)
    return f"{type(container).__name__}(\n{body})"


class Compose(Transform):
    """Applies `transforms` in order. They may be stoker's, torchvision's or any callables."""

    def __init__(self, transforms: Sequence[Step]) -> None:
        self.transforms = transforms

    def forward(self, img: Any) -> Any:
        """Runs the leading known steps as one native pipeline, and the others as written."""
        return run_steps(self.transforms, img)

    def __repr__(self) -> str:
        return _listing(self, self.transforms)


class RandomApply(Transform):
    """With probability `p`, applies all of `transforms` in order."""

    def __init__(self, transforms: Sequence[Step], p: float = 0.5) -> None:
        self.transforms = transforms
        self.p = p

    def forward(self, img: Any) -> Any:
        """Transforms one sample, or returns it."""
        applies = random.Random(generator.draw_seed()).random() < self.p
        return run_steps(self.transforms, img) if applies else img

    def __repr__(self) -> str:
        return _listing(self, [f"p={self.p}", *self.transforms])


class RandomChoice(Transform):
    """Applies one of `transforms`, chosen evenly or by the weights `p`."""

    def __init__(self, transforms: Sequence[Step], p: Sequence[float] | None = None) -> None:
        if not isinstance(transforms, Sequence) or not isinstance(p, Sequence | None):
            raise TypeError("transforms and p should be sequences")
        self.transforms = transforms
        self.p = p

    def forward(self, img: Any) -> Any:
        """Transforms one sample."""
        return run_steps(random.Random(generator.draw_seed()).choices(self.transforms, self.p), img)

    def __repr__(self) -> str:
        return f"{_listing(self, self.transforms)}(p={self.p})"


class Lambda(Transform):
    """Applies the function `lambd`. It and all later steps run in Python."""

    def __init__(self, lambd: Step) -> None:
        if not callable(lambd):
            raise TypeError(f"lambd should be callable, not {type(lambd).__name__}")
        self.lambd = lambd

    def forward(self, img: Any) -> Any:
        """Calls the function."""
        return self.lambd(img)
