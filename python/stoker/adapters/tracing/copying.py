"""Copies of a traced dataset's data and objects, which the training loop cannot edit."""

import copy
import enum
from types import MemberDescriptorType, SimpleNamespace

import numpy as np

from stoker._util.types import Sample
from stoker.adapters.tracing.numbers import is_exact_tensor, is_pandas
from stoker.columns.context import ReadContext
from stoker.columns.parts import MemoryPart
from stoker.columns.trace_context import TraceContext

# A longer container holds data, and no further holders.
_MAX_SEARCHED_ITEMS = 1 << 14


def reserve(data: Sample, size: int, context: ReadContext) -> bool:
    """Whether an array or a list is small enough to copy. Each is counted once."""
    tracing = context.tracing
    assert tracing is not None
    if id(data) in tracing.reserved or context.reserve_copy(size):
        tracing.reserved.add(id(data))
    return id(data) in tracing.reserved


def current(data: Sample, context: ReadContext | None) -> Sample:
    """This epoch's copy of an array or a list if it gets one, and otherwise the original."""
    tracing = context.tracing if context is not None and context.copies else None
    if tracing is None or id(data) not in tracing.reserved:
        return data
    if id(data) not in tracing.copies:
        tracing.copies[id(data)] = _copy_data(data)
    return tracing.copies[id(data)]


def _copy_data(data: Sample) -> Sample:
    if is_exact_tensor(data):
        return data.clone()
    return data.copy("K") if isinstance(data, np.ndarray) else copy.copy(data)


def can_copy(holder: Sample, context: ReadContext) -> bool:
    """Whether `copy_holders` can copy an object cheaply, and without running its code."""
    kind = type(holder)
    if is_pandas(kind):
        arrays = [block.values for block in holder._mgr.blocks]
        if any(isinstance(each, np.ndarray) and MemoryPart(each).is_mapped for each in arrays):
            return False
        return reserve(holder, sum(each.nbytes for each in arrays), context)
    if _is_data(holder) or issubclass(kind, enum.Enum) or kind is SimpleNamespace:
        return True
    return getattr(kind.__new__, "__self__", None) is object and not hasattr(kind, "__del__")


def _is_data(value: Sample) -> bool:
    kind = type(value)
    is_stock = kind.__module__ in ("builtins", "collections") and issubclass(
        kind, list | dict | set
    )
    return is_stock or issubclass(kind, tuple | frozenset | np.ndarray) or is_exact_tensor(value)


def copy_holders(value: Sample, tracing: TraceContext) -> Sample:
    """The object as it is now, as far as the traces have looked into it."""
    copies, kind = tracing.copies, type(value)
    if id(value) in copies:
        return copies[id(value)]
    if id(value) not in tracing.holders or issubclass(kind, enum.Enum | frozenset | range):
        return value
    if issubclass(kind, tuple):
        is_searched = len(value) <= _MAX_SEARCHED_ITEMS
        items = [copy_holders(item, tracing) for item in value] if is_searched else value
        copies[id(value)] = tuple.__new__(kind, items)
    elif is_pandas(kind):
        copies[id(value)] = value.copy()
    elif _is_data(value):
        clone = copies[id(value)] = _copy_data(value)
        if isinstance(clone, list | dict) and len(clone) <= _MAX_SEARCHED_ITEMS:
            for key, item in list(clone.items() if isinstance(clone, dict) else enumerate(clone)):
                if id(item) in tracing.holders or id(item) in copies:
                    clone[key] = copy_holders(item, tracing)
    else:
        clone = copies[id(value)] = kind() if kind is SimpleNamespace else object.__new__(kind)
        _copy_attributes(value, clone, tracing)
    return copies[id(value)]


def _copy_attributes(source: object, clone: object, tracing: TraceContext) -> None:
    kind = type(source)
    if kind.__dictoffset__:
        old, new = (object.__getattribute__(each, "__dict__") for each in (source, clone))
        new.update({name: copy_holders(value, tracing) for name, value in old.items()})
    for owner in kind.__mro__:
        for slot in vars(owner).values() if vars(owner).get("__slots__") else ():
            if type(slot) is MemberDescriptorType:
                try:
                    slot.__set__(clone, copy_holders(slot.__get__(source), tracing))
                except AttributeError:
                    continue
