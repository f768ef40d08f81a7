"""Splits a transform into a native pipeline and the steps that have to run in Python."""

import contextlib
import functools
import pickle
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from stoker import _core
from stoker.samplers import generator
from stoker.transforms import recognition
from stoker.transforms.descriptions import Description, is_random
from stoker.transforms.forms import (
    Array,
    Form,
    NotNativeError,
    converted_form,
    is_core_picture,
    yielding_tensors,
)

#: The index of a group of steps, and the cause.
Refusal = tuple[int, str] | None


@dataclass(frozen=True)
class Rest:
    """Steps that run as written, one after the other."""

    steps: tuple[Callable[[Any], Any], ...]
    #: Whether stoker's conversions among them yield tensors.
    tensors: bool
    #: Whether the input is an array that stands for a tensor.
    converted: bool = False

    def __call__(self, sample: Any) -> Any:
        with yielding_tensors() if self.tensors else contextlib.nullcontext():
            converted = self.converted
            for number, step in enumerate(self.steps):
                later = self.steps[number:]
                # stoker's own steps give the same result in one pass.
                if number and is_core_picture(sample) and all(map(recognition.is_stokers, later)):
                    return run_steps(later, sample)
                kind = recognition.conversion_name(step)
                # It would take the array for HWC.
                if not (kind == "ToImage" and converted and isinstance(sample, np.ndarray)):
                    sample = step(sample)
                converted = (converted or kind is not None) and isinstance(sample, np.ndarray)
        return sample


@dataclass(frozen=True)
class Lowered:
    """A transform as `rest(present(pipeline's output))`."""

    #: The leading known steps, which may be none.
    pipeline: _core.Pipeline
    form: Form
    #: Whether the pipeline draws random numbers.
    is_random: bool
    rest: Rest | None
    #: Why there is a rest.
    reason: str | None

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of the pipeline's output."""
        return np.dtype(self.pipeline.dtype)

    @property
    def is_picture(self) -> bool:
        """Whether the output is laid out as `np.asarray` of a PIL image. If not, it is CHW."""
        return self.form is Form.PICTURE

    @property
    def is_tensor(self) -> bool:
        """Whether `present` gives a torch tensor."""
        return self.form in (Form.TENSOR, Form.TV_IMAGE)

    def present(self, array: Array) -> Any:
        """One sample's output as the object that torchvision would have handed on."""
        return self.form.present(array)


def lower(
    transform: Callable[[Any], Any] | None, mode: str, *, tensors: bool = False, draws: bool = True
) -> Lowered:
    """Lowers `transform`, as it is now, for PIL images of `mode`.

    With `tensors`, stoker's conversions yield torch tensors in place of arrays. Without `draws`,
    the pipeline ends before the first step that draws random numbers.
    """
    steps = () if transform is None else (transform,)
    return lower_steps(steps, mode, tensors=tensors, draws=draws)


def lower_steps(
    transforms: Iterable[Any], mode: str, *, tensors: bool, draws: bool = True
) -> Lowered:
    """Lowers transforms that run one after the other."""
    steps = list(recognition.flatten(transforms))
    tensors = tensors or recognition.feeds_torchvision(steps)
    converted = Form.TENSOR if tensors else Form.ARRAY
    groups: list[list[Description]] = []
    forms = [Form.PICTURE]
    cause = None
    try:
        for step in steps:
            group, form = recognition.describe(step, forms[-1], mode, converted)
            if not draws and is_random(group):
                raise NotNativeError("makes its own random draws")
            groups.append(group)
            forms.append(form)
    except NotNativeError as error:
        cause = str(error)
    pipeline, refusal = leading(mode, groups)
    count = len(groups)
    if refusal is not None:
        count, cause = refusal[0], f"is not native here: {refusal[1]}"
    draws = any(map(is_random, groups[:count]))
    if cause is None:
        return Lowered(pipeline, forms[count], draws, None, None)
    reason = f"step {count + 1}, {recognition.article_and_name(steps[count])}, {cause}"
    rest = Rest(tuple(steps[count:]), tensors, forms[count] is Form.ARRAY)
    return Lowered(pipeline, forms[count], draws, rest, reason)


def leading(mode: str, groups: list[list[Description]]) -> tuple[_core.Pipeline, Refusal]:
    """The pipeline of the leading groups that are native, and why the next one is not."""
    try:
        key = pickle.dumps(groups)
    except (AttributeError, TypeError, pickle.PicklingError):
        return _core.Pipeline.leading(mode, groups)
    return _remembered(mode, key)


# A pipeline has tables to build, and is asked for once a sample. Its key is all its settings.
@functools.lru_cache(maxsize=128)
def _remembered(mode: str, groups: bytes) -> tuple[_core.Pipeline, Refusal]:
    return _core.Pipeline.leading(mode, pickle.loads(groups))


def seed_if(draws: bool) -> int:
    """The key of the stream for one call. Steps that draw nothing leave the generator alone."""
    return generator.draw_seed() if draws else 0


def run_on_picture(pipeline: _core.Pipeline, picture: Image.Image, seed: int) -> Array:
    """The pipeline's output for one PIL image."""
    return pipeline.transform(np.frombuffer(picture.tobytes(), np.uint8), *picture.size, seed)


def run_steps(steps: Sequence[Callable[[Any], Any]], sample: Any) -> Any:
    """One sample through the steps, the leading known ones as one native pipeline."""
    if is_core_picture(sample):
        lowered = lower_steps(steps, sample.mode, tensors=converted_form() is Form.TENSOR)
        # With no native step, the first one gets the image itself, with its metadata.
        if not lowered.pipeline.is_empty:
            sample = lowered.present(
                run_on_picture(lowered.pipeline, sample, seed_if(lowered.is_random))
            )
        return sample if lowered.rest is None else lowered.rest(sample)
    return Rest(tuple(steps), recognition.feeds_torchvision(steps))(sample)
