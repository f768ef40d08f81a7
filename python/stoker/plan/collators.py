"""Decides how another library's collator runs: on whole native fields, on samples, or as it is."""

import sys
from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from stoker._util.callables import name_of
from stoker._util.tensors import torch_is_loaded
from stoker.collate.collators import NotNativeError, settings_reader
from stoker.collate.known_collator import KnownCollator
from stoker.collate.value_types import ValueType, value_type
from stoker.columns.base import NativeField
from stoker.columns.guards import Guards
from stoker.plan.steps import Collate
from stoker.plan.tree import Node, Record, python_reasons


def with_known_collator(step: Collate, tree: Node, guards: Guards) -> tuple[Collate, str | None]:
    """The step for a `collate_fn`, and why that is Python code, if it is."""
    assert step.function is not None
    name = name_of(step.function)
    if (read := settings_reader(step.function)) is None or not step.batched:
        return step, f"collate_fn is Python code ({name})"
    try:
        known = KnownCollator(step.function, read, step.rules)
        if python_reasons(tree):
            return replace(step, function=known, known_as=name), None
        fields = fields_by_key(tree, known.settings.bare_key)
        container = type(tree.pack([None] * len(fields))) if isinstance(tree, Record) else None
        recipe = known.recipe(container, {key: _type_of(field) for key, field in fields.items()})
    except NotNativeError as error:
        return step, f"collate_fn ({name}) {error}"
    for watched in known.settings.watched:
        guards.watch_items(watched)
    if torch_is_loaded():
        guards.watch_value(sys.modules["torch"].get_default_dtype)
    return replace(step, known_as=name, recipe=recipe), None


def fields_by_key(tree: Node, bare_key: str | None) -> dict[Hashable, Node]:
    """The fields of samples that are dicts, or the one field of bare sequences."""
    if isinstance(tree, Record) and tree.is_dict:
        return dict(tree.children)
    if isinstance(tree, NativeField) and bare_key is not None:
        return {bare_key: tree}
    raise NotNativeError("gets samples that are no dicts")


def _type_of(field: Node) -> ValueType | None:
    """What the collator would see of a field."""
    if not isinstance(field, NativeField) or field.form in ("picture", "bytes"):
        return None
    if field.is_text:
        return ValueType("text")
    if field.number or field.dtype.kind not in "biuf":
        return None
    (row,) = np.ones((1,) * (1 + field.ndim), field.dtype)
    seen = value_type(row if field.present is None else field.present(row))
    # The core's arrays have the field's dtype, which Python's numbers may be wider than.
    is_faithful = seen and seen.ndim == field.ndim and np.can_cast(field.dtype, seen.dtype)
    if seen and is_faithful and (seen.dtype.kind == "f") == (field.dtype.kind == "f"):
        return seen._replace(dtype=field.dtype)
    return None
