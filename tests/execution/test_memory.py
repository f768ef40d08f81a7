"""Batches travel through shared memory, and still belong to the user."""

import collections
import gc
import os
import sys

import numpy as np
import pytest

import stoker
from stoker.execution.processes import slabs
from tests.execution import kit

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="shared memory needs Linux")


def pictures(length, batch_size=2, **options):
    return kit.loader(kit.Calls(length, kit.picture), batch_size, **options)


def is_intact(batch):
    images, labels = batch
    return (images == labels[:, None, None]).all()


def inodes(process="self"):
    return {inode for _, inode in kit.slabs(process)}


def test_collation_writes_straight_into_the_memory_that_the_loop_gets():
    def collate(samples):
        images, _ = stoker.default_collate(samples)
        return images, kit.slab_of(images)

    for images, written_to in pictures(20, collate_fn=collate):
        assert written_to is not None
        assert kit.slab_of(images) == written_to


@pytest.mark.parametrize("persistent", [False, True])
def test_slabs_are_reused_within_and_across_epochs(persistent):
    loader = pictures(100, persistent_workers=persistent)
    used = [{kit.slab_of(images) for images, _ in loader} for _ in range(2)]
    assert len(used[0] | used[1]) <= 10
    assert used[0] & used[1]
    assert None not in used[0] | used[1]


def test_kept_views_survive_later_epochs_and_the_loader(mode):
    loader = pictures(60, **mode)
    kept = [(images[:, 3:4], labels) for images, labels in loader if labels[0] % 3 == 0]
    for batch in loader:
        assert is_intact(batch)
        batch[0][:] = -1
    del loader
    gc.collect()
    assert len(kept) == 10
    assert all(map(is_intact, kept))


def test_a_buffer_that_collate_fn_keeps_is_copied():
    kept = []

    def collate(samples):
        images, labels = stoker.default_collate(samples)
        kept[:] = kept or [images]
        kept[0][:] = images
        return kept[0][:], labels

    assert all(map(is_intact, list(pictures(20, collate_fn=collate))))


def test_the_loop_cannot_write_to_what_a_worker_keeps():
    kept = []

    def collate(samples):
        assert all(map(is_intact, kept))
        kept.append(stoker.default_collate(samples))
        return kept[-1]

    for images, _ in pictures(40, collate_fn=collate):
        images[:] = -1


def test_fields_have_their_own_memory():
    def collate(samples):
        images, _ = stoker.default_collate(samples)
        return images, images[:], images[:1], images[1:], images

    before = inodes()
    (batch,) = pictures(4, 4, collate_fn=collate)
    assert batch[4] is batch[0]
    assert len({kit.slab_of(field) for field in batch}) == 4
    assert [field[:, 0, 0].tolist() for field in batch[1:4]] == [[0, 1, 2, 3], [0], [1, 2, 3]]
    kept = batch[2]
    del batch
    assert inodes() - before == {kit.slab_of(kept)}


def test_dropping_kept_batches_frees_their_memory(monkeypatch):
    def shared_kilobytes():
        with open(f"/proc/{worker}/status") as status:
            return next(int(line.split()[1]) for line in status if line.startswith("RssShmem"))

    monkeypatch.setattr(slabs, "_SPARE_BYTES", 0)
    dataset = kit.Calls(200, lambda index: (kit.picture(index)[0], os.getpid()))
    loader = kit.loader(dataset, num_workers=1, persistent_workers=True)
    batches = list(loader)
    worker = batches[0][1].item()
    full = shared_kilobytes()
    del batches
    assert full - shared_kilobytes() > 190 * 40
    assert sum(images.max() for images, _ in loader) == sum(range(200))
    assert len(inodes(worker) - inodes()) == 0


def test_slabs_of_sizes_that_no_longer_occur_are_dropped():
    dataset = kit.Calls(200, lambda index: np.zeros(1 << (20 if index < 4 else 13)))
    before = inodes()
    loader = kit.loader(dataset, num_workers=1, persistent_workers=True)
    collections.deque(loader, 0)
    sizes = [len(addresses) for addresses, inode in kit.slabs() if inode not in before]
    assert max(sizes) == 8 << 13


def test_a_batch_that_a_forked_child_sees_is_not_overwritten():
    iterator = iter(pictures(60))
    held = [next(iterator)]
    go, tell = os.pipe()
    if not (child := os.fork()):
        os.read(go, 1)
        os._exit(0 if is_intact(held[0]) else 1)
    held.clear()
    assert all(map(is_intact, iterator))
    os.write(tell, b"x")
    os.close(go), os.close(tell)
    assert os.waitpid(child, 0)[1] == 0


def test_kept_batches_do_not_exhaust_mappings(monkeypatch):
    before = len(kit.slabs())
    monkeypatch.setattr(slabs, "MOST_MAPPED_SLABS", before + 20)
    batches = list(pictures(200))
    assert all(map(is_intact, batches))
    assert len(kit.slabs()) < before + 40


def test_kept_batches_hold_no_descriptors(output_of):
    output_of(
        """
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        small = list(loader(Calls(100_000), prefetch_factor=16))
        assert np.concatenate(small).tolist() == list(range(100_000)) and not slabs()
        large = list(loader(Calls(600, picture)))
        assert [images.max() for images, _ in large] == list(range(600))
        many = list(loader(Calls(1200, picture), 600, collate_fn=list))
        assert [image.max() for batch in many for image, _ in batch] == list(range(1200))
        """
    )


def test_batches_still_arrive_where_shared_memory_is_refused(monkeypatch):
    def refuse():
        raise PermissionError

    monkeypatch.setattr(stoker._core, "nameless_file", refuse)
    batches = list(pictures(10))
    assert all(is_intact(batch) and kit.slab_of(batch[0]) is None for batch in batches)


def read_only(array):
    array.flags.writeable = False
    return array


ARRAYS = {
    "plain": lambda values: values,
    "read-only": read_only,
    "reversed": lambda values: values[::-1],
    "strided": lambda values: values[:, ::2],
    "transposed": lambda values: values.T,
    "broadcast": lambda values: np.broadcast_to(values[0], values.shape),
    "big-endian": lambda values: values.astype(">i4"),
    "dates": lambda values: values.astype("M8[s]"),
    "text": lambda values: values.astype("U5"),
    "records": lambda values: values.view([("a", "i4"), ("b", "f4")]),
    "metadata": lambda values: values.astype(np.dtype("f8", metadata={"unit": "m"})),
    "objects": lambda values: values.astype(object),
    "masked": lambda values: np.ma.masked_less(values, 3),
    "empty": lambda values: values[:0],
    "scalar": lambda values: values[0, 0, ...],
}


@pytest.mark.parametrize("rows", [3, 200])
def test_arrays_of_every_kind_arrive_writable(process_mode, rows):
    def make():
        return {name: of(np.arange(rows * 100).reshape(rows, 100)) for name, of in ARRAYS.items()}

    loader = kit.loader(list(ARRAYS), collate_fn=lambda names: make()[names[0]], **process_mode)
    for (name, expected), found in zip(make().items(), loader, strict=True):
        assert (type(found), found.shape) == (type(expected), expected.shape), name
        # NumPy 1 unpickles dates with empty metadata.
        metadata = found.dtype.metadata or None
        assert (found.dtype, metadata) == (expected.dtype, expected.dtype.metadata)
        assert found.tolist() == expected.tolist(), name
        assert found.flags.writeable and found.flags.aligned and found.flags.forc, name
