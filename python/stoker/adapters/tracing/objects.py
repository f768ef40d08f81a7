"""The user's objects, classes and modules. Their attributes are looked up without running hooks."""

import enum
import functools
import types
from collections.abc import Callable, Iterator, Mapping
from types import FunctionType, GetSetDescriptorType, MemberDescriptorType

import numpy as np

from stoker._util.types import Sample
from stoker.adapters.tracing.recorder import MissingAttribute, Operand, Recorder, TraceEnd
from stoker.adapters.tracing.symbols import (
    Arguments,
    ByIdentity,
    Keywords,
    StandIn,
    concrete,
    method,
    symbol_of,
)

MISSING = object()
_IMMUTABLE_TYPE_FLAG = 1 << 8
_PROPERTIES = (property, types.DynamicClassAttribute, enum.property)
# Their `__getattribute__` is that of `object`, under another name.
_PLAIN_LOOKUP = (object, types.SimpleNamespace, dict, int, str)
# Those of `Mapping` make objects of classes of their own, so a trace has its own versions.
_MAPPING_VIEWS = (Mapping.keys, Mapping.values, Mapping.items)
# A metaclass may have attribute hooks too, which these get round.
_mro, _namespace, _flags = (
    vars(type)[name].__get__ for name in ("__mro__", "__dict__", "__flags__")
)


def class_attribute(
    recorder: Recorder | None, kind: type, name: str, after: type | None = None
) -> Sample:
    """What the first class of `kind` that has this name holds under it, or `MISSING`.

    With `after`, the search starts behind that class, as it does for `super`.
    """
    classes = _mro(kind)
    for owner in classes[0 if after is None else classes.index(after) + 1 :]:
        namespace = _namespace(owner)
        if recorder is not None and not _flags(owner) & _IMMUTABLE_TYPE_FLAG:
            recorder.assume.entry(owner, name)
        if name in namespace:
            return namespace[name]
    return MISSING


def instance_dict(value: object) -> dict[str, object]:
    descriptor = class_attribute(None, type(value), "__dict__")
    is_stock = type(descriptor) in (GetSetDescriptorType, MemberDescriptorType)
    return descriptor.__get__(value) if is_stock else {}


def _sameness_probe(value: object) -> Callable[[], object]:
    """Notices an assignment to the object's `__class__` or `__dict__`."""
    kind, attributes = type(value), instance_dict(value)
    descriptor = class_attribute(None, kind, "__dict__")
    if type(descriptor) is not GetSetDescriptorType:
        return functools.partial(type, value)
    read = descriptor.__get__
    return lambda: type(value) is kind and read(value) is attributes


def bind(recorder: Recorder, function: Operand, *first: Operand) -> StandIn:
    return method(recorder, lambda *rest, **keywords: function(*first, *rest, **keywords))


def bound_attribute(recorder: Recorder, found: Sample, instance: Operand, owner: type) -> Operand:
    """A class's attribute as seen from an instance's stand-in or, for None, from the class."""
    kind = type(found)
    if kind is FunctionType and instance is not None:
        if any(found is view for view in _MAPPING_VIEWS):
            return method(recorder, lambda: _mapping_view(found.__name__, instance))
        return bind(recorder, recorder.wrap(found), instance)
    if kind in _PROPERTIES and instance is not None:
        return recorder.wrap(found.fget)(instance)
    if kind is staticmethod:
        return recorder.wrap(found.__func__)
    if kind is classmethod:
        return bind(recorder, recorder.wrap(found.__func__), recorder.wrap(owner))
    if kind is not FunctionType and class_attribute(None, kind, "__get__") is not MISSING:
        raise TraceEnd(f"it uses an attribute that is a {kind.__name__}")
    return recorder.wrap(found)


def _mapping_view(name: str, mapping: StandIn) -> list[Operand]:
    keys = list(mapping)  # type: ignore[call-overload]
    if name == "keys":
        return keys  # type: ignore[no-any-return]
    values = [mapping[key] for key in keys]  # type: ignore[index]
    return values if name == "values" else list(zip(keys, values, strict=True))


