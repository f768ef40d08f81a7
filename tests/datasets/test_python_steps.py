"""What a step of the user's gets from a folder."""

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image, ImageOps

import stoker
import stoker.torch
from stoker import transforms as T
from tests.support import assert_same, picture, run_python

v1 = torchvision.transforms
ORIENTATION = 0x0112


@pytest.fixture(scope="module")
def turned(tmp_path_factory):
    root = tmp_path_factory.mktemp("turned")
    (root / "é").mkdir()
    for code in range(1, 9):
        exif = Image.Exif()
        exif[ORIENTATION] = code
        for suffix in ("jpg", "png", "webp", "tif"):
            picture(code, 30, 20).save(
                root / "é" / f"{code}.{suffix}", exif=exif, icc_profile=b"profile"
            )
    return root


def upright(module):
    return module.Compose([ImageOps.exif_transpose, module.Resize((9, 9)), module.ToTensor()])


@pytest.mark.parametrize(
    "options",
    [{}, {"cache": "1MB"}, {"num_workers": 2}, {"num_workers": 2, "worker_mode": "thread"}],
    ids=str,
)
@pytest.mark.parametrize("module", [stoker, torchvision.datasets])
def test_a_first_step_sees_the_exif_data(turned, module, options):
    expected = torch.utils.data.DataLoader(torchvision.datasets.ImageFolder(turned, upright(v1)), 5)
    loader = stoker.torch.DataLoader(module.ImageFolder(turned, upright(v1)), 5, **options)
    assert str(loader.explain()).startswith("Partly native")
    for _ in range(2):
        assert_same(list(loader), list(expected))


def test_a_sample_without_a_transform_has_the_files_metadata(turned):
    ours, theirs = stoker.ImageFolder(turned), torchvision.datasets.ImageFolder(turned)
    for index, (path, _) in enumerate(ours.samples):
        expected = theirs[index][0]
        for image in (ours[index][0], ours.loader(path)):
            assert_same(*(np.asarray(ImageOps.exif_transpose(each)) for each in (image, expected)))
            assert path.endswith("tif") or image.info["icc_profile"] == b"profile"


@pytest.mark.parametrize("mode", ["RGB", "L", "RGBA"])
def test_a_picture_is_turned_once(turned, mode):
    by_step, by_option, by_both = (
        list(stoker.DataLoader(stoker.ImageFolder(turned, recipe, mode=mode, **options), 32))
        for recipe, options in [
            (upright(T), {}),
            (T.Compose(upright(T).transforms[1:]), {"exif_orientation": True}),
            (upright(T), {"exif_orientation": True}),
        ]
    )
    assert_same(by_step, by_option)
    assert_same(by_step, by_both)


def test_parts_of_different_kinds_share_a_step(turned):
    paths = sorted(turned.glob("*/6.*"))
    encoded = stoker.Ragged.from_sequences(path.read_bytes() for path in paths)
    for other in (stoker.Images(paths, np.shape, mode="L"), stoker.Images(encoded, np.shape)):
        both = stoker.ConcatDataset([stoker.Images(paths, np.shape), other])
        assert [tuple(each) for each in stoker.DataLoader(both, None)] == list(both)


def poke(image):
    image.load()[0, 0] = 0
    return image


@pytest.mark.parametrize("mode", ["RGB", "L", "RGBA", "I;16"])
@pytest.mark.parametrize("leading", [[], [T.Resize((4, 4))], [poke, T.Resize((4, 4))]], ids=len)
def test_a_step_may_write_to_its_picture(folder, mode, leading):
    dataset = stoker.ImageFolder(folder, T.Compose([*leading, poke, T.PILToTensor()]), mode=mode)
    assert not next(iter(stoker.DataLoader(dataset)))[0][..., 0, 0].any()


def test_other_formats_keep_the_plan_native_and_let_the_process_end(tmp_path):
    for suffix in ("bmp", "gif", "tif", "jpg"):
        picture(0, 300, 300).save(tmp_path / f"picture.{suffix}")
    script = """
        import pathlib, sys, stoker
        pictures = stoker.Images(sorted(pathlib.Path(sys.argv[1]).iterdir()) * 500)
        batches = iter(stoker.DataLoader(pictures, 64, num_workers=4, worker_mode="native"))
        print(next(batches).shape)
    """
    assert run_python(script, tmp_path) == "(64, 300, 300, 3)"


@pytest.mark.parametrize("workers", [0, 2])
def test_unequal_sizes_after_a_python_step_name_two_files(folder, workers):
    dataset = stoker.ImageFolder(folder, T.Compose([lambda image: image, T.ToTensor()]))
    loader = stoker.DataLoader(stoker.Subset(dataset, [1, 1, 0]), 3, num_workers=workers)
    with pytest.raises(RuntimeError, match=r"(?s)0 is sample 0 .*12\.jpg.*2 is sample 2 .*0\.jpg"):
        list(loader)
