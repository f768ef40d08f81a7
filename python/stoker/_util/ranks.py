"""This process's place in a distributed run."""

import os
import sys

from stoker import _core
from stoker._util.checks import integer_at_least

# SLURM numbers the steps that are no tasks of `srun`, such as a batch script, from here up.
_FIRST_SPECIAL_STEP = 0xFFFF_FFF0


def _variable(name: str) -> int:
    try:
        return int(os.environ[name])
    except ValueError:
        raise ValueError(f"{name} must be an integer, not {os.environ[name]!r}") from None


def detect_rank() -> tuple[int, int] | None:
    """The rank and the world size, from torch's process group, torchrun or SLURM."""
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    sources = [("RANK", "WORLD_SIZE")]
    if not _is_outside_srun():
        sources += [("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"), ("SLURM_PROCID", "SLURM_NTASKS")]
    for rank, world_size in sources:
        if os.environ.get(rank) and os.environ.get(world_size):
            return _variable(rank), _variable(world_size)
    return None


def _is_outside_srun() -> bool:
    """A batch script or the shell of `salloc` has the job's task count, but is one process."""
    if not (os.environ.get("SLURM_JOB_ID") or os.environ.get("SLURM_JOBID")):
        return False
    step = os.environ.get("SLURM_STEP_ID") or os.environ.get("SLURM_STEPID")
    if step is None:
        is_first = os.environ.get("SLURM_PROCID", "0") == "0"
        return is_first and "SLURM_STEP_NUM_TASKS" not in os.environ
    return not (step.isdigit() and int(step) < _FIRST_SPECIAL_STEP)


def is_distributed() -> bool:
    """Whether this process is one of several ranks."""
    return (detect_rank() or (0, 1))[1] > 1


def resolve_rank(rank: int | None, num_replicas: int | None) -> tuple[int, int]:
    """Fills in what the caller left out, and checks the pair."""
    if rank is None or num_replicas is None:
        detected = detect_rank()
        if detected is None:
            raise ValueError(
                "cannot tell this process's rank: pass num_replicas and rank, or start it with "
                "torchrun (RANK, WORLD_SIZE) or srun (SLURM_PROCID, SLURM_NTASKS)"
            )
        rank = detected[0] if rank is None else rank
        num_replicas = detected[1] if num_replicas is None else num_replicas
    rank = integer_at_least(0, "rank", rank)
    num_replicas = integer_at_least(1, "num_replicas", num_replicas)
    if rank >= num_replicas:
        raise ValueError(f"rank {rank} is not one of the {num_replicas} ranks, counted from 0")
    return rank, num_replicas


def rank_cores() -> int:
    """The cores that this process may use, shared fairly with the machine's other ranks."""
    local_ranks = _variable("LOCAL_WORLD_SIZE") if os.environ.get("LOCAL_WORLD_SIZE") else 1
    return max(1, _core.usable_cores() // max(1, local_ranks))
