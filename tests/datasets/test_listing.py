import os
import pickle
import shutil
import subprocess
import sys
import warnings

import numpy as np
import pytest
import torchvision
from hypothesis import given, settings
from hypothesis import strategies as st

import stoker
from tests.support import assert_same, make_folder, picture, run_python

NAMES = [
    "1",
    "10",
    "2",
    "B",
    "_x",
    "a",
    "a b",
    "a-",
    "a.d",
    "é",
    "\U0001f600",
    "\uffee",
    "\udcff",
    "\udc80z",
]
names = st.sampled_from(NAMES)
files = st.tuples(
    st.lists(names, min_size=1, max_size=3),
    names,
    st.sampled_from([".jpg", ".JPEG", ".Png", ".webp", ".txt"]),
)


def touch(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()


def listing(dataset):
    return (
        dataset.classes,
        dataset.class_to_idx,
        dataset.samples,
        dataset.targets,
        dataset.extensions,
    )


@pytest.fixture
def root(tmp_path):
    return make_folder(tmp_path / "root", 6)


@settings(max_examples=60)
@given(st.lists(files, min_size=1, max_size=25))
def test_classes_and_order_are_torchvisions(tmp_path_factory, files):
    root = tmp_path_factory.mktemp("root")
    for folders, name, extension in files:
        touch(root.joinpath(*folders, name + extension))
    for options in ({}, {"is_valid_file": lambda path: path.endswith("txt")}):
        ours, theirs = (
            m.ImageFolder(root, allow_empty=True, **options) for m in (stoker, torchvision.datasets)
        )
        assert len(ours) == len(theirs)
        assert listing(pickle.loads(pickle.dumps(ours))) == listing(ours) == listing(theirs)


def test_links_are_followed(root, tmp_path):
    (root / "linked").symlink_to(make_folder(tmp_path / "elsewhere", 3))
    (root / "ant" / "alias.jpg").symlink_to(root / "bee" / "1.jpg")
    (root / "ant" / "bees").symlink_to("../bee")
    assert listing(stoker.ImageFolder(f"{root}/")) == listing(
        torchvision.datasets.ImageFolder(f"{root}/")
    )


def test_litter_and_loops_change_nothing(root):
    clean = listing(stoker.ImageFolder(root))
    for name in (
        ".ipynb_checkpoints/a.ipynb",
        "__MACOSX/ant/._0.jpg",
        "ant/._0.jpg",
        ".DS_Store",
        "bee/.DS_Store",
        "._ant",
        "._x.jpg",
    ):
        touch(root / name)
    for name, target in [
        ("ant/up", ".."),
        ("bee/here", "."),
        ("cat/far", "../.."),
        ("again", "."),
        ("cat/knot", "knot"),
    ]:
        (root / name).symlink_to(target)
    with warnings.catch_warnings(action="error"):
        assert listing(stoker.ImageFolder(root)) == clean


@pytest.mark.parametrize("hidden", [".ipynb_checkpoints", "ant/.thumbs"])
def test_a_hidden_folder_of_real_pictures(root, hidden):
    clean = listing(stoker.ImageFolder(root))
    shutil.copytree(root / "bee", root / hidden)
    with pytest.warns(UserWarning, match=f"{hidden}.*skip_hidden=True"):
        assert listing(stoker.ImageFolder(root)) == listing(torchvision.datasets.ImageFolder(root))
    with warnings.catch_warnings(action="error"):
        assert listing(stoker.ImageFolder(root, skip_hidden=True)) == clean


def test_pictures_left_out_are_counted_in_one_warning(root):
    for name in ("ant/a.gif", "bee/b.HEIC", "cat/c.jfif", "loose.jpg", "notes.txt"):
        touch(root / name)
    with pytest.warns(
        UserWarning, match=r": 4; 3 for their extension.*a\.gif.*1 for lying in the root"
    ) as caught:
        assert len(stoker.ImageFolder(root)) == 6
    assert len(caught) == 1


def test_missing_classes_and_files(root):
    with pytest.raises(FileNotFoundError, match=r"(?s)no class folders.*cat.1\.jpg"):
        stoker.ImageFolder(root / "ant")
    with pytest.raises(FileNotFoundError, match="nowhere"):
        stoker.ImageFolder(root / "nowhere")
    (root / "dog").mkdir()
    with pytest.raises(FileNotFoundError, match=r"dog.*allow_empty"):
        stoker.ImageFolder(root)


def test_paths_stay_flat_until_samples_is_touched(root):
    dataset = stoker.ImageFolder(root, stoker.transforms.Resize((4, 4)))
    assert (
        len(list(stoker.DataLoader(dataset))) == len(dataset.targets) == 6 and dataset[-1][1] == 2
    )
    assert "samples" not in vars(dataset)
    assert dataset.imgs is dataset.samples


@pytest.mark.parametrize("module", [stoker, torchvision.datasets])
def test_overrides_are_honoured(root, module):
    class Chosen(module.ImageFolder):
        def find_classes(self, directory):
            return ["cat", "ant"], {"cat": 0, "ant": 1}

    class Reversed(Chosen):
        def make_dataset(self, *arguments, **options):
            return super().make_dataset(*arguments, **options)[::-1]

        def __getitem__(self, index):
            return os.path.basename(self.samples[index][0]), super().__getitem__(index)[1]

    assert Chosen(root).targets == [1, 1, 0, 0]
    names, labels = next(iter(stoker.DataLoader(Reversed(root), 4)))
    assert names == ("5.jpg", "2.jpg", "3.jpg", "0.jpg") and labels.tolist() == [0, 0, 1, 1]


def test_dataset_folder(root):
    ours, theirs = (
        m.DatasetFolder(root, os.path.getsize, ".png", str, float, allow_empty=True)
        for m in (stoker, torchvision.datasets)
    )
    assert list(ours) == list(theirs) != []
    assert "loader" in str(stoker.DataLoader(ours).explain())
    with pytest.raises(ValueError, match="either"):
        stoker.DatasetFolder(root, str)


def test_vision_dataset():
    assert stoker.VisionDataset(transform=abs, target_transform=str).transforms(-1, 2) == (1, "2")
    assert stoker.VisionDataset("~", transforms=divmod).root == os.path.expanduser("~")
    with pytest.raises(ValueError, match="either"):
        stoker.VisionDataset(transforms=divmod, transform=abs)


def test_a_very_deep_tree_does_not_overflow_the_stack(root):
    script = """
        import os, sys, stoker
        os.chdir(sys.argv[1])
        folders = ["ant" + "/d" * depth for depth in range(1, 1900)]
        for folder in folders:
            os.mkdir(folder)
        os.link("ant/0.jpg", f"{folders[-1]}/0.jpg")
        print(len(stoker.ImageFolder(".")))
    """
    try:
        assert run_python(script, root) == "7"
    finally:
        # Python's own removal recurses too.
        subprocess.run(["rm", "-r", root], check=True)


def test_a_loop_through_two_links_ends(root):
    (root / "ant" / "to bee").symlink_to("../bee")
    (root / "bee" / "to ant").symlink_to("../ant")
    assert stoker.ImageFolder(root).targets == [0] * 4 + [1] * 4 + [2] * 2


def test_odd_names_load(tmp_path):
    for number, name in enumerate(NAMES):
        (tmp_path / name).mkdir()
        picture(number, 8, 8).save(tmp_path / name / f"{name}.JPEG", "PNG")
    expected = [np.asarray(image) for image, _ in torchvision.datasets.ImageFolder(tmp_path)]
    loader = stoker.DataLoader(stoker.ImageFolder(tmp_path), len(NAMES), worker_mode="native")
    assert_same(next(iter(loader)), [np.stack(expected), np.arange(len(NAMES))])


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere file names are always Unicode")
def test_accents_where_the_file_system_encoding_is_not_utf_8(tmp_path):
    make_folder(tmp_path, 2, classes=("caf\xe9",))
    code = """
        import os, sys, stoker
        dataset = stoker.ImageFolder(sys.argv[1])
        dataset[0]
        print(sys.getfilesystemencoding(), sum(os.path.exists(path) for path, _ in dataset.samples))
    """
    plain = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert run_python(code, tmp_path, env=os.environ | plain) == "ascii 2"
