"""Lightning: its seeding hook, and the class with which it splits data over ranks."""

from collections.abc import Mapping
from typing import Any

from stoker._util.resharding import SPLITTERS
from stoker.samplers.seeding import SEEDING_HOOKS


def _hook_rank(module: Mapping[str, Any], keywords: Mapping[str, Any]) -> int:
    rank = keywords.get("rank")
    return int(module["rank_zero_only"].rank if rank is None else rank)


SEEDING_HOOKS.add(
    _hook_rank,
    "lightning.fabric.utilities.seed.pl_worker_init_function",
    "lightning_fabric.utilities.seed.pl_worker_init_function",
)
SPLITTERS.add(
    "Leave the split to Lightning, or pass it use_distributed_sampler=False",
    "lightning._DatasetSamplerWrapper",
    "lightning_fabric._DatasetSamplerWrapper",
)
