"""Refuses a state that is damaged, or that is for another loader."""

import contextlib
import copy
from collections.abc import Iterator, Mapping
from types import UnionType
from typing import TypeAlias, cast, get_args

from stoker.execution.fetch.dataset_state import has_state
from stoker.execution.fetch.draws import Moment
from stoker.loader.resume import state as states
from stoker.loader.resume.sampling import BATCHING_TRAITS, Sampling, length_of
from stoker.loader.resume.state import SavedEpoch, State
from stoker.samplers.stages import Stage

DAMAGED = "the state is damaged: "

# The type of each field. An `int` is a count.
_Schema: TypeAlias = dict[str, type | UnionType]

_STATE: _Schema = {
    **dict.fromkeys(("sampler_state", "dataset_state"), object),
    **dict.fromkeys(("loader", "generators"), dict),
    "key": list | tuple | None,
    "sampler_epoch": int | None,
    "streams": list | tuple,
    "epoch": dict | None,
    "keeps_seed": bool,
    "draws": dict,
}
_EPOCH: _Schema = {
    **dict.fromkeys(("batches", "samples", "pulls", "seen", "next_worker"), int),
    **dict.fromkeys(("at_open", "at_first_pull"), dict),
    "is_last": bool,
    "stages": list | tuple,
    "sampler_epoch": int | None,
}
_WORKER: _Schema = {
    **dict.fromkeys(("worker", "samples", "samples_since"), int),
    **dict.fromkeys(("dataset_state", "iterator_state"), object),
    "ended": bool,
    "indices_since": list | tuple,
}
_OPTIONAL = {"keeps_seed", "samples_since", "indices_since", "stages", "draws"}

# No run has this many ranks, or prefetches this many batches.
_MAX_SURPLUS = 2**16
# Each rank's share is listed when their number changes.
_MAX_RANKS = 2**24
# No run has this many epochs, and nothing can be fast-forwarded this far.
_MAX_STEPS = 2**36


def validated(given: object, sampling: Sampling) -> State:
    """A copy of a state that this loader can go on from. Any other raises ValueError."""
    if not isinstance(given, Mapping):
        raise ValueError(f"a state is the dict from state_dict(), not a {type(given).__name__}")
    if "version" not in given:
        raise ValueError("this is not a state of stoker's StatefulDataLoader: it has no version")
    if not isinstance(given["version"], int) or not 1 <= given["version"] <= states.VERSION:
        raise ValueError(
            f"the state has version {given['version']!r:.60}, and this stoker reads only versions "
            f"1 to {states.VERSION}"
        )
    with _reported_as_damage():
        state = cast(State, copy.deepcopy(dict(given)))
        _check_types(state)
        if "checksums" in state:
            saved, (own, users) = list(state["checksums"]), states.checksums(state)
            _require(saved in ([own, users], [own, None]), "it differs from what was saved")
    may_rebatch = state["epoch"] is None or sampling.is_elastic
    # A trait that only one side has was added by a later release, or follows from one before it.
    for name, current in sampling.traits().items():
        trait = state["loader"].get(name, current)
        if trait != current and not (may_rebatch and name in BATCHING_TRAITS):
            raise ValueError(
                f"the state is for another loader: it has {name}={trait!r:.60}, and this one has "
                f"{name}={current!r}"
            )
    with _reported_as_damage():
        _check_values(state, sampling)
        if state["epoch"] is not None:
            can_seek = sampling.can_seek or state.get("sampler_iterator_state") is not None
            _check_epoch(state["epoch"], sampling, can_seek)
            if sampling.has_stages:
                _check_stages(states.read_stages(state, state["epoch"], sampling), sampling)
    return state


@contextlib.contextmanager
def _reported_as_damage() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause = f"{error}" if type(error) is ValueError else f"{error!r}"
        raise ValueError(f"{DAMAGED}{cause:.200}") from error


def _require(condition: object, complaint: str) -> None:
    if not condition:
        raise ValueError(complaint)


def _check_types(state: State) -> None:
    _check_fields(state, _STATE)
    traits = dict.fromkeys(state["loader"], str | int | float | None)
    _check_fields(state["loader"], {**traits, "dataset": str, "generator": str})
    for fields in state["streams"]:
        _check_fields(fields, _WORKER)
    if state["epoch"] is not None:
        _check_fields(state["epoch"], _EPOCH)


