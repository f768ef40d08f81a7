"""Looks at a loader's dataset and hooks as they are now, and decides what runs where."""

import sys
from dataclasses import replace

from stoker._util.callables import name_of
from stoker._util.patching import patched_method
from stoker._util.ranks import rank_cores
from stoker.adapters.pillow.scope import why_unsupported
from stoker.collate.collators import settings_reader
from stoker.collate.pad import PadCollate
from stoker.columns.context import Conversions, ReadContext
from stoker.columns.trace_context import TraceContext
from stoker.datasets.base import is_torch_iterable
from stoker.plan.collators import with_known_collator
from stoker.plan.paired_pictures import refuse_mixing_annotations, warn_of_separate_draws
from stoker.plan.plan import Plan
from stoker.plan.reading import read_dataset
from stoker.plan.settings import FetchSpec, Settings
from stoker.plan.steps import BatchTransform, Collate, Pin
from stoker.plan.tree import PythonField, python_reasons
from stoker.samplers.seeding import seeding_hook_rank
from stoker.transforms.descriptions import NotNativeError
from stoker.transforms.mixing import read_mixer


def make_plan(settings: Settings) -> Plan:
    """The plan of the next epoch. It copies and loads nothing.

    Raises:
        ValueError: `worker_mode` cannot run this dataset.
    """
    spec, mode, workers = settings.spec, settings.worker_mode, settings.num_workers
    plan = inline_plan(spec)
    tree, reasons = plan.tree, list(plan.reasons)
    warn_of_separate_draws(tree)
    if plan.batch_transform is not None and plan.batch_transform.mixer is not None:
        refuse_mixing_annotations(tree, plan.batch_transform.mixer)
    hook = spec.worker_init_fn
    if workers and hook is not None and seeding_hook_rank(hook) is None:
        reasons.append(f"worker_init_fn is Python code ({name_of(hook)})")
    if workers and (hazard := plan.context.unsafe_to_read_ahead):
        # Processes are out of the loop's reach, so the fields stay native in those.
        reasons.append(hazard)
        tree = PythonField(spec.dataset, hazard) if mode == "thread" else tree
    if mode == "native":
        check_native(reasons)
    if workers and plan.why_processes is not None:
        if mode == "native":
            raise ValueError(
                f"worker_mode='native' could give other batches than torch's workers, since "
                f"{plan.why_processes}. Use worker_mode='auto' or num_workers=0"
            )
        mode = "process" if mode == "auto" else mode

    if not reasons and (mode in ("auto", "native") or not workers):
        mode, workers = "native", workers or rank_cores()
    elif not workers:
        mode, workers = "inline", 1
    elif mode == "auto":
        mode = "thread" if _suits_threads(spec.dataset) else "process"
    elif mode == "thread" and is_torch_iterable(spec.dataset):
        raise ValueError(
            "worker_mode='thread' cannot run torch's IterableDataset: torch's get_worker_info() is "
            "the same for all threads, so each would yield every sample. Use worker_mode='process'"
        )
    pin = settings.pin and Pin(settings.pin)
    return replace(
        plan, tree=tree, pin=pin, reasons=tuple(reasons), worker_mode=mode, workers=workers
    )


def inline_plan(
    spec: FetchSpec,
    *,
    copies: bool = False,
    conversions: Conversions | None = None,
    traces: bool = True,
) -> Plan:
    """The plan for making batches in the calling thread, which is also what a worker does.

    `copies` and `conversions` are those of `ReadContext`. `traces=False` rules out tracing.
    """
    undeferred = why_unsupported() if spec.optimize else "optimize=False"
    is_exact = spec.augmentation == "torch"
    collate = collate_step(spec)
    # A collate_fn may edit the samples that it gets, and with them the dataset.
    is_known = collate.function is None or settings_reader(collate.function) is not None
    traces = traces and spec.optimize and spec.batched and is_known
    context = ReadContext(
        tensors=spec.rules.tensors,
        exact_draws=is_exact,
        exact_draws_in_columns=is_exact,
        may_defer_files=not (undeferred or spec.cache_bytes),
        optimize=spec.optimize,
        asks_for_batches=spec.batched,
        copies=copies,
        conversions=conversions or {},
        tracing=TraceContext(spec.collate_fn is None) if traces else None,
    )
    tree, context = read_dataset(spec.dataset, context)
    reasons = python_reasons(tree)
    context.guards.watch_settings(collate.padding)
    if collate.function is not None and spec.optimize:
        collate, reason = with_known_collator(collate, tree, context.guards)
        if reason and context.tracing is not None and context.tracing.is_used:
            return inline_plan(spec, copies=copies, conversions=conversions, traces=False)
        reasons += [reason] if reason else []
    elif collate.function is not None:
        reasons.append(f"collate_fn is Python code ({name_of(collate.function)})")
    transform = batch_transform_step(spec)
    context.guards.watch_settings(spec.batch_transform)
    if transform is not None and transform.reason is not None:
        reasons.append(transform.reason)
    plan = Plan(tree, collate, None, tuple(reasons), "inline", 1, context, undeferred)
    return replace(plan, batch_transform=transform, channels_last=spec.channels_last)


def collate_step(spec: FetchSpec) -> Collate:
    function = spec.collate_fn
    if spec.batched and type(function) is PadCollate and not patched_method(function, "__call__"):
        return Collate(spec.rules, spec.batched, padding=function)
    return Collate(spec.rules, spec.batched, function=function)


def batch_transform_step(spec: FetchSpec) -> BatchTransform | None:
    if (function := spec.batch_transform) is None:
        return None
    why_not_foreign = "augmentation='torch'" if spec.augmentation == "torch" else None
    try:
        mixer = read_mixer(function, why_not_foreign if spec.optimize else "optimize=False")
    except NotNativeError as error:
        return BatchTransform(function, None, f"batch_transform ({name_of(function)}) {error}")
    getter = mixer.labels_getter
    reason = None if getter is None else f"labels_getter is Python code ({name_of(getter)})"
    return BatchTransform(function, mixer, reason)


def check_native(reasons: list[str] | tuple[str, ...]) -> None:
    if reasons:
        raise ValueError(f"worker_mode='native' allows no Python, but {'; and '.join(reasons)}")


def _suits_threads(dataset: object) -> bool:
    has_gil = getattr(sys, "_is_gil_enabled", lambda: True)()
    is_safe = getattr(dataset, "thread_safe", False) is True
    return not has_gil and is_safe and not is_torch_iterable(dataset)
