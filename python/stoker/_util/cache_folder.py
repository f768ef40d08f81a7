"""The private, versioned folder that stoker keeps inside a `cache_dir`."""

import contextlib
import os
import stat
import tempfile
from collections.abc import Iterable

# Part of the folder's name, so that releases with different formats never read each other's files.
FORMAT_VERSION = 1


class CacheFolder:
    """Makes the folder if it is missing, and checks that no other user can change or read it.

    Args:
        cache_dir: The loader's option. It may be a place that users share, such as `/tmp`.

    Raises:
        OSError: The folder cannot be made, or is not private.
    """

    def __init__(self, cache_dir: str | os.PathLike[str]) -> None:
        parent = os.path.abspath(os.path.expanduser(cache_dir))
        # Windows has no user ids, and Python makes a folder of mode 700 private there too.
        user = os.geteuid() if os.name == "posix" else 0
        self.path = os.path.join(parent, f"stoker-v{FORMAT_VERSION}-user{user}")
        try:
            os.makedirs(parent, exist_ok=True)
            with contextlib.suppress(FileExistsError):
                os.mkdir(self.path, 0o700)
            status = os.lstat(self.path)
        except OSError as error:
            kind = NotADirectoryError if isinstance(error, FileExistsError) else type(error)
            cause = "it is not a folder" if kind is NotADirectoryError else error.strerror
            raise kind(error.errno, f"cache_dir={parent!r} cannot be used: {cause}") from None
        is_own = stat.S_ISDIR(status.st_mode) and status.st_uid == user
        if not is_own or (os.name == "posix" and status.st_mode & 0o077):
            raise PermissionError(
                f"the cache's folder {self.path!r} is not a folder that only this user can open. "
                "Remove it, or choose another cache_dir"
            )

    def read(self, name: str) -> bytes | None:
        """The file's contents, or None if it cannot be read. The caller checks them for damage."""
        try:
            with open(os.path.join(self.path, name), "rb") as file:
                return file.read()
        except OSError:
            return None

    def write(self, name: str, parts: Iterable[bytes | memoryview]) -> bool:
        """Replace a file in one step: a reader gets all of the old one or all of the new one.

        Returns False, and changes nothing, if the disk is full or refuses the file.
        """
        try:
            descriptor, partial = tempfile.mkstemp(".partial", f"{name}.", self.path)
        except OSError:
            return False
        try:
            with open(descriptor, "wb") as file:
                file.writelines(parts)
            os.replace(partial, os.path.join(self.path, name))
        except OSError:
            return False
        finally:
            with contextlib.suppress(OSError):
                os.unlink(partial)
        return True
