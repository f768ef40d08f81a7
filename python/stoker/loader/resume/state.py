"""The saved form of a loader's state. Users keep these, so every version must stay readable."""

import json
import zlib
from collections.abc import Mapping
from typing import Any, NotRequired, TypedDict

from stoker.execution.fetch.dataset_state import UserState, WorkerProgress
from stoker.execution.fetch.draws import Draws
from stoker.loader.resume.generators import GeneratorStates, from_text, to_text
from stoker.loader.resume.sampling import Sampling, Traits
from stoker.loader.resume.tracking import EpochTracker, Position
from stoker.samplers.stages import Stage

VERSION = 2


class SavedEpoch(TypedDict):
    """An epoch in progress. `Position` and `EpochTracker` explain the fields."""

    batches: int
    samples: int
    is_last: bool
    next_worker: int
    pulls: int
    # With a DistributedSampler, the samples of all ranks so far.
    seen: int
    sampler_epoch: int | None
    at_open: GeneratorStates
    at_first_pull: GeneratorStates
    # Since version 2: the fields of each earlier `Stage`. The traits describe the present one.
    stages: NotRequired[list[dict[str, Any]]]


class State(TypedDict):
    """What `state_dict()` returns. States of version 1 may lack the optional fields."""

    version: int
    loader: Traits
    generators: GeneratorStates
    # The epoch's key, as text, since JSON readers may round integers of more than 53 bits.
    key: list[str] | None
    sampler_epoch: int | None
    sampler_state: UserState
    # Of the loader's own dataset object.
    dataset_state: UserState
    # The fields of each worker's `WorkerProgress`, also for a map-style dataset.
    streams: list[dict[str, UserState]]
    # None between epochs.
    epoch: SavedEpoch | None
    sampler_iterator_state: NotRequired[UserState]
    keeps_seed: NotRequired[bool]
    # Since version 2: each worker process's `Draws` as text, by its id.
    draws: NotRequired[dict[str, dict[str, str]]]
    checksums: NotRequired[list[int | None]]


def between_epochs(sampling: Sampling, key: tuple[int, int] | None, start: Position) -> State:
    """The state from which the next epoch begins at `start`."""
    return _state(sampling, sampling.traits(), key, start, sampling.dataset_state())


def within_epoch(tracker: EpochTracker, position: Position, dataset_state: UserState) -> State:
    sampling = tracker.sampling
    ranks = int(sampling.sampler.num_replicas) if sampling.is_distributed else 0
    state = _state(sampling, tracker.traits, tracker.key, position, dataset_state)
    state["epoch"] = {
        "batches": position.batches,
        "samples": position.samples,
        "is_last": position.is_last,
        "next_worker": position.next_worker,
        "pulls": tracker.pulls,
        "seen": tracker.seen_before + position.samples * ranks,
        "sampler_epoch": tracker.sampler_epoch,
        "at_open": tracker.at_open,
        "at_first_pull": tracker.at_first_pull,
        "stages": [stage._asdict() for stage in tracker.earlier_stages],
    }
    return state


def _state(
    sampling: Sampling,
    traits: Traits,
    key: tuple[int, int] | None,
    position: Position,
    dataset_state: UserState,
) -> State:
    return {
        "version": VERSION,
        "loader": traits,
        "generators": sampling.generators.snapshot(),
        "key": None if key is None else [str(part) for part in key],
        "sampler_epoch": sampling.epoch,
        "sampler_state": position.sampler_state,
        "sampler_iterator_state": position.iterator_state,
        "dataset_state": dataset_state,
        "streams": [
            worker._asdict() | {"indices_since": list(worker.indices_since)}
            for worker in position.workers
        ],
        "epoch": None,
    }


