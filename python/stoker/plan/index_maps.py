"""Subsets and concatenations of trees. They add no node: each leaf maps its own indices."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from types import BuiltinMethodType, MethodType

import numpy as np

from stoker import _core
from stoker._util.tensors import is_tensor
from stoker._util.types import Index, SampleFunction
from stoker.columns.base import NativeField
from stoker.columns.context import ReadContext
from stoker.columns.guards import Guards, RowCheck, Rows, integers_check
from stoker.datasets.base import ConcatDataset
from stoker.datasets.structure import NotNativeError
from stoker.datasets.subset import Subset
from stoker.plan.tree import Leaf, Map, Node, PythonField, Record, leaves, walk, with_leaves
from stoker.transforms.lowering import Rest
from stoker.transforms.record_calls import RecordRest

# Listing a range costs 8 bytes an index.
_MAX_LISTED_RANGE = 1 << 29


def subset_of(tree: Node, indices: Sequence[Index], context: ReadContext) -> Node:
    """Sample `indices[i]` of a tree that has native fields."""
    rows = _as_rows(indices, context)
    if context.tracing is not None and (allowed := context.tracing.index_types) is not None:
        examples = indices if type(indices) in (list, tuple) else indices[:1]
        if not allowed.issuperset(map(type, examples)):
            raise NotNativeError("a Subset's indices are of a type for which no trace holds")
    fields = [leaf for leaf in leaves(tree) if isinstance(leaf, NativeField)]
    # Fields that share a column go on sharing one.
    whole = list(dict.fromkeys(field.column for field in fields))
    columns = dict(zip(whole, _core.Column.subsets(whole, rows), strict=True))
    checks = [_through(rows, field.is_stale) for field in fields if field.is_stale]
    if not isinstance(indices, tuple | range):
        checks.insert(0, integers_check(indices, rows))

    def choose(leaf: Leaf) -> Leaf:
        if isinstance(leaf, PythonField):
            return replace(leaf, dataset=Subset(leaf.dataset, indices))
        # One field can hold the checks of all, since they all get the same indices.
        is_stale = _any_of(checks) if leaf is fields[0] else None
        return replace(leaf, column=columns[leaf.column], is_stale=is_stale)

    return with_leaves(tree, map(choose, leaves(tree)))


def _as_rows(indices: Sequence[Index], context: ReadContext) -> Rows:
    if type(indices) is range:
        if len(indices) > _MAX_LISTED_RANGE:
            raise NotNativeError("a Subset's range is too long to list; slice the array instead")
        return np.arange(indices.start, indices.stop, indices.step, dtype=np.int64)
    if type(indices) in (list, tuple):
        rows = context.converted(indices, _core.pick_integers)
    elif isinstance(indices, np.ndarray) or is_tensor(indices):
        # torch takes a tensor of uint8 for a mask, as it does one of bool.
        is_mask = is_tensor(indices) and indices.element_size() == 1
        array = np.asarray(indices.cpu() if is_tensor(indices) else indices)
        is_vector = array.ndim == 1 and array.dtype.kind in "iu" and not is_mask
        fits = is_vector and (array.dtype != np.uint64 or array.max(initial=0) < 2**63)
        rows = array.astype(np.int64) if fits else None
    else:
        kind = type(indices).__name__
        raise NotNativeError(f"a Subset's indices are a {kind}, which is asked as it goes")
    if rows is None:
        raise NotNativeError("a Subset's indices are not all integers")
    return rows


def _through(table: Rows, check: RowCheck) -> RowCheck:
    return lambda rows: check(table[rows])


def _any_of(checks: list[RowCheck]) -> RowCheck | None:
    if len(checks) < 2:
        return checks[0] if checks else None
    return lambda rows: any(check(rows) for check in checks)


def with_guards(tree: Node, guards: Guards) -> Node:
    """The tree, with `guards` checked by only those batches that have one of its rows."""
    parts = leaves(tree)
    at, field = next((at, leaf) for at, leaf in enumerate(parts) if isinstance(leaf, NativeField))
    checks: list[RowCheck | None] = [lambda rows: guards.has_any_failed(), field.is_stale]
    parts[at] = replace(field, is_stale=_any_of([check for check in checks if check]))
    return with_leaves(tree, iter(parts))


def concat_of(trees: Sequence[Node], lengths: Sequence[int], context: ReadContext) -> Node:
    """The trees one after the other. `lengths` are those that the ConcatDataset goes by."""
    first = _signature(trees[0])
    if any(_signature(tree) != first for tree in trees[1:]):
        raise NotNativeError(
            "the parts of a ConcatDataset differ in structure, dtype or Python steps"
        )
    # Fields that share a column go on sharing one.
    concat = functools.cache(_core.Column.concat)
    joined = [_join(field, lengths, concat) for field in zip(*map(leaves, trees), strict=True)]
    # A ConcatDataset never asks its parts for a whole batch.
    return with_leaves(trees[0], iter(joined), interleave=context.exact_draws)


def _signature(tree: Node) -> list[object]:
    """What must agree for the samples of two trees to share batches."""

    def traits(node: Node) -> object:
        if isinstance(node, NativeField):
            return node.dtype, node.ndim, node.form, node.number
        if isinstance(node, Map):
            return _identity(node.step.function)
        if isinstance(node, Record):
            return node.is_dict, node.is_list, node.present, node.kind
        return None

    return [(path, type(node), traits(node)) for path, node in walk(tree)]


def _identity(function: SampleFunction) -> object:
    """Equal for the same code on the same object. A user's `__eq__` may be lax, or may raise."""
    if isinstance(function, Rest):
        return [*map(_identity, function.steps)], function.tensors, function.converted
    if isinstance(function, RecordRest):
        return [*map(_identity, function.steps)], replace(function, steps=())
    return function if isinstance(function, MethodType | BuiltinMethodType) else id(function)


def _join(
    parts: Sequence[Leaf],
    lengths: Sequence[int],
    concat: Callable[[tuple[_core.Column, ...]], _core.Column],
) -> Leaf:
    fields = [part for part in parts if isinstance(part, NativeField)]
    datasets = [part.dataset for part in parts if isinstance(part, PythonField)]
    columns = tuple(field.column for field in fields)
    if [*map(len, columns), *map(len, datasets)] != list(lengths):
        raise NotNativeError("a part of a ConcatDataset has changed its length")
    if isinstance(parts[0], PythonField):
        return replace(parts[0], dataset=ConcatDataset(datasets))
    try:
        column = concat(columns)
    except ValueError:
        raise NotNativeError("the parts of a ConcatDataset differ in kind or shape") from None
    checks = [field.is_stale for field in fields]
    return replace(
        fields[0], column=column, is_stale=_by_part(checks, lengths) if any(checks) else None
    )


def _by_part(checks: list[RowCheck | None], lengths: Sequence[int]) -> RowCheck:
    starts = np.cumsum([0, *lengths])

    def is_stale(rows: Rows) -> bool:
        rows = np.where(rows < 0, rows + starts[-1], rows)
        parts = np.searchsorted(starts, rows, "right") - 1
        return any(
            check(rows[parts == part] - starts[part])
            for part in set(parts.tolist())
            if (check := checks[part])
        )

    return is_stale
