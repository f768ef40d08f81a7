"""The states of the generators that a loader draws from, as text."""

import base64
import zlib
from typing import Any

import numpy as np

from stoker.samplers.generator import Generator, global_generator

Snapshot = dict[str, str]


class Generators:
    """The loader's, the sampler's and the global generator, as far as they are in use."""

    def __init__(self, loader_generator: Any, sampler_generator: Any) -> None:
        self.seed_role = "global" if loader_generator is None else "loader"
        self.sampler_role = "global" if sampler_generator is None else "sampler"
        if sampler_generator is loader_generator:
            self.sampler_role = self.seed_role
        self._by_role = {self.seed_role: loader_generator, self.sampler_role: sampler_generator}

    def snapshot(self, only_sampler: bool = False) -> Snapshot:
        roles = [self.sampler_role] if only_sampler else self._by_role
        return {role: _encode(self._get(role).get_state()) for role in roles}

    def restore(self, snapshot: Snapshot) -> None:
        for role, text in snapshot.items():
            generator, state = self._get(role), _decode(text)
            if not isinstance(generator, Generator):
                from stoker._util.tensors import to_tensor

                state = to_tensor(state)
            generator.set_state(state)

    def _get(self, role: str) -> Any:
        return global_generator() if role == "global" else self._by_role[role]


def _encode(state: Any) -> str:
    # Half of the state is zeros.
    return base64.b64encode(zlib.compress(np.asarray(state).tobytes())).decode()


def _decode(text: str) -> Any:
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), np.uint8).copy()


def check(snapshot: Snapshot) -> None:
    """Raises if a snapshot could not be restored."""
    for text in snapshot.values():
        Generator().set_state(_decode(text))