def write_draws(state: State, draws: Mapping[int, Draws]) -> None:
    """Add the workers' generators to a state, without the moments that it will not go back to."""
    workers = {each.worker: each for each in read_position(state).workers}
    state["draws"] = {}
    for worker, states in draws.items():
        progress = workers.get(worker, WorkerProgress(worker))
        is_needed = {
            "latest": True,
            "snapshot": progress.samples_since or progress.indices_since,
            "start": progress.samples,
        }
        state["draws"][str(worker)] = {
            key: to_text(value) for key, value in states.items() if is_needed[key.split(".")[0]]
        }


def read_draws(state: State) -> dict[int, Draws]:
    return {
        int(worker): {key: from_text(text) for key, text in texts.items()}
        for worker, texts in state.get("draws", {}).items()
    }


def read_key(state: State) -> tuple[int, int] | None:
    if state["key"] is None:
        return None
    seed, epoch = map(int, state["key"])
    return seed, epoch


def read_position(state: State) -> Position:
    position = Position(
        sampler_state=state["sampler_state"],
        iterator_state=state.get("sampler_iterator_state"),
        workers=tuple(WorkerProgress(**fields) for fields in state["streams"]),
    )
    if (epoch := state["epoch"]) is None:
        return position
    return position._replace(
        batches=epoch["batches"],
        samples=epoch["samples"],
        is_last=epoch["is_last"],
        next_worker=epoch["next_worker"],
    )


def read_stages(state: State, epoch: SavedEpoch, sampling: Sampling) -> list[Stage]:
    """The saved epoch's stages, and last the one that this loader goes on with."""
    history = [Stage(**fields) for fields in epoch.get("stages", ())]
    # After a short batch, a rank whose share is one sample longer has finished too.
    total = epoch["batches"] if sampling.is_bucketed else epoch["samples"] + epoch["is_last"]
    saved = _stage_of(state["loader"], total - sum(stage.taken for stage in history))
    present = _stage_of(sampling.traits(), 0)
    if saved._replace(taken=0) == present:
        return [*history, saved]
    return [*history, saved, present] if saved.taken else [*history, present]


def _stage_of(traits: Mapping[str, Any], taken: int) -> Stage:
    sizes = traits.get("sampler.batch_size"), traits.get("sampler.max_tokens")
    return Stage(traits["sampler.num_replicas"], taken, *sizes)


def checksums(state: State) -> list[int | None]:
    """Of the loader's own fields, and of the user's states if those are plain JSON data.

    Nothing else can tell a damaged count from a true one if the sampler or stream is endless.
    """
    own: dict[str, object] = {name: state.get(name) for name in _OWN_FIELDS}
    own["streams"] = [
        [fields.get(name) for name in ("worker", "samples", "ended", "samples_since")]
        for fields in state["streams"]
    ]
    if "draws" in state:
        own["draws"] = state["draws"]
    traits = state["loader"]
    if (epoch := state["epoch"]) and "sampler" in traits and "len(sampler)" not in traits:
        # A built-in sampler's length bounds the position, so only the counts' agreement is kept.
        batches, size = epoch["batches"], int(traits.get("batch_size") or 1)
        offsets = {"samples": epoch["samples"] - batches * size, "pulls": epoch["pulls"] - batches}
        own["epoch"] = {**epoch, **offsets, "batches": bool(batches)}
    users = [state.get(name) for name in _USER_FIELDS] + [
        [fields.get(name) for name in ("dataset_state", "iterator_state", "indices_since")]
        for fields in state["streams"]
    ]
    return [_crc32(own), _crc32(users)]


_OWN_FIELDS = ("loader", "generators", "key", "sampler_epoch", "epoch", "keeps_seed")
_USER_FIELDS = ("sampler_state", "sampler_iterator_state", "dataset_state")


def _crc32(value: Mapping[str, object] | list[UserState]) -> int | None:
    try:
        # The round trip makes all keys text, so that they sort alike in a state read from JSON.
        return zlib.crc32(json.dumps(json.loads(json.dumps(value)), sort_keys=True).encode())
    except (TypeError, ValueError):
        return None
