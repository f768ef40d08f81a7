"""Pinning, against a stand-in for an accelerator and its allocator."""

import contextlib
import signal
import threading
import time

import numpy as np
import pytest
import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils import data

import stoker
from stoker.torch import DataLoader, StatefulDataLoader
from tests.execution import kit
from tests.torch.comparing import assert_same
from tests.versions import OLD_TORCH

PIXELS = torch.rand(12, 20_000)
ROWS = data.TensorDataset(PIXELS, PIXELS.bfloat16(), torch.arange(12))
DEVICE = 3


class Allocator:
    """As with torch's, memory is pinned by its address, but tracked only through its storage."""

    def __init__(self):
        self.blocks = []
        self.copied = []
        self.current = threading.local()
        self._empty = torch.empty

    def empty(self, *shape, pin_memory=False, **options):
        tensor = self._empty(*shape, **options)
        if pin_memory:
            assert self.current.device == DEVICE
            self._note(tensor)
        return tensor

    def pin(self, tensor):
        if self.is_pinned(tensor):
            return tensor
        assert self.current.device == DEVICE
        self.copied.append(tensor.shape)
        return self._note(tensor.clone())

    def is_pinned(self, tensor):
        return any(tensor.data_ptr() in addresses for _, addresses in self.alive())

    def tracks(self, tensor):
        return any(block == StorageWeakRef(tensor.untyped_storage()) for block, _ in self.alive())

    def alive(self):
        return [(block, addresses) for block, addresses in self.blocks[:] if not block.expired()]

    @contextlib.contextmanager
    def on_device(self, index):
        before, self.current.device = getattr(self.current, "device", None), index
        yield
        self.current.device = before

    def _note(self, tensor):
        addresses = range(tensor.data_ptr(), tensor.data_ptr() + tensor.nbytes)
        self.blocks.append((StorageWeakRef(tensor.untyped_storage()), addresses))
        return tensor


@pytest.fixture
def allocator(monkeypatch):
    allocator = Allocator()
    monkeypatch.setattr(torch, "empty", allocator.empty)
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor, *_: allocator.pin(tensor))
    for name, stand_in in {
        "is_available": lambda: True,
        "current_accelerator": lambda: torch.device("cuda"),
        "current_device_index": lambda: DEVICE,
        "device_index": allocator.on_device,
    }.items():
        monkeypatch.setattr(torch.accelerator, name, stand_in)
    return allocator


@pytest.mark.parametrize(
    ("dataset", "workers"), [(ROWS, 0), (ROWS, 2), (list(ROWS), 0)], ids=["0", "2", "Python"]
)
def test_large_fields_are_made_in_pinned_memory(allocator, dataset, workers):
    batches = list(DataLoader(dataset, 4, num_workers=workers, pin_memory=True))
    assert_same(batches, list(data.DataLoader(dataset, 4)))
    assert all(allocator.tracks(field) for batch in batches for field in batch)
    assert allocator.copied == [(4,)] * 3


def test_padded_fields_are_made_in_pinned_memory(allocator):
    sequences = stoker.Ragged(np.arange(30_000), np.array([0, 20_000, 30_000]))
    loader = DataLoader(sequences, 2, collate_fn=stoker.PadCollate(lengths=True), pin_memory=True)
    [(values, lengths)] = loader
    assert allocator.tracks(values) and allocator.tracks(lengths)
    assert allocator.copied == [(2,)]


def test_a_buffer_is_held_until_its_last_view_dies(allocator):
    loader = DataLoader(ROWS, 4, num_workers=2, pin_memory=True)
    view = [pixels[1:] for pixels, _, _ in loader][0]  # noqa: RUF015
    list(loader)
    assert len(allocator.alive()) == 1
    assert_same(view, PIXELS[1:4])
    del view
    assert allocator.alive() == []


@pytest.mark.parametrize("mode", ["process", "thread"])
def test_batches_from_workers_are_pinned(allocator, mode):
    batches = list(DataLoader(list(ROWS), 4, num_workers=2, worker_mode=mode, pin_memory=True))
    assert_same(batches, list(data.DataLoader(ROWS, 4)))
    assert all(allocator.tracks(field) for batch in batches for field in batch)
    assert len(allocator.copied) == {"process": 9, "thread": 3}[mode]


def test_a_custom_method_is_called_and_its_tensors_are_tracked(allocator):
    class Last:
        def __init__(self, samples):
            self.pixels = samples[-1][0]

        def pin_memory(self):
            return {"pixels": self.pixels.pin_memory()}

    loader = DataLoader(ROWS, 4, pin_memory=True)
    list(loader)
    loader.collate_fn = Last
    batches = list(loader)
    assert_same(batches, [{"pixels": row} for row in PIXELS[3::4]])
    assert all(allocator.tracks(batch["pixels"]) for batch in batches)


class SlowToPin:
    def __init__(self, samples):
        self.numbers = samples

    def pin_memory(self):
        time.sleep(0.002)
        if self.numbers == [5]:
            raise MemoryError("no room for 5")
        return torch.tensor(self.numbers).pin_memory(), threading.current_thread()


@pytest.mark.parametrize("mode", ["process", "thread"])
@pytest.mark.parametrize("in_order", [True, False])
def test_slow_pinning_is_done_while_the_loop_works(allocator, mode, in_order):
    options = {"num_workers": 2, "worker_mode": mode, "in_order": in_order}
    dataset = kit.Watched(12)
    batches = iter(DataLoader(dataset, collate_fn=SlowToPin, pin_memory=True, **options))
    numbers, threads = [], {}
    for step in range(12):
        # Only a batch that has arrived can be pinned ahead.
        if step == 0 or (in_order and step < 9):
            dataset.wait_for(step + 2, step + 3)
        try:
            number, thread = next(batches)
        except MemoryError:
            numbers.append("failed")
        else:
            assert allocator.tracks(number)
            numbers.append(number.item())
            threads[number.item()] = thread
    expected = [*range(5), "failed", *range(6, 12)]
    assert numbers == expected if in_order else set(numbers) == set(expected)
    assert len(allocator.copied) == 11
    assert next(batches, None) is None
    [helper] = set(threads.values()) - {threading.current_thread()}
    if in_order:
        assert {threads[number] for number in (1, 2, 3, 4, 7, 8, 9)} == {helper}
    assert kit.eventually(lambda: not helper.is_alive(), 5)


