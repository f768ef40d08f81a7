"""Reads the size of a cache."""

import numbers
import re

_SIZE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)
# No picture or chunk has an entry below this size.
_MIN_CACHE_BYTES = 256


def parse_size(size: object) -> int:
    """Bytes, from a count or a text such as "8GB" or "512 MiB"."""
    if size is None or size is False:
        return 0
    given = size
    if isinstance(size, str) and (match := _SIZE.fullmatch(size)):
        number, prefix, binary = match.groups()
        power = " kmgt".index((prefix or " ").lower())
        size = float(number) * (1024 if binary else 1000) ** power
    if isinstance(size, bool) or not isinstance(size, numbers.Real) or not 0 <= float(size) < 2**63:
        raise ValueError(f"cache must be a number of bytes or a size such as '8GB', not {given!r}")
    if 0 < float(size) < _MIN_CACHE_BYTES:
        raise ValueError(
            f"cache={given!r} is too few bytes for any picture or chunk: add a unit, as in '8GB'"
        )
    return int(float(size))
