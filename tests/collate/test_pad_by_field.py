"""`PadCollate` with settings by field, as detection needs."""

import numpy as np
import pytest
import torch
from torchvision import tv_tensors

import stoker
import stoker.torch
from stoker import PadCollate
from stoker import transforms as T
from tests.support import assert_same, make_folder

COUNTS = [2, 0, 5, 0, 0, 0, 1]
BOXES = [np.arange(4 * count, dtype=np.float32).reshape(count, 4) + 1 for count in COUNTS]
LABELS = [np.arange(count) + 1 for count in COUNTS]


def padded(samples, value=0, multiple_of=1):
    shape = np.max([sample.shape for sample in samples], axis=0)
    shape[1:] += -shape[1:] % multiple_of
    widths = ([(0, gap) for gap in shape - sample.shape] for sample in samples)
    return np.stack([np.pad(*pair, constant_values=value) for pair in zip(samples, widths)])  # noqa: B905


@pytest.fixture(scope="module")
def detection(tmp_path_factory):
    paths = sorted(make_folder(tmp_path_factory.mktemp("pictures"), 7).glob("*/*"))
    columns = {
        "image": stoker.Images(paths, T.ToTensor()),
        "boxes": stoker.Ragged.from_sequences(BOXES),
        "labels": stoker.Ragged.from_sequences(LABELS),
        "id": np.arange(7),
    }
    return stoker.ArrayDataset(columns)


@pytest.mark.parametrize("is_native", [True, False])
@pytest.mark.parametrize(
    "loader", [stoker.DataLoader, stoker.torch.DataLoader], ids=["numpy", "torch"]
)
def test_pictures_and_boxes_are_padded_in_one_step(detection, is_native, loader):
    pad = PadCollate({"labels": -1}, axis={"image": (1, 2)}, multiple_of={"image": 32})
    samples = list(detection)
    batches = loader(detection if is_native else samples, 3, collate_fn=pad, num_workers=1)
    assert batches.explain().native == is_native
    for start, batch in zip((0, 3, 6), batches, strict=True):
        rows = slice(start, start + 3)
        expected = {
            "image": padded([sample["image"] for sample in samples[rows]], multiple_of=32),
            "boxes": padded(BOXES[rows]),
            "labels": padded(LABELS[rows], -1),
            "id": np.arange(7)[rows],
        }
        assert_same({name: np.asarray(field) for name, field in batch.items()}, expected)


@pytest.mark.parametrize("is_native", [True, False])
def test_each_field_has_its_own_lengths_and_mask(detection, is_native):
    axis = {"image": (-2, -1), "boxes": 0}
    pad = PadCollate(axis=axis, max_length={"boxes": 3}, truncate=True, lengths=True)
    batch = next(
        iter(stoker.DataLoader(detection if is_native else list(detection), 3, collate_fn=pad))
    )
    sizes = [detection[row]["image"].shape[1:] for row in range(3)]
    assert batch["image"].lengths.tolist() == list(map(list, sizes))
    assert batch["image"].mask.sum((1, 2)).tolist() == list(map(np.prod, sizes))
    assert batch["boxes"].mask.astype(int).tolist() == [[1, 1, 0], [0, 0, 0], [1, 1, 1]]
    assert batch["labels"].lengths.tolist() == COUNTS[:3]


@pytest.mark.parametrize(
    "none",
    [
        [],
        np.array([]),
        torch.zeros(0, 4),
        tv_tensors.BoundingBoxes([], format="XYXY", canvas_size=(9, 9)),
    ],
    ids=["list", "array", "tensor", "BoundingBoxes"],
)
def test_the_ways_to_say_that_there_are_no_boxes(none):
    pad = PadCollate(axis={0: (1, 2), "boxes": 0})
    empty, filled = (
        (np.ones((3, 4, 5)), {"boxes": none}),
        (np.ones((3, 6, 2)), {"boxes": [[1, 2, 3, 4]]}),
    )
    pictures, target = pad([empty, filled])
    assert pictures.shape == (2, 3, 6, 5)
    assert target["boxes"].tolist() == [[[0, 0, 0, 0]], [[1, 2, 3, 4]]]
    assert pad([empty, empty])[1]["boxes"].shape == (2, 0, 4)


def test_a_field_can_be_left_out_of_padding():
    pad = PadCollate(axis={"size": None}, multiple_of=4, lengths=True)
    batch = pad([{"size": np.array([5, 6]), "ids": [1]}])
    assert batch["size"].tolist() == [[5, 6]] and batch["ids"].values.tolist() == [[1, 0, 0, 0]]
    with pytest.raises(RuntimeError, match=r"field sample\['size'\]"):
        pad([{"size": np.ones(2)}, {"size": np.ones(3)}])


@pytest.mark.parametrize("setting", ["axis", "multiple_of", "max_length"])
def test_a_name_that_is_no_field(detection, setting):
    pad = PadCollate(**{setting: {"box": 1}})
    for dataset in (detection, [detection[0]]):
        with pytest.raises(ValueError, match=rf"{setting} for \['box'\], but the fields are"):
            list(stoker.DataLoader(dataset, collate_fn=pad))


@pytest.mark.parametrize("options", [{"axis": {"a": (1, 1)}}, {"multiple_of": {"a": 0}}])
def test_each_entry_is_checked(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        PadCollate(**options)
