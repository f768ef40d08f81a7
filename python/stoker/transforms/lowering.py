"""Splits a transform into a native pipeline and the steps that have to run in Python."""

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from stoker import _core
from stoker._util.tensors import AnyArray
from stoker._util.types import Sample
from stoker.transforms import recognition
from stoker.transforms.base import Step, is_stokers
from stoker.transforms.conversion import ToImage
from stoker.transforms.descriptions import DescribeForRecord, Description, Input, NotNativeError
from stoker.transforms.forms import (
    ARRAY,
    PICTURE,
    TENSOR,
    Form,
    converted_form,
    is_core_picture,
    yielding_tensors,
)
from stoker.transforms.operations import leading, run_on_picture, seed_if


@dataclass(frozen=True)
class Rest:
    """Steps that run as written, one after the other."""

    steps: tuple[Step, ...]
    #: Whether stoker's conversions among them yield tensors.
    tensors: bool
    #: Whether the input is an array that stands for a tensor.
    converted: bool = False

    def __call__(self, sample: Sample) -> Sample:
        with yielding_tensors() if self.tensors else contextlib.nullcontext():
            converted = self.converted
            for number, step in enumerate(self.steps):
                later = self.steps[number:]
                # stoker's own steps give the same result in one pass.
                if number and is_core_picture(sample) and all(map(is_stokers, later)):
                    return run_steps(later, sample)
                # ToImage would take an array that is CHW already for HWC.
                if not (type(step) is ToImage and converted and isinstance(sample, np.ndarray)):
                    sample = step(sample)
                converted = converted or (is_stokers(step) and step._converts)
                converted = converted and isinstance(sample, np.ndarray)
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
    def dtype(self) -> np.dtype[np.generic]:
        """The dtype of the pipeline's output."""
        return np.dtype(self.pipeline.dtype)

    @property
    def is_picture(self) -> bool:
        """Whether the output is laid out as `np.asarray` of a PIL image. If not, it is CHW."""
        return self.form is PICTURE

    @property
    def is_tensor(self) -> bool:
        """Whether `present` gives a torch tensor."""
        return self.form.is_tensor

    @property
    def form_name(self) -> str:
        """What `present` gives: "picture", "tensor" or "array"."""
        return "picture" if self.is_picture else "tensor" if self.is_tensor else "array"

    def present(self, array: AnyArray) -> Sample:
        """One sample's output as the object that the steps, run as written, would have given."""
        return self.form.present(array)


def lower(
    transform: Step | None, mode: str, *, tensors: bool = False, draws: bool = True
) -> Lowered:
    """Splits `transform`, as it is now, for PIL images of `mode`.

    Args:
        transform: Any callable, or None.
        mode: The mode of the images: L, RGB, RGBA or I;16.
        tensors: Whether stoker's conversions yield torch tensors in place of arrays.
        draws: If False, the pipeline ends before the first step that draws random numbers.
    """
    steps = () if transform is None else (transform,)
    return lower_steps(steps, mode, tensors=tensors, draws=draws)


def lower_steps(
    transforms: Iterable[Step],
    mode: str,
    *,
    tensors: bool,
    draws: bool = True,
    record: DescribeForRecord | None = None,
    is_view: bool = False,
) -> Lowered:
    """As `lower`, for transforms that run one after the other.

    With `is_view`, they are a recipe of `Views`, and so may draw from stoker's stream throughout.
    """
    steps = list(recognition.flatten(transforms))
    tensors = tensors or recognition.needs_tensors(steps)
    converted = TENSOR if tensors else ARRAY
    groups: list[list[Description]] = []
    forms = [PICTURE]
    cause = None

    def uses_stream() -> bool:
        return is_view or record is not None or any(map(_core.is_random, groups))

    try:
        for step in steps:
            given = Input(forms[-1], mode, converted, uses_stream, record)
            group, form = recognition.describe(step, given)
            groups.append(group)
            forms.append(form)
    except NotNativeError as error:
        cause = str(error)
    pipeline, refusal = leading(mode, groups)
    count = len(groups)
    if refusal is not None:
        count, cause = refusal[0], f"is not native here: {refusal[1]}"
    if pipeline.is_random and not (draws and _draws_before_bfloat16(groups)):
        count = next(number for number, group in enumerate(groups) if _core.is_random(group))
        pipeline, cause = leading(mode, groups[:count])[0], "makes its own random draws"
    if cause is None:
        return Lowered(pipeline, forms[count], pipeline.is_random, None, None)
    reason = f"step {count + 1}, {recognition.article_and_name(steps[count])}, {cause}"
    rest = Rest(tuple(steps[count:]), tensors, forms[count] is ARRAY)
    return Lowered(pipeline, forms[count], pipeline.is_random, rest, reason)


def _draws_before_bfloat16(groups: Sequence[list[Description]]) -> bool:
    """If not, the draws stay in Python, where earlier releases made them for such a recipe."""
    for number, group in enumerate(groups):
        if any(step[0] == "cast" and step[1] == "bfloat16" for step in group):
            return any(map(_core.is_random, groups[:number]))
    return True


def run_steps(steps: Sequence[Step], sample: Sample) -> Sample:
    """One sample through the steps, the leading known ones as one native pipeline."""
    if is_core_picture(sample):
        lowered = lower_steps(steps, sample.mode, tensors=converted_form() is TENSOR)
        # With no native step, the first one gets the image itself, with its metadata.
        if not lowered.pipeline.is_empty:
            sample = lowered.present(
                run_on_picture(lowered.pipeline, sample, seed_if(lowered.is_random))
            )
        return sample if lowered.rest is None else lowered.rest(sample)
    steps = tuple(steps)
    return Rest(steps, recognition.needs_tensors(steps))(sample)
