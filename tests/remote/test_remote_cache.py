"""Remote bytes in the loader's cache."""

import pickle
import warnings

import numpy as np
import pytest

import stoker
from tests.remote.kit import epoch, flat_png, flat_tar, on_web, shuffled, tar_shards
from tests.remote.servers import Trouble
from tests.support import assert_same, training_recipe, validation_recipe

TOKENS = np.arange(100_000, dtype=np.int32)


def unchanged(picture):
    return picture


def downloads(proxy):
    return [request for request in proxy.gets if "list-type" not in request.path]


@pytest.fixture(params=["shards", "folder", "urls", "python", "windows"])
def opener(request, bucket, pictures, picture_paths, tmp_path, proxy):
    """Opens a dataset, as each run of a program would."""
    if request.param == "shards":
        urls = [bucket.put(it.name, it.read_bytes()) for it in tar_shards(picture_paths, tmp_path)]

        def open_shards():
            shards = stoker.open_archive(urls, cache_dir=tmp_path)
            return stoker.ArrayDataset(
                stoker.Images(shards["jpg"], training_recipe()), shards["txt"]
            )

        return open_shards
    if request.param == "windows":
        url = bucket.put("tokens.npy", TOKENS)
        windows = stoker.Windows(url, 3000, 2000)
        return lambda: windows
    if request.param == "folder":
        return lambda: stoker.ImageFolder(pictures[0].rsplit("/", 2)[0], validation_recipe())
    steps = [unchanged] * (request.param == "python") + [validation_recipe()]
    urls = [on_web(url, proxy) for url in pictures[:10]]
    return lambda: stoker.Images(urls, stoker.transforms.Compose(steps))


def test_later_epochs_and_runs_read_no_object_again(opener, proxy, tmp_path):
    options = {"num_workers": 2, "cache": "50MB", "cache_dir": tmp_path}
    plain = shuffled(opener())
    expected = [list(plain), list(plain)]
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        loader = shuffled(opener(), **options)
        assert_same(list(loader), expected[0])
        proxy.reset()
        assert_same(list(loader), expected[1])
        assert proxy.requests == []
        assert_same(epoch(opener(), **options), expected[0])
    assert downloads(proxy) == []


def test_a_later_run_sees_a_new_version(bucket, picture_paths, tmp_path):
    for path in picture_paths[:2]:
        remote = stoker.Images([bucket.put("a.jpg", path.read_bytes())], validation_recipe())
        array = stoker.open_array(bucket.put("a.npy", values := np.fromfile(path, np.uint8, 100)))
        options = {"cache": "50MB", "cache_dir": tmp_path}
        assert_same(epoch(remote, **options), epoch(stoker.Images([path], validation_recipe())))
        assert_same(epoch(array, 100, **options), epoch(values, 100))


def test_bytes_without_a_version_are_not_kept(bucket, proxy, tmp_path):
    proxy.reset(lambda request: Trouble(dropped_headers=("etag", "last-modified")))
    for values in TOKENS[:9], TOKENS[1:10]:
        array = stoker.open_array(on_web(bucket.put("a.npy", values), proxy))
        assert_same(epoch(array, cache="50MB", cache_dir=tmp_path), epoch(values))


@pytest.mark.parametrize("dropped", [("etag",), ("etag", "last-modified")], ids=" ".join)
def test_a_replacement_of_the_same_size_is_seen_without_a_tag(bucket, proxy, tmp_path, dropped):
    proxy.reset(lambda request: Trouble(dropped_headers=dropped))
    options, to_tensor = {"cache": "50MB", "cache_dir": tmp_path}, stoker.transforms.PILToTensor()
    for shade in 1, 2:
        url = on_web(bucket.put("a.png", flat_png(shade)), proxy)
        (batch,) = epoch(stoker.Images([url], to_tensor), **options)
        assert np.unique(batch).tolist() == [shade]
    for shade in 1, 2:
        url = on_web(bucket.put("a.tar", flat_tar(shade, label=shade)), proxy)
        shard = stoker.open_archive(url, cache_dir=tmp_path)
        dataset = stoker.ArrayDataset(stoker.Images(shard["png"], to_tensor), shard["cls"])
        for each in dataset, pickle.loads(pickle.dumps(dataset)):
            (batch,) = epoch(each, **options)
            assert [np.unique(field).tolist() for field in batch] == [[shade], [shade]]


def test_a_small_budget_keeps_a_part(bucket, proxy):
    rows = np.random.default_rng(0).integers(0, 256, (40, 100_000), np.uint8)
    loader = stoker.DataLoader(stoker.open_array(bucket.put("a.npy", rows)), 10, cache="2MB")
    for _ in range(2):
        proxy.reset()
        assert_same(list(loader), np.split(rows, 4))
    assert rows.nbytes - 2e6 <= sum(request.sent for request in proxy.gets) < 0.9 * rows.nbytes
