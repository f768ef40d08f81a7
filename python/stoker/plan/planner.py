"""Looks at a loader's dataset and hooks as they are now, and decides what runs where."""

import functools
import sys
from dataclasses import dataclass, replace
from typing import Any

from stoker._util.patching import patched_method
from stoker._util.ranks import rank_cores
from stoker.collate.pad import PadCollate
from stoker.collate.structure import field_name
from stoker.columns.base import Leaf
from stoker.columns.guards import noting_loans
from stoker.datasets.base import is_iterable, is_torch_iterable
from stoker.plan.describe import describe
from stoker.plan.layout import Node, NotNativeError, leaves, walk
from stoker.plan.settings import FetchSpec, Settings

# These only seed generators that native code never draws from.
_SEEDING_HOOKS = {
    "lightning.fabric.utilities.seed.pl_worker_init_function",
    "lightning_fabric.utilities.seed.pl_worker_init_function",
    "timm.data.loader._worker_init",
    "transformers.trainer_utils.seed_worker",
}


@dataclass(frozen=True)
class Plan:
    """What a loader will run, and where. Print it."""

    # None if the dataset's own `__getitem__` or `__iter__` runs.
    layout: Node | None
    # Why Python code runs; empty if none does.
    reasons: tuple[str, ...]
    # "native", "process", "thread", or "inline" for Python code in the calling thread.
    worker_mode: str
    # How many threads or processes do the work.
    workers: int

    @property
    def native(self) -> bool:
        """Whether batches are made without any Python code of the user's."""
        return not self.reasons

    def __str__(self) -> str:
        plural = self.workers != 1
        where = {
            "native": f"on {self.workers} Rust thread{'s' * plural}, without the GIL",
            "process": f"in {self.workers} worker process{'es' * plural}",
            "thread": f"on {self.workers} Python thread{'s' * plural}",
            "inline": "in the calling thread",
        }[self.worker_mode]
        kind = "Native" if self.native else "Python" if self.layout is None else "Partly native"
        lines = [f"{kind}, {where}"]
        for path, node in walk(self.layout) if self.layout is not None else ():
            if isinstance(node, Leaf):
                lines.append(f"  native: {field_name(path)}: {node.label}, {node.dtype}")
        return "\n".join(lines + [f"  Python: {reason}" for reason in self.reasons])

    __repr__ = __str__


def native_layout(spec: FetchSpec) -> Node:
    with noting_loans() as loans:
        layout = describe(spec.dataset, spec.rules.tensors)
    return replace(layout, loans=tuple(loans))


def read_layout(spec: FetchSpec) -> tuple[Node | None, list[str]]:
    """The native part of the work, and why any of it is Python."""
    layout, reasons = None, []
    if is_iterable(spec.dataset):
        reasons.append(f"{type(spec.dataset).__name__} is an iterable dataset")
    else:
        try:
            layout = native_layout(spec)
            reasons += [node.reason or "" for _, node in walk(layout) if node.tail is not None]
        except NotNativeError as reason:
            reasons.append(str(reason))
    if spec.collate_fn is not None and not pads_natively(spec):
        reasons.append(f"collate_fn is Python code ({_name(spec.collate_fn)})")
    return layout, reasons


def pads_natively(spec: FetchSpec) -> bool:
    return (
        spec.batched
        and type(spec.collate_fn) is PadCollate
        and not patched_method(spec.collate_fn, "__call__")
    )


def make_plan(settings: Settings) -> Plan:
    spec, mode, workers = settings.spec, settings.worker_mode, settings.num_workers
    layout, reasons = read_layout(spec)
    if workers and spec.worker_init_fn is not None and not _only_seeds(spec.worker_init_fn):
        reasons.append(f"worker_init_fn is Python code ({_name(spec.worker_init_fn)})")
    if mode == "native" and reasons:
        raise ValueError(f"worker_mode='native' allows no Python, but {'; and '.join(reasons)}")
    if not reasons and (mode in ("auto", "native") or not workers):
        return Plan(layout, (), "native", workers or rank_cores())
    if not workers:
        return Plan(layout, tuple(reasons), "inline", 1)
    if mode == "auto":
        mode = "thread" if _suits_threads(spec.dataset) else "process"
    if mode == "thread" and is_torch_iterable(spec.dataset):
        raise ValueError(
            "worker_mode='thread' cannot run torch's IterableDataset: torch's get_worker_info() is "
            "the same for all threads, so each would yield every sample. Use worker_mode='process'"
        )
    return Plan(layout, tuple(reasons), mode, workers)


def why_no_cache(settings: Settings, plan: Plan) -> str | None:
    if plan.layout is None:
        return f"it holds what stoker decodes itself, and {plan.reasons[0]}"
    if not any(leaf.column.can_cache for leaf in leaves(plan.layout)):
        return "it holds decoded pictures, and this dataset has no picture files to decode"
    if plan.worker_mode == "process" and not settings.persistent_workers:
        return (
            "it lives in worker processes, which end with each epoch. Pass persistent_workers=True"
        )
    return None


def _suits_threads(dataset: Any) -> bool:
    has_gil = getattr(sys, "_is_gil_enabled", lambda: True)()
    return (
        not has_gil
        and getattr(dataset, "thread_safe", False) is True
        and not is_torch_iterable(dataset)
    )


def _name(function: Any) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    name: str = getattr(function, "__qualname__", type(function).__qualname__)
    return name


def _only_seeds(hook: Any) -> bool:
    while type(hook) is functools.partial:
        # timm's hook can be given a function to call.
        if any(map(callable, (*hook.args, *hook.keywords.values()))):
            return False
        hook = hook.func
    return f"{getattr(hook, '__globals__', {}).get('__name__')}.{_name(hook)}" in _SEEDING_HOOKS
