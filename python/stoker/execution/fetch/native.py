"""Fetches through the core's columns, and runs what Python there is on the result."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from time import perf_counter
from typing import Any

from stoker import _core
from stoker.collate import context
from stoker.collate.pad import FieldPadder
from stoker.collate.structure import Path, field_name
from stoker.columns.base import Leaf
from stoker.columns.guards import any_moved
from stoker.execution.fetch.bad_data import attempting, bad_sample, settle
from stoker.execution.fetch.python import MapFetcher, blame
from stoker.execution.fetch.result import BadSample, FetchResult, Timings
from stoker.plan.layout import Branch, Node, walk
from stoker.plan.planner import native_layout, pads_natively
from stoker.plan.settings import FetchSpec
from stoker.plan.tasks import Task

# Takes its columns' outputs from the iterator. The sequence holds the samples' indices.
Builder = Callable[[Iterator[Any], Sequence[Any]], Any]


class NativeFetcher(MapFetcher):
    """Tasks whose indices are not integers go to the dataset's own `__getitem__`."""

    def __init__(
        self,
        spec: FetchSpec,
        layout: Node,
        engine: _core.Engine,
        key: tuple[int, int],
        depth: int = 0,
    ) -> None:
        super().__init__(spec, engine)
        self._engine, self._key, self._depth = engine, key, depth
        self._uses_threads = engine.threads > 1
        self._prepare(layout)

    def follow_tensors(self) -> bool:
        """Whether a tensor has moved. If so, `queue` is a new and empty one."""
        if not any_moved(self.loans):
            return False
        self.queue.cancel()
        self._prepare(native_layout(self._spec))
        return True

    def _prepare(self, layout: Node) -> None:
        spec = self._spec
        self.loans = layout.loans
        self._fields: list[Any] = []
        self._padder = FieldPadder(spec.collate_fn) if pads_natively(spec) else None  # type: ignore[arg-type]
        self._forgives_python = spec.on_error != "raise" and any(
            node.tail is not None for _, node in walk(layout)
        )
        self._collates_fields = (
            spec.batched
            and not self._forgives_python
            and (spec.collate_fn is None or self._padder is not None)
        )
        self._runs_python = not self._collates_fields
        if self._collates_fields:
            self._build = self._batch_builder(layout, (), list)
        else:
            self._build = self._samples_builder(layout, ())
        self._assemble = self._assembler(layout)
        if self._padder is not None and not self._runs_python:
            self._padder.check_field_names()
        self.queue = self._new_queue()

    def _new_queue(self) -> _core.Queue:
        on_error = self._spec.on_error
        return _core.Queue(
            self._fields, self._engine, on_error, self._key, self._depth, self._runs_python
        )

    def fetch(self, task: Task) -> FetchResult:
        self.follow_tensors()
        indices = task.indices if self._spec.batched else (task.indices,)
        if not self._uses_threads:
            delivery = self.queue.run(indices, task.position)
        else:
            if len(self.queue):
                # Left behind by Ctrl-C.
                self.queue = self._new_queue()
            delivery = self.queue.take(0) if self.queue.submit(indices, task.position) else None
        if delivery is None:
            return self.fetch_in_python(task)
        return self.complete(delivery, task.position)

    def fetch_in_python(self, task: Task) -> FetchResult:
        return super().fetch(task)

    def complete(
        self, delivery: tuple[list[Any], int, list[Any], Any], position: int = 0
    ) -> FetchResult:
        """From what the core made of a task to its outcome."""
        outputs, size, failures, indices = delivery
        bad = failures and [bad_sample(index, error, path) for index, path, error in failures]
        if not size:
            return FetchResult(None, 0, bad)
        if not self._runs_python:
            return tuple.__new__(FetchResult, (self._assemble(outputs), size, bad, None))
        started = perf_counter()
        if self._forgives_python:
            samples = self._build_forgiving(outputs, indices, position, bad)
            return FetchResult(
                self._finish(samples, started) if samples else None, len(samples), bad
            )
        if not self._collates_fields:
            return FetchResult(
                self._finish(self._build(iter(outputs), indices), started), size, bad
            )
        token = context.current.set(self._context)
        try:
            batch = self._build(iter(outputs), indices)
        finally:
            context.current.reset(token)
            self._times.stages["python"] += perf_counter() - started
        if self._padder is not None:
            self._padder.check_field_names()
        return FetchResult(batch, size, bad)

    def _build_forgiving(
        self, outputs: list[Any], indices: list[int], position: int, bad: list[BadSample]
    ) -> list[Any]:
        """Applies `on_error` to the Python steps, as the core has to reading and decoding."""

        def build(outputs: list[Any], slot: int, index: int) -> list[Any]:
            own = (output[slot : slot + 1] for output in outputs)
            return attempting(lambda: self._build(own, [index]), index, bad)

        def stand_in(index: int, slot: int) -> list[Any]:
            delivery = self.queue.run([index], position + slot)
            assert delivery is not None
            fetched, _, failures, (loaded,) = delivery
            bad.extend(bad_sample(failed, error, path) for failed, path, error in failures)
            return build(fetched, 0, loaded)

        found = [build(outputs, slot, index) for slot, index in enumerate(indices)]
        return settle(self._spec, indices, found, bad, stand_in)

    def take_times(self) -> Timings:
        times = super().take_times()
        times.add(*self.queue.take_stats())
        if usage := self._context.engine.cache_usage():
            tiers, lookups = usage
            times.cache_counts = (*(hits for _, _, hits in tiers), lookups)
            times.cache_sizes[os.getpid()] = [(size, entries) for size, entries, _ in tiers]
        return times

    def _assembler(self, layout: Node) -> Callable[[list[Any]], Any]:
        """`_build` for a plan without Python, with short cuts for a flat record of stacks."""
        build, wrap = self._build, self._spec.rules.wrap
        children = layout.children if isinstance(layout, Branch) else {}
        if (
            self._padder
            or not children
            or not all(isinstance(child, Leaf) for child in children.values())
        ):
            return lambda outputs: build(iter(outputs), ())
        if isinstance(layout, Branch) and layout.is_dict:
            return lambda outputs: dict(
                zip(children, map(wrap, outputs) if wrap else outputs, strict=False)
            )
        return (lambda outputs: list(map(wrap, outputs))) if wrap else list

    def _batch_builder(self, node: Node, path: Path, container: Callable[[Any], Any]) -> Builder:
        """Collation goes field by field, so only the fields with Python in them need samples."""
        rules, padder = self._spec.rules, self._padder
        if isinstance(node, Branch) and node.tail is None:
            children = [
                self._batch_builder(child, (*path, key), list if node.is_dict else tuple)
                for key, child in node.children.items()
            ]
            if node.is_dict:
                named = list(zip(node.children, children, strict=True))
                return lambda outputs, indices: {
                    key: build(outputs, indices) for key, build in named
                }
            return lambda outputs, indices: [build(outputs, indices) for build in children]

        if (
            isinstance(node, Branch)
            or node.tail is not None
            or not rules.stacks(node.form, node.dtype)
        ):
            self._runs_python = True
            samples = self._samples_builder(node, path)
            collate = rules.collate if padder is None else partial(padder.collate, rules=rules)

            def build(outputs: Iterator[Any], indices: Sequence[Any]) -> Any:
                built = container(samples(outputs, indices))
                try:
                    return collate(built, path)
                except RuntimeError as error:
                    if isinstance(node, Leaf):
                        _name_unequal(error, node.column, built, indices)
                    raise

            return build

        wrap = rules.wrap
        rule = padder and padder.rule(path, node.dtype, node.ndim)
        self._fields.append((node.column, node.dtype, rule or True, field_name(path)))
        if padder and rule:
            return lambda outputs, indices: padder.finish(next(outputs), rules.finish)
        return (
            (lambda outputs, indices: next(outputs))
            if wrap is None
            else lambda outputs, indices: wrap(next(outputs))
        )

    def _samples_builder(self, node: Node, path: Path) -> Builder:
        if isinstance(node, Leaf):
            # Views of one pooled buffer cost less than an array each.
            self._fields.append((node.column, node.dtype, node.column.is_uniform, field_name(path)))
            return lambda outputs, indices: _apply(node.finish, next(outputs), indices)
        children = [
            self._samples_builder(child, (*path, key)) for key, child in node.children.items()
        ]
        pack, tail = node.pack, node.tail
        finish = pack if tail is None else lambda values: tail(pack(values))
        return lambda outputs, indices: _apply(
            finish, zip(*[build(outputs, indices) for build in children], strict=True), indices
        )


def _name_unequal(
    error: Exception, column: _core.Column, samples: Sequence[Any], indices: Sequence[Any]
) -> None:
    """Collation knows the samples only by their places in the batch."""
    shapes = [getattr(sample, "shape", None) for sample in samples]
    if other := next((slot for slot, shape in enumerate(shapes) if shape != shapes[0]), 0):
        for slot in (0, other):
            file = column.file(indices[slot])
            error.add_note(f"Item {slot} is sample {indices[slot]}{f' ({file})' if file else ''}.")


def _apply(function: Callable[[Any], Any], samples: Any, indices: Sequence[Any]) -> list[Any]:
    results: list[Any] = []
    try:
        for sample in samples:
            results.append(function(sample))
    except Exception as error:
        blame(error, f"sample {indices[len(results)]}")
        raise
    return results
