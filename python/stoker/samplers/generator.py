"""Random generators that give the draws of torch's CPU generator."""

import operator
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Self, TypeAlias, TypeGuard

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stoker import _core
from stoker._util.tensors import torch_is_loaded
from stoker._util.worker_info import torch_worker_info

if TYPE_CHECKING:
    import torch

AnyGenerator: TypeAlias = "Generator | torch.Generator"

_TORCH_DEFAULT_SEED = 67280421310721


class Generator:
    """A random generator for samplers and loaders. For one seed it draws what torch's does.

    Args:
        device: Must be `"cpu"`. It exists for code written for `torch.Generator`.

    Raises:
        ValueError: `device` is not the CPU.

    Example:
        >>> generator = stoker.Generator().manual_seed(0)
        >>> list(stoker.RandomSampler(range(4), generator=generator))
        [0, 1, 3, 2]
    """

    def __init__(self, device: "str | torch.device" = "cpu") -> None:
        if str(device) != "cpu":
            raise ValueError(f"stoker's generators run on the CPU, not on {device!r}")
        self.device = "cpu"
        self._twister = _core.Twister(_TORCH_DEFAULT_SEED)

    def manual_seed(self, seed: int) -> Self:
        """Restart from a seed, and return this generator.

        Args:
            seed: A signed or unsigned integer of 64 bits.

        Raises:
            ValueError: The seed does not fit in 64 bits.
        """
        seed = operator.index(seed)
        if not -(2**63) <= seed < 2**64:
            raise ValueError(f"a seed must fit in 64 bits, and {seed} does not")
        self._twister = _core.Twister(seed % 2**64)
        return self

    def seed(self) -> int:
        """Restart from a seed that the operating system supplies, and return that seed."""
        return self.manual_seed(int.from_bytes(os.urandom(8))).initial_seed()

    def initial_seed(self) -> int:
        """Return the seed from which the generator last started."""
        return self._twister.seed

    def get_state(self) -> NDArray[np.uint8]:
        """Return a copy of the state, in the layout of `torch.Generator.get_state()`."""
        state = self._twister.store().ljust(_core.Twister.STATE_BYTES, b"\0")
        return np.frombuffer(state, np.uint8).copy()

    def set_state(self, new_state: ArrayLike) -> Self:
        """Continue from a saved state, and return this generator.

        Args:
            new_state: What `get_state` returned, of stoker's generator or of torch's.

        Raises:
            RuntimeError: The bytes are not such a state.
        """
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

    Samplers, loaders and transforms that are given no generator draw from it. Until this is
    called, torch's global generator serves in its place if torch is loaded.

    Args:
        seed: A signed or unsigned integer of 64 bits.

    Raises:
        ValueError: The seed does not fit in 64 bits.
    """
    _Global.generator.manual_seed(int(seed))
    _Global.seeded = True
    _Global.torch_worker_seed = getattr(torch_worker_info(), "seed", None)
    return _Global.generator


def seed_worker(seed: int) -> None:
    """Reseed the global generator in a worker process, without taking over from torch's."""
    _Global.generator.manual_seed(seed)
    _Global.torch_worker_seed = seed


def global_generator() -> AnyGenerator:
    """stoker's global generator, or torch's while that stands in for it."""
    if not torch_is_loaded():
        return _Global.generator
    if not _Global.seeded:
        import torch

        return torch.default_generator
    # torch's workers would otherwise all go on from the state that they inherited.
    worker = torch_worker_info()
    if worker is not None and worker.seed != _Global.torch_worker_seed:
        seed_worker(worker.seed)
    return _Global.generator


def is_generator(candidate: object) -> TypeGuard[AnyGenerator]:
    return isinstance(candidate, (Generator, getattr(sys.modules.get("torch"), "Generator", ())))


def is_global(candidate: object) -> bool:
    """Whether this is stoker's or torch's global generator."""
    torchs = getattr(sys.modules.get("torch"), "default_generator", None)
    return candidate is _Global.generator or candidate is torchs


def _resolve(generator: "AnyGenerator | None") -> AnyGenerator:
    if generator is None:
        return global_generator()
    if is_generator(generator):
        return generator
    kind = f"{type(generator).__module__}.{type(generator).__qualname__}"
    raise TypeError(f"generator must be a stoker.Generator or a torch.Generator, not a {kind}")


def draw_seed(generator: "AnyGenerator | None" = None) -> int:
    """A seed from either kind of generator, by default from the global one."""
    generator = _resolve(generator)
    if isinstance(generator, Generator):
        return generator._twister.draw_seed()
    import torch

    seed = torch.empty((), dtype=torch.int64, device=generator.device)
    return int(seed.random_(generator=generator))


@contextmanager
def twister_of(generator: "AnyGenerator | None") -> Iterator[_core.Twister]:
    """Lets the core draw from either kind of generator, or from the global one for None."""
    generator = _resolve(generator)
    if isinstance(generator, Generator):
        yield generator._twister
        return
    # The core draws from a copy of torch's state, whose progress is then written back.
    state = generator.get_state()
    twister = _core.Twister.load(state.numpy().tobytes())
    yield twister
    progress = np.frombuffer(twister.store(), np.uint8)
    state.numpy()[: len(progress)] = progress
    generator.set_state(state)
