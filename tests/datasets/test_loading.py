import pickle
import re

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image

import stoker
from stoker import transforms as T
from tests.support import (
    SHARED,
    assert_same,
    make_folder,
    seeded,
    training_recipe,
    validation_recipe,
)


@pytest.mark.parametrize("source", ["made", "photos"])
def test_the_validation_recipe_gives_torchvisions_floats(folder, source):
    root = folder if source == "made" else SHARED / "photos"
    if not root.exists():
        pytest.skip("the photos are not here")
    theirs = torchvision.datasets.ImageFolder(root, validation_recipe(224, torchvision.transforms))
    ours = stoker.ImageFolder(root, validation_recipe(224))
    expected = torch.utils.data.DataLoader(
        theirs, 16, True, generator=torch.Generator().manual_seed(0)
    )
    loader = stoker.DataLoader(
        ours, 16, True, num_workers=2, generator=seeded(), worker_mode="native"
    )
    for batch, other in zip(loader, expected, strict=True):
        assert_same(batch, other)
    assert_same(pickle.loads(pickle.dumps(ours))[5], theirs[5])


def test_a_sample_without_a_transform_is_a_pil_image(folder):
    ours, theirs = stoker.ImageFolder(folder)[3][0], torchvision.datasets.ImageFolder(folder)[3][0]
    assert (ours.mode, ours.size, ours.tobytes()) == (theirs.mode, theirs.size, theirs.tobytes())


@pytest.mark.parametrize("mode", ["RGB", "L", "RGBA"])
def test_every_source_gives_the_same_pictures(folder, mode):
    dataset = stoker.ImageFolder(folder, T.Resize((20, 30)), mode=mode)
    paths = [path for path, _ in dataset.samples]
    expected = np.stack(
        [
            Image.open(path).convert(mode).resize((30, 20), Image.Resampling.BILINEAR)
            for path in paths
        ]
    )
    encoded = stoker.Ragged.from_sequences(open(path, "rb").read() for path in paths)  # noqa: SIM115
    columns = [
        stoker.Images(source, T.Resize((20, 30)), mode=mode)
        for source in (paths, np.array(paths), encoded)
    ]
    for each in (dataset, *map(stoker.ArrayDataset, [*columns, stoker.Images(expected)])):
        assert_same(next(iter(stoker.DataLoader(each, 99, worker_mode="native")))[0], expected)
    assert_same(next(iter(stoker.DataLoader(columns[0].astype("f2"), 99))), expected.astype("f2"))


@pytest.mark.parametrize("channels", [(), (3,), (4,)])
@pytest.mark.parametrize("mode", ["RGB", "L", "RGBA"])
def test_arrays_are_converted_as_pillow_does(channels, mode):
    pixels = np.random.default_rng(0).integers(0, 256, (3, 5, 6, *channels), np.uint8)
    expected = np.stack([Image.fromarray(each).convert(mode) for each in pixels])
    assert_same(next(iter(stoker.DataLoader(stoker.Images(pixels, mode=mode), 3))), expected)


@pytest.mark.parametrize(
    ("source", "error"),
    [
        ("a.jpg", TypeError),
        (None, TypeError),
        ([b"\xff\xd8\xff\xe0\0"], TypeError),
        (["a.jpg", float("nan")], TypeError),
        (np.ones((2, 3, 3)), ValueError),
        (np.ones((2, 3, 8, 8), "u1"), ValueError),
    ],
)
def test_bad_sources(source, error):
    with pytest.raises(error, match=r"path|uint8"):
        stoker.Images(source)


@pytest.mark.parametrize("workers", [0, 2])
def test_unequal_sizes_name_two_files(folder, workers):
    with pytest.raises(RuntimeError, match=r"sample 0 \(.*ant.0\.jpg\).*sample 1 \(.*12\.jpg\)"):
        list(stoker.DataLoader(stoker.ImageFolder(folder, T.ToTensor()), 8, num_workers=workers))


BAD = {2: "vanished", 3: "empty", 9: "text", 10: "truncated"}


class Subclassed(stoker.ImageFolder):
    pass


@pytest.fixture(params=[stoker.ImageFolder, Subclassed], ids=["native", "python"])
def spoilt(request, tmp_path):
    """A dataset whose labels are its indices, and whose BAD samples are."""
    dataset = request.param(make_folder(tmp_path, 12, "abcdefghijkl"), validation_recipe())
    for index, fault in BAD.items():
        path = tmp_path / dataset.samples[index][0]
        path.write_bytes({"text": b"<html>", "truncated": path.read_bytes()[:-900]}.get(fault, b""))
        if fault == "vanished":
            path.unlink()
    assert stoker.DataLoader(dataset).explain().native == (request.param is stoker.ImageFolder)
    return dataset


