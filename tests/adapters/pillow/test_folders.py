"""An exact ImageFolder with torch's draws skips Pillow's parser only where nobody can tell."""

import pytest
import torch
from PIL import UnidentifiedImageError
from torch.utils import data
from torchvision import datasets, transforms

import stoker.torch
from stoker.adapters.pillow import files as deferred_files
from stoker.adapters.torchvision import folders


@pytest.fixture
def folder(tmp_path, files):
    (tmp_path / "a").mkdir()
    for name, content in files.items():
        (tmp_path / "a" / f"{name.replace(':', '')}.jpg").write_bytes(content)
    return tmp_path


@pytest.fixture
def reads(monkeypatch):
    found, read = [], deferred_files.read_rgb_jpeg

    def read_rgb_jpeg(*given):
        found.append((pixels := read(*given)) is not None)
        return pixels

    monkeypatch.setattr(deferred_files, "read_rgb_jpeg", read_rgb_jpeg)
    return found


def crop_to_tensor():
    return transforms.Compose([transforms.RandomResizedCrop(40), transforms.ToTensor()])


def compare(dataset):
    torch.manual_seed(0)
    ours = list(stoker.torch.DataLoader(dataset, 4, augmentation="torch"))
    torch.manual_seed(0)
    torch.testing.assert_close(ours, list(data.DataLoader(dataset, 4)), rtol=0, atol=0)


def test_all_kinds_of_file(folder, reads):
    compare(datasets.ImageFolder(folder, crop_to_tensor(), lambda label: label + 3))
    assert (len(reads), sum(reads)) == (16, 4)


def test_a_step_that_could_read_the_metadata_gets_it(folder, reads):
    steps = [transforms.RandomResizedCrop(40), lambda image: len(image.info)]
    compare(datasets.ImageFolder(folder, transforms.Compose(steps)))
    assert not reads


def test_a_damaged_file_raises_pillows_error(folder, files):
    (folder / "a" / "bmp.jpg").write_bytes(files["jpeg"][:-200])
    with pytest.raises(OSError, match="truncated"):
        list(
            stoker.torch.DataLoader(
                datasets.ImageFolder(folder, crop_to_tensor()), augmentation="torch"
            )
        )


@pytest.mark.parametrize(
    ("marker", "content"),
    [
        (0xE0, b"JFIF"),
        (0xE2, b"ICC_PROFILE\0\1"),
        (0xED, b"Photoshop 3.0\x008BIM\x03\xed"),
        (0xEE, b"Adobe"),
    ],
)
def test_damaged_metadata_raises_pillows_error(folder, files, marker, content):
    segment = bytes([0xFF, marker, 0, len(content) + 2]) + content
    (folder / "a" / "bmp.jpg").write_bytes(files["jpeg"][:2] + segment + files["jpeg"][2:])
    dataset = datasets.ImageFolder(folder, crop_to_tensor())
    for loader in data.DataLoader(dataset), stoker.torch.DataLoader(dataset, augmentation="torch"):
        with pytest.raises(UnidentifiedImageError):
            list(loader)


def test_a_recipe_is_examined_once_until_it_is_edited(folder, monkeypatch):
    recipes, lower = [], folders.lower
    monkeypatch.setattr(folders, "lower", lambda *given: recipes.append(given) or lower(*given))
    dataset, seen = datasets.ImageFolder(folder, crop_to_tensor()), []
    for at, _ in enumerate(stoker.torch.DataLoader(dataset, augmentation="torch")):
        if at == 3:
            dataset.transform.transforms.insert(0, lambda image: seen.append(image.info) or image)
    assert len(recipes) == 2
    assert sum("jfif" in info for info in seen) == 3
