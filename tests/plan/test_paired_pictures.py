import numpy as np
import pytest
from torch.utils import data
from torchvision import transforms as vision

import stoker
from stoker import Images
from stoker import transforms as T
from tests.support import make_folder

pytestmark = pytest.mark.filterwarnings("error")
PHOTOS = np.random.default_rng(0).integers(0, 256, (8, 16, 16), np.uint8)
CROP = T.RandomCrop(4)


def plan(dataset):
    return stoker.DataLoader(dataset).explain()


@pytest.mark.parametrize(
    "record", [stoker.ArrayDataset, stoker.StackDataset, stoker.TensorDataset, data.StackDataset]
)
@pytest.mark.parametrize(
    "recipes",
    [
        (CROP, CROP),
        (CROP, T.RandomCrop(4)),
        (T.Compose([CROP, T.ToTensor()]), T.Compose([T.Resize(16), CROP])),
        (T.Compose([lambda picture: picture, vision.RandomPerspective()]),) * 2,
        (vision.RandomResizedCrop(4), vision.RandomResizedCrop(4, interpolation=0)),
        (T.RandomResizedCrop(4), T.RandomResizedCrop(4, interpolation=0)),
    ],
)
def test_one_random_step_on_different_pictures(record, recipes):
    with pytest.warns(UserWarning, match="random step Random"):
        plan(record(Images(PHOTOS, recipes[0]), np.arange(8), Images(PHOTOS // 2, recipes[1])))


@pytest.mark.parametrize(
    "recipes",
    [
        (None, None),
        (CROP, None),
        (T.Compose([T.Resize(4), T.RandomHorizontalFlip(1.0), np.asarray]),) * 2,
        (CROP, T.RandomHorizontalFlip()),
    ],
)
def test_recipes_without_a_common_random_step(recipes):
    plan(stoker.ArrayDataset(Images(PHOTOS, recipes[0]), Images(PHOTOS // 2, recipes[1])))


def test_two_views_of_the_same_pictures_draw_apart_without_a_warning():
    [(one, other)] = stoker.DataLoader(
        stoker.ArrayDataset(Images(PHOTOS, CROP), Images(PHOTOS[:], CROP)), 8
    )
    assert (one != other).any()


def test_paths_and_folders(tmp_path):
    photos, masks = (make_folder(tmp_path / name, 3) for name in ("photos", "masks"))
    for source in (
        lambda root: Images(sorted(root.glob("*/*")), CROP),
        lambda root: stoker.ImageFolder(root, CROP),
    ):
        plan(stoker.StackDataset(source(photos), source(photos)))
        with pytest.warns(UserWarning, match="random"):
            plan(stoker.StackDataset(source(photos), source(masks)))


def test_subsets_and_a_transform_that_is_assigned_later():
    photos, masks = Images(PHOTOS), Images(PHOTOS // 2)
    pairs = data.StackDataset(data.Subset(photos, [0, 1]), stoker.Subset(masks, [0, 1]))
    loader = stoker.DataLoader(pairs, 2)
    list(loader)
    photos.transform = masks.transform = CROP
    with pytest.warns(UserWarning, match="random step RandomCrop"):
        list(loader)


def test_a_subclass_beside_a_native_folder(tmp_path):
    class Folder(stoker.ImageFolder):
        pass

    photos, masks = (make_folder(tmp_path / name, 3) for name in ("photos", "masks"))
    plan(stoker.StackDataset(stoker.ImageFolder(photos, CROP), Folder(photos, CROP)))
    with pytest.warns(UserWarning, match="random"):
        plan(stoker.StackDataset(stoker.ImageFolder(photos, CROP), Folder(masks, CROP)))
