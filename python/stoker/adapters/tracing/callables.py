"""Classes, builtins and the libraries' functions, as the traced code may call them."""

import builtins
import collections
import copy
import math
import operator
import sys
import typing
from abc import ABCMeta
from collections.abc import Callable
from types import BuiltinFunctionType, ModuleType

import numpy as np

from stoker._util.types import Sample
from stoker.adapters.tracing.containers import Built, Text, is_named_tuple
from stoker.adapters.tracing.library import Value, call_library, library_name
from stoker.adapters.tracing.numbers import PYTHON_DTYPES, is_array, is_exact_tensor
from stoker.adapters.tracing.objects import (
    MISSING,
    Object,
    Super,
    bound_attribute,
    class_attribute,
)
from stoker.adapters.tracing.recorder import MissingAttribute, Operand, Recorder, TraceEnd
from stoker.adapters.tracing.sandbox import implicit_super_arguments
from stoker.adapters.tracing.symbols import (
    Arguments,
    ByIdentity,
    Keywords,
    StandIn,
    concrete,
    example,
    is_traced,
    symbol_of,
)

# They reach their arguments through special methods alone, so they can run on stand-ins.
_TRANSPARENT = (
    *(abs, all, any, dict, divmod, enumerate, filter, frozenset, iter, len, list, map, max, min),
    *(next, range, reversed, round, set, slice, sorted, sum, tuple, zip, collections.OrderedDict),
)


class Routine(ByIdentity):
    """A class, or a function that is either written in C or known by name."""

    def describe(self) -> str:
        real = self.real
        if issubclass(type(real), type):
            return f"the class {vars(type)['__qualname__'].__get__(real)}"
        return str(real.__name__)

    def concrete(self) -> Sample:
        """As a dtype."""
        is_number_class = any(self.real is each for each in PYTHON_DTYPES)
        if is_number_class or (issubclass(type(self.real), type) and library_name(self.real)):
            return self.real
        return super().concrete()

    def attribute(self, name: str) -> Operand:
        real = self.real
        is_class = issubclass(type(real), type)
        if is_class and class_attribute(None, type(real), name) is MISSING:
            getter = class_attribute(None, type(real), "__getattribute__")
            found = class_attribute(self.recorder, real, name)
            if getter is vars(type)["__getattribute__"] and found is not MISSING:
                # Before Python 3.12 an enum's member hides behind a property.
                members = vars(real).get("_member_map_", {})
                return bound_attribute(self.recorder, members.get(name, found), None, real)
        return super().attribute(name)

    def call(self, arguments: Arguments, keywords: Keywords) -> Operand:
        real, recorder = self.real, self.recorder
        if any(real is each for each in _TRANSPARENT):
            return real(*arguments, **keywords)
        if replacement := find_replacement(real):
            return replacement(recorder, *arguments, **keywords)
        if type(real) is BuiltinFunctionType and real.__self__ is math:
            return recorder.wrap(real(*concrete(arguments), **concrete(dict(keywords))))
        if name := library_name(real):
            return call_library(recorder, name, real, arguments, keywords)
        if type(real) is type and is_named_tuple(real):
            return _named_tuple(recorder, real, arguments, keywords)
        if real is AttributeError:
            return MissingAttribute("it raises AttributeError")
        is_error = issubclass(type(real), type) and issubclass(real, BaseException)
        return self.refuse("raises" if is_error else "calls")


def _named_tuple(
    recorder: Recorder, kind: Sample, arguments: Arguments, keywords: Keywords
) -> StandIn:
    """The real one would let the traced code reach the class's methods."""
    defaults = {key: recorder.wrap(value) for key, value in kind._field_defaults.items()}
    unset = {key: defaults[key] for key in kind._fields[len(arguments) :] if key in defaults}
    return StandIn(Built(recorder, kind, tuple(kind(*arguments, **{**unset, **keywords}))))


def _kind(operand: Operand) -> type:
    symbol = symbol_of(operand)
    return type(operand) if symbol is None else symbol.kind()


def _classes(operand: Operand) -> tuple[type, ...]:
    """The real classes of `isinstance`'s second argument. None may have a test of its own."""
    symbol, torch = symbol_of(operand), sys.modules.get("torch")
    if not isinstance(symbol, Routine):
        if not issubclass(_kind(operand), tuple):
            raise TraceEnd("it calls isinstance with something other than classes")
        return tuple(kind for part in operand for kind in _classes(part))
    real = symbol.real
    is_standard = type(real) is ABCMeta and (
        class_attribute(None, real, "__subclasshook__") is vars(object)["__subclasshook__"]
        or real.__module__ == "collections.abc"
    )
    if not (type(real) is type or is_standard or real is getattr(torch, "Tensor", None)):
        symbol.refuse("calls isinstance with")
    return (real,)


def _isinstance(recorder: Recorder, operand: Operand, classes: Operand) -> bool:
    symbol, tested = symbol_of(operand), symbol_of(classes)
    is_tensor = isinstance(symbol, Value) and is_exact_tensor(symbol.real)
    if is_tensor and isinstance(tested, Routine) and library_name(tested.real):
        # `torch.ByteTensor` and its kin go by the dtype.
        return isinstance(example(operand), tested.real)
    return _is_of(recorder, operand, _classes(classes))


