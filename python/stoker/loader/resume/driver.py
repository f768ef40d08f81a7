"""The driver of a loader that can be resumed."""

import copy
from typing import Any

from stoker._util.warn import warn
from stoker.execution.executor import EpochRun, Executor
from stoker.execution.fetch.streams import StreamProgress, has_state
from stoker.loader.driver import Driver
from stoker.loader.resume import state as states
from stoker.loader.resume.sampling import Sampling
from stoker.loader.resume.state import State
from stoker.loader.resume.tracking import TrackedExecutor, TrackedTasks, Tracker
from stoker.plan.planner import make_plan
from stoker.plan.settings import Settings
from stoker.plan.tasks import Tasks


class StatefulDriver(Driver):
    def __init__(self) -> None:
        super().__init__()
        # Of the iterator that was made or advanced last.
        self._tracker: Tracker | None = None
        # A state stays in force until a batch is asked for: frameworks call iter() more than once.
        self._loaded: State | None = None
        self._loaded_streams: tuple[StreamProgress, ...] = ()
        # The saved run's way holds for good, since the order of later epochs depends on it.
        self._loaded_keeps_seed: bool | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        kept = "_loaded", "_loaded_streams", "_loaded_keeps_seed", "_key"
        return type(self), (), {name: getattr(self, name) for name in kept}

    def save(self, settings: Settings, *, before_last_batch: bool = False) -> State:
        check_resumable(settings.in_order)
        tracker = self._tracker
        if self._loaded is not None:
            state = self._loaded
        elif tracker is None or tracker.finished:
            state = states.between_epochs(Sampling(settings), self._key, self._carried(settings))
        else:
            mark = tracker.before_last if before_last_batch else tracker.delivered
            state = states.within_epoch(tracker, mark)
        return copy.deepcopy(state) | {"keeps_seed": self._keeps_seed(settings)}

    def load(self, state: Any, settings: Settings) -> None:
        sampling = Sampling(settings)
        state = states.checked(state, sampling)
        for epoch in list(self.epochs):
            epoch.close()
        self._workers = self._tracker = None
        # Now and not at iter(), when other loaders may have drawn from the same generators.
        sampling.generators.restore(state["generators"])
        sampling.set_epoch(state["sampler_epoch"])
        sampling.restore(state["sampler_state"], state["dataset_state"])
        self._key = states.read_key(state)
        self._loaded_streams = states.read_streams(state)
        self._loaded_keeps_seed = None if sampling.is_stream else state.get("keeps_seed")
        self._loaded = state if state["epoch"] is not None else None

    def leave_saved_epoch(self, settings: Settings) -> None:
        """Makes the next `iter()` begin an epoch, whatever is left of the one that was loaded."""
        if self._loaded is not None:
            dataset_states = [stream.dataset_state for stream in self._loaded_streams]
            if dataset_states and (sampling := Sampling(settings)).reads_stream_here:
                sampling.restore(None, dataset_states[0])
            self._loaded = self._workers = self._tracker = None

    def assign(self, settings: Settings) -> EpochRun:
        check_resumable(settings.in_order)
        sampling = Sampling(settings)
        if self._loaded is not None:
            if not _has_moved_on(sampling, self._loaded):
                return self._resume(sampling, self._loaded)
            self.leave_saved_epoch(settings)
        carried = self._carried(settings)
        tracker = self._tracker = Tracker(sampling, carried)
        run = super().assign(settings)
        tracker.key = run.key
        if run.tasks is not None:
            return run._replace(tasks=TrackedTasks(run.tasks, tracker))
        # Workers that ran the earlier epoch themselves need no reminder of it.
        fresh = [StreamProgress(worker) for worker in range(settings.num_workers or 1)]
        return run._replace(starts=carried if carried and not self._workers else fresh)

    def execute(self, run: EpochRun) -> Executor:
        assert self._tracker is not None
        settings = run.settings
        if (
            run.plan.worker_mode == "thread"
            and settings.num_workers > 1
            and run.tasks is None
            and has_state(settings.spec.dataset)
        ):
            raise ValueError(
                "threads share one dataset, whose state_dict cannot tell them apart: use "
                "worker_mode='process'"
            )
        return TrackedExecutor(super().execute(run), self._tracker, self._follow)

    def _keeps_seed(self, settings: Settings) -> bool:
        loaded = self._loaded_keeps_seed
        return super()._keeps_seed(settings) if loaded is None else loaded

    def _follow(self, tracker: Tracker) -> None:
        self._tracker, self._loaded = tracker, None

    def _carried(self, settings: Settings) -> tuple[StreamProgress, ...]:
        """Where the next epoch's streams start. Only persistent workers outlast an epoch."""
        streams = self._loaded_streams if self._tracker is None else self._tracker.delivered.streams
        if not settings.persistent_workers:
            return ()
        return tuple(
            StreamProgress(stream.worker, dataset_state=stream.dataset_state) for stream in streams
        )

    def _resume(self, sampling: Sampling, state: State) -> EpochRun:
        """The rest of the saved epoch. The generators are left as they were found."""
        saved, settings, key = state["epoch"], sampling.settings, states.read_key(state)
        assert key is not None
        # Those of an iterator that was never used have read ahead.
        self._workers = None
        sampling.set_epoch(saved["sampler_epoch"])
        sampling.restore(state["sampler_state"], None)
        found, mark = sampling.generators.snapshot(), states.read_mark(state)
        try:
            sampling.generators.restore(saved["at_open"])
            tracker = self._tracker = Tracker(sampling)
            tracker.key, tracker.dataset_state = key, state["dataset_state"]
            if sampling.is_stream:
                tracker.delivered = tracker.before_last = mark
                _warn_of_replayed_streams(tracker)
                plan = make_plan(settings)
                return EpochRun(settings, plan, None, key, mark.next_worker, mark.streams)
            if sampling.can_jump:
                tracker.delivered = tracker.before_last = mark
                tasks = _jump(tracker, saved["seen"])
            else:
                tasks = self._replay(tracker, saved, key)
            first_worker = mark.batches % (settings.num_workers or 1)
            return EpochRun(settings, make_plan(settings), tasks, key, first_worker)
        finally:
            sampling.generators.restore(found)
            self._key = key

    def _replay(self, tracker: Tracker, saved: State, key: tuple[int, int]) -> TrackedTasks:
        """Draws the epoch's indices again, as far as the saved run had."""
        sampling = tracker.sampling
        if not sampling.is_builtin and saved["batches"]:
            warn(
                f"{type(sampling.sampler).__name__} has no state_dict, so it is fast-forwarded by "
                f"{saved['batches']} batches. That is right only if it repeats the saved run's "
                "order"
            )
        self._key = (key[0], key[1] - 1) if key[1] else None
        opened = super().assign(sampling.settings).tasks
        assert opened is not None
        tasks = TrackedTasks(opened, tracker)
        sampling.generators.restore(saved["at_first_pull"])
        tasks.replay(saved["pulls"], saved["batches"])
        return tasks


