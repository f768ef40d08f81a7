"""Reads and sets the states of a process's global random generators, as bytes.

A worker reads them after each batch. Through their own methods, `random` and NumPy would take some
50 microseconds for that, as long as a small batch does. So their memory is read directly, once that
has been seen to give the same bytes. They are only ever set through their own methods.
"""

import ctypes
import json
import random
import struct
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from stoker._util.tensors import to_tensor, torch_is_loaded
from stoker.samplers import generator

# A Mersenne Twister's words and its place among them. A normal draw that is held back may follow.
_TWISTER = struct.Struct("<625I")
_NORMAL = struct.Struct("<d")
# In NumPy's RandomState: whether a normal draw is held back, and its value.
_HELD_NORMAL = struct.Struct("@id")


class GlobalGenerator(NamedTuple):
    read: Callable[[], bytes]
    write: Callable[[bytes], object]
    # Takes a number of 32 bits.
    seed: Callable[[int], object]


def global_generators() -> dict[str, GlobalGenerator]:
    """Those that a worker process seeds, by name."""
    found = {
        "random": GlobalGenerator(_quick_python_reader(), _write_python, random.seed),
        "numpy": GlobalGenerator(_quick_numpy_reader(), _write_numpy, np.random.seed),
    }
    if torch_is_loaded():
        import torch

        torchs = torch.default_generator
        found["torch"] = GlobalGenerator(
            lambda: torchs.get_state().numpy().tobytes(),
            lambda state: torchs.set_state(to_tensor(np.frombuffer(state, np.uint8).copy())),
            torchs.manual_seed,
        )
    if (own := generator._Global.generator) is generator.global_generator():
        found["stoker"] = GlobalGenerator(own.__getstate__, own.__setstate__, own.manual_seed)
    return found


def _pack(words: tuple[int, ...], normal: float | None) -> bytes:
    return _TWISTER.pack(*words) + (b"" if normal is None else _NORMAL.pack(normal))


def _unpack(state: bytes) -> tuple[tuple[int, ...], float | None]:
    rest = state[_TWISTER.size :]
    return _TWISTER.unpack_from(state), _NORMAL.unpack(rest)[0] if rest else None


def _memory(address: int, size: int) -> "ctypes.Array[ctypes.c_char]":
    return (ctypes.c_char * size).from_address(address)


def _read_python() -> bytes:
    _, words, normal = random.getstate()
    # The place comes first, as in memory.
    return _pack((words[-1], *words[:-1]), normal)


def _write_python(state: bytes) -> None:
    (place, *words), normal = _unpack(state)
    random.setstate((random.Random.VERSION, (*words, place), normal))


def _quick_python_reader() -> Callable[[], bytes]:
    instance, offset = vars(random)["_inst"], object.__basicsize__
    fits = type(instance).__basicsize__ >= offset + _TWISTER.size
    if sys.implementation.name != "cpython" or not fits:
        return _read_python
    memory = _memory(id(instance) + offset, _TWISTER.size)

    def read() -> bytes:
        normal = instance.gauss_next
        return memory.raw if normal is None else memory.raw + _NORMAL.pack(normal)

    return read if read() == _read_python() else _read_python


def _read_numpy() -> bytes:
    state: dict[str, Any] = dict(np.random.get_state(legacy=False))
    if state["bit_generator"] != "MT19937":
        # The user has called `set_bit_generator`. The spaces tell this form from the other.
        return json.dumps(state, default=np.ndarray.tolist).ljust(2 * _TWISTER.size).encode()
    words = *state["state"]["key"].tolist(), state["state"]["pos"]
    return _pack(words, state["gauss"] if state["has_gauss"] else None)


def _write_numpy(state: bytes) -> None:
    if len(state) >= 2 * _TWISTER.size:
        np.random.set_state(json.loads(state))
        return
    (*words, place), normal = _unpack(state)
    key = np.array(words, np.uint32)
    np.random.set_state(("MT19937", key, place, int(normal is not None), normal or 0.0))


def _quick_numpy_reader() -> Callable[[], bytes]:
    instance, current = np.random.mtrand._rand, vars(np.random)["get_bit_generator"]
    bits = current()
    if sys.implementation.name != "cpython" or type(bits) is not np.random.MT19937:
        return _read_numpy
    # A known value shows where this version of NumPy keeps the normal draw.
    before, marker = _read_numpy(), _NORMAL.pack(0.123456789)
    _write_numpy(before[: _TWISTER.size] + marker)
    whole = _memory(id(instance), type(instance).__basicsize__).raw
    _write_numpy(before)
    offset = whole.find(marker) + _NORMAL.size - _HELD_NORMAL.size
    if offset < 0 or _HELD_NORMAL.unpack_from(whole, offset)[0] != 1:
        return _read_numpy
    held = _memory(id(instance) + offset, _HELD_NORMAL.size)
    memory = _memory(bits.ctypes.state_address, _TWISTER.size)

    def read() -> bytes:
        if current() is not bits:
            return _read_numpy()
        is_held, normal = _HELD_NORMAL.unpack(held.raw)
        return memory.raw + _NORMAL.pack(normal) if is_held else memory.raw

    return read if read() == before else _read_numpy
