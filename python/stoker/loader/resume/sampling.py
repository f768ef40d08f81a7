"""What resuming needs to know about a loader's dataset and samplers."""

import copy
import dataclasses
import functools
import itertools
import zlib
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import TypeAlias

import numpy as np

from stoker._util.types import Index
from stoker.adapters import accelerate
from stoker.datasets.base import is_iterable
from stoker.execution.fetch.dataset_state import UserState, has_state, load_state, state_of
from stoker.loader.resume.generators import Generators
from stoker.plan.planner import make_plan
from stoker.plan.settings import Settings
from stoker.plan.tasks import Tasks
from stoker.samplers import native, orders
from stoker.samplers.bucket import BucketBatchSampler
from stoker.samplers.distributed import DistributedSampler
from stoker.samplers.epochs import AdvancingSampler
from stoker.samplers.generator import AnyGenerator, is_generator
from stoker.samplers.large import BlockShuffleSampler, LazyShuffleSampler
from stoker.samplers.stages import Stage

# The settings that must be the same for a state to mean the same, by name.
Traits: TypeAlias = dict[str, str | float | None]

# The attributes of built-in samplers that become traits.
_OPTIONS = ("replacement", "shuffle", "seed", "drop_last", "block_size", "window", "max_tokens")
_SIZES = ("batch_size", "num_samples", "num_replicas")
_ARRAYS = ("indices", "weights", "lengths")

# The traits that may change between epochs, and at any time if the sampler is elastic.
BATCHING_TRAITS = frozenset(
    {"batch_size", "drop_last", "sampler.batch_size", "sampler.max_tokens", "sampler.num_replicas"}
)


class ObservedSampler:
    """Stands in for a user's sampler, to reach the iterator that a batch sampler would hide."""

    def __init__(self, sampler: Iterable[Index]) -> None:
        self.sampler = sampler
        self.iterator: Iterator[Index] | None = None
        # What the next pass goes on from: an iterator that is open, and a state for the iterator.
        self.resumed: tuple[Iterator[Index] | None, UserState] = None, None

    def __iter__(self) -> Iterator[Index]:
        (opened, state), self.resumed = self.resumed, (None, None)
        self.iterator = iter(self.sampler) if opened is None else opened
        load_state(self.iterator, state)
        # Batch samplers call `iter()` on this, which resets a sampler that is its own iterator.
        return map(next, itertools.repeat(self.iterator))


