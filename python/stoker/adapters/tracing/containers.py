"""The dataset's own lists, tuples and dicts, and the items that the index picks from a list."""

from collections.abc import Callable, Hashable, Iterator, Sequence

import numpy as np

from stoker._util.types import Sample
from stoker.adapters.tracing.expressions import (
    Binary,
    Block,
    Cast,
    Constant,
    Node,
    Read,
    Span,
    joined,
)
from stoker.adapters.tracing.library import Value
from stoker.adapters.tracing.numbers import (
    PYTHON_DTYPES,
    find_dtype,
    is_array,
    is_exact_tensor,
    shape_of,
    size_of,
)
from stoker.adapters.tracing.recorder import MissingAttribute, Operand, Recorder, TraceEnd
from stoker.adapters.tracing.sources import ListSource, Step
from stoker.adapters.tracing.symbols import (
    Arguments,
    StandIn,
    Symbol,
    concrete,
    example,
    is_traced,
    method,
    symbol_of,
)
from stoker.adapters.tracing.values import broadcast, node_of, rows_of

# A longer container is data, which is indexed and not used whole: it is compared at each batch.
_MAX_WHOLE_ITEMS = 1024
# How the core reads a number, by its dtype's kind, and the dtype that it then has.
_LEAVES = {
    "b": ("bool", "bool"),
    "i": ("int", "int64"),
    "u": ("int", "int64"),
    "f": ("float", "float64"),
}


def is_named_tuple(kind: type) -> bool:
    """Whether this is a class from `namedtuple` or `NamedTuple` that adds nothing but fields."""
    if type(kind) is not type or kind.__bases__ != (tuple,) or "_fields" not in vars(kind):
        return False
    specials = {name for name in vars(kind) if name.startswith("__") and callable(vars(kind)[name])}
    is_stock = "_tuple_new" in getattr(kind.__new__, "__globals__", ())
    return is_stock and specials <= {"__new__", "__repr__", "__getnewargs__", "__replace__"}


class Collection(Symbol):
    """A list, a tuple or a dict that the traced code may read, but not change."""

    def keys(self) -> list[Hashable]:
        """A dict's keys, or a sequence's positions."""
        raise NotImplementedError

    @property
    def is_dict(self) -> bool:
        return issubclass(self.kind(), dict)

    def values(self) -> list[Operand]:
        return [self.item(key) for key in self.keys()]

    def iterate(self) -> Iterator[Operand]:
        return iter(map(self.recorder.wrap, self.keys()) if self.is_dict else self.values())

    def truth(self) -> bool:
        return self.length() > 0

    def attribute(self, name: str) -> Operand:
        kind, recorder = self.kind(), self.recorder
        if name in getattr(kind, "_fields", ()):
            return self.item(kind._fields.index(name))  # type: ignore[attr-defined]
        if not hasattr(kind, name):
            raise MissingAttribute(f"it uses .{name}, which a {kind.__name__} lacks")
        readers: dict[str, Callable[..., Operand]] = {
            "keys": lambda: list(self.iterate()),
            "values": self.values,
            "items": lambda: list(zip(self.iterate(), self.values(), strict=True)),
            "get": lambda key, default=None: self.item(key) if self.contains(key) else default,
            "copy": lambda: kind(zip(self.keys(), self.values(), strict=True)),
        }
        if self.is_dict and name in readers and not hasattr(kind, "default_factory"):
            return method(recorder, readers[name])
        if name == "copy" and kind is list:
            return method(recorder, self.values)
        if name == "index" and not self.is_traced:
            return method(recorder, lambda item: self.concrete().index(concrete(item)))
        return self.refuse(f"uses .{name} of")


