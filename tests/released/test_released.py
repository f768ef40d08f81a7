"""What earlier releases offered and stored still works."""

import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

import stoker
from stoker import transforms as T
from tests.released import objects
from tests.support import SHARED, assert_same

CHECK = SHARED / "released" / "check.py"
RELEASES = sorted(Path(__file__).parent.glob("*.zip"))
# The transforms that no release has stored a sample of yet.
UNRELEASED = (
    *("AugMix", "AutoAugment", "AutoAugmentPolicy", "CutMix", "MixUp", "RandomAdjustSharpness"),
    *("RandomAutocontrast", "RandomEqualize", "RandomInvert", "RandomOrder", "RandomPerspective"),
    *("RandomPhotometricDistort", "RandomPosterize", "RandomSolarize"),
    *("RandomIoUCrop", "RandomShortestSize", "RandomZoomOut", "SanitizeBoundingBoxes"),
    *("FiveCrop", "ScaleJitter", "TenCrop", "Views"),
)


@pytest.mark.skipif(not CHECK.exists(), reason="the releases' records are not beside the checkout")
@pytest.mark.timeout(600)
def test_the_interface_batches_and_states_of_every_release():
    result = subprocess.run([sys.executable, CHECK], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.fixture(params=RELEASES, ids=lambda path: path.stem)
def stored(request, tmp_path):
    """Loads one of a release's pickles. The files that it names are in `tmp_path`."""
    if np.__version__ == "1.26.0":
        pytest.skip("this NumPy cannot load the arrays that NumPy 2 pickled")
    objects.write_files(tmp_path)
    with zipfile.ZipFile(request.param) as archive:
        yield lambda member: objects.loads(archive.read(member), tmp_path)


@pytest.fixture
def old_and_new(stored, tmp_path):
    """A release's object, and the same one made today."""

    def pair(group, name):
        old, new = stored(f"{group.__name__}/{name}"), group(tmp_path)[name]()
        assert type(old) is type(new)
        return old, new

    return pair


def each_of(group):
    return pytest.mark.parametrize("name", group(Path()))


def epochs(dataset, **options):
    torch.manual_seed(0)
    loader = stoker.DataLoader(dataset, 4, generator=objects.seeded(0), **options)
    return loader.explain().native, [*loader, *loader]


@each_of(objects.datasets)
def test_datasets(old_and_new, name):
    old, new = old_and_new(objects.datasets, name)
    assert len(old) == len(new)
    assert_same(epochs(old), epochs(new))
    assert_same(*(epochs(each, collate_fn=len) for each in (old, new)))


def test_every_transform_has_a_sample():
    assert set(objects.transforms(None)) == set(T.__all__) - {"InterpolationMode", *UNRELEASED}


@each_of(objects.transforms)
def test_transforms(old_and_new, name):
    needs_tensor = name in ("ConvertImageDtype", "Normalize", "RandomErasing", "ToDtype")

    def results(step):
        recipe = T.Compose([T.ToTensor(), step] if needs_tensor else [step])
        pictures = stoker.Images(objects.PIXELS, recipe)
        stoker.manual_seed(0)
        return repr(step), [np.asarray(each) for each in pictures], epochs(pictures)

    assert_same(*map(results, old_and_new(objects.transforms, name)))


@pytest.mark.filterwarnings("ignore:DistributedSampler repeats")
@each_of(objects.samplers)
def test_samplers(old_and_new, name):
    old, new = old_and_new(objects.samplers, name)
    assert [len(old), *old, *old] == [len(new), *new, *new]


@each_of(objects.loaders)
def test_loaders(old_and_new, name):
    old, new = old_and_new(objects.loaders, name)
    assert_same([list(old), list(old)], [list(new), list(new)])
    assert old.stats().batches > 0
    if hasattr(new, "state_dict"):
        new.load_state_dict(old.state_dict())
        assert_same(list(old), list(new))


def test_a_generator(old_and_new):
    old, new = (
        list(stoker.RandomSampler(range(50), generator=generator))
        for generator in old_and_new(objects.others, "Generator")
    )
    assert old == new


def test_pad_collate(stored):
    padded = stored("others/PadCollate")([[5], [6, 7, 8]])
    assert padded.values.tolist() == [[5, -1, -1, -1], [6, 7, 8, -1]]
    assert padded.lengths.tolist() == [1, 3]


@pytest.mark.parametrize("name", ["Padded", "Padded on the left"])
def test_padded(old_and_new, name):
    old, new = old_and_new(objects.others, name)
    assert_same([*old, old.mask], [*new, new.mask])


def test_reports(stored, tmp_path):
    bad, stats, tuning = (stored(f"others/{name}") for name in ("BadSample", "Stats", "Tuning"))
    assert (bad.index, bad.path) == (1, str(tmp_path / "gone.png"))
    assert (stats.samples, stats.cache["pixels"].entries) == (1, 1)
    assert str(stats).endswith(stats.verdict)
    assert stoker.DataLoader([1], **tuning).num_workers == tuning.best.num_workers
    assert "<- best" in str(tuning)
