"""Annotated records in loaders."""

import pickle
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms import v2

import stoker
import stoker.torch
from stoker import transforms as T
from tests.columns.annotations.scenes import assert_equal
from tests.support import assert_same, seeded


def augmenting(module, *first):
    steps = [module.ScaleJitter((40, 40), (0.5, 2)), module.RandomCrop(32, pad_if_needed=True)]
    steps += [module.RandomHorizontalFlip(), module.SanitizeBoundingBoxes(), module.PILToTensor()]
    return module.Compose([*first, *steps])


def fixed(module):
    steps = [module.Resize((40, 50)), module.RandomHorizontalFlip(1), module.CenterCrop(24)]
    return module.Compose([*steps, module.SanitizeBoundingBoxes(), module.PILToTensor()])


def padded(dataset, loader=stoker.DataLoader, **options):
    return loader(dataset, 3, collate_fn=stoker.PadCollate(), generator=seeded(), **options)


@pytest.mark.parametrize("module", [T, v2])
@pytest.mark.parametrize("loader", [stoker.DataLoader, stoker.torch.DataLoader])
def test_batches_hold_the_samples(scenes, module, loader):
    dataset = scenes.dataset(fixed(module))
    batches = loader(dataset, 3, collate_fn=stoker.PadCollate(), num_workers=2)
    assert batches.explain().native
    for start, batch in zip((0, 3), batches, strict=True):
        assert_equal(batch, stoker.PadCollate()([dataset[start + at] for at in range(3)]))
        kind = np.ndarray if loader is stoker.DataLoader else torch.Tensor
        assert {type(field) for field in batch.values()} == {kind}


def test_a_batch_without_any_boxes(scenes):
    dataset = stoker.Subset(scenes.dataset(fixed(T)), [1, 1])
    for collate in (None, stoker.PadCollate()):
        (batch,) = stoker.DataLoader(dataset, 2, collate_fn=collate)
        assert (batch["boxes"].shape, batch["labels"].shape) == ((2, 0, 4), (2, 0))


def test_draws_depend_on_the_seed_alone(scenes):
    dataset = scenes.dataset(augmenting(v2))
    expected = list(padded(dataset))
    unpickled = pickle.loads(pickle.dumps(dataset))
    assert_same(list(padded(unpickled, num_workers=2)), expected)
    for mode in ("thread", "process"):
        assert_same(list(padded(dataset, num_workers=2, worker_mode=mode)), expected)


def test_spawned_workers(scenes):
    dataset = scenes.dataset(augmenting(T))
    options = {"num_workers": 1, "worker_mode": "process", "multiprocessing_context": "spawn"}
    assert_same(list(padded(dataset, **options)), list(padded(dataset)))


@pytest.mark.parametrize("first", [[], [T.Resize((30, 44))]])
@pytest.mark.parametrize("budget", [1 << 24, 9000])
def test_the_cache_changes_nothing(scenes, first, budget):
    dataset = scenes.dataset(augmenting(T, *first))
    cached, plain = padded(dataset, cache=budget), padded(dataset)
    for _ in range(3):
        assert_same(list(cached), list(plain))


def test_pictures_and_masks_come_from_the_cache(scenes):
    loader = padded(scenes.dataset(augmenting(T)), cache=1 << 24)
    list(loader), list(loader)
    assert loader.stats().cache["pixels"].entries == 2 * len(scenes)


def test_resuming(scenes):
    dataset = scenes.dataset(augmenting(T))
    loader, resumed = (padded(dataset, stoker.StatefulDataLoader, shuffle=True) for _ in range(2))
    next(batches := iter(loader))
    resumed.load_state_dict(loader.state_dict())
    assert_same(list(resumed), list(batches))


@pytest.mark.parametrize("first", [[], [dict]])
def test_subsets_and_concatenations_stay_together(scenes, first):
    recipe = v2.Compose([*first, fixed(v2)])
    one, other = (scenes.dataset(recipe) for _ in range(2))
    dataset = stoker.Subset(stoker.Subset(one, [4, 0]) + other, [7, 0, 1])
    loader = padded(dataset)
    assert len(loader.explain().reasons) == len(first)
    assert loader.explain().layout is not None
    assert_equal(next(iter(loader)), stoker.PadCollate()([one[5], one[4], one[0]]))


def test_other_columns_may_stand_between(scenes):
    columns = scenes.columns()
    columns = np.arange(6), columns["mask"], [*"abcdef"], columns["image"]
    dataset = stoker.ArrayDataset(*columns, transform=T.Compose([T.CenterCrop(9), T.ToTensor()]))
    batch = next(iter(stoker.DataLoader(dataset, 2)))
    for field, values in zip(batch, zip(dataset[0], dataset[1], strict=True), strict=True):
        np.testing.assert_array_equal(field, np.stack(values))


def test_a_collate_fn_gets_v2s_types(scenes):
    dataset = scenes.dataset(fixed(v2))
    (sample,) = next(iter(stoker.torch.DataLoader(dataset, collate_fn=list)))
    assert isinstance(sample["mask"], tv_tensors.Mask)
    assert sample["boxes"].canvas_size == (24, 24)
    assert_equal(sample, dataset[0])


