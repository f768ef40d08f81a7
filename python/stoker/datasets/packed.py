"""Opens what `stoker pack` wrote. docs/commands.md defines the format."""

import copy
import json
import os

import numpy as np
from numpy.typing import NDArray

from stoker._util.text import printable
from stoker._util.types import Sample
from stoker.columns.array_files import PathLike, open_array
from stoker.columns.images import Images
from stoker.columns.sequences import Ragged
from stoker.datasets.vision import Transform, VisionDataset

FORMAT = "stoker-pack"
VERSION = 1
MANIFEST = "pack.json"
DATA = "data.npy"
OFFSETS = "offsets.npy"
LABELS = "labels.npy"
NAMES = "names.npy"


class PackedFolder(VisionDataset):
    """What `open_packed` gives: `(picture, class_index)`, as from the folder that was packed."""

    def __init__(
        self,
        root: str,
        pictures: Images,
        labels: NDArray[np.int64],
        classes: list[str],
        target_transform: Transform,
    ) -> None:
        super().__init__(root, transform=pictures.transform, target_transform=target_transform)
        self._stored, self._labels = pictures, labels
        self.classes = classes
        self.class_to_idx = {name: label for label, name in enumerate(classes)}
        self.targets: list[int] = labels.tolist()

    def __len__(self) -> int:
        return len(self._labels)

    def __getitem__(self, index: int) -> tuple[Sample, Sample]:
        picture, label = self._pictures()[index], int(self._labels[index])
        return picture, label if self.target_transform is None else self.target_transform(label)

    def _pictures(self) -> Images:
        pictures = copy.copy(self._stored)
        pictures.transform = self.transform
        return pictures


def open_packed(
    path: PathLike,
    transform: Transform = None,
    target_transform: Transform = None,
    *,
    mode: str = "RGB",
    exif_orientation: bool = False,
) -> PackedFolder:
    """Open the output of `stoker pack` as a dataset of `(picture, class_index)`.

    It has the `classes`, `class_to_idx` and `targets` of the `ImageFolder` that was packed.

    Args:
        path: The pack's directory. Its files are mapped, not read.
        transform: Gets each picture as a PIL image would be given. Known steps run natively.
        target_transform: Called with each class index.
        mode: `"RGB"`, `"L"`, `"RGBA"` or `"I;16"`.
        exif_orientation: Turn each picture upright as its EXIF tag says.

    Raises:
        FileNotFoundError: `path` is no pack, or an incomplete one.
        ValueError: The pack is damaged, or of a version that this stoker does not know.
    """
    root = os.path.expanduser(os.fsdecode(path))
    classes = _read_classes(root)
    data, offsets, labels = (_member(root, name) for name in (DATA, OFFSETS, LABELS))
    try:
        files, targets = Ragged(data, offsets), open_array(labels)._read()
        if files.dtype != np.uint8 or files.values.ndim != 1:
            raise ValueError(f"{DATA} must be a vector of uint8")
        if targets.dtype != np.int64 or targets.shape != (len(files),):
            raise ValueError(f"{LABELS} must hold one int64 for each of the {len(files)} pictures")
        if ((targets < 0) | (targets >= len(classes))).any():
            raise ValueError(f"{LABELS} has labels beyond the {len(classes)} classes of {MANIFEST}")
    except ValueError as error:
        raise ValueError(printable(f"the pack {root} is incomplete or damaged: {error}")) from error
    pictures = Images(files, transform, mode=mode, exif_orientation=exif_orientation)
    return PackedFolder(root, pictures, targets, classes, target_transform)


def is_pack(path: str) -> bool:
    """Whether `path` is meant to be a pack, complete or not."""
    return any(
        all(os.path.isfile(os.path.join(path, name)) for name in signs)
        for signs in ([MANIFEST], [DATA, OFFSETS])
    )


def _member(root: str, name: str) -> str:
    if name not in os.listdir(root):
        raise FileNotFoundError(
            f"{printable(root)} is no pack, or an incomplete one: it has no {name}"
        )
    return os.path.join(root, name)


def _read_classes(root: str) -> list[str]:
    path = _member(root, MANIFEST)
    shown = printable(path)
    with open(path, "rb") as file:
        try:
            # From bytes, `json` finds the encoding and passes over a byte order mark.
            manifest = json.load(file)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{shown} is not JSON in UTF-8: {error}") from error
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise ValueError(f'{shown} does not describe a pack: its "format" is not "{FORMAT}"')
    version = manifest.get("version")
    if not isinstance(version, int | float):
        raise ValueError(f'{shown}: "version" must be a number, not {version!r}')
    if version != VERSION:
        raise ValueError(
            f"{printable(root)} is a pack of version {version}, and this stoker reads "
            f"version {VERSION}. Upgrade stoker, or pack the folder again"
        )
    classes = manifest.get("classes")
    if not isinstance(classes, list) or not all(isinstance(name, str) for name in classes):
        raise ValueError(f'{shown}: "classes" must be a list of names')
    if len(set(classes)) < len(classes):
        raise ValueError(f'{shown}: "classes" has the same name twice')
    return classes
