"""Hugging Face Transformers: its collators, and the Trainer's seeding hook."""

import dataclasses
import sys
from typing import Any, TypeAlias

from stoker._util.patching import patched_method
from stoker.collate.collators import (
    COLLATORS,
    CollatorSettings,
    NotNativeError,
    Padding,
    settings_reader,
)
from stoker.samplers.seeding import SEEDING_HOOKS

# The library's objects. It is not imported here, since that takes seconds.
Collator: TypeAlias = Any
Tokenizer: TypeAlias = Any

_COLLATORS = "transformers.data.data_collator"
_TOKENIZERS = "transformers.tokenization_utils_base"
_IGNORED_LABEL = -100
# A tokenizer whose `model_max_length` is over this has no limit.
_NO_LIMIT = 10**20


def _containers() -> tuple[type, ...]:
    return (sys.modules[_TOKENIZERS].BatchEncoding,) if _TOKENIZERS in sys.modules else ()


def _check_unpatched(collator: Collator) -> None:
    if method := patched_method(collator, "__call__"):
        raise NotNativeError(f"has had its {method} replaced")


def _check_tokenizer(tokenizer: Tokenizer) -> None:
    base = getattr(sys.modules.get(_TOKENIZERS), "PreTrainedTokenizerBase", None)
    kind = type(tokenizer)
    if base is None or not issubclass(kind, base):
        raise NotNativeError(f"pads with a {kind.__name__}, which is no tokenizer")
    for name in ("pad", "_pad"):
        method = getattr(kind, name)
        origin = getattr(method, "__globals__", {}).get("__name__")
        if method is not getattr(base, name) or origin != _TOKENIZERS or name in vars(tokenizer):
            raise NotNativeError(f"has a tokenizer with a {name} method of its own")
    if tokenizer.pad_token is None or type(tokenizer.pad_token_id) is not int:
        raise NotNativeError("has a tokenizer without a pad token")


def _padding(collator: Collator, value: object, max_length: int | None) -> Padding:
    """`max_length` counts only with `padding="max_length"`."""
    multiple_of = 1 if collator.pad_to_multiple_of is None else collator.pad_to_multiple_of
    numbers = (multiple_of, 1 if max_length is None else max_length)
    if type(value) is not int or not all(type(each) is int and each > 0 for each in numbers):
        raise NotNativeError("has a length or a pad value that is not a plain integer")
    width = max_length and -(-max_length // multiple_of) * multiple_of
    return Padding(value, collator.tokenizer.padding_side == "left", multiple_of, width)


def _read_tokenizer(collator: Collator, strategy: object = True) -> CollatorSettings:
    """The settings of the collator's call of `tokenizer.pad`."""
    _check_unpatched(collator)
    _check_tokenizer(tokenizer := collator.tokenizer)
    max_length = None
    if strategy == "max_length":
        max_length = collator.max_length
        max_length = tokenizer.model_max_length if max_length is None else max_length
    if strategy not in (True, "longest", "max_length") or (max_length or 0) > _NO_LIMIT:
        raise NotNativeError("is set not to pad")
    ids = tokenizer.model_input_names[0]
    others = {"token_type_ids": tokenizer.pad_token_type_id, "special_tokens_mask": 1}
    has_mask = "attention_mask" in tokenizer.model_input_names
    others |= {"attention_mask": 0} if has_mask else {}
    values = others | {ids: tokenizer.pad_token_id}
    return CollatorSettings(
        paddings={key: _padding(collator, value, max_length) for key, value in values.items()},
        ids=ids,
        as_long_as_ids=tuple(others),
        mask="attention_mask" if has_mask else None,
        containers=_containers(),
        watched=(
            vars(collator),
            vars(tokenizer),
            vars(tokenizer).get("_special_tokens_map"),
            tokenizer.model_input_names,
        ),
    )


def _read_default(function: Collator) -> CollatorSettings:
    return CollatorSettings(
        sources={"labels": ("labels", "label", "label_ids")}, containers=_containers()
    )


def _read_default_class(collator: Collator) -> CollatorSettings:
    _check_unpatched(collator)
    return dataclasses.replace(_read_default(collator), watched=(vars(collator),))


def _read_with_padding(collator: Collator) -> CollatorSettings:
    settings = _read_tokenizer(collator, collator.padding)
    return dataclasses.replace(settings, sources={"labels": ("label_ids", "label", "labels")})


def _read_seq2seq(collator: Collator) -> CollatorSettings:
    settings = _read_tokenizer(collator, collator.padding)
    max_length = collator.max_length if collator.padding == "max_length" else None
    labels = _padding(collator, collator.label_pad_token_id, max_length)
    settings = dataclasses.replace(
        settings,
        paddings={**settings.paddings, "label": labels, "labels": labels},
        sources={"labels": ("label", "labels")},
    )
    shift = getattr(collator.model, "prepare_decoder_input_ids_from_labels", None)
    if shift is None:
        return settings
    if not getattr(shift, "__globals__", {}).get("__name__", "").startswith("transformers."):
        raise NotNativeError("has a model that makes decoder_input_ids with code of its own")
    return dataclasses.replace(
        settings, computed={"decoder_input_ids": lambda batch: shift(labels=batch["labels"])}
    )


def _read_token_classification(collator: Collator) -> CollatorSettings:
    settings = _read_tokenizer(collator, collator.padding)
    labels = _padding(collator, collator.label_pad_token_id, settings.paddings[settings.ids].width)
    return dataclasses.replace(
        settings,
        paddings={**settings.paddings, "label": labels, "labels": labels},
        as_long_as_ids=(*settings.as_long_as_ids, "label", "labels"),
    )


def _read_language_modeling(collator: Collator) -> CollatorSettings:
    if collator.mlm:
        raise NotNativeError("draws random masks, since it has mlm=True")
    settings = _read_tokenizer(collator)
    if settings.ids != "input_ids":
        raise NotNativeError(f"has a tokenizer whose main input is {settings.ids!r}")
    masked_ids = "labels", collator.tokenizer.pad_token_id, _IGNORED_LABEL
    return dataclasses.replace(settings, bare_key="input_ids", masked_ids=masked_ids)


def _read_column_remover(collator: Collator) -> CollatorSettings:
    """The Trainer puts this around the collator, unless the dataset is a `datasets.Dataset`."""
    _check_unpatched(collator)
    inner, columns = collator.data_collator, collator.signature_columns
    if (read := settings_reader(inner)) is None or type(columns) is not list:
        raise NotNativeError("wraps a collator that is Python code")
    settings = read(inner)
    kept = frozenset(columns) & (settings.kept_keys or frozenset(columns))
    watched = (*settings.watched, vars(collator), columns)
    return dataclasses.replace(settings, kept_keys=kept, watched=watched)


COLLATORS.add(_read_default, f"{_COLLATORS}.default_data_collator")
COLLATORS.add(_read_default_class, f"{_COLLATORS}.DefaultDataCollator")
COLLATORS.add(_read_with_padding, f"{_COLLATORS}.DataCollatorWithPadding")
COLLATORS.add(_read_seq2seq, f"{_COLLATORS}.DataCollatorForSeq2Seq")
COLLATORS.add(_read_token_classification, f"{_COLLATORS}.DataCollatorForTokenClassification")
COLLATORS.add(_read_language_modeling, f"{_COLLATORS}.DataCollatorForLanguageModeling")
COLLATORS.add(_read_column_remover, "transformers.trainer_utils.RemoveColumnsCollator")
SEEDING_HOOKS.add(
    lambda module, keywords: int(keywords.get("rank", 0)), "transformers.trainer_utils.seed_worker"
)
