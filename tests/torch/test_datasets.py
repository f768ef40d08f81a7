import pickle
import struct

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils import data
from torchvision import datasets, models, transforms
from torchvision.transforms import v2

import stoker
from stoker.torch import DataLoader
from tests.support import run_python
from tests.torch.comparing import assert_same, check_against_torch, run

ROWS = data.TensorDataset(torch.arange(30.0).view(3, 10).T, torch.arange(10))
MEAN, STD = (0.5, 0.4, 0.3), (0.2, 0.3, 0.4)
V1 = transforms.Compose(
    [
        transforms.Resize(28),
        transforms.CenterCrop(24),
        transforms.ToTensor(),
        transforms.Normalize(MEAN, STD),
    ]
)
V2 = v2.Compose(
    [v2.Resize((20, 24)), v2.ToImage(), v2.ToDtype(torch.float32, True), v2.Normalize(MEAN, STD)]
)


@pytest.fixture(params=[datasets.CIFAR10, datasets.CIFAR100])
def cifar(request, tmp_path, monkeypatch):
    kind, random = request.param, np.random.default_rng(0)
    folder = tmp_path / kind.base_folder
    folder.mkdir()
    for name, _ in kind.train_list:
        pixels = random.integers(0, 256, (3, 3072), np.uint8)
        key = "labels" if kind is datasets.CIFAR10 else "fine_labels"
        (folder / name).write_bytes(pickle.dumps({"data": pixels, key: [2, 0, 1]}))
    (folder / kind.meta["filename"]).write_bytes(pickle.dumps({kind.meta["key"]: list("abc")}))
    monkeypatch.setattr(datasets.cifar, "check_integrity", lambda *_: True)
    return kind(tmp_path, transform=V1)


@pytest.fixture(params=[datasets.MNIST, datasets.FashionMNIST])
def mnist(request, tmp_path):
    folder, random = tmp_path / request.param.__name__ / "raw", np.random.default_rng(0)
    folder.mkdir(parents=True)
    for part in ("train", "t10k"):
        pixels = struct.pack(">4i", 2051, 5, 28, 28) + random.bytes(5 * 28 * 28)
        (folder / f"{part}-images-idx3-ubyte").write_bytes(pixels)
        (folder / f"{part}-labels-idx1-ubyte").write_bytes(
            struct.pack(">2i", 2049, 5) + b"\3\1\4\1\5"
        )
    steps = [transforms.Pad(2), transforms.ToTensor(), transforms.Normalize((0.13,), (0.3,))]
    return request.param(tmp_path, transform=transforms.Compose(steps))


@pytest.mark.parametrize(
    "dataset",
    [
        data.Subset(ROWS, [4, -1, 2]),
        data.Subset(ROWS, torch.tensor([4, 1, 2])),
        data.random_split(ROWS, [0.7, 0.3])[0],
        data.ConcatDataset([ROWS, data.Subset(ROWS, range(2, 9, 2))]),
        data.StackDataset(ROWS, torch.arange(10.0)),
        data.StackDataset(a=ROWS + ROWS, b=np.arange(20)),
        stoker.TensorDataset(*ROWS.tensors),
    ],
    ids=lambda dataset: type(dataset).__name__,
)
def test_torchs_datasets_are_native(dataset):
    check_against_torch(dataset, native=True, batch_size=4, shuffle=True)


@pytest.mark.parametrize(
    "tensor",
    [
        torch.ones(4, 2, requires_grad=True),
        (torch.ones(4) * 1j).conj(),
        torch.empty(4, 2, device="meta"),
    ],
    ids=["gradient", "conjugate", "device"],
)
def test_unusual_tensors_are_indexed_by_torch(tensor):
    check_against_torch(data.TensorDataset(tensor), native=False, batch_size=3)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int16])
@pytest.mark.parametrize("shape", [(3, 1, 1), (3, 5, 7), (3, 32, 33), (4, 6, 6)])
def test_planes_that_are_viewed_as_pixels(shape, dtype):
    pixels = torch.randint(256, (5, *shape), dtype=dtype).permute(0, 2, 3, 1)
    for view in (
        pixels,
        pixels[:, :, :3],
        pixels[:, ::2],
        pixels[..., :3],
        pixels.numpy()[..., ::-1],
    ):
        [[batch]] = DataLoader(stoker.TensorDataset(view), 5, worker_mode="native")
        assert batch.tolist() == view.tolist()


def test_subclasses_and_patches_are_not_bypassed(monkeypatch):
    class Doubled(data.TensorDataset):
        def __getitem__(self, index):
            return super().__getitem__(index) * 2

    check_against_torch(data.Subset(Doubled(*ROWS.tensors), [1, 2]), native=True, batch_size=2)
    monkeypatch.setattr(data.TensorDataset, "__getitem__", lambda self, index: -index)
    check_against_torch(ROWS, native=False, batch_size=2)


@pytest.mark.parametrize(
    "transform", [V1, V2, models.ResNet18_Weights.DEFAULT.transforms()], ids=["v1", "v2", "preset"]
)
def test_image_folders_are_native(photos, transform):
    theirs = datasets.ImageFolder(photos, transform)
    expected = run(check_against_torch(theirs, native=True, batch_size=5, shuffle=True), 1)
    paths = [path for path, _ in theirs.samples]
    for dataset in (
        stoker.ImageFolder(photos, transform),
        stoker.ArrayDataset(stoker.Images(paths, transform), theirs.targets),
    ):
        assert_same(run(DataLoader(dataset, 5, True, worker_mode="native"), 1), expected)


