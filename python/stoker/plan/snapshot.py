"""Copies of the data that the training loop could edit while threads load it.

torch's workers are processes, and see the dataset as it was at `iter()`.
"""

from dataclasses import replace

import numpy as np

from stoker._util.tensors import is_tensor
from stoker._util.types import AnyDataset
from stoker.columns.array import Array
from stoker.columns.context import ReadContext
from stoker.columns.parts import MemoryPart
from stoker.datasets.stack import map_record
from stoker.datasets.structure import DESCRIBERS
from stoker.plan.plan import Plan
from stoker.plan.planner import inline_plan
from stoker.plan.settings import FetchSpec, Settings
from stoker.samplers.native import SAMPLERS


def with_snapshot(plan: Plan, spec: FetchSpec) -> Plan:
    """The plan over copies of its small columns."""
    if plan.layout is None or not plan.context.copied_bytes:
        return plan
    copied = inline_plan(spec, copies=True, conversions=plan.context.conversions)
    return replace(plan, tree=copied.tree, context=copied.context)


def with_dataset_copy(settings: Settings) -> Settings:
    """The settings with a copy of their native dataset, if the sampler may yield lists or slices.

    Those go to the dataset's own `__getitem__`, which does not read the plan's copies.
    """
    spec = settings.spec
    if spec.batched or SAMPLERS.get(type(settings.index_sampler)):
        return settings
    return replace(settings, spec=replace(spec, dataset=_copy(spec.dataset, ReadContext())))


def _copy(part: AnyDataset, budget: ReadContext) -> AnyDataset:
    if is_tensor(part):
        is_copied = not part.untyped_storage().is_shared() and budget.reserve_copy(part.nbytes)
        return part.clone() if is_copied else part
    if isinstance(part, np.ndarray):
        is_copied = MemoryPart(part).is_editable and budget.reserve_copy(part.nbytes)
        return part.copy() if is_copied else part
    if isinstance(part, Array):
        return part._copy() if part._reserve_copy(budget) else part
    if type(part) is list:
        return part.copy()
    # A ConcatDataset takes integers alone.
    if not DESCRIBERS.get(type(part)) or hasattr(part, "cumulative_sizes"):
        return part
    clone = object.__new__(type(part))
    for name, value in vars(part).items():
        if name in ("dataset", "indices"):
            value = _copy(value, budget)
        elif name in ("datasets", "tensors", "columns") and type(value) in (tuple, list, dict):
            value = map_record(lambda each: _copy(each, budget), value)
        vars(clone)[name] = value
    return clone
