"""Datasets with one folder for each class."""

import functools
import inspect
import io
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from PIL import Image

from stoker import _core
from stoker._util.types import Sample
from stoker.columns.archive_index import CacheDir
from stoker.columns.array_files import PathLike
from stoker.columns.decoding import make_decoder
from stoker.columns.encoded_files import EncodedFiles
from stoker.columns.file_identity import RootIdentity
from stoker.columns.images import Images, relocated
from stoker.columns.remote import UrlList, is_url, shown
from stoker.datasets.archive_folder import find_archive
from stoker.datasets.listing import (
    IMG_EXTENSIONS,
    Extensions,
    Listing,
    class_names,
    list_files,
)
from stoker.datasets.stored_folder import StoredFolder
from stoker.datasets.vision import Transform, VisionDataset

Validator = Callable[[str], bool] | None


@dataclass(frozen=True)
class PictureLoader:
    """`ImageFolder`'s default `loader`: from a path to a PIL image."""

    mode: str = "RGB"
    exif_orientation: bool = False
    draft: bool = False

    def __call__(self, path: PathLike) -> Image.Image:
        files = UrlList.of([path]) if is_url(path) else _core.PathList([path])
        picture: Image.Image = self.column(files, None)[0]
        return picture

    def column(self, paths: _core.PathList | EncodedFiles, transform: Transform) -> Images:
        return Images(
            paths,
            transform,
            mode=self.mode,
            exif_orientation=self.exif_orientation,
            draft=self.draft,
        )


default_loader = PictureLoader()


