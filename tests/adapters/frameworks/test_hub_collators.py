"""The collators of transformers run in the core, and give their own batches and errors."""

import numpy as np
import pytest
import torch
from torch.utils import data

import stoker
import stoker.torch
from stoker.collate.collator_recipe import Recipe
from tests.support import assert_same

datasets = pytest.importorskip("datasets")
tokenizers = pytest.importorskip("tokenizers")
transformers = pytest.importorskip("transformers")
WithPadding, Seq2Seq = transformers.DataCollatorWithPadding, transformers.DataCollatorForSeq2Seq
ROWS = 14

pytestmark = pytest.mark.filterwarnings("ignore:Creating a tensor from a list", "ignore:`max_len")


def tokenizer(kind=transformers.PreTrainedTokenizerFast, **options):
    model = tokenizers.models.WordLevel({"?": 0, "a": 1, "b": 2, "<pad>": 3}, "?")
    return kind(tokenizer_object=tokenizers.Tokenizer(model), pad_token="<pad>", **options)


def causal(tokenizer, **options):
    return transformers.DataCollatorForLanguageModeling(tokenizer, mlm=False, **options)


def columns(*names, length=None):
    random = np.random.default_rng(0)
    lengths = [length] * ROWS if length else random.integers(1, 9, ROWS).tolist()
    made = {
        "input_ids": [random.integers(0, 6, n).tolist() for n in lengths],
        "labels": [random.integers(0, 6, length or n % 5 + 1).tolist() for n in lengths],
        "label": random.integers(0, 3, ROWS).tolist(),
        "label_ids": random.integers(0, 3, (ROWS, 2)).tolist(),
        "weight": random.random(ROWS).tolist(),
        "vector": random.random((ROWS, 3)).tolist(),
        "flag": (random.random(ROWS) > 0.5).tolist(),
        "text": ["word"] * ROWS,
    }
    for name in ("attention_mask", "token_type_ids", "special_tokens_mask"):
        made[name] = [random.integers(0, 2, n).tolist() for n in lengths]
    return {name: made[name] for name in ("input_ids", *names)}


class Counted(data.Dataset):
    """Its counter keeps it in Python."""

    def __init__(self, samples):
        self.samples, self.calls = samples, 0

    def __len__(self):
        return len(self.samples)

    def __getitem__(self, index):
        self.calls += 1
        return self.samples[index]


def own(made, convert=lambda value: value, container=dict):
    return Counted(
        [
            container(
                {
                    key: each[row] if key == "text" else convert(each[row])
                    for key, each in made.items()
                }
            )
            for row in range(ROWS)
        ]
    )


def narrow(value):
    array = np.array(value)
    return array.astype({"i": np.int16, "f": np.float32, "b": bool}[array.dtype.kind])[()]


SOURCES = {
    "arrow": lambda made: datasets.Dataset.from_dict(made).shuffle(0),
    "arrow as numpy": lambda made: datasets.Dataset.from_dict(made).with_format("numpy"),
    "arrow as torch": lambda made: datasets.Dataset.from_dict(made).with_format("torch"),
    "lists": own,
    "encodings": lambda made: own(made, container=transformers.BatchEncoding),
    "arrays": lambda made: own(made, narrow),
    "tensors": lambda made: own(made, lambda value: torch.tensor(narrow(value))),
}
MASKS = ("token_type_ids", "attention_mask", "special_tokens_mask")
CASES = {
    "default": (
        lambda: transformers.default_data_collator,
        columns("weight", "label", "text", "vector", "flag", length=4),
    ),
    "default, as arrays": (
        lambda: transformers.DefaultDataCollator("np"),
        columns("label_ids", "weight", length=3),
    ),
    "padding": (lambda: WithPadding(tokenizer()), columns("label", "weight", "vector", "flag")),
    "padding, left": (
        lambda: WithPadding(tokenizer(padding_side="left"), pad_to_multiple_of=4),
        columns("label_ids", *MASKS),
    ),
    "padding, to a length": (
        lambda: WithPadding(tokenizer(), "max_length", 9, 4, return_tensors="np"),
        columns("attention_mask"),
    ),
    "padding, of equal rows": (
        lambda: WithPadding(tokenizer(model_max_length=6), "max_length"),
        columns("attention_mask", "labels", length=3),
    ),
    "padding, no mask": (
        lambda: WithPadding(tokenizer(model_input_names=["input_ids"]), max_length=2),
        columns(length=4),
    ),
    "seq2seq": (lambda: Seq2Seq(tokenizer(), pad_to_multiple_of=2), columns("labels", *MASKS)),
    "seq2seq, left": (
        lambda: Seq2Seq(tokenizer(padding_side="left"), None, "max_length", 10, None, -1),
        columns("labels"),
    ),
    "seq2seq, no labels": (lambda: Seq2Seq(tokenizer()), columns("weight")),
    "token classes": (
        lambda: transformers.DataCollatorForTokenClassification(tokenizer(), pad_to_multiple_of=3),
        columns("attention_mask") | {"labels": columns()["input_ids"]},
    ),
    "causal": (lambda: causal(tokenizer(), pad_to_multiple_of=8), columns(*MASKS)),
    "causal, of blocks": (lambda: causal(tokenizer()), columns("labels", length=5)),
}


