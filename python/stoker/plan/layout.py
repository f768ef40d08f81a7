"""The structure of a native dataset's samples, with a column at each leaf."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from stoker import _core
from stoker.collate.structure import Path
from stoker.columns.base import Leaf
from stoker.columns.guards import Loan


class NotNativeError(Exception):
    """Says why a dataset's own `__getitem__` has to run."""


@dataclasses.dataclass(frozen=True)
class Branch:
    """A tuple or a dict in a sample."""

    children: dict[Any, "Node"]
    is_dict: bool = False
    # Python code that runs on the tuple or dict, and why.
    tail: Callable[[Any], Any] | None = None
    reason: str | None = None
    # As a leaf's.
    loans: tuple[Loan, ...] = ()

    def pack(self, values: Sequence[Any]) -> Any:
        return dict(zip(self.children, values, strict=True)) if self.is_dict else tuple(values)


Node = Leaf | Branch


def branch_of(record: Any, describe: Callable[[Any], Node]) -> Branch:
    is_dict = isinstance(record, dict)
    items = record.items() if is_dict else enumerate(record)
    return Branch({key: describe(value) for key, value in items}, is_dict)


def walk(node: Node, path: Path = ()) -> Iterator[tuple[Path, Node]]:
    yield path, node
    if isinstance(node, Branch):
        for key, child in node.children.items():
            yield from walk(child, (*path, key))


def leaves(node: Node) -> list[Leaf]:
    return [each for _, each in walk(node) if isinstance(each, Leaf)]


def _with_columns(node: Node, columns: Iterator[_core.Column]) -> Node:
    if isinstance(node, Leaf):
        return dataclasses.replace(node, column=next(columns))
    children = {key: _with_columns(child, columns) for key, child in node.children.items()}
    return dataclasses.replace(node, children=children)


def subset_of(node: Node, indices: Any) -> Node:
    try:
        columns = _core.Column.subsets([leaf.column for leaf in leaves(node)], indices)
    except (TypeError, OverflowError):
        raise NotNativeError("a Subset's indices are not all integers") from None
    return _with_columns(node, iter(columns))


def _signature(node: Node) -> list[Any]:
    """What must agree for the samples of two datasets to share batches."""

    def traits(each: Node) -> Any:
        if isinstance(each, Branch):
            return each.is_dict, each.tail
        return each.dtype, each.ndim, each.tail, each.form

    return [(path, traits(each)) for path, each in walk(node)]


def concat_of(nodes: Sequence[Node]) -> Node:
    if any(_signature(node) != _signature(nodes[0]) for node in nodes[1:]):
        raise NotNativeError(
            "the parts of a ConcatDataset differ in structure, dtype or Python steps"
        )
    fields = zip(*map(leaves, nodes), strict=True)
    try:
        columns = [_core.Column.concat([leaf.column for leaf in field]) for field in fields]
    except ValueError:
        raise NotNativeError("the parts of a ConcatDataset differ in kind or shape") from None
    return _with_columns(nodes[0], iter(columns))