class DatasetFolder(VisionDataset):
    """`(loader(path), class_index)` for each file below `root/<class>/`, in torchvision's order.

    `samples`, `targets`, `classes` and `class_to_idx` are as in torchvision.

    Args:
        root: The directory, zip or tar with one folder for each class, or a folder inside an
            archive, such as `"data.zip/train"`. A relative one outlasts `os.chdir`. Or a URL: of
            an archive, or such as `"s3://bucket/train"`.
        loader: Reads one sample from a path. In an archive or a bucket it gets a binary file.
        extensions: The endings of the files to take, in lower case, such as `(".npy",)`.
        transform: Called with each sample.
        target_transform: Called with each class index.
        is_valid_file: Chooses files by their path, in place of their extension.
        allow_empty: Keep classes that have no files.
        skip_hidden: Ignore files and folders whose names start with a dot.
        cache_dir: A folder that keeps an archive's index for later runs.

    Raises:
        FileNotFoundError: There are no class folders, or a class has no files.
        ValueError: Both or neither of `extensions` and `is_valid_file` are given.
    """

    _listing: Listing | None = None
    _archive: StoredFolder | None = None
    _root_identity: RootIdentity | None = None
    # The directory from which relative paths start. If empty, the current one.
    _base = ""
    # What `find_classes` needs to tell whether a hidden folder holds samples.
    _selection: tuple[Extensions, Validator, bool] = (IMG_EXTENSIONS, None, False)

    def __init__(
        self,
        root: PathLike,
        loader: Callable[[str], Sample],
        extensions: Extensions = None,
        transform: Transform = None,
        target_transform: Transform = None,
        is_valid_file: Validator = None,
        allow_empty: bool = False,
        *,
        skip_hidden: bool = False,
        cache_dir: CacheDir = None,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        self._base = _core.PathList(()).base
        self.loader = loader
        self.extensions = extensions
        self._archive = find_archive(self.root, cache_dir)
        if is_url(root):
            # `repr` prints the root, and a signed address is a secret.
            self.root = shown(root)
        self._selection = (extensions, is_valid_file, skip_hidden)
        self.classes, self.class_to_idx = self.find_classes(self.root)
        # A lambda must not keep the dataset from being pickled.
        del self._selection
        if self.make_dataset is DatasetFolder.make_dataset:
            self._listing = _lister(self.root, self._archive)(
                self.class_to_idx, extensions, is_valid_file, allow_empty, skip_hidden
            )
            if isinstance(paths := self._listing.paths, _core.PathList):
                self._root_identity = RootIdentity(os.path.expanduser(root), paths)
        else:
            # Overrides written before torchvision had `allow_empty` do not take it.
            takes_flag = (
                allow_empty or "allow_empty" in inspect.signature(self.make_dataset).parameters
            )
            self.samples = self.make_dataset(
                self.root,
                class_to_idx=self.class_to_idx,
                extensions=extensions,
                is_valid_file=is_valid_file,
                **({"allow_empty": allow_empty} if takes_flag else {}),
            )
            self.targets = [sample[1] for sample in self.samples]
            # A subclass that lists everything itself may mean something else by a file as its root.
            if self._archive is not None and not self._archive.was_read:
                self._archive = None

    def find_classes(self, directory: PathLike) -> tuple[list[str], dict[str, int]]:
        """Return the classes' names, and the label of each. Override it to choose others.

        Args:
            directory: The dataset's root.

        Raises:
            FileNotFoundError: There are no class folders.
        """
        archive = (self._archive if directory == self.root else None) or find_archive(directory)
        names = archive.class_names if archive else functools.partial(class_names, directory)
        classes = names(*self._selection)
        return classes, {name: label for label, name in enumerate(classes)}

    @staticmethod
    def make_dataset(
        directory: PathLike,
        class_to_idx: dict[str, int],
        extensions: Extensions = None,
        is_valid_file: Validator = None,
        allow_empty: bool = False,
    ) -> list[tuple[str, int]]:
        """Return the `(path, label)` of each sample. Override it to choose others.

        Args:
            directory: The dataset's root.
            class_to_idx: The label of each class folder to list.
            extensions: The endings of the files to take.
            is_valid_file: Chooses files by their path, in place of their extension.
            allow_empty: Keep classes that have no files.

        Raises:
            FileNotFoundError: A class has no files.
            ValueError: There are no classes, or not just one of `extensions` and `is_valid_file`.
        """
        return _lister(directory, find_archive(directory))(
            class_to_idx, extensions, is_valid_file, allow_empty, False
        ).samples()

    @functools.cached_property
    def samples(self) -> list[tuple[str, int]]:
        """Each `(path, label)`. The list is made on first use, and edits to it take effect."""
        return self._scanned("samples").samples()

    @functools.cached_property
    def targets(self) -> list[int]:
        """Each label. As in torchvision, edits to it change no sample."""
        return self._scanned("targets").targets()

    def _scanned(self, attribute: str) -> Listing:
        if self._listing is None:
            raise AttributeError(
                f"{type(self).__name__} has no {attribute}: it has not scanned a folder"
            )
        return self._listing

    @property
    def _flat(self) -> Listing | None:
        """The compact listing, or None once `samples` exists, since the user may edit that."""
        return (
            None
            if "samples" in vars(self) or type(self).samples is not DatasetFolder.samples
            else self._listing
        )

    def __len__(self) -> int:
        flat = self._flat
        return len(self.samples if flat is None else flat.paths)

    def __getitem__(self, index: int) -> tuple[Sample, Sample]:
        flat = self._flat
        path, target = self.samples[index] if flat is None else flat.sample(index)
        if flat is not None and isinstance(flat.paths, EncodedFiles):
            sample = self._load_member(flat.paths, range(len(self))[index])
        elif self._archive is not None and (found := self._archive.find([path])):
            sample = self._load_member(found, 0)
        else:
            sample = self._load(path)
        return sample, target if self.target_transform is None else self.target_transform(target)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self._listing is not None and isinstance(paths := self._listing.paths, _core.PathList):
            paths = relocated(paths)
            self._listing, self._base = self._listing._replace(paths=paths), paths.base
        elif self._base and isinstance(self.root, str | os.PathLike):
            root = _core.PathList([self.root], self._base)
            self._base = relocated(root).base

    def _checked_base(self) -> str:
        """The directory from which relative paths start, if the root still holds the same files."""
        if self._root_identity is not None:
            self._root_identity.check(self._base)
        return self._base

    def _load(self, path: str) -> Sample:
        if is_url(path):
            return self._load_member(UrlList.of([path]), 0)
        base = self._checked_base()
        if type(self.loader) is PictureLoader:
            return self.loader.column(_core.PathList([path], base), self.transform)[0]
        # A loader gets the string of `samples` for as long as that names the file that was listed.
        if isinstance(path, str | PurePath) and not os.path.isabs(path) and base != os.getcwd():
            listed = os.path.join(base, path)
            path = type(path)(listed) if os.path.lexists(listed) else path
        sample = self.loader(path)
        return sample if self.transform is None else self.transform(sample)

    def _load_member(self, members: EncodedFiles, row: int) -> Sample:
        if type(self.loader) is PictureLoader:
            return self.loader.column(members, self.transform)[row]
        file = io.BytesIO(members.read(row))
        file.name = members[row]
        sample = self.loader(file)  # type: ignore[arg-type]
        return sample if self.transform is None else self.transform(sample)


def _lister(root: PathLike, archive: StoredFolder | None) -> Callable[..., Listing]:
    return archive.list_files if archive else functools.partial(list_files, root)


class ImageFolder(DatasetFolder):
    """`(picture, class_index)` for each picture below `root/<class>/`, as in torchvision.

    Pictures are decoded and transformed natively, unless `loader` is given.

    Args:
        root: The directory, zip or tar with one folder for each class, or a folder inside an
            archive, such as `"data.zip/train"`. A relative one outlasts `os.chdir`. Or a URL: of
            an archive, or such as `"s3://bucket/train"`.
        transform: Gets each picture as a PIL image would be given. Known steps run natively.
        target_transform: Called with each class index.
        loader: Reads one picture from a path, in Python. In an archive or a bucket it gets a
            binary file.
        is_valid_file: Chooses files by their path, in place of their extension.
        allow_empty: Keep classes that have no files.
        mode: `"RGB"`, `"L"`, `"RGBA"` or `"I;16"`.
        exif_orientation: Turn each picture upright as its EXIF tag says.
        draft: Decode a JPEG at 1/2, 1/4 or 1/8 scale where a native resize is about to shrink it
            at least that much. Faster on large photos, but the pixels differ slightly.
        skip_hidden: Ignore files and folders whose names start with a dot.
        cache_dir: A folder that keeps an archive's index for later runs.

    Raises:
        FileNotFoundError: There are no class folders, or a class has no pictures.
        ValueError: `mode` is unknown, or it, `exif_orientation` or `draft` is combined with a
            `loader`.

    Example:
        >>> dataset = stoker.ImageFolder("train", stoker.transforms.CenterCrop(32))
        >>> picture, label = dataset[0]
        >>> picture.size, dataset.classes[label]
        ((32, 32), 'ant')
    """

    def __init__(
        self,
        root: PathLike,
        transform: Transform = None,
        target_transform: Transform = None,
        loader: Callable[[str], Sample] = default_loader,
        is_valid_file: Validator = None,
        allow_empty: bool = False,
        *,
        mode: str = "RGB",
        exif_orientation: bool = False,
        draft: bool = False,
        skip_hidden: bool = False,
        cache_dir: CacheDir = None,
    ) -> None:
        make_decoder(mode, exif_orientation)
        if (mode, exif_orientation, draft) != ("RGB", False, False):
            if loader is not default_loader:
                raise ValueError(
                    "mode, exif_orientation and draft have no effect on a loader of your own"
                )
            loader = PictureLoader(mode, exif_orientation, draft)
        extensions = IMG_EXTENSIONS if is_valid_file is None else None
        super().__init__(
            root,
            loader,
            extensions,
            transform,
            target_transform,
            is_valid_file,
            allow_empty,
            skip_hidden=skip_hidden,
            cache_dir=cache_dir,
        )

    @functools.cached_property
    def imgs(self) -> list[tuple[str, int]]:
        """The same list as `samples`."""
        return self.samples
