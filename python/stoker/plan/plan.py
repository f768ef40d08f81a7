"""The plan of an epoch, and how it prints."""

from collections.abc import Iterator
from dataclasses import dataclass

from stoker._util.tensors import BFLOAT16_BITS
from stoker.adapters.pillow.scope import PictureCounts
from stoker.collate.structure import Path, field_name
from stoker.columns.base import NativeField
from stoker.columns.context import ReadContext
from stoker.columns.trace_context import TraceContext
from stoker.plan.steps import BatchTransform, Collate, Pin
from stoker.plan.tree import Map, Node, PythonField, native_fields, python_reasons


@dataclass(frozen=True)
class Plan:
    """What a loader will run, and where. `explain()` returns this, and it prints as a tree.

    Attributes:
        reasons: Why Python code runs: one text for each cause, and none if `native`.
        worker_mode: `"native"` for Rust threads, `"process"`, `"thread"`, or `"inline"` for the
            calling thread.
        workers: How many threads or processes do the work.
    """

    tree: Node
    collate: Collate
    pin: Pin | None
    reasons: tuple[str, ...]
    worker_mode: str
    workers: int
    # What the tree was read with, including the guards that tell when it is out of date.
    context: ReadContext
    # Why the pictures of Python code are left to Pillow, if they are.
    why_not_deferred: str | None = None
    # What earlier epochs have shown of those pictures.
    seen_pictures: PictureCounts | None = None
    batch_transform: BatchTransform | None = None
    channels_last: bool = False

    @property
    def native(self) -> bool:
        """Whether batches are made without any Python code of the user's."""
        return not self.reasons

    @property
    def defers_pictures(self) -> bool:
        """Whether the core does the pixel work of the PIL images that Python code handles."""
        collates_in_python = self.collate.function is not None and self.collate.recipe is None
        runs_python = collates_in_python or bool(python_reasons(self.tree))
        return runs_python and self.why_not_deferred is None

    @property
    def layout(self) -> Node | None:
        """The tree, or None if none of its fields is native."""
        return self.tree if native_fields(self.tree) else None

    @property
    def traces(self) -> TraceContext | None:
        """What the traced fields need, if there are any."""
        tracing = self.context.tracing
        return tracing if tracing is not None and tracing.is_used else None

    @property
    def why_processes(self) -> str | None:
        """Why a traced dataset's workers have to be processes, if so."""
        if (traces := self.traces) is None:
            return None
        if traces.why_processes is None and traces.has_mixed_list:
            return "it reads a list whose items differ in type"
        return traces.why_processes

    def __str__(self) -> str:
        plural = self.workers != 1
        where = {
            "native": f"on {self.workers} Rust thread{'s' * plural}, without the GIL",
            "process": f"in {self.workers} worker process{'es' * plural}",
            "thread": f"on {self.workers} Python thread{'s' * plural}",
            "inline": "in the calling thread",
        }[self.worker_mode]
        kind = "Native" if self.native else "Python" if self.layout is None else "Partly native"
        shown = [*python_reasons(self.tree), self.batch_transform and self.batch_transform.reason]
        lines = [*_tree_lines(self.tree, ()), *self._step_lines()]
        lines += [f"Python: {reason}" for reason in self.reasons if reason not in shown]
        if self.worker_mode == "process" and self.why_processes is not None:
            lines.append(f"workers: processes, since {self.why_processes}")
        return "\n  ".join([f"{kind}, {where}", *lines, *self._picture_lines()])

    __repr__ = __str__

    def _step_lines(self) -> Iterator[str]:
        if self.collate.known_as is not None:
            yield f"then: native: {self.collate.known_as}"
        elif self.collate.function is not None:
            yield "then: collate_fn"
        elif self.collate.padding is not None:
            yield "then: pad and stack"
        else:
            yield "then: stack" if self.collate.batched else "then: convert"
        if self.channels_last:
            yield "then: channels last"
        if (transform := self.batch_transform) is not None:
            if transform.mixer is not None:
                yield f"then: native: {transform.mixer}"
            if transform.reason is not None:
                yield f"then: Python: {transform.reason}"
        if self.pin is not None:
            yield "then: pin"

    def _picture_lines(self) -> Iterator[str]:
        seen = self.seen_pictures
        if self.defers_pictures and seen is None:
            yield "pictures: any that this code opens with Pillow are deferred"
        elif self.defers_pictures and seen is not None:
            yield f"pictures: deferred, {seen.deferred:,} so far"
            yield from (f"  {line}" for line in seen.lines())
        elif not self.native and self.why_not_deferred:
            yield f"pictures: left to Pillow, since {self.why_not_deferred}"


def _tree_lines(node: Node, path: Path) -> Iterator[str]:
    """A node's line, and below it, indented, the lines of what it is made from."""
    children: list[tuple[Node, Path]] = []
    if isinstance(node, NativeField):
        dtype = "bfloat16" if node.dtype == BFLOAT16_BITS else node.dtype
        yield f"native: {field_name(path)}: {node.label}, {dtype}"
    elif isinstance(node, PythonField):
        yield f"Python: {field_name(path)}: {node.reason}" if path else f"Python: {node.reason}"
    elif isinstance(node, Map):
        yield f"Python: {node.step.reason}"
        children = [(node.child, path)]
    else:
        yield "dict" if node.is_dict else "list" if node.is_list else "tuple"
        children = [(child, (*path, key)) for key, child in node.children.items()]
    for child in children:
        yield from (f"  {line}" for line in _tree_lines(*child))
