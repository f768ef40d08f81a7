"""One of each kind of object that users pickle, and how a release's pickles of them are stored.

With a release installed, `python -c "from tests.released.objects import record; record()"` writes
its pickles to `VERSION.zip` in this folder.
"""

import io
import os
import pickle
import tempfile
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image

import stoker
import stoker.torch
from stoker import transforms as T

ROWS = np.arange(48, dtype="f4").reshape(12, 4)
PIXELS = (np.arange(4 * 10 * 12 * 3) * 37 % 251).astype("u1").reshape(4, 10, 12, 3)


def write_files(folder):
    np.save(folder / "rows.npy", ROWS)
    # The pickle of an open array holds its file's size and date.
    os.utime(folder / "rows.npy", (1e9, 1e9))
    for number, pixels in enumerate(PIXELS):
        (folder / "train" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / "train" / "ab"[number % 2] / f"{number}.png")


def seeded(seed):
    return stoker.Generator().manual_seed(seed)


def rows():
    return stoker.ArrayDataset({"x": ROWS, "y": np.arange(12)})


def datasets(folder):
    path = folder / "rows.npy"
    return {
        "in memory": rows,
        "memmap": lambda: stoker.ArrayDataset(np.load(path, mmap_mode="r")[2:]),
        "open_array": lambda: stoker.ArrayDataset(stoker.open_array(path).astype("f2")),
        "TensorDataset": lambda: stoker.TensorDataset(ROWS, ROWS[:, 0]),
        "Ragged": lambda: stoker.Ragged(np.arange(12), [0, 4, 8, 12]),
        "Windows": lambda: stoker.Windows(np.arange(40, dtype="u2"), 5, stride=3).astype("int64"),
        "Images": lambda: stoker.Images(PIXELS, T.RandomCrop(4), mode="L"),
        "Images of paths": lambda: stoker.Images(sorted(folder.glob("train/*/*")), T.ToTensor()),
        "ImageFolder": lambda: stoker.ImageFolder(folder / "train", T.RandomCrop(4)),
        "Subset": lambda: stoker.Subset(rows(), [7, 2, 5]),
        "ConcatDataset": lambda: stoker.ConcatDataset([rows(), stoker.Subset(rows(), [3])]),
        "StackDataset": lambda: stoker.StackDataset(first=rows(), second=ROWS),
    }


def transforms(_):
    """By class name."""
    steps = [
        T.CenterCrop((4, 6)),
        T.ColorJitter(0.4, 0.3, 0.2, 0.1),
        T.Compose([T.CenterCrop(6), T.ToTensor()]),
        T.ConvertImageDtype(np.float16),
        T.GaussianBlur(3, (0.5, 1.5)),
        T.Grayscale(3),
        T.Lambda(np.flipud),
        T.Normalize([0.5, 0.4, 0.3], [0.2, 0.3, 0.4]),
        T.PILToTensor(),
        T.Pad((1, 2), padding_mode="reflect"),
        T.RandAugment(3, 12),
        T.RandomAffine(20, (0.1, 0.2), (0.8, 1.2), 5, fill=9),
        T.RandomApply([T.Grayscale(3)], 0.7),
        T.RandomChoice([T.Grayscale(3), T.RandomVerticalFlip(1)], [0.3, 0.7]),
        T.RandomCrop(6, 2, fill=7),
        T.RandomErasing(0.9, value=0.5),
        T.RandomGrayscale(0.6),
        T.RandomHorizontalFlip(0.8),
        T.RandomResizedCrop(5, (0.3, 0.9)),
        T.RandomRotation(40, T.InterpolationMode.BILINEAR),
        T.RandomVerticalFlip(0.8),
        T.Resize(6, T.InterpolationMode.BICUBIC),
        T.ToDtype(np.float32, scale=True),
        T.ToImage(),
        T.ToTensor(),
        T.TrivialAugmentWide(11),
    ]
    return {type(step).__name__: lambda step=step: step for step in steps}