@pytest.mark.parametrize("timeout", [0, 1])
def test_the_wait_for_pinning_ends_on_ctrl_c_or_timeout(allocator, timeout):
    stuck, released, gave_up = (threading.Event() for _ in range(3))

    class StuckAtOne(SlowToPin):
        def pin_memory(self):
            if self.numbers == [1]:
                stuck.set()
                if not released.wait(30):
                    gave_up.set()
            return super().pin_memory()

    options = {"num_workers": 2, "worker_mode": "thread", "timeout": timeout}
    dataset = kit.Watched(4)
    batches = iter(DataLoader(dataset, collate_fn=StuckAtOne, pin_memory=True, **options))
    dataset.wait_for(2, 3)
    next(batches)
    assert stuck.wait(30)
    expected = (RuntimeError, "timed out") if timeout else (KeyboardInterrupt, None)
    with pytest.raises(expected[0], match=expected[1]):
        if not timeout:
            threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
        next(batches)
    assert not gave_up.is_set()
    released.set()
    assert [number.item() for number, _ in batches] == ([] if timeout else [1, 2, 3])
    # The stand-in for the accelerator must outlast the thread's work.
    assert kit.eventually(lambda: len(allocator.copied) >= 2, 20)


def test_the_state_does_not_count_a_batch_that_is_pinned_ahead(allocator):
    def make():
        options = {"num_workers": 2, "collate_fn": SlowToPin, "pin_memory": True}
        return StatefulDataLoader(kit.Watched(5), **options)

    first, second = make(), make()
    batches = iter(first)
    for step in range(2):
        first.dataset.wait_for(step + 3)
        next(batches)
    assert kit.eventually(lambda: len(allocator.copied) == 3, 20)
    second.load_state_dict(first.state_dict())
    assert [number.item() for number, _ in second] == [2, 3, 4]


@pytest.mark.parametrize("persistent", [False, True])
def test_pinning_can_be_switched_between_epochs(allocator, persistent):
    loader = DataLoader(ROWS, 12, num_workers=1, persistent_workers=persistent)
    kept = []
    for pins in (False, True, False):
        loader.pin_memory = pins
        kept.append(iter(loader))
        [(pixels, _, _)] = kept[-1]
        assert allocator.is_pinned(pixels) is pins
    assert allocator.copied == [(12,)]


def test_a_failed_allocation_is_raised(allocator, monkeypatch):
    def exhausted(*shape, pin_memory=False, **options):
        if pin_memory:
            raise RuntimeError("no pinned memory left")
        return allocator.empty(*shape, **options)

    # Copying the labels still works, so the error can only come from the core's threads.
    monkeypatch.setattr(torch, "empty", exhausted)
    with pytest.raises(RuntimeError, match="no pinned memory left"):
        # One batch, so that no look-ahead outlives the test.
        list(DataLoader(ROWS, 12, num_workers=2, pin_memory=True))


def test_on_mps_nothing_is_pinned(allocator, monkeypatch):
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda: torch.device("mps"))
    with pytest.warns(UserWarning, match="not supported on MPS"):
        list(DataLoader(ROWS, 4, pin_memory=True))
    assert allocator.blocks == []


@pytest.mark.parametrize("kind", [DataLoader, data.DataLoader])
def test_without_an_accelerator_it_warns_as_torch_does(monkeypatch, kind):
    if OLD_TORCH and kind is data.DataLoader:
        pytest.skip("this torch still tries to pin for pin_memory_device")
    monkeypatch.setattr(torch.accelerator, "is_available", lambda: False)
    with pytest.warns(UserWarning) as warnings:
        assert len(list(kind(ROWS, 4, pin_memory=True, pin_memory_device="cuda"))) == 3
    first, second = (str(warning.message) for warning in warnings)
    assert first.startswith("pin_memory_device is deprecated")
    assert second.startswith("'pin_memory' argument is set as true but no accelerator is found")


@pytest.mark.parametrize("route", ["native", "Python", "process"])
def test_mixed_channels_last_batches_are_pinned(allocator, route):
    rows = data.TensorDataset(torch.rand(8, 3, 50, 60), torch.arange(8))
    options = {
        "batch_transform": stoker.transforms.MixUp(num_classes=5000),
        "num_workers": int(route == "process"),
    }
    torch.manual_seed(0)
    expected = list(DataLoader(rows, 4, **options))
    torch.manual_seed(0)
    dataset = rows if route == "native" else list(rows)
    batches = list(DataLoader(dataset, 4, pin_memory=True, channels_last=True, **options))
    assert_same(batches, expected)
    assert all(allocator.tracks(field) for batch in batches for field in batch)
    assert all(batch[0].stride() == (9000, 1, 180, 3) for batch in batches)
    assert len(allocator.copied) == (4 if route == "process" else 0)


def test_a_batch_transform_gets_no_pinned_memory(allocator):
    def transform(batch):
        return batch[0], allocator.is_pinned(batch[0])

    for pixels, was_pinned in DataLoader(ROWS, 4, pin_memory=True, batch_transform=transform):
        assert allocator.tracks(pixels) and not was_pinned
