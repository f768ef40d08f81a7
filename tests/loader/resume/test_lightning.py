"""Resumes Lightning's Trainer from each checkpoint that it writes."""

import sys
from pathlib import Path

import lightning
import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.utilities.data import _update_dataloader
from torch.utils import data

from stoker.torch import DataLoader, LazyShuffleSampler, StatefulDataLoader
from tests.adapters.frameworks.launching import torchrun
from tests.loader.resume.kinds import BookmarkedStream, PlainStream, Tally, Tape

pytestmark = pytest.mark.filterwarnings("ignore")
ROWS = torch.arange(12)
QUIET = {
    "accelerator": "cpu",
    "logger": False,
    "enable_progress_bar": False,
    "enable_model_summary": False,
    "num_sanity_val_steps": 0,
}


class Recorder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)
        self.steps = []

    def training_step(self, batch):
        self.steps.append((self.current_epoch, batch.tolist()))
        return self.layer(batch[:, None].float()).sum()

    def validation_step(self, batch):
        pass

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.0)


class Estimator(lightning.Callback):
    """Makes Lightning set the loader up early, before it has restored its loop."""

    def __init__(self, hook):
        setattr(self, hook, lambda trainer, *_, **__: trainer.estimated_stepping_batches)


def fit(loader, folder, checkpoint=None, saving=None, validates=False, early=None, **options):
    saver = ModelCheckpoint(folder, "{step}", save_top_k=-1 if saving else 0, **saving or {})
    callbacks = [saver, Estimator(early)] if early else [saver]
    trainer = lightning.Trainer(**QUIET, **{"max_epochs": 3} | options, callbacks=callbacks)
    model = Recorder()
    trainer.fit(model, loader, DataLoader(ROWS, 6) if validates else None, ckpt_path=checkpoint)
    return model.steps


def check_every_checkpoint(build, folder, saving, **options):
    torch.manual_seed(0)
    expected = fit(build(), folder, None, saving, **options)
    checkpoints = {int(path.stem.removeprefix("step=")): path for path in folder.glob("*.ckpt")}
    assert len(checkpoints) >= 3 and {epoch for epoch, _ in expected} == {0, 1, 2}
    for step in sorted(checkpoints)[:-1]:
        torch.manual_seed(0)
        assert fit(build(), folder, checkpoints[step], **options) == expected[step:], step


def shuffled(**options):
    return StatefulDataLoader(ROWS, 4, True, generator=torch.Generator().manual_seed(1), **options)


class SizedStream(BookmarkedStream):
    def __len__(self):
        return 9


LOADERS = {
    "global": lambda: StatefulDataLoader(ROWS, 4, True),
    "generator": lambda: shuffled(num_workers=2, persistent_workers=True),
    "distributed": lambda: StatefulDataLoader(
        ROWS, 2, sampler=data.DistributedSampler(ROWS, 2, 1), num_workers=1
    ),
    "lazy": lambda: StatefulDataLoader(ROWS, 5, sampler=LazyShuffleSampler(ROWS)),
    "stream": lambda: StatefulDataLoader(BookmarkedStream(), 4),
    "sized stream": lambda: StatefulDataLoader(SizedStream(), 3),
    "replayed stream": lambda: StatefulDataLoader(PlainStream(), 5),
    "rare snapshots": lambda: StatefulDataLoader(SizedStream(), 3, snapshot_every_n_steps=5),
    "own iterator": lambda: StatefulDataLoader(Tape(), 3),
    "map-style state": lambda: StatefulDataLoader(Tally(9), 3, True),
    "no length": lambda: StatefulDataLoader(Tally(9), 3, sampler=BookmarkedStream()),
    "states in workers": lambda: StatefulDataLoader(
        Tally(9), 3, num_workers=2, persistent_workers=True, snapshot_every_n_steps=4
    ),
}
EACH_STEP = {"every_n_train_steps": 1}
EACH_EPOCH = {"save_on_train_epoch_end": True}
EACH_VALIDATION = {"save_on_train_epoch_end": False}


@pytest.mark.parametrize("loader", LOADERS)
@pytest.mark.parametrize("saving", [EACH_STEP, EACH_EPOCH], ids=["step", "epoch"])
def test_the_run_goes_on_as_it_would_have(loader, saving, tmp_path):
    check_every_checkpoint(LOADERS[loader], tmp_path, saving)


