"""Hugging Face datasets and collators, unchanged, under torch's loader and stoker's."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from arrays import BY_HAND, gathered, taking
from contest import Setup, Turn, Workload, rate_of, sizes
from inputs import Inputs

# torch needs seconds for an epoch of this many.
ROWS = 20_000


def token_rows(inputs: Inputs) -> dict[str, list[Any]]:
    random = np.random.default_rng(0)
    lengths = inputs.sequence_lengths()[: inputs.count(ROWS)]
    return {
        "input_ids": [random.integers(2, 30_000, length).tolist() for length in lengths],
        "attention_mask": [[1] * length for length in lengths],
        "label": random.integers(0, 2, len(lengths)).tolist(),
    }


def padding_collator() -> Any:
    tokenizers, transformers = import_module("tokenizers"), import_module("transformers")
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"[PAD]": 0, "[UNK]": 1}, "[UNK]"))
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="[PAD]")
    return transformers.DataCollatorWithPadding(tokenizer, pad_to_multiple_of=8)


def arrow_tokens(inputs: Inputs) -> dict[str, Any]:
    dataset = import_module("datasets").Dataset.from_dict(token_rows(inputs))
    return {"dataset": dataset.shuffle(0), "batch_size": 64, "collate_fn": padding_collator()}


def listed_tokens(inputs: Inputs) -> dict[str, Any]:
    rows = token_rows(inputs)
    samples = [dict(zip(rows, each, strict=True)) for each in zip(*rows.values(), strict=True)]
    return {"dataset": samples, "batch_size": 64, "collate_fn": padding_collator()}


def tokens_by_hand(inputs: Inputs) -> Turn:
    rows, as_tensor = token_rows(inputs), import_module("torch").from_numpy
    tokens, labels = [np.array(each) for each in rows["input_ids"]], np.array(rows["label"])
    lengths = np.array([len(each) for each in tokens])

    def pad(indices: Any) -> tuple[Any, ...]:
        chosen = lengths[indices]
        mask = np.arange(-(-chosen.max() // 8) * 8) < chosen[:, None]
        ids = np.zeros(mask.shape, np.int64)
        ids[mask] = np.concatenate([tokens[index] for index in indices.tolist()])
        return as_tensor(ids), as_tensor(mask.astype(np.int64)), as_tensor(labels[indices])

    return gathered(len(tokens), 64, pad)


def number_rows(inputs: Inputs) -> dict[str, Any]:
    count = inputs.count(5 * ROWS)
    return {"x": np.random.default_rng(0).random((count, 32), np.float32), "y": np.arange(count)}


def formatted_rows(inputs: Inputs) -> dict[str, Any]:
    dataset = import_module("datasets").Dataset.from_dict(number_rows(inputs))
    return {"dataset": dataset.with_format("torch"), "batch_size": 256}


def rows_by_hand(inputs: Inputs) -> Turn:
    x, y = number_rows(inputs).values()
    take, as_tensor = taking(x, y), import_module("torch").from_numpy
    return gathered(len(x), 256, lambda indices: tuple(map(as_tensor, take(indices))))


def load(
    inputs: Inputs, arguments: Callable[[Inputs], dict[str, Any]], field: str, module: str
) -> Turn:
    loader = import_module(module).DataLoader(**arguments(inputs), shuffle=True)
    return rate_of(lambda: sizes(loader, field))


def beside_torch(
    title: str, arguments: Callable[[Inputs], dict[str, Any]], field: str, by_hand: Setup
) -> Workload:
    setup = partial(load, arguments=arguments, field=field)
    contestants = {
        "torch": partial(setup, module="torch.utils.data"),
        BY_HAND: by_hand,
        "stoker.torch": partial(setup, module="stoker.torch"),
    }
    return Workload(title, "samples/s", contestants)


WORKLOADS = {
    "hf-padded": beside_torch(
        "Dataset of tokens, DataCollatorWithPadding", arrow_tokens, "labels", tokens_by_hand
    ),
    "hf-collator": beside_torch(
        "List of dicts, DataCollatorWithPadding", listed_tokens, "labels", tokens_by_hand
    ),
    "hf-formatted": beside_torch(
        "Dataset of rows, with_format('torch')", formatted_rows, "y", rows_by_hand
    ),
}
