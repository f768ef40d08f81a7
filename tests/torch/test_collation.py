import collections
import dataclasses
import fractions
import types

import numpy as np
import pytest
import torch
from torch.utils import data
from torch.utils.data._utils.collate import default_collate_fn_map
from torchvision import tv_tensors

import stoker
from stoker.torch import DataLoader
from tests.torch.comparing import assert_same, check_against_torch

Point = collections.namedtuple("Point", "x y")
# Small tensors are stacked by torch, and large ones by the core.
SIZES = pytest.mark.parametrize("size", [3, 20_000])
DTYPES = [
    *(torch.bool, torch.uint8, torch.int16, torch.int64, torch.uint16),
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.complex64),
]


@dataclasses.dataclass
class Record:
    values: object


SAMPLES = {
    "numbers": lambda i: (i, i / 2, i > 1, np.float32(i), np.uint8(i), np.bool_(i)),
    "mixed numbers": lambda i: ([1, 2.5, 3][i], [0.5, 1, 2][i], [True, 2, 3][i]),
    "text": lambda i: {"name": str(i), "pair": (b"x", str(i)), "list": ["a", "b"]},
    "arrays": lambda i: [np.full((2, 3), i, np.float16), np.array(i), np.zeros((0, 2))],
    "array, then tensors": lambda i: torch.ones(2, dtype=torch.bfloat16) if i else np.ones(2, "u1"),
    "containers": lambda i: Point(
        collections.OrderedDict(a=torch.tensor(i)), types.MappingProxyType({"b": range(i, i + 2)})
    ),
    "empty": lambda i: ((), {}, torch.empty(0, 2)),
    "subclasses": lambda i: (
        tv_tensors.Mask(torch.full((2, 2), i)),
        torch.nn.Parameter(torch.ones(2)),
    ),
    "on a device": lambda i: torch.empty(2, device="meta"),
    "float8": lambda i: torch.full((2,), i).to(torch.float8_e4m3fn),
}
TENSORS = {
    "transposed": lambda x, i: x.repeat(2, 2, 1).permute(2, 0, 1),
    "channels last": lambda x, i: x.view(-1, 1, 1).repeat(1, 2, 3).permute(2, 0, 1),
    "image": lambda x, i: tv_tensors.Image(x.view(1, 1, -1)),
    "expanded": lambda x, i: x[:1].expand(len(x)),
    "promoted": lambda x, i: x.to([torch.int32, torch.bfloat16, torch.float16][i]),
    "later gradient": lambda x, i: x.requires_grad_(i == 2),
    "conjugate": lambda x, i: (x * 1j).conj(),
    "later conjugate": lambda x, i: (x * 1j).conj() if i else x * 1j,
    "negative bit": lambda x, i: (x * 1j).conj().imag,
}


@pytest.mark.parametrize("batch_size", [3, None])
@pytest.mark.parametrize("name", SAMPLES)
def test_structure_and_dtypes_are_torchs(name, batch_size):
    check_against_torch([SAMPLES[name](i) for i in range(3)], native=False, batch_size=batch_size)


@SIZES
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(dtype, size):
    rows = (torch.rand(3, size) * 3).to(dtype)
    for batch_size in (2, None):
        check_against_torch(list(rows), native=False, batch_size=batch_size)
        dataset = data.TensorDataset(rows, rows[:, 0])
        check_against_torch(dataset, native=True, batch_size=batch_size)


@SIZES
@pytest.mark.parametrize("name", TENSORS)
def test_unusual_tensors(name, size):
    samples = [TENSORS[name](torch.arange(size) + float(i), i) for i in range(3)]
    [batch] = check_against_torch(samples, native=False, batch_size=3)
    assert batch.is_contiguous()


def test_tensors_of_every_kind_leave_worker_processes():
    kinds = ("numbers", "arrays", "float8")
    samples = [
        [torch.full((9000,), i, dtype=torch.bfloat16), tv_tensors.Mask(torch.eye(2))]
        + [SAMPLES[kind](i) for kind in kinds]
        for i in range(3)
    ]
    for batch_size in (2, None):
        check_against_torch(samples, native=False, batch_size=batch_size, num_workers=1)


