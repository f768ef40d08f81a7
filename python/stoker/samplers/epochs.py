"""Base classes of the samplers whose order follows from a seed and an epoch number."""

import hashlib
import operator
from collections.abc import Callable, Sequence
from typing import TypeVar

from stoker._util.ranks import resolve_rank
from stoker._util.warn import warn
from stoker.samplers import orders
from stoker.samplers.basic import Sampler
from stoker.samplers.stages import Stage

T_co = TypeVar("T_co", covariant=True)


class EpochSampler(Sampler[T_co]):
    """A sampler with `set_epoch`, which warns if epochs repeat because nobody calls that."""

    shuffle = True
    epoch = 0
    # The epoch of the last pass, and how many more passes may start on it without a warning.
    _last_epoch: int | None = None
    _starts_left = 0
    _warned = False

    def set_epoch(self, epoch: int) -> None:
        """Choose the order of the next pass.

        Args:
            epoch: The epoch's number. All ranks must pass the same.
        """
        self.epoch = epoch
        self._last_epoch = None

    def _watch_for_repeats(self, blocks: orders.Blocks) -> orders.Blocks:
        epoch = self.epoch
        # One unfinished pass may be a look at one batch. Several are short epochs that repeat.
        self._starts_left = self._starts_left - 1 if epoch == self._last_epoch else 1
        self._last_epoch = epoch
        if self.shuffle and self._starts_left < 0 and not self._warned:
            self._warned = True
            warn(
                f"{type(self).__name__} repeats the order of epoch {epoch}: call "
                "sampler.set_epoch(epoch) before each epoch"
            )
        yield from blocks
        if epoch == self._last_epoch:
            self._starts_left = 0


class AdvancingSampler(EpochSampler[T_co]):
    """Goes on to the next epoch by itself, until `set_epoch` is first called."""

    def __init__(self, seed: int, num_replicas: int | None, rank: int | None) -> None:
        asked = num_replicas is not None or rank is not None
        self.rank, self.num_replicas = resolve_rank(rank, num_replicas) if asked else (0, 1)
        self.seed = operator.index(seed)
        self._advances = True

    def set_epoch(self, epoch: int) -> None:
        """Choose the order of the following passes, and stop moving on by one epoch after each.

        Args:
            epoch: The epoch's number. All ranks must pass the same.
        """
        super().set_epoch(epoch)
        self._advances = False

    def _order(self, seed: int) -> orders.Blocks:
        raise NotImplementedError

    def _order_after(self, seed: int, history: Sequence[Stage]) -> orders.Blocks:
        """This rank's rest of an epoch that is resumed. The last stage is the one to go on with."""
        raise NotImplementedError

    def _blocks(self) -> orders.Blocks:
        return self._one_pass(self._order)

    def _blocks_after(self, history: Sequence[Stage]) -> orders.Blocks:
        return self._one_pass(lambda seed: self._order_after(seed, history))

    def _one_pass(self, order_of: Callable[[int], orders.Blocks]) -> orders.Blocks:
        # Hashed, since seed + epoch would make one run's second epoch another's first.
        key = hashlib.blake2b(f"{self.seed} {self.epoch}".encode(), digest_size=8)
        order = order_of(int.from_bytes(key.digest()))
        if self._advances and self.num_replicas == 1:
            self.epoch += 1
            yield from order
        else:
            # Only a whole pass counts, or a rank that looks at one batch would get out of step.
            yield from self._watch_for_repeats(order)
            self.epoch += self._advances
