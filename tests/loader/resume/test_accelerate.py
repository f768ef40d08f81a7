"""Resumes loaders that Accelerate has prepared with `use_stateful_dataloader`."""

import copy
import sys
from pathlib import Path

import pytest
import torch
from accelerate import Accelerator, DataLoaderConfiguration, data_loader
from torchdata import stateful_dataloader as torchdata

import stoker.torch
from stoker.torch import LazyShuffleSampler, StatefulDataLoader
from tests.adapters.frameworks.launching import LAUNCHES, torchrun
from tests.loader.resume.kinds import StatefulSampler, Tally, Tape, TorchCounter

pytestmark = pytest.mark.filterwarnings("ignore:.*set_vital", "error:.*fast-forwarded")
ROWS = torch.arange(14)
EPOCHS = 3

# A loader, and Accelerate's options for it.
CASES = {
    "shuffled": lambda: (StatefulDataLoader(ROWS, 4, True), {}),
    "generator": lambda: (
        StatefulDataLoader(ROWS, 2, True, num_workers=2, generator=torch.Generator()),
        {},
    ),
    "seedable": lambda: (
        StatefulDataLoader(ROWS, 3, True),
        {"use_seedable_sampler": True, "data_seed": 5},
    ),
    "epochs": lambda: (StatefulDataLoader(ROWS, 4, sampler=LazyShuffleSampler(ROWS)), {}),
    "dataset state": lambda: (StatefulDataLoader(Tally(), 4, True), {}),
    "sampler state": lambda: (StatefulDataLoader(range(999), 4, sampler=StatefulSampler()), {}),
    "stream": lambda: (StatefulDataLoader(TorchCounter(), 2, snapshot_every_n_steps=3), {}),
    "own iterator": lambda: (StatefulDataLoader(Tape(), 2), {}),
}


@pytest.fixture
def installed(monkeypatch):
    """Installs stoker, and undoes that afterwards."""
    monkeypatch.setattr(data_loader, "DataLoader", data_loader.DataLoader)
    carried = dict(data_loader._PYTORCH_DATALOADER_KWARGS)
    monkeypatch.setattr(data_loader, "_PYTORCH_DATALOADER_KWARGS", carried)
    for owner in (data_loader.DataLoaderAdapter, data_loader.DataLoaderDispatcher):
        for name, method in list(vars(owner).items()):
            if callable(method):
                monkeypatch.setattr(owner, name, method)
    stoker.torch.install()
    stoker.torch.install()


def prepare(loader, options):
    config = DataLoaderConfiguration(use_stateful_dataloader=True, **options)
    accelerator = Accelerator(cpu=True, dataloader_config=config)
    return accelerator, accelerator.prepare(loader)


def check_every_step(build, folder=None):
    """Saves after each batch: through Accelerate's files if there is a folder."""
    torch.manual_seed(0)
    accelerator, loader = prepare(*build())
    steps, states = [], []
    for epoch in range(EPOCHS):
        for batch in loader:
            steps.append(batch.tolist())
            states.append((epoch + loader.end_of_dataloader, copy.deepcopy(loader.state_dict())))
            if folder:
                accelerator.save_state(folder / str(len(steps)))
    for done, (epoch, state) in enumerate(states, 1):
        torch.manual_seed(1)
        accelerator, loader = prepare(*build())
        accelerator.load_state(folder / str(done)) if folder else loader.load_state_dict(state)
        rest = [batch.tolist() for _ in range(epoch, EPOCHS) for batch in loader]
        assert rest == steps[done:], done
    return loader


@pytest.mark.parametrize("case", CASES)
def test_after_install(case, installed, tmp_path):
    loader = check_every_step(CASES[case], tmp_path)
    assert type(loader.base_dataloader) is StatefulDataLoader


@pytest.mark.parametrize("case", ["shuffled", "dataset state", "stream", "own iterator"])
def test_without_install_it_resumes_as_torchdatas_loader(case, tmp_path):
    loader = check_every_step(CASES[case], tmp_path)
    assert type(loader.base_dataloader) is torchdata.StatefulDataLoader


def test_options_are_kept_and_batches_can_be_skipped(installed):
    original = StatefulDataLoader(ROWS, 4, max_errors=3, snapshot_every_n_steps=7)
    accelerator, loader = prepare(original, {})
    assert (loader.max_errors, loader.snapshot_every_n_steps) == (3, 7)
    assert loader.explain().native
    for each in (loader, original):
        skipping = accelerator.skip_first_batches(each, 2)
        assert [batch.tolist() for batch in skipping] == [[8, 9, 10, 11], [12, 13]]
        assert skipping.max_errors == 3


def test_a_state_from_before_the_loop_and_from_right_after_loading(installed):
    first, second, third = (prepare(*CASES["seedable"]())[1] for _ in range(3))
    second.load_state_dict(first.state_dict())
    next(batches := iter(first))
    second.load_state_dict(first.state_dict())
    third.load_state_dict(second.state_dict())
    assert torch.equal(torch.cat(list(third)), torch.cat(list(batches)))
    with pytest.raises(ValueError, match="damaged"):
        third.load_state_dict(second.state_dict() | {"_iteration": "1"})


@LAUNCHES
def test_two_ranks(tmp_path):
    output = torchrun("-m", "tests.loader.resume.test_accelerate", tmp_path, cwd=tmp_path)
    assert output.count("resumed") == 2


def on_a_rank(folder):
    stoker.torch.install()
    for case in ("shuffled", "generator", "seedable", "epochs", "dataset state"):
        check_every_step(CASES[case])
    # Rank 0 reads a stream for both ranks, and both write the same file.
    check_every_step(CASES["own iterator"], folder)
    print("resumed")


if __name__ == "__main__":
    on_a_rank(Path(sys.argv[1]))
