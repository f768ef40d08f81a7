"""The driver of a loader that can be resumed."""

import copy
import inspect
import numbers

from stoker._util.ranks import detect_rank
from stoker._util.warn import warn
from stoker.execution.executor import EpochRun, Executor
from stoker.execution.fetch.dataset_state import (
    UserState,
    WorkerProgress,
    WorkerStart,
    has_state,
    load_iterable_state,
    load_state,
)
from stoker.execution.fetch.draws import Draws, DrawsStart
from stoker.loader.driver import Driver
from stoker.loader.resume import state as states
from stoker.loader.resume.sampling import Sampling
from stoker.loader.resume.state import SavedEpoch, State
from stoker.loader.resume.tracking import EpochTracker, Position, TrackedExecutor, TrackedTasks
from stoker.loader.resume.validation import validated
from stoker.plan.planner import make_plan
from stoker.plan.settings import Settings


class StatefulDriver(Driver):
    """Tracks each epoch that it starts, and starts the next one from a loaded state."""

    def __init__(self) -> None:
        super().__init__()
        self.snapshot_every_n_steps = 1
        # Whether `save` may be asked for the state before the last batch.
        self.may_save_before_last = False
        # Of the iterator that was made or advanced last.
        self._tracker: EpochTracker | None = None
        # A state stays in force until a batch is asked for: frameworks call iter() more than once.
        self._loaded: State | None = None
        # The parts of that state which carry over into a new epoch.
        self._loaded_streams: tuple[WorkerProgress, ...] = ()
        self._loaded_iterator_state: UserState = None
        self._loaded_draws: dict[int, Draws] = {}
        # The saved run's choice holds for good, since the order of later epochs depends on it.
        self._loaded_keeps_seed: bool | None = None

    def __reduce__(self) -> tuple[type, tuple[()], dict[str, object]]:
        kept = [name for name in vars(self) if name.startswith("_loaded")]
        return type(self), (), {name: getattr(self, name) for name in [*kept, "_key"]}

    def save(self, settings: Settings, *, before_last_batch: bool = False) -> State:
        check_resumable(settings.in_order)
        tracker = self._tracker
        if self._loaded is not None:
            state = self._loaded
        elif tracker is None or tracker.finished:
            sampling = Sampling(settings)
            state = states.between_epochs(sampling, self._key, self._next_start(sampling))
            states.write_draws(state, self._next_draws(settings))
        else:
            position = tracker.before_last if before_last_batch else tracker.delivered
            state = states.within_epoch(tracker, position, _own_dataset_state(tracker, position))
            draws = tracker.draws_before_last if before_last_batch else tracker.draws
            states.write_draws(state, draws)
        state = copy.deepcopy(state)
        state["keeps_seed"] = self._keeps_seed(settings)
        state["checksums"] = states.checksums(state)
        return state

    def load(self, given: object, settings: Settings) -> None:
        sampling = Sampling(settings)
        state = validated(given, sampling)
        position = states.read_position(state)
        _load_user_states(sampling, state, position)
        for epoch in list(self.iterators):
            epoch.close()
        self._workers = self._snapshot = self._owner = self._tracker = None
        # Now and not at iter(), when other loaders may have drawn from the same generators.
        sampling.generators.restore(state["generators"])
        self._key = states.read_key(state)
        self._loaded_streams = position.workers
        self._loaded_iterator_state = position.iterator_state
        self._loaded_draws = states.read_draws(state)
        self._loaded_keeps_seed = None if sampling.is_stream else state.get("keeps_seed")
        self._loaded = state if state["epoch"] is not None else None

    def leave_saved_epoch(self) -> None:
        """Make the next `iter()` begin an epoch, whatever is left of the one that was loaded."""
        if self._loaded is not None:
            self._loaded = self._workers = self._snapshot = self._tracker = None

    def assign(self, settings: Settings) -> EpochRun:
        check_resumable(settings.in_order)
        sampling = Sampling(settings)
        is_shared = has_state(sampling.dataset) and sampling.worker_mode == "thread"
        if is_shared and sampling.workers > 1:
            raise ValueError(
                "threads share one dataset, whose state_dict cannot tell them apart: use "
                "worker_mode='process'"
            )
        if self._loaded is not None and (saved := self._loaded["epoch"]) is not None:
            if not _has_moved_on(sampling, self._loaded["sampler_epoch"], saved["sampler_epoch"]):
                return self._resume(sampling, self._loaded, saved)
            self.leave_saved_epoch()
        start, draws = self._next_start(sampling), self._next_draws(settings)
        blank = self._blank_progress(sampling)
        start = start._replace(workers=start.workers or blank)
        # The last epoch's iterators are released first, since closing one may change a state.
        self._tracker = None
        tracker = EpochTracker(sampling, start, sampling.dataset_state() if blank else None)
        self._tracker, tracker.draws = tracker, draws
        run = super().assign(sampling.observed_settings())
        tracker.key = run.key
        return run._replace(
            settings=settings,
            tasks=None if run.tasks is None else TrackedTasks(run.tasks, tracker),
            # Workers that ran the earlier epoch themselves are in that state already.
            starts=self._starts(blank if self._workers else start.workers),
        )

    def execute(self, run: EpochRun) -> Executor:
        tracker = self._tracker
        assert tracker is not None
        workers = range(run.settings.num_workers if run.plan.worker_mode == "process" else 0)
        # With another number of workers, those that remain go on and new ones start from seeds.
        draws = {worker: tracker.draws[worker] for worker in workers if worker in tracker.draws}
        tracker.draws = tracker.draws_before_last = draws
        if workers:
            rank = _name_rank(tracker.sampling)
            saved = {} if self._workers else draws
            starts = [DrawsStart(saved.get(worker, {}), rank) for worker in workers]
            run = run._replace(draws=starts, on_draws=tracker.note_draws)
        return TrackedExecutor(super().execute(run), tracker, self._follow)

    def _keeps_seed(self, settings: Settings) -> bool:
        loaded = self._loaded_keeps_seed
        return super()._keeps_seed(settings) if loaded is None else loaded

    def _follow(self, tracker: EpochTracker) -> None:
        self._tracker, self._loaded = tracker, None
        self._loaded_streams, self._loaded_iterator_state = (), None
        self._loaded_draws = {}

    def _blank_progress(self, sampling: Sampling) -> tuple[WorkerProgress, ...]:
        """Each worker's progress at the start, or nothing if the workers need not report any.

        Where no Python code runs ahead of the loop, a map-style dataset is asked only on saving.
        """
        reports = sampling.is_stream or (
            has_state(sampling.dataset)
            and sampling.worker_mode != "native"
            and (sampling.worker_mode != "inline" or self.may_save_before_last)
        )
        return tuple(map(WorkerProgress, range(sampling.workers))) if reports else ()

    def _starts(self, workers: tuple[WorkerProgress, ...]) -> list[WorkerStart] | None:
        # Each worker makes only its share of the loader's steps.
        steps = self.snapshot_every_n_steps
        return [WorkerStart(each, -(-steps // len(workers))) for each in workers] or None

    def _next_start(self, sampling: Sampling) -> Position:
        """What the next epoch takes over from the last one, or from a loaded state."""
        tracker = self._tracker
        if tracker is None:
            workers, iterator_state = self._loaded_streams, self._loaded_iterator_state
        else:
            workers, iterator_state = tracker.delivered.workers, tracker.delivered.iterator_state
        # After a loaded epoch was left, the loader's own dataset has yet to get its snapshot.
        is_pending = workers and tracker is None and sampling.worker_mode != "process"
        # The key is dropped with the persistent workers, as by `loader._iterator = None`.
        if not (is_pending or (sampling.settings.persistent_workers and self._key is not None)):
            workers = ()
        carried = tuple(
            each._replace(samples=0, ended=False)
            if has_state(sampling.dataset)
            else WorkerProgress(each.worker)
            for each in workers
        )
        return Position(0, 0, False, sampling.sampler_state(), iterator_state, carried)

    def _next_draws(self, settings: Settings) -> dict[int, Draws]:
        """The generators with which the next epoch's workers go on, if those are persistent."""
        if not settings.persistent_workers or self._key is None:
            return {}
        return self._loaded_draws if self._tracker is None else self._tracker.draws

    def _resume(self, sampling: Sampling, state: State, saved: SavedEpoch) -> EpochRun:
        """The rest of the saved epoch."""
        settings, key = sampling.settings, states.read_key(state)
        assert key is not None
        # Those of an iterator that was never used have read ahead.
        self._workers, self._snapshot, self._tracker, self._key = None, None, None, key
        position = states.read_position(state)
        position = position._replace(workers=position.workers or self._blank_progress(sampling))
        if sampling.is_stream:
            tracker = EpochTracker(sampling, position, state["dataset_state"])
            _warn_if_streams_are_read_again(sampling, position)
            tasks, first_worker = None, position.next_worker
        else:
            load_state(sampling.dataset, state["dataset_state"])
            tracker, tasks = self._resume_sampler(sampling, state, saved, position)
            first_worker = position.batches % sampling.workers
        self._tracker, tracker.key = tracker, key
        tracker.draws = states.read_draws(state)
        starts = self._starts(position.workers)
        plan = make_plan(settings)
        return EpochRun(settings, plan, tasks, key, first_worker, starts, position.batches)

    def _resume_sampler(
        self, sampling: Sampling, state: State, saved: SavedEpoch, position: Position
    ) -> tuple[EpochTracker, TrackedTasks]:
        """Bring the sampler to `position`. The draws that this repeats are then undone."""
        generators = sampling.generators
        found = generators.snapshot()
        has_iterator_state = position.batches > 0 and position.iterator_state is not None
        try:
            generators.restore(saved["at_open"])
            sampling.set_epoch(saved["sampler_epoch"])
            if not (sampling.can_seek or has_iterator_state):
                start = Position(iterator_state=position.iterator_state)
                tracker = EpochTracker(sampling, start, state["dataset_state"])
                tasks = self._fast_forward(tracker, saved)
                tracker.delivered = tracker.delivered._replace(workers=position.workers)
                tracker.before_last = tracker.delivered
                return tracker, tasks
            tracker = EpochTracker(sampling, position, state["dataset_state"])
            if sampling.opens_at_first_pull or inspect.isgeneratorfunction(
                getattr(sampling.sampler, "__iter__", None)
            ):
                generators.restore(saved["at_first_pull"])
            before = generators.snapshot()
            opened = load_iterable_state(sampling.sampler, position.sampler_state)
            if position.batches:
                sampling.observed.resumed = opened, position.iterator_state
            has_set_generator = has_iterator_state or generators.snapshot() != before
            if has_set_generator and generators.sampler_role != "global" and not position.is_last:
                # The sampler restores its generator itself, and may go on drawing from it.
                del found[generators.sampler_role]
            return tracker, _seek(tracker, state, saved)
        finally:
            generators.restore(found)

    def _fast_forward(self, tracker: EpochTracker, saved: SavedEpoch) -> TrackedTasks:
        """Draw the epoch's indices again, as far as the saved run had."""
        sampling, key = tracker.sampling, self._key
        assert key is not None
        if not sampling.repeats_order and saved["batches"]:
            warn(
                f"{type(sampling.sampler).__name__} has no state_dict, so it is fast-forwarded by "
                f"{saved['batches']} batches. That is right only if it repeats the saved run's "
                "order"
            )
        # As before the saved epoch, so that a seed is drawn only if one was drawn then.
        self._key = (key[0], key[1] - 1) if key[1] else None
        try:
            opened = super().assign(sampling.observed_settings()).tasks
        finally:
            self._key = key
        assert opened is not None
        tasks = TrackedTasks(opened, tracker)
        sampling.generators.restore(saved["at_first_pull"])
        tasks.fast_forward(saved["pulls"], saved["batches"])
        return tasks


def check_resumable(in_order: bool) -> None:
    if not in_order:
        raise ValueError("in_order=False cannot be resumed: the batches delivered would have gaps")


def _name_rank(sampling: Sampling) -> str:
    """By the process, and by the share of the data that its sampler gives."""
    process, _ = detect_rank() or (0, 1)
    share = getattr(sampling.sampler, "rank", 0)
    return f"{process} {share if isinstance(share, numbers.Integral) else 0}"


def _own_dataset_state(tracker: EpochTracker, position: Position) -> UserState:
    """What a state from mid-epoch holds for the loader's own dataset object."""
    if not position.workers:
        return tracker.sampling.dataset_state()
    # Without workers, a snapshot of that object replaces its state from the epoch's start.
    has_snapshot = position.workers[0].dataset_state is not None
    is_replaced = has_snapshot and not tracker.sampling.settings.num_workers
    return None if is_replaced else tracker.dataset_state


def _load_user_states(sampling: Sampling, state: State, position: Position) -> None:
    """Load the sampler and the dataset. Either may refuse, so this precedes any other change."""
    epoch, generators = sampling.epoch, sampling.generators.snapshot()
    try:
        load = load_iterable_state if sampling.is_stream else load_state
        load(sampling.dataset, state["dataset_state"])
        if position.iterator_state is not None:
            # An iterator may also restore its sampler, which matters for the epochs after its own.
            load_state(iter(sampling.sampler), position.iterator_state)
        sampling.set_epoch(state["sampler_epoch"])
        load_iterable_state(sampling.sampler, position.sampler_state)
    except ValueError:
        sampling.set_epoch(epoch)
        sampling.generators.restore(generators)
        raise


def _has_moved_on(sampling: Sampling, at_save: int | None, at_start: int | None) -> bool:
    """Whether the loop has asked for a later epoch than the saved one, with `set_epoch`."""
    if sampling.epoch is None or at_save is None or at_start is None or sampling.advances_itself:
        return False
    return sampling.epoch > max(at_save, at_start)


def _seek(tracker: EpochTracker, state: State, saved: SavedEpoch) -> TrackedTasks:
    """The remaining tasks of a sampler that can start in mid-epoch."""
    sampling, position = tracker.sampling, tracker.delivered
    if not sampling.is_builtin:
        # Once it has run out, its state may be that of the next epoch's start.
        opened = sampling.open_tasks(iter(()) if position.is_last else None)
        opened.position = position.samples
    elif sampling.is_distributed:
        tracker.seen_before = saved["seen"] - position.samples * sampling.sampler.num_replicas
        # After a short batch, the ranks whose shares are one sample longer have finished too.
        is_over = position.is_last and not getattr(sampling.sampler, "even", True)
        seen = len(sampling.sampler.dataset) if is_over else saved["seen"]
        opened = sampling.rest_after_seen(seen, position.samples)
    else:
        history = states.read_stages(state, saved, sampling)
        tracker.earlier_stages = history[:-1]
        opened = sampling.rest_after_stages(history, position.samples)
    tasks = TrackedTasks(opened, tracker)
    # This fixes the order, which a framework's `set_epoch` after `iter()` could still change.
    tasks.fast_forward(pulls=1, delivered=position.batches)
    if sampling.is_bucketed:
        # Skipping has opened it before that pull, which may have moved it on to the next epoch.
        tracker.sampler_epoch = saved["sampler_epoch"]
    return tasks


def _warn_if_streams_are_read_again(sampling: Sampling, position: Position) -> None:
    if count := sum(each.samples for each in position.workers if each.must_fast_forward):
        warn(
            f"{type(sampling.dataset).__name__} has no state_dict, so it is fast-forwarded by "
            f"reading {count} samples again. That is right only if it repeats the saved run's order"
        )
