"""The fields of a column of pictures whose transform gives several results."""

from typing import TypeAlias

from stoker import _core
from stoker.columns.base import NativeField
from stoker.transforms.view_lowering import LoweredViews

ViewFields: TypeAlias = list[NativeField] | tuple[NativeField, ...]


def view_fields(
    pictures: _core.PathList | _core.Members | _core.UrlList | _core.Column,
    decoder: _core.Decoder,
    lowered: LoweredViews,
    label: str,
) -> ViewFields:
    """One field for each view. They share a column, and so one read and one decode."""
    pipelines = [view.pipeline for view in lowered.views]
    column = _core.Column.views(pictures, decoder, lowered.shared, pipelines)
    fields = [
        NativeField(
            column,
            view.dtype,
            view.pipeline.ndim,
            label,
            view.form_name,
            view.present,
            number=number,
        )
        for number, view in enumerate(lowered.views)
    ]
    return fields if lowered.is_list else tuple(fields)
