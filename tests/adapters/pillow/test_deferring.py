"""People's own picture datasets give torch's batches, with the pixel work done by the core."""

import io
import random
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
import torch
from PIL import Image, ImageDraw, ImageEnhance, ImageFile, ImageFilter, ImageOps
from torch.utils import data
from torchvision import datasets, transforms, tv_tensors
from torchvision.transforms import functional as F
from torchvision.transforms import v2

import stoker
from stoker.adapters.pillow import operations, pixels, verification
from stoker.adapters.pillow.lazy_core import LazyCore
from stoker.adapters.pillow.scope import Scope
from stoker.torch import DataLoader
from tests.execution import kit
from tests.support import MEAN, STD, picture, training_recipe
from tests.torch.comparing import assert_same

pytestmark = pytest.mark.filterwarnings("error:stoker's result")


class Pictures(data.Dataset):
    def __init__(self, folder, transform):
        self.paths, self.transform = sorted(folder.glob("*/*")), transform

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return self.transform(Image.open(self.paths[index]).convert("RGB")), index


class Stream(data.IterableDataset):
    def __init__(self, folder, transform):
        self.pictures = Pictures(folder, transform)

    def __iter__(self):
        worker = data.get_worker_info()
        for path in self.pictures.paths[worker.id :: 2] if worker else self.pictures.paths:
            with open(path, "rb") as file, Image.open(file) as image:
                converted = image.convert("RGB")
            yield self.pictures.transform(converted)


class Subclass(datasets.ImageFolder):
    pass


def epochs(loader):
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(0)
    return [list(loader) for _ in range(2)], torch.rand(1)


def check(dataset, *, pictures=48, forced=0, ours=(), **options):
    loader = DataLoader(dataset, 5, **options, **dict(ours))
    assert_same(epochs(loader), epochs(data.DataLoader(dataset, 5, **options)))
    stats = loader.stats()
    assert stats.deferred >= pictures and len(stats.not_deferred) == forced, stats
    assert not loader.explain().native
    return loader


@pytest.mark.parametrize("kind", [Pictures, Stream, Subclass])
@pytest.mark.parametrize("options", [{}, {"num_workers": 2}])
def test_kinds_of_dataset(folder, kind, options):
    check(kind(folder, training_recipe(module=transforms)), **options)


def test_what_a_generator_still_holds_is_not_computed_in_a_worker(folder, unverified, monkeypatch):
    def refuse(self):
        raise AssertionError(f"a picture of {self.size} was computed")

    monkeypatch.setattr(pixels.Pixels, "to_core", refuse)
    check(Stream(folder, training_recipe(module=transforms)), num_workers=2)


class Caching(Pictures):
    def __getitem__(self, index):
        cache = vars(self).setdefault("cache", {})
        cache[index] = Image.open(self.paths[index]).convert("RGB").resize((9, 9))
        return sum(type(image._im) is LazyCore for image in cache.values())


def test_a_worker_keeps_a_picture_lazy_for_one_more_batch_at_most(folder, unverified):
    counts = torch.cat(list(DataLoader(Caching(folder, None), 4, num_workers=1)))
    assert counts.max() == 8


def test_spawned_workers(folder):
    dataset = Pictures(folder, training_recipe(module=transforms))
    check(dataset, num_workers=1, multiprocessing_context="spawn", persistent_workers=True)


@pytest.mark.parametrize("options", [{}, {"num_workers": 3, "worker_mode": "thread"}])
def test_the_numpy_loader_and_threads(folder, options):
    dataset = Pictures(folder, lambda im: np.asarray(ImageOps.fit(im, (30, 20))))
    loader = stoker.DataLoader(dataset, 2, **options)
    assert_same(list(loader), list(stoker.DataLoader(dataset, 2, optimize=False)))
    assert loader.stats().deferred == 24


def timms(**options):
    from timm.data import create_transform

    return create_transform(32, is_training=True, **options)


