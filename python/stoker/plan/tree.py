"""The tree that says how each field of a sample is made.

Its leaves are native fields and Python fields. Records and maps are the nodes above them.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from stoker._util.types import MapDataset, Sample, SampleFunction
from stoker.collate.structure import Path
from stoker.columns.base import NativeField, NativeFields, PythonStep


@dataclass(frozen=True)
class PythonField:
    """A field that a dataset's own `__getitem__` makes or, at the root, its `__iter__`."""

    dataset: MapDataset
    reason: str


@dataclass(frozen=True)
class Record:
    """A tuple, a list or a dict of fields."""

    children: Mapping[Hashable, "Node"]
    is_dict: bool
    # Whether the Python code below runs sample by sample. If not, one field is finished for the
    # whole batch before the next begins. The order decides who gets which random numbers.
    interleaved: bool
    is_list: bool = False
    # As for a native field: gives Python code the sample in the types that it expects.
    present: SampleFunction | None = None
    # The class of a named tuple or an OrderedDict, which a batch has too.
    kind: type | None = None

    def pack(self, values: Sequence[Sample]) -> Sample:
        sample: Sample = list(values) if self.is_list else tuple(values)
        if self.is_dict:
            sample = dict(zip(self.children, values, strict=True))
        return sample if self.present is None else self.present(sample)


@dataclass(frozen=True)
class Map:
    """Python code that runs on each sample of its child."""

    child: "Node"
    step: PythonStep


Leaf: TypeAlias = NativeField | PythonField
Node: TypeAlias = Leaf | Record | Map


def tree_of(fields: NativeFields) -> Node:
    """The tree of a column's fields."""
    if isinstance(fields, NativeField):
        return fields
    items = fields.items() if isinstance(fields, dict) else enumerate(fields)
    children = {key: tree_of(child) for key, child in items}
    kind = None if type(fields) in (tuple, list, dict) else type(fields)
    return Record(children, isinstance(fields, dict), False, isinstance(fields, list), kind=kind)


def walk(node: Node, path: Path = ()) -> Iterator[tuple[Path, Node]]:
    """Each node, parents first, with the keys that lead to it in a sample."""
    yield path, node
    if isinstance(node, Map):
        yield from walk(node.child, path)
    elif isinstance(node, Record):
        for key, child in node.children.items():
            yield from walk(child, (*path, key))


def leaves(node: Node) -> list[Leaf]:
    # Not through `walk`, which is several times slower: this runs for each part of a dataset.
    if isinstance(node, Record):
        return [leaf for child in node.children.values() for leaf in leaves(child)]
    return leaves(node.child) if isinstance(node, Map) else [node]


def native_fields(node: Node) -> list[NativeField]:
    return [leaf for leaf in leaves(node) if isinstance(leaf, NativeField)]


def python_reasons(node: Node) -> list[str]:
    """Why Python code runs: one text for each node that has some."""
    return [
        each.step.reason if isinstance(each, Map) else each.reason
        for _, each in walk(node)
        if isinstance(each, Map | PythonField)
    ]


def with_leaves(node: Node, new_leaves: Iterator[Leaf], *, interleave: bool = False) -> Node:
    """The same tree over other leaves. With `interleave`, all its records are interleaved."""
    if isinstance(node, Map):
        return replace(node, child=with_leaves(node.child, new_leaves, interleave=interleave))
    if isinstance(node, Record):
        children = {
            key: with_leaves(child, new_leaves, interleave=interleave)
            for key, child in node.children.items()
        }
        return replace(node, children=children, interleaved=node.interleaved or interleave)
    return next(new_leaves)
