"""Splits a recipe with `Views`, `FiveCrop` or `TenCrop` into a shared pipeline and one per view."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from stoker import _core
from stoker._util.types import Sample
from stoker.transforms import recognition
from stoker.transforms.base import Step
from stoker.transforms.descriptions import Input, NotNativeError
from stoker.transforms.forms import ARRAY, TENSOR
from stoker.transforms.lowering import Lowered, Rest, lower_steps
from stoker.transforms.views import SeveralResultsError

# Lowers steps for pictures of a mode.
_Lower = Callable[[Sequence[Step], str], Lowered]


@dataclass(frozen=True)
class ViewsRest:
    """Runs the steps that are left of each view, and then those that get all the results."""

    each: tuple[Rest | None, ...]
    after: Rest

    def __call__(self, views: list[Sample] | tuple[Sample, ...]) -> Sample:
        pairs = zip(self.each, views, strict=True)
        return self.after(type(views)([rest(view) if rest else view for rest, view in pairs]))


@dataclass(frozen=True)
class LoweredViews:
    """A transform as `rest` of what each view's pipeline makes of the shared one's picture."""

    shared: _core.Pipeline
    views: list[Lowered]
    #: Whether the results come as a list. If not, they come as a tuple.
    is_list: bool
    rest: ViewsRest | None
    #: Why there is a rest.
    reason: str | None

    @property
    def is_random(self) -> bool:
        """Whether any pipeline draws random numbers."""
        return self.shared.is_random or any(view.is_random for view in self.views)


def lower_views(
    transform: Step | None, lowered: Lowered, mode: str, *, draws: bool
) -> Lowered | LoweredViews:
    """Goes on from the result of `lower`, if that ends at a step with several results."""
    if transform is None or lowered.rest is None:
        return lowered
    (step, *after), tensors = lowered.rest.steps, lowered.rest.tensors
    given = Input(lowered.form, mode, TENSOR if tensors else ARRAY)
    if (several := _several_results(step, given)) is None:
        return lowered
    lower = functools.partial(lower_steps, tensors=tensors, draws=draws, is_view=True)
    steps = list(recognition.flatten([transform]))
    recipes = [list(recognition.flatten([view])) for view in several.views]
    try:
        shared, recipes = _share_pictures(steps[: -1 - len(after)], recipes, mode, lower)
    except NotNativeError as error:
        return replace(lowered, reason=f"{lowered.reason}, and {error}")
    views = [lower(recipe, shared.output_mode) for recipe in recipes]
    reason = next((_why_not_native(view, at) for at, view in enumerate(views) if view.rest), None)
    # Run as written, such a view gets the picture with its metadata, and only one copy is made.
    in_python = [view.rest is not None and view.pipeline.is_empty for view in views]
    if all(in_python) or (any(in_python) and shared.is_empty):
        return replace(lowered, reason=reason)
    if reason is None and (count := _count_itemwise(after, views, given)):
        longer = [lower([*recipe, *after[:count]], shared.output_mode) for recipe in recipes]
        if not any(view.rest for view in longer):
            views, after = longer, after[count:]
    if reason is None and after:
        name = recognition.article_and_name(after[0])
        reason = f"step {len(steps) - len(after) + 1}, {name}, gets all the views together"
        # Plain crops of a file's picture keep its metadata, which that step may read.
        if shared.is_empty and not several.is_list and views[0].is_picture:
            return replace(lowered, reason=reason)
    rest = ViewsRest(tuple(view.rest for view in views), Rest(tuple(after), tensors))
    return LoweredViews(shared, views, several.is_list, rest if reason else None, reason)


def _why_not_native(view: Lowered, index: int) -> str:
    # Steps move between a view and the shared pipeline, so the step's number would mislead.
    return f"in view {index + 1}, {str(view.reason).partition(', ')[2]}"


def _several_results(step: Step, given: Input) -> SeveralResultsError | None:
    try:
        recognition.describe(step, given)
    except NotNativeError as error:
        return error if isinstance(error, SeveralResultsError) else None
    return None


def _share_pictures(
    before: list[Step], recipes: list[list[Step]], mode: str, lower: _Lower
) -> tuple[_core.Pipeline, list[list[Step]]]:
    """The pipeline that makes the last picture common to all views, and each view's own steps."""
    count = len(before)
    while not (shared := lower(before[:count], mode)).is_picture:
        count -= 1
    # Only a picture can be shared, so each view repeats the steps from the conversion on.
    before, repeated = before[:count], before[count:]
    if repeated and lower(repeated, shared.pipeline.output_mode).is_random:
        raise NotNativeError("a random step on tensors comes before it")
    recipes = [[*repeated, *recipe] for recipe in recipes]
    # A fixed step with which all views start runs once, and a cache then holds its result.
    while all(recipes) and _start_alike(recipes, shared.pipeline.output_mode, lower):
        before, recipes = [*before, recipes[0][0]], [recipe[1:] for recipe in recipes]
        shared = lower(before, mode)
    return shared.pipeline, recipes


def _start_alike(recipes: list[list[Step]], mode: str, lower: _Lower) -> bool:
    first = lower(recipes[0][:1], mode)
    if first.rest or first.is_random or not first.is_picture:
        return False
    others = (lower(recipe[:1], mode) for recipe in recipes[1:])
    return all(not each.rest and repr(each.pipeline) == repr(first.pipeline) for each in others)


def _count_itemwise(steps: list[Step], views: list[Lowered], given: Input) -> int:
    """How many leading steps draw nothing, and do to each result what they do to a single one."""
    forms = {view.form for view in views}
    for count, step in enumerate(steps):
        try:
            described = [recognition.describe(step, given._replace(form=form)) for form in forms]
            if any(_core.is_random(group) for group, _ in described):
                return count
        except (NotNativeError, ValueError):
            return count
        if not all(recognition.is_itemwise(step, form) for form in forms):
            return count
        forms = {form for _, form in described}
    return len(steps)
