"""One cache for all of a loader's workers."""

import gc
import os
import random

import numpy as np
import pytest
from PIL import Image

import stoker
from tests.cache.loaders import Crops, build, native, run_beside_uncached
from tests.support import assert_same, picture, training_recipe


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_processes_share_it_and_it_outlives_them(paths, method):
    options = {"worker_mode": "process", "multiprocessing_context": method}
    pixels = run_beside_uncached(native(paths), 2, **options)["pixels"]
    assert (pixels.entries, pixels.hit_rate) == (16, 0.5)


def test_one_budget_holds_for_all_processes(paths):
    tiers = run_beside_uncached(native(paths), 3, cache="2MB", worker_mode="process")
    assert (tiers["pixels"].entries, tiers["index"].entries) == (5, 11)
    assert tiers["pixels"].bytes + tiers["index"].bytes <= 2e6


@pytest.mark.parametrize(("cache", "tier"), [("1GB", "pixels"), ("200kB", "index")])
def test_deferred_pictures(paths, cache, tier):
    held = run_beside_uncached(Crops(paths), 4, cache=cache)[tier]
    assert (held.entries, held.hit_rate) == (16, 0.75)


class Opened(Crops):
    def __init__(self, paths, transform):
        self.paths, self.transform = paths, transform

    def __getitem__(self, index):
        with Image.open(self.paths[index]) as picture:
            return self.transform(picture)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("cache", ["1GB", "200kB"])
def test_deferred_batches_equal_torchs(paths, cache, workers):
    torch, torchvision = pytest.importorskip("torch"), pytest.importorskip("torchvision")
    import stoker.torch

    recipe = training_recipe(module=torchvision.transforms)
    dataset = Opened(paths, lambda picture: recipe(picture.convert("RGB")))
    ours = stoker.torch.DataLoader(dataset, 4, True, num_workers=workers, cache=cache)
    theirs = torch.utils.data.DataLoader(dataset, 4, True, num_workers=workers)

    def epochs(loader):
        torch.manual_seed(0)
        return [list(loader) for _ in range(3)]

    assert_same(epochs(ours), epochs(theirs))
    assert sum(tier.hit_rate for tier in ours.stats().cache.values()) == pytest.approx(2 / 3)


@pytest.mark.parametrize("worker_mode", ["thread", "process"])
def test_deferred_pictures_keep_their_modes_and_follow_their_files(tmp_path, worker_mode):
    def describe(picture):
        picture.load()
        return picture.mode, np.asarray(picture), np.asarray(picture.convert("RGBA"))

    files = [tmp_path / name for name in ("L.jpg", "L.png", "P.png", "RGBA.png")]
    options = {"collate_fn": list, "worker_mode": worker_mode}
    cached = build(Opened(files, describe), cache="1MB", **options)
    plain = build(Opened(files, describe), optimize=False, **options)
    for seed in (0, 10):
        for number, path in enumerate(files):
            picture(seed + number, 33, 21).convert(path.stem).save(path)
        for _ in range(2):
            assert_same(list(cached), list(plain))
    assert cached.stats().cache["pixels"][1:] == (8, 0.5)


def test_a_picture_that_is_edited_leaves_the_cache_as_it_was(paths):
    def edit(picture):
        before = np.asarray(picture)
        picture.paste(random.randrange(256), (0, 0, 50, 50))
        return before, np.asarray(picture)

    assert run_beside_uncached(Opened(paths[:4], edit), 2)["pixels"].hit_rate == 0.5


def test_the_room_of_replaced_files_comes_back(tmp_path):
    path = tmp_path / "picture.png"
    loader = build(stoker.Images([path]), cache="100kB")
    for seed in range(8):
        picture(seed, 100, 100).save(path)
        for _ in range(2):
            assert_same(list(loader), [np.asarray(Image.open(path))[None]])
        assert loader.stats().cache["pixels"].entries == 1


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="needs /proc")
def test_it_goes_with_its_loader(paths):
    def descriptors():
        links = (os.path.realpath(entry.path) for entry in os.scandir("/proc/self/fd"))
        return sum("stoker-cache" in link for link in links)

    gc.collect()
    before, loader = descriptors(), build(native(paths), cache="1GB")
    list(loader)
    assert descriptors() > before
    del loader
    gc.collect()
    assert descriptors() == before
