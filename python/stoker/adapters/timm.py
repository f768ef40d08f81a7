"""timm: its seeding hook."""

from stoker.samplers.seeding import SEEDING_HOOKS

SEEDING_HOOKS.add(lambda module, keywords: 0, "timm.data.loader._worker_init")
