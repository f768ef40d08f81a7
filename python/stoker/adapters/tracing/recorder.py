"""The state of one trace: what it has read, what it assumes, and why it has ended."""

from collections.abc import Callable, Hashable
from typing import Any, TypeAlias, TypeVar

from stoker.columns.guards import Guards

T = TypeVar("T")
# A value in the traced code: a stand-in, a number or a string, or a container that it has built.
Operand: TypeAlias = Any

_MAX_STEPS = 5000


class TraceEnd(BaseException):
    """Says what the traced code does that cannot be traced. `except Exception` lets it pass."""


class MissingAttribute(TraceEnd):
    """Takes the place of an AttributeError. Only `hasattr` and `getattr` recover from it."""


class Assumptions:
    """What a trace has read of the user's objects. It holds for as long as those stay the same."""

    def __init__(self) -> None:
        self._entries: list[tuple[object, Hashable]] = []
        self._containers: list[object] = []
        self._probes: list[Callable[[], object]] = []
        self.guards = Guards()

    def entry(self, mapping: object, key: Hashable) -> None:
        """One key of a dict or a class keeps its object, or stays absent."""
        self._entries.append((mapping, key))
        self.guards.watch_entry(mapping, key)

    def items(self, container: object) -> None:
        self._containers.append(container)
        self.guards.watch_items(container)

    def value(self, probe: Callable[[], object]) -> None:
        self._probes.append(probe)
        self.guards.watch_value(probe)

    def add_to(self, guards: Guards) -> None:
        for mapping, key in self._entries:
            guards.watch_entry(mapping, key)
        for container in self._containers:
            guards.watch_items(container)
        for probe in self._probes:
            guards.watch_value(probe)


class Recorder:
    """Shared by all stand-ins of a trace.

    Args:
        make_stand_in: Gives the operand for one of the user's objects.
        assume: Takes what the trace depends on.
    """

    def __init__(
        self, make_stand_in: "Callable[[Recorder, object], Operand]", assume: Assumptions
    ) -> None:
        self.assume = assume
        # The dataset's length. The trace holds for the indices from 0 up to this.
        self.count = 0
        # The first thing that went wrong. The traced code may catch it, but cannot undo it.
        self.ending: BaseException | None = None
        # What is wrong with a function's bytecode, unless something else ends the trace first.
        self.objection: TraceEnd | None = None
        # The types of index for which the trace holds. None for all that hold an integer.
        self.index_types: frozenset[type] | None = None
        # By id, the objects and containers through which the data was reached.
        self.holders: dict[int, object] = {}
        # Each traced array and number so far, and the expressions that can fail.
        self.values: list[Operand] = []
        self.checks: list[Operand] = []
        # The containers that the index has picked from lists, and the types of such strings.
        self.items: list[Operand] = []
        self.texts: set[type] = set()
        # Whether a slice may be cut short, and whether the code could notice that, or an error.
        self.has_open_slice = self.measures_data = self.handles_errors = False
        # Each `is` in the code, with the types of data for which a stand-in would get it wrong.
        self.identity_tests: list[tuple[tuple[type, ...], TraceEnd]] = []
        self._make_stand_in = make_stand_in
        self._stand_ins: dict[int, tuple[object, Operand]] = {}
        self._steps = 0

    def wrap(self, value: object) -> Operand:
        """The operand for a real object. It is the same one each time, so that `is` works."""
        if id(value) not in self._stand_ins:
            self._stand_ins[id(value)] = value, self._make_stand_in(self, value)
        return self._stand_ins[id(value)][1]

    def step(self, operation: Callable[..., T], *operands: Operand) -> T:
        """Runs one operation on behalf of the traced code."""
        if self.ending is not None:
            raise TraceEnd("the trace has ended")
        self._steps += 1
        try:
            if self._steps > _MAX_STEPS:
                raise TraceEnd(f"it takes over {_MAX_STEPS} steps")
            return operation(*operands)
        except MissingAttribute:
            raise
        except (TraceEnd, Exception) as error:
            self.ending = self.ending or error
            raise

    @property
    def may_branch(self) -> bool:
        """Whether a sample that fails a check could lead into code that the trace has not seen."""
        notices_short_slice = self.has_open_slice and self.measures_data
        return notices_short_slice or (self.handles_errors and bool(self.checks))

    def allow_index_types(self, *types: type) -> None:
        self.index_types = frozenset(types).intersection(self.index_types or types)

    def release(self) -> None:
        """Breaks the reference cycles, so that the user's arrays are not kept alive."""
        self._stand_ins.clear()
        self.values.clear()
        self.items.clear()
        self.identity_tests.clear()
        self.ending = self.objection = None