def by_hand(image):
    image = ImageOps.exif_transpose(image).rotate(9, Image.Resampling.BICUBIC, fillcolor="red")
    image = ImageEnhance.Contrast(ImageOps.expand(image, 4).resize((40, 30))).enhance(1.4)
    image = ImageOps.autocontrast(image.filter(ImageFilter.GaussianBlur(random.random())))
    return F.normalize(F.to_tensor(image), MEAN, STD)


RECIPES = {
    "v1": lambda: transforms.Compose(
        [
            transforms.RandomCrop(56, 4),
            transforms.ColorJitter(0.4, 0.4, 0.4, 0.1),
            transforms.RandAugment(),
            training_recipe(module=transforms),
            transforms.RandomErasing(value="random"),
        ]
    ),
    "v2": lambda: v2.Compose(
        [
            v2.RandomResizedCrop(32),
            v2.ColorJitter(0.4, 0.4, 0.4, 0.1),
            v2.RandomRotation(20, fill={Image.Image: 200, "others": 0}),
            v2.TrivialAugmentWide(),
            v2.ToImage(),
            v2.ToDtype(torch.float32, scale=True),
            v2.Normalize(MEAN, STD),
            # Its numbers depend on the strides.
            lambda tensor: tensor + torch.randn_like(tensor),
        ]
    ),
    "timm": lambda: timms(auto_augment="rand-m9-mstd0.5-inc1", interpolation="random", re_prob=0.5),
    "timm for its prefetcher": lambda: timms(use_prefetcher=True),
    "by hand": lambda: by_hand,
}


@pytest.mark.usefixtures("unverified")
@pytest.mark.parametrize("name", RECIPES)
def test_recipes_never_need_pillows_pixels(folder, name, monkeypatch):
    dataset = Pictures(folder, RECIPES[name]())
    expected = epochs(data.DataLoader(dataset, 5, True))
    monkeypatch.setattr(pixels.Pixels, "to_core", None)
    assert_same(epochs(DataLoader(dataset, 5, True)), expected)


@pytest.mark.usefixtures("unverified")
@pytest.mark.parametrize(
    "steps",
    [
        lambda: [transforms.ToTensor(), transforms.Normalize(MEAN, STD)],
        lambda: [v2.PILToTensor(), v2.ToDtype(torch.float32, True), v2.Normalize(MEAN, STD)],
    ],
)
def test_scaling_and_normalising_are_one_pass_that_follows_edits(folder, steps, monkeypatch):
    def sample(index):
        recipe.transforms[-1].std = [0.2 + index] * 3
        return recipe(Image.open(paths[index]).resize((9, 8)))

    paths, recipe = sorted(folder.glob("*/*")), transforms.Compose(steps())
    expected = list(data.DataLoader(kit.Calls(6, sample), 3))
    monkeypatch.setattr(torch.Tensor, "div_", None)
    assert_same(list(DataLoader(kit.Calls(6, sample), 3)), expected)


@pytest.mark.parametrize("first", [v2.ToImage, v2.PILToTensor])
@pytest.mark.parametrize("last", [v2.ToPureTensor, v2.Identity])
def test_a_picture_with_boxes_a_mask_and_a_second_picture(
    folder, first, last, unverified, monkeypatch
):
    def sample(index):
        image = Image.open(paths[index]).convert("RGB")
        boxes = tv_tensors.BoundingBoxes(
            [[1, 2, 30, 20]], format="XYXY", canvas_size=image.size[::-1]
        )
        mask = tv_tensors.Mask(torch.from_numpy(np.array(image)[..., 0]))
        other = tv_tensors.Image(np.array(image).transpose(2, 0, 1))
        made = recipe(image, {"boxes": boxes, "mask": mask, "label": torch.tensor(index)}, other)
        return made, type(made[0]).__name__, made[0].stride()

    paths, passes = sorted(folder.glob("*/*")), []
    steps = [first(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD), last()]
    recipe = v2.Compose([v2.RandomResizedCrop(16), *steps])
    run = pixels.Pixels.to_array
    monkeypatch.setattr(pixels.Pixels, "to_array", lambda *given: passes.append(1) or run(*given))
    check(kit.Calls(10, sample), pictures=20)
    assert len(passes) == (20 if first is v2.ToImage else 0)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("kind", [datasets.ImageFolder, stoker.ImageFolder])