def _check_fields(record: Mapping[str, object], schema: _Schema) -> None:
    for name, kind in schema.items():
        if name not in record:
            _require(name in _OPTIONAL, f"it lacks {name}")
            continue
        value = record[name]
        is_count = type(value) is int and 0 <= value < 2**63
        if not (is_count if kind is int else isinstance(value, kind)):
            raise ValueError(f"{name} is {value!r:.60}")


def _check_values(state: State, sampling: Sampling) -> None:
    epoch, key = state["epoch"], states.read_key(state)
    is_sound = epoch is None if key is None else 0 <= key[0] < 2**63 and 0 <= key[1] < _MAX_STEPS
    _require(is_sound, f"key is {key}")
    _require(set(state["generators"]) == sampling.generators.roles, "it has other generators")
    sampling.generators.check(state["generators"])
    _check_sampler_epoch(state["sampler_epoch"], sampling)
    _require(sampling.has_state or state["sampler_state"] is None, "it has a sampler's state")
    for draws in states.read_draws(state).values():
        moments = {key.split(".")[0] for key in draws}
        _require(moments <= set(get_args(Moment)), f"it has draws for {moments}")
    position = states.read_position(state)
    dataset_states = [state["dataset_state"], *(each.dataset_state for each in position.workers)]
    if not has_state(sampling.dataset):
        _require(all(each is None for each in dataset_states), "it has a dataset's state")
    if position.workers or (sampling.is_stream and epoch is not None):
        numbers = [each.worker for each in position.workers]
        _require(numbers == list(range(sampling.workers)), f"its workers are {numbers}")
    for each in position.workers:
        to_skip = each.samples if each.must_fast_forward else each.samples_since
        _require(to_skip < _MAX_STEPS, f"it skips {to_skip} samples")
    _require(position.next_worker < sampling.workers, f"next_worker is {position.next_worker}")


def _check_sampler_epoch(number: int | None, sampling: Sampling) -> None:
    # A sampler may have no `epoch` until `set_epoch` is first called.
    is_sound = number is None or (abs(number) < 2**63 and hasattr(sampling.sampler, "set_epoch"))
    _require(is_sound, f"sampler_epoch is {number}")


def _check_stages(history: list[Stage], sampling: Sampling) -> None:
    for stage in history:
        sizes = [size for size in (stage.batch_size, stage.max_tokens) if size is not None]
        is_sound = all(type(count) is int and count > 0 for count in (stage.ranks, *sizes))
        is_sound = is_sound and type(stage.taken) is int and stage.taken >= 0
        is_sound = is_sound and stage.ranks <= _MAX_RANKS and bool(sizes) == sampling.is_bucketed
        _require(is_sound, f"it has {stage}")


def _check_epoch(epoch: SavedEpoch, sampling: Sampling, can_seek: bool) -> None:
    sampling.generators.check(epoch["at_open"])
    sampling.generators.check(epoch["at_first_pull"])
    _check_sampler_epoch(epoch["sampler_epoch"], sampling)
    if sampling.is_stream:
        return
    batches, samples, pulls = epoch["batches"], epoch["samples"], epoch["pulls"]
    complaint = f"its counts do not fit this loader: {batches=}, {samples=}, {pulls=}"
    if sampling.is_distributed:
        padded = len(sampling.sampler.dataset) + _MAX_SURPLUS
        _require(batches <= samples <= epoch["seen"] <= padded, complaint)
    elif sampling.has_stages:
        sampler = sampling.sampler
        length = len(sampler.lengths) if sampling.is_bucketed else sampler._length()
        _require(batches <= (length if sampling.is_bucketed else samples) <= length, complaint)
    elif sampling.batch_size:
        _require(abs(batches * sampling.batch_size - samples) <= sampling.batch_size, complaint)
    if sampling.is_builtin and not sampling.is_elastic:
        # The state may be that of a rank with one batch more.
        _require(batches <= (length_of(sampling.settings.index_sampler) or 0) + 1, complaint)
    if not can_seek:
        _require(0 <= pulls - batches < _MAX_SURPLUS and batches < _MAX_STEPS, complaint)
