"""The same loader arguments give the same batches in torch."""

import random
import warnings

import numpy as np
import pytest

import stoker
from stoker import transforms
from tests.execution import kit
from tests.support import assert_same

torch = pytest.importorskip("torch")
data = torch.utils.data
pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


def all_draws(index):
    info = data.get_worker_info()
    assert (info.id, info.seed) == (stoker.get_worker_info().id, stoker.get_worker_info().seed)
    assert torch.get_num_threads() == 1
    return [index, info.id, random.random(), np.random.rand(), torch.rand(1).item(), info.seed]


def both(dataset, epochs=1, stop=None, **options):
    found = []
    for kind in (stoker.DataLoader, data.DataLoader):
        torch.manual_seed(5)
        generator = torch.Generator().manual_seed(2**40 + 3)
        loader = kind(
            dataset, collate_fn=list, generator=generator, multiprocessing_context="fork", **options
        )
        found.append(
            [
                [batch for _, batch in zip(range(stop or 999), loader, strict=False)]
                for _ in range(epochs)
            ]
        )
    return found


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize("stop", [None, 2])
def test_random_draws(workers, persistent, stop):
    ours, theirs = both(
        kit.Calls(41, all_draws),
        epochs=2,
        stop=stop,
        batch_size=3,
        shuffle=True,
        num_workers=workers,
        persistent_workers=persistent,
    )
    assert ours == theirs
    assert ours[0] != ours[1]


class Ranges(data.IterableDataset):
    def __iter__(self):
        worker = data.get_worker_info().id
        return iter(range(100 * worker, 100 * worker + (7, 0, 16, 3)[worker]))


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize("prefetch", [1, 3])
def test_streams_of_unequal_length(drop_last, prefetch):
    ours, theirs = both(
        Ranges(),
        epochs=2,
        batch_size=2,
        num_workers=4,
        drop_last=drop_last,
        prefetch_factor=prefetch,
        persistent_workers=True,
    )
    assert ours == theirs


def test_the_sampler_is_pulled_as_far():
    pulled = []

    class Counting:
        def __iter__(self):
            for index in range(100):
                pulled[-1] += 1
                yield index

    for kind in (stoker.DataLoader, data.DataLoader):
        pulled.append(0)
        iterator = iter(kind(range(100), sampler=Counting(), num_workers=2, prefetch_factor=3))
        next(iterator), next(iterator)
    assert pulled == [8, 8]


def test_threads_refuse_torchs_streams():
    with pytest.raises(ValueError, match="worker_mode='process'"):
        iter(kit.loader(Ranges(), worker_mode="thread"))


@pytest.mark.parametrize("seeded", [False, True])
@pytest.mark.parametrize("kind", [stoker.DataLoader, data.DataLoader])
def test_stokers_transforms_differ_between_workers_and_epochs(kind, seeded, monkeypatch):
    monkeypatch.setattr(stoker.samplers.generator._Global, "seeded", seeded)
    crop = transforms.RandomCrop(2)
    image = np.random.default_rng(0).integers(0, 255, (3, 200, 200), np.uint8)
    dataset = kit.Calls(2, lambda _: np.asarray(crop(image)).tobytes())
    loader = kind(dataset, num_workers=2, collate_fn=kit.first, multiprocessing_context="fork")
    assert len({*loader, *loader}) == 4


def test_native_datasets_work_in_torchs_forked_workers():
    rows = np.arange(200_000, dtype=np.float32).reshape(20, -1)
    dataset = stoker.ArrayDataset(rows)
    live = iter(stoker.DataLoader(dataset, 4, num_workers=2))
    next(live)
    loader = data.DataLoader(
        dataset,
        4,
        num_workers=2,
        collate_fn=stoker.default_collate,
        multiprocessing_context="fork",
        timeout=60,
    )
    assert np.array_equal(np.concatenate([batch[0] for batch in loader]), rows)


def test_the_tensor_face_gets_shared_memory():
    from stoker.torch import DataLoader

    dataset = kit.Calls(12, lambda index: {"x": values(100, 100) + index, "y": index})
    ours = list(DataLoader(dataset, 4, num_workers=2, multiprocessing_context="fork"))
    assert_same(ours, list(data.DataLoader(dataset, 4)))
    assert all(kit.slab_of(batch["x"]) for batch in ours)