def test_torchs_very_draws_on_an_exact_folder(folder, kind, workers):
    def noisy(label):
        return label + torch.rand(())

    recipe, options = training_recipe(module=transforms), {"shuffle": True, "num_workers": workers}
    loader = DataLoader(kind(folder, recipe, noisy), 5, augmentation="torch", **options)
    theirs = data.DataLoader(datasets.ImageFolder(folder, recipe, noisy), 5, **options)
    assert_same(epochs(loader), epochs(theirs))
    assert loader.stats().deferred == 48


def test_augmentation_by_torch_leaves_other_recipes_native(folder):
    fixed = transforms.Compose([transforms.Resize((8, 8)), transforms.ToTensor()])
    for dataset in (
        datasets.ImageFolder(folder, fixed),
        stoker.ImageFolder(folder, training_recipe()),
    ):
        assert DataLoader(dataset, augmentation="torch").explain().native


def test_the_python_steps_of_a_native_dataset(folder):
    views = training_recipe(module=transforms)
    loader = check(datasets.ImageFolder(folder, lambda im: [views(im), views(im)]), num_workers=2)
    assert loader.explain().layout is not None


@pytest.mark.usefixtures("unverified")
def test_several_views_come_to_cost_one_decode():
    def views(index):
        image = Image.open(io.BytesIO(data))
        first = image.crop((0, 0, 9, 9)).tobytes()
        sources.append(image._im.pixels._source)
        return first, image.crop((150, 150, 160, 160)).tobytes()

    picture(0, 200, 200).save(file := io.BytesIO(), "JPEG")
    data, sources = file.getvalue(), []
    list(stoker.DataLoader(kit.Calls(12, views), 6))
    assert [source.decodes for source in sources[:2] + sources[4:]] == [2] * 2 + [1] * 8


def damaged(data):
    middle = len(data) // 2
    yield from (data[:size] for size in (0, 5, 200, middle, len(data) - 9, len(data) - 1))
    yield data[:middle] + bytes(30) + data[middle + 30 :]
    yield data[:middle] + b"\xff\xc4\x00\x01" + data[middle:]
    yield data + b"more"


@pytest.mark.usefixtures("unverified")
@pytest.mark.parametrize("forgives", [False, True])
@pytest.mark.parametrize("name", ["jpeg", "jpeg progressive", "png", "png palette", "webp"])
def test_a_damaged_file_fails_as_in_pillow(files, name, forgives, monkeypatch):
    def steps(data):
        try:
            stage = "open"
            image = Image.open(io.BytesIO(data))
            stage = "convert"
            image = image.convert("RGB")
            stage = "pixels"
            return image.crop((2, 2, 12, 12)).tobytes(), image.tobytes()
        except Exception as error:
            return stage, type(error), re.sub("0x[0-9a-f]+", "", str(error))

    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", forgives)
    for file in damaged(files[name]):
        assert Scope().run(steps, file) == steps(file)


def test_a_forced_picture_is_named_with_its_line(folder):
    def scribble(image):
        ImageDraw.Draw(image).line((0, 0, 50, 50), "red")
        return F.to_tensor(image.resize((8, 8)))

    loader = check(Pictures(folder, scribble), forced=1, num_workers=1)
    line = f"48 times, ImageDraw.Draw at {__file__}:{scribble.__code__.co_firstlineno + 1} forced"
    assert line in str(loader.stats()) and line in str(loader.explain())
    assert "pictures: deferred, 48 so far" in str(loader.explain())


