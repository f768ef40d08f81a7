"""Processes that die, hang or are interrupted. The time limits are the documented promises."""

import ctypes
import faulthandler
import itertools
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time

import psutil
import pytest

from stoker.execution import pools
from stoker.execution.processes import handle
from stoker.execution.workers import pool
from tests.execution import kit


def segfault():
    faulthandler.disable()
    ctypes.string_at(0)


def exit_and_leave_a_child():
    if not os.fork():
        time.sleep(3)
    os._exit(4)


@pytest.mark.parametrize(
    ("die", "cause"),
    [
        (segfault, "SIGSEGV"),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "SIGKILL"),
        (lambda: os.kill(os.getpid(), signal.SIGTERM), "SIGTERM"),
        (lambda: os._exit(0), "code 0"),
        (lambda: sys.exit(3), "code 3"),
        (exit_and_leave_a_child, "code 4"),
    ],
)
def test_a_worker_dies(process_mode, die, cause):
    dataset = kit.Calls(40, lambda index: die() if index == 7 else index)
    iterator = iter(kit.loader(dataset, 2, **process_mode))
    started = kit.unloaded_time()
    with pytest.raises(RuntimeError, match=rf"worker 1 .*{cause}.*samples \[6, 7\]"):
        list(iterator)
    assert kit.unloaded_time() - started < 2
    assert not multiprocessing.active_children()
    assert list(iterator) == []


def test_a_death_is_seen_while_another_worker_is_awaited():
    dataset = kit.Calls(4, lambda index: os._exit(5) if index else time.sleep(60))
    iterator, started = iter(kit.loader(dataset)), kit.unloaded_time()
    with pytest.raises(RuntimeError, match="code 5"):
        next(iterator)
    assert kit.unloaded_time() - started < 2


def test_the_signal_is_named_when_the_fork_server_reports_it_late(output_of):
    output_of(
        """
        if __name__ == "__main__":
            import psutil

            options = {"num_workers": 1, "multiprocessing_context": "forkserver"}
            iterator = iter(loader(Calls(99, process_id), **options))
            worker = psutil.Process(next(iterator).item())
            server = worker.parent()

            def already_reaped(pid):
                threading.Timer(0.1, server.resume).start()
                raise ProcessLookupError

            server.suspend()
            worker.kill()
            os.getpgid = already_reaped
            assert "SIGKILL" in str(results(iterator)[-1])
        """
    )


def test_dead_persistent_workers_are_replaced():
    loader = kit.loader(
        kit.Calls(2, lambda index: (os.getpid(), *kit.draws(index))), persistent_workers=True
    )
    before = list(loader)
    os.kill(before[0][0].item(), signal.SIGKILL)
    assert kit.eventually(lambda: len(multiprocessing.active_children()) == 1, 5)
    assert len({batch[2].item() for batch in [*before, *loader]}) == 4


def test_a_thread_that_exits_is_reported():
    dataset = kit.Calls(8, lambda index: sys.exit(3) if index == 3 else index)
    with pytest.raises(RuntimeError, match=r"SystemExit\(3\).*\[2, 3\]"):
        list(kit.loader(dataset, 2, worker_mode="thread"))


def test_a_stuck_sample_times_out(mode):
    release = threading.Event()
    dataset = kit.Watched(8, lambda index: release.wait(60) if index == 3 else index)
    iterator = iter(kit.loader(dataset, 2, timeout=0.7, **mode))
    dataset.wait_for(3, 4)
    next(iterator)
    started, started_unloaded = time.monotonic(), kit.unloaded_time()
    with pytest.raises(RuntimeError, match=r"timed out after 0.7 seconds.*\[2, 3\]"):
        next(iterator)
    assert time.monotonic() - started >= 0.7
    assert kit.unloaded_time() - started_unloaded < 1.7
    assert not multiprocessing.active_children()
    release.set()


def test_a_worker_that_is_stopped_releases_its_locks(monkeypatch):
    # On a busy machine the worker might not run again before it is killed.
    monkeypatch.setattr(handle, "_UNWIND_SECONDS", 30)
    context = multiprocessing.get_context("fork")
    lock, held = context.Lock(), context.Event()

    def sample(index):
        with lock:
            held.set()
            time.sleep(60)

    iterator = iter(kit.loader(kit.Calls(1, sample)))
    assert held.wait(30)
    del iterator
    assert lock.acquire(block=False)


