"""Native datasets stay native inside Python workers."""

import numpy as np
import pytest
from PIL import Image

import stoker
from stoker import transforms
from tests.execution import kit


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root, rng = tmp_path_factory.mktemp("pictures"), np.random.default_rng(0)
    for index in range(12):
        (root / str(index % 2)).mkdir(exist_ok=True)
        pixels = rng.integers(0, 256, (60, 80, 3), np.uint8)
        Image.fromarray(pixels).save(root / str(index % 2) / f"{index}.jpg")
    return root


def folder(root, **options):
    steps = [transforms.RandomResizedCrop(48), transforms.RandomHorizontalFlip()]
    return stoker.ImageFolder(root, transforms.Compose([*steps, transforms.ToTensor()]), **options)


def epochs(loader):
    return [np.concatenate([batch[0] for batch in loader]) for _ in range(2)]


@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize("python", ["worker_init_fn", "collate_fn", "target_transform"])
def test_augmentation_equals_that_on_native_threads(root, mode, python, persistent):
    def make(dataset, **options):
        generator = stoker.Generator().manual_seed(3)
        return kit.loader(
            dataset, 4, shuffle=True, generator=generator, persistent_workers=persistent, **options
        )

    native = make(folder(root), worker_mode="native")
    if python == "target_transform":
        loader = make(folder(root, target_transform=lambda label: label), **mode)
    else:
        hooks = {"worker_init_fn": abs, "collate_fn": lambda rows: stoker.default_collate(rows)}
        loader = make(folder(root), **{python: hooks[python]}, **mode)
    found = epochs(loader)
    assert np.array_equal(found, epochs(native))
    assert not np.array_equal(*found)
    assert not loader.explain().native
    assert loader.stats().stages["decode"] > 0


def test_the_hook_may_edit_the_dataset(root):
    def hook(_):
        stoker.get_worker_info().dataset.transform.transforms[0] = transforms.CenterCrop(5)

    images, _ = next(iter(kit.loader(folder(root), 4, worker_init_fn=hook)))
    assert images.shape == (4, 3, 5, 5)


def test_threads_keep_the_cache_between_epochs(root):
    batches = [range(6), range(6, 12)]
    loader = kit.loader(folder(root), batch_sampler=batches, worker_mode="thread", cache="50MB")
    epochs(loader)
    assert sum(tier.hit_rate for tier in loader.stats().cache.values()) == 0.5
