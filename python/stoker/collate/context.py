"""The running loader's buffers and output type, for collation inside a user's `collate_fn`."""

from contextvars import ContextVar
from typing import NamedTuple

import numpy as np

from stoker import _core

# Outside a loader nothing would ever release a pool, so NumPy supplies the memory.
PLAIN_ENGINE = _core.Engine(1, lambda size: np.empty(size, np.uint8), 1 << 16)


class Context(NamedTuple):
    engine: _core.Engine
    tensors: bool


_OUTSIDE_LOADERS = Context(PLAIN_ENGINE, tensors=False)
current: ContextVar[Context] = ContextVar("stoker_collate", default=_OUTSIDE_LOADERS)


def current_engine() -> _core.Engine:
    engine = current.get().engine
    return PLAIN_ENGINE if engine.is_inherited else engine
