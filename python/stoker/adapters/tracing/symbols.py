"""Stand-ins, which the traced code handles, and symbols, which say what each one may do."""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NoReturn, TypeAlias

from stoker._util.types import Sample
from stoker.adapters.tracing.expressions import Node
from stoker.adapters.tracing.recorder import Operand, Recorder, TraceEnd

Arguments: TypeAlias = tuple[Operand, ...]
Keywords: TypeAlias = Mapping[str, Operand]

COMPARISONS = ("lt", "le", "eq", "ne", "gt", "ge")
_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "divmod", "pow", "matmul")
_BITWISE = ("and", "or", "xor", "lshift", "rshift")


class Symbol:
    """What a stand-in stands for. Whatever a subclass does not override ends the trace."""

    # Whether it depends on the index. If so, it has an `example`, and no `concrete` value.
    is_traced = False

    def __init__(self, recorder: Recorder, real: Sample) -> None:
        self.recorder = recorder
        # The user's object or, if this is traced, what it would be for the index 0.
        self.real = real

    def refuse(self, action: str) -> NoReturn:
        raise TraceEnd(f"it {action} {self.describe()}")

    def describe(self) -> str:
        return f"an object of type {type(self.real).__name__}"

    def kind(self) -> type:
        """The answer of `type`, and the basis of that of `isinstance`."""
        return type(self.real)

    def concrete(self) -> Sample:
        """The real value, for a library to use as a constant. The trace then depends on it."""
        self.refuse("needs the value of")

    def example(self) -> Sample:
        """For a traced symbol, the value for the index 0, for a library to work on."""
        return self.real

    def node(self, dtype: str, is_checked: bool) -> Node:
        """For a traced symbol, the expression of its numbers as `dtype`. See `cast`."""
        self.refuse("takes numbers from")

    def attribute(self, name: str) -> Operand:
        self.refuse(f"uses .{name} of")

    def call(self, arguments: Arguments, keywords: Keywords) -> Operand:
        self.refuse("calls")

    def item(self, key: Operand) -> Operand:
        self.refuse("indexes")

    def length(self) -> int:
        self.refuse("takes the length of")

    def iterate(self) -> Iterator[Operand]:
        return iter([self.item(position) for position in range(self.length())])

    def contains(self, item: Operand) -> bool:
        return concrete(item) in self.concrete()

    def truth(self) -> bool:
        return bool(self.concrete())

    def hash(self) -> int:
        return hash(self.concrete())

    def operate(self, name: str, operands: Arguments) -> Operand:
        """The operator `name`, on one or two operands that include this symbol's stand-in."""
        for other in map(symbol_of, operands):
            if other is not None and other.is_traced and not self.is_traced:
                return other.operate(name, operands)
        return self.recorder.wrap(operator_named(name)(*concrete(operands)))

    def operate_in_place(self, name: str, operands: Arguments) -> Operand:
        self.refuse("changes")


class ByIdentity(Symbol):
    """A symbol for an object that is true, and equal to itself alone."""

    def truth(self) -> bool:
        return True

    def hash(self) -> int:
        return object.__hash__(self.real)

    def operate(self, name: str, operands: Arguments) -> Operand:
        if name in ("eq", "ne"):
            (other,) = [each for each in operands if symbol_of(each) is not self] or [self]
            if other is self or isinstance(symbol_of(other), ByIdentity):
                return (other is self) == (name == "eq")
            if type(other) in (str, type(None)):
                return name == "ne"
        return super().operate(name, operands)


class Method(ByIdentity):
    """A function of the tracer's own, which takes and gives operands."""

    def __init__(self, recorder: Recorder, function: Callable[..., Operand]) -> None:
        super().__init__(recorder, function)

    def kind(self) -> type:
        self.refuse("asks for the type of")

    def operate(self, name: str, operands: Arguments) -> Operand:
        self.refuse("compares")

    def call(self, arguments: Arguments, keywords: Keywords) -> Operand:
        return self.real(*arguments, **keywords)


class StandIn:
    """What the traced code holds in place of a real object. It passes every use to its symbol."""

    __slots__ = ("symbol",)

    def __init__(self, symbol: Symbol) -> None:
        _SLOT.__set__(self, symbol)


_SLOT = vars(StandIn)["symbol"]


def symbol_of(operand: Operand) -> Symbol | None:
    return _SLOT.__get__(operand) if type(operand) is StandIn else None


def method(recorder: Recorder, function: Callable[..., Operand]) -> StandIn:
    return StandIn(Method(recorder, function))


