"""What resuming needs to know about a loader's dataset and samplers."""

import copy
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from stoker.datasets.base import is_iterable
from stoker.execution.fetch.streams import has_state, state_of
from stoker.loader.resume.generators import Generators
from stoker.plan import tasks
from stoker.plan.planner import make_plan
from stoker.plan.settings import Settings
from stoker.samplers import orders
from stoker.samplers.distributed import DistributedSampler
from stoker.samplers.epochs import AdvancingSampler
from stoker.samplers.generator import is_generator
from stoker.samplers.large import BlockShuffleSampler, LazyShuffleSampler

_SETTINGS = ("replacement", "shuffle", "seed", "drop_last", "block_size", "window", "max_tokens")
_SIZES = ("batch_size", "num_samples", "num_replicas")
_TABLES = ("indices", "weights", "lengths")

# The traits that may change between epochs.
BATCHING = frozenset(
    {"batch_size", "drop_last", "sampler.batch_size", "sampler.max_tokens", "sampler.num_replicas"}
)


class Sampling:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.is_stream = is_iterable(settings.spec.dataset)
        outer = settings.index_sampler
        is_batched_plainly = tasks.drawer_of(outer, tasks.BATCH_SAMPLERS) is tasks.batches_of
        # The sampler that decides the order, and how it is cut into batches: 0 if it is not.
        self.sampler = sampler = outer.sampler if is_batched_plainly else outer
        self.batch_size = int(outer.batch_size) if is_batched_plainly else 0
        drawer = tasks.drawer_of(sampler, tasks.SAMPLERS) or tasks.drawer_of(
            sampler, tasks.BATCH_SAMPLERS
        )
        self.is_builtin = drawer is not None
        self.has_state = has_state(sampler)
        # Its order does not depend on the number of ranks, so that may change.
        self.is_elastic = drawer is orders.distributed or (
            self.is_builtin and isinstance(sampler, DistributedSampler)
        )
        is_large = self.is_builtin and isinstance(sampler, LazyShuffleSampler | BlockShuffleSampler)
        self.can_jump = self.has_state or self.is_elastic or is_large
        self.opens_at_first_pull = is_batched_plainly or isinstance(sampler, AdvancingSampler)
        self.generators = Generators(settings.generator, self._sampler_generator())

    @property
    def epoch(self) -> int | None:
        epoch = getattr(self.sampler, "epoch", None)
        is_counted = isinstance(epoch, int | np.integer) and hasattr(self.sampler, "set_epoch")
        return int(self.sampler.epoch) if is_counted else None

    @property
    def advances_itself(self) -> bool:
        return isinstance(self.sampler, AdvancingSampler) and self.sampler._advances

    @property
    def reads_stream_here(self) -> bool:
        """Whether the loader iterates the user's own dataset object, and not workers' copies."""
        return self.is_stream and make_plan(self.settings).worker_mode != "process"

    def set_epoch(self, epoch: int | None) -> None:
        if epoch is None or epoch == self.epoch:
            return
        if isinstance(self.sampler, AdvancingSampler):
            # `set_epoch` would stop it from advancing by itself.
            self.sampler.epoch = epoch
        else:
            self.sampler.set_epoch(epoch)

    def sampler_state(self) -> Any:
        return state_of(self.sampler) if self.has_state else None

    def dataset_state(self) -> Any:
        return state_of(self.settings.spec.dataset) if self.reads_stream_here else None

    def restore(self, sampler_state: Any, dataset_state: Any) -> None:
        if sampler_state is not None:
            self.sampler.load_state_dict(copy.deepcopy(sampler_state))
        if dataset_state is not None:
            self.settings.spec.dataset.load_state_dict(copy.deepcopy(dataset_state))

    def identity(self) -> dict[str, Any]:
        """What must be the same for a state to mean the same, the plainest first."""
        spec, sampler = self.settings.spec, self.sampler
        if self.is_stream:
            return {
                "dataset": "iterable",
                "dataset.has_state": has_state(spec.dataset),
                "num_workers": int(self.settings.num_workers),
                "batch_size": spec.batch_size and int(spec.batch_size),
                "generator": self.generators.seed_role,
            }
        traits: dict[str, Any] = {
            "dataset": "map-style",
            "len(dataset)": _length(spec.dataset),
            "sampler": type(sampler).__name__,
            "sampler.has_state": self.has_state,
            "generator": self.generators.seed_role,
            "sampler.generator": self.generators.sampler_role,
        }
        if not self.is_elastic:
            traits["batch_size"] = self.batch_size or None
            traits["drop_last"] = bool(self.batch_size and self.settings.index_sampler.drop_last)
        if not self.is_builtin:
            return traits | {"len(sampler)": None if self.has_state else _length(sampler)}
        for name in _SETTINGS + (() if self.is_elastic else _SIZES):
            if hasattr(sampler, name):
                traits[f"sampler.{name}"] = np.asarray(getattr(sampler, name)).item()
        if self.can_jump:
            # torch's DistributedSampler is always even.
            traits["sampler.even"] = bool(getattr(sampler, "even", True))
        for name in _TABLES:
            if hasattr(sampler, name):
                traits[f"crc32(sampler.{name})"] = _checksum(getattr(sampler, name))
        return traits

    def rest_of_epoch(self, seen: int) -> Iterator[Any]:
        """A built-in sampler's tasks after `seen` samples: all ranks' if it is elastic."""
        blocks = self._rest_of_share(seen) if self.is_elastic else self.sampler._blocks_from(seen)
        if self.batch_size:
            return orders.batched(blocks, self.batch_size, self.settings.index_sampler.drop_last)
        return orders.flatten(blocks)

    def _rest_of_share(self, seen: int) -> orders.Blocks:
        sampler = self.sampler
        length, ranks = len(sampler.dataset), sampler.num_replicas
        left = max(length - seen, 0)
        if sampler.drop_last:
            left -= left % ranks
        elif getattr(sampler, "even", True):
            left += -left % ranks
        order = orders.distributed_order(length, sampler.shuffle, sampler.seed + sampler.epoch)
        return orders.every_nth(order, seen + sampler.rank, seen + left, ranks)

    def _sampler_generator(self) -> Any:
        """None for the global one, and the loader's if the sampler draws nothing."""
        sampler = self.sampler
        if self.is_stream or (self.is_builtin and not hasattr(sampler, "generator")):
            return self.settings.generator
        # A batch sampler of the user's may wrap a sampler that has one.
        owners = (sampler, getattr(sampler, "sampler", None))
        return next(
            filter(is_generator, (getattr(each, "generator", None) for each in owners)), None
        )


def _length(sized: Any) -> int | None:
    try:
        return len(sized)
    except (TypeError, NotImplementedError):
        return None


def _checksum(values: Any) -> int:
    array = np.asarray(values)
    if array.dtype.kind not in "iuf":
        return zlib.crc32(repr(list(values)).encode())
    return zlib.crc32(np.ascontiguousarray(array, np.float64).data)
