"""Copies of the data that the training loop could edit while threads load it.

torch's workers are processes, and see the dataset as it was at `iter()`.
"""

from dataclasses import replace

import numpy as np

from stoker._util.tensors import is_tensor
from stoker._util.types import AnyDataset
from stoker.adapters.tracing.copying import copy_holders
from stoker.columns.array import Array
from stoker.columns.context import ReadContext
from stoker.columns.parts import MemoryPart
from stoker.columns.trace_context import TraceContext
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


def with_dataset_copy(settings: Settings, plan: Plan) -> Settings:
    """The settings with a copy of their native dataset, if its own `__getitem__` may be called.

    That happens if the sampler yields lists or slices, and for a sample that a trace cannot make.
    """
    spec = settings.spec
    if plan.traces is not None:
        return replace(
            settings, spec=replace(spec, dataset=_copy_traced(spec.dataset, plan.traces))
        )
    if spec.batched or SAMPLERS.get(type(settings.index_sampler)):
        return settings
    return replace(settings, spec=replace(spec, dataset=_copy(spec.dataset, ReadContext())))


def _copy_traced(dataset: AnyDataset, traces: TraceContext) -> AnyDataset:
    """The copy shares its arrays with the plan's fields."""
    pending = [dataset]
    while pending:
        part = pending.pop()
        if DESCRIBERS.get(type(part)) and id(part) not in traces.holders:
            members = getattr(part, "__dict__", {})
            if "dataset" in members:
                traces.holders.update({id(part): part, id(part.indices): part.indices})
                pending.append(part.dataset)
            elif parts := members.get("datasets"):
                traces.holders.update({id(part): part, id(parts): parts})
                pending += parts.values() if isinstance(parts, dict) else parts
    return copy_holders(dataset, traces)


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
