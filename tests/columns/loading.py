"""Checks that hold for every native dataset."""

import pickle

import stoker
from tests.support import assert_same


def assert_loads(dataset, samples, batch_size=3):
    """Indexing, the native route and a pickled copy all give `samples`."""
    assert len(dataset) == len(samples)
    assert_same([dataset[index] for index in range(len(dataset))], samples)
    starts = range(0, len(samples), batch_size)
    batches = [stoker.default_collate(samples[start : start + batch_size]) for start in starts]
    for each, workers in (dataset, 0), (pickle.loads(pickle.dumps(dataset)), 2):
        loader = stoker.DataLoader(each, batch_size, num_workers=workers)
        assert loader.explain().native, loader.explain()
        assert_same(list(loader), batches)