def check_resumable(in_order: bool) -> None:
    if not in_order:
        raise ValueError("in_order=False cannot be resumed: the batches delivered would have gaps")


def _has_moved_on(sampling: Sampling, state: State) -> bool:
    """Whether the loop has asked for a later epoch than the saved one, with `set_epoch`."""
    saved = [state["sampler_epoch"], state["epoch"]["sampler_epoch"]]
    if sampling.epoch is None or None in saved or sampling.advances_itself:
        return False
    return bool(sampling.epoch > max(saved))


def _jump(tracker: Tracker, seen: int) -> TrackedTasks:
    """The remaining tasks of a sampler that can start in the middle."""
    sampling, mark = tracker.sampling, tracker.delivered
    if sampling.is_elastic:
        tracker.seen_before = seen - mark.samples * sampling.sampler.num_replicas
    if sampling.has_state:
        # Once it has run out, its state may be that of the next epoch's start.
        items = iter(()) if mark.is_last else None
    elif sampling.is_elastic:
        items = sampling.rest_of_epoch(seen)
    else:
        # Not `samples`: the state may be from a rank whose last batch was shorter.
        items = sampling.rest_of_epoch(mark.batches * (sampling.batch_size or 1))
    opened = Tasks(sampling.settings.index_sampler, sampling.settings.spec.batched, items)
    opened.position = mark.samples
    tasks = TrackedTasks(opened, tracker)
    # This fixes the order, which a framework's `set_epoch` after `iter()` could still change.
    tasks.replay(pulls=1, delivered=mark.batches)
    return tasks


def _warn_of_replayed_streams(tracker: Tracker) -> None:
    if count := sum(stream.samples for stream in tracker.delivered.streams if stream.must_replay):
        name = type(tracker.sampling.settings.spec.dataset).__name__
        warn(
            f"{name} has no state_dict, so it is fast-forwarded by reading {count} samples again. "
            "That is right only if it repeats the saved run's order"
        )
