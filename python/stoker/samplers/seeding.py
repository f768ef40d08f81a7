"""Keeps native augmentation apart between ranks wherever torch's would be.

Native transforms draw from a stream of their own, which follows the loader's seed. Ranks often
share that seed, and differ only in what they do to the global generator. That difference has to
reach the stream, as a salt. Ranks that do not differ, as in tensor parallelism, must still agree.
"""

import functools
import hashlib
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from stoker._util.callables import name_of
from stoker._util.registry import Table
from stoker._util.tensors import torch_is_loaded
from stoker.samplers import generator

# Gets the globals of a hook's module and the hook's keyword arguments. Gives the rank that the hook
# folds into its seeds, or 0.
RankReader: TypeAlias = Callable[[Mapping[str, Any], Mapping[str, Any]], int]

# By name, the `worker_init_fn`s that only seed generators. A native plan need not run them.
SEEDING_HOOKS: Table[RankReader] = Table()


def seeding_hook_rank(hook: object) -> int | None:
    """The rank that a known seeding hook folds in, or None for any other function."""
    keywords: dict[str, object] = {}
    while type(hook) is functools.partial:
        # A positional argument would displace the worker's id, and a function is the user's code.
        if hook.args or any(map(callable, hook.keywords.values())):
            return None
        keywords = hook.keywords | keywords
        hook = hook.func
    # The globals tell where a function was written, which `functools.wraps` cannot disguise.
    module = getattr(hook, "__globals__", {})
    read_rank = SEEDING_HOOKS.get(f"{module.get('__name__')}.{name_of(hook)}")
    return None if read_rank is None else read_rank(module, keywords)


def global_seeds() -> tuple[int, ...]:
    """The last seed of each global generator that a Python transform might draw from."""
    seeds = [generator.global_generator().initial_seed()] if generator._Global.seeded else []
    if torch_is_loaded():
        import torch

        seeds.append(torch.initial_seed())
    return tuple(seeds)


def salted(seed: int, salt: int | tuple[int, ...]) -> int:
    """Another seed of 63 bits for each salt, and the same one for a salt of 0 or ()."""
    if not salt:
        return seed
    return int.from_bytes(hashlib.blake2b(f"{seed} {salt}".encode(), digest_size=8).digest()) >> 1