class Sampling:
    """A loader's dataset and samplers, as they stand at one `iter()`, save or load."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.dataset = settings.spec.dataset
        self.is_stream = is_iterable(self.dataset)
        self.workers = int(settings.num_workers or 1)
        outer = settings.index_sampler
        self._is_batched_plainly = (
            native.drawer_of(outer, native.BATCH_SAMPLERS) is native.batches_of
        )
        # The sampler that decides the order, and how it is cut into batches: 0 if it is not.
        self.sampler = sampler = outer.sampler if self._is_batched_plainly else outer
        self.batch_size = int(outer.batch_size) if self._is_batched_plainly else 0
        self.observed = ObservedSampler(sampler)
        drawer = _drawer_of(sampler)
        self.is_builtin = drawer is not None
        self.has_state = has_state(sampler)
        # Its order does not depend on the number of ranks, so one count says what they have seen.
        self.is_distributed = drawer is orders.distributed or (
            self.is_builtin and isinstance(sampler, DistributedSampler)
        )
        is_large = self.is_builtin and isinstance(sampler, LazyShuffleSampler | BlockShuffleSampler)
        self.is_bucketed = (
            self.is_builtin and isinstance(sampler, BucketBatchSampler) and not self.batch_size
        )
        # Its order does, so that takes a list of stages.
        self.has_stages = is_large or self.is_bucketed
        # Whether the number of ranks and the batch size may change in mid-epoch.
        self.is_elastic = self.is_distributed or self.has_stages
        # Whether it can start in mid-epoch, without drawing the earlier indices again.
        self.can_seek = self.has_state or self.is_elastic
        self.opens_at_first_pull = self._is_batched_plainly or isinstance(sampler, AdvancingSampler)
        # The sampler that Accelerate's wrappers draw from. Without those it is `sampler`.
        inner = accelerate.unwrap_batch_sampler(sampler)
        is_plain = native.drawer_of(inner, native.BATCH_SAMPLERS) is native.batches_of
        source = getattr(inner, "sampler", inner) if is_plain else inner
        self.repeats_order = bool(_drawer_of(source)) or accelerate.is_seedable_sampler(source)
        self.generators = Generators(settings.generator, self._generator_of(source))

    @property
    def epoch(self) -> int | None:
        """The sampler's epoch number, if it has `set_epoch`."""
        epoch = getattr(self.sampler, "epoch", None)
        is_counted = isinstance(epoch, int | np.integer) and hasattr(self.sampler, "set_epoch")
        return int(self.sampler.epoch) if is_counted else None

    @property
    def advances_itself(self) -> bool:
        return isinstance(self.sampler, AdvancingSampler) and self.sampler._advances

    @functools.cached_property
    def worker_mode(self) -> str:
        return make_plan(self.settings).worker_mode

    def set_epoch(self, epoch: int | None) -> None:
        if epoch is None or epoch == self.epoch:
            return
        if isinstance(self.sampler, AdvancingSampler):
            # `set_epoch` would stop it from advancing by itself.
            self.sampler.epoch = epoch
        else:
            self.sampler.set_epoch(epoch)

    def sampler_state(self) -> UserState:
        if not self.has_state:
            return None
        is_unopened = self.observed.iterator is None and isinstance(self.sampler, Iterator)
        return _state_if_any(self.sampler) if is_unopened else state_of(self.sampler)

    def iterator_state(self) -> UserState:
        """The state of the sampler's iterator, once that is open."""
        iterator = self.observed.iterator
        return None if iterator is None or iterator is self.sampler else state_of(iterator)

    def dataset_state(self) -> UserState:
        """The state of the loader's own dataset object, and not of the workers' copies."""
        if not has_state(self.dataset) or (self.is_stream and self.worker_mode == "process"):
            return None
        may_be_unopened = self.is_stream or self.worker_mode == "process"
        return _state_if_any(self.dataset) if may_be_unopened else state_of(self.dataset)

    def observed_settings(self) -> Settings:
        """The settings, with `observed` in the place of a sampler that is not built in."""
        if self.is_builtin or self.is_stream:
            return self.settings
        index_sampler = self.observed
        if self._is_batched_plainly:
            batch_sampler = copy.copy(self.settings.index_sampler)
            batch_sampler.sampler, index_sampler = self.observed, batch_sampler
        return dataclasses.replace(self.settings, index_sampler=index_sampler)

    def open_tasks(self, items: Iterator[Index] | None = None) -> Tasks:
        """A new pass over the sampler, or over `items` in its place."""
        settings = self.observed_settings()
        return Tasks(settings.index_sampler, settings.spec.batched, items)

    def traits(self) -> Traits:
        """The plainest come first, since a refusal names the first that differs."""
        sampler, batch_size = self.sampler, self.settings.spec.batch_size
        traits: Traits = {
            "dataset": "iterable" if self.is_stream else "map-style",
            "dataset.has_state": has_state(self.dataset),
        }
        if self.is_stream or has_state(self.dataset):
            traits["num_workers"] = int(self.settings.num_workers)
        if self.is_stream:
            return traits | {
                "batch_size": batch_size and int(batch_size),
                "generator": self.generators.seed_role,
            }
        traits |= {
            "len(dataset)": length_of(self.dataset),
            "sampler": type(sampler).__name__,
            "sampler.has_state": self.has_state,
            "generator": self.generators.seed_role,
            "sampler.generator": self.generators.sampler_role,
        }
        if not self.is_distributed:
            traits["batch_size"] = self.batch_size or None
            traits["drop_last"] = bool(self.batch_size and self.settings.index_sampler.drop_last)
        if not self.is_builtin:
            return traits | {"len(sampler)": None if self.has_state else length_of(sampler)}
        for name in _OPTIONS + (() if self.is_distributed else _SIZES):
            if hasattr(sampler, name):
                traits[f"sampler.{name}"] = np.asarray(getattr(sampler, name)).item()
        if self.can_seek and not self.is_bucketed:
            # torch's DistributedSampler is always even.
            traits["sampler.even"] = bool(getattr(sampler, "even", True))
        for name in _ARRAYS:
            if hasattr(sampler, name):
                traits[f"crc32(sampler.{name})"] = _checksum(getattr(sampler, name))
        return traits

    def is_short(self, size: int) -> bool:
        """Whether a batch of this size ends the epoch. A schedule may have lowered `batch_size`."""
        return size < self.batch_size and size < self.settings.index_sampler.batch_size

    def rest_after_stages(self, history: Sequence[Stage], samples: int) -> Tasks:
        """The remaining tasks of a sampler that has stages. The saving rank had taken `samples`."""
        if not self.is_bucketed:
            return self._tasks_from(self._cut(self.sampler._blocks_after(history)), samples)
        *earlier, last = history
        batches = self.sampler._blocks_after([*earlier, last._replace(taken=0)])
        # Augmentation follows the position, and each rank's batches have sizes of their own. The
        # stages' positions are kept apart.
        samples = len(earlier) * len(self.sampler.lengths)
        samples += sum(map(len, itertools.islice(batches, last.taken)))
        if self.settings.spec.batched:
            return self._tasks_from(batches, samples)
        return self._tasks_from(map(np.ndarray.tolist, batches), sum(s.taken for s in history))

    def rest_after_seen(self, seen: int, samples: int) -> Tasks:
        """The remaining tasks of a DistributedSampler, after `seen` samples of all ranks."""
        return self._tasks_from(self._cut(self._rest_of_share(seen)), samples)

    def _tasks_from(self, items: Iterator[Index], position: int) -> Tasks:
        tasks = self.open_tasks(items)
        tasks.position = position
        return tasks

    def _cut(self, blocks: orders.Blocks) -> Iterator[Index]:
        if self.batch_size:
            return orders.batched(blocks, self.settings.index_sampler)
        return orders.flatten(blocks)

    def _rest_of_share(self, seen: int) -> orders.Blocks:
        sampler = self.sampler
        length, ranks = len(sampler.dataset), sampler.num_replicas
        left = max(length - seen, 0)
        if sampler.drop_last:
            left -= left % ranks
        elif getattr(sampler, "even", True):
            left += -left % ranks
        return orders.distributed_share(sampler, seen + sampler.rank, seen + left)

    def _generator_of(self, sampler: object) -> "AnyGenerator | None":
        """None for the global one, and the loader's if the sampler depends on none."""
        draws_nothing = self.is_builtin and not hasattr(sampler, "generator")
        if self.is_stream or draws_nothing or accelerate.is_seedable_sampler(sampler):
            generator: AnyGenerator | None = self.settings.generator
            return generator
        # A batch sampler of the user's may wrap a sampler that has one.
        owners = (sampler, getattr(sampler, "sampler", None))
        return next(
            filter(is_generator, (getattr(each, "generator", None) for each in owners)), None
        )


def length_of(sized: Sized) -> int | None:
    try:
        return len(sized)
    except (TypeError, NotImplementedError):
        return None


def _state_if_any(owner: object) -> UserState:
    """A state may not exist until `__iter__` has run, or outside of a worker.

    A `state_dict` that is broken raises at the first batch instead.
    """
    try:
        return state_of(owner)
    except Exception:
        return None


def _drawer_of(sampler: object) -> native.Drawer | None:
    drawer = native.drawer_of(sampler, native.SAMPLERS)
    return drawer or native.drawer_of(sampler, native.BATCH_SAMPLERS)


def _checksum(values: Sequence[Index]) -> int:
    array = np.asarray(values)
    if array.dtype.kind not in "iuf":
        return zlib.crc32(repr(list(values)).encode())
    return zlib.crc32(np.ascontiguousarray(array, np.float64).data)
