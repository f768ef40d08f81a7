"""Opens objects in S3, on web servers and in other stores. The core reads them."""

import copyreg
import errno
import io
import os
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Any, Self, TypeGuard

from stoker import _core
from stoker._util.text import printable
from stoker.columns.encoded_files import EncodedFiles

# The key, size and version of each object below a prefix, and the names of its subfolders.
Entries = tuple[list[tuple[str, int, int]], list[str]]

_SCHEME = re.compile(r"(s3|https?|gs|az)://")
_WILDCARD = re.compile(r"[*?\[]")
_STORE_PREFIXES = ("AWS_", "GOOGLE_", "AZURE_")
# The HTTP client reads these itself. Listing them gives each combination a client of its own.
_CLIENT_VARIABLES = re.compile(r"SSL_CERT_(FILE|DIR)|(HTTPS?|ALL|NO)_PROXY", re.IGNORECASE)


def is_url(source: object) -> TypeGuard[str]:
    return isinstance(source, str) and _SCHEME.match(source) is not None


def are_urls(sources: Sequence[object]) -> TypeGuard[Sequence[str]]:
    """Whether a list holds URLs, and not paths. A mixture raises ValueError."""
    count = sum(isinstance(each, str) and "://" in each and is_url(each) for each in sources)
    if 0 < count < len(sources):
        url = next(filter(is_url, sources))
        other = next(each for each in sources if not is_url(each))
        raise ValueError(
            f"a list holds either URLs or local paths, but this has {shown(url)} and "
            f"{other!r:.100}. Make a dataset of each kind, and join them with ConcatDataset"
        )
    return count > 0


def shown(url: str) -> str:
    """A URL for a message, without its password and query."""
    return printable(_core.public_url(url))


def current_settings() -> _core.StoreSettings:
    """The endpoints and credentials that the environment holds now."""
    return _core.StoreSettings(
        {
            name.upper(): value.encode(errors="replace").decode()
            for name, value in os.environ.items()
            if value and (name.startswith(_STORE_PREFIXES) or _CLIENT_VARIABLES.fullmatch(name))
        }
    )


def open_objects(urls: Sequence[str]) -> list[_core.RemoteObject]:
    """Ask for the size and version of each object. Later reads insist on that version."""
    return _core.RemoteObject.open_all(urls, current_settings())


def list_prefixes(urls: Sequence[str], *, recursive: bool) -> list[Entries]:
    """What lies below each of the URLs, which are taken as folders."""
    return _core.list_objects(urls, recursive, current_settings())


def expand_wildcards(url: str) -> list[str]:
    """The objects that match a glob, sorted. As on a disk, `*` matches no slash or leading dot."""
    if url.startswith("http"):
        if "*" in url:
            raise ValueError(
                f"{shown(url)}: a web server cannot be listed. Give a range such as {{000..127}}"
            )
        return [url]
    wildcard = _WILDCARD.search(url)
    if wildcard is None:
        return [url]
    folder = url[: url.rindex("/", 0, wildcard.start())]
    patterns = url[len(folder) + 1 :].split("/")
    ((objects, _),) = list_prefixes([folder], recursive=len(patterns) > 1 or "**" in patterns)
    keys = sorted(key for key, _, _ in objects)
    # A key may itself hold brackets.
    if "/".join(patterns) in keys:
        return [url]
    if matches := [f"{folder}/{key}" for key in keys if _matches(key.split("/"), patterns)]:
        return matches
    raise FileNotFoundError(errno.ENOENT, "No object matches the pattern", shown(url))


def _matches(names: list[str], patterns: list[str]) -> bool:
    if not names or not patterns:
        return not names and patterns in ([], ["**"])
    is_hidden = names[0].startswith(".") and not patterns[0].startswith(".")
    if patterns[0] == "**":
        return _matches(names, patterns[1:]) or (not is_hidden and _matches(names[1:], patterns))
    return (
        not is_hidden and fnmatchcase(names[0], patterns[0]) and _matches(names[1:], patterns[1:])
    )


class UrlList(EncodedFiles):
    """Objects that each hold one sample."""

    core: _core.UrlList

    def __init__(self, core: _core.UrlList) -> None:
        self.core = core

    @classmethod
    def of(cls, urls: Iterable[str], versions: Sequence[int] = ()) -> Self:
        """Without `versions` from a listing, each object's is noted when it is first read."""
        return cls(_core.UrlList(urls, versions, current_settings()))

    def __reduce__(self) -> tuple[Any, ...]:
        urls, versions = self.core.contents()
        _refuse_secrets(urls)
        return type(self).of, (urls, versions)

    def read(self, row: int) -> bytes:
        return self.core.read(row)


class ObjectReader(io.RawIOBase):
    """An object as a file, for parsers of headers. `start` holds its first bytes."""

    def __init__(self, remote: _core.RemoteObject, start: bytes) -> None:
        self.name = remote.path
        # The error of a read, which a parser may have reported as damage.
        self.failure: OSError | None = None
        self._remote, self._start, self._position = remote, start, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._remote.size)[whence]
        if position < 0:
            raise OSError("cannot seek to before the start")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        found = self._start[self._position : self._position + len(buffer)]
        try:
            if not found:
                (found,) = _core.RemoteObject.read_all([self._remote], self._position, len(buffer))
        except OSError as error:
            self.failure = error
            raise
        buffer[: len(found)] = found
        self._position += len(found)
        return len(found)


def _refuse_secrets(urls: Iterable[str]) -> None:
    for url in urls:
        if url.partition("#")[0] != _core.public_url(url).partition("#")[0]:
            raise TypeError(
                f"cannot pickle {shown(url)}, whose query may be a secret. For workers, "
                "use multiprocessing_context='fork' or worker_mode='thread'"
            )


# A pickle holds no settings. The process that loads it takes them from its own environment.
def _reopen_object(url: str, size: int, version: int) -> _core.RemoteObject:
    return _core.RemoteObject(url, size, version, current_settings())


def _reduce_object(remote: _core.RemoteObject) -> tuple[Any, ...]:
    _refuse_secrets([remote.url])
    return _reopen_object, (remote.url, remote.size, remote.version)


copyreg.pickle(_core.RemoteObject, _reduce_object)