@pytest.fixture
def made_in_core(monkeypatch):
    """The sizes of the batches that the core has made in a collator's place."""
    sizes, assemble = [], Recipe.assemble

    def counting(recipe, outputs, engine):
        batch = assemble(recipe, outputs, engine)
        sizes.extend([len(batch["input_ids"])] if batch is not None else [])
        return batch

    monkeypatch.setattr(Recipe, "assemble", counting)
    return sizes


def seeded():
    return torch.Generator().manual_seed(0)


def check(dataset, collator, **options):
    options |= {"batch_size": 7, "shuffle": True, "collate_fn": collator}
    ours = stoker.torch.DataLoader(dataset, generator=seeded(), **options)
    assert_same(list(ours), list(data.DataLoader(dataset, generator=seeded(), **options)))
    return ours.explain()


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("case", CASES)
def test_batches_equal_the_collators(case, source, made_in_core):
    make, made = CASES[case]
    if case == "default, as arrays" and source.endswith(("torch", "tensors")):
        made = {"input_ids": made["input_ids"]}
    plan = check(SOURCES[source](made), make())
    assert plan.native == source.startswith("arrow"), plan
    only_stacks = case.startswith("default") and source in ("arrays", "tensors")
    assert made_in_core.count(7) == (0 if only_stacks else 2), plan


def test_stokers_columns_bare_sequences_and_workers(made_in_core):
    made = columns("labels")
    ragged = {
        key: stoker.Ragged.from_sequences(each).astype("uint16") for key, each in made.items()
    }
    ours = stoker.DataLoader(stoker.ArrayDataset(ragged), 7, collate_fn=Seq2Seq(tokenizer()))
    assert ours.explain().native
    assert_same(list(ours), list(data.DataLoader(own(made), 7, collate_fn=Seq2Seq(tokenizer()))))
    assert check(torch.arange(56).reshape(ROWS, 4), causal(tokenizer())).native
    check(Counted(made["input_ids"]), causal(tokenizer(padding_side="left")))
    assert made_in_core.count(7) == 6
    assert check(SOURCES["arrow"](made), Seq2Seq(tokenizer()), num_workers=2).native
    check(own(made), Seq2Seq(tokenizer()), num_workers=1)


class Encoded(data.Dataset):
    def __init__(self, made):
        self.labels = made.pop("label")
        self.encodings = {key: torch.tensor(each) for key, each in made.items()}

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        item = {key: each[index] for key, each in self.encodings.items()}
        item["label"] = self.labels[index]
        return item


@pytest.mark.parametrize("case", ["default", "padding", "padding, left", "causal, of blocks"])
def test_a_traced_dataset_is_native_with_them(case):
    dataset = Encoded(columns("attention_mask", "label", length=5))
    assert (plan := check(dataset, CASES[case][0]())).native, plan


def test_a_model_makes_the_decoders_ids():
    sizes = {"d_model": 4, "d_kv": 2, "d_ff": 4, "num_layers": 1, "num_heads": 1, "vocab_size": 9}
    config = transformers.T5Config(**sizes, decoder_start_token_id=1)
    collator = Seq2Seq(tokenizer(), transformers.T5ForConditionalGeneration(config))
    assert check(SOURCES["arrow"](columns("labels")), collator).native
    assert check(SOURCES["arrow"](columns()), collator).native


