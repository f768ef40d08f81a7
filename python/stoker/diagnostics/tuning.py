"""Finds the worker count and mode that suit a loader."""

import math
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any, NamedTuple

from stoker._util.ranks import rank_cores
from stoker.datasets.base import is_iterable, is_torch_iterable
from stoker.diagnostics.trials import TrialRunner
from stoker.plan.planner import make_plan
from stoker.plan.settings import Settings

# Rates this close are taken for equal, and the fewer workers win.
_RATE_TOLERANCE = 0.05
# Without workers nothing loads while the loop computes, so that has to win by this factor.
_NO_WORKERS_MARGIN = 1.25
# Threads pay if several are this much faster than one.
_THREAD_GAIN = 1.3
_MAX_PYTHON_WORKERS = 32


class Trial(NamedTuple):
    """One setting that `tune` considered."""

    num_workers: int
    worker_mode: str
    # None if it was not measured, and `failure` says why.
    samples_per_second: float | None = None
    failure: str | None = None


@dataclass(frozen=True, eq=False)
class Tuning(Mapping[str, Any]):
    """The best `num_workers` and `worker_mode`, as a mapping to pass with `**`. Print it."""

    best: Trial
    trials: tuple[Trial, ...]
    # Whether several Python threads were clearly faster than one. None if that was not measured.
    releases_gil: bool | None
    verdict: str

    def __getitem__(self, name: str) -> Any:
        return {key: getattr(self.best, key) for key in self}[name]

    def __iter__(self) -> Iterator[str]:
        return iter(("num_workers", "worker_mode"))

    def __len__(self) -> int:
        return 2

    def __str__(self) -> str:
        lines = ["num_workers  worker_mode     samples/s"]
        for trial in self.trials:
            result = trial.failure or f"{trial.samples_per_second:>12,.0f}"
            mark = "  <- best" * (trial is self.best)
            lines.append(f"{trial.num_workers:>11}  {trial.worker_mode:<13}{result}{mark}")
        settings = ", ".join(f"{name}={value!r}" for name, value in self.items())
        return "\n".join([*lines, self.verdict, f"use {settings}"])

    __repr__ = __str__


def tune(loader: Any, seconds: float = 5.0, *, threads: bool | None = None) -> Tuning:
    """Try worker counts and modes, and return the best: `DataLoader(dataset, ..., **tune(loader))`.

    The loader, its sampler and generator, and the global generators are left as they were.

    Args:
        loader: A `DataLoader` of `stoker` or `stoker.torch`.
        seconds: The time for all trials together. A batch that is being made may overrun it.
        threads: Whether to try Python threads. By default only if the dataset has
            `thread_safe = True`, or the loader already uses them.

    Raises:
        TimeoutError: No batch arrived within `seconds`.
    """
    started = perf_counter()
    if not hasattr(loader, "_settings"):
        kind = f"{type(loader).__module__}.{type(loader).__qualname__}"
        raise TypeError(f"tune needs a DataLoader of stoker or stoker.torch, not a {kind}")
    if not 0 < seconds < math.inf:
        raise ValueError(f"seconds must be a positive number, not {seconds!r}")
    if reason := getattr(loader, "_why_torch_iterates", lambda: None)():
        raise ValueError(f"this loader cannot be tuned: {reason}")
    settings: Settings = loader._settings()
    if threads is None:
        is_safe = getattr(settings.spec.dataset, "thread_safe", False) is True
        threads = is_safe or settings.worker_mode == "thread"
    candidates, remark = _candidates(settings, threads)
    with warnings.catch_warnings():
        # They would speak of settings and epochs that are not the user's.
        warnings.simplefilter("ignore")
        trials = _run(TrialRunner(settings), candidates, started + seconds)
    trials.sort(key=lambda trial: (trial.num_workers > 0, trial.worker_mode, trial.num_workers))
    gain = _thread_gain(trials)
    if gain is not None:
        finding = "releases the GIL enough" if gain >= _THREAD_GAIN else "holds the GIL too much"
        remark = f"the dataset {finding} for threads to pay: several ran at {gain:.1f} times one"
    releases_gil = None if gain is None else gain >= _THREAD_GAIN
    return Tuning(_best(trials), tuple(trials), releases_gil, remark)


