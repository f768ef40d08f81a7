"""Tells the user when the extension was built in a way that makes it slow."""

from stoker import _core
from stoker._util.warn import warn


def warn_if_slow() -> None:
    if _core.DEBUG_BUILD:
        warn(
            "stoker was built in debug mode and is many times slower than it should be. "
            "Build it with `pip install .` or `maturin develop --release`.",
            RuntimeWarning,
        )
    if not _core.JPEG_SIMD:
        warn(
            "stoker was built without SIMD for JPEG, so photos load more slowly. Install nasm "
            "(for example `apt install nasm`), run `cargo clean` if you build from a clone, and "
            "install stoker again with `pip install --force-reinstall --no-cache-dir`.",
            RuntimeWarning,
        )
