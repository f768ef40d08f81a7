"""Subsets, concatenations and mixtures of trees. They add no node: leaves map their own indices."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from types import BuiltinMethodType, MethodType
from typing import NamedTuple

import numpy as np

from stoker import _core
from stoker._util.tensors import is_tensor
from stoker._util.types import Index, MapDataset, Sample, SampleFunction
from stoker.columns.base import NativeField
from stoker.columns.context import ReadContext
from stoker.columns.guards import Guards, RowCheck, Rows, integers_check
from stoker.datasets.base import ConcatDataset
from stoker.datasets.mix import Mix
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


class _Joining(NamedTuple):
    """How a dataset that is made of several others chooses among their samples."""

    name: str
    # The lengths of the parts that it goes by.
    lengths: Sequence[int]
    columns: Callable[[tuple[_core.Column, ...]], _core.Column]
    datasets: Callable[[list[MapDataset]], MapDataset]
    # Each sample's part, and its row there.
    locate: Callable[[Rows], tuple[Rows, Rows]]


def concat_of(trees: Sequence[Node], lengths: Sequence[int], context: ReadContext) -> Node:
    """The trees one after the other. `lengths` are those that the ConcatDataset goes by."""

    @functools.cache
    def starts() -> Rows:
        return np.cumsum([0, *lengths])

    def locate(rows: Rows) -> tuple[Rows, Rows]:
        rows = np.where(rows < 0, rows + starts()[-1], rows)
        parts = np.searchsorted(starts(), rows, "right") - 1
        return parts, rows - starts()[parts]

    joining = _Joining("ConcatDataset", lengths, _core.Column.concat, ConcatDataset, locate)
    return _join_trees(trees, joining, context)


def mix_of(trees: Sequence[Node], mix: Mix[Sample], context: ReadContext) -> Node:
    """The trees as the sources of a mixture."""
    mixture = mix._mixture

    def of_datasets(datasets: list[MapDataset]) -> MapDataset:
        return Mix(datasets, mix._weights, len(mix), mix._seed)

    def locate(rows: Rows) -> tuple[Rows, Rows]:
        places = np.array(list(map(mixture.locate, rows.tolist())), np.int64).reshape(-1, 2)
        return places[:, 0], places[:, 1]

    joining = _Joining("Mix", mix._sizes, mixture.column, of_datasets, locate)
    return _join_trees(trees, joining, context)


def _join_trees(trees: Sequence[Node], joining: _Joining, context: ReadContext) -> Node:
    if not trees:
        raise NotNativeError(f"a {joining.name} has lost its parts")
    first = _signature(trees[0])
    if any(_signature(tree) != first for tree in trees[1:]):
        raise NotNativeError(
            f"the parts of a {joining.name} differ in structure, dtype or Python steps"
        )
    # Fields that share a column go on sharing one.
    joining = joining._replace(columns=functools.cache(joining.columns))
    joined = [_join(field, joining) for field in zip(*map(leaves, trees), strict=True)]
    # Such a dataset never asks its parts for a whole batch.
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


def _join(parts: Sequence[Leaf], joining: _Joining) -> Leaf:
    fields = [part for part in parts if isinstance(part, NativeField)]
    datasets = [part.dataset for part in parts if isinstance(part, PythonField)]
    columns = tuple(field.column for field in fields)
    if [*map(len, columns), *map(len, datasets)] != list(joining.lengths):
        raise NotNativeError(f"a part of a {joining.name} has changed its length")
    if isinstance(parts[0], PythonField):
        return replace(parts[0], dataset=joining.datasets(datasets))
    try:
        column = joining.columns(columns)
    except ValueError:
        raise NotNativeError(f"the parts of a {joining.name} differ in kind or shape") from None
    checks = [field.is_stale for field in fields]

    def is_stale(indices: Rows) -> bool:
        numbers, rows = joining.locate(indices)
        return any(
            check(rows[numbers == number])
            for number in set(numbers.tolist())
            if (check := checks[number])
        )

    return replace(fields[0], column=column, is_stale=is_stale if any(checks) else None)
