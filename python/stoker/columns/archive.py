"""Tar and zip files as a mapping of columns, grouped as WebDataset groups them."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Self

from stoker.columns.archive_index import CacheDir, IndexedArchives, MemberList
from stoker.columns.locations import Location, list_locations
from stoker.columns.members import Keys, MemberBytes, column_class

_KEY = "__key__"


def open_archive(
    source: Location | Iterable[Location],
    *,
    require: str | Iterable[str] = (),
    cache_dir: CacheDir = None,
) -> Mapping[str, MemberBytes]:
    """Open tar or zip files as a mapping of columns with random access. Nothing is extracted.

    The members `0001.jpg` and `0001.cls` make one sample, with the key `0001` and the fields `jpg`
    and `cls`. `cls` gives integers, `txt` strings, `npy` arrays, `json` parsed values and
    `__key__` the keys. Other fields give bytes, which `Images` and `Masks` decode. The column
    `"jpg;png"` takes the first of these fields that each sample has.

    Args:
        source: A path, a glob, a range such as `"train-{000..127}.tar"`, or a list of those.
            `s3://` and `https://` URLs are read where they lie.
        require: Leave out the samples that lack any of these fields. Otherwise, asking for a
            column that some samples lack raises `ValueError`.
        cache_dir: A folder that keeps each archive's index for later runs.

    Raises:
        OSError: An archive is missing, cut short or damaged.
        ValueError: A file is no plain tar or zip, a sample has a field twice, or none is found.
        KeyError: No sample has a required field.

    Example:
        >>> import zipfile
        >>> with zipfile.ZipFile("shard.zip", "w") as shard:
        ...     shard.writestr("0001.txt", "a cat")
        ...     shard.writestr("0001.cls", "3")
        >>> shards = stoker.open_archive("shard.zip")
        >>> stoker.ArrayDataset(shards["txt"], shards["cls"])[0]
        ('a cat', 3)
    """
    required = [require] if isinstance(require, str) else list(require)
    required = [name for name in required if name != _KEY]
    if not (locations := list_locations(source)):
        raise ValueError("open_archive needs at least one file")
    if os.path.isdir(locations[0]):
        shards = os.path.join(locations[0], "*.tar")
        raise ValueError(f"{locations[0]!r} is a folder. Name the archives in it, as in {shards!r}")
    return ArchiveColumns(IndexedArchives(locations, cache_dir), required)


class ArchiveColumns(Mapping[str, MemberBytes]):
    """The result of `open_archive`. Each column is made when it is first asked for."""

    def __init__(self, archives: IndexedArchives, required: list[str]) -> None:
        self._archives, self._required = archives, required
        self._samples = archives.core.samples()
        self._fields = dict(self._samples.fields())
        self._columns: dict[str, MemberBytes] = {}
        if required and self._fields:
            self._samples.retain([list(self._choices(name).values()) for name in required])
            self._fields = dict(self._samples.fields())
        if not self._fields:
            cause = f"has all of {required}" if required else "was found, such as 0001.jpg"
            raise ValueError(f"{archives}: no sample {cause}")

    def __getitem__(self, name: str) -> MemberBytes:
        if name not in self._columns:
            choices = {} if name == _KEY else self._choices(name)
            kind, *others = set(map(column_class, choices)) or [Keys]
            if others:
                raise ValueError(f"the fields {name!r} hold different kinds of value")
            members = self._samples.members(list(choices.values()), repr(name))
            self._columns[name] = kind(MemberList(self._archives, members))
        return self._columns[name]

    def __contains__(self, name: object) -> bool:
        return name == _KEY or bool(self._known(name))

    def __iter__(self) -> Iterator[str]:
        return iter([_KEY, *self._fields])

    def __len__(self) -> int:
        return 1 + len(self._fields)

    def __reduce__(self) -> tuple[type[Self], tuple[IndexedArchives, list[str]]]:
        return type(self), (self._archives, self._required)

    def __repr__(self) -> str:
        return f"<{len(self._samples)} samples of {list(self)!r:.500} in {self._archives}>"

    def _known(self, name: object) -> dict[str, int]:
        """The number of each field that `name` lists and any sample has."""
        listed = name.lower().split(";") if isinstance(name, str) else ()
        return {field: self._fields[field] for field in listed if field in self._fields}

    def _choices(self, name: str) -> dict[str, int]:
        if known := self._known(name):
            return known
        if not isinstance(name, str):
            raise KeyError(
                f"open_archive gives columns by name, and {name!r:.100} is none. "
                "For a dataset of samples, pass its result or some columns to stoker.ArrayDataset"
            )
        raise KeyError(
            f"{self._archives}: no sample has the field {name!r}, only {list(self)!r:.500}"
        )
