"""Opens picture files with Pillow, within a limit on what it reads and with one kind of error."""

import contextlib
import io
import os
import sys
from collections.abc import Iterator
from typing import IO, cast

from PIL import Image, UnidentifiedImageError

from stoker import _core
from stoker._util.shortage import is_shortage

# A file's bytes, or its path.
PictureFile = bytes | str

# Pillow gets through a smaller file quickly, whatever it holds.
_MIN_LIMITED_BYTES = 1 << 20
# Some plugins search for their header one byte at a time, so a short read counts as this long.
_MIN_HEADER_READ = 1024
# Enough for a 16-bit PPM in plain text, the most wasteful format.
_READ_BYTES_PER_PIXEL = 32
# What a codec may allocate beside the picture.
_CODEC_BYTES, _CODEC_BYTES_PER_PIXEL = 4 << 20, 16


class _LimitedReader(io.BufferedIOBase):
    """A file of which at most `budget` bytes can be read. Seeking is free."""

    def __init__(self, file: IO[bytes], size: int, budget: int) -> None:
        self._file, self._size, self._budget = file, size, budget
        self._min_read = _MIN_HEADER_READ

    def allow_pixels(self, pixels: int) -> None:
        self._budget += pixels * _READ_BYTES_PER_PIXEL
        self._min_read = 1

    def read(self, size: int | None = -1) -> bytes:
        left = max(0, self._size - self.tell())
        size = left if size is None or size < 0 else min(size, left)
        self._spend(size)
        return self._file.read(size)

    def readline(self, size: int | None = -1) -> bytes:
        line = self._file.readline(max(0, self._budget) + 1 if size is None or size < 0 else size)
        self._spend(len(line))
        return line

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def tell(self) -> int:
        return self._file.tell()

    def fileno(self) -> int:
        # Given a descriptor, libtiff reads only the strips that it needs.
        return self._file.fileno()

    def _spend(self, size: int) -> None:
        self._budget -= max(size, self._min_read)
        if self._budget < 0:
            raise OSError(
                f"the file has {self._size:,} bytes, and no whole picture within the read limit of "
                f"{_core.READ_LIMIT >> 20} MiB and {_READ_BYTES_PER_PIXEL} bytes for each pixel"
            )


@contextlib.contextmanager
def open_picture(
    file: PictureFile, action: str = "decode", formats: tuple[str, ...] | None = None
) -> Iterator[Image.Image]:
    """`Image.open` as a context manager.

    Whatever is wrong with the file, inside the block too, is raised as an `OSError` without an
    `errno`, which says that `action` failed. A shortage keeps its `errno` or is a `MemoryError`.
    """
    with io.BytesIO(file) if isinstance(file, bytes) else open(file, "rb") as opened:
        size, pixels = opened.seek(0, os.SEEK_END), 0
        opened.seek(0)
        # Bytes are in memory already, so a plugin may read all of them.
        budget = _core.READ_LIMIT + (size if isinstance(file, bytes) else 0)
        limited = _LimitedReader(opened, size, budget)
        try:
            stream = opened if size < _MIN_LIMITED_BYTES else cast("IO[bytes]", limited)
            image = Image.open(stream, formats=formats)
            pixels = image.width * image.height
            limited.allow_pixels(pixels)
            yield image
        except (MemoryError, Warning):
            raise
        except Exception as error:  # Pillow's plugins raise nearly any type over a broken file.
            if is_shortage(error):
                if getattr(error, "errno", None):
                    raise
                raise MemoryError(f"cannot {action} the picture: {error}") from error
            _require_memory(pixels)
            raise _refusal(error, action, size) from error


def _require_memory(pixels: int) -> None:
    """Most codecs report a failed allocation as a broken file, so this tries one of that size."""
    # The pages are never touched, so this takes no time.
    bytes(min(_CODEC_BYTES + pixels * _CODEC_BYTES_PER_PIXEL, sys.maxsize // 2))


def _refusal(error: Exception, action: str, size: int) -> OSError:
    if isinstance(error, UnidentifiedImageError):
        cause = "not a picture in any format that Pillow reads" if size else "the file is empty"
    elif isinstance(error, Image.DecompressionBombError):
        cause = f"{error} To read it, raise PIL.Image.MAX_IMAGE_PIXELS, or set that to None."
    else:
        cause = f"cannot {action} the picture: {str(error) or repr(error)}"
    return OSError(cause)
