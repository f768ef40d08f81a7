"""MixUp and CutMix, against torchvision's v2 at the parameters that stoker drew."""

import collections
import json

import numpy as np
import pytest
import torch
from torch.utils import data
from torchvision import tv_tensors
from torchvision.transforms import v2

import stoker
from stoker import transforms as T
from stoker.torch import DataLoader, StatefulDataLoader
from tests.support import assert_same, make_folder, seeded, training_recipe

CLASSES = 11
PICTURES = torch.rand(CLASSES, 3, 37, 45, generator=torch.Generator().manual_seed(0))
# Each sample has a class of its own, so a mixed label tells the share that was drawn.
LABELS = torch.arange(CLASSES)
ROWS = data.TensorDataset(PICTURES, LABELS)


def either(module=T, **options):
    options = {"num_classes": CLASSES} | options
    return module.RandomChoice([module.MixUp(alpha=0.8, **options), module.CutMix(**options)])


def epoch(dataset, transform, batch_size=4, seed=0, loader=DataLoader, **options):
    generator = seeded(seed)
    return list(
        loader(dataset, batch_size, batch_transform=transform, generator=generator, **options)
    )


def assert_equal(ours, theirs):
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


def drawn(name, seed, batch_size):
    """v2's parameters for each batch. They depend on no value, so markers can bring them out."""
    markers = torch.zeros_like(PICTURES)
    markers[::batch_size] = 1
    transform = getattr(T, name)(num_classes=CLASSES)
    for pictures, _ in epoch(data.TensorDataset(markers, LABELS), transform, batch_size, seed):
        rows, columns = torch.nonzero(pictures[0, 0] == 0, as_tuple=True)
        box = (0,) * 4
        if len(rows):
            box = (*map(int, (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)),)
        yield {"lam": float(pictures[0, 0, 0, 0]), "box": box, "lam_adjusted": 1 - len(rows) / 1665}


def as_v2(name, parameters, *batch):
    transform = getattr(v2, name)(num_classes=CLASSES)
    transform.make_params = lambda _: parameters
    return list(transform(*batch))


@pytest.mark.parametrize("name", ["MixUp", "CutMix"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("channels_last", [False, True])
def test_batches_equal_those_of_v2(name, dtype, channels_last):
    dataset = data.TensorDataset((4 * PICTURES - 2).to(dtype), LABELS)
    for seed in range(4):
        transform = getattr(T, name)(num_classes=CLASSES)
        ours = epoch(dataset, transform, 4, seed, channels_last=channels_last)
        plain = data.DataLoader(dataset, 4)
        for mixed, batch, parameters in zip(ours, plain, drawn(name, seed, 4), strict=True):
            assert_equal(mixed, as_v2(name, parameters, *batch))
            assert mixed[0].is_contiguous() != channels_last


@pytest.mark.parametrize("name", ["MixUp", "CutMix"])
@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16, torch.int64, torch.bool])
def test_labels_that_are_weights_already(name, dtype):
    labels = (3 * PICTURES[:, 0, 0, :CLASSES] - 1).clamp(0).to(dtype)
    [mixed] = epoch(data.TensorDataset(PICTURES, labels), getattr(T, name)(), CLASSES)
    [parameters] = drawn(name, 0, CLASSES)
    assert_equal(mixed, as_v2(name, parameters, PICTURES, labels))


def test_cutmix_takes_bytes_and_any_integer_labels():
    pictures = (255 * PICTURES).byte()
    dataset = data.TensorDataset(pictures, LABELS.to(torch.uint8))
    [mixed], [parameters] = (
        epoch(dataset, T.CutMix(num_classes=CLASSES), 11),
        drawn("CutMix", 0, 11),
    )
    assert_equal(mixed, as_v2("CutMix", parameters, pictures, LABELS))


def test_a_batch_of_one_is_mixed_with_itself():
    for row, (picture, label) in enumerate(epoch(ROWS, either(), 1)):
        torch.testing.assert_close(picture, PICTURES[row : row + 1])
        torch.testing.assert_close(label, torch.eye(CLASSES)[row : row + 1])


