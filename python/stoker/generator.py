"""Random generators that give the draws of torch's CPU generator."""

import operator
import os
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from stoker import _core
from stoker.interop import torch_is_loaded
from stoker.worker_info import torch_worker_info

_TORCH_DEFAULT_SEED = 67280421310721


class Generator:
    """A source of random orders. For one seed it gives what `torch.Generator` gives."""

    def __init__(self, device: Any = "cpu") -> None:
        if str(device) != "cpu":
            raise ValueError(f"stoker's generators run on the CPU, not on {device!r}")
        self.device = "cpu"
        self._twister = _core.Twister(_TORCH_DEFAULT_SEED)

    def manual_seed(self, seed: int) -> Self:
        """Restart from `seed`, and return this generator."""
        seed = operator.index(seed)
        if not -(2**63) <= seed < 2**64:
            raise ValueError(f"a seed must fit in 64 bits, and {seed} does not")
        self._twister = _core.Twister(seed % 2**64)
        return self

    def seed(self) -> int:
        """Restart from a seed that the operating system supplies, and return that."""
        return self.manual_seed(int.from_bytes(os.urandom(8))).initial_seed()

    def initial_seed(self) -> int:
        """The last seed."""
        return self._twister.seed

    def get_state(self) -> NDArray[np.uint8]:
        """The state, in the layout of `torch.Generator.get_state()`."""
        state = self._twister.store().ljust(_core.Twister.STATE_BYTES, b"\0")
        return np.frombuffer(state, np.uint8).copy()

    def set_state(self, new_state: Any) -> Self:
        """Go on from a state of stoker's or torch's, and return this generator."""
        self._twister = _core.Twister.load(np.asarray(new_state, np.uint8).tobytes())
        return self

    def __getstate__(self) -> bytes:
        return self.get_state().tobytes()

    def __setstate__(self, state: bytes) -> None:
        self.device = "cpu"
        self._twister = _core.Twister.load(state)


class _Global:
    generator = Generator()
    seeded = False
    torch_worker_seed: int | None = None


def _reseed_unless_seeded() -> None:
    if not _Global.seeded:
        _Global.generator.seed()


_reseed_unless_seeded()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reseed_unless_seeded)


def manual_seed(seed: int) -> Generator:
    """Seed stoker's global generator, and return it.

    Until this is called, torch's global generator serves in its place if torch is loaded.
    """
    _Global.generator.manual_seed(int(seed))
    _Global.seeded = True
    _Global.torch_worker_seed = getattr(torch_worker_info(), "seed", None)
    return _Global.generator


def seed_worker(seed: int) -> None:
    """Reseed the global generator in a worker process, without taking over from torch's."""
    _Global.generator.manual_seed(seed)
    _Global.torch_worker_seed = seed


def global_generator() -> Any:
    """stoker's global generator, or torch's while that stands in for it."""
    if not torch_is_loaded():
        return _Global.generator
    if not _Global.seeded:
        from stoker.interop import randomness

        return randomness.global_generator()
    # torch's workers would otherwise all go on from the state that they inherited.
    worker = torch_worker_info()
    if worker is not None and worker.seed != _Global.torch_worker_seed:
        seed_worker(worker.seed)
    return _Global.generator


def is_generator(candidate: Any) -> bool:
    if isinstance(candidate, Generator) or not torch_is_loaded():
        return isinstance(candidate, Generator)
    from stoker.interop import randomness

    return randomness.is_generator(candidate)


def _resolve(generator: Any) -> Any:
    if generator is None:
        return global_generator()
    if is_generator(generator):
        return generator
    kind = f"{type(generator).__module__}.{type(generator).__qualname__}"
    raise TypeError(f"generator must be a stoker.Generator or a torch.Generator, not a {kind}")


def draw_seed(generator: Any = None) -> int:
    """A seed from either kind of generator, by default from the global one."""
    generator = _resolve(generator)
    if isinstance(generator, Generator):
        return generator._twister.draw_seed()
    from stoker.interop import randomness

    return randomness.draw_seed(generator)


def twister_of(generator: Any) -> AbstractContextManager[_core.Twister]:
    """Lends the core either kind of generator, or the global one for None."""
    generator = _resolve(generator)
    if isinstance(generator, Generator):
        return nullcontext(generator._twister)
    from stoker.interop import randomness

    return randomness.borrowed(generator)