@pytest.mark.parametrize("loader", ["generator", "distributed"])
@pytest.mark.parametrize(
    ("saving", "options"),
    [
        (EACH_VALIDATION, {"validates": True}),
        (EACH_VALIDATION, {"validates": True, "val_check_interval": 1}),
        (EACH_STEP, {"limit_train_batches": 2}),
        (EACH_EPOCH, {"limit_train_batches": 2}),
        (EACH_STEP, {"max_steps": 9, "max_epochs": -1}),
    ],
)
def test_other_schedules(loader, saving, options, tmp_path):
    check_every_checkpoint(LOADERS[loader], tmp_path, saving, **options)


@pytest.mark.parametrize("saving", [EACH_STEP, EACH_EPOCH], ids=["step", "epoch"])
@pytest.mark.parametrize(
    ("loader", "hook", "options"),
    [
        ("generator", "setup", {}),
        ("generator", "on_fit_start", {"max_steps": 9, "max_epochs": 9}),
        ("distributed", "on_fit_start", {}),
        ("stream", "on_fit_start", {}),
        ("global", "on_fit_start", {}),
    ],
)
def test_a_loader_that_is_set_up_before_the_checkpoint(loader, hook, options, saving, tmp_path):
    check_every_checkpoint(LOADERS[loader], tmp_path, saving, early=hook, **options)


def test_lightning_rebuilds_a_loader_with_its_snapshot_interval():
    loader = shuffled(snapshot_every_n_steps=7, max_errors=3)
    rebuilt = _update_dataloader(loader, data.DistributedSampler(ROWS, 2, 0))
    assert (rebuilt.snapshot_every_n_steps, rebuilt.max_errors, rebuilt.batch_size) == (7, 3, 4)


@pytest.mark.parametrize("validates", [False, True])
def test_an_epochs_end_in_a_run_that_counts_steps(validates, tmp_path):
    options = {"max_steps": 9, "max_epochs": -1, "validates": validates}
    check_every_checkpoint(shuffled, tmp_path, EACH_EPOCH, **options)


def test_loaders_that_are_reloaded_each_epoch(tmp_path):
    reloads = {"reload_dataloaders_every_n_epochs": 1}
    check_every_checkpoint(LOADERS["distributed"], tmp_path, EACH_EPOCH, **reloads)
    check_every_checkpoint(
        LOADERS["distributed"], tmp_path / "early", EACH_EPOCH, early="setup", **reloads
    )


def test_a_run_that_max_steps_ended_in_mid_epoch(tmp_path):
    expected = fit(shuffled(), tmp_path)
    fit(shuffled(), tmp_path, None, EACH_EPOCH, max_steps=4)
    steps = fit(shuffled(), tmp_path, tmp_path / "step=4.ckpt", max_steps=9, max_epochs=-1)
    assert [batch for _, batch in steps] == [batch for _, batch in expected[4:]]


def test_other_data_after_an_epochs_end(tmp_path):
    fit(shuffled(), tmp_path, None, EACH_EPOCH)
    with pytest.warns(UserWarning, match=r"starts afresh.*len\(dataset\)=12"):
        steps = fit(StatefulDataLoader(ROWS[:2], 2), tmp_path, tmp_path / "step=3.ckpt")
    assert steps == [(1, [0, 1]), (2, [0, 1])]


def test_two_ranks_whose_loaders_lightning_rebuilds(tmp_path):
    assert (
        torchrun("-m", "tests.loader.resume.test_lightning", tmp_path, cwd=tmp_path).count(
            "resumed"
        )
        == 2
    )


def on_a_rank(folder):
    def build():
        return StatefulDataLoader(ROWS, 2, True, num_workers=1, worker_mode="native")

    ranks = {"devices": 2, "strategy": "ddp"}
    for step, saving in {4: EACH_STEP, 3: EACH_EPOCH}.items():
        expected = fit(build(), place := folder / str(step), None, saving, **ranks)
        assert len(expected) == 9
        assert fit(build(), place, place / f"step={step}.ckpt", **ranks) == expected[step:]
    print("resumed")


if __name__ == "__main__":
    on_a_rank(Path(sys.argv[1]))
