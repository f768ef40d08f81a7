"""Lets samples be made in their slots of the batch, so that stacking them copies nothing.

Nobody says beforehand which array will end up in which field. So each batch is expected to be like
the one before: the array that is made fifth gets the slot that the fifth went to then. A wrong
guess only costs the usual copy.
"""

import weakref
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass

from stoker import _core
from stoker._util.tensors import AnyArray, AnyDtype
from stoker.collate.rules import Rules


@dataclass(eq=False)
class _Field:
    shape: tuple[int, ...]
    dtype: AnyDtype
    # Allocated when its first slot is offered.
    stack: AnyArray | None = None


class BatchSlots:
    """One fetcher's guesses. Each batch ends with `finish`."""

    def __init__(self, engine: _core.Engine, rules: Rules) -> None:
        """`rules` are the loader's own. Collation that the user's code calls always copies."""
        self._engine, self.rules = engine, rules
        self._is_off = False
        # The field and the slot of each array, by its place in the order of making.
        self._expected: dict[int, tuple[_Field, int]] = {}
        self._learned: dict[int, tuple[_Field, int]] = {}
        self._made: list[weakref.ref[AnyArray]] = []
        self._place_by_address: dict[int, int] = {}
        self._separations: list[Callable[[], object]] = []

    def offer(self) -> AnyArray | None:
        """Where the next array should be made, if its shape and dtype allow that."""
        if (expected := self._expected.get(len(self._made))) is None:
            return None
        field, slot = expected
        if field.stack is None:
            field.stack = self._engine.empty(field.shape, field.dtype)
        view: AnyArray = field.stack[slot]
        return view

    def note(self, array: AnyArray) -> None:
        """Follows each `offer`. The sample must keep this very object alive while it lives."""
        self._place_by_address[_core.address_of(array)] = len(self._made)
        self._made.append(weakref.ref(array))

    def take_stack(self, arrays: Sequence[AnyArray]) -> AnyArray | None:
        """The stack of these contiguous arrays, if they already lie in one.

        The caller then says with `if_kept` how to give the batch a copy instead.
        """
        addresses = list(map(_core.address_of, arrays))
        shape, dtype = arrays[0].shape, arrays[0].dtype
        if not all(address in self._place_by_address for address in addresses) or any(
            array.shape != shape or array.dtype != dtype for array in arrays
        ):
            return None
        places = [self._place_by_address[address] for address in addresses]
        wanted = _Field((len(arrays), *shape), dtype)
        self._learned |= {place: (wanted, slot) for slot, place in enumerate(places)}
        field, _ = self._expected.get(places[0], (wanted, 0))
        if field.stack is None or (field.shape, field.dtype) != (wanted.shape, dtype):
            return None
        start, step = _core.address_of(field.stack), arrays[0].nbytes
        if addresses != list(range(start, start + len(arrays) * step, step)):
            return None
        # If a sample holds one array twice, the second field gets a copy.
        stack, field.stack = field.stack, None
        return stack

    def if_kept(self, separate: Callable[[], object]) -> None:
        """Have `finish` call `separate` if a sample outlives the batch's making."""
        self._separations.append(separate)

    def finish(self) -> None:
        """Call this once the loader holds no sample, and before anybody sees the batch."""
        made, separations, learned = self._made, self._separations, self._learned
        watched = learned.keys() | self._expected.keys()
        is_kept = any(array() is not None for place, array in enumerate(made) if place in watched)
        # A sample in a slot would pin the memory of a whole batch, so one such case ends it.
        self._is_off |= is_kept
        self._expected = {} if self._is_off else learned
        self._learned, self._made, self._place_by_address, self._separations = {}, [], {}, []
        for separate in separations if is_kept else ():
            separate()


# Set while a fetcher makes a batch that the user's code gets only after `finish`.
current_slots: ContextVar[BatchSlots | None] = ContextVar("stoker_slots", default=None)
