"""Hands the batch steps of a native plan to the core, which runs them on its own threads."""

from collections.abc import Iterator
from typing import TypeAlias

from stoker import _core
from stoker.collate.channels_last import PICTURE_DTYPES
from stoker.collate.structure import Path, field_name
from stoker.columns.base import NativeField
from stoker.execution.fetch.builders import CompiledPlan
from stoker.plan.plan import Plan
from stoker.plan.tree import Node, Record

# For `_core.Queue`: the fields that may be channels-last, and the mixing with its two fields.
CoreSteps: TypeAlias = tuple[list[str], tuple[_core.Mixing, str, str] | None]


def core_steps(plan: Plan, compiled: CompiledPlan) -> tuple[CoreSteps | None, bool]:
    """The steps that the core runs before it delivers a batch, and whether they are all of them.

    Mixing changes the dtype of the labels, so this updates their entry in `compiled.fields`.
    """
    transform = plan.batch_transform
    if transform is None and not plan.channels_last:
        return None, True
    if compiled.build_batch is None:
        return None, False
    places = {name: at for at, (_, _, layout, name) in enumerate(compiled.fields) if layout}
    fields = {
        path: field for path, field in _unmapped_fields(plan.tree) if field_name(path) in places
    }
    pictures = [
        field_name(path)
        for path, field in fields.items()
        if plan.channels_last
        and field.ndim == 3
        and field.form != "picture"
        and field.dtype in PICTURE_DTYPES
    ]
    if compiled.visits_samples or transform is None or transform.reason is not None:
        return (pictures, None), transform is None and not compiled.visits_samples
    assert transform.mixer is not None
    paths = transform.mixer.find_fields({path: field.ndim + 1 for path, field in fields.items()})
    mixing, dtype = transform.mixer.for_core(fields[paths[0]].dtype, fields[paths[1]].dtype)
    picture_name, label_name = map(field_name, paths)
    column, _, layout, _ = compiled.fields[places[label_name]]
    compiled.fields[places[label_name]] = column, dtype, layout, label_name
    return (pictures, (mixing, picture_name, label_name)), True


def _unmapped_fields(node: Node, path: Path = ()) -> Iterator[tuple[Path, NativeField]]:
    """The native fields whose samples no Python code gets."""
    if isinstance(node, NativeField):
        yield path, node
    elif isinstance(node, Record):
        for key, child in node.children.items():
            yield from _unmapped_fields(child, (*path, key))
