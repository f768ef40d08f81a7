"""Compares the first uses of each deferred operation with the library's own result.

The installed library is the authority, and another version or build of it may round otherwise.
"""

from collections import Counter

from stoker._util.warn import warn
from stoker.adapters.pillow.scope import current_scope

# An operation's name, and whatever else picks its code in the library, such as a mode or a filter.
Key = tuple[object, ...]

_USES_COMPARED = 2

_agreements: Counter[Key] = Counter()
# These are read for each call on a picture.
proven: set[Key] = set()
rejected: set[Key] = set()


def record(key: Key, agrees: bool) -> bool:
    """Note the outcome of one comparison, and return it."""
    if agrees:
        _agreements[key] += 1
        if _agreements[key] >= _USES_COMPARED:
            proven.add(key)
    elif key not in rejected:
        rejected.add(key)
        proven.discard(key)
        name = f"{key[0]} ({', '.join(map(str, key[1:]))})"
        if scope := current_scope():
            scope.counts.note(f"{name} was left to the library, whose result differs from stoker's")
        warn(
            f"stoker's result for {name} differs from the installed library's, so that is no "
            "longer deferred. The batches are right",
            RuntimeWarning,
        )
    return agrees
