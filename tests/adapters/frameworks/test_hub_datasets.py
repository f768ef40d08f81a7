"""A `datasets.Dataset` is native, and gives the batches that it gives under torch's loader."""

import datetime
import gc
import io
import weakref

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils import data

import stoker
import stoker.torch
from tests.support import assert_same

datasets = pytest.importorskip("datasets")
Value, List = datasets.Value, datasets.Sequence

ROWS = 23
FORMATS = [None, "numpy", "torch"]
NUMBERS = ["int8", "int32", "int64", "uint8", "uint16", "uint32", "bool"]
NUMBERS += ["float16", "float32", "float64"]


def table(ragged=False):
    random = np.random.default_rng(0)

    def numbers(dtype, *shape):
        return (random.random((ROWS, *shape)) * 100 - 20).clip(0).astype(dtype)

    columns = {name: (Value(name), numbers(name)) for name in NUMBERS}
    columns |= {
        "label": (datasets.ClassLabel(num_classes=100), numbers("int64")),
        "text": (Value("string"), ["é" * (row % 4) + "\0" * (row == 5) for row in range(ROWS)]),
        "list": (List(Value("int16")), numbers("int16", 3).tolist()),
        "fixed": (List(Value("float64"), length=2), numbers("float64", 2).tolist()),
        "flags": (List(Value("bool")), numbers("bool", 3).tolist()),
        "nested": (List(List(Value("int32"))), numbers("int32", 2, 3).tolist()),
        "grid": (datasets.Array2D((2, 3), "uint8"), numbers("uint8", 2, 3)),
        "struct": (
            {"n": Value("int8"), "x": Value("float32"), "s": Value("string")}
            | {"inner": {"v": List(Value("float64")), "b": Value("bool")}},
            [
                {"n": row, "x": row / 7, "s": str(row), "inner": {"v": [row / 3], "b": row > 9}}
                for row in range(ROWS)
            ],
        ),
    }
    if ragged:
        lengths = random.integers(0, 4, ROWS)
        # torch cannot collate NumPy's scalars of this dtype.
        columns["uint64"] = Value("uint64"), numbers("uint64")
        columns["ragged"] = datasets.LargeList(Value("int32")), [[*range(n)] for n in lengths]
        columns["boxes"] = List(List(Value("float32"))), [[[n, 0.1]] * (n + 1) for n in lengths]
    features = datasets.Features({name: feature for name, (feature, _) in columns.items()})
    whole = datasets.Dataset.from_dict({name: each[1] for name, each in columns.items()}, features)
    cuts = [(9, 23), (3, 4), (0, 9)]
    return datasets.concatenate_datasets([whole.select(range(*cut)) for cut in cuts])


def seeded():
    return torch.Generator().manual_seed(0)


def check(dataset, native=True, **options):
    options = {"batch_size": 5, "shuffle": True} | options
    ours = stoker.torch.DataLoader(dataset, generator=seeded(), **options)
    plan = ours.explain()
    assert (plan.layout is not None) == native, plan
    assert plan.native == (native and "collate_fn" not in options), plan
    assert_same(list(ours), list(data.DataLoader(dataset, generator=seeded(), **options)))
    return str(plan)


