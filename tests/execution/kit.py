"""Datasets for the worker tests. They live in a module so that spawned workers can import them."""

import multiprocessing
import os
import random
import time

import numpy as np
import psutil

import stoker

# A batch of even one such sample goes through shared memory.
LARGE = (100, 100)


class Calls:
    """A dataset whose samples a function makes."""

    def __init__(self, length, function=int):
        self.length = length
        self.function = function

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        # This call ends a trace, so that the function runs in Python however simple it is.
        os.getpid()
        return self.function(index)


class Stream(stoker.IterableDataset):
    def __init__(self, function):
        self.function = function

    def __iter__(self):
        return iter(self.function())


def picture(index):
    return np.full(LARGE, index, np.float32), index


def draws(index):
    return index, random.random(), np.random.rand(), stoker.get_worker_info().seed


def worker_id(index):
    return stoker.get_worker_info().id


def process_id(index):
    return os.getpid()


def first(samples):
    return samples[0]


def loader(dataset, batch_size=1, **options):
    """Two forked workers unless told otherwise, whatever this Python's default is."""
    options.setdefault("num_workers", 2)
    options.setdefault("multiprocessing_context", "fork")
    return stoker.DataLoader(dataset, batch_size, **options)


def send(make):
    """What `make()` returns in a worker, as the loop receives it."""
    (batch,) = loader([0], num_workers=1, collate_fn=lambda _: make())
    return batch


def lists(batches):
    return [batch.tolist() for batch in batches]


def results(iterator):
    """Every batch as a list, or its exception."""
    found = []
    while True:
        try:
            found.append(next(iterator).tolist())
        except StopIteration:
            return found
        except Exception as error:
            found.append(error)


def slabs(process="self"):
    """The address range and the inode of each mapped slab."""
    with open(f"/proc/{process}/maps") as maps:
        rows = [line.split() for line in maps if "memfd:stoker-batch" in line]
    return [(range(*(int(end, 16) for end in row[0].split("-"))), int(row[4])) for row in rows]


def slab_of(array):
    """The inode of the slab that an array or a tensor lies in, or None."""
    address = array.data_ptr() if hasattr(array, "data_ptr") else array.ctypes.data
    return next((inode for addresses, inode in slabs() if address in addresses), None)


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Watched(Calls):
    """Tells the loop which samples its threads or forked workers have begun."""

    def __init__(self, length, function=int):
        super().__init__(length, function)
        self._begun = multiprocessing.RawArray("b", length)

    def __getitem__(self, index):
        self._begun[index] = True
        return super().__getitem__(index)

    def wait_for(self, *indices):
        """A worker that has begun a batch has also sent all its earlier ones."""
        assert eventually(lambda: all(self._begun[index] for index in indices), 30)


def unloaded_time():
    """Seconds on a clock that all processes share, and that stops while any waits for a core.

    A promised time limit is measured by this, so that a busy machine does not break it.
    """
    try:
        with open("/proc/pressure/cpu") as pressure:
            return time.monotonic() - int(pressure.readline().rpartition("=")[2]) / 1e6
    except OSError:
        return time.monotonic()


def eventually(condition, seconds):
    deadline, at_the_latest = unloaded_time() + seconds, time.monotonic() + max(seconds, 40)
    while not condition() and unloaded_time() < deadline and time.monotonic() < at_the_latest:
        time.sleep(0.01)
    return condition()
