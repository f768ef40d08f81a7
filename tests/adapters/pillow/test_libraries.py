"""Datasets that other libraries build give torch's batches, with their pictures deferred."""

import io
import random
import shutil
import tarfile

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils import data
from torchvision import transforms
from torchvision.datasets import ImageNet

from stoker.torch import DataLoader
from tests.adapters.pillow.conftest import encoded
from tests.support import picture, training_recipe
from tests.torch.comparing import assert_same

pytestmark = [
    pytest.mark.filterwarnings("error:stoker's result"),
    pytest.mark.usefixtures("unverified"),
]
with_and_without_workers = pytest.mark.parametrize("workers", [0, 2])


def seeded_epoch(loader):
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(3)
    return list(loader)


def check(dataset, workers=0, pictures=24, **options):
    """Returns the notes on pictures that were held back."""
    loader = DataLoader(dataset, 5, num_workers=workers, **options)
    expected = seeded_epoch(data.DataLoader(dataset, 5, num_workers=workers, **options))
    assert_same(seeded_epoch(loader), expected)
    assert loader.stats().deferred == pictures
    return list(loader.stats().not_deferred)


@pytest.fixture
def paths(folder):
    return sorted(folder.glob("*/*"))


@pytest.fixture
def recipe():
    return training_recipe(module=transforms)


@pytest.fixture
def shards(paths, tmp_path):
    names = [str(tmp_path / f"{part}.tar") for part in range(2)]
    for part, name in enumerate(names):
        with tarfile.open(name, "w") as archive:
            for number, path in enumerate(paths[part::2]):
                archive.add(path, f"{part}-{number}{path.suffix}")
    return names


@with_and_without_workers
@pytest.mark.parametrize("streams", [False, True])
def test_hugging_face(paths, recipe, streams, workers):
    datasets = pytest.importorskip("datasets")
    # A cell holds either a file's name or its bytes.
    cells = [str(path) for path in paths[:12]] + [path.read_bytes() for path in paths[12:]]
    features = datasets.Features({"image": datasets.Image()})
    table = datasets.Dataset.from_dict({"image": cells}, features)

    def prepare(rows):
        return {"image": [recipe(image.convert("RGB")) for image in rows["image"]]}

    if streams:
        dataset = table.to_iterable_dataset(2).map(prepare, batched=True, batch_size=1)
    else:
        dataset = table.with_transform(prepare)
    assert not check(dataset, workers)


@with_and_without_workers
def test_webdataset(shards, recipe, workers):
    webdataset = pytest.importorskip("webdataset")
    pictures = webdataset.WebDataset(shards, shardshuffle=False).decode("pil").to_tuple("jpg;png")
    assert not check(pictures.map_tuple(recipe), workers)


@with_and_without_workers
@pytest.mark.parametrize(
    "options",
    [
        {"is_training": False},
        {"is_training": True, "auto_augment": "rand-m9-mstd0.5-inc1", "re_prob": 0.5},
        {"is_training": True, "interpolation": "random", "use_prefetcher": True},
    ],
)
def test_timm(folder, options, workers):
    timm = pytest.importorskip("timm.data")
    dataset = timm.ImageDataset(str(folder), transform=timm.create_transform(32, **options))
    assert not check(dataset, workers, shuffle=True)


@with_and_without_workers
def test_imagenet(folder, recipe, tmp_path, workers):
    shutil.copytree(folder, tmp_path / "train")
    names = {path.name: (path.name.upper(),) for path in folder.iterdir()}
    torch.save((names, []), tmp_path / "meta.bin")
    assert not check(ImageNet(tmp_path, transform=recipe), workers, shuffle=True)


def test_pictures_in_a_shuffle_buffer_are_reported(shards, recipe):
    webdataset = pytest.importorskip("webdataset")
    pictures = webdataset.WebDataset(shards, shardshuffle=False).decode("pil").to_tuple("jpg;png")
    (note,) = check(pictures.shuffle(24, seed=1).map_tuple(recipe))
    assert "shuffle buffer" in note


class Edited(data.Dataset):
    def __init__(self, file, edit):
        self.file, self.edit = file, edit

    def __len__(self):
        return 24

    def __getitem__(self, index):
        return np.array(self.edit(Image.open(io.BytesIO(self.file))))


def two_frames():
    second = picture(2, 64, 64)
    return encoded(picture(1, 64, 64), "MPO", save_all=True, append_images=[second])


def test_a_phones_jpeg_with_a_second_picture_is_deferred():
    assert not check(Edited(two_frames(), lambda image: image.resize((9, 9))))


@pytest.mark.parametrize("loads_first", [False, True])
def test_the_second_picture_of_such_a_jpeg(loads_first):
    def second(image):
        if loads_first:
            image.load()
        image.seek(1)
        return image

    check(Edited(two_frames(), second), pictures=24 * loads_first)


def test_a_paste_on_a_read_only_canvas(files):
    def framed(image):
        canvas = Image.new("RGB", (99, 99))
        canvas.readonly = 1
        canvas.paste(image)
        return canvas

    check(Edited(files["jpeg"], framed))


def test_asking_for_a_palette_that_is_not_there_forces_nothing(files):
    assert not check(Edited(files["jpeg"], lambda image: image.getpalette() or image))


def test_a_picture_in_a_traceback_is_not_reported(files):
    loader = DataLoader(Edited(files["jpeg"], lambda image: image.copy().crop((9, 9, 0, 0))))
    with pytest.raises(ValueError, match="less than"):
        list(loader)
    assert loader.stats().deferred == 1 and not loader.stats().not_deferred
