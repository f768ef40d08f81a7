"""An exact ImageFolder with torch's draws skips Pillow's parser only where nobody can tell."""

import pytest
import torch
from torch.utils import data
from torchvision import datasets, transforms

import stoker.torch
from stoker.adapters.pillow import files as deferred_files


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


def compare(dataset):
    torch.manual_seed(0)
    ours = list(stoker.torch.DataLoader(dataset, 4, augmentation="torch"))
    torch.manual_seed(0)
    torch.testing.assert_close(ours, list(data.DataLoader(dataset, 4)), rtol=0, atol=0)


def test_all_kinds_of_file(folder, reads):
    recipe = transforms.Compose([transforms.RandomResizedCrop(40), transforms.ToTensor()])
    compare(datasets.ImageFolder(folder, recipe, lambda label: label + 3))
    assert (len(reads), sum(reads)) == (16, 4)


def test_a_step_that_could_read_the_metadata_gets_it(folder, reads):
    steps = [transforms.RandomResizedCrop(40), lambda image: len(image.info)]
    compare(datasets.ImageFolder(folder, transforms.Compose(steps)))
    assert not reads


def test_a_damaged_file_raises_pillows_error(folder, files):
    (folder / "a" / "bmp.jpg").write_bytes(files["jpeg"][:-200])
    recipe = transforms.Compose([transforms.RandomResizedCrop(40), transforms.ToTensor()])
    with pytest.raises(OSError, match="truncated"):
        list(stoker.torch.DataLoader(datasets.ImageFolder(folder, recipe), augmentation="torch"))
