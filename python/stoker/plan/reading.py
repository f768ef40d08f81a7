"""Reads a dataset, as it is now, into a tree."""

import functools
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import cast

import numpy as np

import stoker.datasets.describers  # noqa: F401 (fills DESCRIBERS)
from stoker._util.patching import patched_method
from stoker._util.tensors import is_tensor
from stoker._util.types import MapDataset
from stoker.adapters.tracing.traced import traced
from stoker.columns.base import Column
from stoker.columns.context import ReadContext
from stoker.columns.guards import Guards
from stoker.columns.trace_context import TraceContext
from stoker.datasets.base import is_iterable
from stoker.datasets.batching import batch_getter
from stoker.datasets.structure import (
    DESCRIBERS,
    ConcatOf,
    MapOf,
    MixOf,
    NotNativeError,
    Part,
    RecordOf,
    Structure,
    SubsetOf,
)
from stoker.plan.index_maps import concat_of, mix_of, subset_of, with_guards
from stoker.plan.tree import (
    Map,
    Node,
    PythonField,
    Record,
    leaves,
    native_fields,
    python_reasons,
    tree_of,
)

_STRUCTURES = (RecordOf, SubsetOf, ConcatOf, MixOf, MapOf)
# Past this many datasets, checking the guards of all costs more than finding those of a batch.
_MAX_DATASETS_GUARDED_TOGETHER = 512


def read_dataset(dataset: MapDataset, context: ReadContext) -> tuple[Node, ReadContext]:
    """The dataset's tree, and a copy of `context` with what the reading has found."""
    if is_iterable(dataset):
        return PythonField(dataset, f"{type(dataset).__name__} is an iterable dataset"), context
    reader = _Reader(replace(context))
    try:
        tree = reader.read(dataset)
        tracing = context.tracing
        if tracing is not None and tracing.is_used and (objection := _why_not_traced(tree)):
            tracing = TraceContext(objection=objection, attempts=tracing.attempts)
            context = replace(context, tracing=tracing, guards=Guards())
            reader = _Reader(replace(context))
            tree = tree if isinstance(tree, PythonField) else reader.read(dataset)
        if native_fields(tree) and any(isinstance(leaf, PythonField) for leaf in leaves(tree)):
            # A Python field may draw from the same generators as its neighbours' transforms, and
            # the batches have to stay those that `dataset[i]` gives.
            reader = _Reader(replace(context, tensors=False, exact_draws=True))
            tree = reader.read(dataset)
    except RecursionError:
        tree = PythonField(dataset, "the dataset's wrappers are nested too deeply")
    return tree, reader.context


def _why_not_traced(tree: Node) -> str | None:
    """A batch that a trace cannot make is made again in Python, so no field may have effects."""
    if python_reasons(tree):
        return "other Python code runs for each sample"
    if any(field.origin is not None for field in native_fields(tree)):
        return "the pictures beside it would then make other random draws"
    return None


