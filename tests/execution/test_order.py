"""Which worker does what, and in which order it arrives."""

import itertools
import multiprocessing
import os
import random
import threading
import time

import numpy as np
import pytest

import stoker
from stoker.execution.processes import channels as links
from tests.execution import kit


def test_batches_go_round_the_workers(mode):
    loader = kit.loader(kit.Calls(14, kit.worker_id), 2, num_workers=3, **mode)
    assert kit.lists(loader) == [[turn % 3] * 2 for turn in range(7)]
    assert stoker.get_worker_info() is None


@pytest.mark.parametrize("length", [0, 1])
def test_fewer_batches_than_workers(mode, length):
    assert kit.lists(kit.loader(kit.Calls(length), num_workers=3, **mode)) == [[0]] * length


def test_a_resumed_epoch_starts_with_any_worker(mode):
    loader = kit.loader(kit.Calls(5, kit.worker_id), num_workers=3, **mode)
    assignment = loader._driver.assign(loader._settings())._replace(first_worker=2)
    executor = loader._driver.execute(assignment)
    assert [executor.next().batch.item() for _ in range(5)] == [2, 0, 1, 2, 0]
    with pytest.raises(StopIteration):
        executor.next()
    assert executor.answered == 5
    executor.close()


@pytest.mark.parametrize(
    ("context", "portable"), [("spawn", False), ("forkserver", False), ("spawn", True)]
)
def test_start_methods_agree(output_of, context, portable):
    output_of(
        f"""
        import multiprocessing
        from stoker.execution.processes import channels as links

        class Counted:
            def __init__(self, count):
                self.count, self.ballast = count, np.zeros(1 << 20)
            def __len__(self):
                return 8
            def __getitem__(self, index):
                with self.count.get_lock():
                    self.count.value += 1
                return picture(index)[0], *draws(index)

        def epoch(context):
            count = multiprocessing.get_context(context).Value("i")
            generator = stoker.Generator().manual_seed(1)
            batches = list(
                loader(Counted(count), 2, multiprocessing_context=context, generator=generator)
            )
            assert count.value == 8
            assert (slab_of(batches[0][0]) is None) == links.PORTABLE
            return [lists(batch) for batch in batches]

        if __name__ == "__main__":
            expected = epoch("fork")
            links.PORTABLE = {portable}
            assert epoch({context!r}) == expected
        """
    )


def test_out_of_order_passes_a_slow_batch(mode):
    release = multiprocessing.get_context("fork").Event()
    dataset = kit.Calls(20, lambda index: index if index or release.wait(60) else -1)
    iterator = iter(kit.loader(dataset, in_order=False, **mode))
    early = [batch.item() for batch in itertools.islice(iterator, 18)]
    release.set()
    assert early == [1, *range(3, 20)]
    assert kit.lists(iterator) == [[0], [2]]


def test_persistent_workers_stay_and_drop_an_abandoned_epoch(mode):
    def sample(index):
        return *kit.picture(index), os.getpid(), threading.get_ident()

    loader = kit.loader(kit.Calls(12, sample), persistent_workers=True, **mode)
    places = set()
    for stop in (1, 12, 0, 5, 12):
        batches = list(itertools.islice(loader, stop))
        assert [batch[0].max() for batch in batches] == list(range(stop))
        places |= {(batch[2].item(), batch[3].item()) for batch in batches}
    assert len(places) == 2


def test_workers_end_with_their_epoch_or_their_loader():
    dataset = kit.Calls(2, kit.process_id)
    iterator = iter(kit.loader(dataset))
    assert not any(kit.is_running(batch.item()) for batch in list(iterator))
    loader = kit.loader(dataset, persistent_workers=True)
    pids = [batch.item() for batch in loader]
    assert all(map(kit.is_running, pids))
    del loader
    assert not any(map(kit.is_running, pids))


def test_two_iterators_of_one_loader(mode):
    loader = kit.loader(kit.Calls(10, kit.picture), **mode)
    for _ in range(2):
        pairs = [(a[0].max(), b[0].min()) for a, b in zip(loader, loader, strict=True)]
        assert pairs == [(index, index) for index in range(10)]


