"""The states of the generators that a loader draws from, as text."""

import base64
import zlib
from typing import TypeAlias

import numpy as np

from stoker._util.tensors import to_tensor
from stoker.samplers.generator import AnyGenerator, Generator, global_generator

# Each generator's state, by its role: "global", "loader" or "sampler".
GeneratorStates: TypeAlias = dict[str, str]

# A real state has some 5 kB. Without a limit, a damaged one could inflate to gigabytes.
_MAX_STATE_BYTES = 1 << 16


class Generators:
    """The loader's, the sampler's and the global generator, as far as they are in use."""

    def __init__(self, of_loader: "AnyGenerator | None", of_sampler: "AnyGenerator | None") -> None:
        """None stands for the global generator."""
        self.seed_role = "global" if of_loader is None else "loader"
        self.sampler_role = "global" if of_sampler is None else "sampler"
        if of_sampler is of_loader:
            self.sampler_role = self.seed_role
        self._by_role = {self.seed_role: of_loader, self.sampler_role: of_sampler}

    @property
    def roles(self) -> set[str]:
        return set(self._by_role)

    def snapshot(self, only_sampler: bool = False) -> GeneratorStates:
        roles = [self.sampler_role] if only_sampler else self._by_role
        return {role: _encode(self._get(role)) for role in roles}

    def restore(self, states: GeneratorStates) -> None:
        for role, text in states.items():
            _decode_into(self._get(role), text)

    def check(self, states: GeneratorStates) -> None:
        """Raise whatever `restore` would, without changing any generator."""
        for role, text in states.items():
            real = self._get(role)
            spare = Generator() if isinstance(real, Generator) else type(real)(real.device)
            _decode_into(spare, text)

    def _get(self, role: str) -> AnyGenerator:
        return self._by_role[role] or global_generator()


def to_text(state: bytes) -> str:
    # Compressed, since half of torch's state is zeros.
    return base64.b64encode(zlib.compress(state)).decode()


def from_text(text: str) -> bytes:
    inflater = zlib.decompressobj()
    raw = inflater.decompress(base64.b64decode(text), _MAX_STATE_BYTES)
    if not inflater.eof:
        raise ValueError("a generator's state is cut short or too large")
    return raw


def _encode(generator: AnyGenerator) -> str:
    return to_text(np.asarray(generator.get_state()).tobytes())


def _decode_into(generator: AnyGenerator, text: str) -> None:
    state = np.frombuffer(from_text(text), np.uint8).copy()
    if isinstance(generator, Generator):
        generator.set_state(state)
    else:
        generator.set_state(to_tensor(state))