def test_a_worker_may_clean_up_after_a_whole_epoch(tmp_path):
    def save_later(worker):
        threading.Timer(1.2, (tmp_path / str(worker)).touch).start()

    list(kit.loader(kit.Calls(2), worker_init_fn=save_later))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["0", "1"]


def test_a_dataset_may_start_processes():
    def sample(index):
        subprocess.run(["true"], check=True)
        return sum(batch[0].max() for batch in kit.loader(kit.Calls(index + 2, kit.picture)))

    assert kit.lists(kit.loader(kit.Calls(2, sample))) == [[1], [3]]


def test_workers_outlive_the_thread_that_started_them():
    made = []
    thread = threading.Thread(target=lambda: made.append(iter(kit.loader(kit.Calls(9), 1))))
    thread.start()
    thread.join()
    time.sleep(0.9)
    assert kit.lists(made[0]) == [[index] for index in range(9)]


@pytest.mark.parametrize("worker_mode", ["process", "thread"])
def test_ctrl_c(script, worker_mode):
    process = script(
        """
        dataset = Calls(9, lambda index: time.sleep(60) if index > 1 else index)
        try:
            for batch in loader(dataset, worker_mode=sys.argv[1]):
                print(batch.item(), flush=True)
        except KeyboardInterrupt:
            print(unloaded_time(), flush=True)
            raise
        """,
        worker_mode,
    )
    assert [process.stdout.readline() for _ in range(2)] == ["0\n", "1\n"]
    # In the loop's body it would end the loop as `break` does, which gives the workers their grace.
    assert kit.eventually(lambda: psutil.Process(process.pid).status() == "sleeping", 5)
    sent = kit.unloaded_time()
    os.killpg(process.pid, signal.SIGINT)
    out, err = process.communicate(timeout=30)
    assert float(out) - sent < 1
    assert err.count("KeyboardInterrupt") == err.count("Traceback") == 1


def test_an_epoch_goes_on_after_a_ctrl_c_that_is_caught(output_of):
    output_of(
        """
        loop, (heard, tell) = psutil.Process(), os.pipe()

        def sample(index):
            if index == 2:
                os.read(heard, 1)
                assert eventually(lambda: loop.status() == psutil.STATUS_SLEEPING, 30)
                os.killpg(0, signal.SIGINT)
                os.read(heard, 1)
            return index

        iterator = iter(loader(Calls(6, sample)))
        found = [next(iterator).item() for _ in range(2)]
        try:
            os.write(tell, b"x")
            next(iterator)
        except KeyboardInterrupt:
            found.append("interrupt")
        os.write(tell, b"x")
        assert found + lists(iterator) == [0, 1, "interrupt", [2], [3], [4], [5]], found
        """
    )


@pytest.mark.parametrize("worker_mode", ["process", "thread"])
def test_interrupts_at_any_moment_never_give_a_wrong_batch(script, worker_mode):
    process = script(
        """
        import random

        def interrupt(*_):
            raise KeyboardInterrupt

        # In Python 3.14 a signal at the end of a loop's body can miss the `try` around the loop.
        def check(batches):
            for index, (images, labels) in enumerate(batches):
                assert images.max() == labels.item() == index

        signal.signal(signal.SIGALRM, interrupt)
        random.seed(0)
        batches = loader(Calls(30, picture), persistent_workers=True, worker_mode=sys.argv[1])
        for _ in range(300):
            try:
                signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-4, 5e-3))
                check(batches)
                signal.setitimer(signal.ITIMER_REAL, 0)
            except KeyboardInterrupt:
                pass
        assert [images.max() for images, _ in batches] == list(range(30))
        """,
        worker_mode,
    )
    _, err = process.communicate(timeout=150)
    assert process.returncode == 0, err


@pytest.mark.parametrize("worker_mode", ["process", "thread"])
def test_interrupts_while_workers_are_replaced(monkeypatch, worker_mode):
    def send_unrecorded(self, worker, task, packed):
        self.send(worker, packed)
        raise KeyboardInterrupt

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    loader = kit.loader(kit.Calls(6), persistent_workers=True, worker_mode=worker_mode)
    in_a_send, in_a_hire = (pool.WorkerPool, "ask", send_unrecorded), (pools, "Finalize", interrupt)
    for place in (in_a_send, in_a_hire, in_a_send):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(*place)
            iter(loader)
    assert [batch.item() for batch in itertools.islice(loader, 4)] == [0, 1, 2, 3]