def test_torchs_collate_inside_a_collate_fn_needs_no_dev_shm():
    from torchvision import tv_tensors

    from stoker.torch import DataLoader

    def sample(index):
        large = values(100, 100) + index
        return large, large.numpy(), tv_tensors.Image(large), torch.tensor(index), index, "name"

    def collate(samples):
        batch = data.default_collate(samples)
        assert not any(field.is_shared() for field in batch[:5])
        return batch, [kit.slab_of(field) for field in batch[:3]]

    dataset = kit.Calls(6, sample)
    loader = DataLoader(
        dataset, 4, num_workers=2, collate_fn=collate, multiprocessing_context="fork"
    )
    for (batch, written_to), expected in zip(loader, data.DataLoader(dataset, 4), strict=True):
        assert_same(batch, expected)
        assert all(written_to) and written_to == [kit.slab_of(field) for field in batch[:3]]


def test_spawned_workers_of_the_tensor_face(output_of):
    output_of(
        """
        def sample(index):
            import torch

            worker = torch.utils.data.get_worker_info()
            return torch.rand(100, 100), torch.tensor(index).bfloat16(), worker.seed

        if __name__ == "__main__":
            import torch
            import stoker.torch
            from tests.support import assert_same

            def epoch(kind, context):
                torch.manual_seed(3)
                options = {"num_workers": 1, "multiprocessing_context": context}
                return list(kind(Calls(5, sample), 2, shuffle=True, **options))

            ours = epoch(stoker.torch.DataLoader, "spawn")
            assert slab_of(ours[0][0])
            assert_same(*(
                [(pixels, index.tolist(), index.dtype, seed) for pixels, index, seed in batches]
                for batches in (ours, epoch(torch.utils.data.DataLoader, "fork"))
            ))
        """
    )


class Tagged(torch.Tensor):
    pass


def tagged():
    tensor = torch.arange(20_000.0).as_subclass(Tagged)
    tensor.tag = "a"
    return tensor


def values(*shape):
    return torch.arange(float(np.prod(shape))).reshape(shape)


SHARED = {
    "plain": lambda: values(200, 100),
    "bfloat16": lambda: values(200, 100).bfloat16(),
    "bool": lambda: values(200, 200) > 7,
    "channels last": lambda: values(4, 3, 50, 50).contiguous(memory_format=torch.channels_last),
    "strided": lambda: values(400, 100)[::2],
    "subclass": tagged,
}
PICKLED = {
    "small": lambda: values(3),
    "scalar": lambda: torch.tensor(3),
    "small bfloat16": lambda: values(3).bfloat16(),
    "view of much": lambda: values(1000, 100)[5],
    "expanded": lambda: values(1, 100).expand(200, 100),
    "empty": lambda: torch.empty(0, 3),
    "sparse": lambda: values(30, 30).to_sparse(),
    "conjugate": lambda: torch.tensor([1 + 2j]).conj(),
    "with gradient": lambda: values(3).requires_grad_(),
    "parameter": lambda: torch.nn.Parameter(values(3)),
    "float8": lambda: values(3).to(torch.float8_e4m3fn),
}


@pytest.mark.parametrize("name", [*SHARED, *PICKLED])
def test_tensors_travel(name):
    make = (SHARED | PICKLED)[name]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse invariant")
        received, expected = kit.send(make), make()
    assert (type(received), received.layout) == (type(expected), expected.layout)
    assert (vars(received), received.requires_grad) == (vars(expected), expected.requires_grad)
    torch.testing.assert_close(received, expected, rtol=0, atol=0)
    if name == "channels last":
        assert received.stride() == expected.stride()
    if name == "view of much":
        assert received.untyped_storage().nbytes() == 400
    if name != "sparse":
        assert not received.is_shared()
        assert (kit.slab_of(received) is not None) == (name in SHARED)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_an_expanded_tensor_travels_once(dtype):
    def make():
        return values(200, 200).to(dtype).expand(32, 1, 200, 200)

    received = kit.send(make)
    assert torch.equal(received, make())
    assert received.untyped_storage().nbytes() == received[0].nbytes