def operator_named(name: str) -> Callable[..., Sample]:
    function: Callable[..., Sample] = getattr(operator, f"__{name}__")
    return function


def _parts(operand: Operand) -> Iterable[Operand] | None:
    """What a container that the traced code has built holds. None for any other operand."""
    if type(operand) is slice:
        return operand.start, operand.stop, operand.step
    if type(operand) is dict:
        return operand.items()
    return operand if type(operand) in (list, tuple, set, frozenset) else None


def map_symbols(function: Callable[[Symbol], Sample], operand: Operand) -> Sample:
    """The operand with `function`'s result in place of each stand-in, at any depth."""
    if (symbol := symbol_of(operand)) is not None:
        return function(symbol)
    if (parts := _parts(operand)) is not None:
        mapped = [map_symbols(function, part) for part in parts]
        return slice(*mapped) if type(operand) is slice else type(operand)(mapped)
    if type(operand) not in PLAIN_TYPES:
        # A generator or a function of the traced code could hand stand-ins to a library.
        raise TraceEnd(f"it passes on an object of type {type(operand).__name__}")
    return operand


# Immutable, and with no method that has an effect, so the traced code gets the real ones.
PLAIN_TYPES = frozenset({type(None), type(...), bool, int, float, complex, str, bytes, range})


def concrete(operand: Operand) -> Sample:
    """The real value of an operand that does not depend on the index."""
    return map_symbols(lambda symbol: symbol.concrete(), operand)


def example(operand: Operand) -> Sample:
    """What the operand would be for the index 0."""
    return map_symbols(lambda each: each.example() if each.is_traced else each.concrete(), operand)


def is_traced(operand: Operand) -> bool:
    if (symbol := symbol_of(operand)) is not None:
        return symbol.is_traced
    return any(map(is_traced, _parts(operand) or ()))


def _define(name: str, handle: Callable[..., Operand]) -> None:
    """Gives `StandIn` a special method, which runs `handle(symbol, stand_in, ...)` as a step."""

    def special(stand_in: StandIn, /, *arguments: Operand, **keywords: Operand) -> Operand:
        symbol: Symbol = _SLOT.__get__(stand_in)
        return symbol.recorder.step(lambda: handle(symbol, stand_in, *arguments, **keywords))

    setattr(StandIn, f"__{name}__", special)


def _define_operator(name: str) -> None:
    _define(name, lambda symbol, *operands: symbol.operate(name, operands))
    if name in (*_ARITHMETIC, *_BITWISE):
        _define(f"r{name}", lambda symbol, own, other: symbol.operate(name, (other, own)))
        _define(f"i{name}", lambda symbol, *operands: symbol.operate_in_place(name, operands))


def _define_conversion(name: str, convert: Callable[..., object]) -> None:
    _define(name, lambda symbol, _, *arguments: convert(symbol.concrete(), *concrete(arguments)))


def _attribute(symbol: Symbol, _: StandIn, name: str) -> Operand:
    """People also write `x.__len__()` and `x.__getitem__(i)` for arrays and lists."""
    is_subscript = name in ("__len__", "__getitem__") and not isinstance(symbol, ByIdentity)
    if is_subscript and hasattr(symbol.kind(), name):
        return method(symbol.recorder, symbol.length if name == "__len__" else symbol.item)
    return symbol.attribute(name)


def _define_all() -> None:
    for name in (*COMPARISONS, *_ARITHMETIC, *_BITWISE, "neg", "pos", "abs", "invert"):
        _define_operator(name)
    for convert in (operator.index, int, float, complex, str, repr, format, round):
        _define_conversion(convert.__name__, convert)
    for name in ("setattr", "delattr"):
        _define(name, lambda symbol, _, name, *value: symbol.refuse(f"assigns to .{name} of"))
    for name in ("setitem", "delitem"):
        _define(name, lambda symbol, *_: symbol.refuse("assigns to an item of"))
    for name in ("enter", "exit"):
        _define(name, lambda symbol, *_: symbol.refuse("opens a `with` block on"))
    _define("getattribute", _attribute)
    _define("call", lambda symbol, _, /, *arguments, **keywords: symbol.call(arguments, keywords))
    _define("getitem", lambda symbol, _, key: symbol.item(key))
    _define("len", lambda symbol, _: symbol.length())
    _define("iter", lambda symbol, _: symbol.iterate())
    _define("reversed", lambda symbol, _: reversed(list(symbol.iterate())))
    _define("contains", lambda symbol, _, item: symbol.contains(item))
    _define("bool", lambda symbol, _: symbol.truth())
    _define("hash", lambda symbol, _: symbol.hash())


_define_all()