class Container(Collection):
    """A list, a tuple, a set or a dict of the user's."""

    def __init__(self, recorder: Recorder, real: Sample) -> None:
        super().__init__(recorder, real)
        recorder.holders[id(real)] = real
        self._sources: dict[object, ListSource] = {}
        self._is_watched = False

    def describe(self) -> str:
        return f"a {type(self.real).__name__} of {len(self.real):,} items"

    def _watch_whole(self) -> None:
        if len(self.real) > _MAX_WHOLE_ITEMS:
            self.refuse("uses the whole of")
        if not self._is_watched:
            self._is_watched = True
            self.recorder.assume.items(self.real)
            # A set has no order to compare, and an OrderedDict has one of its own.
            if type(self.real) not in (list, tuple, dict):
                concrete([self.recorder.wrap(key) for key in self.real])
                self.recorder.assume.value(lambda real=self.real: list(real))  # type: ignore[misc]

    def keys(self) -> list[Hashable]:
        self._watch_whole()
        if isinstance(self.real, set | frozenset):
            self.refuse("goes through")
        if self.is_dict:
            return concrete([self.recorder.wrap(key) for key in self.real])  # type: ignore[no-any-return]
        return list(range(len(self.real)))

    def concrete(self) -> Sample:
        self._watch_whole()
        concrete([self.recorder.wrap(each) for each in self.real])
        if self.is_dict:
            concrete(self.values())
        return self.real

    def length(self) -> int:
        if not self._is_watched:
            self.recorder.assume.value(self.real.__len__)
        return len(self.real)

    def contains(self, item: Operand) -> bool:
        if not self.is_dict:
            return super().contains(item)
        key = concrete(item)
        self.recorder.assume.entry(self.real, key)
        return key in self.real

    def item(self, key: Operand) -> Operand:
        if is_traced(key):
            return self._pick(key)
        if self.is_dict:
            # Asking a defaultdict for a missing key would add it.
            if not self.contains(key):
                self.refuse(f"looks up the missing key {concrete(key)!r} in")
            return self.recorder.wrap(self.real[concrete(key)])
        key, real = concrete(key), self.real
        found = real[key]
        if type(key) is slice or len(real) <= _MAX_WHOLE_ITEMS // 16:
            self._watch_whole()
        else:
            self.recorder.assume.value(lambda: -len(real) <= key < len(real) and real[key] is found)
        return self.recorder.wrap(found)

    def _pick(self, key: Operand) -> Operand:
        if type(self.real) not in (list, tuple):
            self.refuse("looks the index up in")
        rows, found = rows_of(key), self.real[example(key)]
        if rows.length is None:
            return _field(self, rows.start, (), found)
        if type(found) is not list or not _is_uniform(found) or type(found[0]) is list:
            self.refuse("takes a slice of something other than numbers from")
        self.recorder.has_open_slice |= not rows.stays_within(len(self.real))
        offsets = np.arange(0, rows.length, rows.step)
        starts = Binary("add", broadcast(rows.start, 0, offsets), Constant(offsets), True)
        return StandIn(Value(self.recorder, found, self.read(starts, (), found[0], wraps=False)))

    def read(self, rows: Node, path: tuple[Step, ...], first: Sample, wraps: bool = True) -> Node:
        """The field at `path` of the items in `rows`. `first` is what it is in the example."""
        leaf = first
        while type(leaf) is list:
            leaf = leaf[0]
        dtype = find_dtype(leaf)
        if dtype is None:
            kind, dtype = "object", "int64"
        elif is_array(leaf):
            kind = "tensor" if is_exact_tensor(leaf) else "array"
        else:
            kind, dtype = _LEAVES[np.dtype(dtype).kind]
        traits = path, shape_of(first), kind, type(leaf), dtype
        source = self._sources.setdefault(traits, ListSource(self.real, *traits))
        node = Read(Block(source, (Span(rows, 0, 1, wraps),)), rows.size * size_of(first))
        self.recorder.checks.append(node)
        return node


