"""The saved form of a loader's state. Users keep these, so every version must stay readable."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from stoker.execution.fetch.streams import StreamProgress
from stoker.loader.resume import generators
from stoker.loader.resume.sampling import BATCHING, Sampling
from stoker.loader.resume.tracking import Mark, Tracker

VERSION = 1
State = dict[str, Any]

_FIELDS: dict[str, Any] = {
    "loader": dict,
    "sampler_epoch": int | None,
    "sampler_state": object,
    "dataset_state": object,
    "epoch": dict | None,
}
_EPOCH_FIELDS: dict[str, Any] = {
    **dict.fromkeys(("batches", "samples", "pulls", "seen", "next_worker"), int),
    "is_last": bool,
    "sampler_epoch": int | None,
}


def between_epochs(
    sampling: Sampling, key: tuple[int, int] | None, streams: Sequence[StreamProgress]
) -> State:
    return {
        **_common(sampling, sampling.identity(), key, streams),
        "sampler_state": sampling.sampler_state(),
        "dataset_state": sampling.dataset_state(),
        "epoch": None,
    }


def within_epoch(tracker: Tracker, mark: Mark) -> State:
    sampling = tracker.sampling
    ranks = int(sampling.sampler.num_replicas) if sampling.is_elastic else 0
    return {
        **_common(sampling, tracker.identity, tracker.key, mark.streams),
        "sampler_state": mark.sampler_state,
        "dataset_state": tracker.dataset_state,
        "epoch": {
            "batches": mark.batches,
            "samples": mark.samples,
            "is_last": mark.is_last,
            "next_worker": mark.next_worker,
            "pulls": tracker.pulls,
            "seen": tracker.seen_before + mark.samples * ranks,
            "sampler_epoch": tracker.sampler_epoch,
            "at_open": tracker.at_open,
            "at_first_pull": tracker.at_first_pull,
        },
    }


def _common(
    sampling: Sampling,
    identity: dict[str, Any],
    key: tuple[int, int] | None,
    streams: Sequence[StreamProgress],
) -> State:
    return {
        "version": VERSION,
        "loader": identity,
        "generators": sampling.generators.snapshot(),
        # As text, since JSON readers may round integers of more than 53 bits.
        "key": key and [str(part) for part in key],
        "sampler_epoch": sampling.epoch,
        "streams": [stream._asdict() for stream in streams],
    }


def checked(state: Any, sampling: Sampling) -> State:
    """A copy of a state that this loader can go on from. Any other is refused with the cause."""
    if not isinstance(state, Mapping):
        raise TypeError(f"a state is the dict from state_dict(), not a {type(state).__name__}")
    if "version" not in state:
        raise ValueError("this is not a state of stoker's StatefulDataLoader: it has no version")
    if state["version"] != VERSION:
        raise ValueError(
            f"the state has version {state['version']!r}, and this stoker reads only version "
            f"{VERSION}"
        )
    try:
        _check_shape(state)
    except Exception as error:
        raise ValueError(f"the state is damaged ({error!r})") from error
    # A trait that only one side has was added by a later release, or follows from one before it.
    for name, current in sampling.identity().items():
        saved = state["loader"].get(name, current)
        if saved != current and (state["epoch"] is not None or name not in BATCHING):
            raise ValueError(
                f"the state is for another loader: it has {name}={saved!r}, and this one has "
                f"{name}={current!r}"
            )
    return copy.deepcopy(dict(state))


def _check_shape(state: Mapping[str, Any]) -> None:
    _check_fields(state, _FIELDS)
    _check_fields(state["loader"], {"dataset": str, "generator": str})
    read_key(state)
    read_streams(state)
    generators.check(state["generators"])
    if (epoch := state["epoch"]) is not None:
        _check_fields(epoch, _EPOCH_FIELDS)
        generators.check(epoch["at_open"])
        generators.check(epoch["at_first_pull"])


def _check_fields(record: Mapping[str, Any], kinds: dict[str, Any]) -> None:
    for name, kind in kinds.items():
        if not isinstance(record[name], kind) or (kind is int and record[name] < 0):
            raise ValueError(f"{name} is {record[name]!r:.60}")


def read_key(state: Mapping[str, Any]) -> tuple[int, int] | None:
    if state["key"] is None and state["epoch"] is None:
        return None
    seed, epoch = map(int, state["key"])
    return seed, epoch


def read_streams(state: Mapping[str, Any]) -> tuple[StreamProgress, ...]:
    return tuple(StreamProgress(**stream) for stream in state["streams"])


def read_mark(state: State) -> Mark:
    epoch = state["epoch"]
    counts = epoch["batches"], epoch["samples"], epoch["is_last"]
    return Mark(*counts, state["sampler_state"], read_streams(state), epoch["next_worker"])
