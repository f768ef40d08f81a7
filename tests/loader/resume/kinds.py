"""Samplers and iterable datasets as users write them."""

import itertools

import torch

import stoker


class Counter:
    """Counts to nine, from a hundred more in each epoch."""

    def __init__(self):
        self.epoch = self.done = 0

    def numbers(self, offset=0):
        while self.done < 9:
            self.done += 1
            yield 100 * self.epoch + offset + self.done
        self.epoch, self.done = self.epoch + 1, 0

    def state_dict(self):
        return dict(vars(self))

    def load_state_dict(self, state):
        vars(self).update(state)


class StatefulSampler(Counter):
    __iter__ = Counter.numbers


class StatefulStream(Counter, stoker.IterableDataset):
    def __iter__(self):
        return self.numbers(10 * getattr(stoker.get_worker_info(), "id", 0))


class PlainStream(stoker.IterableDataset):
    def __iter__(self):
        return stoker.shard(range(13))


class Cursor(Counter):
    def __iter__(self):
        return self

    def __next__(self):
        return next(self.numbers())


class StreamOfCursors(stoker.IterableDataset):
    def __iter__(self):
        return Cursor()


class Bookmark:
    """A loaded position holds for one pass, and a finished pass leaves it at the end."""

    def __init__(self):
        self.done = self.start = 0

    def __iter__(self):
        self.done, self.start = self.start, 0
        while self.done < 9:
            self.done += 1
            yield self.done + 10 * getattr(stoker.get_worker_info(), "id", 0)

    def state_dict(self):
        return {"done": self.done}

    def load_state_dict(self, state):
        self.start = state["done"]


class BookmarkedStream(Bookmark, stoker.IterableDataset):
    pass


class EndlessStream(StatefulStream):
    def __iter__(self):
        for self.done in itertools.count(self.done + 1):  # noqa: B020
            yield self.done


class Shuffler:
    def __iter__(self):
        return iter(torch.randperm(11).tolist())


def worker_id():
    return getattr(torch.utils.data.get_worker_info(), "id", 0)


class Tally(torch.utils.data.Dataset):
    """Each sample depends on every index that this copy of the dataset was asked for before."""

    def __init__(self, length=14):
        self.length, self.total, self.snapshots = length, 0, 0

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        self.total = (3 * self.total + index + 1) % 10_007
        return self.total

    def state_dict(self):
        self.snapshots += 1
        return {"total": self.total}

    def load_state_dict(self, state):
        self.total = state["total"]


class TorchCounter(Counter, torch.utils.data.IterableDataset):
    def __iter__(self):
        return self.numbers(10 * worker_id())


class Tape(torch.utils.data.IterableDataset):
    """Its own iterator, which `__iter__` rewinds. Until then it has no position."""

    passes = 0

    def __iter__(self):
        self.place, self.passes = 0, self.passes + 1
        return self

    def __next__(self):
        if self.place == 8 + worker_id():
            raise StopIteration
        self.place += 1
        return 100 * self.passes + 10 * worker_id() + self.place

    def state_dict(self):
        return {"place": self.place, "passes": self.passes}

    def load_state_dict(self, state):
        assert hasattr(self, "place")
        vars(self).update(state)


class Laps(torch.utils.data.IterableDataset):
    """The position is in its iterator, and the epoch, which that ends, in itself."""

    lap = 0

    def __iter__(self):
        return Lap(self)

    def state_dict(self):
        return {"lap": self.lap}

    def load_state_dict(self, state):
        self.lap = state["lap"]


class Lap:
    def __init__(self, owner):
        self.owner, self.done = owner, 0

    def __iter__(self):
        return self

    def __next__(self):
        self.done += 1
        if self.done > 8:
            self.owner.lap += self.done == 9
            raise StopIteration
        return 100 * self.owner.lap + 10 * worker_id() + self.done

    def state_dict(self):
        return {"done": self.done}

    def load_state_dict(self, state):
        self.done = state["done"]