WRAPPERS = {
    "alone": lambda rows: rows,
    "index map": lambda rows: rows.shuffle(0).select([3, 3, 20, 1, 0, 7]),
    "subset": lambda rows: data.Subset(rows.shuffle(1), [5, 2, 2, 19, 11, 8]),
    "concatenated": lambda rows: data.ConcatDataset([rows, rows.shuffle(0)]),
    "subset of concatenated": lambda rows: data.Subset(data.ConcatDataset([rows]), range(9)),
    "stacked": lambda rows: data.StackDataset(a=rows, b=data.ConcatDataset([rows])),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("format", FORMATS)
def test_batches_and_samples_equal_torchs(format, wrapper):
    check(WRAPPERS[wrapper](table().with_format(format)))
    check(WRAPPERS[wrapper](table(ragged=True).with_format(format)), collate_fn=list)


@pytest.mark.parametrize("format", FORMATS)
def test_single_samples_and_workers(format, tmp_path):
    table().save_to_disk(tmp_path, num_shards=3)
    rows = datasets.load_from_disk(tmp_path).with_format(format)
    check(rows, batch_size=None)
    check(rows, num_workers=2)
    check(rows, num_workers=1, collate_fn=list)


@pytest.mark.parametrize(
    "arguments",
    [
        {"type": "torch", "columns": ["list", "int8"]},
        {"type": "numpy", "columns": ["list", "int8"], "output_all_columns": True},
        {"type": None, "columns": ["text"]},
        {"type": "torch", "columns": ["list", "label", "float64"], "dtype": torch.float32},
        {"type": "torch", "columns": ["list", "float16"], "dtype": None},
        {"type": "numpy", "columns": ["grid", "fixed"], "dtype": np.float64},
    ],
)
def test_arguments_of_formats(arguments):
    check(table().with_format(**arguments))


def test_the_numpy_loader_and_padding():
    rows = table(ragged=True).select_columns(["ragged", "list", "nested", "text", "float32"])
    for options in ({"collate_fn": stoker.PadCollate(-1)}, {}):
        ours = stoker.DataLoader(rows, 6, **options)
        assert ours.explain().native
        assert_same(list(ours), list(stoker.DataLoader(rows, 6, optimize=False, **options)))
        rows = rows.select_columns(["list", "nested"])


@pytest.mark.parametrize("format", FORMATS)
def test_nulls_matter_only_in_rows_that_are_used(format):
    columns = {"x": [1, None, 3, 4], "v": [[1], [None], [2], None], "s": ["a", None, "b", "c"]}
    rows = datasets.Dataset.from_dict(columns).with_format(format)
    check(rows.select([2, 0, 0]))
    assert "column 'x' has nulls" in str(stoker.torch.DataLoader(rows).explain())


@pytest.mark.parametrize(
    ("column", "change", "cause"),
    [
        ([["a"], ["b"]], lambda rows: rows, "column 'x' is not native"),
        ([[[1], [2, 3]], [[1]]], lambda rows: rows, "differ in length"),
        ([[[1]], []], lambda rows: rows.with_format("torch"), "some are empty"),
        ([datetime.datetime(2020, 1, 1)], lambda rows: rows, "dates or times"),
        (np.array([1, 2**63], np.uint64), lambda rows: rows, "int64 cannot"),
        ([1, 2], lambda rows: rows.with_transform(dict), "has a transform"),
        ([1, 2], lambda rows: rows.with_format("torch", device="cpu"), "argument 'device'"),
        ([1.5], lambda rows: rows.with_format("torch", dtype=torch.int8), "float64 to int8"),
    ],
)
def test_explain_names_what_holds_a_dataset_back(column, change, cause):
    rows = change(datasets.Dataset.from_dict({"x": column}))
    assert cause in check(rows, native=False, collate_fn=list)


def test_open_table_says_that_a_dataset_needs_no_opening():
    with pytest.raises(TypeError, match=r"takes a datasets\.Dataset as it is"):
        stoker.open_table(table())


def test_optimize_false_turns_the_adapter_off():
    plan = stoker.torch.DataLoader(table(), optimize=False).explain()
    assert plan.layout is None and "optimize=False" in str(plan)


def test_bytes_and_lists_of_unequal_length():
    check(datasets.Dataset.from_dict({"x": [b"a\0", b"", b"bc"]}))
    with pytest.raises(RuntimeError, match="ragged"):
        list(stoker.torch.DataLoader(table(ragged=True), ROWS))


def test_a_new_format_shows_in_mid_epoch():
    def epoch(loader_class):
        rows = table()
        batches = iter(loader_class(rows, 4))
        first = next(batches)
        rows.set_format("torch", columns=["list"])
        return [first, *batches]

    assert_same(epoch(stoker.torch.DataLoader), epoch(data.DataLoader))


def test_a_dataset_is_not_kept_alive():
    check(rows := table())
    alive = weakref.ref(rows), weakref.ref(rows.data)
    del rows
    gc.collect()
    assert [each() for each in alive] == [None, None]


def pictures(modes, kind, folder=None, **feature):
    files = []
    for number, mode in enumerate(modes):
        pixels = np.random.default_rng(number).integers(0, 256, (12, 12, 3), np.uint8)
        exif, file = Image.Exif(), io.BytesIO()
        exif[0x0112] = number % 8 + 1
        Image.fromarray(pixels).convert(mode).save(file, kind, exif=exif)
        files.append({"bytes": file.getvalue(), "path": None})
        if folder:
            (folder / str(number)).write_bytes(file.getvalue())
            files[-1] = {"bytes": None, "path": str(folder / str(number))}
    rows = datasets.Dataset.from_dict({"image": files, "label": range(len(files))})
    return rows.cast_column("image", datasets.Image(**feature))


@pytest.mark.parametrize("format", ["numpy", "torch"])
def test_pictures(format, tmp_path):
    for mode, kind in [("L", "PNG"), ("RGBA", "PNG"), ("RGB", "JPEG")]:
        check(pictures([mode] * 8, kind).shuffle(0).with_format(format))
    check(pictures(["RGB"] * 3, "PNG", tmp_path).with_format(format))
    check(pictures(["L", "P", "RGBA"], "PNG", mode="RGB").with_format(format))
    mixed = pictures(["L", "RGB"], "PNG").with_format(format)
    assert "one mode" in check(mixed, native=False, collate_fn=list)


def test_pil_images_stay_in_python():
    assert "decoded in Python" in check(pictures(["L"], "PNG"), native=False, collate_fn=len)