def test_torchs_draws_on_request(scenes):
    class Own(torch.utils.data.Dataset):
        def __len__(self):
            return len(scenes)

        def __getitem__(self, index):
            return recipe(scenes.sample(index))

    recipe = augmenting(v2, v2.Resize((33, 35)))
    ours = stoker.torch.DataLoader(scenes.dataset(recipe), collate_fn=list, augmentation="torch")
    assert "step 2, a ScaleJitter" in ours.explain().reasons[0]
    epochs = []
    for loader in (ours, torch.utils.data.DataLoader(Own(), collate_fn=list)):
        torch.manual_seed(3)
        epochs.append([sample for (sample,) in loader])
    for one, other in zip(*epochs, strict=True):
        assert_equal(one, other)


@pytest.mark.parametrize("recipe", [None, fixed(T), T.Compose([dict, fixed(T)])])
def test_a_mask_of_another_size_names_both_files(scenes, recipe):
    columns = scenes.columns() | {"mask": stoker.Masks(scenes.masks[::-1])}
    dataset = stoker.ArrayDataset(columns, transform=recipe)
    for load in (lambda: dataset[0], lambda: next(iter(padded(dataset)))):
        with pytest.raises(OSError, match="need one size") as caught:
            load()
        assert str(scenes.pictures[0]) in str(caught.value)
        assert str(scenes.masks[5]) in str(caught.value)


@pytest.mark.filterwarnings("ignore:.*sample")
@pytest.mark.parametrize(("on_error", "kept"), [("skip", [0, 4]), ("replace", [0, 4, 4])])
def test_a_bad_mask_takes_its_whole_sample(scenes, tmp_path, on_error, kept):
    masks = [shutil.copy(path, tmp_path) for path in scenes.masks]
    (tmp_path / "mask2.png").write_bytes(scenes.masks[2].read_bytes()[:900])
    dataset = stoker.ArrayDataset(
        scenes.columns() | {"mask": stoker.Masks(masks)}, transform=fixed(T)
    )
    (batch,) = padded(stoker.Subset(dataset, [0, 2, 4]), on_error=on_error)
    assert_equal(batch, stoker.PadCollate()([dataset[index] for index in kept]))
    with pytest.raises(OSError, match=r"^\S*mask2\.png"):
        dataset[2]


def test_labels_must_match_their_boxes(scenes):
    columns = scenes.columns() | {"labels": stoker.Ragged.from_sequences([range(9)] * 6)}
    with pytest.raises(OSError, match=r"0\.jpg: the sample has \d boxes, but 9 labels"):
        stoker.ArrayDataset(columns, transform=fixed(T))[0]
    del columns["labels"]
    with pytest.raises(ValueError, match="no field named labels"):
        stoker.ArrayDataset(columns, transform=fixed(T))[0]


def test_a_rearranged_record_is_not_half_transformed(scenes):
    recipe = T.Compose([lambda sample: (sample["image"], sample["mask"]), T.Resize(8)])
    with pytest.raises(TypeError, match="Rearrange the sample in the last step"):
        scenes.dataset(recipe)[0]


def test_a_record_after_a_columns_own_transform(scenes):
    columns = scenes.columns() | {"image": stoker.Images(scenes.pictures, T.Grayscale(3))}
    dataset = stoker.ArrayDataset(columns, transform=fixed(T))
    assert "transform or the astype of an Images" in padded(dataset).explain().reasons[0]
    expected = scenes.dataset(T.Compose([T.Grayscale(3), fixed(T)]))
    assert_same(list(padded(dataset)), list(padded(expected)))


def test_pictures_of_two_modes_get_one_draw(scenes):
    columns = stoker.Images(scenes.pictures), stoker.Images(scenes.pictures, mode="L")
    dataset = stoker.ArrayDataset(*columns, transform=T.RandomCrop(16))
    loader = stoker.DataLoader(dataset, 6)
    assert loader.explain().native
    ((colours, grays),) = loader
    assert_same(np.stack([Image.fromarray(each).convert("L") for each in colours]), grays)


def test_v2_without_annotations_keeps_torchs_draws(scenes):
    columns = stoker.Images(scenes.pictures), stoker.Images(scenes.pictures, mode="L")
    dataset = stoker.ArrayDataset(*columns, transform=v2.Compose([v2.RandomCrop(9), v2.ToImage()]))
    epochs = []
    for loader in (stoker.torch.DataLoader, torch.utils.data.DataLoader):
        torch.manual_seed(0)
        epochs.append(list(loader(dataset, 3)))
    assert_same(*epochs)


def test_an_edited_recipe_shows_at_the_next_batch(scenes):
    dataset = scenes.dataset(fixed(T))
    next(batches := iter(padded(dataset)))
    dataset.transform.transforms[2].size = (8, 8)
    assert next(batches)["mask"].shape == (3, 8, 8)


def test_augmenting_a_picture_apart_from_its_mask_warns(scenes):
    pictures = stoker.Images(scenes.pictures, T.RandomHorizontalFlip())
    with pytest.warns(UserWarning, match="RandomHorizontalFlip.*ArrayDataset"):
        iter(stoker.DataLoader(stoker.ArrayDataset(pictures, stoker.Masks(scenes.masks))))


@pytest.mark.parametrize(("module", "draws"), [(T, "stoker"), (v2, "stoker"), (v2, "torch")])
def test_compare_knows_that_a_record_draws_from_its_own_stream(scenes, module, draws):
    dataset = stoker.Subset(scenes.dataset(augmenting(module)), [0, 2, 3])
    loader = padded(dataset, stoker.torch.DataLoader, augmentation=draws)
    result = stoker.torch.compare(loader, batches=1)
    assert not result.equal and "by design" in str(result)