def samplers(_):
    data, lengths = range(12), [3, 9, 1, 4, 4, 7, 2, 8]
    made = {
        "Sequential": lambda: stoker.SequentialSampler(data),
        "Random": lambda: stoker.RandomSampler(data, True, 7, seeded(1)),
        "SubsetRandom": lambda: stoker.SubsetRandomSampler([2, 3, 5, 7], seeded(2)),
        "WeightedRandom": lambda: stoker.WeightedRandomSampler([1, 5, 2], 9, generator=seeded(3)),
        "Batch": lambda: stoker.BatchSampler(stoker.SequentialSampler(data), 5, True),
    }
    for module in (stoker, stoker.torch):
        made |= {
            f"{module.__name__} {name}": make
            for name, make in {
                "Distributed": lambda m=module: m.DistributedSampler(data, 3, 1, seed=4),
                "LazyShuffle": lambda m=module: m.LazyShuffleSampler(data, seed=5),
                "BlockShuffle": lambda m=module: m.BlockShuffleSampler(data, block_size=3, seed=6),
                "BucketBatch": lambda m=module: m.BucketBatchSampler(lengths, batch_size=3, seed=7),
            }.items()
        }
    return made


class Count(stoker.IterableDataset):
    """A stream with a state of its own."""

    position = 0

    def __iter__(self):
        while self.position < 8:
            self.position += 1
            yield self.position
        self.position = 0

    def state_dict(self):
        return {"position": self.position}

    def load_state_dict(self, state):
        self.position = state["position"]


def loaders(_):
    def shuffled(kind):
        return kind(rows(), 5, shuffle=True, num_workers=1, generator=seeded(8))

    def used(loader):
        list(loader)
        return loader

    def resumed(make):
        first, second = make(), make()
        next(batches := iter(first))
        second.load_state_dict(first.state_dict())
        del batches
        return second

    made = {}
    for module in (stoker, stoker.torch):
        plain, stateful = module.DataLoader, module.StatefulDataLoader
        made |= {
            f"{module.__name__} {name}": make
            for name, make in {
                "new": lambda k=plain: shuffled(k),
                "used": lambda k=plain: used(shuffled(k)),
                "stateful": lambda k=stateful: shuffled(k),
                "resumed": lambda k=stateful: resumed(lambda: shuffled(k)),
                "resumed stream": lambda k=stateful: resumed(lambda: k(Count(), 3)),
            }.items()
        }
    return made


def others(folder):
    def drawn_from():
        list(stoker.RandomSampler(range(9), generator=(generator := seeded(9))))
        return generator

    def used_pad_collate():
        (collate := stoker.PadCollate(-1, multiple_of=2, lengths=True))([[1], [2, 3, 4]])
        return collate

    def with_a_bad_file():
        paths = [folder / "train/a/0.png", folder / "gone.png"]
        list(loader := stoker.DataLoader(stoker.Images(paths), on_error="skip", cache="1MB"))
        return loader

    return {
        "Generator": drawn_from,
        "PadCollate": used_pad_collate,
        "Padded": lambda: stoker.PadCollate(lengths=True)([[1], [2, 3]]),
        "Padded on the left": lambda: stoker.PadCollate(lengths=True, side="left")([[1], [2, 3]]),
        "BadSample": lambda: with_a_bad_file().errors[0],
        "Stats": lambda: with_a_bad_file().stats(),
        "Tuning": lambda: stoker.tune(stoker.DataLoader(ROWS, 4), 1),
    }


def dumps(thing, folder):
    """A pickle whose paths in `folder` are relative, for `loads` to put into another."""

    class Pickler(pickle.Pickler):
        def persistent_id(self, value):
            if isinstance(value, Path) and value.is_relative_to(folder):
                return True, str(value).removeprefix(str(folder))
            if isinstance(value, str) and value.startswith(str(folder)):
                return False, value.removeprefix(str(folder))
            return None

    Pickler(file := io.BytesIO()).dump(thing)
    assert os.fsencode(folder.name) not in file.getvalue(), thing
    return file.getvalue()


def loads(pickled, folder):
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, reference):
            is_path, rest = reference
            return (Path if is_path else str)(f"{folder}{rest}")

    return Unpickler(io.BytesIO(pickled)).load()


def record():
    target = Path(__file__).with_name(f"{stoker.__version__}.zip")
    with tempfile.TemporaryDirectory() as name, zipfile.ZipFile(target, "x") as archive:
        write_files(folder := Path(name).resolve())
        for group in (datasets, transforms, samplers, loaders, others):
            for key, make in group(folder).items():
                member = zipfile.ZipInfo(f"{group.__name__}/{key}")
                archive.writestr(member, dumps(make(), folder), zipfile.ZIP_DEFLATED)
