"""torchvision's base class for datasets of pictures."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from stoker._util.text import printable
from stoker._util.types import Sample, SampleFunction
from stoker.datasets.base import Dataset

Transform = SampleFunction | None


@dataclass
class StandardTransform:
    """A transform for the input and one for the target, as one joint transform."""

    transform: Transform = None
    target_transform: Transform = None

    def __call__(self, input: Sample, target: Sample) -> tuple[Sample, Sample]:
        return (
            input if self.transform is None else self.transform(input),
            target if self.target_transform is None else self.target_transform(target),
        )


class VisionDataset(Dataset[Sample]):
    """torchvision's base class. Subclasses define `__getitem__` and `__len__`.

    It only stores its arguments, and subclasses apply the transforms.

    Args:
        root: The dataset's directory. A leading `~` in a string is expanded.
        transforms: A function of an input and its target that returns both.
        transform: A function of the input alone.
        target_transform: A function of the target alone.

    Raises:
        ValueError: `transforms` is given together with one of the other two.
    """

    def __init__(
        self,
        root: Any = None,
        transforms: Callable[[Sample, Sample], tuple[Sample, Sample]] | None = None,
        transform: Transform = None,
        target_transform: Transform = None,
    ) -> None:
        if transform is not None or target_transform is not None:
            if transforms is not None:
                raise ValueError("pass either transforms, or transform and target_transform")
            transforms = StandardTransform(transform, target_transform)
        self.root = os.path.expanduser(root) if isinstance(root, str) else root
        self.transforms = transforms
        self.transform = transform
        self.target_transform = target_transform

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__")

    def extra_repr(self) -> str:
        """Return further lines for `repr`. Subclasses may override it."""
        return ""

    def __repr__(self) -> str:
        lines = [f"Number of datapoints: {len(self)}"]
        if self.root is not None:
            lines.append(printable(f"Root location: {self.root}"))
        lines += self.extra_repr().splitlines()
        if self.transforms is not None:
            lines += repr(self.transforms).splitlines()
        return "\n    ".join([f"Dataset {type(self).__name__}", *lines])
