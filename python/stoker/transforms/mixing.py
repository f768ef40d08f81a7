"""MixUp and CutMix, which transform whole batches."""

import math
import numbers
from collections.abc import Callable
from dataclasses import replace
from typing import ClassVar

from stoker import _core
from stoker._util.checks import size_at_least
from stoker._util.nested import leaves_of
from stoker._util.registry import Table
from stoker._util.types import Batch
from stoker.samplers import generator
from stoker.transforms import recognition
from stoker.transforms.base import Step, Transform, is_stokers
from stoker.transforms.containers import RandomChoice
from stoker.transforms.descriptions import Description, NotNativeError
from stoker.transforms.mixer import Choice, Mixer

#: By top-level package, what gives stoker's equal of a library's MixUp, CutMix or RandomChoice.
#: It raises `NotNativeError` for any other step.
MIXING_READERS: Table[Callable[[Step], Transform]] = Table()


class _Mixing(Transform):
    _cuts: ClassVar[bool]
    _shown = ("alpha", "num_classes")

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        num_classes: int | None = None,
        labels_getter: str | Callable[[Batch], Batch] = "default",
    ) -> None:
        self.alpha = alpha
        self.num_classes = num_classes
        self.labels_getter = labels_getter
        self._mixer()

    def __call__(self, *inputs: Batch) -> Batch:
        return self.forward(*inputs)

    def forward(self, *inputs: Batch) -> Batch:
        """Mixes one batch, with draws from the global generator. Calling the transform does this.

        Args:
            *inputs: A batch of arrays or tensors, or its fields one by one. It is not changed.

        Raises:
            TypeError: If the batch holds masks, boxes or key points, or its dtypes do not fit.
            ValueError: If it lacks pictures or labels, or the labels do not fit `num_classes`.
        """
        batch = inputs[0] if len(inputs) == 1 else inputs
        for kind in {type(leaf) for _, leaf in leaves_of(batch)}:
            self._check_holds_pixels(kind)
        return self._mixer().mix(batch, (generator.draw_seed(), 0, 0), _core.Engine(1))

    def _mixer(self) -> Mixer:
        alpha, classes, getter = self.alpha, self.num_classes, self.labels_getter
        if not (isinstance(alpha, numbers.Real) and 1e-30 <= float(alpha) <= 1e30):
            raise ValueError(f"alpha must be a number above zero, not {alpha!r}")
        if getter != "default" and not callable(getter):
            raise ValueError(f"labels_getter must be 'default' or a function, not {getter!r}")
        return Mixer(
            (Choice(self._cuts, float(alpha)),),
            None if classes is None else size_at_least(1, "num_classes", classes),
            getter if callable(getter) else None,
        )

    def _steps(self) -> list[Description]:
        raise NotNativeError("mixes whole batches, and belongs in batch_transform")


class MixUp(_Mixing):
    """Blends each picture of a batch, and its label, with the one before it.

    Pass it to a loader as `batch_transform`. One share is drawn for the whole batch, and the first
    picture is paired with the last. The pictures are the batch's first field of N x C x H x W, and
    must be floats. The labels become N x classes, in float32 unless they were floats already.

    Args:
        alpha: The share that a picture keeps of itself is drawn from Beta(alpha, alpha).
        num_classes: The number of classes. It may be None if the labels are N x classes already.
        labels_getter: A function that picks the labels out of the batch. By default they are its
            second field, or the one whose key has "label" in it.

    Raises:
        ValueError: If `alpha` or `num_classes` is not above zero, or `labels_getter` is unknown.

    Example:
        >>> rows = stoker.ArrayDataset(np.ones((4, 3, 8, 8), np.float32), np.arange(4))
        >>> loader = stoker.DataLoader(rows, 4, batch_transform=MixUp(num_classes=10))
        >>> [field.shape for field in next(iter(loader))]
        [(4, 3, 8, 8), (4, 10)]
    """

    _cuts = False


class CutMix(_Mixing):
    """Gives each picture of a batch a box of the one before it, and mixes the labels by area.

    Pass it to a loader as `batch_transform`. One box is drawn for the whole batch, and the first
    picture is paired with the last. The pictures are the batch's first field of N x C x H x W, in
    any dtype. The labels become N x classes, in float32 unless they were floats already.

    Args:
        alpha: The share of a picture that lies outside the box, before that is clipped at the
            edges, is drawn from Beta(alpha, alpha).
        num_classes: The number of classes. It may be None if the labels are N x classes already.
        labels_getter: A function that picks the labels out of the batch. By default they are its
            second field, or the one whose key has "label" in it.

    Raises:
        ValueError: If `alpha` or `num_classes` is not above zero, or `labels_getter` is unknown.

    Example:
        >>> pictures, labels = CutMix(num_classes=3)(np.zeros((2, 1, 8, 8)), np.array([2, 2]))
        >>> labels.argmax(1).tolist()
        [2, 2]
    """

    _cuts = True


def read_mixer(step: Step, why_not_foreign: str | None) -> Mixer:
    """What the core runs for a `batch_transform`.

    Args:
        step: The transform.
        why_not_foreign: Why another library's steps have to run as written, if they do.

    Raises:
        NotNativeError: If it has to run as written.
    """
    if len(steps := list(recognition.flatten([step]))) == 1:
        step = steps[0]
    if reader := MIXING_READERS.get(str(type(step).__module__).partition(".")[0]):
        step = reader(step)
        if why_not_foreign:
            raise NotNativeError(f"runs as written, since {why_not_foreign}")
    if not (is_stokers(step) and isinstance(step, _Mixing | RandomChoice)):
        raise NotNativeError("is Python code")
    recognition.check_unpatched(step)
    return step._mixer() if isinstance(step, _Mixing) else _read_choice(step, why_not_foreign)


def _read_choice(step: RandomChoice, why_not_foreign: str | None) -> Mixer:
    mixers = []
    for member in recognition.members(step):
        try:
            mixers.append(read_mixer(member, why_not_foreign))
        except NotNativeError as error:
            name = recognition.article_and_name(member)
            raise NotNativeError(f"holds {name}, which {error}") from error
    weights = [1.0] * len(mixers) if step.p is None else list(map(float, step.p))
    if len(weights) != len(mixers) or not (0 < sum(weights) < math.inf and min(weights) >= 0):
        raise NotNativeError("lacks a valid weight for each of its transforms")
    if any(replace(mixer, choices=mixers[0].choices) != mixers[0] for mixer in mixers):
        raise NotNativeError("holds transforms that differ in num_classes or labels_getter")
    choices = tuple(
        choice._replace(weight=weight * choice.weight / sum(each.weight for each in mixer.choices))
        for mixer, weight in zip(mixers, weights, strict=True)
        if weight
        for choice in mixer.choices
    )
    return replace(mixers[0], choices=choices)
