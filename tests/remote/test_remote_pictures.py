"""Lists of URLs, class folders in a bucket, and remote archives."""

import io
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

import stoker
from tests.remote.kit import epoch, on_web, tar_shards
from tests.remote.servers import Trouble
from tests.support import assert_same, picture, training_recipe, validation_recipe


def root_of(pictures):
    return pictures[0].rsplit("/", 2)[0]


def relative(dataset):
    return [(path[len(str(dataset.root).rstrip("/")) :], label) for path, label in dataset.samples]


@pytest.mark.parametrize("web", [False, True])
def test_urls_give_the_batches_of_paths(pictures, picture_paths, proxy, web):
    urls = [on_web(url, proxy) for url in pictures] if web else pictures
    remote, local = (stoker.Images(each, training_recipe()) for each in (urls, picture_paths))
    assert proxy.requests == []
    assert_same(epoch(remote, num_workers=2, worker_mode="native"), epoch(local))
    assert len(proxy.requests) == len(urls)


def test_requests_in_flight_are_bounded(pictures, proxy):
    urls = [f"{on_web(pictures[0], proxy)}?{number}" for number in range(200)]
    proxy.reset(lambda request: Trouble(hangs=True))
    dataset = stoker.Images(urls, validation_recipe())
    batches = iter(stoker.DataLoader(dataset, 100, num_workers=1, timeout=0.01))
    proxy.wait_for(lambda: len(proxy.requests) >= 128)
    with pytest.raises(RuntimeError, match="timed out"):
        next(batches)
    assert len(proxy.requests) in (128, 129)


def test_python_gets_the_metadata_from_the_same_download(bucket, proxy):
    (exif := Image.Exif())[0x0112] = 6
    picture(0, 30, 20).save(file := io.BytesIO(), "JPEG", exif=exif)
    url = bucket.put("turned.jpg", file.getvalue())
    dataset = stoker.Images([url], lambda image: np.array(ImageOps.exif_transpose(image)))
    assert dataset[0].shape == next(iter(stoker.DataLoader(dataset)))[0].shape == (30, 20, 3)
    assert len(proxy.requests) == 2


def test_masks_come_from_urls(bucket, pictures, picture_paths, tmp_path):
    mask = np.array(Image.open(picture_paths[0]).convert("L")) // 64
    Image.fromarray(mask).save(path := tmp_path / "mask.png")

    def dataset(images, masks):
        columns = {"image": stoker.Images(images[:1]), "mask": stoker.Masks([masks])}
        return stoker.ArrayDataset(columns, transform=training_recipe())

    remote = dataset(pictures, bucket.put("mask.png", path.read_bytes()))
    assert_same(epoch(remote, worker_mode="native"), epoch(dataset(picture_paths, path)))


def test_a_prefix_is_a_folder(pictures, folder):
    remote, local = (
        stoker.ImageFolder(it, training_recipe()) for it in (root_of(pictures), folder)
    )
    assert remote.classes == local.classes
    assert_same(epoch(pickle.loads(pickle.dumps(remote)), worker_mode="native"), epoch(local))
    assert relative(remote) == relative(local)
    for dataset in remote, local:
        dataset.samples[:] = dataset.samples[::-2]
        dataset.transform = validation_recipe()
    assert_same(epoch(remote, num_workers=2, worker_mode="native"), epoch(local))
    assert_same(remote[-1], local[-1])
    assert (
        remote.loader(remote.samples[0][0]).tobytes() == local.loader(local.samples[0][0]).tobytes()
    )


