"""Accelerate's `use_stateful_dataloader`, which is written for torchdata's loader.

`accelerator.prepare` wraps a rebuilt loader in a `DataLoaderAdapter`. That fetches one batch ahead
of the loop, so it keeps the loader's state from before each fetch, in `dl_state_dict`.
"""

import functools
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

from torch.utils import data

from stoker._util.types import Batch

# A `DataLoaderAdapter`. Accelerate has no types, and most attributes are those of the loader.
Adapter: TypeAlias = Any
Method: TypeAlias = Callable[..., object]

_MODULE = "accelerate.data_loader"
# The key of the adapter's epoch number, which it gives to `set_epoch` and does not save itself.
_ITERATION = "_iteration"


def replace_torchdata(
    loader_type: Callable[..., object], options_of: Callable[[object], Mapping[str, object]]
) -> None:
    """Make adapters build `loader_type` where they would build torchdata's loader.

    `options_of` gives stoker's options of the loader that an adapter replaces.
    """
    from accelerate import data_loader

    adapter_type = data_loader.DataLoaderAdapter
    original_init = adapter_type.__init__
    if original_init.__globals__ is globals():
        return

    @functools.wraps(original_init)
    def init(
        adapter: Adapter,
        dataset: object,
        use_stateful_dataloader: bool = False,
        batch_sampler: object = None,
        **options: object,
    ) -> None:
        source = _arguments_of_prepare(depth=3).get("dataloader")
        # Accelerate has read attributes, which a subclass may use for things of its own.
        options.update(options_of(source), batch_sampler=batch_sampler)
        if not use_stateful_dataloader:
            original_init(adapter, dataset, **options)
            return
        # Accelerate's own table of carried arguments also feeds loaders that refuse this one.
        options.setdefault("snapshot_every_n_steps", getattr(source, "snapshot_every_n_steps", 1))
        adapter.base_dataloader = loader_type(dataset, **options)
        adapter.use_stateful_dataloader = adapter.has_stoker_state = True
        adapter.dl_state_dict = None

    adapter_type.__init__ = init
    _override(adapter_type, "state_dict", _state_dict)
    _override(adapter_type, "load_state_dict", _load_state_dict)
    _override(adapter_type, "_update_state_dict", _update_state_dict)
    _override(data_loader.DataLoaderDispatcher, "_fetch_batches", _fetch_batches)


def _override(owner: type, name: str, replacement: Method) -> None:
    """For adapters around stoker's stateful loader. `replacement` gets the original first."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def method(adapter: Adapter, *args: object, **kwargs: object) -> object:
        if "has_stoker_state" in vars(adapter):
            return replacement(original, adapter, *args, **kwargs)
        return original(adapter, *args, **kwargs)

    setattr(owner, name, method)


def _state_dict(_: Method, adapter: Adapter) -> object:
    return adapter.dl_state_dict or _current_state(adapter, has_ended=False)


def _load_state_dict(original: Method, adapter: Adapter, state_dict: Mapping[str, object]) -> None:
    iteration = state_dict.get(_ITERATION, 0) if isinstance(state_dict, Mapping) else 0
    if not (isinstance(iteration, int) and 0 <= iteration < 2**63):
        raise ValueError(f"the state is damaged: {_ITERATION} is {iteration!r:.60}")
    original(adapter, state_dict)
    adapter.dl_state_dict = None
    if _ITERATION in state_dict:
        adapter.iteration = iteration


def _update_state_dict(_: Method, adapter: Adapter) -> None:
    if not hasattr(adapter, "_fetch_batches"):
        adapter.dl_state_dict = _current_state(adapter, adapter.end_of_dataloader)
    elif adapter.end_of_dataloader:
        _share_state_of_rank_0(adapter)


def _fetch_batches(original: Method, adapter: Adapter, iterator: Iterator[Batch]) -> object:
    """With `dispatch_batches`, rank 0 fetches a batch for each rank. The state precedes them all.

    Accelerate would take it before the last of them, and then lower torchdata's counters.
    """
    _share_state_of_rank_0(adapter)
    return original(adapter, iterator)


def _share_state_of_rank_0(adapter: Adapter) -> None:
    """Every rank writes its state to the same file, and only rank 0's loader has advanced."""
    from accelerate.utils import broadcast_object_list

    is_first = adapter.state.process_index == 0
    state = _current_state(adapter, adapter.end_of_dataloader) if is_first else None
    [adapter.dl_state_dict] = broadcast_object_list([state])


def _current_state(adapter: Adapter, has_ended: bool) -> dict[str, object]:
    iteration = int(getattr(adapter, "iteration", 0)) + has_ended
    state = adapter.base_dataloader.state_dict()
    return {**state, "_iterator_finished": has_ended, _ITERATION: iteration}


def batch_sampler_for_caller(batch_sampler: object) -> object:
    """`batch_sampler`, or torchdata's form of it if Accelerate is building torchdata's loader.

    That loader restores the order, and the sampler's state, only through its own batch sampler.
    """
    call = _arguments_of_prepare(depth=3)
    # With several ranks or its own sampler, Accelerate has wrapped or changed the original.
    is_kept = call.get("num_processes") == 1 and not call.get("use_seedable_sampler")
    if not (is_kept and call.get("use_stateful_dataloader")):
        return batch_sampler
    is_installed = sys.modules[_MODULE].DataLoader.__module__.startswith("stoker.")
    if is_installed or type(batch_sampler) is not data.BatchSampler:
        return batch_sampler
    from torchdata.stateful_dataloader import sampler as theirs

    sampler = batch_sampler.sampler
    if type(sampler) is data.RandomSampler:
        options = sampler.replacement, sampler._num_samples, sampler.generator
        sampler = theirs.RandomSampler(sampler.data_source, *options)
    return theirs.BatchSampler(sampler, batch_sampler.batch_size, batch_sampler.drop_last)


def _arguments_of_prepare(depth: int) -> Mapping[str, object]:
    """The local variables of `prepare_data_loader`, if that is `depth` calls up."""
    try:
        frame = sys._getframe(depth)
    except ValueError:
        return {}
    place = frame.f_globals.get("__name__"), frame.f_code.co_name
    return frame.f_locals if place == (_MODULE, "prepare_data_loader") else {}
