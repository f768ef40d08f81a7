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