class Item(Collection):
    """A tuple, a list or a dict that the index has picked from a list, or one inside that."""

    is_traced = True

    def __init__(self, owner: Container, row: Node, path: tuple[Step, ...], real: Sample) -> None:
        super().__init__(owner.recorder, real)
        self._owner, self._row, self._path = owner, row, path
        self._fields: dict[int, Operand] = {}
        self._keys: list[Hashable] = list(real if type(real) is dict else range(len(real)))
        if not real or len(real) > _MAX_WHOLE_ITEMS or {*map(type, self._keys)} - {str, int}:
            self.refuse("reads")
        self.recorder.items.append(self)

    def describe(self) -> str:
        return f"a {type(self.real).__name__} that is an item of a list"

    def check_type(self) -> None:
        """Makes sure that a field is read, since the core then checks what holds it."""
        if not self._fields:
            self.item(self._keys[0])

    def keys(self) -> list[Hashable]:
        self.values()
        return self._keys

    def values(self) -> list[Operand]:
        return [self.item(key) for key in self._keys]

    def length(self) -> int:
        return len(self.real)

    def contains(self, item: Operand) -> bool:
        if not self.is_dict:
            self.refuse("searches")
        key = concrete(item)
        if key in self.real:
            self.item(key)
            return True
        return key in self.keys()

    def item(self, key: Operand) -> Operand:
        key = concrete(key)
        if type(key) is slice and not self.is_dict:
            fields = [self.item(position) for position in self._keys[key]]
            return fields if type(self.real) is list else tuple(fields)
        found = self.real[key]
        position = self._keys.index(key) if self.is_dict else range(len(self.real))[key]
        if position not in self._fields:
            step = Step(type(self.real), len(self.real), position, self._keys[position])
            self._fields[position] = _field(self._owner, self._row, (*self._path, step), found)
        return self._fields[position]

    def node(self, dtype: str, is_checked: bool) -> Node:
        if self.is_dict:
            self.refuse("takes numbers from")
        return joined([node_of(field, dtype, True) for field in self.values()])

    def example(self) -> Sample:
        # A library may be handed only what has been found to be numbers.
        example(self.values())
        return self.real


class Text(Symbol):
    """A string that the index has picked from a list. It can only be returned."""

    is_traced = True

    def __init__(self, recorder: Recorder, real: Sample, read: Node) -> None:
        super().__init__(recorder, real)
        self.read = read
        recorder.texts.add(type(real))

    def describe(self) -> str:
        return "a string that depends on the index"

    def example(self) -> Sample:
        self.refuse("passes on")


class Built(Collection):
    """A named tuple that the traced code has made."""

    def __init__(self, recorder: Recorder, kind: type, fields: Sequence[Operand]) -> None:
        super().__init__(recorder, fields)
        self._kind = kind

    def kind(self) -> type:
        return self._kind

    def keys(self) -> list[Hashable]:
        return list(range(len(self.real)))

    def length(self) -> int:
        return len(self.real)

    def item(self, key: Operand) -> Operand:
        return self.real[concrete(key)]


def _field(owner: Container, row: Node, path: tuple[Step, ...], found: Sample) -> Operand:
    """The operand for a list's item, or for a field of it, which is `found` in the example."""
    recorder, kind = owner.recorder, type(found)
    if found is None:
        owner.read(row, path, found)
        return None
    if kind in (str, bytes, np.str_):
        return StandIn(Text(recorder, found, owner.read(row, path, found)))
    if _is_uniform(found) if kind is list else find_dtype(found) not in (None, "bfloat16"):
        node, dtype = owner.read(row, path, found), find_dtype(found)
        assert dtype is not None
        # The core reads all of NumPy's scalars as 64 bits.
        value = Value(recorder, found, node if node.dtype == dtype else Cast(node, dtype))
        value.is_stored = True
        return StandIn(value)
    if kind in (list, tuple, dict) or is_named_tuple(kind):
        return StandIn(Item(owner, row, path, found))
    raise TraceEnd(f"it takes an object of type {kind.__name__} from a list")


def _is_uniform(items: list[Sample]) -> bool:
    """Whether a list is an array in all but name: nested lists of Python numbers of one type."""
    kinds = set(map(type, items))
    if kinds == {list}:
        traits = {(shape_of(each), find_dtype(each)) for each in items if _is_uniform(each)}
        return len(traits) == 1 and all(map(_is_uniform, items))
    return len(kinds) == 1 and kinds <= PYTHON_DTYPES.keys()


def fields_of(operand: Operand) -> tuple[type, dict[Hashable, Operand]] | None:
    """The type and the contents of a container, whoever has made it. None for anything else."""
    symbol = symbol_of(operand)
    if isinstance(symbol, Collection):
        return symbol.kind(), dict(zip(symbol.keys(), symbol.values(), strict=True))
    if issubclass(type(operand), dict):
        keys: Arguments = concrete(tuple(operand))
        return type(operand), dict(zip(keys, operand.values(), strict=True))
    return (type(operand), dict(enumerate(operand))) if type(operand) in (list, tuple) else None
