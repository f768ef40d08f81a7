import copy
import os
import resource
import signal
import subprocess

import numpy as np
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stoker
from tests.execution import kit
from tests.support import assert_same, python_command, run_python, seeded, training_recipe


@settings(max_examples=25)
@given(st.integers(1, 30), st.integers(1, 70), st.integers(1, 6), st.integers(1, 3))
def test_output_is_the_same_for_any_worker_count(folder, batch_size, size, workers, prefetch):
    def epochs(**options):
        loader = stoker.DataLoader(
            stoker.ImageFolder(folder, training_recipe(size)),
            batch_size,
            True,
            generator=seeded(),
            worker_mode="native",
            **options,
        )
        return [list(loader), list(loader)]

    assert_same(epochs(num_workers=workers, prefetch_factor=prefetch), epochs())


@pytest.mark.parametrize("persistent", [False, True])
def test_augmentation_differs_by_epoch_and_position(folder, persistent):
    loader = stoker.DataLoader(
        stoker.ImageFolder(folder, training_recipe()),
        2,
        sampler=[0] * 4,
        num_workers=1,
        persistent_workers=persistent,
        generator=seeded(),
    )
    assert (
        len({image.tobytes() for _ in range(3) for images, _ in loader for image in images}) == 12
    )


@given(st.integers(0, 3), st.lists(st.booleans(), min_size=20, max_size=20))
def test_kept_views_never_change(workers, keeps):
    rows = np.arange(40, dtype="f4").repeat(10_000).reshape(40, -1)
    loader, kept = (
        stoker.DataLoader(stoker.ArrayDataset(rows, np.arange(40)), 2, True, num_workers=workers),
        [],
    )
    for _ in range(2):
        for keep, (x, y) in zip(keeps, loader, strict=True):
            kept += [(x[1, 5:], y[1])] * keep
            x[0] = -1
    del loader
    assert all((view == label).all() for view, label in kept)
    assert rows.min() == 0


def test_buffers_are_reused_while_the_labels_are_kept():
    loader = stoker.DataLoader(
        stoker.ArrayDataset(np.ones((400, 50_000), "u1"), np.arange(400)), 4, num_workers=2
    )
    list(map(len, loader))
    addresses, labels, batches = set(), [], iter(loader)
    faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for x, y in batches:
        addresses.add(x.ctypes.data)
        labels.append(y)
    assert len(addresses) <= 8
    # Fresh memory often gets a former address too, but then each of its pages faults.
    faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt - faults
    assert faults < 400 * 50_000 / resource.getpagesize() / 2
    assert np.concatenate(labels).tolist() == list(range(400))


def stuck_folder(root, folder):
    """Paths whose first is a pipe, which blocks its reader until somebody writes to it."""
    os.mkfifo(root / "stuck.jpg")
    return [root / "stuck.jpg", *sorted(folder.glob("*/*.jpg"))]


def test_one_slow_picture_holds_up_no_other(tmp_path, folder):
    paths = stuck_folder(tmp_path, folder)
    os.mkfifo(last := tmp_path / "last.jpg")
    batches = iter(
        stoker.DataLoader(stoker.Images([*paths[:11], last], training_recipe()), 3, num_workers=2)
    )
    # This returns only once the other thread has got through three more batches.
    last.write_bytes(paths[1].read_bytes())
    paths[0].write_bytes(paths[1].read_bytes())
    assert [len(batch) for batch in batches] == [3] * 4


def test_timeout_and_then_the_same_batch(tmp_path, folder):
    def start(paths, timeout):
        pictures = stoker.Images(paths, training_recipe())
        return iter(
            stoker.DataLoader(pictures, 4, num_workers=2, timeout=timeout, generator=seeded())
        )

    paths = stuck_folder(tmp_path, folder)
    batches = start(paths, 0.2)
    with pytest.raises(RuntimeError, match="timed out"):
        next(batches)
    paths[0].write_bytes(paths[1].read_bytes())
    # On a busy machine any batch may take that long.
    found = [each for each in kit.results(batches) if "timed out" not in str(each)[:99]]
    assert found == kit.lists(start([paths[1], *paths[1:]], 0))


@pytest.mark.parametrize("workers", [0, 2])
def test_ctrl_c_answers_and_exit_does_not_wait(tmp_path, folder, workers):
    code = f"""
        import sys, stoker
        try:
            next(iter(stoker.DataLoader(stoker.Images(sys.argv[1:]), num_workers={workers})))
        except KeyboardInterrupt:
            print("interrupted")
    """
    paths = stuck_folder(tmp_path, folder)
    with (
        subprocess.Popen(python_command(code, *paths), stdout=subprocess.PIPE, text=True) as child,
        open(paths[0], "wb"),
    ):
        child.send_signal(signal.SIGINT)
        assert child.communicate(timeout=20)[0] == "interrupted\n"


