"""Datasets that only pick and convert rows are native, and give torch's batches."""

import collections
import dataclasses
import enum
import types

import numpy as np
import pandas as pd
import pytest
import torch
from torch.utils import data

import stoker
import stoker.torch
from tests.adapters.tracing.kit import COUNT, bits, check, dataset_of, numbers

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


class Split(enum.Enum):
    TRAIN = 1
    TEST = 2


class Config(dict):
    def __init__(self, **settings):
        super().__init__(settings)
        vars(self).update(settings)


def attributes():
    frame = pd.DataFrame(numbers(COUNT, 3), columns=list("abc"))
    return {
        "x": numbers(COUNT, 6),
        "y": numbers(COUNT, dtype="int64"),
        "t": torch.from_numpy(numbers(COUNT, 2, 3, dtype="float32")),
        "pictures": numbers(COUNT, 4, 5, 3, dtype="uint8"),
        "series": numbers(100, 3, dtype="float32"),
        "tokens": numbers(100, dtype=">u2"),
        "order": np.arange(COUNT)[::-1] - 3,
        "starts": list(range(0, 5 * COUNT, 5)),
        "ints": list(range(COUNT)),
        "floats": numbers(COUNT).tolist(),
        "names": [f"name {i}" for i in range(COUNT)],
        "nested": numbers(COUNT, 4, dtype="int64").tolist(),
        "arrays": list(numbers(COUNT, 4)),
        "tensors": list(torch.from_numpy(numbers(COUNT, 4))),
        "pairs": list(zip(numbers(COUNT, 4), range(COUNT), strict=True)),
        "records": [{"ids": [i, i + 1], "label": i % 2, "name": str(i)} for i in range(COUNT)],
        "columns": {"a": numbers(COUNT, 2), "b": list(range(COUNT))},
        "frame": frame.assign(label=np.arange(COUNT) % 3),
        "named": frame.assign(name="text"),
        "mean": numbers(3, dtype="float32"),
        "std": torch.tensor([0.5, 0.25, 3.0]),
        "settings": types.SimpleNamespace(length=7, scale=0.1),
        "split": Split.TRAIN,
        "train": Split.TRAIN,
        "kept": range(9, 1, -2),
        "visits": [[i, 7 * i, -1] for i in range(COUNT)],
        "config": Config(scale=2),
        "transform": None,
        "double": lambda row: row * 2,
        "inner": data.TensorDataset(torch.arange(COUNT), torch.ones(COUNT, 2)),
    }