class _Reader:
    def __init__(self, context: ReadContext) -> None:
        self.context = context
        # By id, so that many subsets of one dataset share its columns. The entry keeps it alive.
        self._trees: dict[tuple[int, bool], tuple[Part, Node]] = {}

    def read(self, part: Part) -> Node:
        if isinstance(part, _STRUCTURES):
            return self._build(part, part)
        asked = self.context.asks_for_batches
        key = id(part), asked and batch_getter(part) is not None
        if key not in self._trees:
            self.context.asks_for_batches = key[1]
            try:
                self._trees[key] = part, self._read_dataset(cast(MapDataset, part))
            finally:
                self.context.asks_for_batches = asked
        return self._trees[key][1]

    def _read_dataset(self, dataset: MapDataset) -> Node:
        outer = guards = self.context.guards
        if len(self._trees) > _MAX_DATASETS_GUARDED_TOGETHER:
            self.context.guards = guards = Guards(outer)
        try:
            tree = self._build(self._describe(dataset), dataset)
        except NotNativeError as error:
            return PythonField(dataset, str(error))
        finally:
            self.context.guards = outer
        # Taking it apart gains nothing without a native field.
        if not native_fields(tree):
            return PythonField(dataset, python_reasons(tree)[-1])
        return tree if guards is outer else with_guards(tree, guards)

    def _describe(self, dataset: Part) -> Structure:
        name, describer = type(dataset).__name__, DESCRIBERS.get(type(dataset))
        if describer is None:
            return self._trace(dataset)
        self.context.guards.watch_items(getattr(dataset, "__dict__", None))
        if not (isinstance(dataset, np.ndarray) or is_tensor(dataset)):
            self.context.guards.watch_value(functools.partial(type, dataset))
        if method := patched_method(dataset, "__getitem__", "__getitems__"):
            raise NotNativeError(f"{name}.{method} was replaced")
        return describer(dataset, self.context)

    def _trace(self, dataset: Part) -> Column:
        base = next((base for base in type(dataset).__mro__ if DESCRIBERS.get(base)), None)
        kind = f"a subclass of {base.__name__}" if base else "not one of the native datasets"
        reason = f"{type(dataset).__name__} is {kind}, so its own __getitem__ runs"
        if self.context.tracing is None:
            raise NotNativeError(reason)
        try:
            return traced(cast(MapDataset, dataset), self.context.tracing)
        except NotNativeError as error:
            raise NotNativeError(f"{reason}. {error}" if str(error) else reason) from None

    def _build(self, structure: Structure, dataset: Part) -> Node:
        """The tree of `dataset`, which `structure` describes."""
        if isinstance(structure, Column):
            fields, step = structure._split(self.context)
            return tree_of(fields) if step is None else Map(tree_of(fields), step)
        if isinstance(structure, MapOf):
            return Map(self.read(structure.part), structure.step)
        if isinstance(structure, RecordOf):
            interleaved = self.context.exact_draws and batch_getter(dataset) is None
            return self._record(structure, interleaved)
        if isinstance(structure, SubsetOf):
            return subset_of(self._read_native(structure.part), structure.indices, self.context)
        if isinstance(structure, MixOf):
            self.context.guards.watch_items(structure.parts)
            trees = list(map(self._read_native, structure.parts))
            return mix_of(trees, structure.mix, self.context)
        parts, lengths = zip(*self._concatenated(structure), strict=True)
        return concat_of(list(map(self._read_native, parts)), lengths, self.context)

    def _read_native(self, part: Part) -> Node:
        tree = self.read(part)
        if isinstance(tree, PythonField):
            raise NotNativeError(tree.reason)
        return tree

    def _record(self, structure: RecordOf, interleaved: bool) -> Record:
        parts = structure.parts
        self.context.guards.watch_items(parts)
        if not parts:
            raise NotNativeError("the dataset has no columns")
        items = parts.items() if isinstance(parts, Mapping) else enumerate(parts)
        children = {key: self.read(part) for key, part in items}
        return Record(children, isinstance(parts, Mapping), interleaved, present=structure.present)

    def _concatenated(self, structure: ConcatOf) -> Iterator[tuple[Part, int]]:
        """Each part with its length. `a + b + c` nests, so this flattens without recursion."""
        pending = self._parts_last_first(structure)
        while pending:
            part, length = pending.pop()
            inner = self._describe(part) if hasattr(part, "cumulative_sizes") else None
            if isinstance(inner, ConcatOf) and list(inner.ends[-1:]) == [length]:
                pending += self._parts_last_first(inner)
            else:
                yield part, length

    def _parts_last_first(self, structure: ConcatOf) -> list[tuple[Part, int]]:
        parts, ends = structure
        self.context.guards.watch_items(parts)
        self.context.guards.watch_items(ends)
        if len(parts) != len(ends) or not parts:
            raise NotNativeError("a ConcatDataset's datasets do not match its cumulative_sizes")
        lengths = (end - start for start, end in itertools.pairwise([0, *ends]))
        return list(zip(parts, lengths, strict=True))[::-1]