def test_optimize_false_leaves_pillow_alone(folder):
    stock = vars(Image.Image)["im"]
    dataset = Pictures(folder, lambda image: vars(Image.Image)["im"] is stock)
    loader = DataLoader(dataset, 24, optimize=False)
    assert next(iter(loader))[0].all() and loader.stats().deferred == 0
    assert "left to Pillow, since optimize=False" in str(loader.explain())
    assert not next(iter(DataLoader(dataset, 24)))[0].any()


def shipped():
    owners = Image, Image.Image, Image.core, ImageFile.ImageFile, F, transforms.Compose, v2.Compose
    return [dict(vars(owner)) for owner in owners]


def test_nothing_is_left_patched_and_kept_pictures_are_plain(folder):
    kept, before = [], shipped()

    def keep(image):
        kept.append(image.resize((5, 4)))
        return 1 / (len(kept) - 3)

    batches = iter(DataLoader(Pictures(folder, keep), 2))
    next(batches)
    assert shipped() == before
    with pytest.raises(ZeroDivisionError):
        next(batches)
    assert shipped() == before
    assert [type(image._im).__name__ for image in kept] == ["ImagingCore"] * 3
    assert kept[2] == Pictures(folder, lambda image: image.resize((5, 4)))[2][0]


def test_other_threads_get_plain_pictures_and_may_use_deferred_ones(folder):
    path = next(folder.glob("*/*.jpg"))

    def load():
        return Image.open(path).convert("RGB").resize((64, 64))

    def sample(index):
        with ThreadPoolExecutor(1) as pool:
            theirs, ours = pool.submit(load).result(), load()
            kinds = [type(image._im).__name__ for image in (theirs, ours)]
            return kinds, pool.submit(ImageOps.mirror, ours).result() == ImageOps.mirror(theirs)

    [[(kinds, same)]] = stoker.DataLoader(kit.Calls(1, sample), collate_fn=list)
    assert kinds == ["ImagingCore", "LazyCore"] and same


def test_one_loaders_end_leaves_anothers_pictures_valid(folder):
    opened, finished = threading.Event(), threading.Event()

    def slow(image):
        opened.set()
        assert finished.wait(60)
        return image.getpixel((1, 1))

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(next, iter(stoker.DataLoader(Pictures(folder, slow))))
        assert opened.wait(60)
        list(stoker.DataLoader(Pictures(folder, lambda image: image.width), 8))
        finished.set()
    assert tuple(np.ravel(future.result()[0])) == Pictures(folder, slow)[0][0]


def test_a_users_patches_are_respected(folder, monkeypatch):
    monkeypatch.setattr(F, "to_tensor", lambda image: F.pil_to_tensor(image) / 2)
    resize = Image.Image.resize
    monkeypatch.setattr(Image.Image, "resize", lambda im, size, *_: resize(im, size, 0))
    check(Pictures(folder, training_recipe(module=transforms)))


@pytest.mark.filterwarnings("default:stoker's result")
def test_an_operation_that_differs_from_pillows_is_given_up(folder, monkeypatch):
    for name, empty in (("proven", set()), ("rejected", set())):
        monkeypatch.setattr(verification, name, empty)
    monkeypatch.setitem(operations._TRANSPOSITIONS, Image.Transpose.FLIP_LEFT_RIGHT, ("vflip",))
    dataset = Pictures(folder, lambda image: F.pil_to_tensor(ImageOps.mirror(image.resize((9, 9)))))
    with pytest.warns(RuntimeWarning, match="result for transpose") as caught:
        check(dataset, forced=2)
    assert len(caught) == 1


def test_a_workers_memory_stays_flat(folder):
    recipe = training_recipe(224, transforms)

    def sample(image):
        return recipe(image), psutil.Process().memory_info().rss

    loader = DataLoader(Pictures(folder, sample), 8, num_workers=1, persistent_workers=True)
    sizes = [max(int(size.max()) for (_, size), _ in loader) for _ in range(25)]
    assert sizes[-1] - sizes[4] < 3 << 20
