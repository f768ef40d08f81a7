"""Notices when fields that belong together, such as photos and masks, are augmented apart."""

import itertools
import os
import re
from collections.abc import Hashable

from stoker import _core
from stoker._util.warn import warn
from stoker.columns.annotations import Annotation, Masks
from stoker.columns.encoded_files import EncodedFiles
from stoker.columns.images import Images, Pictures
from stoker.columns.sequences import Ragged
from stoker.datasets.folder import DatasetFolder
from stoker.datasets.packed import PackedFolder
from stoker.datasets.vision import Transform
from stoker.plan.tree import Node, PythonField, leaves, native_fields
from stoker.transforms.lowering import lower
from stoker.transforms.mixer import Mixer
from stoker.transforms.recognition import flatten, moving_steps

# Of a step that runs in Python, only the name tells that it draws.
_RANDOM_NAME = re.compile("Rand|Aug|Jitter|Elastic")
# A mask's copy of a step differs from the photo's in these arguments.
_RESAMPLING = re.compile(r"(interpolation|antialias|fill)=[^,)]*")


def refuse_mixing_annotations(tree: Node, mixer: Mixer) -> None:
    """Raises `TypeError` if the samples have annotations, which mixing would leave behind."""
    for field in native_fields(tree):
        if isinstance(field.origin, Annotation):
            raise TypeError(
                f"{mixer} mixes pictures and their classes, and {field.origin!r} would no longer "
                "fit the pictures. Leave that column out, or mix in a function of your own"
            )


def warn_of_separate_draws(tree: Node) -> None:
    """Warns if two fields of one dataset apply the same random step to different pictures, or if
    one moves a picture and leaves its annotations behind.

    Two random views of the same pictures are what contrastive learning asks for, and pass.
    """
    fields = [
        leaf.dataset if isinstance(leaf, PythonField) else leaf.origin for leaf in leaves(tree)
    ]
    pictures = [
        field for field in fields if isinstance(field, Images | DatasetFolder | PackedFolder)
    ]
    annotations = [field for field in fields if isinstance(field, Annotation)]
    if len(pictures) + bool(annotations) < 2:
        return
    transforms = [getattr(field, "transform", None) for field in pictures]
    for annotation, transform in itertools.product(annotations, transforms):
        if name := _step_not_followed(transform, annotation):
            warn(
                f"a column of pictures has the step {name}, which {annotation!r} will not follow. "
                "To transform them together, give the recipe to ArrayDataset as its transform"
            )
            return
    steps = list(map(_random_steps, transforms))
    for one, other in itertools.combinations(range(len(pictures)), 2):
        shared = [name for key, name in steps[one].items() if key in steps[other]]
        if shared and _source_key(pictures[one]) != _source_key(pictures[other]):
            warn(
                f"two columns of different pictures share the random step {shared[0]}, and each "
                "makes its own draws, so a picture and its mask will not line up. To transform "
                "them together, pass ArrayDataset a transform that gets both"
            )
            return


def _step_not_followed(transform: Transform, annotation: Annotation) -> str | None:
    for step in flatten([] if transform is None else [transform]):
        name = next(moving_steps(step), None)
        # A model is often scored on resized pictures against masks of the full size.
        if name and (not isinstance(annotation, Masks) or _random_steps(step)):
            return name
    return None


def _random_steps(transform: Transform) -> dict[str, str]:
    """The names of a transform's random steps, by a description that equal steps share."""
    found = {}
    for step in flatten([] if transform is None else [transform]):
        name, lowered = type(step).__name__, lower(step, "RGB")
        chance = getattr(step, "p", None)
        is_certain = isinstance(chance, int | float) and chance in (
            (0, 1) if "Flip" in name else (0,)
        )
        if not is_certain and (lowered.is_random or (lowered.rest and _RANDOM_NAME.search(name))):
            found[_RESAMPLING.sub("", repr(step))] = name
    return found


def _source_key(field: Images | DatasetFolder | PackedFolder) -> Hashable:
    """A value that is equal for fields that read the same pictures."""
    if isinstance(field, DatasetFolder):
        return _pictures_key(field._listing.paths) if field._listing else field.root
    return _pictures_key((field._stored if isinstance(field, PackedFolder) else field).source)


def _pictures_key(source: Pictures) -> Hashable:
    if isinstance(source, _core.PathList):
        # A sample of the paths is enough, and a list may have millions.
        rows, base = range(0, len(source), len(source) // 1000 + 1), source.base
        return tuple(os.path.abspath(os.path.join(base, source[row])) for row in rows)
    if isinstance(source, EncodedFiles):
        return tuple(map(source.__getitem__, range(0, len(source), len(source) // 1000 + 1)))
    array = source._stored_values if isinstance(source, Ragged) else source
    return tuple(part.location for part in array._parts)