def test_a_dropped_iterator_stops_its_work(tmp_path, folder):
    def threads():
        return {thread.id for thread in psutil.Process().threads()}

    paths, before = stuck_folder(tmp_path, folder), threads()
    os.mkfifo(never := tmp_path / "never.jpg")
    loader = stoker.DataLoader(
        stoker.Images([paths[0], never], training_recipe()), 2, num_workers=1
    )
    batches = iter(loader)
    with open(paths[0], "wb") as pipe:
        assert (started := threads() - before)
        del batches, loader
        pipe.write(paths[1].read_bytes())
    # A thread that went on to the second pipe would wait there for good.
    assert kit.eventually(lambda: not started & threads(), 20)
    # Opening a pipe without blocking fails as long as nobody reads from it.
    with pytest.raises(OSError, match="No such device"):
        os.open(never, os.O_WRONLY | os.O_NONBLOCK)


def test_many_short_iterators_leave_nothing_behind(folder):
    dataset, process = stoker.ImageFolder(folder, training_recipe()), psutil.Process()
    before = process.num_threads(), process.num_fds()
    for _ in range(100):
        next(iter(stoker.DataLoader(dataset, 2, num_workers=2)))
    assert kit.eventually(lambda: process.num_threads() <= before[0], 20)
    assert process.num_fds() <= before[1]


def test_two_iterators_of_one_loader():
    loader = stoker.DataLoader(stoker.ArrayDataset(np.arange(50)), 4, num_workers=2)
    assert_same(list(zip(loader, loader, strict=True)), [(batch, batch) for batch in loader])


def test_a_fork_while_an_iterator_is_live(folder):
    code = """
        import os, sys, stoker
        from stoker import transforms as T
        dataset = stoker.ImageFolder(sys.argv[1], T.Resize((8, 8)))
        loader = stoker.DataLoader(dataset, 2, num_workers=2, cache="1MB")
        batches = iter(loader)
        next(batches)
        if os.fork() == 0:
            try:
                next(batches)
            except RuntimeError as error:
                print("fork" in str(error), len(list(loader)))
            sys.exit()
        print(os.wait()[1], len(list(batches)))
    """
    assert run_python(code, folder).split() == ["True", "12", "0", "11"]


def test_exit_while_threads_are_inside_pillow(tmp_path):
    code = """
        import sys, stoker
        from PIL import Image
        Image.new("RGB", (900, 900)).save(path := sys.argv[1] + "/x.bmp")
        batches = iter(stoker.DataLoader(stoker.Images([path] * 999), 16, num_workers=3))
        print(next(batches).shape)
    """
    assert run_python(code, tmp_path) == "(16, 900, 900, 3)"


def test_stats(folder, clock):
    class Slow(list):
        def __getitem__(self, index):
            clock.advance(0.05 if index == 3 else 0.001)
            return index

    loader = stoker.DataLoader(Slow(range(8)), 2)
    assert "no batch" in loader.stats().verdict
    list(loader)
    stats = loader.stats()
    assert (stats.samples, stats.batches, stats.slowest[0][0]) == (8, 4, 3)
    assert str(stats).endswith(stats.verdict) and "Python code is the bottleneck" in stats.verdict

    loader = stoker.DataLoader(stoker.ImageFolder(folder, training_recipe()), 4, num_workers=2)
    next(batches := iter(loader))
    assert all(loader.stats().stages[stage] > 0 for stage in ("read", "decode", "transform"))
    assert loader.stats().stages["python"] == 0 and len(list(batches)) == 5


def test_a_copy_of_a_loader_has_its_own_iterator():
    loader = stoker.DataLoader(np.arange(4), 2, num_workers=1, persistent_workers=True)
    # Until it has been used, a loader has no iterator that a copy could share.
    list(loader)
    pairs = zip(loader, copy.copy(loader), strict=True)
    assert [np.concatenate(pair).tolist() for pair in pairs] == [[0, 1, 0, 1], [2, 3, 2, 3]]


def test_an_unbatched_sampler_that_refills_one_list():
    def pairs(pair):
        for start in range(0, 8, 2):
            pair[:] = start, start + 1
            yield pair

    loader = stoker.DataLoader(np.arange(8), None, sampler=pairs([]), num_workers=2)
    assert np.concatenate(list(loader)).tolist() == list(range(8))