def test_the_hook_may_give_a_stream_its_share(mode):
    both_hooks_ran = multiprocessing.get_context("fork").Barrier(2)

    class Span(stoker.IterableDataset):
        def __iter__(self):
            both_hooks_ran.wait(60)
            return iter(range(self.start, self.start + 2))

    def hook(worker):
        stoker.get_worker_info().dataset.start = 10 * worker

    assert kit.lists(kit.loader(Span(), worker_init_fn=hook, **mode)) == [[0], [10], [1], [11]]


def test_shard_splits_over_ranks_and_workers(mode):
    shares = [
        kit.lists(
            kit.loader(
                kit.Stream(lambda rank=rank: stoker.shard(range(11), num_replicas=2, rank=rank)),
                2,
                **mode,
            )
        )
        for rank in range(2)
    ]
    assert shares == [[[0, 4], [2, 6], [8], [10]], [[1, 5], [3, 7], [9]]]
    assert list(stoker.shard(range(3))) == [0, 1, 2]


def test_shard_detects_the_rank_only_when_asked(monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "3")
    assert list(stoker.shard(range(7))) == list(range(7))
    assert list(stoker.shard(range(7), num_replicas=3)) == [1, 4]
    assert list(stoker.shard(range(7), rank=2)) == [2, 5]
    with pytest.raises(ValueError, match="rank"):
        stoker.shard(range(7), rank=3)


def test_indices_of_any_kind(mode):
    keys = ["a", ("b", 2), np.float32(1.5), 2**70]
    loader = kit.loader(kit.Calls(0, repr), None, sampler=keys, **mode)
    assert list(loader) == list(map(repr, keys))


def test_huge_tasks_and_replies_do_not_block_each_other(process_mode):
    batches = [[f"{batch:0200}{index}" for index in range(20_000)] for batch in range(6)]
    loader = kit.loader(kit.Calls(0, str), batch_sampler=batches, timeout=60, **process_mode)
    assert list(loader) == batches


def test_the_portable_path_is_taken(monkeypatch):
    monkeypatch.setattr(links, "PORTABLE", True)
    array = kit.send(lambda: np.ones(kit.LARGE))
    assert kit.slab_of(array) is None
    assert array.flags.writeable


@pytest.mark.filterwarnings("ignore:skipped sample")
def test_stats_and_bad_samples_come_home(mode):
    def sample(index):
        if index == 3:
            raise OSError("unreadable")
        time.sleep(0.002)
        return index

    loader = kit.loader(kit.Calls(10, sample), on_error="skip", **mode)
    assert kit.lists(loader) == [[index] for index in range(10) if index != 3]
    assert [bad.index for bad in loader.errors] == [3]
    assert loader.stats().stages["python"] >= 0.018


def test_threads_leave_global_generators_alone():
    random.seed(1)
    np.random.seed(1)
    states = random.getstate(), np.random.get_state()[1].tolist()
    assert (
        kit.lists(kit.loader(kit.Calls(2, kit.process_id), worker_mode="thread"))
        == [[os.getpid()]] * 2
    )
    assert states == (random.getstate(), np.random.get_state()[1].tolist())


def test_threads_stack_without_the_gil(output_of):
    output_of(
        """
        ticks, large = [], np.zeros(1 << 20)

        def tick():
            while True:
                time.sleep(1e-4)
                ticks.append(None)

        def ticks_while_stacking(samples):
            before = len(ticks)
            stoker.default_collate(samples)
            return len(ticks) - before

        # From here on, a thread gets the GIL only if the one that has it lets go.
        sys.setswitchinterval(1000)
        threading.Thread(target=tick, daemon=True).start()
        options = {"num_workers": 1, "worker_mode": "thread", "collate_fn": ticks_while_stacking}
        assert any(loader(Calls(800, lambda _: large), 8, **options))
        """
    )


def test_auto_picks_threads_only_without_the_gil(output_of):
    out = output_of(
        """
        import sysconfig
        dataset = Calls(4)
        unmarked = loader(dataset).explain().worker_mode
        dataset.thread_safe = True
        assert lists(loader(dataset, 2)) == [[0, 1], [2, 3]]
        print(sysconfig.get_config_var("Py_GIL_DISABLED") == 1)
        print(unmarked, loader(dataset).explain().worker_mode)
        """
    )
    assert out in ("True\nprocess thread\n", "False\nprocess process\n")