class Object(ByIdentity):
    """An instance of any class that has no symbol of its own. Its Python methods are followed."""

    def __init__(self, recorder: Recorder, real: Sample) -> None:
        super().__init__(recorder, real)
        self._is_watched = False

    @property
    def _own(self) -> Operand:
        return self.recorder.wrap(self.real)

    def describe(self) -> str:
        kind = type(self.real)
        # NumPy's functions have a name, and so have Cython's, such as those of np.random.
        is_numpys = kind is np.ufunc or kind is type(np.where)
        if is_numpys or "cython_function" in vars(type)["__name__"].__get__(kind):
            return str(self.real.__name__)
        return super().describe()

    def _find(self, name: str) -> Sample:
        real, recorder = self.real, self.recorder
        if not self._is_watched:
            self._is_watched, recorder.holders[id(real)] = True, real
            recorder.assume.value(_sameness_probe(real))
        return class_attribute(recorder, type(real), name)

    def _special(self, name: str, action: str) -> Operand:
        """A special method, which must be written in Python."""
        found = self._find(f"__{name}__")
        if type(found) is not FunctionType:
            self.refuse(action)
        return bound_attribute(self.recorder, found, self._own, type(self.real))

    def concrete(self) -> Sample:
        is_member = issubclass(type(self.real), enum.Enum)
        if not is_member or type(self._find("__eq__")) is FunctionType:
            return super().concrete()
        return self.real

    def attribute(self, name: str) -> Operand:
        real, recorder = self.real, self.recorder
        getter = self._find("__getattribute__")
        if getattr(getter, "__objclass__", None) not in _PLAIN_LOOKUP:
            self.refuse(f"uses .{name} of")
        if name == "__class__":
            return recorder.wrap(type(real))
        found, attributes = class_attribute(None, type(real), name), instance_dict(real)
        if type(found) is MemberDescriptorType:
            return self._slot(found)
        recorder.assume.entry(attributes, name)
        # A descriptor that can be assigned to, such as a property, comes first.
        if name in attributes and class_attribute(None, type(found), "__set__") is MISSING:
            return recorder.wrap(attributes[name])
        if self._find(name) is not MISSING:
            return self._evaluate(found)
        if self._find("__getattr__") is MISSING:
            raise MissingAttribute(f"it uses .{name}, which {self.describe()} lacks")
        return self._special("getattr", f"uses .{name} of")(name)

    def _evaluate(self, found: Sample) -> Operand:
        try:
            return bound_attribute(self.recorder, found, self._own, type(self.real))
        except MissingAttribute as error:
            # Python would go on to `__getattr__`.
            raise TraceEnd(*error.args).with_traceback(error.__traceback__) from None

    def _slot(self, slot: MemberDescriptorType) -> Operand:
        real = self.real
        value = slot.__get__(real)

        def is_same() -> bool:
            try:
                return slot.__get__(real) is value
            except AttributeError:
                return False

        self.recorder.assume.value(is_same)
        return self.recorder.wrap(value)

    def call(self, arguments: Arguments, keywords: Keywords) -> Operand:
        return self._special("call", "calls")(*arguments, **keywords)

    def item(self, key: Operand) -> Operand:
        return self._special("getitem", "indexes")(key)

    def length(self) -> int:
        return concrete(self._special("len", "takes the length of")()).__index__()  # type: ignore[no-any-return]

    def iterate(self) -> Iterator[Operand]:
        items: Iterator[Operand] = iter(self._special("iter", "goes through")())
        return items

    def contains(self, item: Operand) -> bool:
        return bool(self._special("contains", "searches")(item))

    def truth(self) -> bool:
        if self._find("__bool__") is not MISSING:
            return bool(self._special("bool", "tests")())
        return self._find("__len__") is MISSING or self.length() > 0

    def _has_stock(self, name: str) -> bool:
        return self._find(name) is vars(object)[name]

    def hash(self) -> int:
        return super().hash() if self._has_stock("__hash__") else hash(self.concrete())

    def operate(self, name: str, operands: Arguments) -> Operand:
        symbols = [each for each in map(symbol_of, operands) if isinstance(each, Object)]
        if all(each._has_stock("__eq__") and each._has_stock("__ne__") for each in symbols):
            return super().operate(name, operands)
        return super(ByIdentity, self).operate(name, operands)


class Super(ByIdentity):
    """What `super(owner, instance)` gives."""

    def __init__(self, recorder: Recorder, owner: type, instance: Object) -> None:
        super().__init__(recorder, owner)
        self._instance = instance

    def attribute(self, name: str) -> Operand:
        real, recorder = self._instance.real, self.recorder
        found = class_attribute(recorder, type(real), name, after=self.real)
        if found is MISSING:
            raise TraceEnd(f"it uses super().{name}, which is missing")
        return bound_attribute(recorder, found, recorder.wrap(real), type(real))


class Module(ByIdentity):
    def describe(self) -> str:
        return f"the module {self.real.__name__}"

    def attribute(self, name: str) -> Operand:
        namespace = vars(self.real)
        self.recorder.assume.entry(namespace, name)
        if name not in namespace:
            # The module's own `__getattr__` might import something.
            self.refuse(f"uses .{name} of")
        return self.recorder.wrap(namespace[name])
