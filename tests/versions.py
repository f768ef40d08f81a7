"""What the oldest supported libraries, which `make test-oldest` installs, lack or do otherwise."""

from importlib.metadata import version

from packaging.version import Version


def _is_before(package, release):
    return Version(version(package)) < Version(release)


# Before 2, `np.pad` mirrors wrongly where a margin is wider than the array.
OLD_NUMPY = _is_before("numpy", "2")
# Before 11, Pillow resizes 16-bit pictures only with the nearest filter.
OLD_PILLOW = _is_before("pillow", "11")
# Only 2.8 has been compared, so later versions may share some of its ways.
OLD_TORCH = _is_before("torch", "2.9")