class Stream(data.IterableDataset):
    def __iter__(self):
        worker = data.get_worker_info()
        turn, workers = (worker.id, worker.num_workers) if worker else (0, 1)
        return (ROWS[row] for row in range(CLASSES) if row // 2 % workers == turn)


@pytest.mark.parametrize(
    ("dataset", "options"),
    [
        (ROWS, {"num_workers": 2}),
        (ROWS, {"num_workers": 2, "worker_mode": "process"}),
        (ROWS, {"collate_fn": lambda samples: data.default_collate(samples)}),
        (ROWS, {"collate_fn": stoker.PadCollate(axis=(1, 2))}),
        (data.StackDataset(PICTURES, range(CLASSES)), {}),
        (list(ROWS), {}),
        (list(ROWS), {"num_workers": 2, "channels_last": True}),
        (list(ROWS), {"num_workers": 2, "worker_mode": "thread"}),
        (Stream(), {}),
        (Stream(), {"num_workers": 2}),
    ],
)
def test_the_seed_alone_decides_on_every_route(dataset, options):
    assert_equal(epoch(dataset, either(), 2, **options), epoch(ROWS, either(), 2))


def test_arrays_are_mixed_as_tensors_are():
    arrays = stoker.ArrayDataset(PICTURES.numpy(), LABELS.numpy())
    for dataset in (arrays, [arrays[row] for row in range(CLASSES)]):
        assert_same(epoch(dataset, either(), loader=stoker.DataLoader), epoch(ROWS, either()))


def test_batches_seeds_and_epochs_have_draws_of_their_own():
    mixup = T.MixUp(num_classes=CLASSES)
    loader = DataLoader(ROWS, 4, num_workers=1, persistent_workers=True, batch_transform=mixup)
    batches = [*loader, *loader, *epoch(ROWS, mixup, seed=1), *epoch(ROWS, mixup, seed=2)]
    assert len({float(labels.max()) for _, labels in batches}) == 12


@pytest.mark.parametrize("module", [T, v2], ids=["stoker", "v2"])
def test_a_folder_with_mixing_is_native(module, tmp_path, monkeypatch):
    dataset = stoker.ImageFolder(make_folder(tmp_path, 10), training_recipe())
    (tmp_path / "ant" / "3.jpg").write_bytes(b"")
    options = {"num_workers": 2, "on_error": "skip", "worker_mode": "native"}
    plan = DataLoader(dataset, 4, batch_transform=either(module), **options).explain()
    assert plan.native and "then: native: MixUp or CutMix" in str(plan)
    with pytest.warns(UserWarning, match="3.jpg"):
        plain = epoch(dataset, None, **options)
        samples = [sample for batch in plain for sample in zip(*batch, strict=True)]
        expected = epoch(samples, either(), 1, batch_sampler=[[0, 1, 2]])
        monkeypatch.delattr("stoker.transforms.mixer.Mixer.mix")
        assert_equal(epoch(dataset, either(module), **options)[0], expected[0])


@pytest.mark.parametrize(
    "dataset", [ROWS, list(ROWS), Stream()], ids=["native", "Python", "stream"]
)
@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.filterwarnings("ignore:Stream has no state_dict")
def test_resuming_is_exact(dataset, workers):
    def make(seed):
        options = {"num_workers": workers, "shuffle": not isinstance(dataset, Stream)}
        generator = torch.Generator().manual_seed(seed)
        return StatefulDataLoader(
            dataset, 2, batch_transform=either(), generator=generator, **options
        )

    first = make(0)
    batches = iter(first)
    for _ in range(3):
        next(batches)
    state = json.loads(json.dumps(first.state_dict()))
    expected = [*batches, *first]
    resumed = make(1)
    resumed.load_state_dict(state)
    assert_equal([*resumed, *resumed], expected)


def test_the_draws_are_distributed_as_those_of_v2():
    dataset = data.TensorDataset(torch.zeros(3000, 1, 12, 20), torch.arange(3000) % 2)

    def shares(**options):
        steps = [v2.MixUp(alpha=0.3, num_classes=2), v2.CutMix(alpha=2.0, num_classes=2)]
        torch.manual_seed(0)
        batches = epoch(dataset, v2.RandomChoice(steps, [1, 3]), 2, **options)
        return np.sort([labels[0, 0] for _, labels in batches])

    ours, theirs = shares(), shares(augmentation="torch")
    # Kolmogorov and Smirnov's distance, of which 0.07 is passed once in a thousand seeds.
    assert (
        abs(np.searchsorted(ours, theirs, "right") - np.searchsorted(theirs, theirs, "right")).max()
        < 105
    )


@pytest.mark.parametrize("options", [{"augmentation": "torch"}, {"optimize": False}], ids=str)
@pytest.mark.parametrize("workers", [0, 2])
def test_v2_runs_as_written_when_asked(options, workers):
    transform = either(v2)
    ours = DataLoader(ROWS, 4, num_workers=workers, batch_transform=transform, **options)
    assert f"runs as written, since {next(iter(options))}" in str(ours.explain())
    theirs = data.DataLoader(
        ROWS,
        4,
        num_workers=workers,
        collate_fn=lambda batch: transform(data.default_collate(batch)),
    )
    torch.manual_seed(3)
    expected = list(theirs)
    torch.manual_seed(3)
    assert_equal(list(ours), expected)


def test_what_the_core_does_not_know_runs_as_written():
    class Mine(T.MixUp):
        pass

    hooked, skewed = v2.MixUp(num_classes=CLASSES), v2.MixUp(num_classes=CLASSES)
    hooked.register_forward_hook(lambda *_: None)
    skewed._dist = torch.distributions.Beta(2.0, 1.0)
    for transform, reason in [
        (Mine(num_classes=CLASSES), "is Python code"),
        (hooked, "has hooks"),
        (skewed, "distribution of its own"),
        (T.RandomChoice([T.MixUp(num_classes=CLASSES), list], [1, 0]), "holds the function list"),
        (
            T.RandomChoice([T.MixUp(num_classes=CLASSES), T.CutMix()], [1, 0]),
            "differ in num_classes",
        ),
    ]:
        loader = DataLoader(ROWS, 4, batch_transform=transform)
        assert reason in loader.explain().reasons[0]
        assert next(iter(loader))[1].shape == (4, CLASSES)


def test_labels_are_found_by_name_or_by_a_getter():
    [(pictures, labels)] = epoch(ROWS, either(), CLASSES)
    named = data.StackDataset(label_noise=LABELS, Labels=LABELS, image=PICTURES)
    assert_equal(
        epoch(named, either(), CLASSES),
        [{"label_noise": LABELS, "Labels": labels, "image": pictures}],
    )
    nested = data.StackDataset(PICTURES, data.StackDataset(id=LABELS, label=LABELS))
    assert_equal(epoch(nested, either(), CLASSES), [[pictures, {"id": LABELS, "label": labels}]])
    row = collections.namedtuple("Row", "y x")
    transform = either(v2, labels_getter=lambda batch: batch.y)
    [batch] = epoch([row(y, x) for x, y in ROWS], transform, CLASSES)
    assert_equal((batch.x, batch.y), (pictures, labels))


def test_a_call_and_a_collate_fn_keep_their_input():
    pictures, mixup = PICTURES.clone(), T.MixUp(num_classes=CLASSES)
    stoker.manual_seed(0)
    mixed, labels = mixup(tv_tensors.Image(pictures), LABELS)
    assert type(mixed) is tv_tensors.Image
    expected = as_v2("MixUp", {"lam": float(labels[0, 0])}, PICTURES, LABELS)
    assert_equal([mixed.as_subclass(torch.Tensor), labels], expected)
    epoch([0], mixup, collate_fn=lambda _: (pictures, LABELS))
    assert_equal(pictures, PICTURES)


def test_an_edit_shows_in_the_next_batch_without_workers():
    mixup = T.MixUp(num_classes=CLASSES)
    batches = iter(DataLoader(ROWS, 4, batch_transform=mixup))
    next(batches)
    mixup.num_classes = 20
    assert next(batches)[1].shape == (4, 20)


@pytest.mark.parametrize("is_native", [True, False])
@pytest.mark.parametrize(
    ("fields", "transform", "error", "message"),
    [
        ((PICTURES, LABELS), T.MixUp(), ValueError, "num_classes must be given"),
        ((PICTURES, LABELS), T.CutMix(num_classes=3), ValueError, "item 3 has the label 3"),
        ((PICTURES, LABELS - 1), either(), ValueError, "item 0 has the label -1"),
        ((PICTURES, LABELS.float()), either(), ValueError, "must be integers"),
        ((PICTURES, torch.ones(CLASSES, 2)), either(), ValueError, "2 weights, but num_classes"),
        ((PICTURES, PICTURES[:, 0]), either(), ValueError, "shape N or N x classes"),
        ((PICTURES.byte(), LABELS), either(), TypeError, "MixUp needs pictures of floats"),
        ((PICTURES.cfloat(), LABELS), either(), TypeError, "real numbers"),
        ((PICTURES.permute(0, 2, 3, 1), LABELS), either(), ValueError, "look like N x H x W x C"),
        ((PICTURES[:, 0], LABELS), either(), ValueError, "needs pictures of shape"),
        ((PICTURES,), either(), ValueError, "found no labels"),
    ],
)
def test_batches_that_cannot_be_mixed(fields, transform, error, message, is_native):
    dataset = data.TensorDataset(*fields)
    with pytest.raises(error, match=message):
        epoch(dataset if is_native else list(dataset), transform)


def test_masks_are_refused_as_in_v2():
    batch = PICTURES, LABELS, tv_tensors.Mask(PICTURES[:, 0])
    for module, error in ((T, TypeError), (v2, ValueError)):
        with pytest.raises(error, match=r"[mM]ask"):
            epoch([0], module.CutMix(num_classes=CLASSES), collate_fn=lambda _: batch)


@pytest.mark.parametrize(
    "options", [{"alpha": 0}, {"alpha": float("nan")}, {"num_classes": 0}, {"labels_getter": "y"}]
)
def test_bad_arguments(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        T.MixUp(**options)