def _candidates(settings: Settings, threads: bool) -> tuple[list[Trial], str]:
    """The trials, most promising first, and the verdict to print if threads go unmeasured."""
    spec, current, cores = settings.spec, settings.num_workers, rank_cores()
    is_native = make_plan(replace(settings, num_workers=1, worker_mode="auto")).native
    if not is_native:
        cores = min(cores, _MAX_PYTHON_WORKERS // 2)
    counts = [n for n in dict.fromkeys((cores, current, 2 * cores, cores // 2, cores // 4)) if n]
    if is_native:
        mode = "native" if settings.worker_mode == "native" else "auto"
        remark = "the loader is native, so its threads never hold the GIL"
        return [Trial(count, mode) for count in (*counts, 0)], remark

    remark = "there was too little time to tell whether threads pay"
    if not threads:
        remark = (
            "threads were not tried: set thread_safe = True on the dataset, or pass threads=True"
        )
    if is_torch_iterable(spec.dataset):
        threads, remark = False, "threads were not tried: they cannot run torch's IterableDataset"
    if is_iterable(spec.dataset) and current < 2:
        counts = [1]
        remark = (
            "more workers were not tried, since each would yield every sample unless the dataset "
            "splits itself. If it does, tune a loader with num_workers=2"
        )
    modes = ("process", "thread") if threads else ("process",)
    first, *others = ([Trial(count, mode) for mode in modes] for count in counts)
    # The dataset may depend on the hook, which only workers run.
    alone = [] if current and spec.worker_init_fn else [Trial(0, "auto")]
    one_thread = [Trial(1, "thread")] if threads else []
    return list(dict.fromkeys(sum(others, [*first, *alone, *one_thread]))), remark


def _run(runner: TrialRunner, candidates: list[Trial], deadline: float) -> list[Trial]:
    """Measure the candidates in turn, each for an equal share of the time that is left."""
    trials: list[Trial] = []
    errors: list[Exception] = []
    # The most that a trial has taken beyond its share, to start, finish a round and stop.
    overrun = 0.0
    for number, trial in enumerate(candidates):
        now = perf_counter()
        trials.append(trial._replace(failure="not measured: out of time"))
        if deadline - now <= overrun:
            continue
        until = now + (deadline - now - overrun) / (len(candidates) - number)
        try:
            if rate := runner.rate(trial.num_workers, trial.worker_mode, until, deadline):
                trials[-1] = trial._replace(samples_per_second=rate)
        except Exception as error:  # A dataset may work in some modes only.
            errors.append(error)
            cause = str(error).partition("\n")[0]
            trials[-1] = trial._replace(failure=f"failed: {type(error).__name__}: {cause}")
        overrun = max(overrun, perf_counter() - until)
    if not any(trial.samples_per_second for trial in trials):
        raise errors[0] if errors else TimeoutError("no batch arrived in time: give more seconds")
    return trials


def _best(trials: list[Trial]) -> Trial:
    def score(trial: Trial) -> float:
        return (trial.samples_per_second or 0) / (1 if trial.num_workers else _NO_WORKERS_MARGIN)

    enough = (1 - _RATE_TOLERANCE) * max(map(score, trials))
    good = (trial for trial in trials if score(trial) >= enough)
    return min(good, key=lambda trial: (trial.num_workers, -score(trial)))


def _thread_gain(trials: list[Trial]) -> float | None:
    """The best rate of several threads over that of one, if both were measured."""
    rates = {
        trial.num_workers: trial.samples_per_second
        for trial in trials
        if trial.worker_mode == "thread" and trial.samples_per_second
    }
    one = rates.pop(1, None)
    return max(rates.values()) / one if one and rates else None
