"""What the cache's tests share. Spawned workers import the dataset from here."""

from pathlib import Path

import numpy as np
from PIL import Image

import stoker
from stoker._util.cache_folder import CacheFolder
from tests.support import assert_same, seeded, training_recipe


class Crops:
    """A dataset of one's own, whose pictures are deferred."""

    def __init__(self, paths):
        self.paths = paths

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        picture = Image.open(self.paths[index]).convert("RGB")
        x, y = np.random.randint(0, 200, 2).tolist()
        return np.asarray(picture.crop((x, y, x + 90, y + 90)).resize((24, 24)))


def native(paths):
    return stoker.Images(paths, training_recipe())


def build(dataset, **options):
    return stoker.DataLoader(dataset, 4, True, generator=seeded(), **{"num_workers": 2} | options)


def run_beside_uncached(dataset, epochs=1, *, cache="1GB", cache_dir=None, **options):
    """The tiers of a new loader, whose batches equal those of one without a cache."""
    cached = build(dataset, cache=cache, cache_dir=cache_dir, **options)
    plain = build(dataset, optimize=False)
    for _ in range(epochs):
        assert_same(list(cached), list(plain))
    return cached.stats().cache


def file_in(cache_dir, name):
    return Path(CacheFolder(cache_dir).path, name)


def bytes_in(cache_dir):
    return sum(path.stat().st_size for path in Path(cache_dir).glob("*/*"))
