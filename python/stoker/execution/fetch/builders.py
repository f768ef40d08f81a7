"""Compiles a plan into fields for the core's queue, and a function that finishes its output."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np

from stoker import _core
from stoker._util.tensors import AnyArray, AnyDtype, tensor_maker, to_tensor
from stoker._util.text import printable
from stoker._util.types import Batch, Index, Sample, SampleFunction
from stoker.collate.collator_recipe import Input
from stoker.collate.pad import FieldPadder, PaddingRule
from stoker.collate.structure import Path, field_name
from stoker.columns.base import NativeField
from stoker.datasets.batching import field_samples
from stoker.execution.fetch.base import name_samples
from stoker.plan.collators import fields_by_key
from stoker.plan.plan import Plan
from stoker.plan.tree import Map, Node, PythonField, Record, native_fields, python_reasons

# What the core gives for one field of a batch: a stack, a list of arrays, or a padded pair.
Output: TypeAlias = Any
# Each takes its own fields' outputs from the iterator, and gets the indices of the samples.
BatchBuilder: TypeAlias = Callable[[Iterator[Output], Sequence[Index]], Batch]
SamplesBuilder: TypeAlias = Callable[[Iterator[Output], Sequence[Index]], Iterable[Sample]]


class CompiledPlan:
    """Either `build_batch` is set, or `build_samples`, whose result still has to be collated."""

    def __init__(self, plan: Plan, *, needs_samples: bool) -> None:
        # For `_core.Queue`. The third item says whether to stack the samples, or how to pad them.
        self.fields: list[tuple[_core.Column, AnyDtype, bool | PaddingRule, str]] = []
        # Whether any code is to be run for each sample.
        self.visits_samples = False
        self.padder = None if plan.collate.padding is None else FieldPadder(plan.collate.padding)
        self.build_batch: BatchBuilder | None = None
        self._rules = plan.collate.rules
        self.recipe = plan.collate.recipe
        if self.recipe is not None:
            fields = fields_by_key(plan.tree, self.recipe.bare_key)
            self.fields += [_collator_input(fields[each.key], each) for each in self.recipe.inputs]
        elif plan.collate.is_by_field and not needs_samples:
            self.build_batch = self._batch_builder(plan.tree, (), list)
        else:
            self.build_samples = self._list_builder(plan.tree, ())
        self.assemble = self._assembler(plan.tree)

    def _assembler(self, tree: Node) -> Callable[[list[Output]], Batch]:
        """`build_batch` where no sample is visited, with short cuts for a flat record of stacks."""
        build, wrap = self.build_batch, self._rules.wrap
        fields = (
            tree.children.values() if isinstance(tree, Record) and tree.kind is None else [tree]
        )
        if self.padder or not all(
            isinstance(field, NativeField) and field.form != "list" for field in fields
        ):
            return lambda outputs: build and build(iter(outputs), ())
        if wrap is to_tensor:
            wrap = tensor_maker(field.dtype for field in native_fields(tree))
        if not isinstance(tree, Record):
            return (lambda outputs: wrap(outputs[0])) if wrap else itemgetter(0)
        if tree.is_dict:
            keys = list(tree.children)
            return lambda outputs: dict(
                zip(keys, map(wrap, outputs) if wrap else outputs, strict=False)
            )
        return (lambda outputs: list(map(wrap, outputs))) if wrap else list

    def _batch_builder(
        self, node: Node, path: Path, container: Callable[[list[Sample]], Sequence[Sample]]
    ) -> BatchBuilder:
        """Collation goes field by field, so only the fields with Python in them need samples."""
        if isinstance(node, NativeField) and self._stacks(node):
            return self._stack_builder(node, path)
        if not isinstance(node, Record) or (node.interleaved and len(python_reasons(node)) > 1):
            return self._collating_builder(node, path, container)
        # torch leaves strings in a list under a dict, and in a tuple under a tuple.
        children = {
            key: self._batch_builder(child, (*path, key), list if node.is_dict else tuple)
            for key, child in node.children.items()
        }
        pairs = list(children.items())
        if (kind := node.kind) is not None:
            make = (lambda parts: kind(zip(children, parts, strict=True))) if node.is_dict else None
            make = make or partial(tuple.__new__, kind)
            return lambda outputs, rows: make([build(outputs, rows) for _, build in pairs])
        if node.is_dict:
            return lambda outputs, rows: {key: build(outputs, rows) for key, build in pairs}
        return lambda outputs, rows: [build(outputs, rows) for _, build in pairs]

    def _stacks(self, field: NativeField) -> bool:
        # `PadCollate` takes a list of lists for a record.
        is_record = self.padder is not None and field.form == "list" and field.ndim > 1
        return not (field.is_text or is_record) and self._rules.stacks(field.dtype)

    def _stack_builder(self, field: NativeField, path: Path) -> BatchBuilder:
        padder, finish = self.padder, self._rules.finish
        rule = padder and padder.rule(path, field.dtype, field.ndim)
        self.fields.append((field.column, field.dtype, rule or True, field_name(path)))
        if padder and rule:
            return lambda outputs, indices: padder.finish(next(outputs), finish, path)
        if field.form == "list":
            return lambda outputs, indices: _transposed(next(outputs), finish)
        return lambda outputs, indices: finish(next(outputs))

    def _collating_builder(
        self, node: Node, path: Path, container: Callable[[list[Sample]], Sequence[Sample]]
    ) -> BatchBuilder:
        build_samples, rules = self._list_builder(node, path), self._rules
        collate = partial(self.padder.collate, rules=rules) if self.padder else rules.collate

        def build(outputs: Iterator[Output], indices: Sequence[Index]) -> Batch:
            samples = container(build_samples(outputs, indices))
            try:
                return collate(samples, path)
            except RuntimeError as error:
                _name_unequal(error, node, samples, indices)
                raise

        return build

    def _list_builder(
        self, node: Node, path: Path
    ) -> Callable[[Iterator[Output], Sequence[Index]], list[Sample]]:
        self.visits_samples = True
        build = self._samples_builder(node, path)
        return lambda outputs, indices: _collect(build(outputs, indices), indices)

    def _samples_builder(self, node: Node, path: Path) -> SamplesBuilder:
        """Python code runs as the samples are asked for, so a record can set its order."""
        if isinstance(node, PythonField):
            return lambda outputs, indices: field_samples(node.dataset, list(indices))
        if isinstance(node, NativeField):
            # Views of one pooled buffer cost less than an array each.
            stacks = node.column.is_uniform(node.number)
            self.fields.append((node.column, node.dtype, stacks, field_name(path)))
            return lambda outputs, indices: _mapped(node.present, next(outputs))
        if isinstance(node, Map):
            build = self._samples_builder(node.child, path)
            return lambda *given: _mapped(node.step.function, build(*given))
        builder = self._samples_builder if node.interleaved else self._list_builder
        children = [builder(child, (*path, key)) for key, child in node.children.items()]
        return lambda *given: map(
            node.pack, zip(*[build(*given) for build in children], strict=True)
        )


def _collator_input(
    field: Node, wanted: Input
) -> tuple[_core.Column, AnyDtype, bool | PaddingRule, str]:
    """The entry of `CompiledPlan.fields` for a field that a known collator needs."""
    assert isinstance(field, NativeField)
    column, padding = field.column, wanted.padding
    if column.is_uniform(0):
        # Stacking is quicker, and the rows may need no padding.
        rule = wanted.rule()
        length = len(field.read(0)) if padding and len(column) else 0
        stacks = length % rule.multiple_of == 0
    else:
        # Sequences that the collator only stacks are padded too, to learn their lengths.
        stacks = field.origin is not None
    return column, field.dtype, stacks or wanted.rule(), field_name((wanted.key,))


def _transposed(stack: AnyArray, finish: Callable[[AnyArray], Batch]) -> list[Batch]:
    """What default collation makes of lists: for each place in them, a vector over the batch."""

    def split(rows: AnyArray) -> list[Batch]:
        return [finish(row) if row.ndim == 1 else split(row) for row in rows]

    return split(np.moveaxis(stack, 0, -1).copy())


def _mapped(function: SampleFunction | None, samples: Iterable[Sample]) -> Iterable[Sample]:
    # Not `map`, which a StopIteration from the function would end silently.
    return samples if function is None else (function(sample) for sample in samples)


def _collect(samples: Iterable[Sample], indices: Sequence[Index]) -> list[Sample]:
    collected: list[Sample] = []
    try:
        for sample in samples:
            collected.append(sample)
    except Exception as error:
        name_samples(error, f"sample {indices[len(collected)]}")
        raise
    return collected


def _name_unequal(
    error: Exception, node: Node, samples: Sequence[Sample], indices: Sequence[Index]
) -> None:
    """Note which samples differ in shape. Collation knows them only by their place in the batch."""
    while isinstance(node, Map):
        node = node.child
    shapes = [getattr(sample, "shape", None) for sample in samples]
    if other := next((slot for slot, shape in enumerate(shapes) if shape != shapes[0]), 0):
        for slot in (0, other):
            file = node.column.file(indices[slot]) if isinstance(node, NativeField) else None
            place = f" ({printable(file)})" if file else ""
            error.add_note(f"Item {slot} is sample {indices[slot]}{place}.")
