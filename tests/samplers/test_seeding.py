"""Ranks augment differently exactly where they would under torch."""

import functools

import pytest
import torch
from torchvision import datasets, transforms

import stoker
from stoker.torch import DataLoader


@pytest.fixture
def crops(folder, monkeypatch):
    recipe = transforms.Compose([transforms.RandomCrop(8), transforms.PILToTensor()])

    def first_batch(rank=None, seed=0, **options):
        monkeypatch.setenv("RANK", str(rank or 0))
        monkeypatch.setenv("WORLD_SIZE", "1" if rank is None else "2")
        torch.manual_seed(seed)
        generator = torch.Generator().manual_seed(5)
        loader = DataLoader(datasets.ImageFolder(folder, recipe), 8, generator=generator, **options)
        return next(iter(loader))[0].numpy().tobytes()

    return first_batch


def lightnings_hook(rank):
    from lightning.fabric.utilities.seed import pl_worker_init_function

    return functools.partial(pl_worker_init_function, rank=rank)


def trainers_hook(rank):
    from transformers.trainer_utils import seed_worker

    return functools.partial(seed_worker, num_workers=1, rank=rank)


@pytest.mark.parametrize("hook", [lightnings_hook, trainers_hook])
def test_a_known_hook_folds_its_rank_in(crops, hook):
    zero, one = (crops(num_workers=1, worker_init_fn=hook(rank)) for rank in range(2))
    assert crops() == zero != one
    assert one == crops(num_workers=2, worker_init_fn=hook(1), worker_mode="native")
    assert one == crops(num_workers=2, worker_init_fn=hook(1), worker_mode="process")


def test_lightnings_hook_finds_the_rank_itself(crops, monkeypatch):
    from lightning.fabric.utilities.rank_zero import rank_zero_only

    monkeypatch.setattr(rank_zero_only, "rank", 1)
    found, given = (crops(num_workers=1, worker_init_fn=lightnings_hook(r)) for r in (None, 1))
    assert found == given != crops()


def test_a_hook_of_the_users_sets_ranks_apart_by_the_seed_that_it_sets(crops):
    def with_seed(rank, seed):
        return crops(rank, num_workers=1, worker_init_fn=lambda _: torch.manual_seed(seed))

    assert with_seed(0, 7) == with_seed(1, 7) != with_seed(1, 8)
    assert with_seed(None, 7) == crops(1, num_workers=1, worker_init_fn=abs) == crops()


def test_without_workers_the_global_seed_sets_ranks_apart(crops):
    assert crops(0, seed=0) == crops(1, seed=0) != crops(1, seed=1)
    assert crops(seed=0) == crops(seed=1) == crops(1, seed=1, num_workers=1)


@pytest.mark.parametrize(
    ("step", "replicas"),
    [
        ({}, None),
        ({"STEP_ID": "4294967290"}, None),
        ({"STEP_ID": "-5"}, None),
        ({"STEP_ID": "0"}, 4),
        ({"STEP_ID": "1", "STEP_NUM_TASKS": "2"}, 2),
    ],
)
def test_only_a_task_of_srun_is_a_rank(monkeypatch, step, replicas):
    for name, value in {"JOB_ID": "9", "NTASKS": "4", "PROCID": "0", **step}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    if replicas is None:
        assert len(list(stoker.DataLoader(range(4), on_error="skip"))) == 4
        with pytest.raises(ValueError, match="cannot tell this process's rank"):
            stoker.DistributedSampler(range(8))
    else:
        assert stoker.DistributedSampler(range(8)).num_replicas == replicas
