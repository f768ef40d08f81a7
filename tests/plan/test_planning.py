import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from torch.utils import data

import stoker
import stoker.torch
from stoker import transforms as T
from tests.support import assert_same, run_python, seeded, training_recipe, validation_recipe


def one_by_one(dataset, batch_size):
    samples = [dataset[index] for index in range(len(dataset))]
    return [
        stoker.default_collate(samples[start : start + batch_size])
        for start in range(0, len(samples), batch_size)
    ]


def subsets(dataset):
    indices = st.lists(st.integers(-len(dataset), len(dataset) - 1), min_size=1, max_size=9)
    return (indices | indices.map(np.array) | st.just(range(0, len(dataset), 2))).map(
        lambda chosen: stoker.Subset(dataset, chosen)
    )


plain = st.builds(
    lambda kind, start, length: kind(
        np.arange(start, start + length), np.full((length, 2), start, "f4")
    ),
    st.sampled_from([stoker.ArrayDataset, stoker.TensorDataset]),
    st.integers(0, 999),
    st.integers(1, 9),
)
nestings = st.recursive(
    plain,
    lambda inner: (
        inner.flatmap(subsets) | st.lists(inner, min_size=1, max_size=3).map(stoker.ConcatDataset)
    ),
    max_leaves=6,
)


@given(
    nestings,
    st.sampled_from(
        [
            lambda d: d,
            lambda d: stoker.StackDataset(d, d),
            lambda d: stoker.StackDataset(a=d, b=stoker.Subset(d, range(len(d))[::-1])),
        ]
    ),
    st.integers(0, 2),
)
def test_any_nesting_of_wrappers_stays_native(dataset, stack, workers):
    loader = stoker.DataLoader(stack(dataset), 4, num_workers=workers, worker_mode="native")
    assert_same(list(loader), one_by_one(loader.dataset, 4))


def test_folders_with_different_transforms_stay_native_together(folder):
    other = T.Compose([T.Resize((32, 32)), T.ToTensor()])
    dataset = stoker.Subset(
        stoker.ImageFolder(folder, validation_recipe()) + stoker.ImageFolder(folder, other),
        range(18, 30),
    )
    assert_same(list(stoker.DataLoader(dataset, 5, worker_mode="native")), one_by_one(dataset, 5))


class Negated(stoker.ArrayDataset):
    def __getitem__(self, index):
        return (-super().__getitem__(index)[0],)


class Forwarding:
    def __init__(self, inner):
        self.inner = inner

    def __getattr__(self, name):
        return getattr(self.inner, name)

    def __len__(self):
        return len(self.inner)

    def __getitem__(self, index):
        return self.inner[index][0] + 1


ROWS = np.arange(5)


@pytest.mark.parametrize(
    ("dataset", "cause"),
    [
        (Negated(ROWS), "subclass of ArrayDataset"),
        (stoker.Subset(Negated(ROWS), [1, 0]), "subclass of ArrayDataset"),
        (Forwarding(stoker.Subset(stoker.ArrayDataset(ROWS), [1, 0])), "Forwarding"),
        (stoker.ArrayDataset(ROWS) + stoker.ArrayDataset(ROWS / 2), "dtype"),
        (stoker.ArrayDataset(ROWS, transform=lambda sample: {"twice": 2 * sample[0]}), "transform"),
        (stoker.Subset(stoker.ArrayDataset(ROWS), {0: 3, 1: 2}), "dict"),
    ],
)
def test_the_users_code_is_never_bypassed(dataset, cause):
    loader = stoker.DataLoader(dataset, 3)
    assert not loader.explain().native and cause in str(loader.explain())
    assert_same(list(loader), one_by_one(dataset, 3))
    with pytest.raises(ValueError, match=cause):
        iter(stoker.DataLoader(dataset, worker_mode="native"))


def test_a_patched_class_is_noticed(monkeypatch):
    original = stoker.ArrayDataset.__getitem__
    loader = stoker.DataLoader(stoker.ArrayDataset(ROWS), 5)
    assert loader.explain().native
    monkeypatch.setattr(
        stoker.ArrayDataset, "__getitem__", functools.wraps(original)(lambda self, index: 7)
    )
    assert next(iter(loader)).tolist() == [7] * 5


def test_edits_between_epochs_take_effect(folder):
    dataset = stoker.ImageFolder(folder, validation_recipe())
    loader = stoker.DataLoader(dataset, 99, num_workers=2, worker_mode="native")
    assert next(iter(loader))[0].shape == (24, 3, 32, 32)
    dataset.transform.transforms[1].size = (8, 9)
    dataset.targets[0] = 5
    assert_same(list(loader), one_by_one(dataset, 99))
    assert next(iter(loader))[1][0] == 0
    dataset.imgs[:] = [(path, 7) for path, _ in dataset.samples[:3]]
    images, labels = next(iter(loader))
    assert images.shape == (3, 3, 8, 9) and labels.tolist() == [7, 7, 7]


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    "python", ["collate_fn", "worker_init_fn", "target_transform", "step", "thread"]
)
def test_python_in_a_plan_leaves_the_augmentation_as_it_is(folder, workers, python):
    def build(dataset, **options):
        return stoker.DataLoader(
            dataset, 5, True, num_workers=workers, generator=seeded(), **options
        )

    expected = list(build(stoker.ImageFolder(folder, training_recipe()), worker_mode="native"))
    dataset = stoker.ImageFolder(
        folder, training_recipe(), int if python == "target_transform" else None
    )
    if python == "step":
        dataset.transform.transforms.insert(2, lambda picture: picture.copy())
    options = {
        "collate_fn": {"collate_fn": lambda s: stoker.default_collate(s)},
        "worker_init_fn": {"worker_init_fn": abs},
        "thread": {"worker_mode": "thread"},
    }
    loader = build(dataset, **options.get(python, {}))
    assert "native: field sample[0]: pictures" in str(loader.explain())
    assert_same(list(loader), expected)


def test_the_frameworks_seeding_hooks_leave_a_plan_native():
    from lightning.fabric.utilities.seed import pl_worker_init_function
    from transformers.trainer_utils import seed_worker

    def mode(hook):
        return (
            stoker.DataLoader(stoker.ArrayDataset(ROWS), num_workers=1, worker_init_fn=hook)
            .explain()
            .worker_mode
        )

    assert mode(functools.partial(pl_worker_init_function, rank=0)) == mode(seed_worker) == "native"
    assert mode(functools.wraps(seed_worker)(lambda worker: None)) == "process"


def test_cores_are_shared_among_local_ranks(monkeypatch):
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4096")
    assert stoker.DataLoader(stoker.ArrayDataset(ROWS)).explain().workers == 1


def test_tensors_are_native_from_the_first_plan():
    code = """
        import stoker, torch
        print(stoker.DataLoader(stoker.TensorDataset(torch.arange(3))).explain().native)
    """
    assert run_python(code) == "True"


@pytest.mark.parametrize("dataset", [np.eye(3), data.Subset(np.eye(3), [2, 0])])
def test_python_code_gets_the_rows_of_a_bare_array_as_under_torch(dataset):
    loader = stoker.torch.DataLoader(dataset, 3, collate_fn=list)
    assert loader.explain().layout is not None
    assert_same(list(loader), list(data.DataLoader(dataset, 3, collate_fn=list)))
    assert "tensor" not in repr(list(loader))
