import os

import numpy as np
import pytest

import stoker
from stoker import transforms as T
from tests.support import (
    SHARED,
    assert_same,
    make_folder,
    picture,
    seeded,
    training_recipe,
    validation_recipe,
)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    root = tmp_path_factory.mktemp("photos")
    (root / "all").mkdir()
    for number in range(20):
        picture(number, 400 + number, 300).save(
            root / "all" / f"{number}.jpg", quality=95, subsampling=number % 3
        )
    return root


def build(dataset, cache, **options):
    return stoker.DataLoader(
        dataset, 4, True, generator=seeded(), cache=cache, **{"num_workers": 2, **options}
    )


def run_beside_uncached(dataset, cache, **options):
    cached, plain = build(dataset, cache, **options), build(dataset, None, **options)
    for _ in range(4):
        assert_same(list(cached), list(plain))
    return cached.stats().cache


@pytest.mark.parametrize(
    ("first_step", "counts"), [(T.RandomCrop(8), [161, 266, 300]), (T.Resize(420), [300] * 3)]
)
def test_many_whole_jpegs_are_stored_over_three_epochs(tmp_path, first_step, counts):
    picture(0, 16, 16).resize((512, 512)).save(first := tmp_path / "first.jpg")
    for number in range(300):
        os.link(first, tmp_path / f"{number}.jpg")
    recipe = T.Compose([first_step, T.RandomCrop(8), T.ToTensor()])
    dataset = stoker.Images([tmp_path / f"{number}.jpg" for number in range(300)], recipe)
    cached, plain = build(dataset, "1GB"), build(dataset, None)
    for count in counts:
        assert_same(list(cached), list(plain))
        assert cached.stats().cache["pixels"].entries == pytest.approx(count, abs=8 * (count < 300))


@pytest.mark.parametrize(
    ("budget", "indexes", "pixels"),
    [
        (256, range(1), range(1)),
        (20_000, range(2, 20), range(1)),
        (150_000, [20], range(1)),
        (2_000_000, range(14, 17), range(4, 7)),
        (10**8, range(1), [20]),
    ],
)
def test_the_budget_goes_to_indexes_first_and_batches_do_not_change(
    photos, budget, indexes, pixels
):
    tiers = run_beside_uncached(stoker.ImageFolder(photos, training_recipe()), budget)
    assert tiers["index"].entries in indexes and tiers["pixels"].entries in pixels
    assert tiers["index"].bytes + tiers["pixels"].bytes <= budget
    if tiers["pixels"].entries == 20:
        assert tiers["pixels"].hit_rate == 0.75


@pytest.mark.parametrize(
    "options",
    [
        {"num_workers": 0},
        {"worker_mode": "thread"},
        {"worker_mode": "process", "persistent_workers": True, "num_workers": 1},
    ],
)
def test_a_validation_set_keeps_only_its_crops(folder, options):
    tiers = run_beside_uncached(stoker.ImageFolder(folder, validation_recipe()), "1 MiB", **options)
    assert tiers["pixels"].entries == 24 and tiers["pixels"].bytes < 24 * 4000


def test_encoded_files_in_an_array(photos):
    encoded = stoker.Ragged.from_sequences(path.read_bytes() for path in photos.glob("*/*"))
    assert (
        run_beside_uncached(stoker.Images(encoded, training_recipe()), "150kB")["index"].entries
        == 20
    )


def test_changed_files_and_transforms_are_noticed(tmp_path):
    dataset = stoker.ImageFolder(make_folder(tmp_path, 3), validation_recipe())
    for number, (path, _) in enumerate(dataset.samples):
        picture(number, 50, 50).save(path, "BMP")
    cached, plain = build(dataset, "1GB"), build(dataset, None)
    assert_same(list(cached), list(plain))
    path = dataset.samples[0][0]
    before = os.stat(path)
    picture(9, 50, 50).save(path, "BMP")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert_same(list(cached), list(plain))
    dataset.transform.transforms[0].size = 50
    assert_same(list(cached), list(plain))
    assert cached.stats().cache["pixels"].entries == 3
    os.remove(path)
    with pytest.raises(FileNotFoundError):
        list(cached)


def test_an_index_is_dropped_with_its_file(tmp_path):
    path = tmp_path / "picture.jpg"
    cached, plain = (
        build(stoker.Images([path], training_recipe()), cache) for cache in ("20kB", None)
    )
    for number in (0, 1):
        picture(number, 400, 300).save(path, quality=95)
        for _ in range(3):
            assert_same(list(cached), list(plain))
    assert cached.stats().cache["index"][1:] == (1, 4 / 6)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("budget", ["100kB", "1GB"])
@pytest.mark.parametrize("mode", ["RGB", "L", "RGBA", "I;16"])
def test_real_files_of_every_format(mode, budget):
    paths = [path for path in sorted(SHARED.glob("formats/*/*")) if path.stat().st_size < 100_000]
    if not paths:
        pytest.skip("the shared pictures are absent")
    recipe = T.RandomResizedCrop(16)
    pictures = stoker.Images(paths, recipe, mode=mode, exif_orientation=True)
    tiers = run_beside_uncached(pictures, budget, on_error="replace")
    assert tiers["index" if budget == "100kB" else "pixels"].hit_rate > 0


@pytest.mark.parametrize(
    ("cache", "options", "advice"),
    [
        (None, {}, "cache="),
        (1000, {}, "a larger cache"),
        ("1GB", {}, "the cache has room"),
        ("1GB", {"worker_mode": "process"}, "the cache has room"),
    ],
)
def test_what_stats_say_about_a_cache(tmp_path, clock, cache, options, advice):
    paths = [tmp_path / f"{number}.jpg" for number in range(40)]
    picture(0, 1500, 1500).save(paths[0], progressive=True)
    for path in paths[1:]:
        os.link(paths[0], path)
    loader = build(stoker.Images(paths, T.CenterCrop(8)), cache, **options)
    # The loop seems to do nothing but wait, for less time than the core takes to decode.
    clock.tick = 1e-6
    list(loader)
    assert advice in loader.stats().verdict


def test_a_cache_that_cannot_apply_says_why():
    for dataset, options, cause in [
        (stoker.ArrayDataset(np.ones(3)), {}, "no picture files"),
        ([1, 2], {"num_workers": 0, "optimize": False}, r"not deferred \(optimize=False\)"),
        # Only an epoch shows whether Python code opens pictures.
        ([1, 2], {"num_workers": 0}, "opened no JPEG or PNG file"),
    ]:
        loader = build(dataset, "1GB", **options)
        with pytest.warns(UserWarning, match=cause) as caught:
            for _ in range(3):
                list(loader)
        assert len(caught) == 1


@pytest.mark.parametrize("size", ["much", "-1GB", -1, True])
def test_bad_sizes(size):
    with pytest.raises(ValueError, match="8GB"):
        stoker.DataLoader([], cache=size)