def _is_of(recorder: Recorder, operand: Operand, classes: tuple[type, ...]) -> bool:
    symbol = symbol_of(operand)
    if not (isinstance(symbol, Value) and symbol.follows_index):
        return issubclass(_kind(operand), classes)
    answer = issubclass(type(symbol.real), classes)
    others = [np.int64, np.int32, getattr(sys.modules.get("torch"), "Tensor", int)]
    agreeing = [kind for kind in others if issubclass(kind, classes) == answer]
    if agreeing != others:
        recorder.allow_index_types(int, *agreeing)
    return answer


def _is_tensor(recorder: Recorder, operand: Operand) -> bool:
    return _is_of(recorder, operand, (sys.modules["torch"].Tensor,))


def traced_getattr(
    recorder: Recorder, operand: Operand, name: Operand, *default: Operand
) -> Operand:
    try:
        return getattr(operand, concrete(name), *default)
    except MissingAttribute:
        if not default:
            raise
        return default[0]


def _hasattr(recorder: Recorder, operand: Operand, name: Operand) -> bool:
    symbol = symbol_of(operand)
    if isinstance(symbol, Value):
        return hasattr(symbol.kind(), concrete(name))
    return traced_getattr(recorder, operand, name, MISSING) is not MISSING


def _callable(recorder: Recorder, operand: Operand) -> bool:
    return class_attribute(recorder, _kind(operand), "__call__") is not MISSING


def _super(recorder: Recorder, *arguments: Operand) -> StandIn:
    owner, instance = map(symbol_of, arguments or implicit_super_arguments())
    if not (isinstance(owner, Routine) and isinstance(instance, Object)):
        raise TraceEnd("it calls super() for something other than a plain object")
    return StandIn(Super(recorder, owner.real, instance))


def _import(recorder: Recorder, name: str, *context: Operand) -> Operand:
    """Allowed for a module that is loaded already, since that has no effect."""
    _, _, names, level = context
    module = sys.modules.get(name if names else name.partition(".")[0])
    if level or name not in sys.modules or type(module) is not ModuleType:
        raise TraceEnd(f"it imports {name}")
    return recorder.wrap(module)


def _number(convert: type) -> Callable[..., Operand]:
    def replacement(recorder: Recorder, operand: Operand) -> Operand:
        if is_traced(operand):
            return call_library(recorder, convert.__name__, convert, (operand,), {})
        return convert(operand)

    return replacement


def _str(recorder: Recorder, operand: Operand) -> Operand:
    symbol = symbol_of(operand)
    return operand if isinstance(symbol, Text) and type(symbol.real) is str else str(operand)


def _index(recorder: Recorder, operand: Operand) -> Operand:
    return call_library(recorder, "int", operator.index, (operand,), {})


def _copy(recorder: Recorder, operand: Operand) -> Operand:
    symbol = symbol_of(operand)
    if not (isinstance(symbol, Value) and is_array(symbol.real)):
        raise TraceEnd("it copies something other than an array")
    return call_library(recorder, "copy", copy.deepcopy, (operand,), {})


# By id, since the objects that are looked up may have a `__hash__` of the user's.
_REPLACEMENTS: dict[int, Callable[..., Operand]] = {
    **{id(convert): _number(convert) for convert in PYTHON_DTYPES},
    id(builtins.__import__): _import,
    id(callable): _callable,
    id(copy.deepcopy): _copy,
    id(getattr): traced_getattr,
    id(hasattr): _hasattr,
    id(isinstance): _isinstance,
    id(operator.index): _index,
    id(str): _str,
    id(super): _super,
    id(type): lambda recorder, operand: recorder.wrap(_kind(operand)),
    id(typing.cast): lambda recorder, kind, operand: operand,
}


# They ask for torch's state, which a trace either watches or, like TorchScript's, can ignore.
_QUERIES = (
    ("torch", "get_default_dtype"),
    ("torch._C", "_get_tracing_state"),
    ("torch._C", "_is_tracing"),
    ("torch._jit_internal", "is_scripting"),
    ("torch.jit._trace", "is_tracing"),
)


def _is_named(function: Sample, module: str, name: str) -> bool:
    """Whether a loaded module has the function under this name, and it is the library's own."""
    found = getattr(sys.modules.get(module), "__dict__", {}).get(name, MISSING)
    return function is found and str(function.__module__).startswith("torch")


def find_replacement(function: Sample) -> Callable[..., Operand] | None:
    """The tracer's own version of a function that would see through a stand-in, or be misled."""
    if _is_named(function, "torch", "is_tensor"):
        return _is_tensor
    if any(_is_named(function, *query) for query in _QUERIES):
        return lambda recorder: recorder.wrap(function())
    # It counts a function once in a process, which the real calls after the trace see to.
    if _is_named(function, "torchvision.utils", "_log_api_usage_once"):
        return lambda recorder, caller: None
    return _REPLACEMENTS.get(id(function))