def test_threads_start_out_of_reach_of_signals_and_report_a_failure(output_of):
    out = output_of(
        """
        start, starters = threading.Thread.start, []

        def start_only_one(thread):
            starters.append(threading.get_ident())
            if len(starters) > 1:
                raise RuntimeError("can't start new thread")
            start(thread)

        threading.Thread.start = start_only_one
        try:
            iter(loader(Calls(4), worker_mode="thread"))
        except RuntimeError as error:
            print(error, threading.get_ident() in starters, threading.active_count())
        """
    )
    assert out == "can't start new thread False 1\n"


@pytest.mark.parametrize("context", ["fork", "spawn", "forkserver"])
def test_no_worker_outlives_a_killed_parent(script, context):
    process = script(
        """
        import ctypes

        def sample(index):
            if index > 1:
                os.write(1, b"%d\\n" % os.getpid())
                ctypes.PyDLL(None).sleep(60)
            return picture(index)

        if __name__ == "__main__":
            list(loader(Calls(9, sample), multiprocessing_context=sys.argv[1]))
        """,
        context,
    )
    pids = [int(process.stdout.readline()) for _ in range(2)]
    with open(f"/proc/{pids[0]}/maps") as maps:
        assert "/dev/shm" not in maps.read()
    assert kit.slabs(pids[0])
    process.kill()
    assert kit.eventually(lambda: not any(map(kit.is_running, pids)), 5)


@pytest.mark.parametrize("options", ["", "persistent_workers=True", "worker_mode='thread'"])
def test_exit_with_a_half_read_iterator(output_of, options):
    out = output_of(
        f"""
        import atexit
        atexit.register(print, "goodbye")
        signal.signal(signal.SIGTERM, lambda *_: None)
        print("hello")
        dataset = Calls(9, lambda index: time.sleep(60) if index == 1 else picture(index))
        iterator = iter(loader(dataset, {options}))
        next(iterator)
        print(unloaded_time())
        """
    )
    hello, finished, goodbye = out.split()
    assert (hello, goodbye) == ("hello", "goodbye")
    assert kit.unloaded_time() - float(finished) < 2


@pytest.mark.parametrize("options", ["", "persistent_workers=True", "worker_mode='thread'"])
def test_a_forked_child_leaves_the_workers_alone(output_of, options):
    output_of(
        f"""
        batches = loader(Calls(20), 2, {options})
        iterator = iter(batches)
        next(iterator)
        if not (child := os.fork()):
            try:
                next(iterator)
            except RuntimeError as error:
                assert "call iter()" in str(error)
                sys.exit(len(list(batches)) != 10)
            sys.exit("the child took a batch")
        assert os.waitpid(child, 0)[1] == 0
        assert lists(iterator) == [[index, index + 1] for index in range(2, 20, 2)]
        """
    )


@pytest.mark.parametrize("options", ["", "persistent_workers=True", "worker_mode='thread'"])
def test_a_thousand_first_batches_leak_nothing(output_of, options):
    output_of(
        f"""
        import gc, psutil
        gc.disable()
        batches, me = loader(Calls(99, picture), num_workers=1, {options}), psutil.Process()

        def usage(rounds):
            for _ in range(rounds):
                assert next(iter(batches))[0].max() == 0
            counts = threading.active_count(), len(me.children()), me.num_fds()
            return counts, len(slabs()), me.memory_info().rss

        before, after = usage(50), usage(950)
        assert after[0] == before[0] and after[1] <= 8, (before, after)
        assert after[2] - before[2] < 2 << 20, (before, after)
        """
    )


def test_a_script_without_a_main_guard_fails_and_does_not_hang(script):
    process = script("list(loader(list(range(10**6)), multiprocessing_context='spawn'))")
    _, err = process.communicate(timeout=60)
    assert "exited with code 1" in err.splitlines()[-1]


def test_exit_with_an_iterator_that_outlives_the_modules(output_of):
    out = output_of(
        """
        import torch
        from stoker.torch import DataLoader

        class Zeros(torch.utils.data.Dataset):
            def __len__(self):
                return 20

            def __getitem__(self, index):
                return torch.zeros(3)

        iterator = iter(DataLoader(Zeros(), 2, num_workers=2, worker_mode="process"))
        print(next(iterator).numel())
        """
    )
    assert out == "6\n"
