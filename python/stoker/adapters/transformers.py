"""Hugging Face Transformers: the Trainer's seeding hook."""

from stoker.samplers.seeding import SEEDING_HOOKS

SEEDING_HOOKS.add(
    lambda module, keywords: int(keywords.get("rank", 0)), "transformers.trainer_utils.seed_worker"
)
