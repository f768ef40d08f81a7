"""Pillow: deferred pictures, whose pixel work the core does while the user's own code runs.

A PIL image is a Python object around a C one, `image.im`. During a loader's call, that C object is
replaced by a `LazyCore`, which records what it is asked to do. Pillow's Python code runs as
shipped, so types, checks, `info` and palettes are Pillow's own.

- `scope` starts and ends the deferring, and `patches` replaces functions for that time.
- `hooks` has Pillow's replaced functions, and decides who may see a `LazyCore`.
- `lazy_core` turns calls into operations, and `pixels` runs them.
- `verification` compares the first uses of each operation with Pillow's result.
"""

from stoker.adapters.pillow import hooks  # noqa: F401 (declares the patches)
