"""Turns what users give as a source (a path, a list, a glob, a brace range) into paths or URLs."""

import errno
import glob
import os
import re
from collections.abc import Iterable, Iterator
from itertools import islice

from stoker.columns import remote

Location = str | bytes | os.PathLike[str] | os.PathLike[bytes]

MAX_NAMES = 10_000_000
_BRACES = re.compile(r"\{(?:(\d+)\.\.(\d+)|([^{},]*(?:,[^{},]*)+))\}")


def list_locations(source: Location | Iterable[Location]) -> list[str]:
    """Returns the name of each object in `source`, in order. A glob's matches are sorted."""
    if isinstance(source, str | bytes | os.PathLike):
        source = [source]
    elif not isinstance(source, Iterable) or hasattr(source, "read"):
        raise TypeError(
            f"expected a path, a pattern or a list of them, not {type(source).__name__}"
        )
    elif isinstance(source, set | frozenset):
        # A set's order differs between processes, and ranks must agree.
        source = sorted(source, key=os.fsdecode)
    patterns = (os.path.expanduser(os.fsdecode(pattern)) for pattern in source)
    return [name for pattern in patterns for name in _expand(pattern)]


def _expand(pattern: str) -> Iterator[str]:
    # A file's own name may hold brackets or braces.
    if os.path.lexists(pattern):
        yield pattern
        return
    # The query of a web address is no pattern.
    is_web = remote.is_url(pattern) and pattern.startswith("http")
    pattern, mark, query = pattern.partition("?") if is_web else (pattern, "", "")
    names = list(islice(_expand_braces(pattern), MAX_NAMES + 1))
    if len(names) > MAX_NAMES:
        raise ValueError(f"{pattern!r} stands for more than {MAX_NAMES:,} names")
    for name in names:
        if remote.is_url(name):
            yield from (url + mark + query for url in remote.expand_wildcards(name))
        else:
            yield from _expand_wildcards(name)


def _expand_braces(pattern: str) -> Iterator[str]:
    """Expands `{008..011}` and `{train,val}`, as a shell does."""
    match = _BRACES.search(pattern)
    if match is None:
        yield pattern
        return
    first, last, listed = match.groups()
    for choice in _numbers(first, last) if listed is None else listed.split(","):
        for rest in _expand_braces(pattern[match.end() :]):
            yield pattern[: match.start()] + choice + rest


def _numbers(first: str, last: str) -> Iterator[str]:
    is_padded = any(len(end) > 1 and end.startswith("0") for end in (first, last))
    width = max(len(first), len(last)) if is_padded else 0
    step = 1 if int(first) <= int(last) else -1
    return (str(number).zfill(width) for number in range(int(first), int(last) + step, step))


def _expand_wildcards(pattern: str) -> list[str]:
    if glob.escape(pattern) == pattern or os.path.lexists(pattern):
        return [pattern]
    matches = sorted(glob.glob(pattern, recursive=True))
    if not matches:
        raise FileNotFoundError(errno.ENOENT, "No file matches the pattern", pattern)
    return matches