BODIES = """
return self.x[i], self.y[i]
return self.x[i, :-1], self.x[i, -1], self.x[i][::-2].copy(), self.x[i, [0, 3]]
return self.series[:, 1][i], self.series.T[:, i], self.t[i, ..., None]
return i, self.ints[i], self.floats[i], self.names[i], i % 2 == 0, 7, "same"
return {"x": self.t[i], "more": [self.y[i], {"name": self.names[i]}]}
return Pair(self.x[i], y=self.names[i])
return collections.OrderedDict(b=self.x[i], a=Pair(i, i / 3))
return dict(x=self.x[i], y=self.y[i].item())
return {key: torch.tensor(values[i]) for key, values in self.columns.items()}
return tuple(each[i] for each in (self.x, self.t))
return torch.FloatTensor(self.x[i]), torch.LongTensor([self.y[i]]), torch.Tensor(self.x[i])
return torch.tensor(self.x[i], dtype=torch.float), torch.tensor(self.floats[i])
return torch.as_tensor(self.y[i]).long(), np.float32(self.floats[i])
return float(self.y[i]), int(self.x[i, 0]), self.t[i].type(torch.int32)
return -self.t[i].half(), self.t[i].to(torch.bfloat16), self.t[i].numpy()
return self.t[i].clone().detach().view(-1), self.t[i].T, self.t[i].unsqueeze(0), self.t[i].flip(1)
return torch.from_numpy(self.pictures[i]).permute(2, 0, 1).float().div(255).sub(0.5)
return (self.pictures[i].astype(np.float32) / 255.0 - self.mean).transpose(2, 0, 1)
return torch.from_numpy(self.pictures[i]).permute(2, 0, 1) / self.std[:, None, None]
return np.expand_dims(self.pictures[i, :, :, 0], 0) / 127.5 - 1
return self.series[i : i + 8], self.series[i + 8], self.series[3 * i + 1 : 3 * i + 9 : 2, -1:]
return self.series[i * self.settings.length : (i + 1) * self.settings.length] * self.settings.scale
x = torch.from_numpy(self.tokens[i : i + 9].astype(np.int64)); return x[:-1], x[1:]
return self.x[self.order[i]], self.x[i // 2], self.x[(i + 5) % len(self)], self.x[-i]
start = self.starts[i]; return self.series[start : start + 10]
return torch.tensor(self.starts[i // 2 : i // 2 + 3])
return torch.tensor(self.nested[i]), np.array(self.nested[i], dtype=np.float32), self.nested[i]
return self.arrays[i], self.tensors[i].float()
x, y = self.pairs[i]; return torch.from_numpy(x).float(), y
item = self.records[i]; return torch.tensor(item["ids"]), item["label"], item.get("name")
return self.records[i]
return np.concatenate([self.x[i], self.series[i]]), torch.stack([self.t[i], self.t[i] * 2])
x = self.x[i].copy(); x -= 1; x /= 3; return x
x = torch.tensor(self.nested[i]); return x, (x != 0).long(), torch.ones_like(x), torch.arange(4)
return self.frame.iloc[i].values, self.frame.iloc[i, -1], self.frame["label"][i]
return self.frame.loc[i, ["a", "c"]].values.astype("float32"), self.frame.label.iloc[i]
row = self.frame.iloc[i]; return torch.tensor(row[["a", "b"]].values), int(row["label"]), row.c
row = self.frame.iloc[i]; return row.drop("label").to_numpy(), self.frame.at[i, "b"]
return self.frame.values[i], self.frame[["a", "b"]].values[i], self.frame["a"].values[i]
return self.frame.iloc[i // 2 : i // 2 + 3, :2].to_numpy(dtype=np.float32)
row = self.named.iloc[i]; return row["a"], row[["b", "c"]].values.astype(np.float32)
return self.transform(self.x[i]) if self.transform else self.double(self.x[i])
return self.x[i] if self.split == self.train and hasattr(self, "y") else None
assert 0 <= i < len(self), "out of range"; return self.x[i + math.ceil(-0.5)]
x, y = self.inner[i]; return x, y, i
return (self.t[i] - self.std.mean()) / torch.tensor(0.3)
row, at = divmod(i, 3); return self.x[row, at : at + 3], self.x[row][at], self.t[row][at % 2, 1:]
return self.pictures[self.ints[i], i % 3 : i % 3 + 2, i % 4 : i % 4 + 2, [2, 0]]
return self.series[np.arange(i, i + 4), 1:], self.t[:, :, [i % 3, 0]], self.x[[i]]
return self.series[self.visits[i]], self.t[torch.arange(i // 2, i // 2 + 2)]
return self.x[self.kept[i // 3]], self.kept[i // 3] * self.config.scale
return self.x.__getitem__(i), self.ints.__len__(), self.t[i].data, self.y[i].reshape(1)
return torch.tensor([101] + self.nested[i][:3] + [] + [i]), self.nested[i][1:] + self.nested[i]
x, t = self.x[i], self.t[i]; return ~(x > 0), (x > 0) & (x < 9), (t > 9) | (t < 0), (x > 0) + True
return np.multiply(self.y[i], 0.5), np.subtract(1, self.x[i]), torch.ones(2, 2).tril()
return {name: self.frame[name].iloc[i] for name in self.frame}, len(self.frame.index)
return self.frame.iloc[i, 1:].astype("float32").values
""".strip().splitlines()


@pytest.mark.parametrize("body", BODIES)
def test_batches_equal_torchs_and_no_python_makes_them(body, monkeypatch):
    monkeypatch.setattr("stoker.execution.fetch.native.NativeFetcher.fetch_in_python", None)
    check(lambda: dataset_of(body, **attributes()))


@pytest.mark.parametrize("body", BODIES)
def test_the_numpy_loader_gives_what_it_does_untraced(body):
    dataset = dataset_of(body, **attributes())
    loader = stoker.DataLoader(dataset, 5)
    plain = stoker.DataLoader(dataset, 5, optimize=False)
    assert loader.explain().native and not plain.explain().native
    assert bits(list(loader)) == bits(list(plain))


