"""The quick encoding of small batches agrees with pickle, or declines."""

import collections
import pickle

import numpy as np
import pytest

from stoker import _core
from tests.execution import kit


def pack(value, limit=1 << 15):
    return _core.pack_plain(value, limit, None)


def describe(value):
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes(), value.flags.writeable
    if isinstance(value, list | tuple | dict):
        return type(value), list(map(describe, value.items() if type(value) is dict else value))
    return type(value), repr(value)


def test_plain_values_come_back_as_from_pickle():
    arrays = [np.arange(6).reshape(2, 3).astype(code) for code in "?bBhHiIlLqQefdFD"]
    value = {
        "numbers": [0, -(2**63), 2**63 - 1, True, False, -0.0, float("nan"), None],
        ("a", 1): ("", "é\0😀", (), [], {}),
        3: [*arrays, np.array(5), np.zeros((0, 2))],
    }
    found = _core.unpack_plain(pack(value), None)
    assert describe(found) == describe(pickle.loads(pickle.dumps(value)))


def looped():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    "value",
    [
        2**63,
        "\udc80",
        b"bytes",
        np.float64(1),
        collections.OrderedDict(),
        collections.namedtuple("Pair", "a b")(1, 2),
        [np.zeros(1)] * 2,
        [[]] * 2,
        looped(),
        np.zeros(1 << 12),
        np.zeros((2, 2), order="F"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_anything_else_is_left_to_pickle(value):
    assert pack(value) is None


def test_a_cut_encoding_is_refused():
    packed = pack({"a": [np.arange(3), "text"]})
    for length in range(len(packed)):
        with pytest.raises(ValueError, match="ends early"):
            _core.unpack_plain(packed[:length], None)


def test_small_batches_take_the_quick_way():
    assert type(kit.send(lambda: np.arange(3)).base).__name__ == "Lease"
