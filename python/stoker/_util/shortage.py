"""Tells a fault of the machine from a fault of the data."""

import errno
import os

_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOBUFS, errno.ENOSPC, errno.EAGAIN)
# For libraries that keep only the text: Pillow's codecs, zlib and HDF5 among them.
_SHORTAGE_WORDS = (
    *(os.strerror(number).lower() for number in _SHORTAGES),
    "out of memory when",
    "error -4 while",
)


def is_shortage(error: BaseException | None) -> bool:
    """Whether the error, or one that led to it, is for lack of memory, descriptors or space.

    A remote store that fails counts too. The core marks those errors.
    """
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        number = getattr(error, "errno", None)
        if isinstance(error, MemoryError) or number in _SHORTAGES or hasattr(error, "_is_outage"):
            return True
        if number is None and any(words in str(error).lower() for words in _SHORTAGE_WORDS):
            return True
        error = error.__cause__ or error.__context__
    return False