class Base(data.Dataset):
    scale = 3

    def __init__(self):
        self._rows = numbers(COUNT, 3)

    @property
    def rows(self):
        return self._rows

    @staticmethod
    def to_tensor(row, dtype=torch.float32):
        return torch.as_tensor(row, dtype=dtype)

    def __len__(self):
        return self.rows.shape[0]

    def __getitem__(self, index):
        if torch.is_tensor(index):
            index = index.tolist()
        if index >= len(self):
            raise IndexError("past the end")
        return self.to_tensor(self.rows[index]) * self.scale


class Derived(Base):
    def __getitem__(self, index):
        return super().__getitem__(index), index


@dataclasses.dataclass(slots=True)
class Wrapper:
    inner: object

    def __len__(self):
        return len(self.inner)

    def __getattr__(self, name):
        return getattr(self.inner, name)

    def __getitem__(self, index):
        return {"sample": self.inner[index], "scale": self.scale}


class Indexed(data.TensorDataset):
    def __getitem__(self, index):
        return *super().__getitem__(index), index


def named(prefix):
    names = [f"{prefix}{i}" for i in range(COUNT)]
    return dataset_of("return self.x[i], self.names[i]", x=numbers(COUNT, 2), names=names)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    "make",
    [
        Derived,
        lambda: Wrapper(Base()),
        lambda: Indexed(torch.arange(9)),
        lambda: data.Subset(Derived(), [3, 1, 7, 7, 0, 2]),
        lambda: data.Subset(Base(), np.arange(2, 9)),
        lambda: data.ConcatDataset([named("a"), data.Subset(named("b"), range(4)), named("c")]),
        lambda: data.StackDataset(a=Base(), b=data.TensorDataset(torch.arange(COUNT))),
        lambda: dataset_of("return self.all[i]", 5, all=data.Subset(named(""), [4, 3, 2, 1, 0])),
    ],
)
def test_classes_and_wrappers(make, workers):
    plan, *_ = check(make, num_workers=workers)
    assert plan.worker_mode == "native"


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize(
    "view", ["a", "a[::-1, ::-2]", "a.T", "a[1:, 3:, 1]", "np.broadcast_to(a[0, 0], a.shape)"]
)
def test_two_axes_of_any_layout(view, workers):
    array = eval(view, {"a": numbers(5, 12, 5), "np": np})
    body = "row, at = self.starts[i]; return self.x[row][at : at + 2].copy()"
    starts = np.array([divmod(i % 12, 3) for i in range(200)])
    # Counted from the end, and then beyond each axis.
    starts[[31, 71, 151]] = (-1, -3), (1, 40), (5, 0)
    check(lambda: dataset_of(body, 200, x=array, starts=starts), num_workers=workers)


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("pixels", ["uint8", "float32"])
def test_torchvisions_conversions_of_arrays_are_followed(pixels, workers):
    steps = pytest.importorskip("torchvision.transforms")

    def make():
        recipe = steps.Compose([steps.ToTensor(), steps.Normalize([0.5, 0.4, 0.3], [0.2] * 3)])
        pictures = numbers(COUNT, 4, 5, 3, dtype=pixels)
        return dataset_of("return self.recipe(self.x[i])", x=pictures, recipe=recipe)

    def step(dataset):
        dataset.recipe.transforms[1].mean[0] += 0.1

    check(make, step=step, epochs=2, num_workers=workers)


def test_a_tokenizers_result_is_followed():
    encodings = pytest.importorskip("transformers").BatchEncoding(
        {"input_ids": numbers(COUNT, 40, dtype="int64").tolist()}
    )
    body = "return {key: torch.tensor(value[i]) for key, value in self.encodings.items()}"
    check(lambda: dataset_of(body, encodings=encodings))


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("make", [Derived, lambda: data.Subset(Derived(), [0, -1, 40, 2, 3])])
def test_indices_beyond_the_trace_go_to_the_dataset(make, workers):
    check(make, sampler=[0, 1, -1, 2, 2, 99, 3, 4], batch_size=2, num_workers=workers)


def test_the_error_is_the_users_own():
    loader = stoker.torch.DataLoader(Base(), sampler=[COUNT])
    assert loader.explain().native
    with pytest.raises(IndexError, match="past the end") as caught:
        list(loader)
    assert caught.value.__context__ is None