@pytest.mark.parametrize("source", ["arrow", "lists"])
@pytest.mark.parametrize(
    ("made", "collator"),
    [
        (columns("labels"), lambda: WithPadding(tokenizer())),
        (columns("text"), lambda: WithPadding(tokenizer())),
        (columns(), lambda: WithPadding(tokenizer(), "max_length", 4)),
        (columns(), lambda: transformers.default_data_collator),
        (columns() | {"attention_mask": [[1]] * ROWS}, lambda: WithPadding(tokenizer())),
    ],
)
def test_errors_are_the_collators(made, collator, source):
    messages = []
    for loader in (data.DataLoader, stoker.torch.DataLoader):
        with pytest.raises(ValueError) as caught:
            list(loader(SOURCES[source](made), 7, collate_fn=collator()))
        messages.append(str(caught.value))
    assert messages[0] == messages[1]


@pytest.mark.parametrize(
    "odd",
    [
        {"label": 2.5},
        {"label": True},
        {"input_ids": []},
        {"input_ids": [1.5, 2]},
        {"vector": [1, 2, 3]},
        {"vector": [np.float64(0.1)] * 3},
        {"weight": np.float64(0.1)},
        {"extra": 1},
    ],
)
@pytest.mark.parametrize("row", [0, 3])
def test_samples_of_mixed_types(odd, row):
    def outcome(loader):
        dataset = own(columns("label", "vector", "weight"))
        dataset.samples[row] |= odd
        try:
            return list(loader(dataset, 7, collate_fn=WithPadding(tokenizer())))
        except (KeyError, ValueError) as error:
            return repr(error)

    assert_same(outcome(stoker.torch.DataLoader), outcome(data.DataLoader))


def test_long_and_empty_rows_go_to_the_collator():
    check(SOURCES["arrow"](columns(length=8)), WithPadding(tokenizer(), "max_length", 4))
    rows = datasets.Dataset.from_dict({"input_ids": [[]] * 13 + [[1]]})
    assert check(rows, WithPadding(tokenizer())).native


@pytest.mark.parametrize("source", ["arrow", "tensors"])
def test_a_boolean_mask_that_needs_no_padding_stays_boolean(source):
    made = columns(length=2) | {"attention_mask": [[True, False]] * ROWS}
    check(SOURCES[source](made), WithPadding(tokenizer()))


@pytest.mark.parametrize("source", ["arrow", "lists"])
def test_edits_show_in_mid_epoch(source):
    def epoch(loader):
        collator = WithPadding(tokenizer())
        edits = [
            (collator.tokenizer, "padding_side", "left"),
            (collator.tokenizer, "pad_token", "b"),
            (collator, "pad_to_multiple_of", 16),
        ]
        batches = []
        for batch in loader(SOURCES[source](columns()), 3, collate_fn=collator):
            batches.append(batch)
            setattr(*edits[len(batches) % 3])
        return batches

    assert_same(epoch(stoker.torch.DataLoader), epoch(data.DataLoader))


def test_the_trainers_wrapper_drops_columns(made_in_core):
    kept = ["input_ids", "label"]
    collator = transformers.trainer_utils.RemoveColumnsCollator(WithPadding(tokenizer()), kept)
    made = columns("attention_mask", "text", "label") | {"other": [object()] * ROWS}
    check(own(made), collator)
    del made["other"]
    assert check(SOURCES["arrow"](made), collator).native
    assert made_in_core.count(7) == 4


def test_explain_names_what_holds_a_collator_back():
    class Custom(transformers.PreTrainedTokenizerFast):
        def _pad(self, *arguments, **options):
            return super()._pad(*arguments, **options) | {"extra": 1}

    class Subclass(WithPadding):
        pass

    rows = SOURCES["arrow"](columns(length=2))
    for collator, cause in [
        (WithPadding(tokenizer(Custom)), "a _pad method of its own"),
        (WithPadding(tokenizer(), padding=False), "set not to pad"),
        (Subclass(tokenizer()), "collate_fn is Python code"),
    ]:
        assert cause in check(rows, collator).reasons[0]
    masking = transformers.DataCollatorForLanguageModeling(tokenizer(mask_token="a"))
    assert "mlm=True" in str(stoker.DataLoader(rows, collate_fn=masking).explain())
    plan = stoker.DataLoader(rows, collate_fn=causal(tokenizer()), optimize=False).explain()
    assert "collate_fn is Python code" in str(plan)