@pytest.mark.parametrize("workers", [0, 2])
def test_bad_files_name_path_and_index_and_the_epoch_goes_on(spoilt, workers):
    batches = iter(stoker.DataLoader(spoilt, num_workers=workers))
    for index, (path, _) in enumerate(spoilt.samples):
        if index not in BAD:
            assert next(batches)[1] == index
            continue
        with pytest.raises(
            FileNotFoundError if BAD[index] == "vanished" else OSError, match=f"sample {index}"
        ) as caught:
            next(batches)
        assert path in str(caught.value)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    ("on_error", "expected"),
    [
        ("skip", [[0, 1], [4, 5], [6, 7], [8], [11]]),
        ("replace", [[0, 1], [4, 4], [4, 5], [6, 7], [8, 8], [11, 11]]),
    ],
)
def test_skip_and_replace(spoilt, workers, on_error, expected):
    loader = stoker.DataLoader(spoilt, 2, num_workers=workers, on_error=on_error, max_errors=4)
    with pytest.warns(UserWarning, match=r"loader\.errors") as caught:
        epochs = [list(loader), list(loader)]
    assert [each.category for each in caught].count(UserWarning) == 4
    for batches in epochs:
        assert_same(
            batches,
            [stoker.default_collate([spoilt[index] for index in batch]) for batch in expected],
        )
    assert [(bad.index, bad.path) for bad in loader.errors] == [
        (index, spoilt.samples[index][0]) for index in BAD
    ]
    assert "empty" in loader.errors[1].cause


@pytest.mark.filterwarnings("ignore:skipped")
def test_too_many_errors(spoilt):
    with pytest.raises(OSError, match=r"4 samples are bad.*max_errors=3"):
        list(stoker.DataLoader(spoilt, on_error="skip", max_errors=3))


def test_bugs_are_not_passed_over(folder):
    class Buggy(list):
        def __getitem__(self, index):
            raise ValueError("a bug")

    for dataset, error in [
        (Buggy([1]), ValueError),
        (stoker.ImageFolder(folder, T.RandomCrop(999)), ValueError),
        (stoker.Subset(stoker.ImageFolder(folder), [99]), IndexError),
    ]:
        with pytest.raises(error):
            list(stoker.DataLoader(dataset, on_error="replace"))


def test_skip_is_refused_under_several_ranks(monkeypatch):
    with pytest.raises(ValueError, match="replace"):
        stoker.DataLoader([1], sampler=stoker.DistributedSampler([1], 2, 0), on_error="skip")
    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(ValueError, match="replace"):
        stoker.DataLoader([1], on_error="skip")


def test_the_pixel_limit_is_pillows(folder, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    with pytest.raises(OSError, match=re.escape("MAX_IMAGE_PIXELS")):
        list(stoker.DataLoader(stoker.ImageFolder(folder, training_recipe())))


def refuse_some(sample):
    if sample[0] in (1, 4, 5):
        raise SyntaxError("broken PNG file") if sample[0] == 1 else OSError("unreadable")
    return sample[0] * 10


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    ("on_error", "expected"),
    [("skip", [[0], [20, 30], [60]]), ("replace", [[0, 0], [20, 30], [60, 60], [60]])],
)
def test_on_error_covers_the_python_steps_of_a_native_dataset(on_error, expected, workers):
    dataset = stoker.ArrayDataset(np.arange(7), transform=refuse_some)
    loader = stoker.DataLoader(dataset, 2, on_error=on_error, num_workers=workers)
    assert loader.explain().layout is not None
    with pytest.warns(UserWarning, match="loader.errors"):
        assert [batch.tolist() for batch in loader] == expected
    assert [sample.index for sample in loader.errors] == [1, 4, 5]


def test_when_no_sample_can_stand_in(tmp_path):
    paths = [tmp_path / f"gone{number}.jpg" for number in range(3)]
    with pytest.raises(OSError, match=r"in its place, such as .*gone2\.jpg: No such file"):
        next(iter(stoker.DataLoader(stoker.Images(paths), 2, on_error="replace")))


@pytest.mark.parametrize("size", [8, "8", "99999999TB", -1, "much"])
def test_a_cache_size_that_makes_no_sense(size):
    with pytest.raises(ValueError, match="8GB"):
        stoker.DataLoader([1], cache=size)


class WholeBatches(list):
    def __getitems__(self, indices):
        if 1 in indices:
            raise OSError("unreadable")
        return {"x": np.array(indices), "y": -np.array(indices)}


@pytest.mark.parametrize(("on_error", "expected"), [("skip", [0, 2]), ("replace", [0, 2, 2])])
def test_on_error_keeps_a_whole_batch_whole(on_error, expected):
    loader = stoker.DataLoader(WholeBatches(range(3)), 3, collate_fn=dict, on_error=on_error)
    with pytest.warns(UserWarning, match="loader.errors"):
        [batch] = loader
    assert batch["x"].tolist() == (-batch["y"]).tolist() == expected


@pytest.mark.filterwarnings("ignore:replaced sample")
def test_the_stand_in_for_a_failed_python_step_follows_the_seed(folder):
    def refuse_one(sample):
        if sample[1] == 2:
            raise OSError("unreadable")
        return sample

    pictures = stoker.Images(sorted(folder.glob("*/*"))[:4], training_recipe())
    dataset = stoker.ArrayDataset(pictures, np.arange(4), transform=refuse_one)
    first, second = (
        list(
            stoker.DataLoader(dataset, 4, on_error="replace", generator=seeded(), num_workers=count)
        )
        for count in (0, 1)
    )
    assert first[0][1].tolist() == [0, 1, 3, 3]
    assert_same(first, second)