def test_dtypes_are_promoted_in_workers_too():
    samples = [torch.ones(2), torch.full((2,), 0.1, dtype=torch.float64)]
    assert_same(list(DataLoader(samples, 2, num_workers=1)), list(data.DataLoader(samples, 2)))


def test_torchvisions_return_type_is_honoured():
    with tv_tensors.set_return_type("TVTensor"):
        [batch] = check_against_torch(
            [tv_tensors.Mask(torch.eye(2))] * 2, native=False, batch_size=2
        )
    assert type(batch) is tv_tensors.Mask


def test_sparse_tensors_are_refused_by_torchs_collate():
    samples = [torch.eye(2).to_sparse()] * 2
    with pytest.raises(RuntimeError, match="sparse tensors"):
        list(DataLoader(samples, 2))
    check_against_torch(samples, native=False, batch_size=None)


@SIZES
def test_unequal_shapes_name_the_field(size):
    samples = [{"x": torch.zeros(size)}, {"x": torch.zeros(size + 1)}]
    with pytest.raises(RuntimeError, match=rf"sample\['x'\].*item 1.*{size + 1}"):
        list(DataLoader(samples, 2))


@SIZES
@pytest.mark.parametrize("batch_size", [1, None])
def test_a_batch_aliases_no_dataset(batch_size, size):
    rows = torch.zeros(2, size)
    for dataset in (list(rows), rows):
        for batch in DataLoader(dataset, batch_size):
            batch += 1
    assert not rows.any()


def test_dataclasses_are_collated_but_not_converted():
    samples = [Record(np.ones(2)), Record(np.ones(2))]
    [batch] = DataLoader(samples, 2)
    assert_same(batch.values, torch.ones(2, 2, dtype=torch.float64))
    assert next(iter(DataLoader(samples, None))) is samples[0]


def test_bfloat16_is_stacked_by_the_core_and_padded_by_value():
    dataset = data.TensorDataset(torch.ones(2, 3, dtype=torch.bfloat16))
    loader = DataLoader(dataset, 2)
    list(loader)
    assert loader.stats().stages["python"] == 0
    [[padded]] = DataLoader(dataset, 2, collate_fn=stoker.PadCollate(-2, multiple_of=4))
    assert_same(padded, torch.tensor([[1, 1, 1, -2]] * 2, dtype=torch.bfloat16))


def listed(batch, *, collate_fn_map):
    return ["custom", *batch]


@pytest.mark.parametrize("kind", [fractions.Fraction, Record, Point])
def test_registered_types_leave_other_datasets_native(monkeypatch, kind):
    monkeypatch.setitem(default_collate_fn_map, kind, listed)
    value = Record(1) if kind is Record else kind(1, 2)
    [batch] = check_against_torch([{"v": value, "n": 1}] * 2, native=False, batch_size=2)
    assert batch["v"][0] == "custom"
    check_against_torch(data.TensorDataset(torch.arange(4)), native=True, batch_size=2)


@pytest.mark.parametrize(
    "kind", [int, bool, str, tuple, dict, np.float32, torch.Tensor, collections.abc.Mapping]
)
def test_overridden_basic_types(monkeypatch, kind):
    monkeypatch.setitem(default_collate_fn_map, kind, listed)
    sample = [1, True, "a", (1.0,), {"a": 1.0}, np.float32(1), torch.ones(2)]
    [batch] = check_against_torch([sample] * 2, native=False, batch_size=2)
    assert "custom" in repr(batch)
    check_against_torch(data.TensorDataset(torch.arange(4)), native=False, batch_size=2)


def test_types_registered_inside_a_worker():
    def register(worker):
        default_collate_fn_map[int] = listed

    loader = DataLoader([1, 2], 2, num_workers=1, worker_init_fn=register)
    assert list(loader) == [["custom", 1, 2]]
