"""Compares batches of any structure, bit for bit."""

import dataclasses
import enum
import hashlib
import itertools
import pickle
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from types import FunctionType, ModuleType
from typing import NamedTuple

import numpy as np
from PIL import Image

from stoker._util.tensors import AnyArray, is_tensor
from stoker._util.types import Batch

_SCALAR_TYPES = (
    str,
    bytes,
    int,
    float,
    complex,
    type(None),
    enum.Enum,
    type,
    FunctionType,
    ModuleType,
)


class _Part(NamedTuple):
    """A container or a value somewhere in a batch."""

    # As it would be written in Python, such as "batch[0].mask".
    place: str
    # What must be equal, by name, in the order in which differences are best reported.
    properties: dict[str, str]
    values: AnyArray | None = None


def fingerprint(batch: Batch) -> bytes:
    """A few bytes that are equal only for batches without a `first_difference`."""
    digest = hashlib.sha256()
    for part in _parts(batch, "batch", ()):
        digest.update(ascii((part.place, part.properties)).encode())
        if part.values is not None:
            digest.update(_bits(part.values).data)
    return digest.digest()


def first_difference(ours: Batch, theirs: Batch) -> str | None:
    """Where and how stoker's batch first differs from torch's, if it does. NaN equals NaN."""
    pairs = zip(_parts(ours, "batch", ()), _parts(theirs, "batch", ()), strict=True)
    for our, their in pairs:
        for name, value in our.properties.items():
            if value != their.properties[name]:
                own, other = _excerpts(value, their.properties[name])
                return f"{our.place} has the {name} {own} in stoker and {other} in torch"
        if our.values is None or their.values is None:
            continue
        if (differs := (_bits(our.values) != _bits(their.values)).any(axis=1)).any():
            first = tuple(map(int, np.unravel_index(differs.argmax(), our.values.shape)))
            return (
                f"{our.place} differs in {differs.sum():,} of {differs.size:,} values. The first, "
                f"at {list(first)}, is {our.values[first]!s} in stoker and "
                f"{their.values[first]!s} in torch"
            )
    return None


def _excerpts(first: str, second: str) -> list[str]:
    """Both texts, cut down to where they first differ."""
    common = sum(
        1
        for _ in itertools.takewhile(
            lambda pair: pair[0] == pair[1], zip(first, second, strict=False)
        )
    )
    start = 0 if common < 60 else common - 20
    return [
        "..." * (start > 0) + text[start : start + 80] + "..." * (len(text) > start + 80)
        for text in (first, second)
    ]


def _bits(values: AnyArray) -> AnyArray:
    """One row of bytes for each value, with all NaNs alike."""
    flat = np.ascontiguousarray(values).reshape(-1)
    if flat.dtype.kind in "fc" and (missing := np.isnan(flat)).any():
        flat = np.where(missing, flat.dtype.type(np.nan), flat)
    return flat.view(np.uint8).reshape(flat.size, flat.itemsize)


def _parts(value: Batch, place: str, parents: tuple[int, ...]) -> Iterator[_Part]:
    """The value and all that it holds. Equal properties imply that the same parts follow."""
    properties = {
        "type": f"{type(value).__module__}.{type(value).__qualname__}".removeprefix("builtins.")
    }
    values: AnyArray | None = None
    children: Iterable[tuple[str, Batch]] = ()
    if id(value) in parents:
        properties = {"type": "reference to a container around it"}
    elif is_tensor(value) and value.is_nested:
        properties["layout"], properties["length"] = "nested", str(value.size(0))
        children = _numbered(value.unbind())
    elif is_tensor(value):
        properties |= {name: str(getattr(value, name)) for name in ("layout", "dtype", "device")}
        properties["shape"], values = str(tuple(value.shape)), _tensor_values(value)
    elif isinstance(value, np.ndarray | np.generic):
        properties |= {"dtype": str(value.dtype), "shape": str(value.shape)}
        if value.dtype.hasobject or value.dtype.names:
            children = _numbered(np.ravel(value).tolist())
        else:
            values = np.asarray(value)
    elif isinstance(value, Image.Image):
        # The subclass says only how the picture was opened.
        properties = {"type": "PIL.Image.Image", "mode": value.mode, "size": str(value.size)}
        properties["palette"], values = str(value.getpalette()), np.asarray(value)
    elif isinstance(value, Mapping):
        properties["keys"] = repr(list(value))
        children = ((f"[{reprlib.repr(key)}]", item) for key, item in value.items())
    elif isinstance(value, list | tuple):
        properties["length"], children = str(len(value)), _numbered(value)
    elif isinstance(value, set | frozenset):
        properties["items"] = str(sorted(map(repr, value)))
    elif isinstance(value, _SCALAR_TYPES):
        properties["value"] = repr(value)
    else:
        attributes = _attributes(value)
        properties["attributes"] = str(list(attributes))
        children = ((f".{name}", item) for name, item in attributes.items())
        if not attributes:
            properties["pickled form"] = _pickled(value)
    yield _Part(place, properties, values)
    for step, child in children:
        yield from _parts(child, place + step, (*parents, id(value)))


def _numbered(items: Iterable[Batch]) -> Iterator[tuple[str, Batch]]:
    return ((f"[{number}]", item) for number, item in enumerate(items))


def _tensor_values(tensor: Batch) -> AnyArray:
    tensor = tensor.detach().cpu()
    tensor = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
    # NumPy lacks most of the narrow floats, and float32 holds them all exactly.
    is_narrow = tensor.is_floating_point() and tensor.element_size() < 4
    values: AnyArray = (tensor.float() if is_narrow else tensor).numpy(force=True)
    return values


def _attributes(value: object) -> dict[str, Batch]:
    if dataclasses.is_dataclass(value):
        return {each.name: getattr(value, each.name, None) for each in dataclasses.fields(value)}
    return dict(sorted(getattr(value, "__dict__", {}).items()))


def _pickled(value: object) -> str:
    try:
        return repr(pickle.dumps(value))
    except (pickle.PicklingError, TypeError, AttributeError):
        return "none"