@pytest.mark.parametrize(
    "kind", [np.int32, np.int64, torch.tensor, lambda i: torch.tensor(i).int()]
)
@pytest.mark.parametrize(
    "body",
    ["return i", "return torch.tensor(i / 7)", "return self.x[i + 1]", "return torch.as_tensor(i)"],
)
def test_the_type_of_the_index_is_kept(kind, body):
    indices = [kind(i) for i in range(8)]
    check(lambda: dataset_of(body, x=numbers(20)), sampler=indices)
    check(lambda: data.Subset(dataset_of(body, x=numbers(20)), indices), native=None)


@pytest.mark.parametrize("body", ["i += 1; return self.x[i]", "return self.frame.a.iloc[i]"])
def test_a_tensor_is_not_taken_for_an_integer_where_they_differ(body):
    def make():
        return data.Subset(dataset_of(body, 8, **attributes()), torch.arange(8))

    check(make, native=False, epochs=2)


@pytest.mark.parametrize(
    ("body", "rows"),
    [
        ("return self.rows[i]", [*range(150), 0.5, *range(49)]),
        ("return self.rows[i]", [*range(150), 2**70, *range(49)]),
        ("return torch.tensor(self.rows[i])", [[1, 2]] * 151 + [[1]] + [[1, 2]] * 48),
        ("return int(self.rows[i])", np.where(np.arange(200) == 151, np.nan, 1.0)),
        ("return 1 / int(self.rows[i])", np.arange(200) - 151),
        ("return self.rows[3 * i : 3 * i + 3]", np.arange(599)),
        ("unused = self.rows[i + 1]; return i", np.arange(200)),
    ],
)
def test_a_rare_sample_is_made_by_the_dataset(body, rows):
    check(lambda: dataset_of(body, 200, rows=rows), batch_size=1)
    check(lambda: dataset_of(body, 200, rows=rows), batch_size=8, num_workers=1)


def test_a_wrong_trace_is_caught_by_real_calls(monkeypatch):
    from stoker.adapters.tracing import expressions

    monkeypatch.setattr(expressions.Binary, "build", lambda self, read: self.inputs[0].build(read))
    plan, *_ = check(lambda: dataset_of("return self.x[i] + 1", x=numbers(COUNT)), native=False)
    assert "a real call gives another result" in str(plan)


def test_padding_takes_traced_fields():
    dataset = dataset_of("return {'ids': self.x[i], 'y': i}", x=numbers(COUNT, 5, dtype="int64"))
    options = {"batch_size": 4, "collate_fn": stoker.PadCollate(multiple_of=8)}
    loader = stoker.DataLoader(dataset, **options)
    assert loader.explain().native
    assert bits(list(loader)) == bits(list(stoker.DataLoader(dataset, optimize=False, **options)))


def test_slow_traces_are_remembered(monkeypatch):
    from stoker.adapters.tracing import traced

    traces = collections.Counter()
    record = traced.record
    monkeypatch.setattr(traced, "record", lambda *given: traces.update([0]) or record(*given))
    parts = [Derived() for _ in range(40)]
    loader = stoker.torch.DataLoader(data.ConcatDataset(parts), 64)
    for _ in range(3):
        list(loader)
    assert traces[0] == 40
    parts[0].scale = 0
    assert not next(iter(loader))[0][:COUNT].any()
    assert traces[0] == 41


@pytest.mark.parametrize("name", ["default_data_collator", "DataCollatorWithPadding"])
@pytest.mark.parametrize("ids", ["torch.tensor(self.nested[i])", "self.y[i // 2 : i // 2 + 3]"])
def test_known_collators_take_traced_fields(name, ids):
    transformers = pytest.importorskip("transformers")
    collator = getattr(transformers, name)
    if isinstance(collator, type):
        tokenizers = pytest.importorskip("tokenizers")
        words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"[PAD]": 0}, "[PAD]"))
        tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="[PAD]")
        collator = collator(tokenizer, pad_to_multiple_of=8)
    body = f"return {{'input_ids': {ids}, 'label': self.floats[i]}}"
    check(lambda: dataset_of(body, **attributes()), collate_fn=collator)
