"""Pinning, with torch's own allocator and real asynchronous copies."""

import numpy as np
import pytest
import torch
from torch.utils import data
from torchvision import datasets, transforms

import stoker
from stoker.torch import DataLoader
from tests.support import assert_same, run_python, validation_recipe

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device"),
    pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning"),
]

PIXELS = torch.arange(128.0)[:, None].repeat(1, 250_000)
ROWS = data.TensorDataset(PIXELS, torch.arange(128))
CASES = {
    "native, inline": (ROWS, {}),
    "native": (ROWS, {"num_workers": 4}),
    "Python, inline": (list(ROWS), {}),
    "processes": (list(ROWS), {"num_workers": 2}),
    "threads": (list(ROWS), {"num_workers": 2, "worker_mode": "thread"}),
    "collate_fn": (ROWS, {"num_workers": 2, "collate_fn": lambda rows: data.default_collate(rows)}),
}


def stall_the_stream():
    """Queues about half a second of work, which later copies wait behind."""
    square = torch.ones(8192, 8192, device="cuda")
    for _ in range(25):
        square @ square


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("part", [slice(None), slice(1, 3)], ids=["whole", "view"])
def test_no_buffer_is_reused_while_a_copy_waits_to_read_it(case, part):
    dataset, options = CASES[case]
    loader = DataLoader(dataset, 4, pin_memory=True, **options)
    copies, overtaken = torch.zeros(32, 4, 250_000, device="cuda"), 0
    # The first pass fills the allocator, whose growth may wait for the stream.
    for _ in range(2):
        copies.zero_()
        for step, (pixels, labels) in enumerate(loader):
            assert pixels.is_pinned() and labels.is_pinned()
            if step == 0:
                stall_the_stream()
            copies[step, part].copy_(pixels[part], non_blocking=True)
            overtaken += not torch.cuda.current_stream().query()
        assert torch.equal(copies[:, part].cpu(), PIXELS.view(32, 4, -1)[:, part])
    assert overtaken > 16


def test_a_buffer_that_torch_cannot_track_would_be_noticed():
    """The control of the test above: the same steps, with a buffer that is filled again."""
    buffer, copies = torch.zeros(250_000).pin_memory(), torch.zeros(2, 250_000, device="cuda")
    stall_the_stream()
    for step in range(2):
        copies[step].copy_(buffer.fill_(step), non_blocking=True)
    assert copies[0].sum() > 0


@pytest.mark.parametrize("workers", [0, 4])
def test_pictures_equal_torchs_and_are_made_in_place(folder, workers, monkeypatch):
    dataset = datasets.ImageFolder(folder, validation_recipe(64, transforms))
    expected = list(data.DataLoader(dataset, 8))
    pin, copied = torch.Tensor.pin_memory, []

    def spy(tensor):
        if not tensor.is_pinned():
            copied.append(tensor.shape)
        return pin(tensor)

    monkeypatch.setattr(torch.Tensor, "pin_memory", spy)
    loader = DataLoader(dataset, 8, num_workers=workers, pin_memory=True, worker_mode="native")
    batches = [[field.cuda(non_blocking=True).cpu() for field in batch] for batch in loader]
    assert_same(batches, expected)
    assert copied == [(8,)] * 3


def test_bfloat16_and_padded_fields():
    halves = PIXELS[:8].bfloat16()
    [(batch,)] = DataLoader(data.TensorDataset(halves), 8, num_workers=2, pin_memory=True)
    assert batch.is_pinned() and torch.equal(batch.cuda(non_blocking=True).cpu(), halves)
    sequences = stoker.Ragged(np.arange(30_000), np.array([0, 20_000, 30_000]))
    [padded] = DataLoader(sequences, 2, collate_fn=stoker.PadCollate(lengths=True), pin_memory=True)
    assert padded.values.is_pinned() and padded.lengths.is_pinned()
    assert padded.values[1, 9_999:10_001].tolist() == [29_999, 0]


def test_pinned_memory_stays_flat():
    loader, sizes = DataLoader(ROWS, 4, num_workers=4, pin_memory=True), []
    for _ in range(30):
        for pixels, _labels in loader:
            pixels.cuda(non_blocking=True).sum().item()
        sizes.append(torch.cuda.host_memory_stats()["allocated_bytes.current"])
    assert 0 < sizes[-1] <= sizes[1] + 8 * PIXELS[:4].nbytes


def test_samples_on_the_device_are_stacked_there():
    dataset = data.TensorDataset(PIXELS[:6, :3].cuda())
    [first], _ = DataLoader(dataset, 3)
    assert first.is_cuda and torch.equal(first.cpu(), PIXELS[:3, :3])


@pytest.mark.parametrize("dataset", ["rows", "list(rows)"])
def test_exit_and_other_workers_beside_a_half_read_iterator(dataset):
    code = f"""
        import torch
        from stoker.torch import DataLoader, TensorDataset
        rows = TensorDataset(torch.ones(256, 250_000))
        batches = iter(DataLoader({dataset}, 8, num_workers=4, pin_memory=True))
        for _ in range(3):
            kept = next(batches)[0]
            other = DataLoader(list(rows), 8, num_workers=2, pin_memory=True)
            total = sum(batch.cuda(non_blocking=True)[:, 0].sum() for (batch,) in other)
            print(int(total), int(kept[:, 0].sum()))
    """
    assert run_python(code).splitlines() == ["256 8"] * 3
