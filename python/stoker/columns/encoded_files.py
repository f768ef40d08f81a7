"""The base of lists of files that no path leads to, such as members of archives and URLs."""

from collections.abc import Iterator
from typing import Self

from stoker import _core


class EncodedFiles:
    """Files that the core reads. As a sequence, it gives each one's name as users know it."""

    core: _core.Members | _core.UrlList

    def __len__(self) -> int:
        return len(self.core)

    def __getitem__(self, row: int) -> str:
        return self.core[row]

    def __iter__(self) -> Iterator[str]:
        return map(self.core.__getitem__, range(len(self)))

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def read(self, row: int) -> bytes:
        """The file's contents."""
        raise NotImplementedError
