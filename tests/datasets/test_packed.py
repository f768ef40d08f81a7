import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from stoker import DataLoader, open_packed
from stoker import transforms as T

# Written by the first release. Users keep their packs, so this one is never written anew.
VERSION_1 = Path(__file__).parent / "version-1.pack"


@pytest.fixture
def pack(tmp_path):
    return shutil.copytree(VERSION_1, tmp_path / "pack")


def test_version_1():
    dataset = open_packed(VERSION_1)
    assert dataset.class_to_idx == {"blue": 0, "rosé": 1}
    assert [(each.size, each.getpixel((0, 0)), label) for each, label in dataset] == [
        ((3, 2), (0, 0, 255), 0),
        ((1, 4), (0, 0, 128), 0),
        ((2, 2), (255, 128, 160), 1),
    ]


def test_transforms_are_set_as_on_a_folder():
    dataset = open_packed(VERSION_1)
    dataset.transform = T.Resize((5, 5))
    assert next(iter(DataLoader(dataset, 3, worker_mode="native")))[0].shape == (3, 5, 5, 3)
    dataset.target_transform = str
    assert list(next(iter(DataLoader(dataset, 3)))[1]) == ["0", "0", "1"]
    assert (dataset[2][0].size, dataset[2][1]) == ((5, 5), "1")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_manifest_that_an_editor_saved(pack, encoding):
    manifest = json.loads((pack / "pack.json").read_text()) | {"note": "ours"}
    text = json.dumps(manifest, indent="\t", ensure_ascii=False, sort_keys=True)
    (pack / "pack.json").write_text(text, encoding, newline="\r\n")
    assert open_packed(pack).classes == ["blue", "rosé"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "version 2, and this stoker reads version 1"),
        ({"version": "1"}, "must be a number"),
        ({"format": "other"}, "does not describe a pack"),
        ({"classes": "ab"}, "must be a list of names"),
        ({"classes": ["a", "a"]}, "same name twice"),
        ({"classes": ["a"]}, "labels beyond the 1 classes"),
    ],
)
def test_a_wrong_manifest(pack, change, message):
    manifest = json.loads((pack / "pack.json").read_text())
    (pack / "pack.json").write_text(json.dumps(manifest | change))
    with pytest.raises(ValueError, match=message):
        open_packed(pack)


@pytest.mark.parametrize("name", ["pack.json", "data.npy", "offsets.npy", "labels.npy"])
def test_an_incomplete_copy(pack, name):
    data = (pack / name).read_bytes()
    for length in (len(data) - 3, 20, 0):
        (pack / name).write_bytes(data[:length])
        with pytest.raises(ValueError, match=name):
            open_packed(pack)
    (pack / name).unlink()
    with pytest.raises(FileNotFoundError, match=f"incomplete one: it has no {name}"):
        open_packed(pack)


def test_labels_of_another_pack(pack):
    np.save(pack / "labels.npy", np.zeros(4, np.int64))
    with pytest.raises(ValueError, match="one int64 for each of the 3 pictures"):
        open_packed(pack)