def test_edits_to_a_folder_show_in_the_next_epoch(photos):
    dataset = datasets.ImageFolder(photos, V1)
    loader = DataLoader(dataset, 4, num_workers=2, worker_mode="native")
    list(loader)
    dataset.samples[0] = (dataset.samples[3][0], 9)
    del dataset.samples[5:]
    dataset.transform = V2
    assert_same(list(loader), list(data.DataLoader(dataset, 4)))


@pytest.mark.parametrize("workers", [0, 1])
def test_python_steps_get_what_torchvision_would_give(photos, workers):
    steps = transforms.Compose([V1, transforms.Lambda(lambda image: image.flip(0))])
    dataset = datasets.ImageFolder(photos, steps, target_transform=lambda label: [label] * 2)
    loader = check_against_torch(dataset, native=False, batch_size=5, num_workers=workers)
    assert loader.explain().layout is not None


def test_a_lambda_gets_tensors_from_stokers_transforms(photos):
    steps = stoker.transforms.Compose([stoker.transforms.ToTensor(), lambda image: image.amax()])
    theirs = transforms.Compose([transforms.ToTensor(), torch.amax])
    assert_same(
        list(DataLoader(stoker.ImageFolder(photos, steps), 5)),
        list(data.DataLoader(datasets.ImageFolder(photos, theirs), 5)),
    )


def test_a_loader_of_the_users_is_not_bypassed(photos, monkeypatch):
    def pil_loader(path):
        return Image.new("RGB", (30, 30), "red")

    stock = datasets.DatasetFolder(photos, datasets.folder.pil_loader, (".png",), V1)
    check_against_torch(stock, native=True, batch_size=5)
    check_against_torch(datasets.ImageFolder(photos, V1, loader=pil_loader), native=False)
    monkeypatch.setattr(datasets.folder, "pil_loader", pil_loader)
    check_against_torch(datasets.ImageFolder(photos, V1), native=False)


@pytest.mark.parametrize("persistent", [False, True])
def test_augmentation_follows_the_seed_and_varies_by_epoch(photos, persistent):
    dataset = datasets.ImageFolder(photos, v2.Compose([v2.RandomResizedCrop(16), v2.PILToTensor()]))
    options = {"shuffle": True, "num_workers": 2, "persistent_workers": persistent}
    epochs, _ = run(DataLoader(dataset, 12, worker_mode="native", **options), 3)
    assert_same(run(DataLoader(dataset, 12, **options), 3)[0], epochs)
    theirs, _ = run(data.DataLoader(dataset, 12, **options), 3)
    assert_same([labels for [(_, labels)] in epochs], [labels for [(_, labels)] in theirs])
    assert len({int(images.sum()) for [(images, _)] in epochs}) == 3


@pytest.mark.parametrize("container", [list, np.array, torch.tensor])
@pytest.mark.parametrize("target_transform", [None, lambda label: type(label).__name__])
class TestPicturesInMemory:
    def check(self, dataset, targets, target_transform):
        dataset.targets, dataset.target_transform = targets, target_transform
        loader = check_against_torch(
            dataset, native=not target_transform, batch_size=2, shuffle=True
        )
        assert loader.explain().layout is not None

    def test_cifar(self, cifar, container, target_transform):
        self.check(cifar, container(cifar.targets), target_transform)

    def test_mnist(self, mnist, container, target_transform):
        self.check(mnist, container(mnist.targets.tolist()), target_transform)


def test_pictures_that_no_transform_converts_are_stacked_as_they_are(cifar):
    cifar.transform = None
    [(pictures, _)] = DataLoader(cifar, len(cifar), worker_mode="native")
    assert_same(pictures, torch.from_numpy(cifar.data))


def test_odd_targets_are_left_to_torchvision(cifar, mnist):
    cifar.targets = [label / 2 for label in cifar.targets]
    mnist.targets = mnist.targets / 2
    for dataset in (cifar, mnist):
        check_against_torch(dataset, native=False, batch_size=2)


@pytest.mark.parametrize("options", ["", "num_workers=2", "collate_fn=lambda rows: [[rows[0][0]]]"])
def test_a_tensor_that_moves_in_mid_epoch(options):
    code = f"""
        import torch
        from stoker.torch import DataLoader, TensorDataset
        rows = torch.arange(20.0)[:, None].repeat(1, 500_000)
        loader = DataLoader(TensorDataset(rows), {options})
        assert loader.explain().layout is not None
        for step, (batch,) in enumerate(loader):
            assert (batch[0] == step).all()
            if step == 3:
                rows.share_memory_()
        print(step)
    """
    assert run_python(code) == "19"


def test_an_index_that_is_a_tensor_of_one_item_keeps_its_axis():
    dataset, sampler = data.TensorDataset(torch.rand(5, 3)), torch.arange(5).split(2)
    ours, theirs = (kind(dataset, None, sampler=sampler) for kind in (DataLoader, data.DataLoader))
    assert_same(list(ours), list(theirs))
