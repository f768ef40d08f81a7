"""Samples are made in their slots of the batch, and nobody can tell."""

import io

import pytest
import torch
from PIL import Image
from torch.utils import data
from torchvision import transforms

import stoker.torch
from stoker.collate.slots import BatchSlots

pytestmark = pytest.mark.usefixtures("unverified")


@pytest.fixture
def stacks(monkeypatch):
    """For each field of pictures that was collated, whether it needed no copy."""
    found, take = [], BatchSlots.take_stack

    def take_stack(self, arrays):
        found.append((stack := take(self, arrays)) is not None)
        return stack

    monkeypatch.setattr(BatchSlots, "take_stack", take_stack)
    return found


class Views:
    def __init__(self, file, make):
        self.file, self.make, self.kept = file, make, {}

    def __len__(self):
        return 18

    def view(self, size=48):
        steps = [transforms.RandomResizedCrop(size), transforms.ToTensor()]
        return transforms.Compose(steps)(Image.open(io.BytesIO(self.file)))

    def __getitem__(self, index):
        return self.make(self, index)


def both(dataset, edit=lambda batch: batch, **options):
    def run(module):
        torch.manual_seed(0)
        batches = [edit(batch) for batch in module.DataLoader(dataset, 4, **options)]
        kept, dataset.kept = dataset.kept, {}
        return batches, kept

    torch.testing.assert_close(run(stoker.torch), run(data), rtol=0, atol=0)


def test_later_batches_need_no_copy(files, stacks):
    both(Views(files["jpeg"], lambda self, at: (self.view(), {"small": self.view(40).mul_(at)})))
    assert stacks == [False] * 2 + [True] * 6 + [False] * 2


def test_in_a_worker_process(files):
    def make(self, at):
        return self.view() + at if at % 9 == 8 else self.view()

    both(Views(files["jpeg"], make), num_workers=1)


def test_in_a_worker_thread(files, stacks):
    picture = Image.open(io.BytesIO(files["jpeg"]))

    def make(self, at):
        cropped = Image.open(io.BytesIO(self.file)).crop((at, 0, at + 48, 48))
        return transforms.ToTensor()(cropped)

    dataset = Views(files["jpeg"], make)
    loader = stoker.torch.DataLoader(dataset, 6, num_workers=1, worker_mode="thread")
    expected = [transforms.ToTensor()(picture.crop((at, 0, at + 48, 48))) for at in range(18)]
    assert torch.equal(torch.cat(list(loader)), torch.stack(expected))
    assert stacks == [False, True, True]


def test_a_batch_transform_cannot_reach_a_kept_sample(files):
    def make(self, at):
        self.kept[at] = view = self.view() if at == 9 else None
        return self.view() if view is None else view

    dataset = Views(files["jpeg"], make)
    list(stoker.torch.DataLoader(dataset, 4, batch_transform=torch.Tensor.zero_))
    assert dataset.kept[9].any()


@pytest.mark.parametrize(
    "make",
    [
        lambda self, at: (view := self.view(), view),
        lambda self, at: [self.view() for _ in range(1 + at % 3)][-1],
        lambda self, at: self.view(48 if at < 8 else 56),
        lambda self, at: self.view().transpose(1, 2),
        lambda self, at: self.view()[:, :40] if at >= 8 else self.view(),
        lambda self, at: self.view().view(torch.int32) if at >= 8 else self.view(),
        lambda self, at: (self.view(), self.view())[:: 1 if at < 10 else -1],
    ],
)
def test_wrong_guesses_and_shared_samples(files, make):
    def edit(batch):
        if type(batch) is list:
            batch[0].zero_()
        return batch

    both(Views(files["jpeg"], make), edit)


@pytest.mark.parametrize("keep", [lambda view: view, lambda view: view[0], torch.Tensor.numpy])
def test_a_kept_sample_shares_nothing_with_its_batch(files, stacks, keep):
    def make(self, at):
        view = self.view()
        if at == 9:
            self.kept[at] = keep(view)
        return view

    both(Views(files["jpeg"], make), torch.Tensor.neg_)
    assert stacks == [False, True, True, False, False]


def test_the_users_own_collation_copies(files):
    def make(self, at):
        views = [self.view(), self.view()]
        return stoker.torch.default_collate(views).zero_()[0] + views[0]

    def collate(samples):
        return stoker.torch.default_collate(samples).zero_() + samples[1]

    both(Views(files["jpeg"], make))
    both(Views(files["jpeg"], lambda self, at: self.view()), collate_fn=collate)
