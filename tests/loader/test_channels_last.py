"""`channels_last=True` changes the strides of pictures, and nothing else."""

import dataclasses

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms import v2

import stoker
from stoker import transforms as T
from stoker.torch import DataLoader
from tests.support import MEAN, STD, assert_same, make_folder, seeded


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    return sorted(make_folder(tmp_path_factory.mktemp("pictures"), 7).glob("*/*"))


def is_channels_last(batch):
    _, channels, height, width = batch.shape
    strides = (
        batch.stride() if torch.is_tensor(batch) else np.array(batch.strides) // batch.itemsize
    )
    return tuple(strides) == (height * width * channels, 1, width * channels, channels)


def check(dataset, loader=DataLoader, pictures=lambda batch: batch, **options):
    """Returns the plan, once the batches have been found to differ only in their layout."""
    plain, turned = (
        loader(dataset, 3, generator=seeded(), channels_last=choice, **options)
        for choice in (False, True)
    )
    torch.manual_seed(0)
    expected = list(plain)
    torch.manual_seed(0)
    for ours, theirs in zip(turned, expected, strict=True):
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0)
        assert is_channels_last(pictures(ours))
    return turned.explain()


ENDINGS = {
    "bytes": [T.PILToTensor()],
    "floats": [T.ToTensor(), T.Normalize([0.5], [0.2])],
    "doubles": [T.ToImage(), T.ToDtype(torch.float64, scale=True)],
    "halves": [T.ToTensor(), T.ToDtype(torch.float16)],
    "bfloat16": [T.ToImage(), T.ToDtype(torch.bfloat16, scale=True), T.Normalize([0.4], [0.3])],
    "erased": [T.ToTensor(), T.RandomErasing(1, value="random"), T.RandomErasing(1), T.Pad(2, 0.5)],
}


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L"])
@pytest.mark.parametrize("size", [(5, 3), (17, 21), (160, 160)], ids=str)
def test_native_pictures_are_written_that_way(paths, ending, mode, size):
    recipe = T.Compose([T.RandomResizedCrop(size), T.RandomHorizontalFlip(), *ENDINGS[ending]])
    # Three columns look like no picture, so only the last pass can have laid those out.
    plan = check(stoker.Images(paths, recipe, mode=mode), num_workers=2)
    assert plan.native and "then: channels last" in str(plan)


class Photos:
    def __init__(self, paths, transform):
        self.paths, self.transform = paths, transform

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return self.transform(Image.open(self.paths[index]).convert("RGB"))


@pytest.mark.parametrize(
    "ending",
    [
        [T.ToTensor()],
        [v2.ToImage(), v2.ToDtype(torch.bfloat16, scale=True)],
        [v2.PILToTensor()],
        [lambda picture: np.asarray(picture).transpose(2, 0, 1)[:, ::-1]],
    ],
    ids=["planar", "interleaved", "bytes", "strided"],
)
@pytest.mark.parametrize("size", [9, 90])
@pytest.mark.parametrize("workers", [0, 1])
def test_python_datasets(paths, ending, size, workers):
    dataset = Photos(paths, v2.Compose([v2.Resize((size, size + 1)), *ending]))
    check(dataset, num_workers=workers)


@pytest.mark.parametrize("loader", [stoker.DataLoader, DataLoader], ids=["numpy", "torch"])
@pytest.mark.parametrize(
    "options",
    [
        {"num_workers": 2, "worker_mode": "process"},
        {"num_workers": 2, "worker_mode": "thread"},
        {"collate_fn": lambda samples: np.stack(samples)},
        {"batch_transform": lambda batch: np.ascontiguousarray(batch)},
        {"cache": "10MB"},
    ],
    ids=["processes", "threads", "collate_fn", "batch_transform", "cache"],
)
def test_native_pictures_on_other_routes(paths, loader, options):
    recipe = T.Compose([T.RandomResizedCrop(64), T.ToTensor(), T.Normalize(MEAN, STD)])
    check(stoker.Images(paths, recipe), loader, **options)


@pytest.mark.parametrize("side", ["left", "right"])
def test_padded_pictures(paths, side):
    pad = stoker.PadCollate(7, axis=(1, 2), multiple_of=8, side=side, lengths=True)
    options = {"collate_fn": pad, "pictures": lambda batch: batch.values}
    assert check(stoker.Images(paths, T.ToTensor()), **options).native
    check(Photos(paths, T.ToTensor()), **options)


@pytest.mark.parametrize("on_error", ["skip", "replace"])
@pytest.mark.filterwarnings("ignore:.*missing")
def test_bad_files(paths, on_error):
    recipe = T.Compose([T.CenterCrop(20), T.ToTensor()])
    check(stoker.Images([paths[0], "missing.jpg", *paths[1:]], recipe), on_error=on_error)


@pytest.mark.parametrize("order", [1, -1])
def test_parts_that_write_different_layouts(paths, order):
    direct = stoker.Images(paths[:4], T.Compose([T.CenterCrop(20), T.ToTensor()]))
    cast = stoker.Images(paths[:4], T.Compose([T.CenterCrop(20), T.ToImage()])).astype("float32")
    assert check(stoker.ConcatDataset([direct, cast][::order]), num_workers=1).native


@pytest.mark.parametrize("is_native", [True, False])
@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "float64"])
def test_only_arrays_that_look_like_pictures_change(is_native, dtype):
    shapes = {
        **{f"picture {channels}": (channels, 25, 31) for channels in (1, 3, 4)},
        "volume": (8, 8, 8),
        "points": (3, 17, 2),
        "video": (3, 3, 8, 8),
        "interleaved": (8, 8, 3),
        "rows": (3, 8),
    }
    random = np.random.default_rng(0)
    fields = {
        name: random.integers(0, 99, (5, *shape)).astype(dtype) for name, shape in shapes.items()
    }
    fields["classes"] = random.integers(0, 9, (5, 3, 8, 8))
    dataset = stoker.ArrayDataset(fields)
    loader = stoker.DataLoader(dataset if is_native else list(dataset), 5, channels_last=True)
    [batch] = loader
    assert loader.explain().native == is_native
    assert_same(batch, fields)
    for name, field in batch.items():
        assert is_channels_last(field) if "picture" in name else field.flags.c_contiguous, name


def test_the_containers_and_types_of_a_collate_fn_are_kept():
    @dataclasses.dataclass(frozen=True)
    class Batch:
        views: tuple
        masks: torch.Tensor

    pixels = torch.rand(2, 3, 8, 8)
    made = Batch((pixels, tv_tensors.Image(pixels), "name"), tv_tensors.Mask(pixels))
    [batch] = DataLoader([0], collate_fn=lambda _: made, channels_last=True)
    assert list(map(type, batch.views)) == [torch.Tensor, tv_tensors.Image, str]
    assert all(is_channels_last(view) and view.equal(pixels) for view in batch.views[:2])
    assert batch.masks is made.masks and made.views[0] is pixels and pixels.is_contiguous()


def test_a_bad_value():
    with pytest.raises(ValueError, match="channels_last must be True or False"):
        stoker.DataLoader([0], channels_last="yes")