@pytest.mark.filterwarnings("ignore:the files in the hidden folder", "ignore:pictures left out")
def test_odd_keys_are_listed_as_on_a_disk(bucket, tmp_path):
    names = ["a/z.jpg", "a/b/1.JPG", "a/b-c/1.jpg", "a/b/c/1.jpg", "a b/100% #1+é?.png", "a/x.gif"]
    for name in (*names, "a/.hidden.jpg", ".git/x.txt", ".old/1.jpg", "loose.jpg", "B/1.jpg"):
        (path := tmp_path / "train" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(name)
    bucket.put_folder("train", tmp_path / "train")
    (tmp_path / "train/empty").mkdir()
    for marker in "train/", "train/a/", "train/a/b/", "train/empty/", "train2/a/1.jpg":
        bucket.put(marker, b"")
    for options in {}, {"skip_hidden": True}, {"is_valid_file": lambda path: "z" not in path[-6:]}:
        remote, local = (
            stoker.ImageFolder(root, loader=loader, allow_empty=True, **options)
            for root, loader in [
                (f"{bucket.url}/train/", lambda file: file.read()),
                (tmp_path / "train", lambda path: Path(path).read_bytes()),
            ]
        )
        assert (remote.classes, list(remote)) == (local.classes, list(local))
        assert relative(remote) == relative(local)


def test_listings_follow_their_pages(pictures, folder, proxy):
    proxy.reset(lambda request: Trouble(page_size=2))
    assert relative(stoker.ImageFolder(root_of(pictures))) == relative(stoker.ImageFolder(folder))
    assert sum("continuation-token" in request.path for request in proxy.requests) >= 10


def test_a_listed_picture_that_changes_is_an_error(bucket, picture_paths):
    for name in "a/1.jpg", "a/2.jpg":
        bucket.put(name, picture_paths[0].read_bytes())
    dataset = stoker.ImageFolder(bucket.url, validation_recipe())
    bucket.put("a/1.jpg", picture_paths[1].read_bytes())
    bucket.delete("a/2.jpg")
    for index in 0, 1:
        with pytest.raises(OSError, match="changed or deleted"):
            list(stoker.DataLoader(dataset, sampler=[index], on_error="skip"))


def test_roots_that_cannot_be_listed(bucket, proxy):
    with pytest.raises(FileNotFoundError, match=f"{bucket.url}/none has no class folders"):
        stoker.ImageFolder(f"{bucket.url}/none")
    with pytest.raises(FileNotFoundError, match="NoSuchBucket"):
        stoker.ImageFolder("s3://no-such-bucket/train")
    with pytest.raises(ValueError, match="cannot be listed"):
        stoker.ImageFolder(f"{proxy.url}/train/")
    with pytest.raises(ValueError, match="cannot be listed"):
        stoker.open_archive(f"{proxy.url}/*.tar")
    with pytest.raises(FileNotFoundError, match="No object matches"):
        stoker.open_archive(f"{bucket.url}/*.tar")


def labelled(source, **options):
    shards = stoker.open_archive(source, **options)
    pictures = stoker.Images(shards["jpg"], training_recipe())
    return stoker.ArrayDataset(pictures, shards["cls"], shards["txt"])


def test_shards_by_range_glob_and_list(bucket, proxy, picture_paths, tmp_path):
    local = tar_shards(picture_paths, tmp_path)
    urls = bucket.put_folder("x", tmp_path)
    bucket.put("x/deeper/0.tar", b"")
    bucket.put("x/._0.tar", b"")
    expected = epoch(labelled(local), 24)
    signed = f"{on_web(bucket.url, proxy)}/x/{{0..1}}.tar?a={{1,2}}"
    for source in (
        f"{bucket.url}/x/{{0..1}}.tar",
        f"{bucket.url}/x/*.tar",
        f"{bucket.url}/*/?.tar",
        urls,
        signed,
    ):
        dataset = labelled(source)
        proxy.reset()
        assert_same(epoch(dataset, 24, num_workers=2, worker_mode="native"), expected)
        # The fields and the samples of one shard are neighbours.
        assert len(proxy.requests) == 2
    with pytest.raises(TypeError, match="may be a secret"):
        pickle.dumps(dataset)
    assert_same(epoch(pickle.loads(pickle.dumps(labelled(urls))), 24), expected)


def test_a_shard_that_fails_or_changes_has_no_bad_samples(bucket, proxy, picture_paths, tmp_path):
    first, second = tar_shards(picture_paths, tmp_path)
    dataset = labelled(url := bucket.put("0.tar", first.read_bytes()))
    proxy.reset(lambda request: Trouble(status=500) if request.method == "GET" else None)
    with pytest.raises(ConnectionError, match=rf"{url}/\d+\.jpg: the server answered 500"):
        epoch(dataset, 12, on_error="skip")
    with pytest.raises(ConnectionError, match=f"{url}: the server answered 500"):
        stoker.open_archive(url)
    proxy.reset()
    bucket.put("0.tar", second.read_bytes())
    with pytest.raises(OSError, match="changed or deleted"):
        epoch(dataset, on_error="skip")


def test_a_zip_of_class_folders(bucket, proxy, folder, tmp_path):
    archive = shutil.make_archive(tmp_path / "data", "zip", folder.parent, folder.name)
    url = bucket.put("data.zip", Path(archive).read_bytes())
    expected = epoch(stoker.ImageFolder(folder, training_recipe()), 24)
    for root in url, f"{url}/{folder.name}", f"{on_web(url, proxy)}?signature=hush":
        dataset = stoker.ImageFolder(root, training_recipe())
        assert_same(epoch(dataset, 24, worker_mode="native"), expected)
        assert "hush" not in f"{dataset!r} {dataset.samples}"
