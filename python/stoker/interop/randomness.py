"""torch's generators, drawn from by the core."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from stoker import _core


def global_generator() -> torch.Generator:
    return torch.default_generator


def is_generator(candidate: object) -> bool:
    return isinstance(candidate, torch.Generator)


def draw_seed(generator: torch.Generator) -> int:
    seed = torch.empty((), dtype=torch.int64, device=generator.device)
    return int(seed.random_(generator=generator))


@contextmanager
def borrowed(generator: torch.Generator) -> Iterator[_core.Twister]:
    """A copy of the generator for the core, whose progress is then written back."""
    state = generator.get_state()
    twister = _core.Twister.load(state.numpy().tobytes())
    yield twister
    progress = np.frombuffer(twister.store(), np.uint8)
    state.numpy()[: len(progress)] = progress
    generator.set_state(state)
