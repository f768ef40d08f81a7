"""Spares an exact `ImageFolder` of deferred pictures Pillow's parsing of each JPEG's header.

That is for `augmentation="torch"`. If all of the recipe is known and ends in a tensor, no code can
see a picture's `info`, and the core's parser serves, as it does for a native folder.
"""

import functools

from torchvision import datasets

from stoker._util.types import Index, Sample
from stoker.adapters.pillow import files, hooks, patches
from stoker.adapters.pillow.patches import Attribute
from stoker.adapters.pillow.scope import Scope, current_scope
from stoker.adapters.torchvision.datasets import require_stock_loader
from stoker.columns.guards import Guards
from stoker.datasets.structure import NotNativeError
from stoker.transforms.lowering import lower


class _Folder:
    """What is known of a dataset, as long as it is not edited."""

    def __init__(self, dataset: datasets.DatasetFolder) -> None:
        self.guards = Guards()
        self.guards.watch_items(vars(dataset))
        self.guards.watch_settings(dataset.transform)
        try:
            lowered = lower(dataset.transform, "RGB")
            self.hides_pictures = lowered.rest is None and not lowered.is_picture
        except NotNativeError:
            self.hides_pictures = False


def _hides_pictures(scope: Scope, dataset: datasets.DatasetFolder) -> bool:
    try:
        require_stock_loader(dataset)
    except NotNativeError:
        return False
    # Examining a recipe costs as much as a small batch saves.
    folder = scope.epoch_memo.get(dataset)
    if not isinstance(folder, _Folder) or folder.guards.has_any_failed():
        folder = scope.epoch_memo[dataset] = _Folder(dataset)
    return folder.hides_pictures


def _wrap_getitem(original: Attribute) -> Attribute:
    @functools.wraps(original)
    def getitem(dataset: datasets.DatasetFolder, index: Index) -> Sample:
        scope, is_exact = current_scope(), type(dataset) in _EXACT
        if not (scope and is_exact and hooks.is_patched() and _hides_pictures(scope, dataset)):
            return original(dataset, index)
        path, label = dataset.samples[index]
        pixels = files.read_rgb_jpeg(path, scope)
        sample = dataset.transform(hooks.lazy_image(pixels) if pixels else dataset.loader(path))
        relabel = dataset.target_transform
        return sample, label if relabel is None else relabel(label)

    return getitem


_EXACT = (datasets.ImageFolder, datasets.DatasetFolder)
patches.declare("torchvision.datasets.folder", "DatasetFolder.__getitem__", _wrap_getitem)
